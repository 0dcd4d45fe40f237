/* Brine's own fp32 kernels. One source is compiled for each instruction set, and the best that the
 * processor has is chosen at run time. Each kernel runs on up to `thread_count` threads, reads and
 * writes only the elements named, and turns a NaN into a NaN wherever PyTorch does. */
#pragma once

#include "kernels/attention_geometry.h"
#include "kernels/fused_kernel.h"
#include "kernels/row_pooling.h"

#include <stddef.h>

/* How a convolution is computed. A linear layer is a 1x1 convolution along a line of its rows. */
enum gemm_method {
    GEMM_DIRECT,    /* any window, in one group */
    GEMM_WINOGRAD,  /* 3x3 at stride 1, in one group or several wide ones */
    GEMM_GROUPED,   /* any window, in several groups */
    GEMM_DEPTHWISE, /* one filter for each channel */
    GEMM_PAIRED,    /* windows of one pixel, with additions in the place of some multiplications */

    /* These take one group of any window, with at most MAX_INT8_DEPTH weights in a filter. */
    GEMM_INT8,         /* quantized to 8 bits; on x86 it needs VNNI */
    GEMM_INT8_NO_VNNI, /* the same with coarser weights, for AVX2 or AVX-512 alone */
    GEMM_INT8_AMX,     /* the sums of GEMM_INT8, for kernels of 16 lanes */

    /* 3x3 at stride 1 in two dimensions, on at most MAX_INT8_WINOGRAD_CHANNELS in one group. */
    GEMM_INT8_WINOGRAD,
    GEMM_INT8_WINOGRAD_NO_VNNI,

    /* Only the kernels of 16 lanes have these, for one group. They sum bf16 products in fp32. */
    GEMM_BF16,          /* with AVX-512 BF16 */
    GEMM_BF16_WINOGRAD, /* the same, for 3x3 at stride 1 in two dimensions */
    GEMM_AMX_BF16,
    GEMM_AMX_SPLIT, /* three products of each factor's two parts, which is nearly fp32 */
};

enum {
    MAX_INT8_DEPTH = 32768, /* deeper sums could overflow 32 bits */
    MAX_INT8_WINOGRAD_CHANNELS = 1024,
};

struct gemm_geometry {
    enum gemm_method method;
    struct spatial_geometry space;
    int64_t filter_count;
    int64_t group_count; /* at least 1; divides both the channels and the filters */
    struct activation activation;
};

struct gemm_operands {
    const float *input;
    const void *weight;    /* from pack_weight, for the same ISA */
    const float *bias;     /* may be NULL */
    const float *residual; /* may be NULL, or the output */
    float *output;
};

/* The fastest method for a convolution; `geometry->method` is not read. The batch size has no say,
 * so a result does not depend on it. All methods chosen for one weight and one group count read
 * the same packed weight. */
enum gemm_method gemm_choose_method(const struct gemm_geometry *geometry);

struct chain_geometry; /* these two are in chains/chain_geometry.h */
struct chain_operands;

struct cpu_kernels {
    const char *name;
#define CPU_KERNEL(result, name, ...) result (*(name))(__VA_ARGS__);
#include "kernels/cpu/kernel_list.h"
};

/* The kernel sets that this processor can run, best first; NULL past the last. */
const struct cpu_kernels *cpu_kernels_supported(size_t rank);
