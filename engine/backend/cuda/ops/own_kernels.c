#include "engine/backend/cuda/ops/own_kernels.h"

#include "engine/backend/cuda/device/constants.h"
#include "engine/backend/cuda/ops/attention_step.h"
#include "engine/backend/cuda/ops/convolution_step.h"
#include "engine/backend/cuda/ops/gemm_step.h"
#include "engine/backend/step_geometry.h"

static int64_t output_count(const struct step *step)
{
    return shape_element_count(&step->output.tensor.shape);
}

static bool is_working_float(enum dtype dtype)
{
    return dtype == DTYPE_FP32 || dtype == DTYPE_FP16 || dtype == DTYPE_BF16;
}

static bool enqueue_copy(const struct step_call *call, struct error *error)
{
    const struct operand *input = &call->step->inputs[0];
    enum dtype from = input->tensor.dtype;
    enum dtype to = call->step->output.tensor.dtype;
    if (input->place == OPERAND_CONSTANT) {
        from = stored_dtype(call->worker->device, from);
    }
    struct elementwise_geometry geometry = step_elementwise_geometry(call->step);
    if (is_working_float(from) && is_working_float(to)) {
        struct launch launch = {call->launch.stream, element_type_of(to)};
        return LAUNCH_OK(
            launch_copy(launch, &geometry, element_type_of(from), call->inputs[0], call->output),
            "copy", error);
    }
    if (from != to) {
        return FAIL(error, ERROR_UNSUPPORTED_OPERATION, "a GPU does not convert %s to %s",
                    dtype_name(from), dtype_name(to));
    }
    return LAUNCH_OK(launch_move(call->launch.stream, &geometry, (int)dtype_size_bytes(to),
                                 call->inputs[0], call->output),
                     "move", error);
}

static bool enqueue_activation(const struct step_call *call, struct error *error)
{
    return LAUNCH_OK(launch_epilogue(call->launch, call->step->args.activation, call->inputs[0],
                                     NULL, NULL, call->output, 1, output_count(call->step)),
                     "epilogue", error);
}

static bool enqueue_take(const struct step_call *call, struct error *error)
{
    struct indexed_geometry geometry = step_indexed_geometry(call->step);
    return LAUNCH_OK(launch_take(call->launch.stream, &geometry, call->inputs[INDEXED_SOURCE],
                                 call->inputs[INDEXED_INDICES], call->output, call->has_bad_value),
                     "take", error);
}

/* Terms added one at a time to a 16-bit sum would soon be lost, so such sums are kept in FP32. */
static size_t put_scratch_bytes(const struct step *step)
{
    enum dtype dtype = step->output.tensor.dtype;
    bool widens = step->args.indexed.accumulates && (dtype == DTYPE_FP16 || dtype == DTYPE_BF16);
    return widens ? (size_t)output_count(step) * sizeof(float) : 0;
}

static bool enqueue_put(const struct step_call *call, struct error *error)
{
    const struct step *step = call->step;
    struct indexed_geometry geometry = step_indexed_geometry(step);
    struct launch launch = call->launch;
    const void *source = call->inputs[INDEXED_SOURCE];
    const int64_t *indices = call->inputs[INDEXED_INDICES];
    if (!step->args.indexed.accumulates) {
        return LAUNCH_OK(launch_put(launch.stream, &geometry, source, indices, call->output,
                                    call->has_bad_value),
                         "put", error);
    }
    bool widens = put_scratch_bytes(step) > 0;
    void *sums = widens ? call->scratch : call->output;
    struct launch in_fp32 = {launch.stream, ELEMENT_FP32};
    struct elementwise_geometry whole = {1, {{output_count(step), 1, {1}}}};
    return (!widens || LAUNCH_OK(launch_copy(in_fp32, &whole, launch.type, call->output, sums),
                                 "copy", error)) &&
           LAUNCH_OK(launch_put_sums(launch, &geometry, source, indices, sums, call->has_bad_value),
                     "put_sums", error) &&
           (!widens || LAUNCH_OK(launch_copy(launch, &whole, ELEMENT_FP32, sums, call->output),
                                 "copy", error));
}

static int64_t sorted_count(const struct step *step)
{
    const struct shape *shape = &step->output.tensor.shape;
    return shape->dims[shape->rank - 1];
}

static size_t sort_step_scratch_bytes(const struct step *step)
{
    struct axis_geometry geometry = step_axis_geometry(step);
    return sort_scratch_bytes(&geometry, sorted_count(step));
}

static bool enqueue_sort(const struct step_call *call, struct error *error)
{
    struct axis_geometry geometry = step_axis_geometry(call->step);
    return LAUNCH_OK(launch_sort(call->launch, &geometry, call->step->args.is_descending,
                                 call->inputs[0], call->output, sorted_count(call->step),
                                 call->scratch),
                     "sort", error);
}

static size_t reduce_step_scratch_bytes(const struct step *step)
{
    struct axis_geometry geometry = step_axis_geometry(step);
    return reduce_scratch_bytes(&geometry);
}

/* The planner keeps some inputs and outputs of reductions in FP32, whatever the precision. */
static bool enqueue_reduce(const struct step_call *call, struct error *error)
{
    const struct step *step = call->step;
    struct axis_geometry geometry = step_axis_geometry(step);
    struct launch launch = call->launch;
    if (step->inputs[0].place == OPERAND_ARENA && step->inputs[0].tensor.dtype == DTYPE_FP32) {
        launch.type = ELEMENT_FP32;
    }
    return LAUNCH_OK(launch_reduce(launch, &geometry, step->args.reduce.kind, call->inputs[0],
                                   call->output, step->output.tensor.dtype == DTYPE_FP32,
                                   call->scratch),
                     "reduce", error);
}

static bool enqueue_scan(const struct step_call *call, struct error *error)
{
    struct axis_geometry geometry = step_axis_geometry(call->step);
    return LAUNCH_OK(launch_scan(call->launch, &geometry, call->step->args.reduce.kind,
                                 call->inputs[0], call->output),
                     "scan", error);
}

static bool enqueue_pool(const struct step_call *call, struct error *error)
{
    struct pool_geometry geometry = step_pool_geometry(call->step);
    return LAUNCH_OK(launch_pool(call->launch, &geometry, call->inputs[0], call->output), "pool",
                     error);
}

static bool enqueue_pool_rows(const struct step_call *call, struct error *error)
{
    struct pooled_rows rows = step_pooled_rows(call->step, call->inputs);
    return LAUNCH_OK(launch_pool_rows(call->launch, &rows, call->inputs[POOLED_X], call->output),
                     "pool_rows", error);
}

static bool enqueue_pad(const struct step_call *call, struct error *error)
{
    struct spatial_geometry geometry = step_spatial_geometry(call->step);
    return LAUNCH_OK(launch_pad(call->launch, &geometry, call->step->args.pad.mode, call->inputs[0],
                                call->output),
                     "pad", error);
}

static bool enqueue_norm(const struct step_call *call, struct error *error)
{
    const void *const *inputs = call->inputs;
    int64_t width = step_row_width(call->step);
    return LAUNCH_OK(launch_layer_norm(call->launch, inputs[NORM_X], inputs[NORM_RESIDUAL],
                                       inputs[NORM_WEIGHT], inputs[NORM_BIAS], call->output,
                                       output_count(call->step) / width, width,
                                       (float)call->step->args.epsilon),
                     op_info(call->step->op)->name, error);
}

static bool enqueue_softmax(const struct step_call *call, struct error *error)
{
    int64_t width = step_row_width(call->step);
    return LAUNCH_OK(launch_softmax(call->launch, call->inputs[0], call->output,
                                    output_count(call->step) / width, width,
                                    call->step->args.softmax.kind),
                     "softmax", error);
}

static bool enqueue_gemm(const struct step_call *call, struct error *error)
{
    const struct step *step = call->step;
    const struct gemm_tensors tensors = {call->inputs[GEMM_X], call->inputs[GEMM_WEIGHT],
                                         call->inputs[GEMM_BIAS], call->inputs[GEMM_RESIDUAL],
                                         call->output};
    struct activation activation = {.kind = ACTIVATION_NONE};
    if (step->op != OP_MATMUL) {
        activation = step->args.gemm.activation;
    }
    if (step->op == OP_CONVOLUTION) {
        struct spatial_geometry space = step_spatial_geometry(step);
        return LAUNCH_OK(launch_direct_convolution(call->launch, &space,
                                                   step->output.tensor.shape.dims[1],
                                                   step->args.gemm.groups, &tensors, activation),
                         "direct_convolution", error);
    }
    struct matmul_geometry geometry = step_matmul_geometry(step);
    return LAUNCH_OK(launch_direct_matmul(call->launch, &geometry, &tensors, activation,
                                          step->output.tensor.dtype == DTYPE_FP32),
                     "direct_matmul", error);
}

static bool enqueue_attention(const struct step_call *call, struct error *error)
{
    struct attention_geometry geometry = step_attention_geometry(call->step, call->program);
    struct attention_operands operands = step_attention_operands(call->inputs, call->output);
    return LAUNCH_OK(launch_attention(call->launch, &geometry, &operands), "attention", error);
}

bool enqueue_rest_of_gemm(const struct step_call *call, bool has_added,
                          struct activation activation, struct error *error)
{
    const void *bias = has_added ? NULL : call->inputs[GEMM_BIAS];
    const void *residual = has_added ? NULL : call->inputs[GEMM_RESIDUAL];
    if (!bias && !residual && activation.kind == ACTIVATION_NONE) {
        return true;
    }
    int64_t width = call->step->inputs[GEMM_WEIGHT].tensor.shape.dims[0];
    return LAUNCH_OK(
        launch_epilogue(call->launch, activation, call->output, bias, residual, call->output,
                        shape_element_count(&call->step->output.tensor.shape) / width, width),
        "epilogue", error);
}

/* An OP_ELEMENTWISE step runs a generated kernel, and so has no row. */
static const struct {
    bool (*enqueue)(const struct step_call *call, struct error *error);
    size_t (*scratch_bytes)(const struct step *step); /* NULL if that kernel needs none */
    const struct step_kind *library;                  /* tried first, unless NULL */
} cuda_operators[OP_KIND_COUNT] = {
    [OP_COPY] = {.enqueue = enqueue_copy},
    [OP_ACTIVATION] = {.enqueue = enqueue_activation},
    [OP_TAKE] = {.enqueue = enqueue_take},
    [OP_PUT] = {enqueue_put, .scratch_bytes = put_scratch_bytes},
    [OP_LINEAR] = {enqueue_gemm, .library = &gemm_kind},
    [OP_CONVOLUTION] = {enqueue_gemm, .library = &convolution_kind},
    [OP_MATMUL] = {enqueue_gemm, .library = &gemm_kind},
    [OP_POOL] = {.enqueue = enqueue_pool},
    [OP_ADAPTIVE_POOL] = {.enqueue = enqueue_pool},
    [OP_POOL_ROWS] = {.enqueue = enqueue_pool_rows},
    [OP_PAD] = {.enqueue = enqueue_pad},
    [OP_LAYER_NORM] = {.enqueue = enqueue_norm},
    [OP_RMS_NORM] = {.enqueue = enqueue_norm},
    [OP_SOFTMAX] = {.enqueue = enqueue_softmax},
    [OP_REDUCE] = {enqueue_reduce, .scratch_bytes = reduce_step_scratch_bytes},
    [OP_SCAN] = {.enqueue = enqueue_scan},
    [OP_SORT] = {enqueue_sort, .scratch_bytes = sort_step_scratch_bytes},
    [OP_ATTENTION] = {enqueue_attention, .library = &attention_kind},
};

const struct step_kind *step_kind_of(const struct step *step)
{
    return cuda_operators[step->op].library;
}

size_t own_kernel_scratch_bytes(const struct step *step)
{
    return cuda_operators[step->op].scratch_bytes ? cuda_operators[step->op].scratch_bytes(step)
                                                  : 0;
}

bool own_kernel_enqueue(const struct step_call *call, struct error *error)
{
    enum op_kind op = call->step->op;
    return cuda_operators[op].enqueue
               ? cuda_operators[op].enqueue(call, error)
               : FAIL(error, ERROR_LOGIC, "a GPU has no kernel for %s", op_info(op)->name);
}
