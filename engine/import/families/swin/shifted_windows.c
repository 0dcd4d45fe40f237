#include "engine/import/families/swin/shifted_windows.h"

/* One axis of a cut. The first three values broadcast to [windows down, windows across, a window's
 * rows, its columns]. */
struct axis_cut {
    struct value *sources;
    struct value *is_real;
    struct value *is_wrapped; /* the roll has brought it from the start of the axis */
    struct value *count;      /* of windows */
    /* For each token along the axis: its window, and its place in that. */
    struct value *windows;
    struct value *offsets;
};

static struct value *spread(struct builder *ir, const struct window_cut *cut, int axis,
                            struct value *vector)
{
    struct value *one = emit_integer(ir, 1);
    struct sizes sizes = SIZES(one, one, one, one);
    sizes.dims[axis] = emit_integer(ir, -1);
    sizes.dims[GRID_AXIS_COUNT + (cut->is_column_major ? COLUMNS - axis : axis)] =
        emit_integer(ir, cut->window[axis]);
    return emit_reshape(ir, vector, sizes);
}

static struct axis_cut cut_axis(struct builder *ir, const struct window_cut *cut, int axis)
{
    struct value *size = cut->grid[axis];
    struct value *window = emit_integer(ir, cut->window[axis]);
    struct value *shift = cut->shift[axis] ? cut->shift[axis] : emit_integer(ir, 0);
    struct axis_cut result = {.count = emit_ceil_divide(ir, size, window)};
    struct value *padded_size = emit_multiply(ir, result.count, window);
    struct value *period = cut->rolls_before_padding ? size : padded_size;

    struct value *places = spread(ir, cut, axis, emit_range(ir, padded_size));
    struct value *sources = emit_modulo(ir, emit_add(ir, places, shift), period);
    result.is_real =
        emit_binary(ir, FUNCTION_LESS, cut->rolls_before_padding ? places : sources, size);
    result.sources = emit_where(ir, result.is_real, sources, emit_integer(ir, 0));
    result.is_wrapped =
        emit_binary(ir, FUNCTION_LESS_OR_EQUAL, emit_subtract(ir, padded_size, shift), places);

    struct value *rolled = emit_modulo(ir, emit_subtract(ir, emit_range(ir, size), shift), period);
    rolled = emit_along_axis(ir, rolled, axis, GRID_AXIS_COUNT);
    result.windows = emit_binary(ir, FUNCTION_DIVIDE, rolled, window);
    result.offsets = emit_binary(ir, FUNCTION_MODULO, rolled, window);
    return result;
}

static struct value *row_major_index(struct builder *ir, struct value *row, struct value *width,
                                     struct value *column)
{
    return emit_add(ir, emit_multiply(ir, row, width), column);
}

static struct value *find_strangers(struct builder *ir, const struct windows *windows,
                                    const struct axis_cut *axes)
{
    struct value *one = emit_integer(ir, 1);
    struct value *any = emit_integer(ir, -1);
    struct value *area = emit_integer(ir, windows->area);
    struct value *regions =
        row_major_index(ir, axes[ROWS].is_wrapped, emit_integer(ir, 2), axes[COLUMNS].is_wrapped);
    struct value *is_shared =
        emit_binary(ir, FUNCTION_EQUAL, emit_reshape(ir, regions, SIZES(any, area, one)),
                    emit_reshape(ir, regions, SIZES(any, one, area)));
    struct value *strangers = emit_where(ir, is_shared, emit_float(ir, 0), emit_float(ir, 1));
    strangers = emit_expand(ir, strangers, SIZES(windows->batch_size, any, area, area));
    return emit_reshape(ir, strangers, SIZES(any, one, area, area));
}

struct windows windows_cut(struct builder *ir, const struct window_cut *cut,
                           struct value *batch_size)
{
    const struct axis_cut axes[] = {cut_axis(ir, cut, ROWS), cut_axis(ir, cut, COLUMNS)};
    const struct axis_cut *rows = &axes[ROWS];
    const struct axis_cut *columns = &axes[COLUMNS];
    struct windows windows = {
        .counts = {rows->count, columns->count},
        .area = cut->window[ROWS] * cut->window[COLUMNS],
        .batch_size = batch_size,
    };
    windows.sources = emit_along_axis(
        ir, row_major_index(ir, rows->sources, cut->grid[COLUMNS], columns->sources), 1, 3);
    windows.is_real =
        emit_along_axis(ir, emit_binary(ir, FUNCTION_AND, rows->is_real, columns->is_real), 1, 3);
    if (!cut->is_column_major) {
        struct value *window = row_major_index(ir, rows->windows, columns->count, columns->windows);
        struct value *offset = row_major_index(
            ir, rows->offsets, emit_integer(ir, cut->window[COLUMNS]), columns->offsets);
        windows.places = emit_along_axis(
            ir, row_major_index(ir, window, emit_integer(ir, windows.area), offset), 1, 3);
    }
    if (cut->shift[ROWS] || cut->shift[COLUMNS]) {
        windows.strangers = find_strangers(ir, &windows, axes);
    }
    return windows;
}

struct value *windows_gather(struct builder *ir, const struct windows *windows,
                             struct value *tokens)
{
    struct value *x = emit_take(ir, tokens, 1, windows->sources);
    x = emit_where(ir, windows->is_real, x, emit_float(ir, 0));
    return emit_reshape(ir, x,
                        SIZES(emit_integer(ir, -1), emit_integer(ir, windows->area),
                              emit_integer(ir, value_sample_shape(ir, x).dims[2])));
}

struct value *windows_scatter(struct builder *ir, const struct windows *windows, struct value *x)
{
    x = emit_reshape(ir, x,
                     SIZES(windows->batch_size, emit_integer(ir, -1),
                           emit_integer(ir, value_sample_shape(ir, x).dims[2])));
    return emit_take(ir, x, 1, windows->places);
}
