#include "engine/import/exported/outputs.h"

#include "engine/core/text/patterns.h"
#include "engine/import/describe.h"
#include "engine/import/exported/pytree.h"
#include "engine/import/signature.h"

#include <string.h>

static const char *const state_outputs[] = {"buffer_mutation", "parameter_mutation", NULL};
static const char *const training_outputs[] = {"gradient_to_*", "loss_output", NULL};

/* NULL on failure. */
static const struct name *name_results(struct program_reader *program, size_t *count)
{
    struct pytree results;
    if (!pytree_read(program, "out_spec", &results)) {
        return NULL;
    }
    for (size_t i = 0; i < results.child_count; i++) {
        struct pytree *child = &results.children[i];
        child->key = child->key ? child->key : scratch_text(program->importer, "output_%zu", i);
    }
    *count = pytree_leaf_count(&results);
    struct name *names = SCRATCH_NEW(program->importer, struct name, *count);
    if (names) {
        pytree_name_leaves(&results, results.kind == PYTREE_LEAF ? "output" : "", names);
    }
    return names;
}

static void check_is_harmless(struct program_reader *program, struct json_field spec)
{
    const char *tag = exported_union_tag(spec);
    if (matches_any(tag, state_outputs)) {
        struct json_field mutation = json_first(spec);
        const char *name = json_string_value(
            json_or(json_get(mutation, "buffer_name"), json_get(mutation, "parameter_name")).value);
        REFUSE(program->importer, ERROR_UNSUPPORTED_OPERATION,
               "the model updates its own state (%.200s), so each answer would depend on earlier "
               "requests: call model.eval() before exporting, and pass any state in and out as "
               "tensors",
               name ? name : "a stored tensor");
    } else if (matches_any(tag, training_outputs)) {
        REFUSE(program->importer, ERROR_UNSUPPORTED_OPERATION,
               "the exported program computes gradients, so it is for a model that updates its own "
               "state: export the forward pass alone, after model.eval()");
    } else if (strcmp(tag, "user_input_mutation") != 0) {
        REFUSE_MALFORMED(program, "output_specs");
    }
}

static void declare_result(struct program_reader *program, const char *name, size_t place,
                           struct program_outputs *outputs)
{
    struct importer *importer = program->importer;
    struct model_signature *signature = &importer->definition->signature;
    const char *tag =
        exported_union_tag(json_item(json_get(program->archived_graph, "outputs"), place));
    size_t index = signature->output_count;
    if (strcmp(tag, "as_none") == 0) {
        return;
    }
    if (strcmp(tag, "as_string") == 0) {
        add_note(importer, "the output '%s' is not served, as it is a Python string", name);
        return;
    }
    if (index == MAX_MODEL_OUTPUTS) {
        REFUSE(importer, ERROR_UNSUPPORTED_OPERATION,
               "the model returns more tensors than the limit of %d: export a wrapper that returns "
               "only those needed, or some of them stacked",
               MAX_MODEL_OUTPUTS);
        return;
    }
    exported_name_tensor(importer, name, signature->outputs, signature->output_count++);
    outputs->places[index] = place;
    outputs->is_number[index] = strcmp(tag, "as_tensor") != 0;
    if (!outputs->is_number[index]) {
        exported_describe_tensor(program,
                                 aten_as_variable(aten_item(program->graph->outputs, place)),
                                 "output", &signature->outputs[index]);
    }
}

bool exported_declare_outputs(struct program_reader *program, struct program_outputs *outputs)
{
    struct importer *importer = program->importer;
    struct json_field specs =
        exported_specs(program, "output_specs", program->graph->outputs.count);
    outputs->lowered =
        SCRATCH_NEW(program->importer, struct aten_output, program->graph->outputs.count);
    size_t leaf_count = 0;
    const struct name *names = name_results(program, &leaf_count);
    size_t result_count = 0;
    JSON_FOR_EACH (spec, specs) {
        if (strcmp(exported_union_tag(spec), "user_output") != 0) {
            check_is_harmless(program, spec);
        } else if (result_count++ < leaf_count) {
            declare_result(program, names[result_count - 1].text, spec.index, outputs);
        }
    }
    if (result_count != leaf_count) {
        REFUSE_MALFORMED(program, "out_spec");
    } else if (importer->definition->signature.output_count == 0) {
        REFUSE(importer, ERROR_UNSUPPORTED_OPERATION,
               "the exported program returns no tensors, so there is nothing to answer with");
    }
    return !has_failed(importer);
}

static void check_as_declared(struct importer *importer, const struct tensor_signature *output,
                              const struct tensor *actual)
{
    if (actual->dtype != output->dtype || !shape_fits_declared(&actual->shape, &output->shape)) {
        REFUSE(importer, ERROR_INVALID_CHECKPOINT,
               "the exported program declares output '%s' as %s %s, but its graph gives %s %s",
               output->name, dtype_name(output->dtype), shape_text(&output->shape).text,
               dtype_name(actual->dtype), shape_text(&actual->shape).text);
    }
}

/* Walks the graph with every free size doubled. The graph may refuse those sizes, which is no
 * error. */
static bool walk_larger_sample(struct importer *importer, struct shape_walk *walk)
{
    const struct model_definition *definition = importer->definition;
    struct shape shapes[MAX_MODEL_INPUTS];
    for (size_t i = 0; i < definition->signature.input_count; i++) {
        const struct shape *declared = &definition->signature.inputs[i].shape;
        shapes[i] = definition->sample_shapes[i];
        for (int axis = 0; axis < declared->rank; axis++) {
            shapes[i].dims[axis] *= declared->dims[axis] == FREE_DIMENSION ? 2 : 1;
        }
    }
    struct error cause;
    return try_shapes(importer, walk, shapes, &cause);
}

/* Makes every axis of a misdeclared output free. The last stays fixed if its declared length holds
 * at two sizes of input. */
static void correct_shape(struct shape *declared, const struct shape *actual,
                          const struct shape *larger)
{
    int64_t last_size = declared->rank > 0 ? declared->dims[declared->rank - 1] : FREE_DIMENSION;
    declared->rank = actual->rank;
    for (int axis = 0; axis < actual->rank; axis++) {
        bool is_right = axis == actual->rank - 1 && actual->dims[axis] == last_size && larger &&
                        larger->dims[axis] == last_size;
        declared->dims[axis] = is_right ? last_size : FREE_DIMENSION;
    }
}

static void correct_shapes(struct importer *importer, const struct program_outputs *outputs,
                           const struct shape_walk *walk)
{
    struct model_signature *signature = &importer->definition->signature;
    bool has_misdeclared = false;
    for (size_t i = 0; i < signature->output_count; i++) {
        has_misdeclared |= outputs->lowered[outputs->places[i]].is_misdeclared;
    }
    struct shape_walk larger;
    bool has_larger = has_misdeclared && walk_larger_sample(importer, &larger);
    for (size_t i = 0; i < signature->output_count; i++) {
        size_t id = importer->definition->graph->outputs[i]->id;
        if (outputs->lowered[outputs->places[i]].is_misdeclared) {
            correct_shape(&signature->outputs[i].shape, &walk->values[id].shape,
                          has_larger ? &larger.values[id].shape : NULL);
        }
    }
    if (has_larger) {
        shape_walk_release(&larger);
    }
}

static void check_outputs(struct importer *importer, const struct program_outputs *outputs)
{
    struct model_definition *definition = importer->definition;
    struct shape_walk walk;
    if (!build_check(&importer->builder, walk_sample(&walk, definition, importer->builder.error))) {
        return;
    }
    correct_shapes(importer, outputs, &walk);
    for (size_t i = 0; i < definition->signature.output_count; i++) {
        struct tensor_signature *output = &definition->signature.outputs[i];
        const struct tensor *actual = &walk.values[definition->graph->outputs[i]->id];
        output->dtype = outputs->is_number[i] ? actual->dtype : output->dtype;
        check_as_declared(importer, output, actual);
    }
    shape_walk_release(&walk);
}

void exported_build_outputs(struct program_reader *program, const struct program_outputs *outputs)
{
    struct importer *importer = program->importer;
    const struct model_signature *signature = &importer->definition->signature;
    for (size_t i = 0; i < signature->output_count; i++) {
        struct value *value = outputs->lowered[outputs->places[i]].value;
        if (!value) {
            REFUSE_MALFORMED(program, "an output of the graph");
        }
        build_output(&importer->builder, value);
    }
    if (!has_failed(importer)) {
        check_outputs(importer, outputs);
    }
    describe_program_outputs(importer);
}
