#include "api/tasks/image_json.h"

#include "engine/core/text/base64.h"
#include "engine/core/text/patterns.h"
#include "engine/json/json_scanner.h"

#include <limits.h>
#include <stdlib.h>

/* Takes a string, which may lie in TorchServe's objects, as in {"data": {"b64": "..."}}. Returns it
 * with its quotes, or nothing if something else is next. */
static struct span take_string(struct json_scanner *scanner)
{
    size_t depth = 0;
    while (json_scan_take(scanner, '{')) {
        if (!json_scan_member(scanner, STRINGS("data", "body", "b64"))) {
            return span_of("");
        }
        depth++;
    }
    struct span token = json_scan_next(scanner) == '"' ? json_scan_token(scanner) : span_of("");
    for (; depth > 0; depth--) {
        json_scan_inside(scanner, false);
        json_scan_token(scanner);
    }
    return token;
}

bool image_json_find(struct span body, const char *const *keys, struct encoded_images *images,
                     struct error *error)
{
    struct json_scanner scanner = json_scan_start(body);
    images->count = 0;
    if (json_scan_take(&scanner, '{') && !json_scan_member(&scanner, keys)) {
        return true;
    }
    bool is_list = json_scan_take(&scanner, '[');
    for (bool has_more = true; has_more;) {
        struct span token = take_string(&scanner);
        if (token.size_bytes < 2) {
            break;
        }
        if (images->count == MAX_IMAGE_COUNT) {
            return FAIL(error, ERROR_TOO_LARGE, "the request has over %d images", MAX_IMAGE_COUNT);
        }
        images->strings[images->count++] = span_at(token.bytes + 1, token.size_bytes - 2);
        has_more = is_list && json_scan_take(&scanner, ',');
    }
    return true;
}

/* Takes what follows a backslash, and returns the byte that it stands for. Libraries escape '/',
 * '+', '=' and line breaks. Any escape that base64 has no use for gives 0. */
static char take_escape(struct span *rest)
{
    if (span_skip(rest, SPAN("u00")) && rest->size_bytes >= 2) {
        char digits[] = {rest->bytes[0], rest->bytes[1], '\0'};
        char *end;
        long code = strtol(digits, &end, 16);
        *rest = span_after(*rest, 2);
        return *end == '\0' && code > 0 && code <= SCHAR_MAX ? (char)code : '\0';
    }
    if (span_skip(rest, SPAN("n")) || span_skip(rest, SPAN("r"))) {
        return '\n';
    }
    return span_skip(rest, SPAN("/")) ? '/' : '\0';
}

static bool decode_escaped(struct base64_decoder *decoder, struct span rest)
{
    for (struct span plain; span_split(&rest, SPAN("\\"), &plain);) {
        char byte = take_escape(&rest);
        if (!base64_decode(decoder, plain) || !base64_decode(decoder, span_at(&byte, 1))) {
            return false;
        }
    }
    return base64_decode(decoder, rest);
}

struct buffer *image_json_decode(struct span string, struct span *file, struct error *error)
{
    if (span_starts_with(string, SPAN("http:")) || span_starts_with(string, SPAN("https:"))) {
        RAISE(error, ERROR_UNSUPPORTED_OPERATION,
              "this is a URL, which Brine does not fetch: send the file, or its bytes in base64");
        return NULL;
    }

    if (span_skip(&string, SPAN("data:")) && !span_split(&string, SPAN("base64,"), NULL)) {
        RAISE(error, ERROR_INVALID_ARGUMENT, "a data: URL must have ';base64,' before its bytes");
        return NULL;
    }
    struct buffer *buffer =
        BUFFER_CREATE(host_memory(), string.size_bytes / 4 * 3 + 2, "an image's file", error);
    if (!buffer) {
        return NULL;
    }
    struct base64_decoder decoder = {.bytes = buffer->data};
    if (!decode_escaped(&decoder, string)) {
        RAISE(error, ERROR_INVALID_ARGUMENT,
              "the model takes images, and this string is neither base64 nor a data: URL");
        buffer_release(buffer);
        return NULL;
    }
    *file = span_at(decoder.bytes, decoder.size_bytes);
    return buffer;
}
