/* Pooling and padding, channels last. */
#include "kernels/cpu/isa.h"
#include "kernels/cpu/vector.h"
#include "kernels/spatial_index.h"

#include <math.h>

/* The channels pooled together: their running results stay in the first-level cache. */
enum {
    CHANNEL_BLOCK = 256,
    LINE_CHANNELS = 16, /* in one line of the cache */
};

VECTOR_INLINE void accumulate_pixel(bool is_max, const float *pixel, int64_t channel_count,
                                    floats *results)
{
    for (int64_t c = 0; c < channel_count; c += LANES) {
        floats x = load_up_to(pixel + c, channel_count - c, 0);
        floats *result = &results[c / LANES];
        *result = is_max ? choose((x > *result) | is_nan(x), x, *result) : *result + x;
    }
}

static void pool_channels(const struct pool_geometry *pool, const struct pool_range *spans,
                          int64_t image, const float *input, float *output, int64_t channel_count)
{
    /* Summed a line at a time, which keeps an average over a large image accurate. */
    floats start = splat(pool->is_max ? -INFINITY : 0);
    floats results[CHANNEL_BLOCK / LANES];
    floats line_results[CHANNEL_BLOCK / LANES];
    int64_t vector_count = divide_up(channel_count, LANES);
    for (int64_t v = 0; v < vector_count; v++) {
        results[v] = start;
    }
    for (int64_t d = 0; d < spans[0].count; d++) {
        for (int64_t h = 0; h < spans[1].count; h++) {
            const float *line =
                input + input_pixel_offset(&pool->space, image, spans[0].first + d * spans[0].step,
                                           spans[1].first + h * spans[1].step, 0);
            floats *target = pool->is_max ? results : line_results;
            if (!pool->is_max) {
                memset(line_results, 0, (size_t)vector_count * sizeof(floats));
            }
            for (int64_t w = 0; w < spans[2].count; w++) {
                int64_t column = spans[2].first + w * spans[2].step;
                accumulate_pixel(pool->is_max, line + column * pool->space.channels, channel_count,
                                 target);
            }
            for (int64_t v = 0; !pool->is_max && v < vector_count; v++) {
                results[v] += line_results[v];
            }
        }
    }
    float scale = pool->is_max ? 1 : 1 / (float)pool_divisor(pool, spans);
    for (int64_t v = 0; v < vector_count; v++) {
        store_up_to(output + v * LANES, channel_count - v * LANES, results[v] * scale);
    }
}

struct pool_call {
    const struct pool_geometry *geometry;
    const float *input;
    float *output;
    int64_t block_channels;
};

static void pool_blocks(void *context, struct claim claim)
{
    const struct pool_call *call = context;
    const struct pool_geometry *geometry = call->geometry;
    const struct spatial_geometry *space = &geometry->space;
    int64_t block_count = divide_up(space->channels, call->block_channels);
    for (int64_t index = claim.start; index < claim.end; index++) {
        int64_t pixel = index / block_count;
        int64_t channel = index % block_count * call->block_channels;
        int64_t positions[SPATIAL_AXES];
        int64_t image = locate_output_pixel(space, pixel, positions);
        struct pool_range spans[SPATIAL_AXES];
        for (int axis = 0; axis < SPATIAL_AXES; axis++) {
            spans[axis] = pool_span(&space->axes[axis], geometry->is_adaptive, positions[axis]);
        }
        pool_channels(geometry, spans, image, call->input + channel,
                      call->output + pixel * space->channels + channel,
                      lesser(call->block_channels, space->channels - channel));
    }
}

void FOR_ISA(pool)(const struct pool_geometry *geometry, const float *input, float *output,
                   int thread_count)
{
    const struct spatial_geometry *space = &geometry->space;
    int64_t pixel_count = output_pixel_count(space);
    /* A global pool has too few pixels for the team, which shares out its channels instead. */
    int64_t least_count = divide_up(space->channels, CHANNEL_BLOCK);
    int64_t block_count = pixel_count < thread_count
                              ? divide_up(least_count, thread_count) * thread_count
                              : least_count;
    int64_t block = divide_up(space->channels, block_count * LINE_CHANNELS) * LINE_CHANNELS;
    parallel_for(pixel_count * divide_up(space->channels, block), thread_count, pool_blocks,
                 &(struct pool_call){geometry, input, output, block});
}

struct pad_call {
    const struct spatial_geometry *geometry;
    enum pad_mode mode;
    const float *input;
    float *output;
};

static void pad_pixels(void *context, struct claim claim)
{
    const struct pad_call *call = context;
    const struct spatial_geometry *geometry = call->geometry;
    for (int64_t pixel = claim.start; pixel < claim.end; pixel++) {
        int64_t at[SPATIAL_AXES];
        int64_t image = locate_output_pixel(geometry, pixel, at);
        for (int axis = 0; axis < SPATIAL_AXES; axis++) {
            at[axis] = pad_source(&geometry->axes[axis], call->mode, at[axis]);
        }
        memcpy(call->output + pixel * geometry->channels,
               call->input + input_pixel_offset(geometry, image, at[0], at[1], at[2]),
               (size_t)geometry->channels * sizeof(float));
    }
}

void FOR_ISA(pad)(const struct spatial_geometry *geometry, enum pad_mode mode, const float *input,
                  float *output, int thread_count)
{
    parallel_for(output_pixel_count(geometry), thread_count, pad_pixels,
                 &(struct pad_call){geometry, mode, input, output});
}
