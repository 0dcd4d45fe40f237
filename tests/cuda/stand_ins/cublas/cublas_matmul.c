/* cuBLASLt's handles, heuristics and GEMMs. The algorithms on offer are the most demanding
 * that the preferences allow, and the first of them can write only over its residual. */
#include "tests/cuda/stand_ins/cublas/cublas_call.h"
#include "tests/cuda/stand_ins/runtime/device.h"
#include "tests/cuda/stand_ins/runtime/handle.h"
#include "tests/cuda/stand_ins/runtime/memory.h"

#include <stdlib.h>
#include <string.h>

DECLARE_WRAPPED(cublasLtCreate);
DECLARE_WRAPPED(cublasLtDestroy);
DECLARE_WRAPPED(cublasLtMatmulAlgoGetHeuristic);
DECLARE_WRAPPED(cublasLtMatmulAlgoConfigGetAttribute);
DECLARE_WRAPPED(cublasLtMatmulAlgoCapGetAttribute);
DECLARE_WRAPPED(cublasLtMatmul);

enum {
    WIDEST_ACCESS_BYTES = 16,
    ALGORITHM_COUNT = 4,
    FIRST_ALGORITHM_ID = 21,
};

/* What a cublasLtMatmulAlgo_t holds. */
struct algorithm {
    uint64_t problem_hash;
    uint64_t workspace_bytes;
    uint32_t alignments_bytes[LT_OPERAND_COUNT];
    uint32_t bias_alignment_bytes;
    int32_t id;
};
_Static_assert(sizeof(struct algorithm) <= sizeof(cublasLtMatmulAlgo_t), "it must fit");

static const char *const operand_names[LT_OPERAND_COUNT] = {"A", "B", "C", "D"};

cublasStatus_t wrapped_cublasLtCreate(cublasLtHandle_t *handle)
{
    if (count_call_and_fail("cublasLtCreate")) {
        return CUBLAS_STATUS_ALLOC_FAILED;
    }
    *handle = create_library_handle(RESOURCE_CUBLAS_HANDLE);
    return *handle ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_INITIALIZED;
}

cublasStatus_t wrapped_cublasLtDestroy(cublasLtHandle_t handle)
{
    bool fails = count_call_and_fail("cublasLtDestroy");
    if (!destroy_library_handle(RESOURCE_CUBLAS_HANDLE, handle)) {
        return CUBLAS_STATUS_NOT_INITIALIZED;
    }
    return fails ? CUBLAS_STATUS_INTERNAL_ERROR : CUBLAS_STATUS_SUCCESS;
}

static bool is_on_offer(const struct lt_problem *problem)
{
    struct stand_in_settings settings = stand_in_settings();
    if (problem->matrices[LT_A].type == CUDA_R_16BF && settings.compute_capability < 80) {
        return false;
    }
    return problem->epilogue == CUBLASLT_EPILOGUE_DEFAULT || !settings.refuses_fused_epilogues;
}

static bool read_preference(cublasLtMatmulPreference_t preference,
                            cublasLtMatmulPreferenceAttributes_t attribute, void *value,
                            size_t size_bytes)
{
    return REQUIRE(cublasLtMatmulPreferenceGetAttribute(preference, attribute, value, size_bytes,
                                                        &(size_t){0}) == CUBLAS_STATUS_SUCCESS,
                   "cannot read preference %d", attribute);
}

static bool read_alignments(cublasLtMatmulPreference_t preference, const void *bias,
                            struct algorithm *algorithm)
{
    for (int i = 0; i < LT_OPERAND_COUNT; i++) {
        uint32_t *bytes = &algorithm->alignments_bytes[i];
        if (!read_preference(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + i, bytes,
                             sizeof *bytes) ||
            !REQUIRE(*bytes > 0 && (*bytes & (*bytes - 1)) == 0,
                     "the alignment of %s is not a power of two", operand_names[i])) {
            return false;
        }
    }
    /* The library learns the bias's alignment from the pointer that is set at the time. */
    algorithm->bias_alignment_bytes = WIDEST_ACCESS_BYTES;
    while ((uintptr_t)bias % algorithm->bias_alignment_bytes != 0) {
        algorithm->bias_alignment_bytes /= 2;
    }
    return true;
}

/* The library has two ways to offer nothing, and callers must take both: NOT_SUPPORTED, and success
 * with no results. */
static cublasStatus_t choose_algorithm(cublasLtMatmulDesc_t operation,
                                       const cublasLtMatrixLayout_t *layouts,
                                       cublasLtMatmulPreference_t preference, int requested_count,
                                       cublasLtMatmulHeuristicResult_t *results, int *result_count)
{
    HOLD_STATE_LOCK();
    if (device_health(current_stand_in_device()) != cudaSuccess ||
        forbid_during_capture("choosing an algorithm") != cudaSuccess) {
        return CUBLAS_STATUS_INTERNAL_ERROR;
    }
    struct lt_gemm gemm = {0};
    cublasStatus_t status = read_lt_descriptors(operation, layouts, &gemm);
    if (status != CUBLAS_STATUS_SUCCESS) {
        return status;
    }
    struct algorithm algorithm = {.problem_hash = hash_of_bytes(&gemm.problem, sizeof gemm.problem),
                                  .workspace_bytes = stand_in_settings().matmul_workspace_bytes};
    uint64_t limit_bytes = 0;
    if (!resource_require(RESOURCE_MATMUL_PREFERENCE, preference) ||
        !read_preference(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &limit_bytes,
                         sizeof limit_bytes) ||
        !read_alignments(preference, gemm.bias, &algorithm)) {
        return CUBLAS_STATUS_INVALID_VALUE;
    }
    *result_count = 0;
    if (!is_on_offer(&gemm.problem)) {
        return CUBLAS_STATUS_NOT_SUPPORTED;
    }
    while (algorithm.workspace_bytes <= limit_bytes && *result_count < requested_count &&
           *result_count < ALGORITHM_COUNT) {
        algorithm.id = FIRST_ALGORITHM_ID + *result_count;
        cublasLtMatmulHeuristicResult_t *result = &results[(*result_count)++];
        *result = (cublasLtMatmulHeuristicResult_t){.workspaceSize = algorithm.workspace_bytes,
                                                    .wavesCount = 1};
        memcpy(&result->algo, &algorithm, sizeof algorithm);
    }
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t wrapped_cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, cublasLtMatrixLayout_t a_layout,
    cublasLtMatrixLayout_t b_layout, cublasLtMatrixLayout_t c_layout,
    cublasLtMatrixLayout_t d_layout, cublasLtMatmulPreference_t preference, int requested_count,
    cublasLtMatmulHeuristicResult_t results[], int *result_count)
{
    if (count_call_and_fail("cublasLtMatmulAlgoGetHeuristic")) {
        return CUBLAS_STATUS_INTERNAL_ERROR;
    }
    if (!REQUIRE(requested_count > 0, "no algorithm was asked for")) {
        return CUBLAS_STATUS_INVALID_VALUE;
    }
    struct library_handle *claimed = claim_library_handle(RESOURCE_CUBLAS_HANDLE, handle);
    if (!claimed) {
        return CUBLAS_STATUS_NOT_INITIALIZED;
    }
    const cublasLtMatrixLayout_t layouts[] = {a_layout, b_layout, c_layout, d_layout};
    cublasStatus_t status =
        choose_algorithm(operation, layouts, preference, requested_count, results, result_count);
    unclaim_library_handle(claimed);
    return status;
}

static int32_t id_of(const cublasLtMatmulAlgo_t *opaque)
{
    struct algorithm algorithm;
    memcpy(&algorithm, opaque, sizeof algorithm);
    return algorithm.id;
}

static cublasStatus_t give_attribute(bool is_modelled, int32_t value, void *buffer,
                                     size_t size_bytes, size_t *written_bytes)
{
    if (!REQUIRE(is_modelled && size_bytes == sizeof value, "that attribute is not modelled")) {
        return CUBLAS_STATUS_INVALID_VALUE;
    }
    memcpy(buffer, &value, sizeof value);
    *written_bytes = sizeof value;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t
wrapped_cublasLtMatmulAlgoConfigGetAttribute(const cublasLtMatmulAlgo_t *algorithm,
                                             cublasLtMatmulAlgoConfigAttributes_t attribute,
                                             void *buffer, size_t size_bytes, size_t *written_bytes)
{
    return give_attribute(attribute == CUBLASLT_ALGO_CONFIG_ID, id_of(algorithm), buffer,
                          size_bytes, written_bytes);
}

cublasStatus_t
wrapped_cublasLtMatmulAlgoCapGetAttribute(const cublasLtMatmulAlgo_t *algorithm,
                                          cublasLtMatmulAlgoCapAttributes_t attribute, void *buffer,
                                          size_t size_bytes, size_t *written_bytes)
{
    return give_attribute(attribute == CUBLASLT_ALGO_CAP_OUT_OF_PLACE_RESULT_SUPPORT,
                          id_of(algorithm) != FIRST_ALGORITHM_ID, buffer, size_bytes,
                          written_bytes);
}

/* The arguments of cublasLtMatmul. */
struct matmul_call {
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t layouts[LT_OPERAND_COUNT];
    const float *alpha;
    const float *beta;
    const cublasLtMatmulAlgo_t *algorithm;
    size_t workspace_bytes;
    cudaStream_t stream;
};

static bool check_input(struct work *work, const char *role, const void *pointer, size_t size_bytes,
                        size_t alignment_bytes, bool may_be_output)
{
    const struct lt_gemm *gemm = work->state;
    size_t output_bytes = lt_matrix_extent_bytes(&gemm->problem.matrices[LT_D]);
    return work_needs_range(work, current_stand_in_device(), role, pointer, size_bytes) &&
           require_alignment(role, pointer, alignment_bytes) &&
           REQUIRE(may_be_output || !byte_ranges_overlap(pointer, size_bytes, gemm->pointers[LT_D],
                                                         output_bytes),
                   "%s overlaps D", role);
}

static bool check_operands(struct work *work, const struct algorithm *algorithm)
{
    const struct lt_gemm *gemm = work->state;
    const struct lt_matrix *matrices = gemm->problem.matrices;
    bool is_in_place = gemm->pointers[LT_C] == gemm->pointers[LT_D] &&
                       memcmp(&matrices[LT_C], &matrices[LT_D], sizeof *matrices) == 0;
    if (!REQUIRE(is_in_place || gemm->beta == 0 || algorithm->id != FIRST_ALGORITHM_ID,
                 "the algorithm needs C and D to be the same")) {
        return false;
    }
    for (int i = 0; i < LT_OPERAND_COUNT; i++) {
        if (i == LT_C && gemm->beta == 0) {
            continue;
        }
        const char *name = operand_names[i];
        const void *pointer = gemm->pointers[i];
        size_t size_bytes = lt_matrix_extent_bytes(&matrices[i]);
        if (!check_input(work, name, pointer, size_bytes, algorithm->alignments_bytes[i],
                         i == LT_D || (i == LT_C && is_in_place)) ||
            !require_alignment(name, pointer, number_size_bytes(lt_matrix_format(&matrices[i]))) ||
            !REQUIRE(algorithm->workspace_bytes == 0 ||
                         !byte_ranges_overlap(pointer, size_bytes, gemm->workspace,
                                              algorithm->workspace_bytes),
                     "%s overlaps the workspace", name)) {
            return false;
        }
    }
    size_t bias_bytes = matrices[LT_D].rows * number_size_bytes(lt_matrix_format(&matrices[LT_D]));
    return !(gemm->problem.epilogue & CUBLASLT_EPILOGUE_BIAS) ||
           check_input(work, "the bias", gemm->bias, bias_bytes, algorithm->bias_alignment_bytes,
                       false);
}

static bool check_workspace(struct work *work, size_t given_bytes)
{
    const struct lt_gemm *gemm = work->state;
    if (!REQUIRE(given_bytes >= gemm->used_workspace_bytes,
                 "the workspace has %zu bytes, and the algorithm needs %zu", given_bytes,
                 gemm->used_workspace_bytes)) {
        return false;
    }
    return given_bytes == 0 ||
           (work_needs_range(work, current_stand_in_device(), "the workspace", gemm->workspace,
                             given_bytes) &&
            require_alignment("the workspace", gemm->workspace, DEVICE_ALIGNMENT_BYTES));
}

static bool is_host_scalar(const float *scalar)
{
    return scalar && !is_device_address(scalar);
}

/* False if a planted fault refuses it. */
static bool describe_work(struct work *work, int32_t algorithm_id)
{
    const struct lt_gemm *gemm = work->state;
    const struct lt_problem *problem = &gemm->problem;
    const struct lt_matrix *a = &problem->matrices[LT_A];
    const struct lt_matrix *d = &problem->matrices[LT_D];
    work->multiplication_count =
        (double)(a->rows * a->columns) * (double)d->columns * d->batch_count;
    work->uses_tensor_cores = a->type != CUDA_R_32F || problem->compute_type != CUBLAS_COMPUTE_32F;
    work->is_split = a->type == CUDA_R_16BF && d->type == CUDA_R_32F;

    struct stand_in_settings settings = stand_in_settings();
    work->is_by_fastest_engine = settings.fastest_engine_rank > 0 &&
                                 algorithm_id == FIRST_ALGORITHM_ID + settings.fastest_engine_rank;
    enum fault_site site = settings.fault_site;
    bool is_fused = problem->epilogue != CUBLASLT_EPILOGUE_DEFAULT || gemm->beta != 0;
    if (site == FAULT_IN_EVERY_MATMUL || (site == FAULT_IN_FUSED_MATMUL && is_fused) ||
        (site == FAULT_IN_SPLIT_MATMUL && work->is_split) ||
        (site == FAULT_IN_FIRST_ALGORITHM && algorithm_id == FIRST_ALGORITHM_ID)) {
        work->spoilage = (struct spoilage){(void *)gemm->pointers[LT_D], lt_matrix_format(d),
                                           d->rows, d->rows * d->columns * d->batch_count, NULL};
    }
    return !work->spoilage.output || settings.fault_kind != FAULT_REFUSES_RUN;
}

static cublasStatus_t prepare_gemm(const struct matmul_call *call, struct work *work)
{
    struct lt_gemm *gemm = work->state;
    if (device_health(current_stand_in_device()) != cudaSuccess ||
        check_stream(call->stream) != cudaSuccess ||
        !require_current_device(&call->stream->resource)) {
        return CUBLAS_STATUS_EXECUTION_FAILED;
    }
    cublasStatus_t status = read_lt_descriptors(call->operation, call->layouts, gemm);
    if (status != CUBLAS_STATUS_SUCCESS) {
        return status;
    }
    if (!REQUIRE(is_host_scalar(call->alpha) && is_host_scalar(call->beta),
                 "alpha and beta must be in host memory") ||
        !REQUIRE(call->algorithm, "a product without an algorithm is not modelled")) {
        return CUBLAS_STATUS_INVALID_VALUE;
    }
    struct algorithm algorithm;
    memcpy(&algorithm, call->algorithm, sizeof algorithm);
    if (!REQUIRE(algorithm.problem_hash == hash_of_bytes(&gemm->problem, sizeof gemm->problem),
                 "the algorithm was chosen for other descriptors")) {
        return CUBLAS_STATUS_NOT_SUPPORTED;
    }
    gemm->alpha = *call->alpha;
    gemm->beta = *call->beta;
    gemm->used_workspace_bytes = algorithm.workspace_bytes;
    bool is_valid =
        check_workspace(work, call->workspace_bytes) && check_operands(work, &algorithm);
    if (!is_valid) {
        return CUBLAS_STATUS_INVALID_VALUE;
    }
    return describe_work(work, algorithm.id) ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED;
}

static cublasStatus_t enqueue_gemm(const struct matmul_call *call, const struct lt_gemm *gemm,
                                   bool fails)
{
    HOLD_STATE_LOCK();
    struct work *work = work_create((struct work){.kind = WORK_MATMUL,
                                                  .name = "a matrix product",
                                                  .state = must_duplicate(gemm, sizeof *gemm),
                                                  .run = compute_lt_gemm,
                                                  .destroy = free});
    cublasStatus_t status = fails ? CUBLAS_STATUS_EXECUTION_FAILED : prepare_gemm(call, work);
    if (status != CUBLAS_STATUS_SUCCESS) {
        enqueue_work(call->stream, work, cudaErrorInvalidValue);
        return status;
    }
    bool is_enqueued = enqueue_work(call->stream, work, cudaSuccess) == cudaSuccess;
    return is_enqueued ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

cublasStatus_t wrapped_cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                                      const void *alpha, const void *a,
                                      cublasLtMatrixLayout_t a_layout, const void *b,
                                      cublasLtMatrixLayout_t b_layout, const void *beta,
                                      const void *c, cublasLtMatrixLayout_t c_layout, void *d,
                                      cublasLtMatrixLayout_t d_layout,
                                      const cublasLtMatmulAlgo_t *algorithm, void *workspace,
                                      size_t workspace_bytes, cudaStream_t stream)
{
    bool fails = count_call_and_fail("cublasLtMatmul");
    struct library_handle *claimed = claim_library_handle(RESOURCE_CUBLAS_HANDLE, handle);
    if (!claimed) {
        return CUBLAS_STATUS_NOT_INITIALIZED;
    }
    struct matmul_call call = {.operation = operation,
                               .layouts = {a_layout, b_layout, c_layout, d_layout},
                               .alpha = alpha,
                               .beta = beta,
                               .algorithm = algorithm,
                               .workspace_bytes = workspace_bytes,
                               .stream = stream};
    struct lt_gemm gemm = {.pointers = {a, b, c, d}, .workspace = workspace};
    cublasStatus_t status = enqueue_gemm(&call, &gemm, fails);
    unclaim_library_handle(claimed);
    return status;
}
