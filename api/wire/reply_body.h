/* A reply in counted memory: JSON or the start of a message, then any binary tensors, which
 * are never copied. */
#pragma once

#include "api/wire/compression.h"
#include "engine/model/model_definition.h"

enum {
    MAX_REPLY_PARTS = 1 + 2 * MAX_MODEL_OUTPUTS,
    MAX_OUTPUT_LEAD_BYTES = 15,
};

struct binary_output {
    struct span bytes;
    struct buffer *holder;            /* a reference that keeps the bytes alive */
    char lead[MAX_OUTPUT_LEAD_BYTES]; /* goes before the bytes, as gRPC's tag and length do */
    uint8_t lead_bytes;
};

struct reply_body {
    struct byte_builder json; /* or all of the body, once it is compressed */
    struct binary_output binary_outputs[MAX_MODEL_OUTPUTS];
    size_t binary_output_count;
    size_t binary_offset_bytes; /* for JSON_LENGTH_HEADER; 0 if the body is all JSON */
    enum content_coding coding;
};

/* Lists the pieces of the body in order, and returns how many there are. */
size_t reply_body_list_parts(const struct reply_body *reply, struct span parts[MAX_REPLY_PARTS]);

size_t reply_body_size_bytes(const struct reply_body *reply);

/* A failure to compress leaves the reply as it was. */
bool reply_body_compress(struct reply_body *reply, enum content_coding coding, struct error *error);

void reply_body_release(struct reply_body *reply);
