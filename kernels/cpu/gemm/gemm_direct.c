/* A convolution of one group as a GEMM. A row is the window of one output pixel. For a 1x1
 * convolution that is the input's own pixel; other windows are gathered, a block of rows at a time.
 * The depth is cut into pieces, so that a block's rows and two pieces of panel stay in the L2
 * cache. While one piece of panel is multiplied, the next is prefetched. */
#include "kernels/cpu/gemm/gemm.h"

enum {
    MOST_PIECE_DEPTH = 512,
    BLOCK_ELEMENTS = 96 * 1024,
    MOST_BLOCK_ROWS = 384,
    LEAST_PIECE_FILTERS = 128,
};

static int64_t piece_depth(int64_t depth)
{
    return whole_vectors(divide_up(depth, divide_up(depth, MOST_PIECE_DEPTH)));
}

static int64_t most_block_rows(int64_t depth)
{
    return lesser(BLOCK_ELEMENTS / piece_depth(depth), MOST_BLOCK_ROWS);
}

static size_t scratch_bytes(const struct gemm_geometry *geometry)
{
    if (!needs_gathering(&geometry->space)) {
        return 0;
    }
    int64_t depth = filter_depth(geometry);
    int64_t row_count = lesser(most_block_rows(depth), count_output_pixels(geometry));
    return (size_t)(row_count * piece_depth(depth)) * sizeof(float);
}

/* `source` is NULL for zeros. */
VECTOR_INLINE void copy_run(float *target, const float *source, int64_t count)
{
    if (count < LANES) {
        store_up_to(target, count, source ? load_up_to(source, count, 0) : splat(0));
        return;
    }
    /* The last vector overlaps the one before, as storing part of one is slow on AMD's cores. */
    for (int64_t i = 0; i < count - LANES; i += LANES) {
        store(target + i, source ? load(source + i) : splat(0));
    }
    store(target + count - LANES, source ? load(source + count - LANES) : splat(0));
}

/* The part of a window that lies on one line of the input, and within one piece. */
struct stretch {
    int64_t depth_tap;
    int64_t row_tap;
    struct range elements; /* among the line's taps * channels */
    float *target;         /* for the block's first pixel */
};

/* For a window that is dilated, or reaches into the padding. */
static void gather_taps(const struct spatial_geometry *space, const float *line,
                        int64_t first_column, struct range elements, float *target)
{
    const struct spatial_axis *axis = &space->axes[2];
    int64_t channels = space->channels;
    for (int64_t element = elements.start; element < elements.end;) {
        int64_t column = first_column + element / channels * axis->dilation;
        int64_t channel = element % channels;
        int64_t count = lesser(channels - channel, elements.end - element);
        bool is_inside = column >= 0 && column < axis->input_size;
        copy_run(target + element - elements.start,
                 is_inside ? line + column * channels + channel : NULL, count);
        element += count;
    }
}

/* The stretches of neighbouring output positions. `line` is NULL if it is padding. */
VECTOR_INLINE void gather_line(const struct spatial_geometry *space, const float *line,
                               struct range positions, struct range elements, float *target,
                               int64_t stride)
{
    const struct spatial_axis axis = space->axes[2];
    int64_t channels = space->channels;
    int64_t count = elements.end - elements.start;
    int64_t last_column = axis.dilation == 1 ? axis.input_size - axis.window_size : -1;
    int64_t column = positions.start * axis.stride - axis.pad_before;
    for (int64_t i = positions.start; i < positions.end;
         i++, column += axis.stride, target += stride) {
        if (!line) {
            copy_run(target, NULL, count);
        } else if (column >= 0 && column <= last_column) {
            copy_run(target, line + column * channels + elements.start, count);
        } else {
            gather_taps(space, line, column, elements, target);
        }
    }
}

static void gather_for_pixels(const struct spatial_geometry *space, const float *input,
                              struct range pixels, struct stretch stretch, int64_t stride)
{
    const struct spatial_axis *axes = space->axes;
    for (int64_t pixel = pixels.start; pixel < pixels.end;) {
        int64_t at[SPATIAL_AXES];
        int64_t image = locate_output_pixel(space, pixel, at);
        int64_t depth = tap_position(&axes[0], at[0], stretch.depth_tap);
        int64_t row = tap_position(&axes[1], at[1], stretch.row_tap);
        const float *line =
            depth < 0 || row < 0 ? NULL : input + input_pixel_offset(space, image, depth, row, 0);
        int64_t end = lesser(axes[2].output_size, at[2] + pixels.end - pixel);
        gather_line(space, line, (struct range){at[2], end}, stretch.elements,
                    stretch.target + (pixel - pixels.start) * stride, stride);
        pixel += end - at[2];
    }
}

struct left_rows window_rows(const struct spatial_geometry *space, const float *input,
                             struct range pixels, struct range piece, float *scratch)
{
    if (!needs_gathering(space)) {
        return (struct left_rows){input + pixels.start * space->channels + piece.start,
                                  space->channels, pixels.end - pixels.start};
    }
    int64_t stride = whole_vectors(piece.end - piece.start);
    int64_t line_length = space->axes[2].window_size * space->channels;
    for (int64_t element = piece.start; element < piece.end;) {
        int64_t line = element / line_length;
        struct stretch stretch = {
            .depth_tap = line / space->axes[1].window_size,
            .row_tap = line % space->axes[1].window_size,
            .elements = {element % line_length,
                         lesser(line_length, piece.end - line * line_length)},
            .target = scratch + element - piece.start,
        };
        gather_for_pixels(space, input, pixels, stretch, stride);
        element += stretch.elements.end - stretch.elements.start;
    }
    return (struct left_rows){scratch, stride, pixels.end - pixels.start};
}

static const float *piece_of_panel(const float *weight, int64_t depth, struct filter_panel panel,
                                   int64_t start)
{
    return weight + panel.column * depth + start * whole_vectors(panel.width);
}

static void multiply_piece(const struct gemm_geometry *geometry,
                           const struct gemm_operands *operands, const struct share *share,
                           struct range pixels, struct range piece)
{
    const struct spatial_geometry *space = &geometry->space;
    int64_t depth = filter_depth(geometry);
    struct panel_gemm gemm = {
        .left = window_rows(space, operands->input, pixels, piece, share->scratch),
        .depth = piece.end - piece.start,
        .upcoming_bytes = piece_depth(depth) * PANEL_WIDTH * (int64_t)sizeof(float),
    };
    struct filter_panel panel = locate_panel(geometry, share->panels.start);
    for (int64_t index = share->panels.start; index < share->panels.end; index++) {
        gemm.panel = piece_of_panel(operands->weight, depth, panel, piece.start);
        gemm.target = panel_target(geometry, operands, panel, pixels.start);
        if (piece.start > 0) {
            gemm.target.bias = NULL;
            gemm.target.addend = gemm.target.output;
        }
        if (piece.end < depth) {
            gemm.target.activation.kind = ACTIVATION_NONE;
        }
        bool is_last = index + 1 == share->panels.end;
        bool ends_share = piece.end == depth && pixels.end == share->rows.end;
        int64_t first_again = ends_share ? share->next_panel : share->panels.start;
        panel = locate_panel(geometry, is_last ? first_again : index + 1);
        gemm.upcoming = piece_of_panel(operands->weight, depth, panel,
                                       is_last ? piece.end % depth : piece.start);
        multiply_panel(&gemm);
    }
}

static void run(const struct gemm_geometry *geometry, const struct gemm_operands *operands,
                const struct share *share)
{
    int64_t depth = filter_depth(geometry);
    int64_t step = piece_depth(depth);
    int64_t block_count = divide_up(share->rows.end - share->rows.start, most_block_rows(depth));
    for (int64_t block = 0; block < block_count; block++) {
        for (int64_t start = 0; start < depth; start += step) {
            multiply_piece(geometry, operands, share, part_of(share->rows, block, block_count),
                           (struct range){start, lesser(start + step, depth)});
        }
    }
}

/* Each piece reads its rows again, and gathers them if they are windows. */
static struct grain grain(const struct gemm_geometry *geometry)
{
    int64_t least_filters = LEAST_PIECE_FILTERS * (needs_gathering(&geometry->space) ? 2 : 1);
    return (struct grain){most_block_rows(filter_depth(geometry)), least_filters / PANEL_WIDTH};
}

const struct method FOR_ISA(direct_method) = {count_output_pixels, scratch_bytes, .run = run,
                                              .grain = grain, .ample_rows = 128};
