#include "engine/import/describe.h"

#include "engine/core/text/patterns.h"
#include "engine/import/settings/config_reader.h"
#include "engine/import/settings/labels.h"

static bool find_tensor(const struct tensor_signature *tensors, size_t count, const char *name,
                        size_t *index)
{
    const struct tensor_signature *found = find_named(name, tensors, count, sizeof *tensors);
    *index = found ? (size_t)(found - tensors) : *index;
    return found != NULL;
}

static enum input_kind choose_input(const struct model_signature *signature)
{
    const struct tensor_signature *first = signature->inputs;
    bool needs_only_first =
        signature->input_count == 1 || (signature->input_count == 2 && first[1].is_optional);
    if (needs_only_first && first->dtype == DTYPE_FP32 && first->shape.rank == 4 &&
        (first->shape.dims[1] == 1 || first->shape.dims[1] == 3)) {
        return TAKES_IMAGE;
    }
    return find_named("input_ids", first, signature->input_count, sizeof *first)
               ? TAKES_TEXT
               : TAKES_TENSORS_ONLY;
}

/* NULL unless the output is of floats and has that rank. */
static const struct shape *find_output(const struct model_signature *signature, const char *name,
                                       int rank, size_t *index)
{
    if (!find_tensor(signature->outputs, signature->output_count, name, index)) {
        return NULL;
    }
    const struct tensor_signature *output = &signature->outputs[*index];
    return dtype_is_float(output->dtype) && output->shape.rank == rank ? &output->shape : NULL;
}

/* Features and generated pictures are maps too, so something must say that these are classes: the
 * output's name, the labels, or the input's size with other channels. */
static bool gives_class_map(struct importer *importer)
{
    const struct model_definition *definition = importer->definition;
    const struct tensor_signature *output = definition->signature.outputs;
    const int64_t *map = output->shape.dims;
    const int64_t *image = definition->signature.inputs[0].shape.dims;
    if (definition->kind.gives != GIVES_LABELS || output->shape.rank != 4 || map[1] < 2 ||
        (map[2] == 1 && map[3] == 1)) {
        return false;
    }
    bool is_full_size = map[2] == image[2] && map[3] == image[3] && map[2] != FREE_DIMENSION;
    return matches_any(output->name, STRINGS("logits", "out")) ||
           count_stated_labels(importer) == (size_t)map[1] ||
           (is_full_size && map[1] != image[1] && map[1] != 3);
}

/* A model with such an output has no classes: any labels in its config.json are placeholders. */
static const char *const unlabelled_outputs[] = {
    "*hidden_state*", "*embed*", "pooler_output", "start_logits", NULL,
};

void describe_program_outputs(struct importer *importer)
{
    const struct tensor_signature *first = importer->definition->signature.outputs;
    if (first->dtype == DTYPE_FP32 && first->shape.rank > 0 &&
        !matches_any(first->name, unlabelled_outputs)) {
        importer->definition->kind.gives = GIVES_LABELS;
    }
}

void describe_row_task(struct importer *importer)
{
    struct model_kind *kind = &importer->definition->kind;
    if (kind->takes == TAKES_TENSORS_ONLY && setting_option(importer, SETTING_COLUMNS).value) {
        kind->takes = TAKES_ROWS;
    }
}

void describe_image_task(struct importer *importer)
{
    struct model_definition *definition = importer->definition;
    struct model_signature *signature = &definition->signature;
    if (has_failed(importer) || definition->kind.takes == TAKES_ROWS ||
        choose_input(signature) != TAKES_IMAGE) {
        return;
    }
    size_t index = 0;
    size_t other = 0;
    const struct shape *logits = find_output(signature, "logits", 3, &index);
    const struct shape *boxes = find_output(signature, "pred_boxes", 3, &other);
    if (logits && logits->dims[2] != FREE_DIMENSION && boxes && boxes->dims[2] == 4) {
        bool has_masks = find_output(signature, "pred_masks", 4, &other) != NULL;
        definition->kind.gives = has_masks ? GIVES_SEGMENTS : GIVES_BOXES;
        definition->kind.output_index = index;
    } else if (gives_class_map(importer)) {
        definition->kind.gives = GIVES_CLASS_MAP;
    }
}

static void choose_output(struct model_kind *kind, const struct model_signature *signature,
                          bool is_sparse)
{
    const struct tensor_signature *outputs = signature->outputs;
    size_t place = 0;
    if (find_tensor(outputs, signature->output_count, "sentence_embedding", &kind->output_index)) {
        kind->gives = is_sparse ? GIVES_SPARSE_EMBEDDING : GIVES_EMBEDDING;
    } else if (kind->takes == TAKES_TEXT &&
               find_tensor(outputs, signature->output_count, "start_logits", &place) &&
               find_tensor(outputs, signature->output_count, "end_logits", &place)) {
        kind->gives = GIVES_ANSWERS;
    } else if (kind->gives == GIVES_LABELS && kind->takes == TAKES_TEXT &&
               outputs[kind->output_index].shape.rank == 3) {
        kind->gives = GIVES_ENTITIES;
    } else if (kind->gives == GIVES_TENSORS_ONLY && kind->takes == TAKES_IMAGE) {
        kind->gives = GIVES_EMBEDDING; /* the pooler's output, or else the first */
        find_tensor(outputs, signature->output_count, "pooler_output", &kind->output_index);
    }
}

static bool has_free_rows(const struct model_signature *signature)
{
    bool is_free = true;
    for (size_t i = 0; i < signature->input_count; i++) {
        const struct shape *shape = &signature->inputs[i].shape;
        is_free &= shape->rank > 0 && shape->dims[0] == FREE_DIMENSION;
    }
    return is_free;
}

void describe_model_kind(struct importer *importer)
{
    struct model_definition *definition = importer->definition;
    struct model_kind *kind = &definition->kind;
    if (has_failed(importer)) {
        return;
    }
    if (kind->batches == BATCHES_ALONE && !definition->batching.is_off &&
        has_free_rows(&definition->signature)) {
        kind->batches = BATCHES_BY_ROWS;
    }
    if (kind->takes == TAKES_TENSORS_ONLY) {
        kind->takes = choose_input(&definition->signature);
    }
    choose_output(kind, &definition->signature,
                  sentence_settings_of(importer->files, definition)->is_sparse_encoder);
}
