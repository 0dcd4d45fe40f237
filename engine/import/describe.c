#include "engine/import/describe.h"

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

static void choose_output(struct model_kind *kind, const struct model_signature *signature)
{
    const struct tensor_signature *outputs = signature->outputs;
    if (find_tensor(outputs, signature->output_count, "sentence_embedding", &kind->output_index)) {
        kind->gives = GIVES_EMBEDDING;
    } else if (kind->gives == GIVES_LABELS && kind->takes == TAKES_TEXT &&
               outputs[0].shape.rank == 3) {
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
    choose_output(kind, &definition->signature);
}
