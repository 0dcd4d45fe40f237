#include "engine/import/aten/aten_lower.h"

#include "engine/graph/ops/shape_rules.h"
#include "engine/import/aten/calls.h"
#include "engine/import/aten/survey.h"

static struct symbol *adopt_input(struct aten *aten, const struct aten_input *input)
{
    struct builder *ir = aten->ir;
    struct value *value = input->value;
    enum dtype stored_dtype =
        value->constant.dtype == DTYPE_FP32 ? input->saved_dtype : value->constant.dtype;
    if (value->is_constant && dtype_is_float(value->constant.dtype) &&
        value->constant.dtype != DTYPE_FP32) {
        value = build_weight(ir, &value->constant);
        tensor_release(&input->value->constant);
    }
    if (!value) {
        return NULL;
    }
    struct tensor sample = value->is_constant
                               ? value->constant
                               : tensor_layout(input->sample.dtype, input->sample.shape);
    if (!dtype_is_computable(sample.dtype)) {
        UNSUPPORTED(ir, "Brine does not compute with %s tensors", dtype_name(sample.dtype));
    }
    struct symbol *symbol =
        trace_value(ir, value, &sample) ? symbol_create(aten, value, NULL) : NULL;
    if (symbol) {
        symbol->stored_name = input->stored_name;
        value_mark_exact(ir, value, stored_dtype);
    }
    return symbol;
}

void aten_lower_graph(struct builder *ir, struct model_definition *definition,
                      const struct aten_graph *graph, const struct aten_input *inputs,
                      struct aten_output *outputs)
{
    struct tracer tracer = {0};
    ir->tracer = &tracer;
    struct aten aten = {ir, .definition = definition};
    aten_refuse_missing_operators(&aten, graph);

    struct symbol **symbols = SCRATCH(&aten, struct symbol *, graph->inputs.count);
    for (size_t i = 0; symbols && i < graph->inputs.count; i++) {
        symbols[i] = inputs[i].value ? adopt_input(&aten, &inputs[i]) : NULL;
    }
    struct symbol **results = aten_lower_calls(&aten, graph, symbols);
    for (size_t i = 0; i < graph->outputs.count; i++) {
        struct symbol *result = results ? results[i] : NULL;
        outputs[i].value = symbol_read(&aten, result);
        outputs[i].is_misdeclared = result && result->is_misdeclared;
    }
    if (aten.has_doubles && !ir->failed) {
        const char *note = "the graph's fp64 tensors are computed in the server's precision";
        build_check(ir, model_definition_add_note(definition, note, ir->error));
    }
    ir->tracer = NULL;
    tracer_release(&tracer);
    region_release(&aten.scratch);
}
