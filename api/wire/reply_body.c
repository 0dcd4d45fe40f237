#include "api/wire/reply_body.h"

size_t reply_body_list_parts(const struct reply_body *reply, struct span parts[MAX_REPLY_PARTS])
{
    size_t count = 0;
    parts[count++] = byte_builder_span(&reply->json);
    for (size_t i = 0; i < reply->binary_output_count; i++) {
        const struct binary_output *output = &reply->binary_outputs[i];
        if (output->lead_bytes > 0) {
            parts[count++] = span_at(output->lead, output->lead_bytes);
        }
        parts[count++] = output->bytes;
    }
    return count;
}

size_t reply_body_size_bytes(const struct reply_body *reply)
{
    size_t size_bytes = reply->json.length;
    for (size_t i = 0; i < reply->binary_output_count; i++) {
        size_bytes +=
            reply->binary_outputs[i].lead_bytes + reply->binary_outputs[i].bytes.size_bytes;
    }
    return size_bytes;
}

bool reply_body_compress(struct reply_body *reply, enum content_coding coding, struct error *error)
{
    struct span parts[MAX_REPLY_PARTS];
    size_t part_count = reply_body_list_parts(reply, parts);
    struct reply_body compressed = {
        .json.purpose = "the compressed reply",
        .binary_offset_bytes = reply->binary_offset_bytes,
        .coding = coding,
    };
    if (!compression_deflate(coding, parts, part_count, &compressed.json, error)) {
        reply_body_release(&compressed);
        return false;
    }
    reply_body_release(reply);
    *reply = compressed;
    return true;
}

void reply_body_release(struct reply_body *reply)
{
    byte_builder_release(&reply->json);
    for (size_t i = 0; i < reply->binary_output_count; i++) {
        buffer_release(reply->binary_outputs[i].holder);
    }
    *reply = (struct reply_body){0};
}
