/* Quantizes and packs a weight, with one filter in each lane.
 *
 * Rounding each weight to the nearest level would leave an error in their sum, which a positive or
 * smooth input multiplies in full. So a few weights are rounded the other way, until the errors of
 * each group, with those before it, add up to half a level at most. A group is one channel's taps,
 * where there are enough of them. */
#include "kernels/cpu/int8/int8.h"

#include <float.h>

enum {
    LEAST_GROUP = 4,
    USUAL_GROUP = 32,
    MOST_GROUP = 64,
};

/* No rounding takes a weight past 127, nor two that add up to this past 128. */
#define LARGEST_LEVEL 126.99F

/* NaN unless all are finite. */
static float largest_magnitude(const float *filter, int64_t depth)
{
    floats largest = {0};
    floats nan_unless_finite = {0};
    for (int64_t k = 0; k < depth; k += LANES) {
        floats x = load_up_to(filter + k, depth - k, 0);
        largest = at_least(largest, magnitude(x));
        nan_unless_finite += x * 0;
    }
    return largest_lane(largest) + sum_lanes(nan_unless_finite);
}

/* Without VNNI, the products of each two neighbouring weights are added in 16 bits. That cannot
 * saturate if the two add up to 128 at most, which costs most filters about half a bit. */
static float largest_pair(const float *filter, int64_t channel_count, int64_t tap_count)
{
    float largest = 0;
    float previous = 0;
    bool is_second = false;
    for (int64_t tap = 0; tap < tap_count; tap++) {
        for (int64_t channel = 0; channel < channel_count; channel++) {
            float weight = filter[channel * tap_count + tap];
            float pair = is_second ? fabsf(previous + weight) : 0;
            largest = pair > largest ? pair : largest;
            previous = weight;
            is_second = !is_second;
        }
    }
    return largest;
}

static float choose_scale(const struct gemm_geometry *geometry, const float *filter)
{
    float largest = largest_magnitude(filter, filter_depth(geometry));
    if (geometry->method == GEMM_INT8_NO_VNNI) {
        float pair = largest_pair(filter, geometry->space.channels, count_taps(&geometry->space));
        largest = pair > largest ? pair : largest;
    }
    return largest / LARGEST_LEVEL;
}

/* Makes the levels whole. Takes what rounding has lost before them, and returns that after them. */
static floats round_group(floats *levels, int64_t count, floats lost)
{
    floats errors[MOST_GROUP];
    for (int64_t i = 0; i < count; i++) {
        floats whole = levels[i] + TO_WHOLE - TO_WHOLE;
        errors[i] = levels[i] - whole;
        levels[i] = whole;
        lost += errors[i];
    }
    for (int64_t round = 0; round < count && largest_lane(magnitude(lost)) > 0.5F; round++) {
        floats change = choose(lost > 0.5F, splat(1), choose(lost < -0.5F, splat(-1), splat(0)));
        floats worst = {0};
        floats worst_place = splat(-1);
        for (int64_t i = 0; i < count; i++) {
            worst_place = choose(errors[i] * change > worst, splat((float)i), worst_place);
            worst = at_least(worst, errors[i] * change);
        }
        for (int64_t i = 0; i < count; i++) {
            floats applied = choose(worst_place == (float)i, change, splat(0));
            levels[i] += applied;
            errors[i] -= applied;
        }
        lost -= choose(worst > 0, change, splat(0));
    }
    return lost;
}

void pack_int8_filters(const struct gemm_geometry *geometry, const float *filters,
                       int64_t filter_count, float *strip, int64_t stride)
{
    typedef uint32_t words __attribute__((vector_size(sizeof(floats))));
    int64_t depth = filter_depth(geometry);
    int64_t tap_count = count_taps(&geometry->space);
    floats scales = {0};
    for (int64_t i = 0; i < filter_count; i++) {
        scales[i] = choose_scale(geometry, filters + i * depth);
    }
    for (int64_t quad = 0; quad < count_quads(geometry); quad++) {
        store(strip + (FIRST_QUAD_ROW + quad) * stride, splat(0));
    }

    int64_t group = tap_count >= LEAST_GROUP && tap_count <= MOST_GROUP ? tap_count : USUAL_GROUP;
    floats lost = {0};
    floats sums = {0};
    int64_t channel = 0;
    int64_t tap = 0;
    for (int64_t start = 0; start < depth; start += group) {
        int64_t count = lesser(group, depth - start);
        floats levels[MOST_GROUP];
        pack_columns(filters + start, count, depth, filter_count, (float *)levels, LANES);
        for (int64_t i = 0; i < count; i++) {
            levels[i] = choose(scales >= FLT_MIN, levels[i] / scales, splat(0));
        }
        lost = round_group(levels, count, lost);
        for (int64_t i = 0; i < count; i++) {
            int64_t place = tap * geometry->space.channels + channel;
            float *quads = strip + (FIRST_QUAD_ROW + place / QUAD) * stride;
            words bytes = (words)(levels[i] + TO_WHOLE) & 0xff;
            store(quads, (floats)((words)load(quads) | bytes << (int)(place % QUAD * 8)));
            sums += levels[i];
            tap = tap + 1 < tap_count ? tap + 1 : 0;
            channel += tap == 0;
        }
    }
    store(strip + SCALE_ROW * stride, scales);
    store(strip + SUM_ROW * stride, (floats) __builtin_convertvector(sums, integers));
}

size_t int8_packed_bytes(const struct gemm_geometry *geometry)
{
    return (size_t)(whole_vectors(geometry->filter_count) *
                    (FIRST_QUAD_ROW + count_quads(geometry)) * QUAD);
}

static void pack_vectors(void *context, struct claim claim)
{
    const struct packing_call *call = context;
    const struct gemm_geometry *geometry = call->geometry;
    int64_t strip_width = geometry->method == GEMM_INT8_AMX ? LANES : PANEL_WIDTH;
    int64_t row_count = FIRST_QUAD_ROW + count_quads(geometry);
    for (int64_t first = claim.start * LANES; first < claim.end * LANES; first += LANES) {
        int64_t column = first / strip_width * strip_width;
        pack_int8_filters(geometry, call->weight + first * filter_depth(geometry),
                          lesser(LANES, geometry->filter_count - first),
                          (float *)call->packed + column * row_count + first - column,
                          lesser(strip_width, whole_vectors(geometry->filter_count - column)));
    }
}

void pack_int8_weight(const struct gemm_geometry *geometry, const float *weight, void *packed,
                      int thread_count)
{
    parallel_for(divide_up(geometry->filter_count, LANES), thread_count, pack_vectors,
                 &(struct packing_call){geometry, weight, packed});
}
