/* The CPU's table of operators: how a step of each is prepared, and which kernel it calls. */
#include "engine/backend/cpu/cpu_backend.h"

#include "engine/backend/step_checks.h"
#include "engine/backend/step_geometry.h"

#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

/* A step takes one more thread for each so much work, as less would not pay for the handing over.
 */
enum {
    WEIGHTS_PER_THREAD = 48 * 1024,
    ELEMENTS_PER_THREAD = 16 * 1024,
    MULTIPLICATIONS_PER_THREAD = 256 * 1024
};

/* One step of one run, with its operands as pointers. */
struct cpu_call {
    const struct cpu_kernels *kernels;
    const struct step *step;
    struct cpu_step *prepared;
    int thread_count;
    struct buffer *arena;
    void *inputs[MAX_STEP_INPUTS];
    void *output;
    void *scratch;
    struct error *error;
};

struct tensor cpu_operand_tensor(const struct operand *operand, struct buffer *arena)
{
    struct tensor tensor = operand->tensor;
    if (operand->place == OPERAND_ARENA) {
        tensor.buffer = arena;
    }
    return tensor;
}

static int64_t output_count(const struct cpu_call *call)
{
    return shape_element_count(&call->step->output.tensor.shape);
}

static bool prepare_loops(const struct cpu_preparation *with, struct cpu_step *prepared)
{
    (void)with;
    prepared->elementwise = step_elementwise_geometry(prepared->step);
    return true;
}

static bool run_copy(const struct cpu_call *call)
{
    if (call->step->output.tensor.dtype == DTYPE_FP32) {
        call->kernels->copy(&call->prepared->elementwise, call->inputs[0], call->output,
                            call->thread_count);
        return true;
    }
    struct tensor source = cpu_operand_tensor(&call->step->inputs[0], call->arena);
    struct tensor target = cpu_operand_tensor(&call->step->output, call->arena);
    tensor_copy(&source, &target);
    return true;
}

static bool run_elementwise(const struct cpu_call *call)
{
    return call->kernels->fused_kernel(call->step->fused_kernel, &call->prepared->elementwise,
                                       (const void *const *)call->inputs, call->output,
                                       call->thread_count) ||
           FAIL_FOR_VALUES(call->error, call->step);
}

static bool run_activation(const struct cpu_call *call)
{
    call->kernels->activation(call->step->args.activation, call->inputs[0], call->output,
                              output_count(call), call->thread_count);
    return true;
}

static bool prepare_indexed(const struct cpu_preparation *with, struct cpu_step *prepared)
{
    (void)with;
    prepared->indexed = step_indexed_geometry(prepared->step);
    return true;
}

static void append_bad_index(const struct cpu_call *call)
{
    struct tensor indices = cpu_operand_tensor(&call->step->inputs[INDEXED_INDICES], call->arena);
    int64_t index[MAX_RANK] = {0};
    int64_t row;
    do {
        row = *(const int64_t *)tensor_element(&indices, index);
    } while (row >= 0 && row < call->prepared->indexed.axis_size &&
             shape_next_index(&indices.shape, index));
    error_append(call->error, ": %" PRId64, row);
}

static bool run_take(const struct cpu_call *call)
{
    if (call->kernels->take(&call->prepared->indexed, call->inputs[INDEXED_SOURCE],
                            call->inputs[INDEXED_INDICES], call->output, call->thread_count)) {
        return true;
    }
    raise_bad_value(call->error, call->step, HERE);
    if (call->step->args.indexed.is_lookup) {
        append_bad_index(call);
    }
    return false;
}

static bool run_put(const struct cpu_call *call)
{
    return call->kernels->put(&call->prepared->indexed, call->step->args.indexed.accumulates,
                              call->inputs[INDEXED_SOURCE], call->inputs[INDEXED_INDICES],
                              call->output) ||
           FAIL_FOR_VALUES(call->error, call->step);
}

static bool run_gemm(const struct cpu_call *call)
{
    void *const *inputs = call->inputs;
    struct gemm_operands operands = {inputs[GEMM_X], call->prepared->packed_weight,
                                     inputs[GEMM_BIAS], inputs[GEMM_RESIDUAL], call->output};
    call->kernels->gemm(&call->prepared->gemm, &operands, call->scratch, call->thread_count);
    return true;
}

static bool prepare_matmul(const struct cpu_preparation *with, struct cpu_step *prepared)
{
    struct matmul_geometry geometry = step_matmul_geometry(prepared->step);
    prepared->scratch_bytes =
        with->cpu->kernels->matmul_scratch_bytes(&geometry, prepared->thread_count);
    return true;
}

static bool run_matmul(const struct cpu_call *call)
{
    struct matmul_geometry geometry = step_matmul_geometry(call->step);
    call->kernels->matmul(&geometry, call->inputs[0], call->inputs[1], call->output, call->scratch,
                          call->thread_count);
    return true;
}

static bool run_pool(const struct cpu_call *call)
{
    struct pool_geometry geometry = step_pool_geometry(call->step);
    call->kernels->pool(&geometry, call->inputs[0], call->output, call->thread_count);
    return true;
}

static bool run_pool_rows(const struct cpu_call *call)
{
    struct pooled_rows rows = step_pooled_rows(call->step, (const void *const *)call->inputs);
    call->kernels->pool_rows(&rows, call->inputs[POOLED_X], call->output, call->thread_count);
    return true;
}

static bool run_pad(const struct cpu_call *call)
{
    struct spatial_geometry geometry = step_spatial_geometry(call->step);
    call->kernels->pad(&geometry, call->step->args.pad.mode, call->inputs[0], call->output,
                       call->thread_count);
    return true;
}

static bool run_norm(const struct cpu_call *call)
{
    void *const *inputs = call->inputs;
    int64_t width = step_row_width(call->step);
    call->kernels->layer_norm(inputs[NORM_X], inputs[NORM_RESIDUAL], inputs[NORM_WEIGHT],
                              inputs[NORM_BIAS], call->output, output_count(call) / width, width,
                              (float)call->step->args.epsilon, call->thread_count);
    return true;
}

static bool run_softmax(const struct cpu_call *call)
{
    int64_t width = step_row_width(call->step);
    call->kernels->softmax(call->inputs[0], call->output, output_count(call) / width, width,
                           call->step->args.softmax.kind, call->thread_count);
    return true;
}

static bool run_reduce(const struct cpu_call *call)
{
    struct axis_geometry geometry = step_axis_geometry(call->step);
    call->kernels->reduce(&geometry, call->step->args.reduce.kind, call->inputs[0], call->output,
                          call->thread_count);
    return true;
}

static bool run_scan(const struct cpu_call *call)
{
    struct axis_geometry geometry = step_axis_geometry(call->step);
    call->kernels->scan(&geometry, call->step->args.reduce.kind, call->inputs[0], call->output,
                        call->thread_count);
    return true;
}

static bool run_sort(const struct cpu_call *call)
{
    struct axis_geometry geometry = step_axis_geometry(call->step);
    call->kernels->sort(&geometry, call->step->args.is_descending, call->inputs[0], call->output,
                        output_count(call) / geometry.outer_count, call->thread_count);
    return true;
}

static bool prepare_attention(const struct cpu_preparation *with, struct cpu_step *prepared)
{
    prepared->attention = step_attention_geometry(prepared->step, with->program);
    prepared->attention_method = cpu_attention_method(with->cpu);
    prepared->scratch_bytes = with->cpu->kernels->attention_scratch_bytes(
        &prepared->attention, prepared->attention_method, prepared->thread_count);
    return true;
}

static bool run_attention(const struct cpu_call *call)
{
    struct attention_operands operands =
        step_attention_operands((const void *const *)call->inputs, call->output);
    call->kernels->attention(&call->prepared->attention, call->prepared->attention_method,
                             &operands, call->scratch, call->thread_count);
    return true;
}

/* The planner makes no step of an operator that has no row. `prepare` is optional. */
static const struct {
    bool (*run)(const struct cpu_call *call);
    bool (*prepare)(const struct cpu_preparation *with, struct cpu_step *prepared);
} cpu_operators[OP_KIND_COUNT] = {
    [OP_COPY] = {run_copy, prepare_loops},
    [OP_ELEMENTWISE] = {run_elementwise, prepare_loops},
    [OP_ACTIVATION] = {.run = run_activation},
    [OP_TAKE] = {run_take, prepare_indexed},
    [OP_PUT] = {run_put, prepare_indexed},
    [OP_LINEAR] = {run_gemm, cpu_gemm_prepare},
    [OP_CONVOLUTION] = {run_gemm, cpu_gemm_prepare},
    [OP_MATMUL] = {run_matmul, prepare_matmul},
    [OP_POOL] = {.run = run_pool},
    [OP_ADAPTIVE_POOL] = {.run = run_pool},
    [OP_POOL_ROWS] = {.run = run_pool_rows},
    [OP_PAD] = {.run = run_pad},
    [OP_LAYER_NORM] = {.run = run_norm},
    [OP_RMS_NORM] = {.run = run_norm},
    [OP_SOFTMAX] = {.run = run_softmax},
    [OP_REDUCE] = {.run = run_reduce},
    [OP_SCAN] = {.run = run_scan},
    [OP_SORT] = {.run = run_sort},
    [OP_ATTENTION] = {run_attention, prepare_attention},
};

static int count_useful_threads(const struct step *step, int team_size)
{
    double by_products = step_multiplication_count(step) / MULTIPLICATIONS_PER_THREAD;
    double by_elements =
        op_is_gemm(step->op) ? 0 : (double)step_element_count(step) / ELEMENTS_PER_THREAD;
    return (int)fmin(team_size, 1 + fmax(by_products, by_elements));
}

bool cpu_program_wakes_team(const struct program *program, int team_size)
{
    bool wakes_it = false;
    for (size_t i = 0; i < program->step_count; i++) {
        wakes_it |= count_useful_threads(program->steps[i], team_size) > 1;
    }
    return wakes_it;
}

/* In a model that large, a layer of few rows waits for its weights, which two cores load faster. */
static int count_loading_threads(const struct cpu_preparation *with, const struct step *step)
{
    if (!with->wakes_team || !op_is_gemm(step->op)) {
        return 1;
    }
    int64_t weight_count = shape_element_count(&step->inputs[GEMM_WEIGHT].tensor.shape);
    return (int)MIN(with->team_size, 1 + weight_count / WEIGHTS_PER_THREAD);
}

bool cpu_step_prepare(const struct cpu_preparation *with, const struct step *step,
                      struct cpu_step *prepared)
{
    if (!cpu_operators[step->op].run) {
        return FAIL(with->error, ERROR_LOGIC, "the CPU has no kernel for %s",
                    op_info(step->op)->name);
    }
    prepared->step = step;
    prepared->thread_count =
        MAX(count_useful_threads(step, with->team_size), count_loading_threads(with, step));
    return !cpu_operators[step->op].prepare || cpu_operators[step->op].prepare(with, prepared);
}

void *cpu_operand_data(const struct operand *operand, struct buffer *arena)
{
    struct tensor tensor = cpu_operand_tensor(operand, arena);
    return tensor.buffer ? tensor_data(&tensor) : NULL;
}

bool cpu_step_run(const struct cpu_backend *cpu, struct cpu_step *prepared, struct buffer *arena,
                  void *scratch, struct error *error)
{
    const struct step *step = prepared->step;
    if (prepared->is_chained) {
        return true;
    }
    if (step->chain_length > 0) {
        cpu_chain_run(cpu, prepared, arena, scratch);
        return true;
    }
    struct cpu_call call = {
        .kernels = cpu->kernels,
        .step = step,
        .prepared = prepared,
        .thread_count = prepared->thread_count,
        .arena = arena,
        .output = cpu_operand_data(&step->output, arena),
        .scratch = scratch,
        .error = error,
    };
    for (int i = 0; i < MAX_STEP_INPUTS; i++) {
        call.inputs[i] = cpu_operand_data(&step->inputs[i], arena);
    }
    return cpu_operators[step->op].run(&call);
}
