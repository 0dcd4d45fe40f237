/* From one node to its steps: views become strides, and an input is copied only when it is not in
 * the layout that the operator runs on. So activations stay channels-last between convolutions. */
#include "engine/plan/planner.h"

#include "engine/backend/step_geometry.h"
#include "engine/graph/axes.h"
#include "engine/graph/ops/op_table.h"
#include "engine/graph/ops/shape_rules.h"
#include "engine/plan/layout.h"

static int last_axis(const struct tensor *tensor)
{
    return tensor->shape.rank - 1;
}

static struct operand input_operand(const struct planner *planner, const struct node *node,
                                    size_t index)
{
    const struct value *value = node->inputs[index];
    return value ? planner->operands[value->id] : (struct operand){.place = OPERAND_ABSENT};
}

static const struct tensor *output_layout(const struct planner *planner, const struct node *node)
{
    return &planner->walk.values[node->output->id];
}

static enum dtype working_dtype(const struct planner *planner, enum dtype dtype)
{
    return dtype_is_float(dtype) ? planner->plan->options.float_dtype : dtype;
}

static bool new_output(struct planner *planner, const struct tensor *like, int innermost_axis,
                       bool is_wide, struct operand *output)
{
    enum dtype dtype = is_wide ? like->dtype : working_dtype(planner, like->dtype);
    return planner_new_operand(planner, layout_with_innermost(dtype, like->shape, innermost_axis),
                               output);
}

/* Gives the step a new output with the shape of `like`, and with its dtype too if `is_wide`. */
static bool emit_maybe_wide(struct planner *planner, struct step *step, const struct tensor *like,
                            int innermost_axis, bool is_wide)
{
    return new_output(planner, like, innermost_axis, is_wide, &step->output) &&
           planner_emit(planner, step);
}

static bool emit_with_output(struct planner *planner, struct step *step, const struct tensor *like,
                             int innermost_axis)
{
    return emit_maybe_wide(planner, step, like, innermost_axis, false);
}

/* Replaces `operand` by a dense copy in the arena. */
static bool copy_maybe_wide(struct planner *planner, const char *name, int innermost_axis,
                            bool is_wide, struct operand *operand)
{
    struct step copy = {.op = OP_COPY, .name = name, .inputs = {*operand}};
    if (!emit_maybe_wide(planner, &copy, &operand->tensor, innermost_axis, is_wide)) {
        return false;
    }
    *operand = copy.output;
    return true;
}

static bool lower_copy(struct planner *planner, const char *name, int innermost_axis,
                       struct operand *operand)
{
    return copy_maybe_wide(planner, name, innermost_axis, false, operand);
}

bool planner_copy_rows(struct planner *planner, const char *name, struct operand *operand)
{
    return lower_copy(planner, name, last_axis(&operand->tensor), operand);
}

static bool has_wide_output(const struct planner *planner, const struct node *node)
{
    return planner->is_wide[node->output->id];
}

bool lower_output(struct planner *planner, const struct value *value, struct operand *operand)
{
    const struct tensor *wanted = &planner->walk.values[value->id];
    struct step copy = {.op = OP_COPY, .name = "output", .inputs = {planner->operands[value->id]}};
    *operand = copy.inputs[0];
    if (operand->place == OPERAND_ARENA && operand->tensor.dtype == wanted->dtype &&
        tensor_is_contiguous(&operand->tensor)) {
        return true;
    }
    if (!planner_new_operand(planner, tensor_layout(wanted->dtype, wanted->shape), &copy.output)) {
        return false;
    }
    *operand = copy.output;
    return planner_emit(planner, &copy);
}

bool planner_needs_cast(const struct planner *planner, const struct operand *operand)
{
    return operand->place == OPERAND_ARENA &&
           operand->tensor.dtype != working_dtype(planner, operand->tensor.dtype);
}

static bool is_arranged(const struct planner *planner, const struct operand *operand,
                        int innermost_axis)
{
    return layout_has_innermost(&operand->tensor, innermost_axis) &&
           !planner_needs_cast(planner, operand);
}

static bool arrange(struct planner *planner, const char *name, int innermost_axis,
                    struct operand *operand)
{
    return operand->place == OPERAND_ABSENT || is_arranged(planner, operand, innermost_axis) ||
           lower_copy(planner, name, innermost_axis, operand);
}

static bool suits_gemm(const struct planner *planner, const struct operand *operand,
                       int innermost_axis)
{
    size_t offset_bytes = (size_t)operand->tensor.offset * dtype_size_bytes(operand->tensor.dtype);
    return operand->place == OPERAND_ARENA && offset_bytes % GEMM_ALIGNMENT_BYTES == 0 &&
           is_arranged(planner, operand, innermost_axis);
}

static bool lower_view(struct planner *planner, const struct node *node)
{
    struct operand source = input_operand(planner, node, 0);
    struct tensor reshaped;
    if (op_info(node->op)->layout == LAYOUT_VIEW_OF_ROWS &&
        !reshaped_view(&source.tensor, &output_layout(planner, node)->shape, &reshaped) &&
        !copy_maybe_wide(planner, node_name(node), last_axis(&source.tensor),
                         has_wide_output(planner, node), &source)) {
        return false;
    }
    const struct tensor *inputs[MAX_NODE_OPERANDS] = {&source.tensor};
    for (size_t i = 1; i < node->input_count; i++) {
        inputs[i] = node->inputs[i] ? &planner->walk.values[node->inputs[i]->id] : NULL;
    }
    struct operand view = source;
    struct op_call call = {&node->args, inputs, node->input_count, &view.tensor};
    if (!op_info(node->op)->infer(&call, planner->error)) {
        return false;
    }
    planner_define(planner, node->output, view);
    return true;
}

/* An operator that would run in any order takes that of its largest input. */
struct order {
    int innermost_axis;
    int64_t element_count;
};

static void consider_order(const struct operand *input, const struct tensor *output,
                           struct order *order)
{
    int axis = layout_find_innermost(&input->tensor);
    int64_t element_count = shape_element_count(&input->tensor.shape);
    if (input->place == OPERAND_ARENA && input->tensor.shape.rank == output->shape.rank &&
        axis >= 0 && element_count > order->element_count) {
        *order = (struct order){axis, element_count};
    }
}

static int inherited_innermost(const struct planner *planner, const struct node *node)
{
    const struct tensor *output = output_layout(planner, node);
    struct order order = {last_axis(output), 0};
    for (size_t i = 0; i < node->input_count; i++) {
        struct operand input = input_operand(planner, node, i);
        consider_order(&input, output, &order);
    }
    return order.innermost_axis;
}

static struct axis_range worked_axes(const struct planner *planner, const struct node *node)
{
    const struct tensor *inputs[MAX_NODE_OPERANDS];
    struct op_call call = node_op_call(node, planner->walk.values, inputs);
    return op_info(node->op)->worked_axes(&call);
}

static int innermost_keeping_axes_whole(const struct planner *planner, const struct node *node)
{
    struct axis_range axes = worked_axes(planner, node);
    int axis = inherited_innermost(planner, node);
    bool splits_them = axes.first < axes.last && axis >= axes.first && axis <= axes.last;
    return splits_them ? last_axis(output_layout(planner, node)) : axis;
}

static int innermost_axis_for(const struct planner *planner, const struct node *node)
{
    const struct tensor *output = output_layout(planner, node);
    switch (op_info(node->op)->layout) {
    case LAYOUT_CHANNELS_LAST:
        return 1;
    case LAYOUT_WORKED_AXIS_INNERMOST:
        return worked_axes(planner, node).first;
    case LAYOUT_WHOLE_AXES:
        return innermost_keeping_axes_whole(planner, node);
    case LAYOUT_STRIDED:
    case LAYOUT_DENSE:
        return inherited_innermost(planner, node);
    default:
        return last_axis(output);
    }
}

static bool lower_concat(struct planner *planner, const struct node *node)
{
    const struct tensor *like = output_layout(planner, node);
    struct operand whole;
    if (!new_output(planner, like, innermost_axis_for(planner, node), false, &whole)) {
        return false;
    }
    int axis = axis_index(node->args.axis, &like->shape);
    int64_t start = 0;
    for (size_t i = 0; i < node->input_count; i++) {
        struct step copy = {.op = OP_COPY, .name = node_name(node), .output = whole};
        copy.inputs[0] = input_operand(planner, node, i);
        int64_t length = copy.inputs[0].tensor.shape.dims[axis];
        copy.output.tensor = narrow_view(&whole.tensor, axis, start, length);
        if (!planner_emit(planner, &copy)) {
            return false;
        }
        start += length;
    }
    planner_define(planner, node->output, whole);
    return true;
}

static bool check_gemm_constants(const struct node *node, struct error *error)
{
    for (int i = GEMM_WEIGHT; i <= GEMM_BIAS; i++) {
        const struct value *value = node->inputs[i];
        if (value && !(value->is_constant && tensor_is_contiguous(&value->constant))) {
            return FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                        "%s: the weight and bias must be row-major constants", node_name(node));
        }
    }
    return true;
}

/* Makes the residual the GEMM's output too, if nothing reads its memory afterwards. */
static bool emit_with_residual(struct planner *planner, struct step *step, struct operand residual,
                               int innermost_axis)
{
    bool is_spent = residual.place == OPERAND_ARENA && planner->pending_reads[residual.block] == 1;
    if (!suits_gemm(planner, &residual, innermost_axis)) {
        if (!lower_copy(planner, step->name, innermost_axis, &residual)) {
            return false;
        }
        is_spent = true;
    }
    step->inputs[GEMM_RESIDUAL] = residual;
    if (!is_spent || !planner->plan->options.sums_in_place) {
        return emit_with_output(planner, step, &residual.tensor, innermost_axis);
    }
    step->output = residual;
    return planner_emit(planner, step);
}

static bool cast_for_strided(struct planner *planner, const char *name, struct operand *operand)
{
    return !planner_needs_cast(planner, operand) ||
           lower_copy(planner, name, last_axis(&operand->tensor), operand);
}

/* Emits left + right as a step of its own, for a fused addition that turns out to broadcast. */
static bool emit_addition(struct planner *planner, const char *name, struct operand left,
                          struct operand right, const struct tensor *like, int innermost_axis,
                          struct operand *sum)
{
    struct step add = {.name = name};
    if (!fusion_write_sum(planner, left, right, &add) ||
        !emit_with_output(planner, &add, like, innermost_axis)) {
        return false;
    }
    *sum = add.output;
    return true;
}

static bool lower_gemm(struct planner *planner, const struct node *node, struct step *step)
{
    struct value *weight = node->inputs[GEMM_WEIGHT];
    step->inputs[GEMM_WEIGHT] = (struct operand){
        .place = OPERAND_WEIGHT,
        .tensor = tensor_layout(weight->constant.dtype, weight->constant.shape),
        .weight = weight,
    };
    struct operand residual = step->inputs[GEMM_RESIDUAL];
    step->inputs[GEMM_RESIDUAL] = (struct operand){.place = OPERAND_ABSENT};

    struct tensor sums;
    const struct tensor *factors[GEMM_INPUT_COUNT] = {
        &planner->walk.values[node->inputs[GEMM_X]->id], &weight->constant};
    struct op_call call = {&node->args, factors, GEMM_INPUT_COUNT, &sums};
    if (!check_gemm_constants(node, planner->error) ||
        !op_info(node->op)->infer(&call, planner->error)) {
        return false;
    }
    step->args.gemm.window =
        window_between(node->args.gemm.window, &factors[GEMM_X]->shape, &sums.shape);
    int innermost_axis = node->op == OP_LINEAR ? last_axis(&sums) : 1;
    struct operand *x = &step->inputs[GEMM_X];
    if (!suits_gemm(planner, x, innermost_axis) &&
        !lower_copy(planner, step->name, innermost_axis, x)) {
        return false;
    }

    /* The passes fuse without knowing shapes; what cannot stay fused is taken apart here. */
    bool has_residual = residual.place != OPERAND_ABSENT;
    bool broadcasts = has_residual && !shape_equal(&residual.tensor.shape, &sums.shape);
    struct activation activation = node->args.gemm.activation;
    /* GELU ends by multiplying by its input. Exported transformers all hold a mask's infinity. */
    bool could_lose_nan =
        planner->plan->options.preserves_nan && activation.kind != ACTIVATION_GELU;
    bool activates_apart = activation.kind != ACTIVATION_NONE && (broadcasts || could_lose_nan);
    if (activates_apart) {
        step->args.gemm.activation.kind = ACTIVATION_NONE;
    }
    bool is_wide = has_wide_output(planner, node) && step_is_small_head(step) && !has_residual &&
                   !activates_apart;
    if (has_residual && !broadcasts
            ? !emit_with_residual(planner, step, residual, innermost_axis)
            : !emit_maybe_wide(planner, step, &sums, innermost_axis, is_wide)) {
        return false;
    }
    const struct tensor *result = output_layout(planner, node);
    innermost_axis += result->shape.rank - sums.shape.rank;
    if (broadcasts && !emit_addition(planner, step->name, step->output, residual, result,
                                     innermost_axis, &step->output)) {
        return false;
    }
    if (!activates_apart) {
        return true;
    }
    *step = (struct step){.op = OP_ACTIVATION,
                          .args.activation = activation,
                          .name = step->name,
                          .inputs = {step->output}};
    return emit_with_output(planner, step, result, innermost_axis);
}

static bool separate_broadcast_residual(struct planner *planner, const struct node *node,
                                        struct step *step)
{
    struct operand *x = &step->inputs[NORM_X];
    struct operand residual = step->inputs[NORM_RESIDUAL];
    if (residual.place == OPERAND_ABSENT || shape_equal(&residual.tensor.shape, &x->tensor.shape)) {
        return true;
    }
    step->inputs[NORM_RESIDUAL] = (struct operand){.place = OPERAND_ABSENT};
    const struct tensor *result = output_layout(planner, node);
    return emit_addition(planner, step->name, *x, residual, result, last_axis(result), x);
}

static bool arrange_input(struct planner *planner, struct step *step, size_t index,
                          int innermost_axis)
{
    struct operand *input = &step->inputs[index];
    switch (op_info(step->op)->layout) {
    case LAYOUT_STRIDED:
        return cast_for_strided(planner, step->name, input);
    case LAYOUT_ROW_MAJOR:
        return arrange(planner, step->name, last_axis(&input->tensor), input);
    default:
        return arrange(planner, step->name, innermost_axis, input);
    }
}

static bool lower_plain(struct planner *planner, const struct node *node, struct step *step)
{
    if (node->op == OP_LAYER_NORM && !separate_broadcast_residual(planner, node, step)) {
        return false;
    }
    int innermost_axis = innermost_axis_for(planner, node);
    for (size_t i = 0; i < node->input_count; i++) {
        if (!arrange_input(planner, step, i, innermost_axis)) {
            return false;
        }
    }
    return emit_with_output(planner, step, output_layout(planner, node), innermost_axis);
}

static bool lower_fused_kernel(struct planner *planner, const struct node *node, struct step *step)
{
    if (!fusion_write(planner, node, step)) {
        return false;
    }
    const struct tensor *output = output_layout(planner, node);
    struct order order = {last_axis(output), 0};
    for (int i = 0; i < MAX_STEP_INPUTS; i++) {
        consider_order(&step->inputs[i], output, &order);
    }
    return emit_maybe_wide(planner, step, output, order.innermost_axis,
                           has_wide_output(planner, node));
}

static bool lower_reduce(struct planner *planner, const struct node *node, struct step *step)
{
    int innermost_axis = innermost_axis_for(planner, node);
    struct operand *input = &step->inputs[0];
    bool has_wide_input = planner_needs_cast(planner, input);
    return (layout_has_innermost(&input->tensor, innermost_axis) ||
            copy_maybe_wide(planner, step->name, innermost_axis, has_wide_input, input)) &&
           emit_maybe_wide(planner, step, output_layout(planner, node), innermost_axis,
                           has_wide_input || has_wide_output(planner, node));
}

static bool lower_put(struct planner *planner, struct step *step)
{
    step->output = step->inputs[INDEXED_TARGET];
    step->inputs[INDEXED_TARGET] = (struct operand){.place = OPERAND_ABSENT};
    struct operand *source = &step->inputs[INDEXED_SOURCE];
    if (shape_element_count(&source->tensor.shape) == 0) {
        return true;
    }
    return cast_for_strided(planner, step->name, source) &&
           lower_copy(planner, step->name, last_axis(&step->output.tensor), &step->output) &&
           planner_emit(planner, step);
}

/* A GEMM of matrices with no depth is all zeros. */
static bool lower_empty_sums(struct planner *planner, const struct node *node, struct step *step)
{
    static const struct fused_kernel zero = {
        1, {{FUNCTION_CONSTANT, SCALAR_FLOAT, .float_constant = 0}}};
    const struct tensor *output = output_layout(planner, node);
    *step = (struct step){.op = OP_ELEMENTWISE, .name = step->name, .fused_kernel = &zero};
    return emit_with_output(planner, step, output, last_axis(output));
}

static bool lower_step(struct planner *planner, const struct node *node, struct step *step)
{
    if (fusion_applies(planner, node)) {
        return lower_fused_kernel(planner, node, step);
    }
    if (op_info(node->op)->computes_statistics) {
        return lower_reduce(planner, node, step);
    }
    if (node->op == OP_MATMUL && shape_element_count(&step->inputs[0].tensor.shape) == 0) {
        return lower_empty_sums(planner, node, step);
    }
    if (node->op == OP_ATTENTION) {
        return lower_attention(planner, node, step);
    }
    if (node->op == OP_PUT) {
        return lower_put(planner, step);
    }
    return op_is_gemm(node->op) ? lower_gemm(planner, node, step)
                                : lower_plain(planner, node, step);
}

/* Refuses a run that takes the branch of an OP_CHOOSE which does not fit the shapes. */
static bool require_branch(struct planner *planner, const struct node *node, bool wanted)
{
    struct region *region = &planner->plan->region;
    struct fused_kernel *fused_kernel = REGION_NEW(region, struct fused_kernel, 1, planner->error);
    const char *name =
        region_format(region, planner->error, "%s: the branch that is taken runs at these shapes",
                      node_name(node));
    if (!fused_kernel || !name) {
        return false;
    }
    *fused_kernel =
        (struct fused_kernel){4,
                              {{FUNCTION_INPUT, SCALAR_BOOL, .input = 0},
                               {FUNCTION_CONSTANT, SCALAR_BOOL, .integer_constant = wanted},
                               {FUNCTION_EQUAL, SCALAR_BOOL, .operands = {0, 1}},
                               {FUNCTION_REQUIRE, SCALAR_BOOL, .operands = {2}}}};
    struct step step = {.op = OP_ELEMENTWISE, .name = name, .fused_kernel = fused_kernel};
    step.inputs[0] = input_operand(planner, node, 0);
    return emit_with_output(planner, &step, &step.inputs[0].tensor, 0);
}

bool lower_node(struct planner *planner, const struct node *node)
{
    const struct tensor *values = planner->walk.values;
    size_t chosen_input = node->op == OP_CHOOSE ? shape_walk_chosen_input(node, values) : 0;
    if (chosen_input) {
        planner_define(planner, node->output, input_operand(planner, node, chosen_input));
        return values[node->inputs[0]->id].buffer ||
               require_branch(planner, node, chosen_input == 1);
    }
    if (op_is_view(node->op)) {
        return lower_view(planner, node);
    }
    if (node->op == OP_CONCAT) {
        return lower_concat(planner, node);
    }
    struct step step = {.op = node->op, .args = node->args, .name = node_name(node)};
    for (size_t i = 0; i < node->input_count; i++) {
        step.inputs[i] = input_operand(planner, node, i);
    }
    if (!lower_step(planner, node, &step)) {
        return false;
    }
    planner_define(planner, node->output, step.output);
    return true;
}
