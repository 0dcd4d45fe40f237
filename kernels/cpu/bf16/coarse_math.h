/* Functions for results that will be rounded to bf16, in half the steps of vector_math.h's. */
#pragma once

#include "kernels/cpu/vector_math.h"

/* Within 2.2e-4 of GELU from -4 to 4. Beyond, it is 0 or x. */
VECTOR_INLINE floats coarse_gelu(floats x)
{
    floats limited = at_most(at_least(x, splat(-4)), splat(4));
    floats square = limited * limited;
    floats series = square * 2.37077086e-8F - 1.65398175e-6F;
    series = series * square + 4.92633806e-5F;
    series = series * square - 8.29443644e-4F;
    series = series * square + 8.86664624e-3F;
    series = series * square - 6.48488716e-2F;
    series = series * square + 0.398173506F;
    return x * at_most(at_least(series * limited + 0.5F, splat(0)), splat(1));
}

/* 2^t for t up to 0, with a relative error of 1e-4. From -127 down it is exactly zero. */
VECTOR_INLINE floats coarse_power_of_two(floats t)
{
    t = at_least(t, splat(-127));
    floats rounded = t + ROUNDER;
    floats f = t - (rounded - ROUNDER);
    return (((f * 0.05500912F + 0.24221146F) * f + 0.69328296F) * f + 1) * power_of_two(rounded);
}
