/* A request's body, read as v2 and as v1 for each of a few models. The first "|" stands for
 * Inference-Header-Content-Length, so binary tensors stay in step when the JSON changes. A body
 * that starts as gzip or deflate does is inflated first. */
#include "api/v1/predict_request.h"
#include "api/wire/compression.h"
#include "tests/fuzz/support/requests.h"
#include "tests/fuzz/target.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_INFLATED_BYTES = 64 * 1024
};

static void parse_for(const struct infer_body *body, size_t model, bool is_v1)
{
    const struct model_signature *signature = &signatures[model];
    struct infer_request request = {0};
    struct error error = {0};
    if (is_v1 ? predict_request_parse(&request, body, signature, model == TEXT_MODEL, &error)
              : infer_request_parse(&request, body, signature, &error)) {
        require_sound(&request, signature);
    } else {
        require_refusal(&error);
    }
    infer_request_release(&request);
}

static void parse(const uint8_t *bytes, size_t size_bytes, const char *json_length)
{
    struct infer_body body;
    struct error error = {0};
    if (!infer_body_frame(&body, (const char *)bytes, size_bytes, json_length, &error)) {
        require_refusal(&error);
        return;
    }
    for (size_t model = 0; model < SIGNATURE_COUNT; model++) {
        parse_for(&body, model, false);
        parse_for(&body, model, true);
    }
}

static void frame_and_parse(const uint8_t *data, size_t size_bytes)
{
    const uint8_t *mark = memchr(data, '|', size_bytes);
    uint8_t *body = exact_copy(data, size_bytes - (mark != NULL));
    if (mark) {
        size_t json_bytes = (size_t)(mark - data);
        memcpy(body + json_bytes, mark + 1, size_bytes - json_bytes - 1);
        char json_length[24];
        snprintf(json_length, sizeof json_length, "%zu", json_bytes);
        parse(body, size_bytes - 1, json_length);
    } else {
        parse(body, size_bytes, NULL);
    }
    free(body);
}

static void inflate_and_parse(enum content_coding coding, const uint8_t *data, size_t size_bytes)
{
    struct byte_builder inflated = {.purpose = "a body"};
    struct error error = {0};
    if (compression_inflate(coding, (struct span){(const char *)data, size_bytes},
                            MAX_INFLATED_BYTES, &inflated, &error)) {
        REQUIRE(inflated.length <= MAX_INFLATED_BYTES);
        frame_and_parse((const uint8_t *)byte_builder_data(&inflated), inflated.length);
    } else {
        require_refusal(&error);
    }
    byte_builder_release(&inflated);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    enum {
        GZIP_FIRST_BYTE = 0x1f,
        ZLIB_FIRST_BYTE = 0x78
    };
    if (size_bytes > 0 && (data[0] == GZIP_FIRST_BYTE || data[0] == ZLIB_FIRST_BYTE)) {
        inflate_and_parse(data[0] == GZIP_FIRST_BYTE ? CODING_GZIP : CODING_DEFLATE, data,
                          size_bytes);
    } else {
        frame_and_parse(data, size_bytes);
    }
    require_no_buffers();
    return 0;
}
