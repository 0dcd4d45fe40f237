/* Linear layers and convolutions of one group, in 8 bits. Each filter is quantized once, to signed
 * bytes. Each window of the input is quantized at run time, to a row of unsigned bytes. Their sums
 * are exact, and the output is fp32. */
#pragma once

#include "kernels/cpu/chains/chain_geometry.h"
#include "kernels/cpu/extensions/amx.h"
#include "kernels/cpu/gemm/gemm.h"

enum {
    QUAD = 4, /* the bytes that one lane multiplies at once */
    MOST_INT8_ROWS = 384,
};

/* Adding this rounds to a whole number, and leaves it in the low bits. */
#define TO_WHOLE 0x1.8p23F

/* Filters are packed in strips: a panel, or for AMX a vector. A strip's rows have four bytes for
 * each filter. The first row holds the filters' scales, the second the sums of their quantized
 * weights, and the rest quads of those weights, in the order [taps, channels]. */
enum {
    SCALE_ROW,
    SUM_ROW,
    FIRST_QUAD_ROW
};

/* Quads past the filter's depth are zero, so a row of the input may hold anything there. */
static inline int64_t count_quads(const struct gemm_geometry *geometry)
{
    int64_t step = geometry->method == GEMM_INT8_AMX ? AMX_ROW_BYTES : QUAD;
    return divide_up(filter_depth(geometry), step) * step / QUAD;
}

/* Quantized windows. An element is about step * (its byte - zero_point). */
struct int8_block {
    float steps[MOST_INT8_ROWS + 16]; /* NaN if the row is not finite */
    int32_t zero_points[MOST_INT8_ROWS + 16];
    _Alignas(CACHE_LINE_BYTES) uint8_t rows[];
};

/* An odd number of cache lines, so that the rows of a tile fall into different sets. */
static inline int64_t int8_row_stride(const struct gemm_geometry *geometry)
{
    return (divide_up(filter_depth(geometry), CACHE_LINE_BYTES) | 1) * CACHE_LINE_BYTES;
}

/* A block times one panel. */
struct int8_gemm {
    const struct int8_block *block;
    int64_t row_count;
    int64_t row_stride;
    int64_t quad_count;
    const float *panel;
    struct target target;
    const void *upcoming; /* to prefetch meanwhile */
    int64_t upcoming_bytes;
};

/* int8_weights.c */
#define int8_packed_bytes FOR_ISA(int8_packed_bytes)
size_t int8_packed_bytes(const struct gemm_geometry *geometry);

#define pack_int8_weight FOR_ISA(pack_int8_weight)
void pack_int8_weight(const struct gemm_geometry *geometry, const float *weight, void *packed,
                      int thread_count);

/* int8_inputs.c. A band is the quantized input of some neighbouring windows. */
struct int8_band {
    struct range pixels; /* of the output; empty at first */
    float step;
    int32_t zero_point;
    _Alignas(CACHE_LINE_BYTES) uint8_t lines[];
};

#define int8_band_bytes FOR_ISA(int8_band_bytes)
size_t int8_band_bytes(const struct gemm_geometry *geometry);

/* It may write up to one row past those of `pixels`. */
#define quantize_windows FOR_ISA(quantize_windows)
void quantize_windows(const struct gemm_geometry *geometry, const float *input, struct range pixels,
                      struct int8_band *band, struct int8_block *block);

/* int8_tiles.c */
#define multiply_int8 FOR_ISA(multiply_int8)
void multiply_int8(const struct int8_gemm *gemm);

#define multiply_int8_without_vnni FOR_ISA(multiply_int8_without_vnni)
void multiply_int8_without_vnni(const struct int8_gemm *gemm);

/* int8_amx.c, for 16 lanes. It reads the block's rows up to a multiple of AMX_ROWS. */
#define multiply_int8_with_amx FOR_ISA(multiply_int8_with_amx)
void multiply_int8_with_amx(const struct int8_gemm *gemm);
