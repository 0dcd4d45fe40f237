#include "engine/import/own_heads/wrappers.h"

#include "engine/core/text/patterns.h"
#include "engine/import/signature.h"

#include <string.h>

/* These run before the backbone, where no layer of a head can stand for them. */
static const char *const input_steps[] = {"*normali*", "*transform*", "*preproc*", "*resiz*", NULL};

/* The part of a whole model that users borrow under its own name: "bert." or "features.". */
static const char *borrowed_part(const struct candidate *candidate)
{
    const char *const *children = candidate->family->children;
    return children && strcmp(children[0], "features") == 0 ? "features." : candidate->backbone;
}

/* What the family calls a weight or a submodule of the backbone. NULL for any other. */
static const char *name_in_backbone(struct importer *importer, const struct wrapper *wrapper,
                                    const char *name)
{
    const struct candidate *candidate = wrapper->candidate;
    if (!starts_with(name, wrapper->path)) {
        return NULL;
    }
    name += strlen(candidate->prefix_of_family);
    return candidate->cut.is_cut ? name_before_cutting(importer, &candidate->cut, name) : name;
}

/* The backbone gets copies, and the head is what they leave unaccounted for. */
static struct weights take_backbone(struct importer *importer, struct wrapper *wrapper)
{
    struct weights under = weights_under(&wrapper->all, wrapper->path, strlen(wrapper->path));
    struct weights backbone = {.items = SCRATCH_NEW(importer, struct weight, under.count)};
    if (!backbone.items) {
        return importer->weights;
    }
    for (struct weight *weight = under.items; weight < under.items + under.count; weight++) {
        const char *name = name_in_backbone(importer, wrapper, weight->name);
        if (name) {
            backbone.items[backbone.count] = *weight;
            backbone.items[backbone.count++].name = name;
            weight->is_accounted_for = true;
        }
    }
    weights_sort(&backbone);
    return backbone;
}

static struct object *new_list(struct importer *importer, size_t capacity)
{
    struct object *list = SCRATCH_NEW(importer, struct object, 1);
    struct object_entry *entries = SCRATCH_NEW(importer, struct object_entry, capacity);
    if (entries) {
        *list = (struct object){OBJECT_DICT, .entries = entries};
    }
    return entries ? list : NULL;
}

static void add_to_list(struct importer *importer, struct object *list, struct object_entry entry,
                        const char *name)
{
    entry.key = SCRATCH_NEW(importer, struct object, 1);
    if (list && entry.key) {
        *entry.key = (struct object){OBJECT_STRING, .text = name, .text_bytes = strlen(name)};
        list->entries[list->entry_count++] = entry;
    }
}

/* Shares out the state dict's list of submodules, whose names follow `dict_prefix`. What is in
 * neither part stays in the backbone's, to be refused as unknown. */
static void divide_submodules(struct importer *importer, struct wrapper *wrapper,
                              const struct object *names, const char *dict_prefix)
{
    struct object *inside = new_list(importer, names->entry_count);
    struct object *outside = new_list(importer, names->entry_count);
    for (size_t i = 0; i < names->entry_count && !has_failed(importer); i++) {
        const char *name = object_string(names->entries[i].key);
        const char *path = scratch_text(importer, "%s%s", dict_prefix, name ? name : "");
        if (!name || !*name || starts_with(wrapper->path, name_of("%s.", path).text)) {
            continue;
        }
        const char *inner_name = name_in_backbone(importer, wrapper, path);
        bool is_input_step =
            matches_any(name, input_steps) && !submodule_is_idle(name) &&
            weights_under(&wrapper->all, name_of("%s.", path).text, strlen(path) + 1).count == 0;
        add_to_list(importer, inner_name || is_input_step ? inside : outside, names->entries[i],
                    inner_name ? inner_name : name);
    }
    if (!has_failed(importer) && inside->entry_count > 0) {
        wrapper->backbone_submodules.names = inside;
        wrapper->place.submodules.names = outside;
    }
}

static size_t count_unused(const struct weights *weights)
{
    size_t count = 0;
    for (size_t i = 0; i < weights->count; i++) {
        count += !weights->items[i].is_accounted_for;
    }
    return count;
}

static void find_head(struct importer *importer, struct wrapper *wrapper)
{
    const struct candidate *candidate = wrapper->candidate;
    size_t length;
    const struct object *dict =
        follow_prefix(importer->files->checkpoint->root, candidate->prefix_of_family, &length);
    length = candidate->module ? strlen(candidate->prefix) : length;
    wrapper->backbone_submodules.prefix = wrapper->place.submodules.prefix = "";
    if (object_is(dict, OBJECT_DICT) && object_get(dict->state, "_metadata")) {
        divide_submodules(importer, wrapper, object_get(dict->state, "_metadata"),
                          scratch_text(importer, "%.*s", (int)length, wrapper->path));
    }
    wrapper->outside = weights_under(&wrapper->all, wrapper->path, length);
    if (count_unused(&wrapper->outside) < count_unused(&wrapper->all)) {
        wrapper->outside = wrapper->all; /* the head has a state dict of its own */
        wrapper->place.submodules.names = NULL;
    }
    const char *path = wrapper->path + wrapper->outside.prefix_length;
    wrapper->place.predecessor =
        candidate->cut.children
            ? scratch_text(importer, "%s%zu", path, candidate->cut.child_count - 1)
            : scratch_text(importer, "%.*s", (int)strlen(path) - (*path != '\0'), path);
}

static bool keeps_pool(const struct wrapper *wrapper)
{
    const struct cut_backbone *cut = &wrapper->candidate->cut;
    const struct submodules *listed = &wrapper->backbone_submodules;
    int pool = cut_backbone_pool(cut);
    return pool >= 0 && (!listed->names || has_submodule(listed, cut->children[pool]));
}

static bool has_weights_outside(const struct wrapper *wrapper)
{
    const char *prefix = wrapper->candidate->prefix_of_family;
    for (size_t i = 0; i < wrapper->all.count; i++) {
        const struct weight *weight = &wrapper->all.items[i];
        if (!weight->is_accounted_for && !starts_with(weight->name, prefix) &&
            !is_training_state(weight->name)) {
            return true;
        }
    }
    return false;
}

void separate_backbone(struct importer *importer, struct wrapper *wrapper)
{
    const struct candidate *candidate = wrapper->candidate;
    struct own_head *head = importer->own_head;
    const char *part = "";
    if (!candidate->cut.is_cut && !has_weights_outside(wrapper)) {
        part = borrowed_part(candidate);
        if (!*part || !(candidate->family->types ? head->input != NULL : head->takes_map)) {
            return;
        }
    }
    wrapper->has_head = head->is_beside_backbone = true;
    wrapper->path = scratch_text(importer, "%s%s", candidate->prefix_of_family, part);
    importer->weights = take_backbone(importer, wrapper);
    for (size_t i = 0; i < wrapper->all.count; i++) {
        struct weight *weight = &wrapper->all.items[i];
        weight->is_accounted_for |= is_training_state(weight->name);
    }
    find_head(importer, wrapper);
    /* A list from before the keys were renamed cannot be divided, and is checked as it is. */
    if (wrapper->backbone_submodules.names) {
        importer->submodules = &wrapper->backbone_submodules;
    }
    head->is_cut = candidate->cut.is_cut;
    head->takes_map |= candidate->cut.is_cut && !keeps_pool(wrapper);
}

/* NULL if brine.json does not say which output of a transformers model the head reads. */
static struct value *choose_features(struct importer *importer)
{
    const struct own_head *head = importer->own_head;
    const struct model_signature *signature = &importer->definition->signature;
    const struct graph *graph = importer->definition->graph;
    bool has_choice = importer->family->types && strcmp(signature->outputs[0].name, "logits") != 0;
    if (!head->input) {
        return has_choice ? NULL : graph->outputs[0];
    }
    const struct tensor_signature *output = find_named(
        head->input, signature->outputs, signature->output_count, sizeof *signature->outputs);
    if (!output) {
        REFUSE(importer, ERROR_INVALID_ARGUMENT,
               "\"head\" in brine.json reads %.60s, but this %s has no such output", head->input,
               importer->definition->architecture);
        return NULL;
    }
    struct value *x = graph->outputs[output - signature->outputs];
    if (output->is_per_token && head->reads_first_token) {
        if (importer->definition->text.pooled_token != POOLS_TOKEN_0) {
            REFUSE_WITH(importer, BY(REMEDY_OWN_CLASS), ERROR_UNSUPPORTED_OPERATION,
                        "this %s pools another token than the first, and a head can read only "
                        "that one. Export the model with brine.export",
                        importer->definition->architecture);
        }
        return emit_lookup(&importer->builder, x, graph->inputs[PACKED_FIRST_ROWS]);
    }
    return head->reads_first_token ? emit_select(&importer->builder, x, 1, 0)
           : output->is_per_token  ? NULL
                                   : x;
}

static const char *describe_wrapper(struct importer *importer, const struct wrapper *wrapper)
{
    const char *name = wrapper->path + wrapper->outside.prefix_length;
    return scratch_text(importer,
                        "the checkpoint has a backbone, %s%s%.*s%s, and a head of its own, and "
                        "weights do not show the layers that have none",
                        importer->definition->architecture, *name ? ", under \"" : "",
                        (int)strlen(name) - (*name != '\0'), name, *name ? "\"" : "");
}

/* A number above 0 in the backbone's name shows that a Sequential runs other layers before it. */
static bool comes_first(const struct wrapper *wrapper)
{
    struct name path = name_of(".%s", wrapper->path + wrapper->outside.prefix_length);
    return !matches_any(path.text, STRINGS("*.[1-9].*", "*.[1-9][0-9].*"));
}

/* Names the first tensor that no layer of a head would have, if there is one. */
static void refuse_other_weights(struct importer *importer)
{
    const char *other = NULL;
    for (size_t i = importer->weights.count; i-- > 0;) {
        const struct weight *weight = &importer->weights.items[i];
        bool is_plain =
            matches_any(weight->name, STRINGS("*.weight", "*.bias", "*.running_*", "*_tracked")) &&
            weight->tensor->shape.rank <= 2;
        other = weight->is_accounted_for || is_plain ? other : weight->name;
    }
    REFUSE_WITH(importer, BY(REMEDY_OWN_CLASS), ERROR_UNSUPPORTED_OPERATION,
                "the checkpoint has a backbone, %s, but %s%.200s, so it is not that backbone and "
                "a chain of layers. Export the model with brine.export",
                importer->definition->architecture, other ? "also " : "",
                other ? other : "layers before it or no linear layer after it");
}

static bool could_be_head(struct importer *importer, const struct wrapper *wrapper)
{
    struct saved_head saved = find_saved_head(importer, &wrapper->place);
    return saved_head_is_plain(&saved) && comes_first(wrapper) &&
           !model_has_towers(importer->definition);
}

bool build_wrappers_head(struct importer *importer, struct wrapper *wrapper)
{
    if (!wrapper->has_head || has_failed(importer)) {
        return false;
    }
    const struct candidate *candidate = wrapper->candidate;
    struct model_definition *definition = importer->definition;
    struct weights backbone = importer->weights;
    importer->weights = wrapper->outside;
    if (!could_be_head(importer, wrapper)) {
        if (candidate->cut.is_cut || importer->own_head->call_count > 0) {
            refuse_other_weights(importer);
        }
        importer->weights = backbone;
        return false;
    }
    const char *lead = describe_wrapper(importer, wrapper);
    if (!candidate->cut.is_cut && candidate->stray_name) {
        lead = scratch_text(importer,
                            "%s ({\"weights\": \"%.*s\"} in brine.json serves the "
                            "backbone alone)",
                            lead, (int)strlen(candidate->prefix) - 1, candidate->prefix);
    }
    struct value *features = choose_features(importer);
    if (!features) {
        refuse_undescribed_head(importer, &wrapper->place, STARTS_WITH_OUTPUT, lead);
        return false;
    }
    definition->signature.output_count = definition->graph->output_count = 0;
    definition->kind.output_index = 0;
    struct value *scores = build_head_at(importer, features, &wrapper->place, lead);
    declare_class_scores(importer, importer->family->types ? "logits" : "output", scores);
    pass_over(importer, STRINGS("*.num_batches_tracked"), NULL);
    importer->weights = backbone;
    return true;
}

void refuse_leftover_head(struct importer *importer, struct wrapper *wrapper)
{
    const struct candidate *candidate = wrapper->candidate;
    if (wrapper->has_head || has_failed(importer) || !*borrowed_part(candidate)) {
        return;
    }
    wrapper->path =
        scratch_text(importer, "%s%s", candidate->prefix_of_family, borrowed_part(candidate));
    struct weights backbone = weights_under(&wrapper->all, wrapper->path, strlen(wrapper->path));
    bool has_classifier = importer->definition->kind.gives != GIVES_TENSORS_ONLY;
    if (has_classifier || count_unused(&importer->weights) == 0 || count_unused(&backbone) > 0) {
        return;
    }
    struct weights whole = importer->weights;
    find_head(importer, wrapper);
    importer->weights = wrapper->outside;
    if (could_be_head(importer, wrapper)) {
        refuse_undescribed_head(importer, &wrapper->place,
                                candidate->family->types ? STARTS_WITH_OUTPUT : STARTS_WITH_POOL,
                                describe_wrapper(importer, wrapper));
    }
    importer->weights = whole;
}
