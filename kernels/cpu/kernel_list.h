/* Every CPU kernel, as CPU_KERNEL(result, name, parameters...). Each ISA defines it as
 * FOR_ISA(name). This file is included three times: for struct cpu_kernels, for those functions'
 * declarations, and for each ISA's table. */

/* `output` may be `input`. */
CPU_KERNEL(void, activation, struct activation activation, const float *input, float *output,
           int64_t count, int thread_count)

CPU_KERNEL(void, copy, const struct elementwise_geometry *geometry, const float *input,
           float *output, int thread_count)

/* The output is dense. False if it meets an integer zero that it refuses, or a row outside a table.
 */
CPU_KERNEL(bool, fused_kernel, const struct fused_kernel *fused_kernel,
           const struct elementwise_geometry *geometry, const void *const *inputs, void *output,
           int thread_count)

/* These two are false if an index is out of range, and never follow such an index. */
CPU_KERNEL(bool, take, const struct indexed_geometry *geometry, const void *source,
           const int64_t *indices, void *output, int thread_count)
CPU_KERNEL(bool, put, const struct indexed_geometry *geometry, bool accumulates, const void *source,
           const int64_t *indices, void *output)

CPU_KERNEL(void, reduce, const struct axis_geometry *geometry, enum reduction kind,
           const void *input, void *output, int thread_count)
CPU_KERNEL(void, scan, const struct axis_geometry *geometry, enum reduction kind, const void *input,
           void *output, int thread_count)

/* Sorts dense rows, so inner_count is 1. */
CPU_KERNEL(void, sort, const struct axis_geometry *geometry, bool is_descending, const void *input,
           int64_t *indices, int64_t kept_count, int thread_count)

CPU_KERNEL(size_t, matmul_scratch_bytes, const struct matmul_geometry *geometry, int thread_count)

CPU_KERNEL(void, matmul, const struct matmul_geometry *geometry, const float *left,
           const float *right, float *output, float *scratch, int thread_count)

/* The weight is row-major, as PyTorch keeps it. Its packed form suits every input size. */
CPU_KERNEL(size_t, packed_weight_bytes, const struct gemm_geometry *geometry)
CPU_KERNEL(void, pack_weight, const struct gemm_geometry *geometry, const float *weight,
           void *packed, int thread_count)

CPU_KERNEL(size_t, gemm_scratch_bytes, const struct gemm_geometry *geometry, int thread_count)

CPU_KERNEL(void, gemm, const struct gemm_geometry *geometry, const struct gemm_operands *operands,
           void *scratch, int thread_count)

/* True if GEMM_PAIRED is faster than GEMM_DIRECT on this processor, for wide layers. */
CPU_KERNEL(bool, has_spare_adders, void)

/* True if a chain's expansion and window go by whole rows, so that a projection may follow. */
CPU_KERNEL(bool, chain_can_project, const struct chain_geometry *chain)

CPU_KERNEL(size_t, chain_scratch_bytes, const struct chain_geometry *chain, int thread_count)

CPU_KERNEL(void, chain, const struct chain_geometry *chain, const struct chain_operands *operands,
           void *scratch, int thread_count)

CPU_KERNEL(size_t, gated_gemm_scratch_bytes, const struct gemm_geometry *geometry, int thread_count)

/* A 1x1 convolution by GEMM_DIRECT, of the input times a gate for each channel of each image. */
CPU_KERNEL(void, gated_gemm, const struct gemm_geometry *geometry,
           const struct gemm_operands *operands, const float *gates, void *scratch,
           int thread_count)

/* Normalises input + residual; the residual may be NULL. With no bias, it is an RMS norm. */
CPU_KERNEL(void, layer_norm, const float *input, const float *residual, const float *weight,
           const float *bias, float *output, int64_t row_count, int64_t width, float epsilon,
           int thread_count)

CPU_KERNEL(void, softmax, const float *input, float *output, int64_t row_count, int64_t width,
           enum softmax_kind kind, int thread_count)

CPU_KERNEL(void, pool, const struct pool_geometry *geometry, const float *input, float *output,
           int thread_count)

CPU_KERNEL(void, pool_rows, const struct pooled_rows *rows, const float *input, float *output,
           int thread_count)

CPU_KERNEL(void, pad, const struct spatial_geometry *geometry, enum pad_mode mode,
           const float *input, float *output, int thread_count)

/* The method of both its GEMMs is GEMM_DIRECT, GEMM_BF16 or GEMM_AMX_BF16. */
CPU_KERNEL(size_t, attention_scratch_bytes, const struct attention_geometry *geometry,
           enum gemm_method method, int thread_count)

CPU_KERNEL(void, attention, const struct attention_geometry *geometry, enum gemm_method method,
           const struct attention_operands *operands, float *scratch, int thread_count)

#undef CPU_KERNEL
