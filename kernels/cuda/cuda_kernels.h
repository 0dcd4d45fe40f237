/* Brine's own CUDA kernels. Each function only enqueues work on a stream: it does not allocate or
 * wait, so it may be captured. Pointers are device pointers with their element's alignment; 16-byte
 * accesses are used where alignment and sizes allow. Sums are accumulated in fp32, and a NaN stays
 * a NaN wherever it does in PyTorch. No count is zero. The result is the launch's status. */
#pragma once

#include "kernels/attention_geometry.h"
#include "kernels/fused_kernel.h"
#include "kernels/row_pooling.h"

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

static inline int element_size_bytes(enum element_type type)
{
    return type == ELEMENT_FP32 ? 4 : 2;
}

/* Where a kernel runs, and the type of all its floating-point tensors unless it says otherwise. */
struct launch {
    cudaStream_t stream;
    enum element_type type;
};

/* Copies from `input_type` to the launch's type, for casts and changes of layout. */
cudaError_t launch_copy(struct launch launch, const struct elementwise_geometry *geometry,
                        enum element_type input_type, const void *input, void *output);

/* Copies items of 1, 2, 4 or 8 bytes, whatever they hold. */
cudaError_t launch_move(cudaStream_t stream, const struct elementwise_geometry *geometry,
                        int item_bytes, const void *input, void *output);

/* To the launch's type. To saturate is to store a finite value that is too large for a 16-bit type
 * as its largest. */
cudaError_t launch_saturating_cast(struct launch launch, const float *input, void *output,
                                   int64_t count);

/* Looks up each pixel value of [image_count, channel_count, plane_size] in a table of 256 for each
 * channel. */
cudaError_t launch_pixel_lookup(cudaStream_t stream, const float *table, const uint8_t *pixels,
                                float *output, int64_t image_count, int64_t channel_count,
                                int64_t plane_size);

/* output = activation(input + bias + residual), over dense [row_count, width]. The bias, which is
 * [width], and the residual may be NULL. The output may be the input or the residual. */
cudaError_t launch_epilogue(struct launch launch, struct activation activation, const void *input,
                            const void *bias, const void *residual, void *output, int64_t row_count,
                            int64_t width);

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

/* The length may be zero, and the input then NULL. Scratch is 16-byte aligned, here and below.
 * The launch's type is the input's, and the output's too unless `has_fp32_output`. */
size_t reduce_scratch_bytes(const struct axis_geometry *geometry);
cudaError_t launch_reduce(struct launch launch, const struct axis_geometry *geometry,
                          enum reduction kind, const void *input, void *output,
                          bool has_fp32_output, void *scratch);

/* Floats are accumulated in double precision, as every partial result is an output. */
cudaError_t launch_scan(struct launch launch, const struct axis_geometry *geometry,
                        enum reduction kind, const void *input, void *output);

cudaError_t launch_pool_rows(struct launch launch, const struct pooled_rows *rows,
                             const void *input, void *output);

/* The first `kept_count` indices of each dense row, when it is sorted as OP_SORT says. */
size_t sort_scratch_bytes(const struct axis_geometry *geometry, int64_t kept_count);
cudaError_t launch_sort(struct launch launch, const struct axis_geometry *geometry,
                        bool is_descending, const void *input, int64_t *indices, int64_t kept_count,
                        void *scratch);

/* A kernel that NVRTC has made from fused_kernel_device.cuh, and the driver's function to launch
 * it. */
struct generated_kernel {
    CUfunction function;
    __typeof__(cuLaunchKernel) *launch;
};

/* The size of that kernel's first parameter, for its source to check. */
size_t fused_kernel_arguments_bytes(void);

/* The kernel is for this fused kernel and the launch's type. A float result saturates. `inputs` is
 * a host array. A zero that an instruction refuses, or a row outside a table, sets *has_bad_value
 * to 1. */
cudaError_t launch_fused_kernel(struct launch launch, struct generated_kernel kernel,
                                const struct fused_kernel *fused_kernel,
                                const struct elementwise_geometry *geometry,
                                const void *const *inputs, void *output, int32_t *has_bad_value);

/* Of input + residual; the residual may be NULL. With no bias or residual, it is an RMS norm. */
cudaError_t launch_layer_norm(struct launch launch, const void *input, const void *residual,
                              const void *weight, const void *bias, void *output, int64_t row_count,
                              int64_t width, float epsilon);

cudaError_t launch_softmax(struct launch launch, const void *input, void *output, int64_t row_count,
                           int64_t width, enum softmax_kind kind);

cudaError_t launch_pool(struct launch launch, const struct pool_geometry *geometry,
                        const void *input, void *output);

cudaError_t launch_pad(struct launch launch, const struct spatial_geometry *geometry,
                       enum pad_mode mode, const void *input, void *output);

/* As OP_ATTENTION, for fewer than 2^31 rows. It needs no scratch memory. */
cudaError_t launch_attention(struct launch launch, const struct attention_geometry *geometry,
                             const struct attention_operands *operands);

/* The same on tensor cores, for heads of up to 128 whose rows are 16-byte aligned. It rounds the
 * weights to a 16-bit launch's type. A value that is not finite may reach every query of its
 * sequence, as a NaN. */
bool tensor_core_attention_suits(int compute_capability, enum element_type type,
                                 const struct attention_geometry *geometry);
cudaError_t launch_tensor_core_attention(struct launch launch,
                                         const struct attention_geometry *geometry,
                                         const struct attention_operands *operands);

/* output = activation(GEMM of x and weight + bias + residual). Those last two may be NULL. */
struct gemm_tensors {
    const void *x;
    const void *weight;
    const void *bias;
    const void *residual;
    void *output;
};

enum {
    DIRECT_MATMUL_ROWS = 8 /* it reads the weight once for each group of this many */
};

cudaError_t launch_direct_matmul(struct launch launch, const struct matmul_geometry *geometry,
                                 const struct gemm_tensors *tensors, struct activation function,
                                 bool has_fp32_output);

/* Every tensor is channels-last. */
cudaError_t launch_direct_convolution(struct launch launch, const struct spatial_geometry *space,
                                      int64_t filter_count, int64_t groups,
                                      const struct gemm_tensors *tensors,
                                      struct activation function);

enum {
    STEM_CHANNELS = 3,
    PADDED_STEM_CHANNELS = 4,
    SPLIT_TERM_COUNT = 3,
    SPLIT_DEPTH_MULTIPLE = 8,
};

/* From [image_count, STEM_CHANNELS, plane_size] to 16-byte aligned pixels with a channel of zeros.
 */
cudaError_t launch_pad_channels(struct launch launch, const float *planes, void *output,
                                int64_t image_count, int64_t plane_size);

/* Writes each number as the sum of a high and a low part, which are bf16, or TF32 for ELEMENT_FP32.
 * A row becomes [high, high, low], or [high, low, high] if it is a weight's, so that the GEMM of
 * two such rows is nearly that of the whole numbers. Both tensors are 16-byte aligned. */
cudaError_t launch_split(struct launch launch, const float *input, void *output, int64_t row_count,
                         int64_t depth, bool is_weight);

#ifdef __cplusplus
}
#endif
