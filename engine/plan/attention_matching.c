/* Finds attention that a program spells out as matmul(softmax(masked(scaled(matmul(q, k)))), v),
 * and puts one OP_ATTENTION in its place. This is done for each plan and not by a pass, because
 * only sizes tell which reshapes keep the matrices and which way an operand broadcasts. */
#include "engine/plan/planner.h"

#include "engine/graph/ops/op_table.h"

#include <math.h>
#include <string.h>

/* The functions below take the shape walk's values, by id. */

/* The node that computes `value` in a run, if it is of this kind. */
static const struct node *producer_of_kind(const struct tensor *values, const struct value *value,
                                           enum op_kind op)
{
    const struct node *node = value && !values[value->id].buffer ? value->producer : NULL;
    return node && node->op == op ? node : NULL;
}

static const struct node *producer_applying(const struct tensor *values, const struct value *value,
                                            enum function function)
{
    const struct node *node = producer_of_kind(values, value, OP_ELEMENTWISE);
    return node && node->args.elementwise.function == function ? node : NULL;
}

/* The one number that a known value repeats, or NaN. */
static double known_number(const struct tensor *values, const struct value *value)
{
    const struct tensor *tensor = &values[value->id];
    return tensor->buffer && tensor_span_count(tensor) == 1
               ? dtype_read_double(tensor->dtype, tensor_data(tensor))
               : NAN;
}

/* True if two values are stacks of as many matrices, of one size. */
static bool has_same_matrices(const struct tensor *values, const struct value *left,
                              const struct value *right)
{
    const struct shape *a = &values[left->id].shape;
    const struct shape *b = &values[right->id].shape;
    return a->rank >= 2 && b->rank >= 2 && shape_element_count(a) == shape_element_count(b) &&
           memcmp(&a->dims[a->rank - 2], &b->dims[b->rank - 2], 2 * sizeof a->dims[0]) == 0;
}

/* Goes back through copies and reshapes that leave each matrix as it is, and in its turn. */
static struct value *before_reshapes(const struct tensor *values, struct value *value)
{
    for (;;) {
        const struct node *node = values[value->id].buffer ? NULL : value->producer;
        bool keeps_order = node && (node->op == OP_COPY || node->op == OP_RESHAPE ||
                                    node->op == OP_FLATTEN || node->op == OP_EXPAND);
        if (!keeps_order || !has_same_matrices(values, node->inputs[0], value)) {
            return value;
        }
        value = node->inputs[0];
    }
}

/* Goes back through those, and through multiplications by positive numbers, which join `scale`. */
static struct value *before_scaling(const struct tensor *values, struct value *value, double *scale)
{
    for (;;) {
        value = before_reshapes(values, value);
        const struct node *product = producer_applying(values, value, FUNCTION_MULTIPLY);
        const struct node *node =
            product ? product : producer_applying(values, value, FUNCTION_DIVIDE);
        if (!node) {
            return value;
        }
        int side = product && values[node->inputs[0]->id].buffer ? 1 : 0;
        double factor = known_number(values, node->inputs[1 - side]);
        if (!(factor > 0 && isfinite(factor)) ||
            !has_same_matrices(values, node->inputs[side], value)) {
            return value;
        }
        *scale *= product ? factor : 1 / factor;
        value = node->inputs[side];
    }
}

/* Whether `node` masks the scores in its input `side`. `scale` is what later multiplies them. */
static bool read_mask(const struct tensor *values, const struct node *node, int side, double scale,
                      struct mask_rule *rule, struct value **mask)
{
    enum function function = node->args.elementwise.function;
    if (function == FUNCTION_WHERE && side > 0) {
        float fill = (float)(known_number(values, node->inputs[3 - side]) * scale);
        *rule = (struct mask_rule){side == 1 ? MASK_KEEPS : MASK_HIDES, fill};
        *mask = node->inputs[0];
        return !isnan(fill);
    }
    bool adds = function == FUNCTION_ADD && side < 2;
    if (!adds && !(function == FUNCTION_SUBTRACT && side == 0)) {
        return false;
    }
    *rule = (struct mask_rule){MASK_ADDS, (float)(adds ? scale : -scale)};
    *mask = node->inputs[1 - side];
    return true;
}

/* Follows the softmax's input back to the GEMM of queries and keys, and fills in all that it meets.
 * It has passed `later_count` masks already. Returns the count of masks from here back, or -1. */
static int match_scores(const struct tensor *values, struct value *scores, double scale,
                        int later_count, struct spelled_attention *match)
{
    struct attention_args *args = &match->node.args.attention;
    scores = before_scaling(values, scores, &scale);
    const struct node *node = producer_of_kind(values, scores, OP_MATMUL);
    if (node) {
        match->inputs[ATTENTION_QUERY] = before_scaling(values, node->inputs[0], &scale);
        match->inputs[ATTENTION_KEY] = before_scaling(values, node->inputs[1], &scale);
        match->is_transposed[ATTENTION_KEY] = !node->args.transposes_right;
        match->scores = scores;
        args->scale = (float)scale;
        return isnormal(args->scale) ? 0 : -1;
    }
    node =
        later_count < ATTENTION_MAX_MASKS ? producer_of_kind(values, scores, OP_ELEMENTWISE) : NULL;
    for (int side = 0; node && side < (int)node->input_count && node->inputs[side]; side++) {
        struct mask_rule rule;
        struct value *mask;
        int count = has_same_matrices(values, node->inputs[side], scores) &&
                            read_mask(values, node, side, scale, &rule, &mask)
                        ? match_scores(values, node->inputs[side], scale, later_count + 1, match)
                        : -1;
        if (count >= 0) {
            args->masks[count] = rule;
            match->inputs[ATTENTION_MASKS + count] = mask;
            match->masked_shapes[count] = values[scores->id].shape;
            return count + 1;
        }
    }
    return -1;
}

/* Goes back through reshapes, and through casts to and from BOOL, which keep an element's truth. */
static struct value *before_truth_casts(const struct tensor *values, struct value *value)
{
    value = before_reshapes(values, value);
    const struct node *cast = producer_applying(values, value, FUNCTION_CAST);
    bool keeps_truth = cast && (values[value->id].dtype == DTYPE_BOOL ||
                                values[cast->inputs[0]->id].dtype == DTYPE_BOOL);
    return keeps_truth ? before_truth_casts(values, cast->inputs[0]) : value;
}

/* The x of a `value` that is x == number, or NULL. Accepts NULL. */
static struct value *compared_with(const struct tensor *values, struct value *value, double number)
{
    const struct node *node =
        value ? producer_applying(values, before_truth_casts(values, value), FUNCTION_EQUAL) : NULL;
    return node && known_number(values, node->inputs[1]) == number &&
                   has_same_matrices(values, node->inputs[0], node->output)
               ? node->inputs[0]
               : NULL;
}

/* The softmax inside where(~any(~(x == -inf), -1), 0, softmax(x)), which is what PyTorch decomposes
 * its safe softmax to; or NULL. */
static const struct node *find_guarded_softmax(const struct tensor *values, struct value *weights)
{
    const struct node *guard = producer_applying(values, weights, FUNCTION_WHERE);
    if (!guard || known_number(values, guard->inputs[1]) != 0 ||
        !has_same_matrices(values, guard->inputs[2], weights)) {
        return NULL;
    }
    const struct node *softmax =
        producer_of_kind(values, before_reshapes(values, guard->inputs[2]), OP_SOFTMAX);
    struct value *any = compared_with(values, guard->inputs[0], 0);
    const struct node *sum =
        any ? producer_of_kind(values, before_truth_casts(values, any), OP_REDUCE) : NULL;
    if (!softmax || !sum || sum->args.reduce.kind != REDUCTION_SUM ||
        sum->args.reduce.first_axis != values[sum->inputs[0]->id].shape.rank - 1) {
        return NULL;
    }
    struct value *x = compared_with(values, compared_with(values, sum->inputs[0], 0), -INFINITY);
    return x && before_reshapes(values, x) == before_reshapes(values, softmax->inputs[0]) ? softmax
                                                                                          : NULL;
}

static bool match_attention(const struct planner *planner, const struct node *node,
                            struct spelled_attention *match)
{
    struct tensor *values = planner->walk.values;
    const struct tensor *output = &values[node->output->id];
    if (node->op != OP_MATMUL || output->buffer || value_is_unfit(output)) {
        return false;
    }
    struct value *weights = before_reshapes(values, node->inputs[0]);
    const struct node *guarded = find_guarded_softmax(values, weights);
    const struct node *softmax = guarded ? guarded : producer_of_kind(values, weights, OP_SOFTMAX);
    if (!softmax || softmax->args.softmax.kind == SOFTMAX_LOG) {
        return false;
    }
    const struct tensor *inputs[MAX_NODE_OPERANDS];
    struct op_call call = node_op_call(softmax, values, inputs);
    if (op_info(OP_SOFTMAX)->worked_axes(&call).first != inputs[0]->shape.rank - 1) {
        return false;
    }
    *match = (struct spelled_attention){
        .node = {OP_ATTENTION, .name = node->name, .input_count = ATTENTION_INPUT_COUNT,
                 .output = node->output},
        .inputs[ATTENTION_VALUE] = before_reshapes(values, node->inputs[1]),
        .is_transposed[ATTENTION_VALUE] = node->args.transposes_right,
    };
    match->node.args.attention.keeps_nan = !guarded && softmax->args.softmax.kind == SOFTMAX_PLAIN;
    int mask_count = match_scores(values, softmax->inputs[0], 1, 0, match);
    bool prefers_gemms = mask_count > 0 && planner->plan->options.spells_out_masks;
    return mask_count >= 0 && !prefers_gemms && shape_element_count(&output->shape) > 0 &&
           shape_element_count(&inputs[0]->shape) > 0 &&
           shape_element_count(&values[match->inputs[ATTENTION_QUERY]->id].shape) > 0;
}

/* Gives `kept` the nodes that a run needs once the matches stand in, and marks what they read. */
static void keep_needed_nodes(const struct planner *planner, const struct graph *graph,
                              bool *is_read, struct graph *kept)
{
    kept->node_count = 0;
    for (size_t n = 0; n < graph->node_count; n++) {
        size_t id = graph->nodes[n]->output->id;
        if (!planner->walk.values[id].buffer) {
            kept->nodes[kept->node_count++] =
                planner->spelled[id] ? &planner->spelled[id]->node : graph->nodes[n];
        }
    }
    memset(is_read, 0, graph->value_count * sizeof *is_read);
    graph_drop_unread_nodes(kept, is_read);
}

bool attention_match(struct planner *planner, const struct graph *graph, struct graph *matched)
{
    struct region *scratch = &planner->scratch;
    struct error *error = planner->error;
    *matched = *graph;
    planner->spelled = REGION_NEW(scratch, struct spelled_attention *, graph->value_count, error);
    if (!planner->spelled) {
        return false;
    }
    bool has_match = false;
    for (size_t n = 0; n < graph->node_count; n++) {
        struct spelled_attention match;
        if (match_attention(planner, graph->nodes[n], &match)) {
            struct spelled_attention *copy =
                REGION_NEW(scratch, struct spelled_attention, 1, error);
            if (!copy) {
                return false;
            }
            *copy = match;
            copy->node.inputs = copy->inputs;
            planner->spelled[match.node.output->id] = copy;
            has_match = true;
        }
    }
    if (!has_match) {
        return true;
    }
    bool *is_read = REGION_NEW(scratch, bool, graph->value_count, error);
    matched->nodes = REGION_NEW(scratch, struct node *, graph->node_count, error);
    if (!is_read || !matched->nodes) {
        return false;
    }
    /* Scores that something else reads, such as returned weights, are computed anyway. */
    keep_needed_nodes(planner, graph, is_read, matched);
    for (size_t id = 0; id < graph->value_count; id++) {
        if (planner->spelled[id] && is_read[planner->spelled[id]->scores->id]) {
            planner->spelled[id] = NULL;
        }
    }
    keep_needed_nodes(planner, graph, is_read, matched);
    return true;
}
