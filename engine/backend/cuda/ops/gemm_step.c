#include "engine/backend/cuda/ops/gemm_step.h"

#include "engine/backend/cuda/ops/cublas_gemm.h"
#include "engine/backend/cuda/ops/own_kernels.h"
#include "engine/backend/step_geometry.h"

struct gemm {
    struct matmul matmul;
    struct activation activation_apart;
    size_t split_input_bytes; /* at the start of the scratch */
};

/* The library's epilogue for the step's activation, or CUBLASLT_EPILOGUE_DEFAULT. */
static cublasLtEpilogue_t activation_epilogue(const struct step *step, enum element_type type)
{
    /* Whether the library activates before or after adding a residual is not documented. */
    if (step_has_input(step, GEMM_RESIDUAL)) {
        return CUBLASLT_EPILOGUE_DEFAULT;
    }
    switch (step->args.gemm.activation.kind) {
    case ACTIVATION_RELU:
        return CUBLASLT_EPILOGUE_RELU;
    case ACTIVATION_GELU:
    case ACTIVATION_GELU_TANH:
        /* cuBLASLt's GELU is a fast tanh form. It is within 5e-4 of both of PyTorch's, which 16
         * bits round away. */
        return type == ELEMENT_FP32 ? CUBLASLT_EPILOGUE_DEFAULT : CUBLASLT_EPILOGUE_GELU;
    default:
        return CUBLASLT_EPILOGUE_DEFAULT;
    }
}

static cublasLtEpilogue_t with_bias(cublasLtEpilogue_t activation)
{
    switch (activation) {
    case CUBLASLT_EPILOGUE_RELU:
        return CUBLASLT_EPILOGUE_RELU_BIAS;
    case CUBLASLT_EPILOGUE_GELU:
        return CUBLASLT_EPILOGUE_GELU_BIAS;
    default:
        return CUBLASLT_EPILOGUE_BIAS;
    }
}

static bool gemm_offers(const struct cuda_device *device, const struct placed_step *placed,
                        const struct recipe *recipe)
{
    const struct step *step = placed->step;
    if (step->op == OP_MATMUL) {
        return recipe->tier == TIER_UNFUSED && !recipe->is_split;
    }
    struct matmul_geometry geometry = step_matmul_geometry(step);
    bool fuses_activation =
        activation_epilogue(step, device_element_type(device)) != CUBLASLT_EPILOGUE_DEFAULT;
    bool needs_epilogue = step->args.gemm.activation.kind != ACTIVATION_NONE && !fuses_activation;
    /* For a small head, Brine's own kernel is quicker than the library's GEMM and a second launch.
     */
    if (step_is_small_head(step) && (needs_epilogue || element_type_of(step->output.tensor.dtype) !=
                                                           device_element_type(device))) {
        return false;
    }
    if (recipe->is_split &&
        (geometry.depth % SPLIT_DEPTH_MULTIPLE != 0 || geometry.row_count <= DIRECT_MATMUL_ROWS)) {
        return false;
    }
    return recipe->tier == TIER_UNFUSED || fuses_activation || step_has_input(step, GEMM_BIAS) ||
           step_has_input(step, GEMM_RESIDUAL);
}

static bool gemm_prepare(struct implementation *implementation, const struct cuda_worker *worker,
                         const struct placed_step *placed, struct error *error)
{
    struct gemm *gemm = implementation->state;
    const struct step *step = placed->step;
    struct matmul_problem problem = {
        .geometry = step_matmul_geometry(step),
        .left_misalignment_bytes = address_misalignment_bytes(&placed->inputs[GEMM_X]),
        .right_misalignment_bytes = address_misalignment_bytes(&placed->inputs[GEMM_WEIGHT]),
        .input_type = device_element_type(worker->device),
        .output_type = device_element_type(worker->device),
        .epilogue = CUBLASLT_EPILOGUE_DEFAULT,
        .algorithms = implementation->recipe.engines,
    };
    if (step->op == OP_LINEAR) {
        gemm->activation_apart = step->args.gemm.activation;
    }
    if (implementation->recipe.tier == TIER_FUSED) {
        cublasLtEpilogue_t activation = activation_epilogue(step, problem.output_type);
        problem.has_residual = step_has_input(step, GEMM_RESIDUAL);
        problem.bias = placed->inputs[GEMM_BIAS].constant;
        problem.epilogue = problem.bias ? with_bias(activation) : activation;
        if (activation != CUBLASLT_EPILOGUE_DEFAULT) {
            gemm->activation_apart.kind = ACTIVATION_NONE;
        }
    }
    if (implementation->recipe.is_split) {
        implementation->weight_form = WEIGHT_SPLIT_BF16;
        problem.input_type = ELEMENT_BF16;
        problem.geometry.depth *= SPLIT_TERM_COUNT;
        gemm->split_input_bytes =
            device_aligned_bytes((size_t)(problem.geometry.row_count * problem.geometry.depth) *
                                 element_size_bytes(ELEMENT_BF16));
    }
    size_t limit_bytes = worker->device->options.workspace_limit_bytes;
    if (gemm->split_input_bytes > limit_bytes) {
        return FAIL_FOR_WORKSPACE(error, gemm->split_input_bytes, limit_bytes);
    }
    if (!matmul_prepare(&gemm->matmul, worker, &problem, limit_bytes - gemm->split_input_bytes,
                        error)) {
        return false;
    }
    implementation->engine = gemm->matmul.last.algorithm_id;
    implementation->scratch_bytes = gemm->split_input_bytes + gemm->matmul.workspace_bytes;
    return true;
}

static bool gemm_enqueue(const struct implementation *implementation, const struct step_call *call,
                         struct error *error)
{
    const struct gemm *gemm = implementation->state;
    struct matmul_geometry geometry = step_matmul_geometry(call->step);
    bool is_fused = implementation->recipe.tier == TIER_FUSED;
    bool is_split = implementation->recipe.is_split;
    struct matmul_operands operands = {
        .left = is_split ? call->scratch : call->inputs[GEMM_X],
        .right = call->inputs[GEMM_WEIGHT],
        .residual = is_fused ? call->inputs[GEMM_RESIDUAL] : NULL,
        .output = call->output,
        .workspace = (char *)call->scratch + gemm->split_input_bytes,
    };
    struct launch in_bf16 = {call->launch.stream, ELEMENT_BF16};
    return (!is_split || LAUNCH_OK(launch_split(in_bf16, call->inputs[GEMM_X], call->scratch,
                                                geometry.row_count, geometry.depth, false),
                                   "split", error)) &&
           matmul_enqueue(&gemm->matmul, call->worker, operands, error) &&
           enqueue_rest_of_gemm(call, is_fused, gemm->activation_apart, error);
}

static void gemm_release(void *state)
{
    matmul_release(&((struct gemm *)state)->matmul);
}

const struct step_kind gemm_kind = {
    .engine_noun = "cuBLASLt algorithm",
    .state_bytes = sizeof(struct gemm),
    .is_timed = true,
    .offers = gemm_offers,
    .prepare = gemm_prepare,
    .enqueue = gemm_enqueue,
    .release = gemm_release,
};
