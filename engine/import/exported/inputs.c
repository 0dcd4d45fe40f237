#include "engine/import/exported/inputs.h"

#include "engine/core/text/patterns.h"
#include "engine/import/exported/dynamic_shapes.h"

#include <inttypes.h>
#include <string.h>

/* The sample's length along a free axis for which the archive has no example. */
enum {
    USUAL_SAMPLE_SIZE = 2
};

/* The kinds of input that the archive stores. Each has its name under the key KIND_name. */
static const char *const stored_kinds[] = {"parameter", "buffer", "tensor_constant", NULL};

struct input_reader {
    struct program_reader *program;
    struct name *leaf_names;
    size_t leaf_count;
    size_t next_leaf;
};

/* Makes ((positional...), {keywords...}) one dict of arguments by name. */
static bool name_arguments(struct program_reader *program, const struct pytree *call,
                           struct pytree *arguments)
{
    if (call->child_count != 2) {
        REFUSE_MALFORMED(program, "in_spec");
        return false;
    }
    struct json_field names = json_get(program->call_signature, "forward_arg_names");
    const struct pytree *positional = &call->children[0];
    const struct pytree *keywords = &call->children[1];
    *arguments = (struct pytree){PYTREE_DICT,
                                 .child_count = positional->child_count + keywords->child_count};
    arguments->children = SCRATCH_NEW(program->importer, struct pytree, arguments->child_count);
    for (size_t i = 0; arguments->children && i < arguments->child_count; i++) {
        struct pytree *argument = &arguments->children[i];
        if (i >= positional->child_count) {
            *argument = keywords->children[i - positional->child_count];
            continue;
        }
        struct span name = json_span(json_item(names, i).value);
        *argument = positional->children[i];
        argument->key =
            name.size_bytes > 0 ? name.bytes : scratch_text(program->importer, "input_%zu", i);
    }
    return !has_failed(program->importer);
}

static bool has_declared_shape(const struct shape *shape, const struct aten_variable *variable)
{
    bool is_same = variable->rank == (size_t)shape->rank;
    for (int axis = 0; is_same && axis < shape->rank; axis++) {
        is_same =
            !variable->sizes[axis].expression && variable->sizes[axis].example == shape->dims[axis];
    }
    return is_same;
}

static struct aten_input read_stored(struct program_reader *program, const char *name,
                                     const struct aten_variable *variable)
{
    struct importer *importer = program->importer;
    const struct weight *weight = name ? weights_find(&importer->weights, name) : NULL;
    if (!name || !variable || !variable->sizes) {
        REFUSE_MALFORMED(program, "the description of a weight");
    } else if (!weight) {
        REFUSE(importer, ERROR_INVALID_CHECKPOINT,
               "the exported program needs the tensor %.200s, which its archive does not hold: "
               "export the model with its real weights, and not fake or meta ones",
               name);
    } else if (!has_declared_shape(&weight->tensor->shape, variable)) {
        REFUSE(importer, ERROR_INVALID_CHECKPOINT,
               "the tensor %.200s is stored with shape %s, but the exported graph has another",
               name, shape_text(&weight->tensor->shape).text);
    } else {
        struct builder *builder = &importer->builder;
        struct value *value = graph_new_constant(builder->graph, weight->tensor, builder->error);
        builder->failed = !value;
        return (struct aten_input){value, .stored_name = name, .saved_dtype = weight->saved_dtype};
    }
    return (struct aten_input){0};
}

static struct shape read_sample_shape(struct program_reader *program,
                                      const struct aten_variable *variable,
                                      const struct tensor_signature *input)
{
    struct shape sample = input->shape;
    for (int axis = 0; axis < sample.rank; axis++) {
        int64_t example = variable->sizes[axis].example;
        sample.dims[axis] = example >= 0 ? example : USUAL_SAMPLE_SIZE;
    }
    if (!shape_is_valid(&sample)) {
        REFUSE_MALFORMED(program, name_of("the shape of input '%s'", input->name).text);
    } else if (shape_element_count(&sample) == 0) {
        REFUSE(program->importer, ERROR_UNSUPPORTED_OPERATION,
               "input '%s' was exported with the empty shape %s, which no request can have: export "
               "the model with an example that has elements",
               input->name, shape_text(&sample).text);
    }
    return sample;
}

static struct aten_input declare_tensor(struct program_reader *program,
                                        const struct aten_variable *variable, const char *path,
                                        size_t leaf)
{
    struct importer *importer = program->importer;
    struct model_definition *definition = importer->definition;
    struct model_signature *signature = &definition->signature;
    size_t index = signature->input_count;
    if (index == MAX_MODEL_INPUTS) {
        REFUSE(importer, ERROR_UNSUPPORTED_OPERATION,
               "the model takes more tensors than the limit of %d: export a wrapper that takes "
               "some of them stacked",
               MAX_MODEL_INPUTS);
        return (struct aten_input){0};
    }
    struct tensor_signature *input = &signature->inputs[index];
    exported_name_tensor(importer, path, signature->inputs, index);
    exported_describe_tensor(program, variable, "input", input);
    definition->sample_shapes[index] = read_sample_shape(program, variable, input);
    if (has_failed(importer)) {
        return (struct aten_input){0};
    }
    program->inputs[signature->input_count++] = (struct request_input){path, leaf, variable};
    return (struct aten_input){
        .value = build_input(&importer->builder),
        .sample = tensor_layout(input->dtype, definition->sample_shapes[index]),
    };
}

static void note_fixed_value(struct importer *importer, const char *path,
                             const struct aten_argument *value)
{
    struct name text = name_of("its example's value");
    if (value->type == ATEN_INTEGER) {
        text = name_of("%" PRId64, value->integer);
    } else if (value->type == ATEN_FLOAT) {
        text = name_of("%g", value->number);
    } else if (value->type == ATEN_BOOL) {
        text = name_of("%s", value->integer ? "True" : "False");
    }
    add_note(importer, "the argument %s was fixed at export to %s, and is not an input", path,
             text.text);
}

static struct aten_input read_argument(struct input_reader *reader, size_t index)
{
    struct program_reader *program = reader->program;
    if (reader->next_leaf == reader->leaf_count) {
        REFUSE_MALFORMED(program, "in_spec");
        return (struct aten_input){0};
    }
    size_t leaf = reader->next_leaf++;
    const char *path = reader->leaf_names[leaf].text;
    const char *tag =
        exported_union_tag(json_item(json_get(program->archived_graph, "inputs"), index));
    const struct aten_argument *argument = aten_item(program->graph->inputs, index);
    if (strcmp(tag, "as_tensor") == 0) {
        return declare_tensor(program, aten_as_variable(argument), path, leaf);
    }
    if (strstr(tag, "as_sym_") || strcmp(tag, "as_custom_obj") == 0) {
        REFUSE(program->importer, ERROR_UNSUPPORTED_OPERATION,
               "the argument %s is a Python value that varies, and requests hold only tensors: "
               "make it a tensor, or fix it by giving None for it in dynamic_shapes",
               path);
    } else if (!*tag) {
        REFUSE_MALFORMED(program, "an input of the graph");
    } else if (argument) {
        note_fixed_value(program->importer, path, argument);
    }
    return (struct aten_input){0};
}

static struct aten_input read_input(struct input_reader *reader, struct json_field spec)
{
    const char *tag = exported_union_tag(spec);
    if (matches_any(tag, stored_kinds)) {
        const json_t *name = json_get(json_first(spec), name_of("%s_name", tag).text).value;
        return read_stored(reader->program, json_string_value(name),
                           aten_as_variable(aten_item(reader->program->graph->inputs, spec.index)));
    }
    if (strcmp(tag, "user_input") == 0 || strcmp(tag, "constant_input") == 0) {
        return read_argument(reader, spec.index);
    }
    if (*tag) {
        REFUSE(reader->program->importer, ERROR_UNSUPPORTED_OPERATION,
               "the exported program has an input of the kind %.60s, which Brine does not run: "
               "export the model without custom classes or side effects such as printing",
               tag);
    } else {
        REFUSE_MALFORMED(reader->program, "input_specs");
    }
    return (struct aten_input){0};
}

static const struct aten_input *read_inputs(struct input_reader *reader)
{
    struct program_reader *program = reader->program;
    struct importer *importer = program->importer;
    struct json_field specs = exported_specs(program, "input_specs", program->graph->inputs.count);
    struct aten_input *inputs =
        SCRATCH_NEW(program->importer, struct aten_input, program->graph->inputs.count);
    JSON_FOR_EACH (spec, specs) {
        inputs[spec.index] = read_input(reader, spec);
    }
    if (reader->next_leaf != reader->leaf_count) {
        REFUSE_MALFORMED(program, "in_spec");
    } else if (importer->definition->signature.input_count == 0) {
        REFUSE(importer, ERROR_UNSUPPORTED_OPERATION,
               "the exported program takes no tensors, so there is nothing to send to it");
    }
    return inputs;
}

static bool is_input(const struct tensor_signature *input, const char *name, enum dtype dtype,
                     int rank)
{
    return strcmp(input->name, name) == 0 && input->dtype == dtype && input->shape.rank == rank;
}

#define SWAP_FIRST_TWO(type, items) \
    do {                            \
        type first = (items)[0];    \
        (items)[0] = (items)[1];    \
        (items)[1] = first;         \
    } while (false)

/* A detector of transformers takes ones for a pixel_mask that is left out, so its export may too.
 * The image goes first, though the library's processors list it second. Files that name the inputs
 * by their places are left as they are. */
static void make_pixel_mask_optional(struct program_reader *program)
{
    struct importer *importer = program->importer;
    struct model_definition *definition = importer->definition;
    struct tensor_signature *inputs = definition->signature.inputs;
    if (has_failed(importer) || definition->signature.input_count != 2 || importer->files->triton ||
        importer->files->settings.values[SETTING_INPUT_NAMES]) {
        return;
    }
    bool is_mask_first = inputs[0].dtype == DTYPE_INT64;
    if (!is_input(&inputs[is_mask_first], "pixel_values", DTYPE_FP32, 4) ||
        !is_input(&inputs[!is_mask_first], "pixel_mask", DTYPE_INT64, 3)) {
        return;
    }
    if (is_mask_first) {
        SWAP_FIRST_TWO(struct tensor_signature, inputs);
        SWAP_FIRST_TWO(struct shape, definition->sample_shapes);
        SWAP_FIRST_TWO(struct request_input, program->inputs);
        SWAP_FIRST_TWO(struct value *, definition->graph->inputs);
    }
    inputs[1].is_optional = true;
}

const struct aten_input *exported_declare_inputs(struct program_reader *program)
{
    struct pytree call;
    struct pytree arguments;
    if (!pytree_read(program, "in_spec", &call) || !name_arguments(program, &call, &arguments)) {
        return NULL;
    }
    struct input_reader reader = {program, .leaf_count = pytree_leaf_count(&arguments)};
    reader.leaf_names = SCRATCH_NEW(program->importer, struct name, reader.leaf_count);
    if (!reader.leaf_names) {
        return NULL;
    }
    pytree_name_leaves(&arguments, "", reader.leaf_names);
    const struct aten_input *inputs = read_inputs(&reader);
    exported_advise_dynamic_shapes(program, &arguments, call.children[0].child_count);
    make_pixel_mask_optional(program);
    return has_failed(program->importer) ? NULL : inputs;
}
