/* Linear layers and convolutions of one group, in 8 bits. Each filter is quantized once, to signed
 * bytes. Each window of the input is quantized at run time, to a row of unsigned bytes. Their sums
 * are exact, and the output is fp32. */
#pragma once

#include "kernels/cpu/chains/chain_geometry.h"
#include "kernels/cpu/extensions/amx.h"
#include "kernels/cpu/gemm/gemm.h"

enum {
    QUAD = 4,                              /* the bytes that one lane multiplies at once */
    CACHED_INT8_WEIGHT_BYTES = 320 * 1024, /* so many stay in the second-level cache */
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
    uint8_t *rows;
    float *steps; /* NaN if the row is not finite */
    int32_t *zero_points;
};

/* Windows are copied in whole vectors, which may pass their end. An odd number of cache lines puts
 * the rows of a tile into different sets. */
static inline int64_t int8_row_stride(const struct gemm_geometry *geometry)
{
    bool overruns = count_taps(&geometry->space) > 1 && geometry->space.channels % CACHE_LINE_BYTES;
    return ((divide_up(filter_depth(geometry), CACHE_LINE_BYTES) + overruns) | 1) *
           CACHE_LINE_BYTES;
}

/* For these two, `row_count` is a multiple of AMX_ROWS. */
static inline size_t int8_block_bytes(const struct gemm_geometry *geometry, int64_t row_count)
{
    return (size_t)row_count *
           ((size_t)int8_row_stride(geometry) + sizeof(float) + sizeof(int32_t));
}

static inline struct int8_block int8_block_in(void *scratch, const struct gemm_geometry *geometry,
                                              int64_t row_count)
{
    float *steps = (float *)((char *)scratch + row_count * int8_row_stride(geometry));
    return (struct int8_block){scratch, steps, (int32_t *)(steps + row_count)};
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

/* Up to LANES filters, into a strip whose rows are `stride` words apart. */
#define pack_int8_filters FOR_ISA(pack_int8_filters)
void pack_int8_filters(const struct gemm_geometry *geometry, const float *filters,
                       int64_t filter_count, float *strip, int64_t stride);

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

/* Quantizes up to LANES pixels, into rows `row_step` apart. A NULL pixel is all zeros. */
#define quantize_rows FOR_ISA(quantize_rows)
void quantize_rows(const struct gemm_geometry *geometry, const float *const *pixels, int64_t count,
                   const struct int8_block *block, int64_t first_row, int64_t row_step);

#define quantize_windows FOR_ISA(quantize_windows)
void quantize_windows(const struct gemm_geometry *geometry, const float *input, struct range pixels,
                      struct int8_band *band, const struct int8_block *block);

/* int8_tiles.c */
#define multiply_int8 FOR_ISA(multiply_int8)
void multiply_int8(const struct int8_gemm *gemm);

#define multiply_int8_without_vnni FOR_ISA(multiply_int8_without_vnni)
void multiply_int8_without_vnni(const struct int8_gemm *gemm);

/* int8_amx.c, for 16 lanes. It reads the block's rows up to a multiple of AMX_ROWS. */
#define multiply_int8_with_amx FOR_ISA(multiply_int8_with_amx)
void multiply_int8_with_amx(const struct int8_gemm *gemm);
