/* LANES floats at a time, in the compiler's vector extension, so that one source serves every
 * instruction set. Loads and stores take a count, and touch nothing past it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* An intrinsic is used where the vector extension cannot express an instruction. */
#if LANES == 16 && defined(__AVX512F__)
#define HAS_AVX512
#include <immintrin.h>
#elif LANES == 8 && defined(__AVX2__)
#define HAS_AVX2
#include <immintrin.h>
#elif defined(HAS_NEON) /* from the build, as the portable kernels would have NEON too */
#include <arm_neon.h>
#endif

typedef float floats __attribute__((vector_size(LANES * sizeof(float))));
typedef floats unaligned_floats __attribute__((aligned(sizeof(float)), may_alias));
typedef int32_t integers __attribute__((vector_size(LANES * sizeof(int32_t))));

/* With a sanitizer's checks in each inlined copy, Clang would take minutes over one file. */
#ifdef __SANITIZE_ADDRESS__
#define VECTOR_INLINE static inline
#else
#define VECTOR_INLINE static inline __attribute__((always_inline))
#endif

static inline int64_t lesser(int64_t left, int64_t right)
{
    return left < right ? left : right;
}

static inline int64_t greater(int64_t left, int64_t right)
{
    return left > right ? left : right;
}

static inline int64_t whole_vectors(int64_t count)
{
    return (count + LANES - 1) / LANES * LANES;
}

VECTOR_INLINE floats splat(float value)
{
    return value - (floats){0}; /* subtracting, unlike adding, keeps the sign of a zero */
}

VECTOR_INLINE floats load(const float *source)
{
    return *(const unaligned_floats *)source;
}

VECTOR_INLINE void store(float *target, floats vector)
{
    *(unaligned_floats *)target = vector;
}

/* Up to `count` elements, `stride` apart; the other lanes hold `filler`. */
VECTOR_INLINE floats load_spaced(const float *source, int64_t stride, int64_t count, float filler)
{
    if (stride == 1 && count >= LANES) {
        return load(source);
    }
    float lanes[LANES];
    for (int lane = 0; lane < LANES; lane++) {
        lanes[lane] = lane < count ? source[lane * stride] : filler;
    }
    return load(lanes);
}

VECTOR_INLINE void store_spaced(float *target, int64_t stride, int64_t count, floats vector)
{
    if (stride == 1 && count >= LANES) {
        store(target, vector);
        return;
    }
    float lanes[LANES];
    store(lanes, vector);
    for (int lane = 0; lane < LANES && lane < count; lane++) {
        target[lane * stride] = lanes[lane];
    }
}

/* `condition` is the result of a vector comparison. */
VECTOR_INLINE floats choose(integers condition, floats if_true, floats if_false)
{
    return (floats)((condition & (integers)if_true) | (~condition & (integers)if_false));
}

#ifdef HAS_AVX2
VECTOR_INLINE integers first_lanes(int64_t count)
{
    return (integers){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count;
}
#endif

/* For these two, `count` is not negative. */
VECTOR_INLINE floats load_up_to(const float *source, int64_t count, float filler)
{
    if (count >= LANES) {
        return load(source);
    }
#if defined(HAS_AVX512)
    return _mm512_mask_loadu_ps(splat(filler), (__mmask16)((1U << count) - 1), source);
#elif defined(HAS_AVX2)
    integers mask = first_lanes(count);
    return choose(mask, _mm256_maskload_ps(source, (__m256i)mask), splat(filler));
#elif defined(HAS_NEON)
    return (floats){count > 0 ? source[0] : filler, count > 1 ? source[1] : filler,
                    count > 2 ? source[2] : filler, filler};
#else
    return load_spaced(source, 1, count, filler);
#endif
}

VECTOR_INLINE void store_up_to(float *target, int64_t count, floats vector)
{
    if (count >= LANES) {
        store(target, vector);
        return;
    }
#if defined(HAS_AVX512)
    _mm512_mask_storeu_ps(target, (__mmask16)((1U << count) - 1), vector);
#elif defined(HAS_AVX2)
    _mm256_maskstore_ps(target, (__m256i)first_lanes(count), vector);
#elif defined(HAS_NEON)
    if (count & 2) {
        vst1_f32(target, vget_low_f32(vector));
    }
    if (count & 1) {
        target[count - 1] = count & 2 ? vector[2] : vector[0];
    }
#else
    store_spaced(target, 1, count, vector);
#endif
}

#ifdef HAS_NEON
/* NEON's maximum and minimum differ from a comparison if the bound is a NaN or a zero. */
VECTOR_INLINE bool is_plain_constant(floats bound)
{
    return __builtin_constant_p(bound) && (bound[0] < 0 || bound[0] > 0);
}
#endif

/* These two keep a NaN in `x`. */
VECTOR_INLINE floats at_least(floats x, floats least)
{
#if defined(HAS_AVX512)
    return _mm512_max_ps(least, x);
#elif defined(HAS_AVX2)
    return _mm256_max_ps(least, x);
#elif defined(HAS_NEON)
    return is_plain_constant(least) ? (floats)vmaxq_f32(x, least) : choose(x < least, least, x);
#else
    return choose(x < least, least, x);
#endif
}

VECTOR_INLINE floats at_most(floats x, floats most)
{
#if defined(HAS_AVX512)
    return _mm512_min_ps(most, x);
#elif defined(HAS_AVX2)
    return _mm256_min_ps(most, x);
#elif defined(HAS_NEON)
    return is_plain_constant(most) ? (floats)vminq_f32(x, most) : choose(x > most, most, x);
#else
    return choose(x > most, most, x);
#endif
}

VECTOR_INLINE floats magnitude(floats x)
{
    return (floats)((integers)x & INT32_MAX);
}

VECTOR_INLINE integers is_nan(floats x)
{
    return (integers)magnitude(x) > 0x7f800000;
}

/* Indices for shuffles. The last two interleave the first, or the second, halves of two vectors. */
#if LANES == 16
#define LANE_NUMBERS 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
#define FIRST_HALVES 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define SECOND_HALVES 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31
#elif LANES == 8
#define LANE_NUMBERS 0, 1, 2, 3, 4, 5, 6, 7
#define FIRST_HALVES 0, 8, 1, 9, 2, 10, 3, 11
#define SECOND_HALVES 4, 12, 5, 13, 6, 14, 7, 15
#else
#define LANE_NUMBERS 0, 1, 2, 3
#define FIRST_HALVES 0, 4, 1, 5
#define SECOND_HALVES 2, 6, 3, 7
#endif

VECTOR_INLINE floats weave_first_halves(floats left, floats right)
{
    return __builtin_shufflevector(left, right, FIRST_HALVES);
}

VECTOR_INLINE floats weave_second_halves(floats left, floats right)
{
    return __builtin_shufflevector(left, right, SECOND_HALVES);
}

/* Lane i gets lane indices[i] of `x`. */
VECTOR_INLINE floats permute(floats x, integers indices)
{
#if defined(HAS_AVX512)
    return _mm512_permutexvar_ps((__m512i)indices, x);
#elif defined(HAS_AVX2)
    return _mm256_permutevar8x32_ps(x, (__m256i)indices);
#elif defined(HAS_NEON)
    integers byte_indices = (indices & 3) * 0x04040404 + 0x03020100;
    return (floats)vqtbl1q_u8((uint8x16_t)x, (uint8x16_t)byte_indices);
#else
    floats permuted;
    for (int lane = 0; lane < LANES; lane++) {
        permuted[lane] = x[indices[lane] & (LANES - 1)];
    }
    return permuted;
#endif
}

/* Lane i gets lane i ^ distance, for a constant distance. */
VECTOR_INLINE floats swap_lanes(floats x, int distance)
{
#ifdef __clang__ /* which has no __builtin_shuffle, and folds the constants by itself */
    return permute(x, (integers){LANE_NUMBERS} ^ distance);
#else
    return __builtin_shuffle(x, (integers){LANE_NUMBERS} ^ distance);
#endif
}

enum {
    HALVING_COUNT = LANES == 16 ? 4 : LANES / 4 + 1 /* from LANES down to 1 */
};

VECTOR_INLINE float sum_lanes(floats x)
{
#pragma GCC unroll 4
    for (int round = 0; round < HALVING_COUNT; round++) {
        x = weave_first_halves(x, x) + weave_second_halves(x, x);
    }
    return x[0];
}

VECTOR_INLINE float largest_lane(floats x)
{
#pragma GCC unroll 4
    for (int round = 0; round < HALVING_COUNT; round++) {
        x = at_least(weave_first_halves(x, x), weave_second_halves(x, x));
    }
    return x[0];
}

VECTOR_INLINE void transpose(floats rows[LANES])
{
#pragma GCC unroll 4
    for (int round = 0; round < HALVING_COUNT; round++) {
        floats woven[LANES];
#pragma GCC unroll 8
        for (int i = 0; i < LANES / 2; i++) {
            woven[2 * i] = weave_first_halves(rows[i], rows[i + LANES / 2]);
            woven[2 * i + 1] = weave_second_halves(rows[i], rows[i + LANES / 2]);
        }
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++) {
            rows[i] = woven[i];
        }
    }
}
