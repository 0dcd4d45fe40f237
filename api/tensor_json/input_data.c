#include "api/tensor_json/input_data.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const struct {
    any_element least;
    any_element greatest;
} integer_ranges[DTYPE_COUNT] = {
    [DTYPE_INT64] = {INT64_MIN, INT64_MAX},
    [DTYPE_INT32] = {INT32_MIN, INT32_MAX},
    [DTYPE_INT16] = {INT16_MIN, INT16_MAX},
    [DTYPE_INT8] = {INT8_MIN, INT8_MAX},
    [DTYPE_UINT64] = {0, UINT64_MAX},
    [DTYPE_UINT32] = {0, UINT32_MAX},
    [DTYPE_UINT16] = {0, UINT16_MAX},
    [DTYPE_UINT8] = {0, UINT8_MAX},
    [DTYPE_BOOL] = {0, 1},
};

static bool integer_dtype_holds(enum dtype dtype, any_element value)
{
    return value >= integer_ranges[dtype].least && value <= integer_ranges[dtype].greatest &&
           value == rintl(value);
}

/* A float may be rounded, but not to infinity. An integer must stay what it is. */
static bool survives_rounding(const struct input_layout *layout, any_element value,
                              any_element rounded)
{
    return dtype_is_float(layout->sent_dtype) ? isfinite(rounded) || !isfinite(value)
                                              : rounded == value;
}

static bool refuse_element(int64_t index, any_element value, enum dtype dtype, struct error *error)
{
    int digit_count = value == rintl(value) && fabsl(value) < 1e20L ? 20 : DBL_DIG;
    return FAIL(error, ERROR_INVALID_ARGUMENT, "element %" PRId64 " is %.*Lg, which %s cannot hold",
                index, digit_count, value, dtype_name(dtype));
}

bool input_read_datatype(struct input_layout *layout, const char *name, struct error *error)
{
    return dtype_from_name(name, &layout->sent_dtype) ||
           FAIL(error, ERROR_INVALID_ARGUMENT,
                "the datatype '%.40s' is not a numeric one; the model takes '%s'", name,
                dtype_name(layout->model_dtype));
}

bool input_store_element(const struct input_layout *layout, int64_t index, any_element value,
                         void *element, struct error *error)
{
    if (!dtype_is_float(layout->sent_dtype) && !integer_dtype_holds(layout->sent_dtype, value)) {
        return refuse_element(index, value, layout->sent_dtype, error);
    }
    enum dtype dtype = layout->model_dtype;
    union {
        float fp32;
        double fp64;
        uint64_t integer; /* little-endian, so its first bytes are the narrower integers */
    } stored = {.integer = 0};
    bool is_kept;
    if (dtype == DTYPE_FP32) {
        stored.fp32 = (float)value;
        is_kept = survives_rounding(layout, value, stored.fp32);
    } else if (dtype == DTYPE_FP64) {
        stored.fp64 = (double)value;
        is_kept = survives_rounding(layout, value, stored.fp64);
    } else if (dtype_is_float(dtype)) {
        return FAIL(error, ERROR_UNSUPPORTED_OPERATION, "send it as binary %s data",
                    dtype_name(dtype));
    } else {
        is_kept = integer_dtype_holds(dtype, value);
        if (is_kept) {
            stored.integer = value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
        }
    }
    memcpy(element, &stored, dtype_size_bytes(dtype));
    return is_kept || refuse_element(index, value, dtype, error);
}

bool input_check_size(const struct input_layout *layout, size_t size_bytes, struct error *error)
{
    size_t element_bytes = dtype_size_bytes(layout->sent_dtype);
    size_t needed_count = (size_t)shape_element_count(&layout->shape);
    size_t needed_bytes = needed_count * element_bytes;
    if (size_bytes == needed_bytes) {
        return true;
    }
    bool is_short = size_bytes < needed_bytes;
    RAISE(error, is_short ? ERROR_BUFFER_TOO_SMALL : ERROR_INVALID_ARGUMENT,
          "shape %s needs %zu %s elements (%zu bytes), but the data has %zu (%zu bytes)",
          shape_text(&layout->shape).text, needed_count, dtype_name(layout->sent_dtype),
          needed_bytes, size_bytes / element_bytes, size_bytes);
    if (is_short) {
        error->expected_bytes = (int64_t)needed_bytes;
        error->actual_bytes = (int64_t)size_bytes;
    }
    return false;
}

any_element any_element_read(enum dtype dtype, const void *element)
{
    if (dtype_is_float(dtype)) {
        return dtype_read_double(dtype, element);
    }
    int64_t integer = dtype_read_integer(dtype, element);
    return dtype == DTYPE_UINT64 ? (any_element)(uint64_t)integer : (any_element)integer;
}

bool input_from_binary(const struct input_layout *layout, const char *bytes, size_t size_bytes,
                       struct buffer *holder, struct tensor *tensor, struct error *error)
{
    if (!input_check_size(layout, size_bytes, error)) {
        return false;
    }
    size_t sent_bytes = dtype_size_bytes(layout->sent_dtype);
    /* BOOL is always converted, so that any byte but 0 becomes 1. */
    bool is_ready = layout->sent_dtype == layout->model_dtype && layout->sent_dtype != DTYPE_BOOL;
    if (is_ready && holder && (uintptr_t)bytes % sent_bytes == 0) {
        struct tensor view = tensor_layout(layout->model_dtype, layout->shape);
        view.buffer = holder;
        view.offset = (bytes - (const char *)holder->data) / (int64_t)sent_bytes;
        return tensor_share(&view, tensor, error);
    }
    if (!TENSOR_CREATE(tensor, layout->model_dtype, layout->shape, "an input", error)) {
        return false;
    }
    char *elements = tensor_data(tensor);
    if (is_ready) {
        memcpy(elements, bytes, size_bytes);
        return true;
    }
    size_t stored_bytes = dtype_size_bytes(layout->model_dtype);
    int64_t count = shape_element_count(&layout->shape);
    for (int64_t i = 0; i < count; i++) {
        any_element value = any_element_read(layout->sent_dtype, bytes + i * sent_bytes);
        if (!input_store_element(layout, i, value, elements + i * stored_bytes, error)) {
            return false;
        }
    }
    return true;
}
