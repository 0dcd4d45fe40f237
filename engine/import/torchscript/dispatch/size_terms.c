#include "engine/import/torchscript/dispatch/size_terms.h"

#include "engine/graph/ops/op_table.h"
#include "engine/model/model_definition.h"

#include <string.h>
#include <sys/param.h>

enum {
    MAX_FACTORS = 4
};

/* A size as a constant times some sizes that vary. Each of those is named after the first axis that
 * had it: value id * MAX_RANK + axis. Products are enough to see through reshapes. */
struct term {
    int64_t constant;
    uint32_t factors[MAX_FACTORS]; /* in order */
    int factor_count;
    unsigned input_axes; /* that it depends on; 0 exactly if it has no factors */
    bool is_unknown;     /* then only input_axes counts */
};

struct value_terms {
    struct term element; /* of an integer scalar; otherwise unknown */
    struct term sizes[];
};

/* One node, whose inputs have their terms. */
struct derivation {
    const struct size_terms *terms;
    struct builder *ir;
    const struct node *node;
    unsigned input_axes; /* behind all the sizes and elements of its inputs */
};

static struct term fixed(int64_t size)
{
    return (struct term){.constant = size};
}

static struct term unknown(unsigned input_axes)
{
    return (struct term){.input_axes = input_axes, .is_unknown = true};
}

static bool is_fixed_at(struct term term, int64_t size)
{
    return !term.is_unknown && term.factor_count == 0 && term.constant == size;
}

static bool have_same_factors(struct term left, struct term right)
{
    return !left.is_unknown && !right.is_unknown && left.factor_count == right.factor_count &&
           memcmp(left.factors, right.factors, left.factor_count * sizeof *left.factors) == 0;
}

static struct term multiply(struct term left, struct term right)
{
    left.input_axes |= right.input_axes;
    if (left.is_unknown || right.is_unknown ||
        left.factor_count + right.factor_count > MAX_FACTORS ||
        __builtin_mul_overflow(left.constant, right.constant, &left.constant)) {
        return unknown(left.input_axes);
    }
    for (int i = 0; i < right.factor_count; i++) {
        int place = left.factor_count++;
        for (; place > 0 && left.factors[place - 1] > right.factors[i]; place--) {
            left.factors[place] = left.factors[place - 1];
        }
        left.factors[place] = right.factors[i];
    }
    return left;
}

static struct term divide(struct term whole, struct term part)
{
    struct term quotient = {.input_axes = whole.input_axes};
    int cancelled_count = 0;
    for (int i = 0; i < MIN(whole.factor_count, MAX_FACTORS); i++) {
        if (cancelled_count < part.factor_count &&
            part.factors[cancelled_count] == whole.factors[i]) {
            cancelled_count++;
        } else {
            quotient.factors[quotient.factor_count++] = whole.factors[i];
        }
    }
    if (whole.is_unknown || part.is_unknown || cancelled_count < part.factor_count ||
        part.constant <= 0 || whole.constant % part.constant != 0) {
        return unknown(whole.input_axes | part.input_axes);
    }
    quotient.constant = whole.constant / part.constant;
    return quotient.factor_count > 0 ? quotient : fixed(quotient.constant);
}

static struct term broadcast(struct term left, struct term right)
{
    if (is_fixed_at(left, 1) || (!right.input_axes && !is_fixed_at(right, 1))) {
        return right;
    }
    bool is_left = is_fixed_at(right, 1) || !left.input_axes ||
                   (have_same_factors(left, right) && left.constant == right.constant);
    return is_left ? left : unknown(left.input_axes | right.input_axes);
}

static const struct value_terms *terms_of(const struct size_terms *terms, const struct value *value)
{
    return value && value->id < terms->count ? terms->by_value[value->id] : NULL;
}

unsigned axes_behind_size(const struct size_terms *terms, const struct value *value, int axis)
{
    return terms_of(terms, value) ? terms_of(terms, value)->sizes[axis].input_axes : 0;
}

unsigned axes_behind_elements(const struct size_terms *terms, const struct value *value)
{
    return terms_of(terms, value) ? terms_of(terms, value)->element.input_axes : 0;
}

/* An axis that the input lacks broadcasts. */
static struct term size_of(const struct derivation *at, size_t input, int axis)
{
    const struct value *value = at->node->inputs[input];
    struct shape shape = value_sample_shape(at->ir, value);
    if (axis < 0 || axis >= shape.rank) {
        return fixed(1);
    }
    const struct value_terms *own = terms_of(at->terms, value);
    return own ? own->sizes[axis] : fixed(shape.dims[axis]);
}

static struct term element_of(const struct derivation *at, size_t input)
{
    const struct value *value = at->node->inputs[input];
    const struct value_terms *own = terms_of(at->terms, value);
    const struct tensor *sample = &at->ir->tracer->samples[value->id];
    if (own && own->element.input_axes) {
        return own->element;
    }
    return sample->buffer && sample->dtype == DTYPE_INT64 && sample->shape.rank == 0
               ? fixed(dtype_read_integer(DTYPE_INT64, tensor_data(sample)))
               : unknown(0);
}

/* A negative multiple of a size could be the -1 of a reshape. */
static struct term element_as_size(const struct derivation *at, size_t input)
{
    struct term term = element_of(at, input);
    return term.is_unknown || (term.factor_count > 0 && term.constant <= 0)
               ? unknown(at->input_axes)
               : term;
}

static struct term broadcast_size(const struct derivation *at, size_t first, size_t end, int axis)
{
    int from_end = value_rank(at->ir, at->node->output) - axis;
    struct term size = fixed(1);
    for (size_t i = first; i < end; i++) {
        size = broadcast(size, size_of(at, i, value_rank(at->ir, at->node->inputs[i]) - from_end));
    }
    return size;
}

static struct term reshaped_size(const struct derivation *at, int axis)
{
    struct term size = element_as_size(at, 1 + (size_t)axis);
    if (!is_fixed_at(size, -1)) {
        return size;
    }
    struct term whole = fixed(1);
    struct term others = fixed(1);
    for (int own = 0; own < value_rank(at->ir, at->node->inputs[0]); own++) {
        whole = multiply(whole, size_of(at, 0, own));
    }
    for (size_t i = 1; i < at->node->input_count; i++) {
        others = i == 1 + (size_t)axis ? others : multiply(others, element_as_size(at, i));
    }
    return divide(whole, others);
}

static struct term joined_size(const struct derivation *at, int axis)
{
    struct term size = size_of(at, 0, axis);
    for (size_t i = 1; i < at->node->input_count; i++) {
        struct term next = size_of(at, i, axis);
        if (axis != at->node->args.axis) {
            size = next.input_axes ? size : next;
        } else if (!have_same_factors(size, next) ||
                   __builtin_add_overflow(size.constant, next.constant, &size.constant)) {
            size = unknown(size.input_axes | next.input_axes);
        }
    }
    return size;
}

static struct term sliced_size(const struct derivation *at, int axis)
{
    struct term size = size_of(at, 0, axis);
    return axis != at->node->args.slice.axis
               ? size
               : unknown(size.input_axes | axes_behind_elements(at->terms, at->node->inputs[1]) |
                         axes_behind_elements(at->terms, at->node->inputs[2]));
}

static struct term taken_size(const struct derivation *at, int axis, bool is_last)
{
    if (at->node->args.indexed.is_lookup) {
        return is_last ? size_of(at, 0, 1) : size_of(at, 1, axis);
    }
    return broadcast_size(at, axis == at->node->args.indexed.axis, 2, axis);
}

static struct term windowed_size(const struct derivation *at, const struct window *window, int axis)
{
    int slot = axis - 2;
    bool is_kept = slot < 0 || (window->stride[slot] == 1 &&
                                window->pad_before[slot] + window->pad_after[slot] ==
                                    window->dilation[slot] * (window->size[slot] - 1));
    return is_kept ? size_of(at, 0, axis) : unknown(size_of(at, 0, axis).input_axes);
}

/* An unknown term that depends on no axis is the sample's size. */
static struct term derive_size(const struct derivation *at, int axis)
{
    const struct node *node = at->node;
    const union op_args *args = &node->args;
    int rank = value_rank(at->ir, node->output);
    bool is_last = axis == rank - 1;
    switch (node->op) {
    case OP_RESHAPE:
        return reshaped_size(at, axis);
    case OP_EXPAND:
        return is_fixed_at(element_of(at, 1 + (size_t)axis), -1)
                   ? broadcast_size(at, 0, 1, axis)
                   : element_as_size(at, 1 + (size_t)axis);
    case OP_PERMUTE:
        return size_of(at, 0, args->permute.axes[axis]);
    case OP_SLICE:
        return sliced_size(at, axis);
    case OP_SELECT:
        return size_of(at, 0, axis + (axis >= args->select.axis));
    case OP_RANGE:
        return element_as_size(at, 0);
    case OP_CONCAT:
        return joined_size(at, axis);
    case OP_TAKE:
        return taken_size(at, axis, is_last);
    case OP_PUT:
        return size_of(at, 2, axis);
    case OP_ELEMENTWISE:
        return broadcast_size(at, 0, args->elementwise.is_per_channel ? 1 : node->input_count,
                              axis);
    case OP_LINEAR:
        return is_last ? size_of(at, GEMM_WEIGHT, 0) : size_of(at, GEMM_X, axis);
    case OP_CONVOLUTION:
        return axis == 1 ? size_of(at, GEMM_WEIGHT, 0)
                         : windowed_size(at, &args->gemm.window, axis);
    case OP_POOL:
        return windowed_size(at, &args->pool.window, axis);
    case OP_ADAPTIVE_POOL:
        return axis >= 2 && args->adaptive_pool.size[axis - 2] > 0 ? unknown(0)
                                                                   : size_of(at, 0, axis);
    case OP_MATMUL:
        return is_last ? size_of(at, 1, axis - args->transposes_right) : size_of(at, 0, axis);
    case OP_REDUCE:
        return axis >= args->reduce.first_axis && axis <= args->reduce.last_axis
                   ? fixed(1)
                   : size_of(at, 0, axis);
    case OP_SORT:
        return is_last ? element_as_size(at, 1) : size_of(at, 0, axis);
    case OP_ATTENTION:
        return size_of(at, is_last ? ATTENTION_VALUE : ATTENTION_QUERY, axis);
    case OP_COPY:
    case OP_REQUIRE:
    case OP_ACTIVATION:
    case OP_LAYER_NORM:
    case OP_RMS_NORM:
    case OP_SOFTMAX:
    case OP_SCAN:
        return size_of(at, 0, axis);
    default:
        return unknown(at->input_axes);
    }
}

static struct term derive_element(const struct derivation *at)
{
    const struct node *node = at->node;
    if (node->op == OP_SIZE) {
        return size_of(at, 0, node->args.axis);
    }
    bool multiplies = node->op == OP_ELEMENTWISE &&
                      node->args.elementwise.function == FUNCTION_MULTIPLY &&
                      value_rank(at->ir, node->output) == 0;
    return multiplies ? multiply(element_of(at, 0), element_of(at, 1)) : unknown(at->input_axes);
}

static struct term own_factor(const struct value *value, int axis, unsigned input_axes)
{
    return (struct term){1, {(uint32_t)(value->id * MAX_RANK + axis)}, 1, .input_axes = input_axes};
}

/* A size that an input has is read from that input, which leaves the value free to be fused. */
static void tell_tracer(struct size_terms *terms, struct builder *ir, struct value *value)
{
    int rank = value_rank(ir, value);
    struct size_source *sources = build_allocate(ir, &terms->region, rank, sizeof *sources);
    for (int axis = 0; sources && axis < rank; axis++) {
        struct term size = terms->by_value[value->id]->sizes[axis];
        struct value *owner = ir->graph->values[size.factors[0] / MAX_RANK];
        if (size.factor_count == 1 && size.constant == 1 && !owner->producer) {
            sources[axis] = (struct size_source){owner, (int)(size.factors[0] % MAX_RANK)};
        } else if (size.input_axes) {
            sources[axis] = (struct size_source){value, axis};
        }
        if (sources[axis].value != value) {
            ir->tracer->traces[value->id].sizes[axis] = NULL;
        }
    }
    ir->tracer->traces[value->id].size_sources = sources;
}

static struct value_terms *add_terms(struct size_terms *terms, struct builder *ir,
                                     const struct value *value)
{
    size_t size_bytes = sizeof(struct value_terms) + value_rank(ir, value) * sizeof(struct term);
    return terms->by_value[value->id] = build_allocate(ir, &terms->region, 1, size_bytes);
}

static void count_folding(struct size_terms *terms, struct builder *ir, const struct node *node)
{
    if (value_follows_from_shapes(ir, node->output) && node->op != OP_SIZE) {
        const struct tensor *inputs[MAX_NODE_OPERANDS];
        struct op_call call = node_op_call(node, ir->tracer->samples, inputs);
        const struct tensor *first = inputs[0];
        bool is_view = first && first->buffer == call.output->buffer;
        terms->folded_operation_count += is_view ? 0
                                                 : MAX(op_operation_count(node->op, &call),
                                                       (double)op_element_count(node->op, &call));
    }
}

static void derive(struct size_terms *terms, struct builder *ir, const struct node *node)
{
    struct derivation at = {terms, ir, .node = node};
    for (size_t i = 0; i < node->input_count; i++) {
        at.input_axes |= axes_behind_elements(terms, node->inputs[i]);
        for (int axis = 0; axis < value_rank(ir, node->inputs[i]); axis++) {
            at.input_axes |= axes_behind_size(terms, node->inputs[i], axis);
        }
    }
    struct value_terms *own = add_terms(terms, ir, node->output);
    if (!own) {
        return;
    }
    struct shape sample = value_sample_shape(ir, node->output);
    for (int axis = 0; axis < sample.rank; axis++) {
        struct term size = derive_size(&at, axis);
        size = size.is_unknown ? own_factor(node->output, axis, size.input_axes) : size;
        own->sizes[axis] = size.input_axes ? size : fixed(sample.dims[axis]);
    }
    own->element = derive_element(&at);
    tell_tracer(terms, ir, node->output);
}

void size_terms_update(struct size_terms *terms, struct builder *ir)
{
    while (!ir->failed && terms->count < ir->graph->value_count &&
           build_check(ir, REGION_GROW(&terms->region, terms->by_value, terms->count, ir->error))) {
        const struct value *value = ir->graph->values[terms->count++];
        const struct node *node = value_origin(ir, value);
        if (node) {
            count_folding(terms, ir, node);
        }
        if (node && !value->is_constant) {
            derive(terms, ir, node);
        }
    }
}

void size_terms_add_input(struct size_terms *terms, struct builder *ir, struct value *input,
                          const struct shape *declared)
{
    size_terms_update(terms, ir);
    struct value_terms *own = ir->failed ? NULL : add_terms(terms, ir, input);
    if (!own) {
        return;
    }
    own->element = unknown(0);
    for (int axis = 0; axis < declared->rank; axis++) {
        own->sizes[axis] = declared->dims[axis] == FREE_DIMENSION
                               ? own_factor(input, axis, 1U << axis)
                               : fixed(declared->dims[axis]);
    }
    tell_tracer(terms, ir, input);
}
