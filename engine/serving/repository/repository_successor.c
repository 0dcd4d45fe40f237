/* Whether a new model can take over the clients of the one that it replaces. */
#include "engine/serving/repository/repository_state.h"

#include "engine/graph/shape_walk.h"
#include "engine/prep/rows/columns.h"
#include "engine/serving/signature_check.h"

#include <string.h>

static bool check_prep(const struct prep *old, const struct prep *next, struct error *error)
{
    if (old->input == TAKES_IMAGE_OR_TEXT) {
        return check_prep(old->towers[TEXT_TOWER], next, error) &&
               check_prep(old->towers[IMAGE_TOWER], next, error);
    }
    if (old->input == TAKES_TENSORS_ONLY) {
        return true;
    }
    next = prep_for(next, old->input);
    const char *input = old->input == TAKES_IMAGE ? "images" : prep_input_name(old);
    if (next->input != old->input) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "that takes %s, and the new one %.700s", input,
                    next->input == TAKES_TENSORS_ONLY ? next->refusal.message : "does not");
    }
    for (size_t i = 0; next->columns && i < next->columns->count; i++) {
        struct span name = next->columns->items[i].name;
        if (!columns_find(old->columns, name)) {
            return FAIL(error, ERROR_INVALID_ARGUMENT, "the new one needs another column, '%.100s'",
                        name.bytes);
        }
    }
    if (prep_embeds_text(old) && !prep_embeds_text(next)) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "that embeds text, and the new one does not");
    }
    if (prep_gives_sparse_vectors(old) && !prep_gives_sparse_vectors(next)) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "that gives sparse vectors, and the new one does not");
    }
    return !prep_can_rerank(old) || prep_can_rerank(next) ||
           FAIL(error, ERROR_INVALID_ARGUMENT, "that reranks texts, and the new one does not");
}

/* Returns the input's index, or the count of inputs if none has this name. */
static size_t find_input(const struct model_signature *signature, const char *name)
{
    size_t index = 0;
    while (index < signature->input_count && strcmp(signature->inputs[index].name, name) != 0) {
        index++;
    }
    return index;
}

/* Fails with `fault` for an input that `one` requires and `other` lacks. */
static bool check_names(const struct model_signature *one, const struct model_signature *other,
                        const char *fault, struct error *error)
{
    for (const struct tensor_signature *input = one->inputs; input < one->inputs + one->input_count;
         input++) {
        if (!input->is_optional && find_input(other, input->name) == other->input_count) {
            return FAIL(error, ERROR_INVALID_ARGUMENT, "the new one %s '%s'", fault, input->name);
        }
    }
    return true;
}

/* Tries `model` at the shapes that `other` is warmed up with. */
static bool check_takes_sample(const struct model_definition *model,
                               const struct model_definition *other, struct error *error)
{
    struct tensor inputs[MAX_MODEL_INPUTS];
    bool is_left_to_graph = false;
    for (size_t i = 0; i < model->signature.input_count; i++) {
        const struct tensor_signature *input = &model->signature.inputs[i];
        size_t index = find_input(&other->signature, input->name);
        bool is_shared = index < other->signature.input_count;
        inputs[i] = tensor_layout(input->dtype, is_shared ? other->sample_shapes[index]
                                                          : model->sample_shapes[i]);
        if (!signature_check_shape(input, &inputs[i].shape, error)) {
            return false;
        }
        is_left_to_graph |= input->accepts_other_shapes;
    }
    if (!is_left_to_graph) {
        return true;
    }
    struct shape_walk walk;
    if (!shape_walk_run(&walk, model->graph, inputs, error)) {
        return false;
    }
    shape_walk_release(&walk);
    return true;
}

/* It is enough that one model takes the other's sample: clients may be sending that shape. */
static bool check_shapes(const struct model_definition *old, const struct model_definition *next,
                         struct error *error)
{
    struct error reverse;
    return check_takes_sample(next, old, error) ||
           (error->code != ERROR_ALLOCATION_FAILED && check_takes_sample(old, next, &reverse));
}

static bool check_tensors(const struct model_definition *old, const struct model_definition *next,
                          struct error *error)
{
    bool packs_tokens = model_packs_tokens(old) || model_packs_tokens(next) ||
                        model_has_towers(old) || model_has_towers(next);
    return check_names(&old->signature, &next->signature, "has no input", error) &&
           check_names(&next->signature, &old->signature, "needs another input,", error) &&
           (packs_tokens || check_shapes(old, next, error));
}

static bool check_takes_requests(const struct model *old, const struct model *next,
                                 struct error *error)
{
    bool takes_them = old->prep->input == TAKES_TENSORS_ONLY
                          ? check_tensors(old->definition, next->definition, error)
                          : check_prep(old->prep, next->prep, error);
    if (!takes_them && error->code != ERROR_ALLOCATION_FAILED) {
        error->code = ERROR_INVALID_ARGUMENT;
    }
    return takes_them;
}

bool repository_check_successor(const struct model *old, const struct model *next,
                                struct error *error)
{
    bool can_succeed = check_takes_requests(old, next, error);
    if (!can_succeed && error->code != ERROR_ALLOCATION_FAILED) {
        error_add_context(error, "the model that is loaded (version %s) goes on serving",
                          old->version);
        error_append(error, ". To replace it all the same, unload it first, or restart");
    }
    return can_succeed;
}

bool repository_check_companion(const struct model *usual, const struct model *other,
                                struct error *error)
{
    bool can_share = check_takes_requests(usual, other, error);
    if (!can_share && error->code != ERROR_ALLOCATION_FAILED) {
        error_add_context(error, "it cannot share \"traffic\" with version %s", usual->version);
    }
    return can_share;
}
