#include "engine/import/aten/shapes.h"

#include "engine/import/aten/branches.h"

#include <math.h>
#include <string.h>

struct sizes sizes_of(struct aten *aten, struct value *x)
{
    struct sizes sizes = {.rank = rank_of(aten, x)};
    for (int axis = 0; axis < sizes.rank; axis++) {
        sizes.dims[axis] = size_of(aten, x, axis);
    }
    return sizes;
}

struct sizes splice_sizes(struct aten *aten, struct sizes sizes, int first, int end,
                          struct sizes middle)
{
    if (first < 0 || first > end || end > sizes.rank) {
        MALFORMED(aten, "a tensor of rank %d has too few axes for this", sizes.rank);
    } else if (sizes.rank - (end - first) + middle.rank > MAX_RANK) {
        UNSUPPORTED(aten, "a tensor may have at most %d dimensions", MAX_RANK);
    }
    if (aten_has_failed(aten)) {
        return sizes;
    }
    struct sizes result = sizes;
    result.rank = first;
    for (int axis = 0; axis < middle.rank; axis++) {
        result.dims[result.rank++] = middle.dims[axis];
    }
    for (int axis = end; axis < sizes.rank; axis++) {
        result.dims[result.rank++] = sizes.dims[axis];
    }
    return result;
}

struct value *product_of_sizes(struct aten *aten, const struct sizes *sizes, int first, int end)
{
    struct value *product = integer(aten, 1);
    for (int axis = first; axis < end; axis++) {
        product = multiply(aten, sizes->dims[axis], product);
    }
    return product;
}

bool is_same_size(const struct value *left, const struct value *right)
{
    return left == right || (right && right->is_constant &&
                             is_exactly(left, (double)*(int64_t *)tensor_data(&right->constant)));
}

static struct value *emit_with_sizes(struct aten *aten, enum op_kind op, struct value *x,
                                     struct sizes sizes)
{
    struct value *inputs[1 + MAX_RANK] = {x};
    memcpy(inputs + 1, sizes.dims, sizeof sizes.dims);
    struct value *result = emit(aten, op, NO_ARGS, inputs, 1 + sizes.rank);
    for (int axis = 0; result && axis < sizes.rank; axis++) {
        if (sizes.dims[axis]->is_constant && !is_exactly(sizes.dims[axis], -1)) {
            aten->traces[result->id].sizes[axis] = sizes.dims[axis];
        }
    }
    return result;
}

struct value *reshape(struct aten *aten, struct value *x, struct sizes sizes)
{
    return emit_with_sizes(aten, OP_RESHAPE, x, sizes);
}

struct value *expand(struct aten *aten, struct value *x, struct sizes sizes)
{
    return emit_with_sizes(aten, OP_EXPAND, x, sizes);
}

struct value *permute(struct aten *aten, struct value *x, const int *axes)
{
    union op_args args = {.permute.rank = rank_of(aten, x)};
    bool moves = false;
    for (int axis = 0; axis < args.permute.rank; axis++) {
        args.permute.axes[axis] = axes[axis];
        moves |= axes[axis] != axis;
    }
    return moves ? EMIT(aten, OP_PERMUTE, args, x) : x;
}

struct value *unpermute(struct aten *aten, struct value *x, const int *axes)
{
    int inverse[MAX_RANK] = {0};
    for (int axis = 0; !aten_has_failed(aten) && axis < rank_of(aten, x); axis++) {
        inverse[axes[axis]] = axis;
    }
    return permute(aten, x, inverse);
}

struct value *transpose(struct aten *aten, struct value *x, int64_t first_axis, int64_t second_axis)
{
    int first = resolve_axis(aten, first_axis, rank_of(aten, x));
    int second = resolve_axis(aten, second_axis, rank_of(aten, x));
    int axes[MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    axes[first] = second;
    axes[second] = first;
    return permute(aten, x, axes);
}

struct value *move_axis(struct aten *aten, struct value *x, int64_t from, int64_t to)
{
    int source = resolve_axis(aten, from, rank_of(aten, x));
    int target = resolve_axis(aten, to, rank_of(aten, x));
    int axes[MAX_RANK];
    for (int axis = 0; axis < MAX_RANK; axis++) {
        int among_others = axis - (axis > target);
        axes[axis] = axis == target ? source : among_others + (among_others >= source);
    }
    return permute(aten, x, axes);
}

struct value *unsqueeze(struct aten *aten, struct value *x, int64_t axis)
{
    int place = resolve_axis(aten, axis, rank_of(aten, x) + 1);
    return reshape(aten, x,
                   splice_sizes(aten, sizes_of(aten, x), place, place, SIZES(integer(aten, 1))));
}

struct value *flatten(struct aten *aten, struct value *x, int64_t first_axis, int64_t last_axis)
{
    struct sizes sizes = sizes_of(aten, x);
    int first = resolve_axis(aten, first_axis, sizes.rank);
    int end = sizes.rank > 0 ? resolve_axis(aten, last_axis, sizes.rank) + 1 : 0;
    if (end == first + 1) {
        return x;
    }
    return reshape(
        aten, x,
        splice_sizes(aten, sizes, first, end, SIZES(product_of_sizes(aten, &sizes, first, end))));
}

struct value *unflatten(struct aten *aten, struct value *x, int64_t axis, struct sizes parts)
{
    int place = resolve_axis(aten, axis, rank_of(aten, x));
    for (int part = 0; part < parts.rank; part++) {
        if (is_exactly(parts.dims[part], -1)) { /* which a reshape cannot tell if x is empty */
            parts.dims[part] = integer(aten, 1);
            parts.dims[part] = binary(aten, FUNCTION_DIVIDE, size_of(aten, x, place),
                                      product_of_sizes(aten, &parts, 0, parts.rank));
        }
    }
    return reshape(aten, x, splice_sizes(aten, sizes_of(aten, x), place, place + 1, parts));
}

struct value *drop_axes(struct aten *aten, struct value *x, unsigned axes)
{
    struct sizes kept = {0};
    for (int axis = 0; axes && axis < rank_of(aten, x); axis++) {
        if (!(axes >> axis & 1)) {
            kept.dims[kept.rank++] = size_of(aten, x, axis);
        }
    }
    return axes ? reshape(aten, x, kept) : x;
}

struct value *along_axis(struct aten *aten, struct value *vector, int axis, int rank)
{
    struct sizes sizes = {.rank = rank};
    for (int other = 0; other < rank; other++) {
        sizes.dims[other] = integer(aten, other == axis ? -1 : 1);
    }
    return reshape(aten, vector, sizes);
}

struct value *slice(struct aten *aten, struct value *x, int64_t axis, struct value *start,
                    struct value *end)
{
    union op_args args = {.slice = {resolve_axis(aten, axis, rank_of(aten, x)), 0, INT64_MAX, 1}};
    start = is_exactly(start, 0) ? NULL : start;
    end = is_exactly(end, (double)INT64_MAX) ? NULL : end;
    return start || end ? EMIT(aten, OP_SLICE, args, x, start, end) : x;
}

struct value *fixed_slice(struct aten *aten, struct value *x, int64_t axis, int64_t start,
                          int64_t end)
{
    union op_args args = {.slice = {resolve_axis(aten, axis, rank_of(aten, x)), start, end, 1}};
    return EMIT(aten, OP_SLICE, args, x);
}

struct value *select_index(struct aten *aten, struct value *x, int64_t axis, int64_t index)
{
    union op_args args = {.select = {resolve_axis(aten, axis, rank_of(aten, x)), index}};
    return EMIT(aten, OP_SELECT, args, x);
}

struct value *concatenate(struct aten *aten, struct value **parts, size_t count, int64_t axis)
{
    if (aten_has_failed(aten)) {
        return NULL;
    }
    union op_args args = {.axis = resolve_axis(aten, axis, rank_of(aten, parts[0]))};
    while (count > 1) {
        size_t joined_count = 0;
        for (size_t first = 0; first < count; first += MAX_NODE_OPERANDS) {
            size_t left = count - first;
            parts[joined_count++] = emit(aten, OP_CONCAT, args, parts + first,
                                         left < MAX_NODE_OPERANDS ? left : MAX_NODE_OPERANDS);
        }
        count = joined_count;
    }
    return parts[0];
}

struct value *range(struct aten *aten, struct value *count)
{
    return EMIT(aten, OP_RANGE, NO_ARGS, count);
}

struct value *positions(struct aten *aten, struct value *x, int64_t axis)
{
    int rank = rank_of(aten, x);
    return along_axis(aten, range(aten, size_of(aten, x, axis)), resolve_axis(aten, axis, rank),
                      rank);
}

static struct value *as_indices(struct aten *aten, struct value *indices)
{
    if (dtype_of(aten, indices) == DTYPE_FP32) {
        MALFORMED(aten, "indices must be integers");
    }
    return cast(aten, indices, DTYPE_INT64);
}

struct value *take(struct aten *aten, struct value *x, int64_t axis, struct value *indices)
{
    union op_args args = {.indexed.axis = resolve_axis(aten, axis, rank_of(aten, x))};
    return EMIT(aten, OP_TAKE, args, x, as_indices(aten, indices));
}

struct value *put(struct aten *aten, struct value *target, int64_t axis, struct value *indices,
                  struct value *source, bool accumulates)
{
    union op_args args = {
        .indexed = {resolve_axis(aten, axis, rank_of(aten, target)), accumulates}};
    enum dtype dtype = dtype_of(aten, target);
    enum dtype working = accumulates && dtype != DTYPE_FP32 ? DTYPE_INT64 : dtype;
    indices = expand(aten, as_indices(aten, indices), sizes_of(aten, source));
    return cast(
        aten,
        EMIT(aten, OP_PUT, args, cast(aten, source, working), indices, cast(aten, target, working)),
        dtype);
}

struct value *take_vector(struct aten *aten, struct value *x, int64_t axis, struct value *indices)
{
    int rank = rank_of(aten, x);
    return take(aten, x, axis, along_axis(aten, indices, resolve_axis(aten, axis, rank), rank));
}

struct value *wrap_indices(struct aten *aten, struct value *indices, struct value *size)
{
    indices = as_indices(aten, indices);
    return where(aten, binary(aten, FUNCTION_LESS, indices, integer(aten, 0)),
                 add(aten, indices, size), indices);
}

unsigned axes_between(int first, int end)
{
    return first >= 0 && first < end ? (1U << end) - (1U << first) : 0;
}

struct value *reduce(struct aten *aten, enum reduction kind, struct value *x, unsigned axes)
{
    x = dtype_of(aten, x) == DTYPE_FP32 ? x : cast(aten, x, DTYPE_INT64);
    for (int last = rank_of(aten, x) - 1; last >= 0; last--) {
        int first = last + 1;
        while (first > 0 && axes >> (first - 1) & 1) {
            first--;
        }
        if (first <= last) {
            x = EMIT(aten, OP_REDUCE, ((union op_args){.reduce = {kind, first, last}}), x);
            last = first;
        }
    }
    return x;
}

struct value *maximum_or_lowest(struct aten *aten, struct value *x, unsigned axes)
{
    struct value *count = integer(aten, 1);
    for (int axis = 0; axis < rank_of(aten, x); axis++) {
        count = axes >> axis & 1 ? multiply(aten, size_of(aten, x, axis), count) : count;
    }
    return choose(aten, cast(aten, count, DTYPE_BOOL), reduce(aten, REDUCTION_MAX, x, axes),
                  real(aten, -INFINITY));
}

struct value *pad_axis(struct aten *aten, struct value *x, int64_t axis, struct value *before,
                       struct value *after, struct value *fill)
{
    struct value *zero = integer(aten, 0);
    struct sizes sizes = sizes_of(aten, x);
    int place = resolve_axis(aten, axis, sizes.rank);
    struct value *cut_after = clamp(aten, after, NULL, zero);
    struct value *end =
        is_exactly(cut_after, 0) ? NULL : add(aten, size_of(aten, x, place), cut_after);
    fill = cast(aten, fill, dtype_of(aten, x));

    struct value *parts[3];
    size_t count = 0;
    sizes.dims[place] = clamp(aten, before, zero, NULL);
    if (!is_exactly(sizes.dims[place], 0)) {
        parts[count++] = expand(aten, fill, sizes);
    }
    parts[count++] = slice(aten, x, place, clamp(aten, negate(aten, before), zero, NULL), end);
    sizes.dims[place] = clamp(aten, after, zero, NULL);
    if (!is_exactly(sizes.dims[place], 0)) {
        parts[count++] = expand(aten, fill, sizes);
    }
    return concatenate(aten, parts, count, place);
}
