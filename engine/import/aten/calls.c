/* Runs each call's lowering, and binds its results to their variables. */
#include "engine/import/aten/calls.h"

#include "engine/import/aten/declarations.h"
#include "engine/import/aten/squeezed_axes.h"
#include "engine/import/aten/survey.h"

#include <string.h>

static void bind_results(struct aten *aten)
{
    const struct current_call *call = &aten->call;
    const struct aten_variable *self = aten_as_variable(aten_item(call->source->arguments, 0));
    for (size_t i = 0; i < call->result_count && !aten->ir->failed; i++) {
        const struct aten_variable *result = aten_result(aten, i);
        struct value *value =
            emit_round_to_dtype(aten->ir, call->results[i], declared_dtype(aten, result));
        declared_check(aten, result, value);
        struct symbol *symbol = NULL;
        if (call->result_symbols) {
            symbol = call->result_symbols[i];
        } else if (call->found.writes_in_place && i == 0) {
            symbol = symbol_find(aten, self);
            declared_check(aten, self, value);
            symbol_write(aten, symbol, value);
            if (symbol) {
                symbol->kept_axes = call->kept_axes;
            }
        } else if (result) {
            bool is_view = value && self && !call->found.copies &&
                           !aten_flag(aten, "copy", false) &&
                           declared_as_view(call->found.row->sharing, self, result);
            symbol = symbol_create(aten, value, is_view ? symbol_find(aten, self) : NULL);
        }
        symbol_bind(aten, result, symbol);
    }
}

static void run_lowering(struct aten *aten)
{
    const struct current_call *call = &aten->call;
    struct value *first = call->found.row->lower(aten);
    if (first) {
        aten_set_result(aten, 0, emit_cast(aten->ir, first, call->dtype));
    }
    aten_refuse_unread(aten);
    kept_axes_settle(aten);
    if (call->found.writes_in_place && (!first || call->result_count == 0)) {
        MALFORMED(aten->ir, "an operator that writes in place has no result");
    }
    bind_results(aten);
}

void aten_lower_call(struct aten *aten, const struct aten_call *source)
{
    struct builder *ir = aten->ir;
    const struct aten_variable *first = aten_as_variable(aten_item(source->results, 0));
    build_name_layer(ir, "%.60s%s%.60s%s", aten_call_title(source).text, first ? " (" : "",
                     first ? first->name : "", first ? ")" : "");
    const char *layer_name = ir->layer_name;
    aten->call = (struct current_call){
        .source = source,
        .found = aten_find_operator(source->name),
        .dtype = declared_value_dtype(aten, first),
        .declared_dtype = declared_dtype(aten, first),
        .results = SCRATCH(aten, struct value *, source->results.count),
        .result_count = source->results.count,
    };
    if (!ir->failed) {
        run_lowering(aten);
    }
    /* The error of a node of the IR begins with the name already. */
    if (ir->failed && layer_name && ir->error->code != ERROR_ALLOCATION_FAILED &&
        strncmp(ir->error->message, layer_name, strlen(layer_name)) != 0) {
        error_add_context(ir->error, "%s", layer_name);
    }
}

static void bind_inputs(struct aten *aten, const struct aten_graph *graph,
                        struct symbol *const *inputs, bool is_nested)
{
    for (size_t i = 0; i < graph->inputs.count && !aten->ir->failed; i++) {
        const struct aten_variable *input = aten_as_variable(aten_item(graph->inputs, i));
        aten->call.is_misdeclared = false;
        struct value *value = input ? symbol_read(aten, inputs[i]) : NULL;
        if (value) {
            declared_check(aten, input, value);
            symbol_bind(aten, input, inputs[i]);
        }
        if (value && !value->is_constant && !is_nested) {
            /* Requests send any float as FP32. */
            inputs[i]->value = emit_round_to_dtype(aten->ir, value, declared_dtype(aten, input));
            declared_check(aten, input, inputs[i]->value);
        }
    }
}

struct symbol **aten_lower_calls(struct aten *aten, const struct aten_graph *graph,
                                 struct symbol *const *inputs)
{
    struct symbol **outer_symbols = aten->symbols;
    struct current_call outer_call = aten->call;
    aten->symbols = SCRATCH(aten, struct symbol *, graph->variable_count);
    bind_inputs(aten, graph, inputs, outer_symbols != NULL);
    const bool *is_live = aten_find_live_calls(aten, graph);
    for (size_t n = 0; !aten->ir->failed && n < graph->call_count; n++) {
        if (is_live[n]) {
            aten_lower_call(aten, &graph->calls[n]);
        }
    }
    struct symbol **outputs = SCRATCH(aten, struct symbol *, graph->outputs.count);
    for (size_t i = 0; outputs && i < graph->outputs.count; i++) {
        const struct aten_argument *output = aten_item(graph->outputs, i);
        outputs[i] = output ? aten_to_symbol(aten, output) : NULL;
    }
    aten->symbols = outer_symbols;
    aten->call = outer_call;
    return aten->ir->failed ? NULL : outputs;
}
