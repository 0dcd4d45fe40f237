/* Building blocks that rearrange tensors, or work along their axes. Axes may count from the end. */
#pragma once

#include "engine/import/aten/arithmetic.h"

/* A shape whose dimensions are INT64 scalars. */
struct sizes {
    int rank;
    struct value *dims[MAX_RANK];
};

#define SIZES(...)                                                                           \
    ((struct sizes){(int)(sizeof((struct value *[]){__VA_ARGS__}) / sizeof(struct value *)), \
                    {__VA_ARGS__}})

struct sizes sizes_of(struct aten *aten, struct value *x);

/* Replaces the dimensions from `first` up to, but not including, `end`. */
struct sizes splice_sizes(struct aten *aten, struct sizes sizes, int first, int end,
                          struct sizes middle);

struct value *product_of_sizes(struct aten *aten, const struct sizes *sizes, int first, int end);

/* True if two sizes are sure to be equal. */
bool is_same_size(const struct value *left, const struct value *right);

struct value *reshape(struct aten *aten, struct value *x, struct sizes sizes);
struct value *expand(struct aten *aten, struct value *x, struct sizes sizes);
struct value *permute(struct aten *aten, struct value *x, const int *axes);
struct value *unpermute(struct aten *aten, struct value *x, const int *axes);
struct value *transpose(struct aten *aten, struct value *x, int64_t first_axis,
                        int64_t second_axis);
struct value *move_axis(struct aten *aten, struct value *x, int64_t from, int64_t to);
struct value *unsqueeze(struct aten *aten, struct value *x, int64_t axis);
struct value *flatten(struct aten *aten, struct value *x, int64_t first_axis, int64_t last_axis);
struct value *unflatten(struct aten *aten, struct value *x, int64_t axis, struct sizes parts);

/* Drops the axes in a bit set, each of which has length 1. */
struct value *drop_axes(struct aten *aten, struct value *x, unsigned axes);

/* A vector as a tensor of `rank` whose other axes have length 1. */
struct value *along_axis(struct aten *aten, struct value *vector, int axis, int rank);

/* As in Python. Either bound may be NULL. */
struct value *slice(struct aten *aten, struct value *x, int64_t axis, struct value *start,
                    struct value *end);
struct value *fixed_slice(struct aten *aten, struct value *x, int64_t axis, int64_t start,
                          int64_t end);
struct value *select_index(struct aten *aten, struct value *x, int64_t axis, int64_t index);

/* Any number of parts, but at least one. Overwrites `parts`. */
struct value *concatenate(struct aten *aten, struct value **parts, size_t count, int64_t axis);

/* 0 up to `count`, as INT64. */
struct value *range(struct aten *aten, struct value *count);

/* The positions of one axis of `x`, laid along that axis. */
struct value *positions(struct aten *aten, struct value *x, int64_t axis);

/* OP_TAKE and OP_PUT, with indices of any integer dtype. For put(), they broadcast to `source`. */
struct value *take(struct aten *aten, struct value *x, int64_t axis, struct value *indices);
struct value *put(struct aten *aten, struct value *target, int64_t axis, struct value *indices,
                  struct value *source, bool accumulates);

/* The same as take(), with a vector of indices. */
struct value *take_vector(struct aten *aten, struct value *x, int64_t axis, struct value *indices);

/* Adds `size` to the indices that are negative. */
struct value *wrap_indices(struct aten *aten, struct value *indices, struct value *size);

/* The axes from `first` up to, but not including, `end`, as a bit set. */
unsigned axes_between(int first, int end);

/* Over a bit set of axes, which keep a length of 1. Integers become INT64. */
struct value *reduce(struct aten *aten, enum reduction kind, struct value *x, unsigned axes);

/* With a scalar. A negative amount cuts instead. */
struct value *pad_axis(struct aten *aten, struct value *x, int64_t axis, struct value *before,
                       struct value *after, struct value *fill);

/* reduce() for the maximum of floats, which is a scalar -infinity if the axes are empty. */
struct value *maximum_or_lowest(struct aten *aten, struct value *x, unsigned axes);
