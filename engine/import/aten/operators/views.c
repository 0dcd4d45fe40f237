#include "engine/import/aten/declarations.h"
#include "engine/import/aten/operators/strides.h"
#include "engine/import/aten/squeezed_axes.h"
#include "engine/import/aten/symbols.h"
#include "engine/import/aten/windows.h"

/* Any change of dtype is made by the caller. */
static struct value *lower_identity(struct aten *aten)
{
    ignore_arguments(aten, "other|copy");
    return self(aten);
}

static struct value *lower_sym_size(struct aten *aten)
{
    return size_of(aten, self(aten), integer_argument(aten, "dim", 0));
}

static struct value *lower_sym_numel(struct aten *aten)
{
    struct sizes sizes = sizes_of(aten, self(aten));
    return product_of_sizes(aten, &sizes, 0, sizes.rank);
}

static struct value *lower_item(struct aten *aten)
{
    return reshape(aten, self(aten), (struct sizes){0});
}

static struct sizes wanted_sizes(struct aten *aten)
{
    struct value *other = optional_operand(aten, "other");
    return other ? sizes_of(aten, other) : sizes_argument(aten, "size|shape");
}

static struct value *lower_reshape(struct aten *aten)
{
    return reshape(aten, self(aten), wanted_sizes(aten));
}

static struct value *lower_expand(struct aten *aten)
{
    ignore_arguments(aten, "implicit");
    return expand(aten, self(aten), wanted_sizes(aten));
}

static struct value *lower_flatten(struct aten *aten)
{
    return flatten(aten, self(aten), integer_argument(aten, "start_dim", 0),
                   integer_argument(aten, "end_dim", -1));
}

static struct value *lower_unflatten(struct aten *aten)
{
    return unflatten(aten, self(aten), integer_argument(aten, "dim", 0),
                     sizes_argument(aten, "sizes"));
}

static struct value *lower_unsqueeze(struct aten *aten)
{
    return unsqueeze(aten, self(aten), integer_argument(aten, "dim", 0));
}

/* The ranks are those at export. */
static struct value *lower_squeeze(struct aten *aten)
{
    struct value *x = self(aten);
    struct shape shape = sample_shape(aten, x);
    const json_t *listed = find_argument(aten, "dim");
    unsigned axes =
        json_is_array(listed) && json_array_size(listed) == 0 ? 0 : axes_argument(aten, "dim", x);
    unsigned kept = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
        kept |= (unsigned)(shape.dims[axis] != 1) << axis;
    }
    note_kept_axes(aten, x, axes, axes & ~kept);
    return drop_axes(aten, x, axes & ~kept);
}

static struct value *lower_permute(struct aten *aten)
{
    struct value *x = self(aten);
    int rank = rank_of(aten, x);
    int64_t listed[MAX_RANK];
    integers_argument(aten, "dims", 0, listed, rank);
    int axes[MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        axes[axis] = resolve_axis(aten, listed[axis], rank);
    }
    return permute(aten, x, axes);
}

static struct value *lower_reverse_axes(struct aten *aten)
{
    struct value *x = self(aten);
    int axes[MAX_RANK];
    for (int axis = 0; axis < rank_of(aten, x); axis++) {
        axes[axis] = rank_of(aten, x) - 1 - axis;
    }
    return permute(aten, x, axes);
}

static struct value *lower_transpose(struct aten *aten)
{
    return transpose(aten, self(aten), integer_argument(aten, "#1", -2),
                     integer_argument(aten, "#2", -1));
}

static struct value *lower_movedim(struct aten *aten)
{
    struct value *x = self(aten);
    int rank = rank_of(aten, x);
    struct operands sources = operand_list(aten, "source");
    struct operands targets = operand_list(aten, "destination");
    int axes[MAX_RANK] = {0};
    unsigned moved = 0;
    unsigned filled = 0;
    for (size_t i = 0; i < sources.count && i < targets.count; i++) {
        int target = resolve_axis(aten, fixed_integer(aten, targets.items[i], "an axis"), rank);
        axes[target] = resolve_axis(aten, fixed_integer(aten, sources.items[i], "an axis"), rank);
        moved |= 1U << axes[target];
        filled |= 1U << target;
    }
    for (int axis = 0; axis < rank; axis++) {
        if (!(filled >> axis & 1)) {
            axes[axis] = __builtin_ctz(~moved);
            moved |= 1U << axes[axis];
        }
    }
    return permute(aten, x, axes);
}

static struct value *lower_slice(struct aten *aten)
{
    struct value *x = self(aten);
    int axis = resolve_axis(aten, integer_argument(aten, "dim", 0), rank_of(aten, x));
    struct value *start = optional_operand(aten, "start");
    struct value *end = optional_operand(aten, "end");
    int64_t step = integer_argument(aten, "step", 1);
    if (step == 1) {
        return slice(aten, x, axis, start, end);
    }
    return EMIT(aten, OP_SLICE, ((union op_args){.slice = {axis, 0, INT64_MAX, step}}), x, start,
                end);
}

/* The tracer takes a free size to be at least 2, so it declares a fixed length for x[:2]. Later
 * lowerings trust that, although a shorter axis would belie it. */
static struct value *lower_checked_slice(struct aten *aten)
{
    struct value *result = lower_slice(aten);
    struct value *x = self(aten);
    int axis = resolve_axis(aten, integer_argument(aten, "dim", 0), rank_of(aten, x));
    const json_t *sizes = json_object_get(result_declaration(aten, 0), "sizes");
    int64_t length = json_integer_value(unwrap(json_array_get(sizes, axis)));
    struct value *whole_length = size_of(aten, x, axis);
    if (length > 0 && whole_length && !whole_length->is_constant && !aten->call.is_misdeclared) {
        struct value *actual = EMIT(aten, OP_SIZE, (union op_args){.axis = axis}, result);
        require(aten, binary(aten, FUNCTION_EQUAL, actual, integer(aten, length)),
                "a slice of a free axis is as long as at export");
    }
    return result;
}

static struct value *lower_narrow(struct aten *aten)
{
    struct value *x = self(aten);
    int64_t axis = integer_argument(aten, "dim", 0);
    struct value *start = wrap_indices(aten, operand(aten, "start"), size_of(aten, x, axis));
    return slice(aten, x, axis, start, add(aten, start, operand(aten, "length")));
}

static struct value *lower_select(struct aten *aten)
{
    struct value *x = self(aten);
    int axis = resolve_axis(aten, integer_argument(aten, "dim", 0), rank_of(aten, x));
    struct value *index = operand(aten, "index");
    if (index && index->is_constant) {
        return select_index(aten, x, axis, fixed_integer(aten, index, "the index"));
    }
    index = wrap_indices(aten, index, size_of(aten, x, axis));
    return drop_axes(aten, take_vector(aten, x, axis, index), 1U << axis);
}

static struct value *lower_unbind(struct aten *aten)
{
    struct value *x = self(aten);
    int64_t axis = integer_argument(aten, "dim", 0);
    for (size_t i = 0; i < aten->call.result_count; i++) {
        set_result(aten, i, select_index(aten, x, axis, (int64_t)i));
    }
    return NULL;
}

/* The number of parts was fixed at export, so the last must end where the axis does. */
static struct value *split_into(struct aten *aten, struct operands lengths)
{
    struct value *x = self(aten);
    int64_t axis = integer_argument(aten, "dim", 0);
    struct value *start = integer(aten, 0);
    for (size_t i = 0; lengths.count > 0 && i < aten->call.result_count; i++) {
        struct value *end = add(aten, start, lengths.items[i % lengths.count]);
        set_result(aten, i, slice(aten, x, axis, start, end));
        start = end;
    }
    require(aten, binary(aten, FUNCTION_LESS_OR_EQUAL, size_of(aten, x, axis), start),
            "a split gives as many parts as at export");
    return NULL;
}

static struct value *lower_split(struct aten *aten)
{
    return split_into(aten, full_operand_list(aten, "split_size|split_sizes"));
}

static struct value *lower_chunk(struct aten *aten)
{
    struct value *size = size_of(aten, self(aten), integer_argument(aten, "dim", 0));
    struct value *length = ceiling_divide(aten, size, operand(aten, "chunks"));
    return split_into(aten, (struct operands){&length, 1});
}

static struct value *lower_unfold(struct aten *aten)
{
    struct value *x = self(aten);
    int axis = resolve_axis(aten, integer_argument(aten, "dimension", 0), rank_of(aten, x));
    struct value *width = operand(aten, "size");
    struct value *step = operand(aten, "step");
    struct value *room = subtract(aten, size_of(aten, x, axis), width);
    struct value *count = add(aten, floor_divide(aten, room, step), integer(aten, 1));
    struct value *places = window_places(aten, multiply(aten, range(aten, count), step), width, 1);
    return move_axis(aten, take_windows(aten, x, axis, places), axis + 1, -1);
}

static struct value *lower_diagonal(struct aten *aten)
{
    struct value *x = self(aten);
    int first = resolve_axis(aten, integer_argument(aten, "dim1", 0), rank_of(aten, x));
    int second = resolve_axis(aten, integer_argument(aten, "dim2", 1), rank_of(aten, x));
    int64_t offset = integer_argument(aten, "offset", 0);
    x = move_axis(aten, move_axis(aten, x, first, -1), second - (second > first), -1);
    x = slice(aten, x, offset < 0 ? -2 : -1, unary(aten, FUNCTION_ABS, integer(aten, offset)),
              NULL);
    x = slice(aten, x, -2, NULL, size_of(aten, x, -1));
    return select_index(aten, take(aten, x, -1, positions(aten, x, -2)), -1, 0);
}

enum scattered_view {
    SLICE,
    SELECT,
    DIAGONAL
};

static struct value *lower_scatter_to_view(struct aten *aten)
{
    static lowering *const views[] = {lower_slice, lower_select, lower_diagonal};
    struct value *view = views[variant(aten)](aten);
    struct value *source = cast(aten, operand(aten, "src"), aten->call.dtype);
    return write_through(aten, self(aten), view, expand(aten, source, sizes_of(aten, view)));
}

static const struct aten_operator rows[] = {
    {"alias|detach|lift_fresh|positive|resolve_conj|resolve_neg", lower_identity,
     .sharing = SHARES_MEMORY},
    {"to|type_as|contiguous", lower_identity, .sharing = SHARES_IF_UNCHANGED},
    {"clone|_to_copy|torch.sym_float", .lower = lower_identity},
    {"torch.ops.prims.convert_element_type.default", .lower = lower_identity},
    {"sym_size", .lower = lower_sym_size},
    {"sym_numel", .lower = lower_sym_numel},
    {"item|_local_scalar_dense", .lower = lower_item},
    {"view|view_as|_unsafe_view", lower_reshape, .sharing = SHARES_MEMORY},
    {"reshape|reshape_as", lower_reshape, .sharing = SHARES_IF_RESHAPABLE},
    {"flatten", lower_flatten, .sharing = SHARES_IF_RESHAPABLE},
    {"unflatten", lower_unflatten, .sharing = SHARES_MEMORY},
    {"expand|expand_as|broadcast_to", lower_expand, .sharing = SHARES_MEMORY},
    {"unsqueeze", lower_unsqueeze, .sharing = SHARES_MEMORY},
    {"squeeze", lower_squeeze, .sharing = SHARES_MEMORY},
    {"permute", lower_permute, .sharing = SHARES_MEMORY},
    {"t|numpy_T", lower_reverse_axes, .sharing = SHARES_MEMORY},
    {"transpose|swapaxes|swapdims|mT", lower_transpose, .sharing = SHARES_MEMORY},
    {"movedim|moveaxis", lower_movedim, .sharing = SHARES_MEMORY},
    {"slice", lower_checked_slice, .sharing = SHARES_MEMORY},
    {"narrow", lower_narrow, .sharing = SHARES_MEMORY},
    {"select", lower_select, .sharing = SHARES_MEMORY},
    {"unbind", lower_unbind, .sharing = SHARES_MEMORY},
    {"split|split_with_sizes|unsafe_split", lower_split, .sharing = SHARES_MEMORY},
    {"chunk|unsafe_chunk", lower_chunk, .sharing = SHARES_MEMORY},
    {"unfold", lower_unfold, .sharing = SHARES_MEMORY},
    {"diagonal", lower_diagonal, .sharing = SHARES_MEMORY},
    {"as_strided", lower_as_strided, .sharing = SHARES_MEMORY},
    {"as_strided_scatter", .lower = lower_as_strided_scatter},
    {"slice_scatter", lower_scatter_to_view, .variant = SLICE},
    {"select_scatter", lower_scatter_to_view, .variant = SELECT},
    {"diagonal_scatter", lower_scatter_to_view, .variant = DIAGONAL},
};

DEFINE_TABLE(view_table, "Views, sizes and casts", rows);
