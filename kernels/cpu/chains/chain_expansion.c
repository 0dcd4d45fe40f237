/* Fills a slice's planes. Tables locate the pixels and their taps, so one kernel serves a 1x1
 * convolution and a stem, and a tile may run on from one line to the next. */
#include "kernels/cpu/chains/chain.h"

VECTOR_INLINE void expand_tile(int rows, int vectors, const struct expansion *expansion,
                               int64_t first, struct prefetch *upcoming)
{
    const struct slice *slice = &expansion->slice;
    floats sums[MOST_ACTIVATED];
    FOR_EACH_UP_TO (v, vectors) {
        floats bias = slice->bias ? load_up_to(slice->bias + v * LANES, slice->width - v * LANES, 0)
                                  : splat(0);
        FOR_EACH_UP_TO (r, rows) {
            sums[r * vectors + v] = bias;
        }
    }
    const float *pixels[EXPANDED_PIXELS];
    FOR_EACH_UP_TO (r, rows) {
        pixels[r] = opaque(expansion->input + expansion->sources[first + r]);
    }
    const struct left_rows *written = &expansion->written;
    if (first < written->count) {
        FOR_EACH_SUM (r, v) {
            if (v * sizeof(floats) % CACHE_LINE_BYTES == 0) {
                prefetch_to_write(written->first + (first + r) * written->stride + v * LANES);
            }
        }
    }
    struct prefetch prefetch = *upcoming;
    const float *weights = slice->weights;
    const int32_t *tap = expansion->taps;
    const int32_t *end = tap + expansion->tap_count;
    do {
        prefetch_step(&prefetch);
        FOR_EACH_SUM (r, v) {
            sums[r * vectors + v] += pixels[r][*tap] * load(weights + v * LANES);
        }
        weights += slice->stride;
    } while (++tap < end);
    *upcoming = prefetch;

    activate_sums(&slice->activation, rows * vectors, sums);
    float *planes[SLICE_VECTORS];
    FOR_EACH_UP_TO (v, vectors) {
        planes[v] = opaque(expansion->planes + v * expansion->plane_stride);
    }
    const int32_t *places = expansion->places + first;
    FOR_EACH_UP_TO (r, rows) {
        int64_t place = places[r];
        FOR_EACH_UP_TO (v, vectors) {
            store(planes[v] + place, sums[r * vectors + v]);
        }
    }
}

/* Tiles of two heights cover all but the smallest counts of pixels exactly. */
VECTOR_INLINE void expand_vectors(int vectors, const struct expansion *expansion)
{
    int64_t tile_count = divide_up(expansion->pixel_count, EXPANDED_PIXELS);
    int64_t short_count = lesser(tile_count * EXPANDED_PIXELS - expansion->pixel_count, tile_count);
    struct prefetch prefetch = spread_prefetch(expansion->upcoming, expansion->upcoming_bytes,
                                               tile_count * expansion->tap_count);
    int64_t first = 0;
    for (int64_t tile = short_count; tile < tile_count; tile++, first += EXPANDED_PIXELS) {
        expand_tile(EXPANDED_PIXELS, vectors, expansion, first, &prefetch);
    }
    for (int64_t tile = 0; tile < short_count; tile++, first += EXPANDED_PIXELS - 1) {
        expand_tile(EXPANDED_PIXELS - 1, vectors, expansion, first, &prefetch);
    }
}

void expand_slice(const struct expansion *expansion)
{
    if (expansion->slice.width > SLICE_WIDTH - LANES) {
        expand_vectors(SLICE_VECTORS, expansion);
        return;
    }
    for (struct expansion rest = *expansion; rest.slice.width > 0; rest.slice.width -= LANES) {
        expand_vectors(1, &rest);
        rest.slice.weights += LANES;
        rest.slice.bias =
            rest.slice.bias && rest.slice.width > LANES ? rest.slice.bias + LANES : NULL;
        rest.planes += rest.plane_stride;
    }
}

void copy_slice(const struct expansion *expansion)
{
    const struct expansion own = *expansion; /* which the stores cannot change */
    for (int64_t pixel = 0; pixel < own.pixel_count; pixel++) {
        const float *source = own.input + own.sources[pixel];
        float *target = own.planes + own.places[pixel];
        FOR_EACH_UP_TO (v, SLICE_VECTORS) {
            if (v * LANES < own.slice.width) {
                store(target + v * own.plane_stride,
                      load_up_to(source + v * LANES, own.slice.width - v * LANES, 0));
            }
        }
    }
}
