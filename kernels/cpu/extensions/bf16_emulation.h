/* The two instructions of AVX-512 BF16, on the bits of their operands. Only the tests define them.
 */
#pragma once

#include <stdint.h>

enum {
    BF16_LANES = 16
};

/* VCVTNEPS2BF16 */
void emulate_bf16_rounding(const uint32_t numbers[BF16_LANES], uint16_t rounded[BF16_LANES]);

/* VDPBF16PS */
void emulate_bf16_products(uint32_t sums[restrict BF16_LANES], const uint32_t left[BF16_LANES],
                           const uint32_t right[BF16_LANES]);
