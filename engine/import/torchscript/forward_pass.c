#include "engine/import/torchscript/forward_pass.h"

#include "engine/graph/ops/shape_rules.h"
#include "engine/import/torchscript/dispatch/graph_operands.h"
#include "engine/import/torchscript/interpreter.h"
#include "engine/import/torchscript/stored_values.h"

#include <inttypes.h>
#include <string.h>

enum {
    FOLDED_OPERATIONS_PER_STEP = 1000
};

/* Requests and replies hold any float as FP32. */
static enum dtype served_dtype(enum dtype dtype)
{
    return dtype_is_float(dtype) ? DTYPE_FP32 : dtype;
}

static struct datum build_request_input(struct evaluation *evaluation,
                                        const struct script_input *input, size_t index)
{
    struct builder *ir = evaluation->ir;
    struct model_definition *definition = evaluation->importer->definition;
    enum dtype dtype = served_dtype(input->dtype);
    if (!dtype_is_computable(dtype)) {
        UNSUPPORTED(ir, "input '%.100s' is %s, which Brine does not compute with", input->name,
                    dtype_name(dtype));
    } else if (!shape_is_valid(&input->sample) || shape_element_count(&input->sample) == 0) {
        BUILD_FAIL(ir, ERROR_INVALID_DIMENSION, "input '%.100s' cannot have the shape %s",
                   input->name, shape_text(&input->sample).text);
    }
    if (ir->failed) {
        return (struct datum){0};
    }
    definition->signature.inputs[index] =
        (struct tensor_signature){input->name, dtype, .shape = input->shape};
    definition->sample_shapes[index] = input->sample;
    struct value *value = build_input(ir);
    struct tensor sample = tensor_layout(dtype, input->sample);
    value = trace_value(ir, value, &sample) ? value : NULL;
    size_terms_add_input(&evaluation->terms, ir, value, &input->shape);
    return datum_of_value(evaluation, emit_round_to_dtype(ir, value, input->dtype), ATEN_TENSOR,
                          input->dtype);
}

static struct datum build_argument(struct evaluation *evaluation, const struct argument_plan *plan,
                                   const struct datum *tensors)
{
    if (plan->kind == DATUM_TENSOR) {
        return tensors[plan->input];
    }
    struct datum collection = new_collection(evaluation, plan->kind);
    for (size_t i = 0; i < plan->child_count; i++) {
        const struct argument_plan *child = &plan->children[i];
        add_item(evaluation, collection,
                 plan->kind == DATUM_DICT ? datum_of_text(child->key) : (struct datum){0},
                 build_argument(evaluation, child, tensors));
    }
    return collection;
}

static struct call_arguments build_arguments(struct evaluation *evaluation,
                                             const struct script_import *import)
{
    const struct script_inputs *inputs = &import->inputs;
    struct datum tensors[MAX_MODEL_INPUTS];
    for (size_t i = 0; i < inputs->count; i++) {
        tensors[i] = build_request_input(evaluation, &inputs->items[i], i);
    }
    evaluation->importer->definition->signature.input_count = inputs->count;
    struct datum none = {0};
    struct datum arguments = new_collection(evaluation, DATUM_LIST);
    evaluation->constants = stored_value(evaluation, evaluation->script->constants, "CONSTANTS");
    add_item(evaluation, arguments, none,
             stored_value(evaluation, evaluation->importer->files->checkpoint->root, ""));
    for (size_t i = 1; i < import->forward->member_count; i++) {
        const struct argument_plan *plan = &inputs->arguments[i - 1];
        add_item(evaluation, arguments, none,
                 plan->kind == DATUM_NONE
                     ? evaluate_literal(evaluation, import->forward->members[i].value)
                     : build_argument(evaluation, plan, tensors));
    }
    return items_of(arguments);
}

static void declare_result(struct evaluation *evaluation, const char *name, struct datum result)
{
    struct builder *ir = evaluation->ir;
    struct model_signature *signature = &evaluation->importer->definition->signature;
    if (signature->output_count == MAX_MODEL_OUTPUTS) {
        UNSUPPORTED(ir, "the model returns more tensors than the limit of %d", MAX_MODEL_OUTPUTS);
    }
    struct value *value = value_of_datum(evaluation, result);
    if (!value) {
        return;
    }
    bool is_taken =
        find_named(name, signature->outputs, signature->output_count, sizeof *signature->outputs);
    struct tensor_signature output = {
        is_taken ? scratch_text(evaluation->importer, "%s_%zu", name, signature->output_count)
                 : scratch_text(evaluation->importer, "%s", name),
        value_dtype(ir, value), .shape = value_sample_shape(ir, value)};
    for (int axis = 0; axis < output.shape.rank; axis++) {
        if (axes_behind_size(&evaluation->terms, value, axis)) {
            output.shape.dims[axis] = FREE_DIMENSION;
        }
    }
    signature->outputs[signature->output_count++] = output;
    build_output(ir, value);
}

/* Names them as an exported program's are named. `path` is NULL for the whole. */
static void declare_results(struct evaluation *evaluation, const char *path, struct datum result)
{
    if (result.kind == DATUM_TENSOR || datum_is_number(result)) {
        declare_result(evaluation, path ? path : "output", result);
    } else if (result.kind == DATUM_STRING) {
        UNSUPPORTED(evaluation->ir, "the model returns a string, and replies hold only tensors");
    }
    struct call_arguments items = items_of(result);
    for (size_t i = 0; i < items.count && go_deeper(evaluation); i++) {
        struct datum key = items.items[i].key;
        struct name own = key.kind == DATUM_STRING
                              ? name_of("%s", key.text)
                              : name_of("%s%" PRId64, path ? "" : "output_",
                                        key.kind == DATUM_INTEGER ? key.integer : (int64_t)i);
        declare_results(evaluation, path ? name_of("%.100s.%.80s", path, own.text).text : own.text,
                        items.items[i].value);
        evaluation->depth--;
    }
}

static bool start_afresh(struct importer *importer)
{
    struct model_definition *definition = importer->definition;
    struct error *error = importer->builder.error;
    graph_destroy(definition->graph);
    definition->graph = graph_create(error);
    definition->signature = (struct model_signature){0};
    importer->builder = (struct builder){definition->graph, error, .failed = !definition->graph};
    return definition->graph != NULL;
}

static void explain_failure(const struct evaluation *evaluation)
{
    struct error *error = evaluation->ir->error;
    if (error->code == ERROR_ALLOCATION_FAILED) {
        return;
    }
    if (!evaluation->has_read_training &&
        strstr(error->message, "model was exported in training")) {
        RAISE(error, ERROR_UNSUPPORTED_OPERATION,
              "this step has its training flag on: call eval() before tracing, and give a function "
              "such as F.dropout training=self.training");
    }
    if (evaluation->has_read_training && error->code == ERROR_UNSUPPORTED_OPERATION) {
        if (strstr(error->message, "exported in training mode")) { /* a lowering's advice */
            RAISE(error, ERROR_UNSUPPORTED_OPERATION, "this step is random, or updates the model");
        }
        error_append(error,
                     ". The module was saved in training mode: torch.jit.load it, call eval() "
                     "and save it again");
        error->remedy = BY(REMEDY_TORCHSCRIPT);
    }
    if (evaluation->function) {
        blame_source_line(error, evaluation->function->source, evaluation->line);
    }
}

bool build_forward_pass(struct script_import *import)
{
    struct importer *importer = import->importer;
    if (!start_afresh(importer)) {
        return false;
    }
    struct builder *ir = &importer->builder;
    struct tracer tracer = {0};
    ir->tracer = &tracer;
    struct evaluation evaluation = {
        .importer = importer,
        .ir = ir,
        .library = &import->library,
        .script = importer->files->checkpoint->script,
        .aten = {ir, .definition = importer->definition},
        .step_count = &import->step_count,
    };
    struct datum result =
        call_function(&evaluation, import->forward, build_arguments(&evaluation, import));
    declare_results(&evaluation, NULL, result);
    if (importer->definition->signature.output_count == 0) {
        UNSUPPORTED(ir, "forward() returns no tensors, so there is nothing to answer with");
    }
    if (ir->failed) {
        explain_failure(&evaluation);
    }
    import->step_count +=
        ir->graph->value_count +
        (size_t)(evaluation.terms.folded_operation_count / FOLDED_OPERATIONS_PER_STEP);
    import->axes_to_fix = evaluation.axes_to_fix;
    import->first_layer = evaluation.first_layer;
    import->is_past_limit = evaluation.is_past_limit;
    import->branches_on_batch = evaluation.branches_on_batch;
    import->has_doubles = evaluation.has_doubles;
    ir->tracer = NULL;
    tracer_release(&tracer);
    region_release(&evaluation.terms.region);
    region_release(&evaluation.aten.scratch);
    return !ir->failed;
}
