#include "engine/import/torchscript/dispatch/operator_calls.h"

#include "engine/core/text/patterns.h"
#include "engine/import/aten/calls.h"
#include "engine/import/aten/lowering_table.h"
#include "engine/import/torchscript/dispatch/graph_operands.h"
#include "engine/import/torchscript/dispatch/promotion.h"
#include "engine/import/torchscript/dispatch/schemas.h"
#include "engine/import/torchscript/dispatch/sharing.h"
#include "engine/import/torchscript/dispatch/size_doubles.h"

#include <string.h>

enum {
    STEPS_PER_CALL = 40,
    MAX_RESULT_COUNT = 100 * 1000,
    /* Folding may take this many operations, and this many more for each byte of the weights. */
    FOLDING_ALLOWANCE = 100 * 1000 * 1000,
    FOLDING_PER_BYTE = 4,
};

bool check_folding(struct evaluation *evaluation)
{
    double most = FOLDING_ALLOWANCE +
                  FOLDING_PER_BYTE * (double)evaluation->importer->files->checkpoint->storage_bytes;
    if (evaluation->terms.folded_operation_count > most) {
        PAST_LIMIT(evaluation,
                   "the code computes more from constants than the limit of %.0f operations", most);
    }
    return !evaluation->ir->failed;
}

static bool is_named(const struct operator_call *call, const char *names)
{
    return aten_names_include(names, call->name, strlen(call->name));
}

static struct aten_argument to_argument(struct evaluation *evaluation, struct datum value,
                                        bool is_item)
{
    if (value.operand) {
        use_operand(evaluation, value.operand);
        return (struct aten_argument){.type = ATEN_VARIABLE, .variable = &value.operand->variable};
    }
    switch (value.kind) {
    case DATUM_NONE:
        return (struct aten_argument){.type = ATEN_NONE};
    case DATUM_BOOL:
        return (struct aten_argument){.type = ATEN_BOOL, .integer = value.integer};
    case DATUM_INTEGER:
        return (struct aten_argument){.type = ATEN_INTEGER, .integer = value.integer};
    case DATUM_FLOAT:
        return (struct aten_argument){.type = ATEN_FLOAT, .number = value.real};
    case DATUM_STRING:
        return (struct aten_argument){.type = ATEN_STRING, .string = value.text};
    default:
        break;
    }
    if (is_item || (value.kind != DATUM_LIST && value.kind != DATUM_TUPLE)) {
        return (struct aten_argument){.type = ATEN_OTHER};
    }
    struct call_arguments listed = items_of(value);
    struct aten_argument *items = EVALUATION_NEW(evaluation, struct aten_argument, listed.count);
    for (size_t i = 0; items && i < listed.count; i++) {
        items[i] = to_argument(evaluation, argument_at(listed, i), true);
    }
    return (struct aten_argument){.type = ATEN_LIST, .list = {items, items ? listed.count : 0}};
}

static struct aten_list to_arguments(struct evaluation *evaluation, struct call_arguments named)
{
    struct aten_argument *items = EVALUATION_NEW(evaluation, struct aten_argument, named.count);
    for (size_t i = 0; items && i < named.count; i++) {
        items[i] = to_argument(evaluation, argument_at(named, i), false);
        items[i].name = named.items[i].key.text;
    }
    return (struct aten_list){items, items ? named.count : 0};
}

static struct datum size_along(struct evaluation *evaluation, const struct operator_call *call,
                               struct datum axis)
{
    return call_for_number(evaluation, "sym_size",
                           POSITIONAL(argument_at(call->arguments, 0),
                                      axis.kind == DATUM_NONE ? datum_of_integer(0) : axis));
}

/* How many parts a split gives. An empty axis gives one, or as many chunks as were asked for. */
static int64_t count_parts(struct evaluation *evaluation, const struct operator_call *call)
{
    struct builder *ir = evaluation->ir;
    struct datum second = argument_at(call->arguments, 1);
    if (is_named(call, "meshgrid") || second.kind == DATUM_LIST) {
        return (int64_t)items_of(argument_at(call->arguments, second.kind == DATUM_LIST)).count;
    }
    struct datum length = size_along(evaluation, call, argument_named(call->arguments, "dim"));
    if (is_named(call, "unbind")) {
        return fixed_integer(evaluation, length);
    }
    struct value *one = emit_integer(ir, 1);
    struct value *size = value_of_datum(evaluation, length);
    struct value *given = value_of_datum(evaluation, second);
    bool is_chunk = is_named(call, "chunk|unsafe_chunk");
    struct value *part_size = is_chunk ? emit_ceil_divide(ir, size, given) : given;
    struct value *count =
        emit_where(ir, size, emit_ceil_divide(ir, size, emit_clamp(ir, part_size, one, NULL)),
                   is_chunk ? given : one);
    return guard_integer(evaluation,
                         datum_of_value(evaluation, count, ATEN_PYTHON_NUMBER, DTYPE_INT64));
}

static void note_first_layer(struct evaluation *evaluation, const struct operator_call *call)
{
    struct call_arguments arguments = call->arguments;
    struct datum weight = argument_named(arguments, "weight");
    struct datum input = argument_at(arguments, is_named(call, "embedding|addmm"));
    struct first_layer layer = {.kind = FIRST_LAYER_LINEAR};
    int axis = 1;
    if (is_named(call, "embedding|embedding_bag")) {
        layer.kind = FIRST_LAYER_EMBEDDING;
        input = argument_at(arguments, 1);
    } else if (call->found.table == &aten_convolution_table) {
        layer.kind = FIRST_LAYER_CONVOLUTION;
        axis = !strstr(call->name, "transpose") && !argument_named(arguments, "transposed").integer;
    } else if (call->found.table == &aten_recurrent_table) {
        layer.kind = FIRST_LAYER_RECURRENT;
        weight = argument_at(items_of(argument_named(arguments, "params")), 0);
    } else if (is_named(call, "matmul|mm|addmm")) {
        weight = argument_at(arguments, is_named(call, "addmm") ? 2 : 1);
        axis = 0;
    } else if (is_named(call, "layer_norm|batch_norm")) {
        axis = 0;
    } else if (!is_named(call, "linear")) {
        return;
    }
    if (weight.kind != DATUM_TENSOR || input.kind != DATUM_TENSOR ||
        value_follows_from_shapes(evaluation->ir, value_of_datum(evaluation, input))) {
        return;
    }
    struct shape shape = value_sample_shape(evaluation->ir, value_of_datum(evaluation, weight));
    struct datum groups = argument_named(arguments, "groups");
    bool is_grouped = axis == 1 && groups.kind == DATUM_INTEGER && groups.integer > 0 &&
                      groups.integer <= shape.dims[0];
    layer.spatial_rank = shape.rank - 2;
    layer.width = shape.dims[axis] * (is_grouped ? groups.integer : 1);
    layer.dtype = weight.operand->variable.dtype;
    evaluation->first_layer = layer;
}

/* The free axes of the inputs that decide the call's numbers, and those of its tensors that are
 * made from sizes alone. A lowering may need such an argument to be fixed. */
static unsigned find_axes_behind(struct evaluation *evaluation, struct aten_list arguments)
{
    unsigned axes = 0;
    for (size_t i = 0; i < arguments.count; i++) {
        const struct aten_variable *variable = aten_as_variable(&arguments.items[i]);
        const struct symbol *symbol = variable ? evaluation->aten.symbols[variable->index] : NULL;
        if (symbol && value_follows_from_shapes(evaluation->ir, symbol->value)) {
            axes |= axes_behind_elements(&evaluation->terms, symbol->value);
        }
        axes |= find_axes_behind(evaluation, aten_as_list(&arguments.items[i]));
    }
    return axes;
}

/* Makes the results' variables. False on failure. */
static bool declare_results(struct evaluation *evaluation, struct operator_call *call,
                            enum aten_variable_type type)
{
    size_t count = call->lowered.results.count;
    struct aten_argument *variables = EVALUATION_NEW(evaluation, struct aten_argument, count);
    call->results = EVALUATION_NEW(evaluation, struct graph_operand *, count);
    call->lowered.results.items = variables;
    for (size_t i = 0; i < count && spend_steps(evaluation, STEPS_PER_CALL); i++) {
        enum dtype dtype = result_dtype(evaluation, &call->found, call->name, call->arguments, i);
        call->results[i] = new_operand(evaluation, type, dtype);
        if (call->results[i]) {
            variables[i] = (struct aten_argument){.type = ATEN_VARIABLE,
                                                  .variable = &call->results[i]->variable};
        }
    }
    return !evaluation->ir->failed;
}

static void lower(struct evaluation *evaluation, struct operator_call *call)
{
    struct aten *aten = &evaluation->aten;
    sharing_prepare(evaluation, call);
    if (aten->ir->failed) {
        return;
    }
    aten_lower_call(aten, &call->lowered);
    aten->call = (struct current_call){0};
    if (aten->ir->failed) {
        bool may_be_free = aten->ir->error->code == ERROR_UNSUPPORTED_OPERATION;
        evaluation->axes_to_fix =
            may_be_free ? find_axes_behind(evaluation, call->lowered.arguments) : 0;
        return;
    }
    sharing_settle(call);
    size_terms_update(&evaluation->terms, aten->ir);
    check_folding(evaluation);
    const struct aten_variable *first = aten_as_variable(aten_item(call->lowered.results, 0));
    evaluation->has_doubles |= first && first->dtype == DTYPE_FP64 && !aten->ir->failed &&
                               value_rank(aten->ir, aten->symbols[first->index]->value) > 0;
}

/* NULL unless Brine has the operator. */
static struct operator_call *begin_call(struct evaluation *evaluation, const char *name)
{
    struct operator_call *call = EVALUATION_NEW(evaluation, struct operator_call, 1);
    char *names = EVALUATION_NEW(evaluation, char, 2 * (strlen(name) + sizeof "aten."));
    if (!names) {
        return NULL;
    }
    char *table_name = stpcpy(stpcpy(names, strchr(name, '.') ? "" : "aten."), name) + 1;
    call->lowered = (struct aten_call){names, .overload = ""};
    call->found = aten_find_operator(names);
    if (!call->found.row || starts_with(name, "higher_order.")) {
        UNSUPPORTED(evaluation->ir, "Brine does not run the operator %.100s", names);
        return NULL;
    }
    call->name = memcpy(table_name, call->found.name, call->found.name_length);
    return call;
}

static struct datum call_for(struct evaluation *evaluation, const char *name,
                             struct call_arguments arguments, enum aten_variable_type type)
{
    struct operator_call *call =
        spend_steps(evaluation, STEPS_PER_CALL) ? begin_call(evaluation, name) : NULL;
    if (!call) {
        return (struct datum){0};
    }
    size_t count = 0;
    call->arguments = resolve_overload(evaluation, call->name, arguments, &count);
    if (evaluation->first_layer.kind == FIRST_LAYER_UNKNOWN) {
        note_first_layer(evaluation, call);
    }
    if (is_named(call, "lstm|gru|rnn_tanh|rnn_relu")) { /* these are unrolled */
        bool is_batch_first = argument_named(call->arguments, "batch_first").integer;
        fixed_integer(evaluation, size_along(evaluation, call, datum_of_integer(is_batch_first)));
    }
    struct call_arguments factors = items_of(argument_named(call->arguments, "scale_factors"));
    for (size_t i = 0; i < factors.count; i++) {
        fixed_number(evaluation, argument_at(factors, i));
    }
    bool gives_list =
        is_named(call, "split|unsafe_split|split_with_sizes|chunk|unsafe_chunk|unbind|meshgrid");
    count = gives_list ? (size_t)count_parts(evaluation, call) : count;
    if (count > MAX_RESULT_COUNT) {
        UNSUPPORTED(evaluation->ir, "a tensor is cut into more parts than the limit of %d",
                    MAX_RESULT_COUNT);
    }
    call->lowered.results.count = count;
    if (declare_results(evaluation, call, type) && count == 1) {
        call->arguments = settle_size_doubles(evaluation, call->name, call->arguments,
                                              call->results[0]->variable.dtype);
    }
    call->lowered.arguments = to_arguments(evaluation, call->arguments);
    if (!evaluation->ir->failed) {
        lower(evaluation, call);
    }
    if (evaluation->ir->failed || (count == 0 && !gives_list)) {
        return (struct datum){0};
    }
    if (count == 1 && !gives_list) {
        return datum_of_operand(evaluation, call->results[0]);
    }
    struct datum results = new_collection(evaluation, gives_list ? DATUM_LIST : DATUM_TUPLE);
    for (size_t i = 0; i < count; i++) {
        add_item(evaluation, results, (struct datum){0},
                 datum_of_operand(evaluation, call->results[i]));
    }
    return results;
}

struct datum call_operator(struct evaluation *evaluation, const char *name,
                           struct call_arguments arguments)
{
    return call_for(evaluation, name, arguments, ATEN_TENSOR);
}

struct datum call_for_number(struct evaluation *evaluation, const char *name,
                             struct call_arguments arguments)
{
    return call_for(evaluation, name, arguments, ATEN_PYTHON_NUMBER);
}
