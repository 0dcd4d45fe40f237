/* A strided view of a buffer. A tensor is a plain value: copying the struct borrows the buffer,
 * and whoever made it with TENSOR_CREATE or tensor_share() calls tensor_release(). */
#pragma once

#include "engine/core/buffer.h"
#include "engine/core/dtype.h"
#include "engine/core/shape.h"

struct tensor {
    enum dtype dtype;
    struct shape shape;
    int64_t strides[MAX_RANK]; /* in elements, never negative */
    int64_t offset;            /* in elements */
    struct buffer *buffer;     /* NULL when only the layout is known */
};

/* A row-major layout with no buffer. The shape must be valid. */
struct tensor tensor_layout(enum dtype dtype, struct shape shape);

/* A row-major, uninitialised tensor in host memory. Fails on a shape that is not valid. */
#define TENSOR_CREATE(tensor, dtype, shape, purpose, error) \
    tensor_create_at((tensor), (dtype), (shape), (purpose), HERE, (error))

bool tensor_create_at(struct tensor *tensor, enum dtype dtype, struct shape shape,
                      const char *purpose, struct code_location location, struct error *error);

/* Makes `copy` a second owner of the same elements. */
bool tensor_share(const struct tensor *tensor, struct tensor *copy, struct error *error);

/* Drops the buffer and keeps the layout. Accepts a zeroed or released tensor. */
void tensor_release(struct tensor *tensor);
void tensors_release(struct tensor *tensors, size_t count);

/* Checks an untrusted shape, strides and offset against a storage of `storage_element_count`
 * elements. Fails with ERROR_INVALID_LAYOUT. */
bool tensor_check_layout(const struct tensor *tensor, int64_t storage_element_count,
                         struct error *error);

bool tensor_is_contiguous(const struct tensor *tensor);

/* The bytes that the elements take when stored densely. */
size_t tensor_size_bytes(const struct tensor *tensor);

/* The elements from a tensor's first to its last, with any that its strides pass over. */
int64_t tensor_span_count(const struct tensor *tensor);

/* The first element. */
void *tensor_data(const struct tensor *tensor);

/* The element at `index`, which has one entry for each dimension. */
void *tensor_element(const struct tensor *tensor, const int64_t *index);

/* A view of one item along axis 0 of a row-major tensor. */
struct tensor tensor_item(const struct tensor *tensor, int64_t index);

/* Copies between host tensors of one dtype and shape, with any strides. */
void tensor_copy(const struct tensor *source, const struct tensor *target);

/* Rounds a row-major FP32 tensor to a new one of the floating-point `dtype`. */
bool tensor_from_fp32(const struct tensor *source, enum dtype dtype, struct tensor *converted,
                      struct error *error);

/* A row-major FP32 tensor with the same values; shares the buffer when it is one already. */
bool tensor_to_dense_fp32(const struct tensor *source, struct tensor *dense, struct error *error);
