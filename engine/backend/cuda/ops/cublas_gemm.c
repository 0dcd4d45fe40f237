/* cuBLASLt is column-major, and a row-major matrix read so is its transpose. It is therefore asked
 * for the transposed output: its A is our right operand, and its B our left. */
#include "engine/backend/cuda/ops/cublas_gemm.h"

#include "engine/core/allocate.h"

#include <sys/param.h>

enum {
    /* NVIDIA advises this workspace for Hopper, and a larger one is no faster. */
    USEFUL_WORKSPACE_BYTES = 32 * 1024 * 1024,
    MAX_CANDIDATES = 8,
    /* Some of cuBLASLt's kernels take at most 65,535 matrices. A multiple of 256 keeps the next
     * call aligned. */
    FULL_BATCH_COUNT = 255 * 256,
};

static const char describing[] = "describe a matrix product";

static bool create_layout(cublasLtMatrixLayout_t *layout, enum element_type type, int64_t row_count,
                          int64_t width, int64_t batch_count, struct error *error)
{
    static const cudaDataType types[] = {
        [ELEMENT_FP32] = CUDA_R_32F, [ELEMENT_FP16] = CUDA_R_16F, [ELEMENT_BF16] = CUDA_R_16BF};
    if (!CUBLAS_OK(cublasLtMatrixLayoutCreate(layout, types[type], width, row_count, width),
                   describing, error)) {
        return false;
    }
    int32_t count = (int32_t)batch_count;
    int64_t stride = row_count * width;
    return batch_count == 1 ||
           (CUBLAS_OK(cublasLtMatrixLayoutSetAttribute(*layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                                                       &count, sizeof count),
                      describing, error) &&
            CUBLAS_OK(cublasLtMatrixLayoutSetAttribute(*layout,
                                                       CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                                       &stride, sizeof stride),
                      describing, error));
}

static bool create_layouts(struct matmul_call *call, const struct matmul_problem *problem,
                           struct error *error)
{
    struct matmul_geometry size = problem->geometry;
    enum element_type type = problem->input_type;
    int64_t right_row_count = size.transposes_right ? size.column_count : size.depth;
    int64_t right_width = size.transposes_right ? size.depth : size.column_count;
    return create_layout(&call->left, type, size.row_count, size.depth, size.batch, error) &&
           create_layout(&call->right, type, right_row_count, right_width, size.batch, error) &&
           create_layout(&call->output, problem->output_type, size.row_count, size.column_count,
                         size.batch, error);
}

static bool set_operation(struct matmul_call *call, cublasLtMatmulDescAttributes_t name,
                          const void *value, size_t size_bytes, struct error *error)
{
    return CUBLAS_OK(cublasLtMatmulDescSetAttribute(call->operation, name, value, size_bytes),
                     describing, error);
}

static bool create_operation(struct matmul_call *call, enum precision precision,
                             const struct matmul_problem *problem, struct error *error)
{
    cublasComputeType_t arithmetic =
        precision == PRECISION_TF32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    int32_t transposition = problem->geometry.transposes_right ? CUBLAS_OP_T : CUBLAS_OP_N;
    uint32_t epilogue = problem->epilogue;
    return CUBLAS_OK(cublasLtMatmulDescCreate(&call->operation, arithmetic, CUDA_R_32F), describing,
                     error) &&
           set_operation(call, CUBLASLT_MATMUL_DESC_TRANSA, &transposition, sizeof transposition,
                         error) &&
           set_operation(call, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue, sizeof epilogue, error) &&
           (!problem->bias || set_operation(call, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &problem->bias,
                                            sizeof problem->bias, error));
}

static struct matmul_strides strides_of(const struct matmul_problem *problem)
{
    size_t input_bytes = element_size_bytes(problem->input_type);
    size_t output_bytes = element_size_bytes(problem->output_type);
    return (struct matmul_strides){
        (size_t)(problem->geometry.row_count * problem->geometry.depth) * input_bytes,
        (size_t)(problem->geometry.depth * problem->geometry.column_count) * input_bytes,
        (size_t)(problem->geometry.row_count * problem->geometry.column_count) * output_bytes,
    };
}

/* The alignment that every matrix of the batch has. */
static uint32_t alignment_of(const struct matmul_problem *problem, size_t misalignment_bytes,
                             size_t stride_bytes)
{
    size_t bits = GEMM_ALIGNMENT_BYTES | misalignment_bytes;
    bits |= problem->geometry.batch > 1 ? stride_bytes : 0;
    return (uint32_t)(bits & -bits);
}

static bool set_preferences(cublasLtMatmulPreference_t preference,
                            const struct matmul_problem *problem, uint64_t workspace_bytes,
                            struct error *error)
{
    struct matmul_strides strides = strides_of(problem);
    const struct {
        cublasLtMatmulPreferenceAttributes_t name;
        uint32_t value;
    } settings[] = {
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES,
         alignment_of(problem, problem->right_misalignment_bytes, strides.right_bytes)},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
         alignment_of(problem, problem->left_misalignment_bytes, strides.left_bytes)},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
         alignment_of(problem, 0, strides.output_bytes)},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES,
         alignment_of(problem, 0, strides.output_bytes)},
        /* The other schemes add up the parts of a split product in the output's type. */
        {CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE},
    };
    bool ok = CUBLAS_OK(
        cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                             &workspace_bytes, sizeof workspace_bytes),
        describing, error);
    for (size_t i = 0; ok && i < COUNT_OF(settings); i++) {
        ok = CUBLAS_OK(cublasLtMatmulPreferenceSetAttribute(preference, settings[i].name,
                                                            &settings[i].value,
                                                            sizeof settings[i].value),
                       describing, error);
    }
    return ok;
}

/* cuBLASLt's algorithms for a problem, fastest first. */
struct candidates {
    cublasLtMatmulHeuristicResult_t results[MAX_CANDIDATES];
    int count;
};

static bool find_candidates(const struct matmul_call *call, const struct cuda_worker *worker,
                            const struct matmul_problem *problem, size_t workspace_bytes,
                            struct candidates *candidates, struct error *error)
{
    cublasLtMatmulPreference_t preference;
    if (!CUBLAS_OK(cublasLtMatmulPreferenceCreate(&preference), describing, error)) {
        return false;
    }
    candidates->count = 0;
    bool ok = set_preferences(preference, problem, workspace_bytes, error);
    if (ok) {
        cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
            worker->cublas, call->operation, call->right, call->left, call->output, call->output,
            preference, MAX_CANDIDATES, candidates->results, &candidates->count);
        ok = status == CUBLAS_STATUS_NOT_SUPPORTED ||
             CUBLAS_OK(status, "choose a kernel for a matrix product", error);
    }
    cublasLtMatmulPreferenceDestroy(preference);

    int usable_count = 0;
    for (int i = 0; ok && i < candidates->count; i++) {
        if (candidates->results[i].state == CUBLAS_STATUS_SUCCESS) {
            candidates->results[usable_count++] = candidates->results[i];
        }
    }
    candidates->count = usable_count;
    return ok;
}

/* Passes over an algorithm that can only add in place, as it would ignore a residual that is not
 * the output. */
static bool judge_algorithm(const cublasLtMatmulAlgo_t *algorithm,
                            const struct matmul_problem *problem, int32_t *id, bool *is_allowed,
                            struct error *error)
{
    const char *action = "examine a kernel for a matrix product";
    int32_t writes_elsewhere = 0;
    size_t size_bytes;
    bool ok = CUBLAS_OK(cublasLtMatmulAlgoConfigGetAttribute(algorithm, CUBLASLT_ALGO_CONFIG_ID, id,
                                                             sizeof *id, &size_bytes),
                        action, error) &&
              CUBLAS_OK(cublasLtMatmulAlgoCapGetAttribute(
                            algorithm, CUBLASLT_ALGO_CAP_OUT_OF_PLACE_RESULT_SUPPORT,
                            &writes_elsewhere, sizeof writes_elsewhere, &size_bytes),
                        action, error);
    *is_allowed = ok && (writes_elsewhere || !problem->has_residual) &&
                  !engine_is_excluded(&problem->algorithms, *id);
    return ok;
}

static bool choose_algorithm(struct matmul_call *call, const struct cuda_worker *worker,
                             const struct matmul_problem *problem, size_t limit_bytes,
                             struct error *error)
{
    const size_t offered_bytes[] = {MIN(limit_bytes, USEFUL_WORKSPACE_BYTES), PTRDIFF_MAX};
    size_t least_bytes = SIZE_MAX;
    int passed_over_count = 0;
    for (size_t offer = 0; offer < COUNT_OF(offered_bytes) && passed_over_count == 0; offer++) {
        struct candidates found;
        if (!find_candidates(call, worker, problem, offered_bytes[offer], &found, error)) {
            return false;
        }
        for (int i = 0; i < found.count; i++) {
            const cublasLtMatmulHeuristicResult_t *result = &found.results[i];
            bool is_allowed;
            if (!judge_algorithm(&result->algo, problem, &call->algorithm_id, &is_allowed, error)) {
                return false;
            }
            bool fits = is_allowed && result->workspaceSize <= limit_bytes;
            if (fits && passed_over_count++ == problem->algorithms.rank) {
                call->algorithm = result->algo;
                call->workspace_bytes = result->workspaceSize;
                return true;
            }
            least_bytes = MIN(least_bytes, is_allowed && !fits ? result->workspaceSize : SIZE_MAX);
        }
    }
    return least_bytes == SIZE_MAX ? FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                                          "cuBLASLt has no kernel for this matrix product")
                                   : FAIL_FOR_WORKSPACE(error, least_bytes, limit_bytes);
}

static bool prepare_call(struct matmul_call *call, const struct cuda_worker *worker,
                         struct matmul_problem problem, int64_t batch_count, size_t limit_bytes,
                         struct error *error)
{
    problem.geometry.batch = batch_count;
    return create_layouts(call, &problem, error) &&
           create_operation(call, worker->device->base.precision, &problem, error) &&
           choose_algorithm(call, worker, &problem, limit_bytes, error);
}

bool matmul_prepare(struct matmul *matmul, const struct cuda_worker *worker,
                    const struct matmul_problem *problem, size_t workspace_limit_bytes,
                    struct error *error)
{
    if (problem->geometry.row_count > INT32_MAX || problem->geometry.column_count > INT32_MAX ||
        problem->geometry.depth > INT32_MAX) {
        return FAIL(error, ERROR_TOO_LARGE, "a matrix product has a side of 2^31 or more");
    }
    matmul->full_count = (problem->geometry.batch - 1) / FULL_BATCH_COUNT;
    matmul->strides = strides_of(problem);
    int64_t last_count = problem->geometry.batch - matmul->full_count * FULL_BATCH_COUNT;
    if ((matmul->full_count > 0 && !prepare_call(&matmul->full, worker, *problem, FULL_BATCH_COUNT,
                                                 workspace_limit_bytes, error)) ||
        !prepare_call(&matmul->last, worker, *problem, last_count, workspace_limit_bytes, error)) {
        matmul_release(matmul);
        return false;
    }
    matmul->workspace_bytes = MAX(matmul->full.workspace_bytes, matmul->last.workspace_bytes);
    return true;
}

bool matmul_enqueue(const struct matmul *matmul, const struct cuda_worker *worker,
                    struct matmul_operands operands, struct error *error)
{
    const float gemm_scale = 1;
    const float residual_scale = operands.residual ? 1 : 0;
    const char *residuals = operands.residual ? operands.residual : operands.output;
    for (int64_t i = 0; i <= matmul->full_count; i++) {
        const struct matmul_call *call = i < matmul->full_count ? &matmul->full : &matmul->last;
        size_t done_count = (size_t)i * FULL_BATCH_COUNT;
        const void *left = (const char *)operands.left + done_count * matmul->strides.left_bytes;
        const void *right = (const char *)operands.right + done_count * matmul->strides.right_bytes;
        const void *residual = residuals + done_count * matmul->strides.output_bytes;
        void *output = (char *)operands.output + done_count * matmul->strides.output_bytes;
        if (!CUBLAS_OK(cublasLtMatmul(worker->cublas, call->operation, &gemm_scale, right,
                                      call->right, left, call->left, &residual_scale, residual,
                                      call->output, output, call->output, &call->algorithm,
                                      call->workspace_bytes ? operands.workspace : NULL,
                                      call->workspace_bytes, worker->stream),
                       "run a matrix product", error)) {
            return false;
        }
    }
    return true;
}

static void release_call(const struct matmul_call *call)
{
    const cublasLtMatrixLayout_t layouts[] = {call->left, call->right, call->output};
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        if (layouts[i]) {
            cublasLtMatrixLayoutDestroy(layouts[i]);
        }
    }
    if (call->operation) {
        cublasLtMatmulDescDestroy(call->operation);
    }
}

void matmul_release(struct matmul *matmul)
{
    release_call(&matmul->full);
    release_call(&matmul->last);
    *matmul = (struct matmul){0};
}
