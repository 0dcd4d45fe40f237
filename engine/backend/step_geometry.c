#include "engine/backend/step_geometry.h"

#include "engine/graph/axes.h"
#include "engine/graph/ops/attention.h"

struct op_call step_op_call(const struct step *step, const struct tensor *inputs[MAX_STEP_INPUTS])
{
    for (int i = 0; i < MAX_STEP_INPUTS; i++) {
        inputs[i] = step->inputs[i].place == OPERAND_ABSENT ? NULL : &step->inputs[i].tensor;
    }
    return (struct op_call){&step->args, inputs, MAX_STEP_INPUTS,
                            (struct tensor *)&step->output.tensor};
}

int64_t step_element_count(const struct step *step)
{
    const struct tensor *inputs[MAX_STEP_INPUTS];
    struct op_call call = step_op_call(step, inputs);
    return op_element_count(step->op, &call);
}

double step_operation_count(const struct step *step)
{
    const struct tensor *inputs[MAX_STEP_INPUTS];
    struct op_call call = step_op_call(step, inputs);
    return op_operation_count(step->op, &call);
}

static struct axis_range worked_axes(const struct step *step)
{
    const struct tensor *inputs[MAX_STEP_INPUTS];
    struct op_call call = step_op_call(step, inputs);
    return op_info(step->op)->worked_axes(&call);
}

static bool continues(const struct loop *outer, const struct loop *inner)
{
    bool is_even = outer->output_stride == inner->output_stride * inner->size;
    for (int input = 0; input < LOOP_MAX_INPUTS; input++) {
        is_even &= outer->input_strides[input] == inner->input_strides[input] * inner->size;
    }
    return is_even;
}

static void insert_by_output_stride(struct elementwise_geometry *geometry, struct loop loop)
{
    int place = geometry->loop_count++;
    while (place > 0 && geometry->loops[place - 1].output_stride < loop.output_stride) {
        geometry->loops[place] = geometry->loops[place - 1];
        place--;
    }
    geometry->loops[place] = loop;
}

/* The inputs broadcast to the output's shape. */
static struct elementwise_geometry nest_loops(const struct tensor *output, struct tensor *inputs,
                                              int input_count)
{
    struct elementwise_geometry geometry = {0};
    for (int input = 0; input < input_count; input++) {
        inputs[input] = broadcast_view(&inputs[input], &output->shape);
    }
    for (int axis = 0; axis < output->shape.rank; axis++) {
        struct loop loop = {.size = output->shape.dims[axis],
                            .output_stride = output->strides[axis]};
        for (int input = 0; input < input_count; input++) {
            loop.input_strides[input] = inputs[input].strides[axis];
        }
        if (loop.size > 1) {
            insert_by_output_stride(&geometry, loop);
        }
    }
    if (geometry.loop_count == 0) {
        insert_by_output_stride(&geometry, (struct loop){.size = 1, .output_stride = 1});
    }

    int last = 0;
    for (int next = 1; next < geometry.loop_count; next++) {
        struct loop loop = geometry.loops[next];
        if (continues(&geometry.loops[last], &loop)) {
            loop.size *= geometry.loops[last].size;
        } else {
            last++;
        }
        geometry.loops[last] = loop;
    }
    geometry.loop_count = last + 1;
    return geometry;
}

struct elementwise_geometry step_elementwise_geometry(const struct step *step)
{
    const struct tensor *output = &step->output.tensor;
    struct tensor inputs[LOOP_MAX_INPUTS];
    int count = 0;
    for (; count < LOOP_MAX_INPUTS && step->inputs[count].place != OPERAND_ABSENT; count++) {
        inputs[count] = step->inputs[count].tensor;
    }
    for (int i = 0; step->fused_kernel && i < step->fused_kernel->instruction_count; i++) {
        const struct instruction *instruction = &step->fused_kernel->instructions[i];
        if (instruction->function == FUNCTION_LOOKUP) {
            struct tensor *table = &inputs[instruction->input];
            table[0].strides[0] = 0;
            table[1] = extended_view(&table[1], output->shape.rank);
        }
    }
    return nest_loops(output, inputs, count);
}

struct indexed_geometry step_indexed_geometry(const struct step *step)
{
    int axis = step->args.indexed.axis;
    struct tensor output = step->output.tensor;
    struct tensor inputs[] = {
        step->inputs[INDEXED_SOURCE].tensor,
        extended_view(&step->inputs[INDEXED_INDICES].tensor, output.shape.rank)};
    struct tensor *indexed = step->op == OP_TAKE ? &inputs[INDEXED_SOURCE] : &output;
    struct indexed_geometry geometry = {
        .axis_size = indexed->shape.dims[axis],
        .axis_stride = indexed->strides[axis],
        .element_bytes = (int)dtype_size_bytes(output.dtype),
    };
    indexed->strides[axis] = 0;
    if (step->op == OP_PUT) {
        output.shape = inputs[INDEXED_INDICES].shape;
    }
    geometry.nest = nest_loops(&output, inputs, INDEXED_INDICES + 1);
    return geometry;
}

struct axis_geometry step_axis_geometry(const struct step *step)
{
    const struct tensor *x = &step->inputs[0].tensor;
    const struct tensor *output = &step->output.tensor;
    struct axis_range axes = worked_axes(step);
    int first = axes.first;
    int last = axes.last;
    /* The output is new, so even an axis of length 1 has its true stride. */
    int64_t inner_count = output->strides[last];
    int64_t line_count =
        shape_product(&x->shape, 0, first) * shape_product(&x->shape, last + 1, x->shape.rank);
    return (struct axis_geometry){line_count / inner_count,
                                  shape_product(&x->shape, first, last + 1), inner_count,
                                  dtype_is_float(x->dtype)};
}

struct pooled_rows step_pooled_rows(const struct step *step, const void *const *inputs)
{
    const int64_t *dims = step->output.tensor.shape.dims;
    return (struct pooled_rows){
        .kind = step->args.row_pooling,
        .sequence_count = dims[0],
        .width = dims[1],
        .offsets = inputs[POOLED_OFFSETS],
        .key_counts = inputs[POOLED_KEY_COUNTS],
        .columns = inputs[POOLED_COLUMNS],
    };
}

struct matmul_geometry step_matmul_geometry(const struct step *step)
{
    const struct shape *output = &step->output.tensor.shape;
    int last = output->rank - 1;
    if (step->op == OP_LINEAR) {
        const int64_t *weight = step->inputs[GEMM_WEIGHT].tensor.shape.dims;
        return (struct matmul_geometry){.batch = 1,
                                        .row_count = shape_product(output, 0, last),
                                        .depth = weight[1],
                                        .column_count = weight[0],
                                        .transposes_right = true};
    }
    return (struct matmul_geometry){
        .batch = shape_product(output, 0, last - 1),
        .row_count = output->dims[last - 1],
        .depth = step->inputs[0].tensor.shape.dims[last],
        .column_count = output->dims[last],
        .transposes_right = step->args.transposes_right,
    };
}

bool step_is_small_head(const struct step *step)
{
    const int64_t most_rows = 8;
    const int64_t most_weights = 1 << 22;
    const struct shape *x = &step->inputs[GEMM_X].tensor.shape;
    return step->op == OP_LINEAR && shape_product(x, 0, x->rank - 1) <= most_rows &&
           shape_element_count(&step->inputs[GEMM_WEIGHT].tensor.shape) <= most_weights;
}

struct spatial_geometry step_spatial_geometry(const struct step *step)
{
    const struct shape *input = &step->inputs[0].tensor.shape;
    struct spatial_geometry space = {.batch = input->dims[0], .channels = input->dims[1]};
    const struct op_info *info = op_info(step->op);
    struct window window = info->window ? info->window(&step->args) : (struct window){0};
    int missing_count = SPATIAL_AXES - (input->rank - 2);
    for (int slot = 0; slot < SPATIAL_AXES; slot++) {
        struct spatial_axis *axis = &space.axes[slot];
        *axis = (struct spatial_axis){
            .input_size = 1, .output_size = 1, .window_size = 1, .stride = 1, .dilation = 1};
        int own = slot - missing_count;
        if (own < 0) {
            continue;
        }
        axis->input_size = input->dims[own + 2];
        axis->output_size = step->output.tensor.shape.dims[own + 2];
        if (own < window.rank) {
            axis->window_size = window.size[own];
            axis->stride = window.stride[own];
            axis->dilation = window.dilation[own];
            axis->pad_before = window.pad_before[own];
            axis->pad_after = window.pad_after[own];
        }
    }
    return space;
}

struct pool_geometry step_pool_geometry(const struct step *step)
{
    struct pool_geometry pool = {.space = step_spatial_geometry(step)};
    if (step->op == OP_ADAPTIVE_POOL) {
        pool.is_adaptive = true;
        pool.is_max = step->args.adaptive_pool.kind == POOL_MAX;
    } else {
        pool.is_max = step->args.pool.kind == POOL_MAX;
        pool.counts_padding = step->args.pool.counts_padding;
        pool.divisor = step->args.pool.divisor;
    }
    return pool;
}

static struct head_strides head_strides_of(const struct tensor *heads)
{
    const int64_t *strides = heads->strides;
    return (struct head_strides){strides[0], strides[1], strides[2], strides[3]};
}

struct attention_geometry step_attention_geometry(const struct step *step,
                                                  const struct program *program)
{
    const struct tensor *inputs[MAX_STEP_INPUTS];
    struct op_call call = step_op_call(step, inputs);
    struct attention_heads heads = attention_heads_of(&call);
    const struct attention_args *args = &step->args.attention;
    const int64_t *query = heads.query.shape.dims;
    const int64_t *value = heads.value.shape.dims;
    const struct tensor *key_counts = inputs[ATTENTION_KEY_COUNTS];
    const struct tensor *buckets = inputs[ATTENTION_BUCKETS];
    const int64_t *bias = step->inputs[ATTENTION_DISTANCE_BIAS].tensor.shape.dims;
    int64_t reach = args->window ? args->window - 1 : UNLIMITED_KEYS;
    struct attention_geometry geometry = {
        .sequence_count = key_counts ? key_counts->shape.dims[0] : query[0],
        .head_count = query[1],
        .key_head_count = value[1],
        .head_width = query[3],
        .value_width = value[3],
        .query_count = key_counts ? program->max_sequence_length : query[2],
        .key_count = key_counts ? program->max_sequence_length : value[2],
        .packed_row_count = key_counts ? query[2] : 0,
        .query = head_strides_of(&heads.query),
        .key = head_strides_of(&heads.key),
        .value = head_strides_of(&heads.value),
        .output = head_strides_of(&heads.output),
        .keys_before = reach,
        .keys_after = args->is_causal ? 0 : reach,
        .bias_reach = (buckets ? buckets->shape.dims[0] : bias[1]) / 2,
        .bucket_count = buckets ? bias[2] : 0,
        .scale = heads.scale,
        .keeps_nan = args->keeps_nan,
    };
    for (int m = 0; m < ATTENTION_MAX_MASKS; m++) {
        geometry.mask_rules[m] = args->masks[m];
        geometry.masks[m] = head_strides_of(&heads.masks[m]);
    }
    return geometry;
}

struct attention_operands step_attention_operands(const void *const *inputs, void *output)
{
    struct attention_operands operands = {
        inputs[ATTENTION_QUERY],         inputs[ATTENTION_KEY],        inputs[ATTENTION_VALUE],
        inputs[ATTENTION_OFFSETS],       inputs[ATTENTION_KEY_COUNTS], inputs[ATTENTION_POSITIONS],
        inputs[ATTENTION_DISTANCE_BIAS], inputs[ATTENTION_BUCKETS],    .output = output};
    for (int m = 0; m < ATTENTION_MAX_MASKS; m++) {
        operands.masks[m] = inputs[ATTENTION_MASKS + m];
    }
    return operands;
}

double step_multiplication_count(const struct step *step)
{
    return step_operation_count(step) / 2;
}

int64_t step_row_width(const struct step *step)
{
    struct axis_range axes = worked_axes(step);
    return shape_product(&step->output.tensor.shape, axes.first, axes.last + 1);
}
