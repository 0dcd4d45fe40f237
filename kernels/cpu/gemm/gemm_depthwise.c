/* Convolutions with one filter for each channel. A tile is some pixels of a line, by one vector of
 * channels. With the usual windows it loads each input once for all the pixels that read it. */
#include "kernels/cpu/gemm/gemm.h"

enum {
    TILE_PIXELS = 7, /* which divides every width that an image of 224 pixels comes to */
    MOST_SLIDING_TAPS = 7,
};

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is declared, not evaluated */
#define FOR_EACH_PIXEL(p) \
    UNROLLED              \
    for (int p = 0; p < TILE_PIXELS; p++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* The taps of an axis that fall inside the input. */
static struct range inside_taps(const struct spatial_axis *axis, int64_t position)
{
    struct range taps = {0, axis->window_size};
    while (taps.start < taps.end && tap_position(axis, position, taps.start) < 0) {
        taps.start++;
    }
    while (taps.start < taps.end && tap_position(axis, position, taps.end - 1) < 0) {
        taps.end--;
    }
    return taps;
}

/* Some output pixels of one line, for one panel. Offsets and strides count elements. */
struct line {
    const struct spatial_geometry *space;
    int64_t first_position;
    int64_t pixel_count;
    const float *input;
    const float *panel;
    struct target target;
    /* The lines of the input that its windows cover, by depth and by height. */
    int64_t counts[2];
    int64_t input_offset;
    int64_t input_strides[2];
    int64_t panel_offset;
    int64_t panel_strides[2];
    int64_t panel_width;
};

/* Adds one line of the input, from `offset` on. Bit i of `inside` is clear if the tile's column i
 * is padding. */
VECTOR_INLINE void slide_along(int taps, int stride, const struct line *line, int64_t offset,
                               uint32_t inside, const float *weights, floats sums[TILE_PIXELS])
{
    floats filter[MOST_SLIDING_TAPS];
    UNROLLED
    for (int tap = 0; tap < taps; tap++) {
        filter[tap] = load(weights + tap * line->panel_width);
    }
#pragma GCC unroll 17
    for (int column = 0; column < (TILE_PIXELS - 1) * stride + taps; column++) {
        if (__builtin_expect(inside >> column & 1, 1)) {
            floats x = load(line->input + offset);
            FOR_EACH_PIXEL(p)
            {
                int tap = column - p * stride;
                if (tap >= 0 && tap < taps) {
                    sums[p] += filter[tap] * x;
                }
            }
        }
        offset += line->space->channels;
    }
}

/* The same for any window, and for `lane_count` channels. */
VECTOR_INLINE void sum_each_tap(const struct line *line, int64_t offset, int64_t first_column,
                                const float *weights, int64_t lane_count, floats sums[TILE_PIXELS])
{
    const struct spatial_axis *axis = &line->space->axes[2];
    for (int64_t tap = 0; tap < axis->window_size; tap++) {
        floats weight = load(weights + tap * line->panel_width);
        FOR_EACH_PIXEL(p)
        {
            int64_t step = p * axis->stride + tap * axis->dilation;
            if ((uint64_t)(first_column + step) < (uint64_t)axis->input_size) {
                sums[p] +=
                    weight * load_up_to(line->input + (offset + step * line->space->channels),
                                        lane_count, 0);
            }
        }
    }
}

VECTOR_INLINE void store_pixels(const struct target *target, int64_t place, int64_t pixel_count,
                                int64_t lane_count, floats sums[TILE_PIXELS])
{
    int64_t stride = target->stride;
    if (target->addend) {
        FOR_EACH_PIXEL(p)
        {
            if (p < pixel_count) {
                sums[p] += load_up_to(target->addend + place + p * stride, lane_count, 0);
            }
        }
    }
    if (is_clamp(target->activation)) {
        FOR_EACH_PIXEL(p)
        {
            sums[p] = clamp_as(target->activation, sums[p]);
        }
    }
    float *output = target->output + place;
    FOR_EACH_PIXEL(p)
    {
        if (__builtin_expect(p < pixel_count, 1)) {
            store_up_to(output + p * stride, lane_count, sums[p]);
        }
    }
}

static inline uint32_t bits_below(int64_t count)
{
    return count <= 0 ? 0 : (1U << lesser(count, 31)) - 1;
}

/* `taps` and `stride` are constants, or 0 for any window. The lanes are among the panel's. */
VECTOR_INLINE void convolve_lanes(int taps, int stride, const struct line *line, struct range lanes)
{
    const struct spatial_axis *axis = &line->space->axes[2];
    int64_t channels = line->space->channels;
    for (int64_t pixel = 0; pixel < line->pixel_count; pixel += TILE_PIXELS) {
        int64_t first_column = (line->first_position + pixel) * axis->stride - axis->pad_before;
        uint32_t inside = bits_below(axis->input_size - first_column) & ~bits_below(-first_column);
        for (int64_t lane = lanes.start; lane < lanes.end; lane += LANES) {
            int64_t lane_count = taps ? LANES : lanes.end - lane;
            const float *bias = line->target.bias;
            floats start = bias ? load_up_to(bias + lane, lane_count, 0) : splat(0);
            floats sums[TILE_PIXELS];
            FOR_EACH_PIXEL(p)
            {
                sums[p] = start;
            }
            for (int64_t d = 0; d < line->counts[0]; d++) {
                int64_t offset = line->input_offset + d * line->input_strides[0] +
                                 first_column * channels + lane;
                int64_t weights = line->panel_offset + d * line->panel_strides[0] + lane;
                for (int64_t h = 0; h < line->counts[1]; h++) {
                    if (taps) {
                        slide_along(taps, stride, line, offset, inside, line->panel + weights,
                                    sums);
                    } else {
                        sum_each_tap(line, offset, first_column, line->panel + weights, lane_count,
                                     sums);
                    }
                    offset += line->input_strides[1];
                    weights += line->panel_strides[1];
                }
            }
            store_pixels(&line->target, pixel * channels + lane, line->pixel_count - pixel,
                         lane_count, sums);
        }
    }
}

/* Returns false if the window is not a usual one. */
static bool slide_usual_window(const struct line *line, struct range lanes)
{
    const struct spatial_axis *axis = &line->space->axes[2];
    int64_t taps = axis->dilation == 1 ? axis->window_size : 0;
    if (taps == 3 && axis->stride == 1) {
        convolve_lanes(3, 1, line, lanes);
    } else if (taps == 3 && axis->stride == 2) {
        convolve_lanes(3, 2, line, lanes);
    } else if (taps == 5 && axis->stride == 1) {
        convolve_lanes(5, 1, line, lanes);
    } else if (taps == 5 && axis->stride == 2) {
        convolve_lanes(5, 2, line, lanes);
    } else if (taps == 7 && axis->stride == 1) {
        convolve_lanes(7, 1, line, lanes);
    } else {
        return false;
    }
    return true;
}

static void convolve_line(const struct line *line)
{
    int64_t width = line->target.width;
    struct range whole = {0, width / LANES * LANES};
    struct range rest = {slide_usual_window(line, whole) ? whole.end : 0, width};
    if (rest.start < rest.end) {
        convolve_lanes(0, 0, line, rest);
    }
    finish_rows(&line->target, 0, line->pixel_count);
}

/* Fills in all but what depends on the panel, whose offset and strides then count taps. */
static struct line locate_line(const struct spatial_geometry *space, struct range pixels)
{
    const struct spatial_axis *axes = space->axes;
    int64_t at[SPATIAL_AXES];
    int64_t image = locate_output_pixel(space, pixels.start, at);
    struct range depths = inside_taps(&axes[0], at[0]);
    struct range heights = inside_taps(&axes[1], at[1]);
    int64_t line_length = axes[2].input_size * space->channels;
    return (struct line){
        .space = space,
        .first_position = at[2],
        .pixel_count = lesser(pixels.end - pixels.start, axes[2].output_size - at[2]),
        .counts = {depths.end - depths.start, heights.end - heights.start},
        .input_offset =
            input_pixel_offset(space, image, tap_position(&axes[0], at[0], depths.start),
                               tap_position(&axes[1], at[1], heights.start), 0),
        .input_strides = {axes[0].dilation * axes[1].input_size * line_length,
                          axes[1].dilation * line_length},
        .panel_offset = (depths.start * axes[1].window_size + heights.start) * axes[2].window_size,
        .panel_strides = {axes[1].window_size * axes[2].window_size, axes[2].window_size},
    };
}

static void run(const struct gemm_geometry *geometry, const struct gemm_operands *operands,
                const struct share *share)
{
    const struct spatial_geometry *space = &geometry->space;
    for (int64_t pixel = share->rows.start; pixel < share->rows.end;) {
        struct line located = locate_line(space, (struct range){pixel, share->rows.end});
        struct line line = located;
        for (int64_t index = share->panels.start; index < share->panels.end; index++) {
            int64_t first = index * PANEL_WIDTH; /* locate_panel() is too slow for each line */
            struct filter_panel panel = {first, lesser(PANEL_WIDTH, space->channels - first), first,
                                         first};
            line.input = operands->input + first;
            line.panel = (const float *)operands->weight + first * count_taps(space);
            line.target = panel_target(geometry, operands, panel, pixel);
            line.panel_width = whole_vectors(panel.width);
            line.panel_offset = located.panel_offset * line.panel_width;
            line.panel_strides[0] = located.panel_strides[0] * line.panel_width;
            line.panel_strides[1] = located.panel_strides[1] * line.panel_width;
            convolve_line(&line);
        }
        pixel += located.pixel_count;
    }
}

static size_t scratch_bytes(const struct gemm_geometry *geometry)
{
    (void)geometry;
    return 0;
}

const struct method FOR_ISA(depthwise_method) = {count_output_pixels, scratch_bytes, .run = run};
