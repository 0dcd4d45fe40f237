#include "engine/import/signature.h"

#include "engine/core/allocate.h"
#include "engine/import/settings/config_reader.h"

#include <sys/param.h>

enum {
    SAMPLE_IMAGE_SIDE = 224,
    IMAGE_RANK = 4,
    /* A tracer computes the indices along each side of the sample. */
    MAX_TRACED_SIDE = 65536,
    /* A warm-up of this length packs the weights as ordinary requests want them. */
    SAMPLE_TOKEN_COUNT = 32,
};

bool stated_input_shape(struct importer *importer, struct shape *shape)
{
    const json_t *sizes = setting_option(importer, SETTING_INPUT_SHAPE).value;
    *shape = (struct shape){.rank = (int)json_array_size(sizes)};
    for (int axis = 0; axis < shape->rank; axis++) {
        shape->dims[axis] = (int64_t)json_number_value(json_array_get(sizes, axis));
    }
    return sizes != NULL;
}

void declare_input(struct importer *importer, const char *name, struct shape shape,
                   struct shape sample)
{
    struct model_definition *definition = importer->definition;
    definition->signature.inputs[0] =
        (struct tensor_signature){.name = name, .dtype = DTYPE_FP32, .shape = shape};
    definition->signature.input_count = 1;
    definition->sample_shapes[0] = sample;
}

/* Fixes the free sizes of `shape` that input_shape states. Its batch size is only an example. */
static void narrow_image_shape(struct importer *importer, struct shape *shape)
{
    struct shape stated;
    if (!stated_input_shape(importer, &stated)) {
        return;
    }
    struct shape usual = *shape;
    bool fits = stated.rank == IMAGE_RANK || stated.rank == IMAGE_RANK - 1;
    for (int axis = 1; fits && axis < IMAGE_RANK; axis++) {
        int64_t size = stated.dims[axis + stated.rank - IMAGE_RANK];
        if (shape->dims[axis] == FREE_DIMENSION) {
            shape->dims[axis] = size;
        }
        fits = size == FREE_DIMENSION || size == shape->dims[axis];
    }
    if (!fits) {
        REFUSE(importer, ERROR_INVALID_ARGUMENT,
               "brine.json sets input_shape to %s, but the model takes %s",
               shape_text(&stated).text, shape_text(&usual).text);
    }
}

/* Makes the graph's input for the signature's last. */
static struct value *build_declared_input(struct importer *importer)
{
    const struct model_definition *definition = importer->definition;
    size_t last = definition->signature.input_count - 1;
    struct value *input = build_input(&importer->builder);
    if (importer->builder.tracer) {
        struct tensor sample = tensor_layout(definition->signature.inputs[last].dtype,
                                             definition->sample_shapes[last]);
        trace_value(&importer->builder, input, &sample);
    }
    return input;
}

struct value *build_image_input_like(struct importer *importer, const char *name,
                                     struct shape shape, struct shape sample)
{
    narrow_image_shape(importer, &shape);
    for (int axis = 2; axis < IMAGE_RANK; axis++) {
        if (shape.dims[axis] != FREE_DIMENSION) {
            sample.dims[axis] = shape.dims[axis];
        }
    }
    if (importer->builder.tracer &&
        (!shape_is_valid(&sample) || MAX(sample.dims[2], sample.dims[3]) > MAX_TRACED_SIDE)) {
        REFUSE(importer, ERROR_INVALID_ARGUMENT,
               "the model's files make its input %s, and the limit is %d on a side",
               shape_text(&sample).text, MAX_TRACED_SIDE);
    }
    declare_input(importer, name, shape, sample);
    return has_failed(importer) ? NULL : build_declared_input(importer);
}

struct value *build_image_input(struct importer *importer, const char *name, int64_t channels,
                                int64_t height, int64_t width)
{
    return build_image_input_like(importer, name, SHAPE(FREE_DIMENSION, channels, height, width),
                                  SHAPE(1, channels, SAMPLE_IMAGE_SIDE, SAMPLE_IMAGE_SIDE));
}

struct value *build_pixel_mask_input(struct importer *importer, const char *name)
{
    struct model_definition *definition = importer->definition;
    size_t index = definition->signature.input_count++;
    definition->signature.inputs[index] = (struct tensor_signature){
        .name = name,
        .dtype = DTYPE_INT64,
        .shape = SHAPE(FREE_DIMENSION, FREE_DIMENSION, FREE_DIMENSION),
        .is_optional = true,
    };
    definition->sample_shapes[index] = SHAPE(1, 1, 1);
    return build_declared_input(importer);
}

void build_text_inputs(struct importer *importer, struct value *packed[PACKED_INPUT_COUNT])
{
    static const char *const names[] = {
        [TEXT_INPUT_IDS] = "input_ids",
        [TEXT_ATTENTION_MASK] = "attention_mask",
        [TEXT_TOKEN_TYPE_IDS] = "token_type_ids",
    };
    struct model_definition *definition = importer->definition;
    definition->kind.batches = BATCHES_PACKED_TOKENS;
    definition->kind.takes = TAKES_TEXT;
    struct model_signature *signature = &definition->signature;
    bool has_token_types = definition->text.token_type_count > 0;
    signature->input_count = has_token_types ? COUNT_OF(names) : COUNT_OF(names) - 1;
    for (size_t i = 0; i < COUNT_OF(names) && i < signature->input_count; i++) {
        signature->inputs[i] = (struct tensor_signature){
            .name = names[i],
            .dtype = DTYPE_INT64,
            .shape = SHAPE(FREE_DIMENSION, FREE_DIMENSION),
            .is_optional = i != TEXT_INPUT_IDS,
        };
        definition->sample_shapes[i] =
            SHAPE(1, MIN(text_longest_sequence(&definition->text), SAMPLE_TOKEN_COUNT));
    }
    for (size_t i = 0; i < PACKED_INPUT_COUNT; i++) {
        packed[i] = build_input(&importer->builder);
    }
}

void declare_output(struct importer *importer, const char *name, struct value *value)
{
    struct model_signature *signature = &importer->definition->signature;
    signature->outputs[signature->output_count++] =
        (struct tensor_signature){.name = name, .dtype = DTYPE_FP32};
    build_output(&importer->builder, value);
}

void declare_class_scores(struct importer *importer, const char *name, struct value *value)
{
    importer->definition->kind.gives = GIVES_LABELS;
    declare_output(importer, name, value);
}

void declare_per_token_output(struct importer *importer, const char *name, struct value *value)
{
    struct model_signature *signature = &importer->definition->signature;
    declare_output(importer, name, value);
    signature->outputs[signature->output_count - 1].is_per_token = true;
}

/* An input that is not yet declared is FP32. */
static bool walk_shapes(struct shape_walk *walk, const struct model_definition *definition,
                        const struct shape *shapes, struct error *error)
{
    struct tensor inputs[MAX_MODEL_INPUTS];
    for (size_t i = 0; i < definition->graph->input_count; i++) {
        if (!shape_is_valid(&shapes[i])) {
            return FAIL(error, ERROR_INVALID_DIMENSION, "the shape %s overflows",
                        shape_text(&shapes[i]).text);
        }
        inputs[i] = tensor_layout(definition->signature.inputs[i].dtype, shapes[i]);
    }
    return shape_walk_run(walk, definition->graph, inputs, error);
}

bool try_shapes(struct importer *importer, struct shape_walk *walk, const struct shape *shapes,
                struct error *cause)
{
    if (has_failed(importer)) {
        return false;
    }
    bool has_walked = walk_shapes(walk, importer->definition, shapes, cause);
    build_check(&importer->builder, has_walked || had_memory(cause, importer->builder.error));
    return has_walked;
}

bool walk_sample(struct shape_walk *walk, const struct model_definition *definition,
                 struct error *error)
{
    if (!model_packs_tokens(definition)) {
        return walk_shapes(walk, definition, definition->sample_shapes, error);
    }
    struct tensor one_token[PACKED_INPUT_COUNT];
    for (size_t i = 0; i < PACKED_INPUT_COUNT; i++) {
        one_token[i] = tensor_layout(DTYPE_INT64, SHAPE(i == PACKED_OFFSETS ? 2 : 1));
    }
    return shape_walk_run(walk, definition->graph, one_token, error);
}

/* Turns [rows, ...] or [sequences, ...] into what clients get for `ids`, [batch, tokens]. */
static struct shape unpacked_shape(struct shape packed, struct shape ids, bool is_per_token)
{
    struct shape shape = ids;
    shape.rank = is_per_token ? 2 : 1;
    for (int axis = 1; axis < packed.rank; axis++) {
        shape.dims[shape.rank++] = packed.dims[axis];
    }
    return shape;
}

/* Marks the outputs' sizes that change when one of the input's grows. False if it cannot. */
static bool free_dependent_sizes(struct importer *importer, int input_axis, int64_t growth)
{
    struct model_definition *definition = importer->definition;
    struct shape larger[MAX_MODEL_INPUTS];
    for (size_t i = 0; i < definition->signature.input_count; i++) {
        larger[i] = definition->sample_shapes[i];
        larger[i].dims[input_axis] *= i == 0 || input_axis == 0 ? growth : 1;
    }
    struct shape_walk walk;
    struct error cause;
    if (!try_shapes(importer, &walk, larger, &cause)) {
        return false;
    }
    for (size_t i = 0; i < definition->signature.output_count; i++) {
        struct shape *shape = &definition->signature.outputs[i].shape;
        const struct shape *other = &walk.values[definition->graph->outputs[i]->id].shape;
        for (int axis = 0; axis < shape->rank; axis++) {
            if (shape->dims[axis] != other->dims[axis]) {
                shape->dims[axis] = FREE_DIMENSION;
            }
        }
    }
    shape_walk_release(&walk);
    return true;
}

void blame_misfit_on_weights(struct importer *importer)
{
    struct error *error = importer->builder.error;
    if (has_failed(importer) && error->code == ERROR_INVALID_DIMENSION) {
        error->code = ERROR_INVALID_CHECKPOINT;
        error_add_context(error, "the layers of this %s do not fit together",
                          importer->definition->architecture);
    }
}

void complete_signature(struct importer *importer)
{
    if (has_failed(importer)) {
        return;
    }
    struct model_definition *definition = importer->definition;
    struct error *error = importer->builder.error;
    struct shape_walk walk;
    if (!build_check(&importer->builder, walk_sample(&walk, definition, error))) {
        blame_misfit_on_weights(importer);
        return;
    }
    const struct shape *input = &definition->signature.inputs[0].shape;
    bool is_packed = model_packs_tokens(definition);
    for (size_t i = 0; i < definition->signature.output_count; i++) {
        struct tensor_signature *output = &definition->signature.outputs[i];
        struct shape shape = walk.values[definition->graph->outputs[i]->id].shape;
        output->shape = is_packed ? unpacked_shape(shape, *input, output->is_per_token) : shape;
    }
    shape_walk_release(&walk);

    for (int axis = 0; !is_packed && axis < input->rank; axis++) {
        /* A small growth could vanish in the model's strides, and a large one pass its limit. */
        if (input->dims[axis] == FREE_DIMENSION && !free_dependent_sizes(importer, axis, 16)) {
            free_dependent_sizes(importer, axis, 2);
        }
    }
}
