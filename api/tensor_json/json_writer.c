#include "api/tensor_json/json_writer.h"

#include "api/wire/escape.h"
#include "api/wire/json_value.h"
#include "api/wire/number_text.h"
#include "engine/core/allocate.h"

#include <gnutls/gnutls.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    USUAL_ELEMENT_BYTES = 13 /* "-0.012345678," */
};

char *json_reserve(struct json_writer *json, size_t size_bytes)
{
    char *end = json->has_failed ? NULL : byte_builder_reserve(json->text, size_bytes, json->error);
    json->has_failed = !end;
    return end;
}

void json_put(struct json_writer *json, const char *text)
{
    json->has_failed = json->has_failed || !byte_builder_append_text(json->text, text, json->error);
}

void json_put_format(struct json_writer *json, const char *format, ...)
{
    char text[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    json_put(json, text);
}

void json_put_string(struct json_writer *json, const char *text)
{
    size_t capacity_bytes = ESCAPE_MAX_GROWTH * strlen(text) + 1;
    json_put(json, "\"");
    char *end = json_reserve(json, capacity_bytes);
    json->text->length += end ? escape_text(end, capacity_bytes, text, ESCAPE_FOR_JSON) : 0;
    json_put(json, "\"");
}

void json_put_value(struct json_writer *json, json_t *value)
{
    char *text = json_print(value, JSON_COMPACT | JSON_ENCODE_ANY);
    json->has_failed = json->has_failed || !JSON_CHECK(text, json->error);
    json_put(json, text);
    free(text);
    json_decref(value);
}

void json_put_span(struct json_writer *json, struct span text)
{
    json_put_value(json, json_stringn(text.bytes, text.size_bytes));
}

void json_put_base64(struct json_writer *json, const void *bytes, size_t size_bytes)
{
    gnutls_datum_t source = {(unsigned char *)bytes, (unsigned)size_bytes};
    gnutls_datum_t encoded = {0};
    if (!json->has_failed && gnutls_base64_encode2(&source, &encoded) != GNUTLS_E_SUCCESS) {
        raise_allocation_failure(json->error, HERE, host_memory()->device, size_bytes / 3 * 4 + 5,
                                 "base64 text");
        json->has_failed = true;
    }
    json_put(json, "\"");
    json->has_failed = json->has_failed ||
                       !byte_builder_append(json->text, encoded.data, encoded.size, json->error);
    json_put(json, "\"");
    gnutls_free(encoded.data);
}

static char *write_float(char *text, enum dtype dtype, double value)
{
    if (!isfinite(value)) {
        *text++ = '"';
        text = stpcpy(text, non_finite_name(value));
        *text++ = '"';
        return text;
    }
    return dtype == DTYPE_FP64 ? number_write_double(text, value)
                               : number_write_float(text, (float)value);
}

static char *write_element(char *text, enum dtype dtype, const void *element)
{
    if (dtype_is_float(dtype)) {
        return write_float(text, dtype, dtype_read_double(dtype, element));
    }
    int64_t integer = dtype_read_integer(dtype, element);
    if (dtype == DTYPE_BOOL) {
        return stpcpy(text, integer ? "true" : "false");
    }
    return dtype == DTYPE_UINT64 ? number_write_unsigned(text, (uint64_t)integer)
                                 : number_write_signed(text, integer);
}

static inline void put_element(struct json_writer *json, bool follows_another, enum dtype dtype,
                               const void *element)
{
    char *start = json_reserve(json, sizeof "," + NUMBER_TEXT_MAX_BYTES);
    if (start) {
        *start = ',';
        json->text->length +=
            (size_t)(write_element(start + follows_another, dtype, element) - start);
    }
}

static void put_elements(struct json_writer *json, enum dtype dtype, const void *elements,
                         size_t count)
{
    size_t element_bytes = dtype_size_bytes(dtype);
    json_put(json, "[");
    json_reserve(json, count * USUAL_ELEMENT_BYTES);
    for (size_t i = 0; !json->has_failed && i < count; i++) {
        put_element(json, i > 0, dtype, (const char *)elements + i * element_bytes);
    }
    json_put(json, "]");
}

void json_put_float(struct json_writer *json, float value)
{
    put_element(json, false, DTYPE_FP32, &value);
}

void json_put_floats(struct json_writer *json, const float *values, size_t count)
{
    put_elements(json, DTYPE_FP32, values, count);
}

void json_put_flat(struct json_writer *json, const struct tensor *tensor)
{
    put_elements(json, tensor->dtype, tensor_data(tensor),
                 (size_t)shape_element_count(&tensor->shape));
}

void json_put_nested(struct json_writer *json, const struct tensor *tensor)
{
    if (tensor->shape.rank == 0) {
        put_element(json, false, tensor->dtype, tensor_data(tensor));
    } else if (tensor->shape.rank == 1) {
        json_put_flat(json, tensor);
    } else {
        json_put(json, "[");
        for (int64_t i = 0; !json->has_failed && i < tensor->shape.dims[0]; i++) {
            struct tensor item = tensor_item(tensor, i);
            json_put(json, i > 0 ? "," : "");
            json_put_nested(json, &item);
        }
        json_put(json, "]");
    }
}
