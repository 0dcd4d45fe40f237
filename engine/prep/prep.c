#include "engine/prep/prep.h"

#include "engine/checkpoint/named.h"
#include "engine/core/allocate.h"
#include "engine/import/torchserve/torchserve.h"
#include "engine/prep/stages.h"

#include <stdlib.h>

static const struct input_adapter *const adapters[] = {
    [TAKES_IMAGE] = &image_adapter,
    [TAKES_TEXT] = &text_adapter,
    [TAKES_ROWS] = &row_adapter,
};

static const struct head *const heads[] = {
    [GIVES_TENSORS_ONLY] = &tensors_head, [GIVES_LABELS] = &labels_head,
    [GIVES_ENTITIES] = &entities_head,    [GIVES_EMBEDDING] = &embedding_head,
    [GIVES_BOXES] = &boxes_head,          [GIVES_SEGMENTS] = &segments_head,
    [GIVES_CLASS_MAP] = &class_map_head,  [GIVES_SPARSE_EMBEDDING] = &sparse_head,
    [GIVES_ANSWERS] = &answers_head,
};

/* The size of the one axis, from `first_axis` on, that is not 1. 0 if it is free, or not alone. */
static int64_t vector_width(const struct shape *shape, int first_axis)
{
    int64_t width = 1;
    for (int axis = first_axis; axis < shape->rank; axis++) {
        int64_t size = shape->dims[axis];
        if (size == FREE_DIMENSION || (size != 1 && width != 1)) {
            return 0;
        }
        width *= size;
    }
    return width;
}

static void fall_back_to_tensors(struct prep *prep)
{
    prep->output = GIVES_TENSORS_ONLY;
    prep->head = &tensors_head;
}

static void choose_vectors(struct prep *prep)
{
    size_t place = prep->definition->kind.output_index;
    const struct tensor_signature *output = &prep->definition->signature.outputs[place];
    const struct shape *shape = &output->shape;
    bool has_batch_axis = shape->rank > 1 || shape->dims[0] == FREE_DIMENSION;
    int64_t width = vector_width(shape, prep->head->is_per_token ? 2 : has_batch_axis);
    if (width == 0 || !dtype_is_float(output->dtype)) {
        fall_back_to_tensors(prep);
        return;
    }
    prep->width = prep->kept_width = width;
    prep->output_places[prep->output_count++] = place;
}

static bool find_named_outputs(struct prep *prep, struct error *error)
{
    const struct model_signature *signature = &prep->definition->signature;
    for (const char *const *name = prep->head->output_names; name && *name; name++) {
        const struct tensor_signature *output =
            find_named(*name, signature->outputs, signature->output_count, sizeof *output);
        if (!output || !dtype_is_float(output->dtype)) {
            return FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                        "it has no output of floats named %s, to give %s from", *name,
                        prep->head->name);
        }
        prep->output_places[prep->output_count++] = (size_t)(output - signature->outputs);
    }
    return true;
}

/* Returns what the head gives, in words, or NULL. */
static const char *load_head(struct prep *prep, struct prep_source source, struct error *error)
{
    const struct model_definition *definition = prep->definition;
    if (definition->handler_refusal || definition->kind.refusal) {
        RAISE(error, ERROR_UNSUPPORTED_OPERATION, "%s",
              definition->handler_refusal ? definition->handler_refusal : definition->kind.refusal);
        return NULL;
    }
    if (prep->head->applies && !prep->head->applies(prep)) {
        fall_back_to_tensors(prep);
    }
    if (prep->head->reads_vectors) {
        choose_vectors(prep);
    }
    return find_named_outputs(prep, error) ? prep->head->load(prep, source, error) : NULL;
}

/* A fault in the model's files becomes the refusal. Lack of memory and a wrong brine.json fail. */
static bool load_stages(struct prep *prep, struct prep_source source, struct error *error)
{
    struct region *region = &source.definition->region;
    bool is_stated =
        prep->input == TAKES_ROWS || model_files_setting(source.files, "preprocessing");
    const char *takes = NULL;
    if (source.definition->handler_refusal && !is_stated) { /* no recipe is assumed for it */
        RAISE(error, ERROR_UNSUPPORTED_OPERATION, "%s", source.definition->handler_refusal);
    } else {
        takes = prep->adapter->load(prep, source, error);
    }
    const char *gives = takes ? load_head(prep, source, error) : NULL;
    if (gives) {
        return model_definition_add_note(
            source.definition, region_format(region, error, "takes %s, gives %s", takes, gives),
            error);
    }
    if (error->code == ERROR_ALLOCATION_FAILED || (!takes && is_stated)) {
        return false;
    }
    prep->input = TAKES_TENSORS_ONLY;
    prep->refusal = *error;
    prep->refusal.code = ERROR_UNSUPPORTED_OPERATION;
    error_add_context(&prep->refusal, "takes tensors but no %s", prep->adapter->noun);
    tokenizer_destroy(prep->text.tokenizer);
    prep->text.tokenizer = NULL;
    return model_definition_add_note(
        source.definition, region_format(region, error, "%s", prep->refusal.message), error);
}

static struct prep *add_towers(struct prep *prep, const struct model_files *files,
                               struct error *error)
{
    prep->input = TAKES_IMAGE_OR_TEXT;
    for (enum tower tower = 0; tower < TOWER_COUNT; tower++) {
        prep->towers[tower] = prep_create(files, prep->definition->towers[tower], error);
        if (!prep->towers[tower]) {
            prep_destroy(prep);
            return NULL;
        }
    }
    return prep;
}

struct prep *prep_create(const struct model_files *files, struct model_definition *definition,
                         struct error *error)
{
    struct prep *prep = ALLOCATE(struct prep, 1, error);
    if (!prep) {
        return NULL;
    }
    const struct model_kind *kind = &definition->kind;
    prep->definition = definition;
    if (model_has_towers(definition)) {
        return add_towers(prep, files, error);
    }
    prep->follows_torchserve = torchserve_handler_of(files) != HANDLER_OTHER;
    prep->input = kind->takes;
    prep->adapter = adapters[kind->takes];
    prep->output = kind->gives;
    prep->head = heads[kind->gives];
    struct error fault;
    if (!prep->adapter && definition->handler_refusal) {
        RAISE(&prep->refusal, ERROR_UNSUPPORTED_OPERATION, "takes tensors only: %s",
              definition->handler_refusal);
        if (!model_definition_add_note(
                definition, region_format(&definition->region, error, "%s", prep->refusal.message),
                error)) {
            prep_destroy(prep);
            return NULL;
        }
    } else if (!prep->adapter) {
        RAISE(&prep->refusal, ERROR_UNSUPPORTED_OPERATION,
              "takes tensors only: its input is neither one image nor input_ids, and brine.json "
              "gives it no columns");
    } else if (!load_stages(prep, (struct prep_source){files, definition}, &fault)) {
        *error = fault;
        prep_destroy(prep);
        return NULL;
    }
    return prep;
}

void prep_destroy(struct prep *prep)
{
    if (prep) {
        prep_destroy(prep->towers[TEXT_TOWER]);
        prep_destroy(prep->towers[IMAGE_TOWER]);
        image_recipe_destroy(prep->recipe);
        tokenizer_destroy(prep->text.tokenizer);
        free(prep);
    }
}

const struct prep *prep_for(const struct prep *prep, enum input_kind input)
{
    return prep->input == TAKES_IMAGE_OR_TEXT
               ? prep->towers[input == TAKES_TEXT ? TEXT_TOWER : IMAGE_TOWER]
               : prep;
}

bool prep_view_output(const struct prep *prep, const char *name, bool is_per_token,
                      struct prep *view)
{
    static const struct head token_vectors_head = {
        .name = "token_embeddings", .reads_vectors = true, .is_per_token = true};
    const struct model_signature *signature = &prep->definition->signature;
    const struct tensor_signature *output =
        find_named(name, signature->outputs, signature->output_count, sizeof *output);
    if (!output || !dtype_is_float(output->dtype) || output->shape.rank != 2 + is_per_token) {
        return false;
    }
    *view = *prep;
    view->head = is_per_token ? &token_vectors_head : &embedding_head;
    view->output_places[0] = (size_t)(output - signature->outputs);
    view->output_count = 1;
    view->width = output->shape.dims[output->shape.rank - 1];
    return view->width > 0;
}

bool prep_check(const struct prep *prep, struct error *error)
{
    if (prep->input == TAKES_TENSORS_ONLY) {
        *error = prep->refusal;
    }
    return prep->input != TAKES_TENSORS_ONLY;
}

const char *prep_input_name(const struct prep *prep)
{
    return prep->input == TAKES_TENSORS_ONLY ? NULL : prep->adapter->name;
}

const char *prep_output_name(const struct prep *prep)
{
    return prep->input == TAKES_TENSORS_ONLY ? NULL : prep->head->name;
}

bool prep_embeds_text(const struct prep *prep)
{
    return prep->input == TAKES_TEXT && prep->output == GIVES_EMBEDDING;
}

bool prep_gives_sparse_vectors(const struct prep *prep)
{
    return prep->input == TAKES_TEXT && prep->output == GIVES_SPARSE_EMBEDDING;
}

bool prep_classifies_text(const struct prep *prep)
{
    return prep->input == TAKES_TEXT && prep->output == GIVES_LABELS;
}

bool prep_can_rerank(const struct prep *prep)
{
    return prep_classifies_text(prep) && prep->width == 1;
}

uint64_t prep_unread_outputs(const struct prep *prep)
{
    uint64_t unread = UINT64_MAX;
    for (size_t i = 0; i < prep->output_count; i++) {
        unread &= ~(UINT64_C(1) << prep->output_places[i]);
    }
    return unread;
}

const struct pixel_table *prep_pixel_table(const struct prep *prep)
{
    return prep->input == TAKES_IMAGE ? image_recipe_pixel_table(prep->recipe) : NULL;
}
