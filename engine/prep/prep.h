/* How a model takes images, text or rows, and what its output means. Made at load; then immutable
 * and thread-safe. */
#pragma once

#include "engine/prep/heads/class_scores.h"
#include "engine/prep/image/image.h"
#include "engine/prep/text_inputs.h"

struct prep {
    const struct model_definition *definition;
    enum input_kind input; /* the definition's, unless the model's files bar it */
    struct error refusal;  /* why it takes tensors only; the fields below are then unset */

    const struct input_adapter *adapter;
    struct image_recipe *recipe;
    bool follows_torchserve; /* it answers as one of TorchServe's own image handlers does */
    struct text_inputs text;
    const struct columns *columns;

    enum output_kind output;
    const struct head *head;
    size_t output_places[MAX_MODEL_OUTPUTS]; /* in the signature, of those that the head reads */
    size_t output_count;
    int64_t width;            /* the count of classes, or the length of an embedding, or 0 */
    int64_t kept_width;       /* the same, or an embedder's truncate_dim */
    int64_t max_active_count; /* of a sparse vector's numbers that are not 0 */
    enum score_function score_function;
    const char *other_activation; /* a cross-encoder's that is neither Sigmoid nor Identity */

    /* A model that takes images or text has only these, one for each of its towers. */
    struct prep *towers[TOWER_COUNT];
};

/* Borrows the definition, whose graph no pass has changed, and adds to its notes. Fails only for
 * lack of memory or on a wrong brine.json: any other fault becomes the refusal. */
struct prep *prep_create(const struct model_files *files, struct model_definition *definition,
                         struct error *error);

/* Accepts NULL. */
void prep_destroy(struct prep *prep);

/* Returns the prep of the tower for TAKES_IMAGE or TAKES_TEXT. Without towers, that is `prep`. */
const struct prep *prep_for(const struct prep *prep, enum input_kind input);

/* Makes `view` a prep that reads the named output instead, as a vector for each item or each token.
 * It borrows from `prep`, and is not destroyed. False if the model has no such output. */
bool prep_view_output(const struct prep *prep, const char *name, bool is_per_token,
                      struct prep *view);

/* Fails with the refusal, if there is one. */
bool prep_check(const struct prep *prep, struct error *error);

/* "image", "text" or "rows"; the head's name, such as "labels". NULL if it takes tensors only. */
const char *prep_input_name(const struct prep *prep);
const char *prep_output_name(const struct prep *prep);

/* A bit for each output in the signature that the head does not read. */
uint64_t prep_unread_outputs(const struct prep *prep);

/* NULL unless the model takes images. */
const struct pixel_table *prep_pixel_table(const struct prep *prep);

bool prep_embeds_text(const struct prep *prep);
bool prep_gives_sparse_vectors(const struct prep *prep);

bool prep_classifies_text(const struct prep *prep);

/* True if the model gives one score for a pair of texts, as a cross-encoder does. */
bool prep_can_rerank(const struct prep *prep);
