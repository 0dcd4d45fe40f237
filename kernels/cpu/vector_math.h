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

/* x times the normal distribution function, which is within 2e-7. */
VECTOR_INLINE floats gelu(floats x)
{
#if LANES == 16
    /* Lane i has the quartic in f that best fits the tail beyond (i + f) / 2.75, for |f| <= 0.5. */
    static const floats quartics[] = {
        {-7.856141e-5F, -2.8147508e-4F, -3.9828647e-4F, -3.1520988e-4F, -1.302024e-4F, 2.975728e-5F,
         1.02334554e-4F, 1.0047085e-4F, 6.716095e-5F, 3.4806108e-5F, 1.4664752e-5F, 5.1417737e-6F,
         1.5206086e-6F, 3.8257537e-7F, 8.236815e-8F, 0},
        {3.2313496e-3F, 2.5831703e-3F, 1.1555419e-3F, -3.2531348e-4F, -1.2265586e-3F,
         -1.4042187e-3F, -1.110695e-3F, -6.878697e-4F, -3.4900726e-4F, -1.4829087e-4F,
         -5.3427313e-5F, -1.6450738e-5F, -4.351852e-6F, -9.927863e-7F, -1.9585272e-7F, 0},
        {-6.0935527e-6F, 8.9775575e-3F, 1.4724816e-2F, 1.5869994e-2F, 1.3320615e-2F, 9.183646e-3F,
         5.325347e-3F, 2.6303607e-3F, 1.1150511e-3F, 4.076612e-4F, 1.2896469e-4F, 3.5386394e-5F,
         8.436319e-6F, 1.7498259e-6F, 3.1608698e-7F, 0},
        {-1.4506954e-1F, -1.3578786e-1F, -1.1135828e-1F, -8.001245e-2F, -5.0369173e-2F,
         -2.778066e-2F, -1.3424198e-2F, -5.6832843e-3F, -2.108008e-3F, -6.850194e-4F,
         -1.9502341e-4F, -4.8642814e-5F, -1.0629012e-5F, -2.0347113e-6F, -3.412254e-7F, 0},
        {5.e-1F, 3.580648e-1F, 2.3352945e-1F, 1.3765645e-1F, 7.289757e-2F, 3.451817e-2F,
         1.4561476e-2F, 5.456778e-3F, 1.8124073e-3F, 5.3257623e-4F, 1.3825714e-4F, 3.1671334e-5F,
         6.3959446e-6F, 1.1377899e-6F, 1.7817868e-7F, 0},
    };
    floats place = at_most(magnitude(x) * 2.75F, splat(LANES - 1));
    floats rounded = place + 0x1.8p23F;
    floats f = place - (rounded - 0x1.8p23F);
    floats tail = permute(quartics[0], (integers)rounded);
#pragma GCC unroll 4
    for (int i = 1; i < 5; i++) {
        tail = tail * f + permute(quartics[i], (integers)rounded);
    }
    return x * choose(x < 0, tail, 1 - tail);
#else
    /* The closest odd series to the function's log odds, which beyond |x| = 6 only grows. */
    floats square = x * x;
    floats series = square * -5.23668594e-9F + 3.86461892e-7F;
    series = series * square - 1.14802723e-5F;
    series = series * square + 1.59645606e-4F;
    series = series * square + 9.44532601e-5F;
    series = series * square - 0.104836336F;
    series = series * square - 2.30220863F;
    return times_sigmoid(x, series * x);
#endif
}

VECTOR_INLINE float largest_element(const float *row, int64_t width)
{
    floats largest = splat(-INFINITY);
    floats other = largest; /* two chains, as one would wait for each result */
    int64_t i = 0;
    for (; i + 2 * LANES <= width; i += 2 * LANES) {
        largest = at_least(largest, load(row + i));
        other = at_least(other, load(row + i + LANES));
    }
    for (; i < width; i += LANES) {
        other = at_least(other, load_up_to(row + i, width - i, -INFINITY));
    }
    return largest_lane(at_least(largest, other));
}

/* 2^t, for a t that is not positive. From -126.5 down it is exactly zero. */
VECTOR_INLINE floats two_to_negative(floats t)
{
    t = at_least(t, splat(-127));
    floats rounded = t + ROUNDER;
    return two_to_fraction(t - (rounded - ROUNDER)) * power_of_two(rounded);
}

/* Writes exp((row - shift) * scale) and returns its sum. No element is above the shift, and the
 * scale is positive. */
VECTOR_INLINE float exponentiate_row(const float *row, float *output, int64_t width, float shift,
                                     float scale)
{
    float to_power = scale * (float)M_LOG2E;
    floats sums = {0};
    int64_t i = 0;
    for (; i + LANES <= width; i += LANES) {
        floats terms = two_to_negative((load(row + i) - shift) * to_power);
        store(output + i, terms);
        sums += terms;
    }
    if (i < width) {
        floats terms =
            two_to_negative((load_up_to(row + i, width - i, -INFINITY) - shift) * to_power);
        store_up_to(output + i, width - i, terms);
        sums += terms;
    }
    return sum_lanes(sums);
}
