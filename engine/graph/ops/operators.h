/* The operators of the IR and their arguments. Shapes and axes are PyTorch's (NCHW; a negative axis
 * counts from the end). How tensors lie in memory is the planner's choice, not the graph's. */
#pragma once

#include "engine/core/dtype.h"
#include "engine/core/shape.h"
#include "kernels/attention_geometry.h"
#include "kernels/fused_kernel.h"
#include "kernels/row_pooling.h"

/* Each row is an operator's enum op_kind and its struct op_info. A file in this folder defines that
 * struct, and says above it what the operator takes and computes. */
#define OPERATORS(X)                      \
    X(OP_RESHAPE, op_reshape)             \
    X(OP_EXPAND, op_expand)               \
    X(OP_FLATTEN, op_flatten)             \
    X(OP_PERMUTE, op_permute)             \
    X(OP_SLICE, op_slice)                 \
    X(OP_SELECT, op_select)               \
    X(OP_SIZE, op_size)                   \
    X(OP_RANGE, op_range)                 \
    X(OP_COPY, op_copy)                   \
    X(OP_CONCAT, op_concat)               \
    X(OP_PAD, op_pad)                     \
    X(OP_TAKE, op_take)                   \
    X(OP_PUT, op_put)                     \
    X(OP_REQUIRE, op_require)             \
    X(OP_CHOOSE, op_choose)               \
    X(OP_ELEMENTWISE, op_elementwise)     \
    X(OP_ACTIVATION, op_activation)       \
    X(OP_LINEAR, op_linear)               \
    X(OP_CONVOLUTION, op_convolution)     \
    X(OP_POOL, op_pool)                   \
    X(OP_ADAPTIVE_POOL, op_adaptive_pool) \
    X(OP_POOL_ROWS, op_pool_rows)         \
    X(OP_LAYER_NORM, op_layer_norm)       \
    X(OP_RMS_NORM, op_rms_norm)           \
    X(OP_SOFTMAX, op_softmax)             \
    X(OP_MATMUL, op_matmul)               \
    X(OP_REDUCE, op_reduce)               \
    X(OP_SCAN, op_scan)                   \
    X(OP_SORT, op_sort)                   \
    X(OP_ATTENTION, op_attention)

#define OP_ENUMERATOR(kind, info) kind,

enum op_kind {
    OPERATORS(OP_ENUMERATOR) OP_KIND_COUNT
};

/* The inputs of OP_LINEAR and OP_CONVOLUTION. */
enum {
    GEMM_X,
    GEMM_WEIGHT,
    GEMM_BIAS,
    GEMM_RESIDUAL,
    GEMM_INPUT_COUNT
};

static inline bool op_is_gemm(enum op_kind op)
{
    return op == OP_LINEAR || op == OP_CONVOLUTION;
}

enum {
    NORM_X,
    NORM_WEIGHT,
    NORM_BIAS,
    NORM_RESIDUAL
};

enum {
    ATTENTION_QUERY,
    ATTENTION_KEY,
    ATTENTION_VALUE,
    ATTENTION_OFFSETS,
    ATTENTION_KEY_COUNTS,
    ATTENTION_POSITIONS,
    ATTENTION_DISTANCE_BIAS,
    ATTENTION_BUCKETS,
    ATTENTION_MASKS,
    ATTENTION_INPUT_COUNT = ATTENTION_MASKS + ATTENTION_MAX_MASKS
};

enum {
    POOLED_X,
    POOLED_OFFSETS,
    POOLED_KEY_COUNTS,
    POOLED_COLUMNS,
    POOLED_INPUT_COUNT
};

enum pool_kind {
    POOL_MAX,
    POOL_AVERAGE,
};

enum {
    MAX_SPATIAL_RANK = 3
};

/* A window sliding over the last `rank` axes. Only the first `rank` entries of each array count. */
struct window {
    int rank;
    int64_t size[MAX_SPATIAL_RANK];
    int64_t stride[MAX_SPATIAL_RANK];
    int64_t dilation[MAX_SPATIAL_RANK]; /* 1 for none */
    int64_t pad_before[MAX_SPATIAL_RANK];
    int64_t pad_after[MAX_SPATIAL_RANK];
    /* For a convolution: the paddings only decide the output's size. What the windows then need is
     * shared between the two ends, and the odd one goes after. This is TensorFlow's "same". */
    bool trims_padding;
};

struct flatten_args {
    int first_axis;
    int last_axis;
};

struct permute_args {
    int rank;
    int axes[MAX_RANK];
};

/* As in Python: negative bounds count from the end, and both are clamped. */
struct slice_args {
    int axis;
    int64_t start;
    int64_t end;
    int64_t step; /* 0 means 1 */
};

struct select_args {
    int axis;
    int64_t index;
};

struct pad_args {
    enum pad_mode mode;
    int rank;
    int64_t before[MAX_SPATIAL_RANK];
    int64_t after[MAX_SPATIAL_RANK];
};

struct gemm_args {
    struct activation activation;
    struct window window; /* these two are for convolutions */
    int64_t groups;
};

struct pool_args {
    enum pool_kind kind;
    struct window window;
    bool rounds_up;      /* PyTorch's ceil_mode */
    bool counts_padding; /* count_include_pad */
    int64_t divisor;     /* divisor_override, or 0 */
};

struct adaptive_pool_args {
    enum pool_kind kind;
    int rank;
    int64_t size[MAX_SPATIAL_RANK]; /* 0 keeps the input's */
    bool only_enlarges;             /* an axis that is longer than `size` keeps its length */
};

struct softmax_args {
    int axis;
    bool has_implicit_axis; /* PyTorch's dim=None: axis 0 at ranks 1 and 3, otherwise axis 1 */
    enum softmax_kind kind;
};

struct attention_args {
    int64_t head_count;     /* 0 if heads have an axis of their own */
    int64_t key_head_count; /* of keys and values; 0 for as many */
    int64_t window;         /* a query sees only the keys at a smaller distance; 0 for any */
    float scale;            /* positive; 0 for one over the root of a head's width */
    bool is_causal;         /* a query sees no later key. Both count from 0, as in PyTorch */
    bool keeps_nan; /* scores that are all -infinity give NaN, as a plain softmax's do, not zeros */
    struct mask_rule masks[ATTENTION_MAX_MASKS];
};

struct elementwise_args {
    enum function function;
    enum dtype dtype; /* to cast to */
    /* The operands after the first are vectors that lie along axis 1 of the first, whatever its
     * rank. FUNCTION_PRELU may also have one slope for all. */
    bool is_per_channel;
};

/* Its axes count from the front. */
struct reduce_args {
    enum reduction kind;
    int first_axis;
    int last_axis;
};

struct indexed_args {
    int axis;         /* counts from the front */
    bool accumulates; /* for OP_PUT, of FP32 or INT64 */
    bool is_lookup;   /* for OP_TAKE, on axis 0 */
};

union op_args {
    int axis; /* OP_SIZE, OP_CONCAT */
    struct flatten_args flatten;
    struct permute_args permute;
    struct slice_args slice;
    struct select_args select;
    struct pad_args pad;
    struct activation activation;
    struct gemm_args gemm;
    struct pool_args pool;
    struct adaptive_pool_args adaptive_pool;
    enum row_pooling row_pooling;
    double epsilon; /* OP_LAYER_NORM, OP_RMS_NORM */
    struct softmax_args softmax;
    struct attention_args attention;
    struct elementwise_args elementwise;
    struct reduce_args reduce; /* OP_SCAN too */
    struct indexed_args indexed;
    bool is_descending;    /* OP_SORT */
    bool transposes_right; /* OP_MATMUL: b is [..., N, K] */
};
