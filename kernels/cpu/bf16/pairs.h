/* bf16 numbers, two to each 32-bit lane, which is how AVX-512 BF16 and AMX multiply them.
 * This folder is compiled only for 16 lanes. */
#pragma once

#include "kernels/cpu/extensions/bf16_emulation.h"
#include "kernels/cpu/vector.h"

typedef uint32_t pairs __attribute__((vector_size(sizeof(floats))));
typedef pairs unaligned_pairs __attribute__((aligned(sizeof(uint32_t)), may_alias));

enum {
    STEP_DEPTH = 2 * LANES /* the numbers in a vector of pairs, or in a row of a tile */
};

VECTOR_INLINE pairs load_pairs(const uint32_t *source)
{
    return *(const unaligned_pairs *)source;
}

VECTOR_INLINE void store_pairs(uint32_t *target, pairs vector)
{
    *(unaligned_pairs *)target = vector;
}

/* These are in assembly, so that their callers need no flag for the instructions. */

/* Rounds the numbers of `first` and then those of `second`, and pairs each with its neighbour. */
VECTOR_INLINE pairs round_to_pairs(floats first, floats second)
{
    pairs rounded;
#ifdef EMULATES_EXTENSIONS
    uint32_t numbers[STEP_DEPTH];
    uint16_t halves[STEP_DEPTH];
    store_pairs(numbers, (pairs)first);
    store_pairs(numbers + LANES, (pairs)second);
    emulate_bf16_rounding(numbers, halves);
    emulate_bf16_rounding(numbers + LANES, halves + LANES);
    memcpy(&rounded, halves, sizeof rounded);
#else
    __asm__("vcvtne2ps2bf16 %1, %2, %0" : "=v"(rounded) : "vm"(first), "v"(second));
#endif
    return rounded;
}

/* Adds to each lane both products of its pairs. */
VECTOR_INLINE floats add_pair_products(floats sums, pairs left, pairs right)
{
#ifdef EMULATES_EXTENSIONS
    uint32_t words[3][LANES];
    store_pairs(words[0], (pairs)sums);
    store_pairs(words[1], left);
    store_pairs(words[2], right);
    emulate_bf16_products(words[0], words[1], words[2]);
    return (floats)load_pairs(words[0]);
#else
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(left), "v"(right));
    return sums;
#endif
}

VECTOR_INLINE floats first_of_pairs(pairs both)
{
    return (floats)(both << 16);
}

VECTOR_INLINE floats second_of_pairs(pairs both)
{
    return (floats)(both & 0xffff0000);
}

/* Rounds up to STEP_DEPTH numbers, and fills out with zeros. `count` is positive. */
VECTOR_INLINE pairs round_step(const float *source, int64_t count)
{
    if (count >= STEP_DEPTH) {
        return round_to_pairs(load(source), load(source + LANES));
    }
    return round_to_pairs(load_up_to(source, count, 0),
                          count > LANES ? load_up_to(source + LANES, count - LANES, 0) : splat(0));
}
