/* Recognises the runs of steps that one kernel does, and calls that kernel. Only the plain fp32
 * methods are chained, so a layer that another precision takes runs as a step of its own. */
#include "engine/backend/cpu/cpu_backend.h"

#include "engine/backend/step_geometry.h"
#include "kernels/cpu/chains/chain_geometry.h"

enum {
    /* Beyond these, weights do not stay in the cache from one strip to the next. */
    MOST_STEM_WEIGHTS = 32 * 1024,
    MOST_GATED_WEIGHTS = 96 * 1024,
    LEAST_GATED_PIXELS = 128,
};

static bool has_layout_of(const struct tensor *tensor, const struct tensor *like)
{
    bool has_them = shape_equal(&tensor->shape, &like->shape);
    for (int axis = 0; has_them && axis < like->shape.rank; axis++) {
        has_them = like->shape.dims[axis] == 1 || tensor->strides[axis] == like->strides[axis];
    }
    return has_them;
}

/* True if the second step's first input, and no other, is the whole output of the first. */
static bool passes_on(const struct step *step, const struct step *next)
{
    const struct operand *output = &step->output;
    const struct operand *input = &next->inputs[0];
    const struct operand *residual = &next->inputs[GEMM_RESIDUAL];
    return input->place == OPERAND_ARENA && input->block == output->block &&
           input->tensor.offset == output->tensor.offset &&
           has_layout_of(&input->tensor, &output->tensor) &&
           !(residual->place == OPERAND_ARENA && residual->block == output->block);
}

static bool feeds(const struct step *step, const struct step *next)
{
    return step->feeds_only_next && passes_on(step, next);
}

static bool is_image(const struct operand *operand)
{
    const struct shape *shape = &operand->tensor.shape;
    return operand->tensor.dtype == DTYPE_FP32 && shape->rank == 4 &&
           shape_element_count(shape) > 0 && shape->dims[1] <= MOST_CHAINED_CHANNELS;
}

static bool has_residual(const struct step *step)
{
    return step->inputs[GEMM_RESIDUAL].place != OPERAND_ABSENT;
}

static bool is_convolution_by(enum gemm_method method, const struct cpu_backend *cpu,
                              const struct step *step, struct gemm_geometry *geometry)
{
    if (step->op != OP_CONVOLUTION || !is_image(&step->inputs[GEMM_X]) ||
        !is_image(&step->output)) {
        return false;
    }
    *geometry = cpu_gemm_geometry(cpu, step);
    return geometry->method == method;
}

static bool is_projection(const struct cpu_backend *cpu, const struct step *step,
                          struct gemm_geometry *geometry)
{
    return is_convolution_by(GEMM_DIRECT, cpu, step, geometry) && is_pointwise(&geometry->space);
}

static int64_t count_weights(const struct step *step)
{
    return shape_element_count(&step->inputs[GEMM_WEIGHT].tensor.shape);
}

static bool is_stem_step(const struct cpu_backend *cpu, const struct step *step,
                         struct gemm_geometry *geometry)
{
    return is_convolution_by(GEMM_DIRECT, cpu, step, geometry) && is_stem(&geometry->space) &&
           !has_residual(step) && count_weights(step) <= MOST_STEM_WEIGHTS;
}

static bool is_window(const struct cpu_backend *cpu, const struct step *step,
                      struct spatial_geometry *space)
{
    struct gemm_geometry geometry;
    bool is_max = step->op == OP_POOL && step->args.pool.kind == POOL_MAX;
    if (is_max ? !is_image(&step->inputs[0])
               : !is_convolution_by(GEMM_DEPTHWISE, cpu, step, &geometry) || has_residual(step)) {
        return false;
    }
    *space = step_spatial_geometry(step);
    return chain_takes_window(space, is_max);
}

static bool is_mean_of_pixels(const struct step *step)
{
    const struct shape *input = &step->inputs[0].tensor.shape;
    const struct tensor *output = &step->output.tensor;
    bool is_mean = step->op == OP_REDUCE
                       ? step->args.reduce.kind == REDUCTION_MEAN &&
                             step->args.reduce.first_axis == 2 && step->args.reduce.last_axis == 3
                       : step->op == OP_ADAPTIVE_POOL && step->args.adaptive_pool.kind != POOL_MAX;
    return is_mean && tensor_is_contiguous(output) &&
           shape_element_count(&output->shape) == input->dims[0] * input->dims[1];
}

/* Returns the input that scales each channel of each image of the other one, or -1. */
static int find_gates(const struct step *step)
{
    const struct fused_kernel *kernel = step->fused_kernel;
    if (step->op != OP_ELEMENTWISE || kernel->instruction_count != 3 ||
        kernel->instructions[0].function != FUNCTION_INPUT ||
        kernel->instructions[1].function != FUNCTION_INPUT ||
        kernel->instructions[2].function != FUNCTION_MULTIPLY || !is_image(&step->output)) {
        return -1;
    }
    const struct tensor *output = &step->output.tensor;
    struct shape shape = SHAPE(output->shape.dims[0], output->shape.dims[1], 1, 1);
    for (int input = 0; input < 2; input++) {
        const struct operand *gates = &step->inputs[input];
        const struct operand *x = &step->inputs[1 - input];
        if (is_image(gates) && shape_equal(&gates->tensor.shape, &shape) &&
            tensor_is_contiguous(&gates->tensor) && is_image(x) &&
            has_layout_of(&x->tensor, output)) {
            return input;
        }
    }
    return -1;
}

static bool is_gated_projection(const struct cpu_backend *cpu, struct step *const *steps,
                                size_t step_count)
{
    struct gemm_geometry geometry;
    const int64_t *dims = steps[0]->output.tensor.shape.dims;
    return step_count > 1 && feeds(steps[0], steps[1]) && find_gates(steps[0]) >= 0 &&
           is_projection(cpu, steps[1], &geometry) && dims[2] * dims[3] >= LEAST_GATED_PIXELS &&
           count_weights(steps[1]) <= MOST_GATED_WEIGHTS;
}

static bool is_planar_copy(const struct step *step)
{
    const struct tensor *input = &step->inputs[0].tensor;
    return step->op == OP_COPY && is_image(&step->inputs[0]) && tensor_is_contiguous(input) &&
           shape_equal(&input->shape, &step->output.tensor.shape);
}

size_t cpu_count_chained(const struct backend *backend, struct step *const *steps,
                         size_t step_count)
{
    const struct cpu_backend *cpu = (const struct cpu_backend *)backend;
    if (is_gated_projection(cpu, steps, step_count)) {
        return 2;
    }
    struct gemm_geometry expansion;
    struct gemm_geometry projection;
    struct spatial_geometry window;
    struct chain_geometry chain = {.window = &window};
    size_t count = step_count > 1 && is_planar_copy(steps[0]) && feeds(steps[0], steps[1]);
    bool has_stem = is_stem_step(cpu, steps[count], &expansion);
    if (count && !has_stem) {
        return 0;
    }
    if (has_stem || (is_projection(cpu, steps[0], &expansion) && !has_residual(steps[0]))) {
        chain.expansion = &expansion;
        count++;
    }
    if (count == step_count || (count && !feeds(steps[count - 1], steps[count])) ||
        !is_window(cpu, steps[count], &window)) {
        return has_stem && expansion.filter_count % STEM_FILTER_MULTIPLE == 0 ? count : 0;
    }
    const struct step *last = steps[count++];
    if (count == step_count || !passes_on(last, steps[count])) {
        return count;
    }
    bool takes_next = last->feeds_only_next ? is_projection(cpu, steps[count], &projection) &&
                                                  cpu->kernels->chain_can_project(&chain)
                                            : is_mean_of_pixels(steps[count]);
    return count + takes_next;
}

static struct gemm_operands gemm_operands_of(const struct cpu_step *prepared, struct buffer *arena)
{
    const struct operand *inputs = prepared->step->inputs;
    return (struct gemm_operands){
        .input = cpu_operand_data(&inputs[GEMM_X], arena),
        .weight = prepared->packed_weight,
        .bias = cpu_operand_data(&inputs[GEMM_BIAS], arena),
        .residual = cpu_operand_data(&inputs[GEMM_RESIDUAL], arena),
        .output = cpu_operand_data(&prepared->step->output, arena),
    };
}

/* The places of a chain's parts among its steps; NULL for those that it lacks. */
struct chain_parts {
    const struct cpu_step *expansion;
    const struct cpu_step *window;
    const struct cpu_step *projection;
    const struct cpu_step *mean;
};

static struct chain_parts find_parts(const struct cpu_step *first)
{
    struct chain_parts parts = {0};
    for (const struct cpu_step *each = first; each < first + first->step->chain_length; each++) {
        enum op_kind op = each->step->op;
        if (op == OP_POOL || (op == OP_CONVOLUTION && each->gemm.method == GEMM_DEPTHWISE)) {
            parts.window = each;
        } else if (op == OP_CONVOLUTION) {
            *(parts.window ? &parts.projection : &parts.expansion) = each;
        } else if (op != OP_COPY) {
            parts.mean = each;
        }
    }
    return parts;
}

/* The result borrows `window`, which this fills. */
static struct chain_geometry describe_chain(const struct cpu_step *first,
                                            struct spatial_geometry *window)
{
    struct chain_parts parts = find_parts(first);
    struct chain_geometry chain = {
        .expansion = parts.expansion ? &parts.expansion->gemm : NULL,
        .has_planar_input = first->step->op == OP_COPY,
        .projection = parts.projection ? &parts.projection->gemm : NULL,
        .takes_mean = parts.mean != NULL,
    };
    if (parts.window) {
        *window = step_spatial_geometry(parts.window->step);
        chain.window = window;
        chain.is_max = parts.window->step->op == OP_POOL;
        chain.activation = chain.is_max ? (struct activation){0} : parts.window->gemm.activation;
    }
    return chain;
}

void cpu_chain_prepare(const struct cpu_backend *cpu, struct cpu_step *first)
{
    for (size_t i = 1; i < first->step->chain_length; i++) {
        if (first[i].thread_count > first->thread_count) {
            first->thread_count = first[i].thread_count;
        }
        first[i].is_chained = true;
        first[i].thread_count = 1;
        first[i].scratch_bytes = 0;
    }
    if (first->step->op == OP_ELEMENTWISE) {
        first->scratch_bytes =
            cpu->kernels->gated_gemm_scratch_bytes(&first[1].gemm, first->thread_count);
        return;
    }
    struct spatial_geometry window;
    struct chain_geometry chain = describe_chain(first, &window);
    first->scratch_bytes = cpu->kernels->chain_scratch_bytes(&chain, first->thread_count);
}

void cpu_chain_run(const struct cpu_backend *cpu, const struct cpu_step *first,
                   struct buffer *arena, void *scratch)
{
    const struct operand *inputs = first->step->inputs;
    if (first->step->op == OP_ELEMENTWISE) {
        int gates = find_gates(first->step) == 1;
        struct gemm_operands operands = gemm_operands_of(&first[1], arena);
        operands.input = cpu_operand_data(&inputs[1 - gates], arena);
        cpu->kernels->gated_gemm(&first[1].gemm, &operands, cpu_operand_data(&inputs[gates], arena),
                                 scratch, first->thread_count);
        return;
    }
    struct chain_parts parts = find_parts(first);
    struct chain_operands operands = {0};
    if (parts.expansion) {
        operands.expansion = gemm_operands_of(parts.expansion, arena);
        operands.expansion.input = cpu_operand_data(&inputs[0], arena);
    }
    if (parts.window) {
        operands.window = gemm_operands_of(parts.window, arena);
    }
    if (parts.projection) {
        operands.projection = gemm_operands_of(parts.projection, arena);
    }
    if (parts.mean) {
        operands.means = cpu_operand_data(&parts.mean->step->output, arena);
    }
    struct spatial_geometry window;
    struct chain_geometry chain = describe_chain(first, &window);
    cpu->kernels->chain(&chain, &operands, scratch, first->thread_count);
}
