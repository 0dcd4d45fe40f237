/* Depthwise convolutions and max pools over a slice's planes. A tile is some pixels of a line, by
 * one vector of channels, and loads each input once for all the pixels that read it. */
#include "kernels/cpu/chains/chain.h"

enum {
    MOST_SIDE = 7
};

/* One plane's part of a sliding. */
struct plane {
    floats start;
    const float *input;
    const float *weights;
    float *output;
    int64_t lane_count;
};

VECTOR_INLINE void add_line(bool is_max, int side, int stride, const float *line,
                            const float **weights, int64_t weight_stride,
                            floats sums[WINDOW_PIXELS])
{
    floats filter[MOST_SIDE];
    FOR_EACH_UP_TO (tap, side) {
        filter[tap] = is_max ? splat(0) : load(*weights);
        *weights = opaque(*weights + weight_stride);
    }
    FOR_EACH_UP_TO (column, (WINDOW_PIXELS - 1) * stride + side) {
        floats x = in_register(load(line + column * LANES));
        FOR_EACH_UP_TO (p, WINDOW_PIXELS) {
            int tap = column - p * stride;
            if (tap >= 0 && tap < side) {
                sums[p] =
                    is_max ? choose(is_nan(x), x, at_least(sums[p], x)) : sums[p] + filter[tap] * x;
            }
        }
    }
}

/* Returns the sum of the pixels. */
VECTOR_INLINE floats store_pixels(float *output, int64_t stride, int64_t pixel_count,
                                  int64_t lane_count, const floats sums[WINDOW_PIXELS])
{
    floats total = splat(0);
    FOR_EACH_UP_TO (p, WINDOW_PIXELS) {
        if (p < pixel_count) {
            store_up_to(output, lane_count, sums[p]);
            output = opaque(output + stride);
            total = p ? total + sums[p] : sums[p];
        }
    }
    return total;
}

/* Returns the sum of the plane's outputs, if the sliding has totals. */
VECTOR_INLINE floats slide_plane(bool is_max, int side, int stride, const struct sliding *sliding,
                                 struct plane plane)
{
    const struct spatial_axis *down = &sliding->space->axes[1];
    int64_t width = sliding->space->axes[2].output_size;
    int64_t weight_stride = is_max ? 0 : sliding->slice.stride;
    int64_t pixel_stride = sliding->pixel_stride;
    const struct activation activation = sliding->slice.activation;
    bool has_totals = sliding->totals != NULL;
    const int32_t *lines = sliding->lines;
    floats total = splat(0);
    for (int64_t row = sliding->rows.start; row < sliding->rows.end; row++, lines += stride) {
        int64_t top = row * stride - down->pad_before;
        struct range taps = {-lesser(top, 0), lesser(side, down->input_size - top)};
        floats line_total = splat(0);
        for (int64_t pixel = 0; pixel < width; pixel += WINDOW_PIXELS) {
            floats sums[WINDOW_PIXELS];
            FOR_EACH_UP_TO (p, WINDOW_PIXELS) {
                sums[p] = plane.start;
            }
            const float *input = plane.input + pixel * stride * LANES;
            const float *weights = plane.weights + taps.start * side * weight_stride;
#pragma GCC unroll 1
            for (int64_t tap = taps.start; tap < taps.end; tap++) {
                add_line(is_max, side, stride, opaque(input + lines[tap]), &weights, weight_stride,
                         sums);
            }
            if (!is_max) {
                activate_sums(&activation, WINDOW_PIXELS, sums);
            }
            float *output = opaque(plane.output) + pixel * pixel_stride;
            if (pixel + WINDOW_PIXELS > width || plane.lane_count < LANES) {
                line_total +=
                    store_pixels(output, pixel_stride, width - pixel, plane.lane_count, sums);
            } else if (has_totals) {
                line_total += store_pixels(output, pixel_stride, WINDOW_PIXELS, LANES, sums);
            } else {
                store_pixels(output, pixel_stride, WINDOW_PIXELS, LANES, sums);
            }
        }
        total += line_total;
        plane.output += width * pixel_stride;
    }
    return total;
}

VECTOR_INLINE void slide_planes(bool is_max, int side, int stride, const struct sliding *sliding)
{
    const struct slice *slice = &sliding->slice;
    for (int64_t lane = 0; lane < slice->width; lane += LANES) {
        struct plane plane = {
            .input = sliding->planes + lane / LANES * sliding->plane_stride,
            .weights = is_max ? sliding->planes : slice->weights + lane,
            .start = slice->bias ? load_up_to(slice->bias + lane, slice->width - lane, 0)
                                 : splat(is_max ? -INFINITY : 0),
            .output = sliding->output + lane,
            .lane_count = sliding->stores_whole_vectors ? LANES : slice->width - lane,
        };
        floats total = slide_plane(is_max, side, stride, sliding, plane);
        if (sliding->totals) {
            store(sliding->totals + lane, total);
        }
    }
}

/* Apart, the compiler has all the registers for each one's loops. */
#define DEFINE_WINDOW(name, is_max, side, stride)                             \
    static __attribute__((noinline)) void name(const struct sliding *sliding) \
    {                                                                         \
        slide_planes(is_max, side, stride, sliding);                          \
    }

DEFINE_WINDOW(pool_3_by_2, true, 3, 2)
DEFINE_WINDOW(convolve_3_by_1, false, 3, 1)
DEFINE_WINDOW(convolve_3_by_2, false, 3, 2)
DEFINE_WINDOW(convolve_5_by_1, false, 5, 1)
DEFINE_WINDOW(convolve_5_by_2, false, 5, 2)
DEFINE_WINDOW(convolve_7_by_1, false, 7, 1)

void slide_window(const struct sliding *sliding)
{
    const struct spatial_axis *across = &sliding->space->axes[2];
    if (!sliding->slice.weights) {
        pool_3_by_2(sliding);
    } else if (across->window_size == 3) {
        (across->stride == 1 ? convolve_3_by_1 : convolve_3_by_2)(sliding);
    } else if (across->window_size == 5) {
        (across->stride == 1 ? convolve_5_by_1 : convolve_5_by_2)(sliding);
    } else {
        convolve_7_by_1(sliding);
    }
}
