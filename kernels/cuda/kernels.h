/* Brine's own CUDA kernels. Each function only enqueues work on a stream: it does not allocate or
 * wait, so it may be captured. Pointers are device pointers with their element's alignment; 16-byte
 * accesses are used where alignment and sizes allow. Sums are accumulated in fp32, and a NaN stays
 * a NaN wherever it does in PyTorch. No count is zero. The result is the launch's status. */
#pragma once

#include "kernels/formula.h"

#include <cuda.h>
#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

enum element_type {
    ELEMENT_FP32,
    ELEMENT_FP16,
    ELEMENT_BF16,
};

/* Where a kernel runs, and the type of all its floating-point tensors unless it says otherwise. */
struct launch {
    cudaStream_t stream;
    enum element_type type;
};

/* An ELEMENTWISE_COPY from `input_type` to the launch's type: casts and changes of layout. */
cudaError_t launch_copy(struct launch launch, const struct elementwise_geometry *geometry,
                        enum element_type input_type, const void *input, void *output);

/* An ELEMENTWISE_COPY of items of 1, 2, 4 or 8 bytes, whatever they hold. */
cudaError_t launch_move(cudaStream_t stream, const struct elementwise_geometry *geometry,
                        int item_bytes, const void *input, void *output);

/* To the launch's type. To saturate is to store a finite value that is too large for a 16-bit type
 * as its largest. */
cudaError_t launch_saturating_cast(struct launch launch, const float *input, void *output,
                                   int64_t count);

/* Looks up each level of [image_count, channel_count, plane_size] in a table of 256 for each
 * channel. */
cudaError_t launch_levels(cudaStream_t stream, const float *table, const uint8_t *levels,
                          float *output, int64_t image_count, int64_t channel_count,
                          int64_t plane_size);

/* Every other kind; the result saturates. `inputs` is a host array. */
cudaError_t launch_elementwise(struct launch launch, const struct elementwise_geometry *geometry,
                               const void *const *inputs, void *output);

/* output = activation(input + bias + residual), over dense [row_count, width]. The bias, which is
 * [width], and the residual may be NULL. The output may be the input or the residual. */
cudaError_t launch_epilogue(struct launch launch, struct activation activation, const void *input,
                            const void *bias, const void *residual, void *output, int64_t row_count,
                            int64_t width);

/* An index outside the table gives a row of zeros and sets *has_bad_index to 1. */
cudaError_t launch_gather(struct launch launch, const void *table, int64_t table_row_count,
                          int64_t width, const int64_t *indices, int64_t index_count, void *output,
                          int32_t *has_bad_index);

/* These two leave out an element whose index is out of range, and set *has_bad_index to 1. */
cudaError_t launch_take(cudaStream_t stream, const struct indexed_geometry *geometry,
                        const void *source, const int64_t *indices, void *output,
                        int32_t *has_bad_index);
cudaError_t launch_put(cudaStream_t stream, const struct indexed_geometry *geometry,
                       const void *source, const int64_t *indices, void *output,
                       int32_t *has_bad_index);

/* Likewise, but adds, in no fixed order. The sums are fp32, unless the source is of int64_t. */
cudaError_t launch_put_sums(struct launch launch, const struct indexed_geometry *geometry,
                            const void *source, const int64_t *indices, void *sums,
                            int32_t *has_bad_index);

/* The length may be zero, and the input then NULL. Scratch is 16-byte aligned, here and below. */
size_t reduce_scratch_bytes(const struct axis_geometry *geometry);
cudaError_t launch_reduce(struct launch launch, const struct axis_geometry *geometry,
                          enum reduction kind, const void *input, void *output, void *scratch);

/* Floats are accumulated in double precision, as every partial result is an output. */
cudaError_t launch_scan(struct launch launch, const struct axis_geometry *geometry,
                        enum reduction kind, const void *input, void *output);

/* The first `kept_count` indices of each dense row, when it is sorted as OP_SORT says. */
size_t sort_scratch_bytes(const struct axis_geometry *geometry, int64_t kept_count);
cudaError_t launch_sort(struct launch launch, const struct axis_geometry *geometry,
                        bool is_descending, const void *input, int64_t *indices, int64_t kept_count,
                        void *scratch);

/* A kernel that NVRTC has made from formula.cuh, and the driver's function to launch it. */
struct generated_kernel {
    CUfunction function;
    __typeof__(cuLaunchKernel) *launch;
};

/* The size of that kernel's first parameter, for its source to check. */
size_t formula_arguments_bytes(void);

/* The kernel is for this formula and the launch's type. A float result saturates. `inputs` is a
 * host array. Dividing an integer by zero sets *has_zero_divisor to 1. */
cudaError_t launch_formula(struct launch launch, struct generated_kernel kernel,
                           const struct formula *formula,
                           const struct elementwise_geometry *geometry, const void *const *inputs,
                           void *output, int32_t *has_zero_divisor);

/* Of input + residual; the residual may be NULL. */
cudaError_t launch_layer_norm(struct launch launch, const void *input, const void *residual,
                              const void *weight, const void *bias, void *output, int64_t row_count,
                              int64_t width, float epsilon);

cudaError_t launch_softmax(struct launch launch, const void *input, void *output, int64_t row_count,
                           int64_t width, bool is_log);

cudaError_t launch_pool(struct launch launch, const struct pool_geometry *geometry,
                        const void *input, void *output);

cudaError_t launch_pad(struct launch launch, const struct spatial_geometry *geometry,
                       enum pad_mode mode, const void *input, void *output);

/* Attention as batched matrix products takes some of the sequences at a time, with each head as a
 * dense matrix: [sequence_count, head_count, padded_length, padded_width], filled out with zeros.
 */
struct attention_pass {
    struct attention_geometry geometry;
    const int64_t *offsets; /* these two cover all sequences, and are NULL unless they are packed */
    const int64_t *key_counts;
    const int64_t *columns; /* these two are NULL unless there is a bias by distance */
    const void *bias;
    int64_t first_sequence;
    int64_t sequence_count;
    int64_t padded_length; /* max_length and head_width, each rounded up to a multiple of 8 */
    int64_t padded_width;
};

/* Writes every element of three such tensors, which lie one after another in `heads`. Rows of the
 * keys and values past a sequence's key count are zeros. */
cudaError_t launch_split_heads(struct launch launch, const struct attention_pass *pass,
                               const void *query, const void *key, const void *value, void *heads);

/* From fp32 scores to weights, both [sequence_count, head_count, padded_length, padded_length]:
 * softmax(scores / sqrt(head_width) + bias) over each sequence's keys, and zero everywhere else. */
cudaError_t launch_attention_softmax(struct launch launch, const struct attention_pass *pass,
                                     const float *scores, void *weights);

/* Writes the rows of the pass's sequences in the dense output of all sequences. */
cudaError_t launch_merge_heads(struct launch launch, const struct attention_pass *pass,
                               const void *heads, void *output);

/* Zeroes the rows of a packed output that are in no sequence, or in one that has no key. */
cudaError_t launch_clear_keyless_rows(struct launch launch,
                                      const struct attention_geometry *geometry,
                                      const int64_t *offsets, const int64_t *key_counts,
                                      void *output);

/* What cuDNN's fused attention needs to know of packed sequences. The offsets count elements. */
struct ragged_tables {
    int32_t *query_lengths;  /* [sequence_count]; 0 for a sequence that has no key */
    int32_t *key_lengths;    /* [sequence_count] */
    int32_t *input_offsets;  /* [sequence_count + 1]: offsets * query_stride */
    int32_t *output_offsets; /* [sequence_count + 1]: offsets * head_count * head_width */
};

cudaError_t launch_ragged_tables(struct launch launch, const struct attention_geometry *geometry,
                                 const int64_t *offsets, const int64_t *key_counts,
                                 const struct ragged_tables *tables);

#ifdef __cplusplus
}
#endif
