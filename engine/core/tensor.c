#include "engine/core/tensor.h"

#include <inttypes.h>
#include <string.h>

struct tensor tensor_layout(enum dtype dtype, struct shape shape)
{
    struct tensor tensor = {.dtype = dtype, .shape = shape};
    int64_t stride = 1;
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        tensor.strides[axis] = stride;
        stride *= shape.dims[axis] ? shape.dims[axis] : 1;
    }
    return tensor;
}

bool tensor_create_at(struct tensor *tensor, enum dtype dtype, struct shape shape,
                      const char *purpose, struct code_location location, struct error *error)
{
    *tensor = (struct tensor){0};
    if (!shape_is_valid(&shape)) {
        error_raise(error, ERROR_INVALID_DIMENSION, location,
                    "the shape %s of %s is negative or overflows", shape_text(&shape).text,
                    purpose);
        return false;
    }
    *tensor = tensor_layout(dtype, shape);
    tensor->buffer =
        buffer_create_at(host_memory(), tensor_size_bytes(tensor), purpose, location, error);
    return tensor->buffer != NULL;
}

bool tensor_share(const struct tensor *tensor, struct tensor *copy, struct error *error)
{
    if (!buffer_retain(tensor->buffer, error)) {
        return false;
    }
    *copy = *tensor;
    return true;
}

void tensor_release(struct tensor *tensor)
{
    buffer_release(tensor->buffer);
    tensor->buffer = NULL;
}

void tensors_release(struct tensor *tensors, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        tensor_release(&tensors[i]);
    }
}

/* The index in storage of the tensor's last element. False if that is negative or overflows. */
static bool find_last_element(const struct tensor *tensor, int64_t *last)
{
    *last = tensor->offset;
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        int64_t steps = tensor->shape.dims[axis] ? tensor->shape.dims[axis] - 1 : 0;
        int64_t reach;
        if (tensor->strides[axis] < 0 ||
            __builtin_mul_overflow(steps, tensor->strides[axis], &reach) ||
            __builtin_add_overflow(*last, reach, last)) {
            return false;
        }
    }
    return tensor->offset >= 0;
}

bool tensor_check_layout(const struct tensor *tensor, int64_t storage_element_count,
                         struct error *error)
{
    if (!shape_is_valid(&tensor->shape)) {
        return FAIL(error, ERROR_INVALID_LAYOUT, "the shape %s is negative or overflows",
                    shape_text(&tensor->shape).text);
    }
    int64_t last;
    bool is_empty = shape_element_count(&tensor->shape) == 0;
    if (find_last_element(tensor, &last) && (is_empty || last < storage_element_count)) {
        return true;
    }
    struct shape strides = {.rank = tensor->shape.rank};
    memcpy(strides.dims, tensor->strides, sizeof strides.dims);
    return FAIL(error, ERROR_INVALID_LAYOUT,
                "shape %s with strides %s and offset %" PRId64
                " reaches outside its storage of %" PRId64 " elements",
                shape_text(&tensor->shape).text, shape_text(&strides).text, tensor->offset,
                storage_element_count);
}

bool tensor_is_contiguous(const struct tensor *tensor)
{
    int64_t stride = 1;
    for (int axis = tensor->shape.rank - 1; axis >= 0; axis--) {
        if (tensor->shape.dims[axis] > 1 && tensor->strides[axis] != stride) {
            return false;
        }
        stride *= tensor->shape.dims[axis];
    }
    return true;
}

size_t tensor_size_bytes(const struct tensor *tensor)
{
    return (size_t)shape_element_count(&tensor->shape) * dtype_size_bytes(tensor->dtype);
}

void *tensor_data(const struct tensor *tensor)
{
    /* An empty tensor's offset may lie anywhere. */
    int64_t offset = shape_element_count(&tensor->shape) ? tensor->offset : 0;
    return (char *)tensor->buffer->data + (size_t)offset * dtype_size_bytes(tensor->dtype);
}

void *tensor_element(const struct tensor *tensor, const int64_t *index)
{
    int64_t position = tensor->offset;
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        position += index[axis] * tensor->strides[axis];
    }
    return (char *)tensor->buffer->data + (size_t)position * dtype_size_bytes(tensor->dtype);
}

struct tensor tensor_item(const struct tensor *tensor, int64_t index)
{
    struct shape shape = {.rank = tensor->shape.rank - 1};
    memcpy(shape.dims, tensor->shape.dims + 1, (size_t)shape.rank * sizeof *shape.dims);
    struct tensor row = tensor_layout(tensor->dtype, shape);
    row.buffer = tensor->buffer;
    row.offset = tensor->offset + index * shape_element_count(&shape);
    return row;
}

void tensor_copy(const struct tensor *source, const struct tensor *target)
{
    if (shape_element_count(&source->shape) == 0) {
        return;
    }
    if (tensor_is_contiguous(source) && tensor_is_contiguous(target)) {
        memcpy(tensor_data(target), tensor_data(source), tensor_size_bytes(source));
        return;
    }
    int64_t index[MAX_RANK] = {0};
    do {
        memcpy(tensor_element(target, index), tensor_element(source, index),
               dtype_size_bytes(source->dtype));
    } while (shape_next_index(&source->shape, index));
}

bool tensor_to_dense_fp32(const struct tensor *source, struct tensor *dense, struct error *error)
{
    bool is_contiguous = tensor_is_contiguous(source);
    if (source->dtype == DTYPE_FP32 && is_contiguous) {
        struct tensor shared = tensor_layout(DTYPE_FP32, source->shape);
        shared.offset = source->offset;
        shared.buffer = source->buffer;
        return tensor_share(&shared, dense, error);
    }
    if (!TENSOR_CREATE(dense, DTYPE_FP32, source->shape, "a tensor converted to FP32", error)) {
        return false;
    }
    float *values = tensor_data(dense);
    int64_t count = shape_element_count(&source->shape);
    if (is_contiguous) {
        dtype_read_floats(source->dtype, tensor_data(source), values, (size_t)count);
        return true;
    }
    int64_t index[MAX_RANK] = {0};
    for (int64_t i = 0; i < count; i++) {
        values[i] = (float)dtype_read_double(source->dtype, tensor_element(source, index));
        shape_next_index(&source->shape, index);
    }
    return true;
}

int64_t tensor_span_count(const struct tensor *tensor)
{
    if (shape_element_count(&tensor->shape) == 0) {
        return 0;
    }
    int64_t count = 1;
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        count += (tensor->shape.dims[axis] - 1) * tensor->strides[axis];
    }
    return count;
}

bool tensor_from_fp32(const struct tensor *source, enum dtype dtype, struct tensor *converted,
                      struct error *error)
{
    if (!TENSOR_CREATE(converted, dtype, source->shape, "converted floats", error)) {
        return false;
    }
    const float *numbers = tensor_data(source);
    char *elements = tensor_data(converted);
    size_t element_bytes = dtype_size_bytes(dtype);
    size_t count = (size_t)shape_element_count(&source->shape);
    for (size_t i = 0; i < count; i++) {
        dtype_write_float(dtype, elements + i * element_bytes, numbers[i]);
    }
    return true;
}
