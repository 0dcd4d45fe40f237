/* Writes the JSON of a reply that is too large, or too exact in its numbers, to go through jansson.
 * A writer keeps its first failure and then writes nothing, so only the end needs a check. */
#pragma once

#include "api/wire/byte_builder.h"
#include "engine/core/tensor.h"

#include <jansson.h>

struct json_writer {
    struct byte_builder *text;
    struct error *error;
    bool has_failed;
};

/* As byte_builder_reserve(), but NULL after any failure. */
char *json_reserve(struct json_writer *json, size_t size_bytes);

/* These two are for punctuation, keys and integers. The second prints 127 bytes at most. */
void json_put(struct json_writer *json, const char *text);
void json_put_format(struct json_writer *json, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Quotes and escapes a string, which need not be valid UTF-8. */
void json_put_string(struct json_writer *json, const char *text);

/* The same for valid UTF-8, which may hold zero bytes. */
void json_put_span(struct json_writer *json, struct span text);

/* Prints a jansson value and releases it. Fails if it is NULL, for lack of memory. */
void json_put_value(struct json_writer *json, json_t *value);

/* Prints the bytes as a string in base64. */
void json_put_base64(struct json_writer *json, const void *bytes, size_t size_bytes);

/* These print numbers that read back exactly. A tensor is row-major, and is printed as one flat
 * array or nested like its shape. */
void json_put_flat(struct json_writer *json, const struct tensor *tensor);
void json_put_nested(struct json_writer *json, const struct tensor *tensor);
void json_put_floats(struct json_writer *json, const float *values, size_t count);
void json_put_float(struct json_writer *json, float value);
