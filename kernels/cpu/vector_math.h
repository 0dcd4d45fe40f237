/* Transcendental functions on vectors, each within a few units in the last place of fp32. */
#pragma once

#include "kernels/cpu/vector.h"

#include <math.h>

/* Adding this rounds to a whole number, and leaves it in the low bits with fp32's bias. */
#define ROUNDER (0x1.8p23F + 127)

#define TO_NEAREST (_MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC)

VECTOR_INLINE floats power_of_two(floats rounded)
{
    typedef uint32_t bits __attribute__((vector_size(sizeof(floats))));
    return (floats)((bits)rounded << 23);
}

/* exp(x) = scale * (1 + fraction), where scale is a power of two. */
struct split_exponential {
    floats scale;
    floats fraction;
};

/* Arguments are limited to [-88, 88]; from about -87.7 down the scale is exactly zero. */
VECTOR_INLINE struct split_exponential split_exponential(floats x)
{
    x = at_most(at_least(x, splat(-88)), splat(88));

    floats rounded = x * (float)M_LOG2E + ROUNDER;
    floats power = rounded - ROUNDER;

    /* ln 2 in two parts, of which the first multiplies exactly. */
    floats r = x - power * 0.693359375F + power * 2.12194440e-4F;
    floats series = r * (1 / 5040.F) + 1 / 720.F;
    series = series * r + 1 / 120.F;
    series = series * r + 1 / 24.F;
    series = series * r + 1 / 6.F;
    series = series * r + 0.5F;
    return (struct split_exponential){
        .scale = power_of_two(rounded),
        .fraction = series * r * r + r,
    };
}

VECTOR_INLINE floats exponential(floats x)
{
    struct split_exponential parts = split_exponential(x);
    return parts.scale * parts.fraction + parts.scale;
}

VECTOR_INLINE floats exponential_minus_one(floats x)
{
    struct split_exponential parts = split_exponential(x);
    return parts.scale * parts.fraction + (parts.scale - 1);
}

VECTOR_INLINE floats sigmoid(floats x)
{
    floats small = exponential(-magnitude(x));
    return choose(x < 0, small, splat(1)) / (1 + small);
}

/* The closest such series to 2^f from -0.5 to 0.5. Its relative error is under 1e-7. */
VECTOR_INLINE floats two_to_fraction(floats f)
{
    floats series = f * 0.00132647274F + 0.00967151297F;
    series = series * f + 0.0555073375F;
    series = series * f + 0.240222421F;
    series = series * f + 0.693146978F;
    return series * f + 1;
}

/* x * sigmoid(y), in half the steps. It takes t = -y log2(e), and gives x / (1 + 2^t). */
VECTOR_INLINE floats times_sigmoid(floats x, floats t)
{
#ifdef HAS_AVX512 /* where the fraction of an infinity is zero */
    floats f = _mm512_reduce_ps(t, TO_NEAREST);
    return x / (_mm512_scalef_ps(two_to_fraction(f), _mm512_roundscale_ps(t, TO_NEAREST)) + 1);
#else
    t = at_most(at_least(t, splat(-64)), splat(128)); /* the scale of 128 is infinite */
    floats rounded = t + ROUNDER;
    return x / (two_to_fraction(t - (rounded - ROUNDER)) * power_of_two(rounded) + 1);
#endif
}

VECTOR_INLINE floats swish(floats x, float alpha)
{
    return times_sigmoid(x, alpha * -(float)M_LOG2E * x);
}

VECTOR_INLINE floats hard_sigmoid(floats x)
{
    return at_most(at_least(x + 3, splat(0)), splat(6)) * (1 / 6.F);
}

VECTOR_INLINE floats hyperbolic_tangent(floats x)
{
    floats grown = exponential_minus_one(at_most(2 * x, splat(40)));
    return grown / (grown + 2);
}

/* log(1 + exp(x)), from log(1 + u) = 2 atanh(u / (2 + u)), whose argument stays below 1/3. */
VECTOR_INLINE floats softplus(floats x)
{
    floats u = exponential(-magnitude(x));
    floats s = u / (2 + u);
    floats series = splat(1 / 13.F);
    for (int denominator = 11; denominator > 0; denominator -= 2) {
        series = series * (s * s) + 1 / (float)denominator;
    }
    return at_least(x, splat(0)) + 2 * s * series;
}

/* The normal distribution function, by formula 7.1.26 of Abramowitz and Stegun (error 1e-7).
 */
VECTOR_INLINE floats normal_distribution(floats x)
{
    floats t = 1 / (1 + magnitude(x) * (float)(0.3275911 * M_SQRT1_2));
    floats series = t * 1.061405429F - 1.453152027F;
    series = series * t + 1.421413741F;
    series = series * t - 0.284496736F;
    series = series * t + 0.254829592F;
    floats tail = 0.5F * t * series * exponential(-0.5F * x * x);
    return choose(x < 0, tail, 1 - tail);
}

VECTOR_INLINE float largest_element(const float *row, int64_t width)
{
    floats largest = splat(-INFINITY);
    for (int64_t i = 0; i < width; i += LANES) {
        largest = at_least(largest, load_up_to(row + i, width - i, -INFINITY));
    }
    return largest_lane(largest);
}

/* Writes exp((row - shift) * scale) and returns its sum. The scale is positive. */
VECTOR_INLINE float exponentiate_row(const float *row, float *output, int64_t width, float shift,
                                     float scale)
{
    floats sums = {0};
    for (int64_t i = 0; i < width; i += LANES) {
        floats terms = exponential((load_up_to(row + i, width - i, -INFINITY) - shift) * scale);
        store_up_to(output + i, width - i, terms);
        sums += terms;
    }
    return sum_lanes(sums);
}
