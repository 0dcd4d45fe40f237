#include "engine/import/own_heads/own_head.h"

#include "engine/core/text/patterns.h"
#include "engine/import/families/layers.h"
#include "engine/import/modules/module_tree.h"
#include "engine/import/own_heads/head_matching.h"
#include "engine/import/signature.h"

#include <inttypes.h>
#include <string.h>

enum {
    MAP_RANK = 4
};

/* transformers names its outputs like this, and no class of torch.nn is so named. */
static bool read_input(struct importer *importer, struct own_head *head, const char *text)
{
    size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyz_");
    head->reads_first_token =
        matches_any(text + length, STRINGS("[[]:,0]", "[[]:, 0]", "[[]:,0,:]", "[[]:, 0, :]"));
    bool is_output = (memchr(text, '_', length) || starts_with(text, "logits")) &&
                     (!text[length] || head->reads_first_token);
    head->input = is_output ? scratch_text(importer, "%.*s", (int)length, text) : NULL;
    return is_output;
}

struct own_head *read_own_head(struct importer *importer)
{
    struct own_head *head = SCRATCH_NEW(importer, struct own_head, 1);
    if (!head || !importer->files->settings.values[SETTING_HEAD]) {
        return head;
    }
    struct json_field list = setting_option(importer, SETTING_HEAD);
    importer->is_setting_used[SETTING_HEAD] = false; /* until it is built */
    json_expect(list, json_array_size(list.value) <= MAX_HEAD_LAYERS, "a list of at most %d layers",
                MAX_HEAD_LAYERS);
    JSON_FOR_EACH (entry, list) {
        if (entry.index > 0 || !read_input(importer, head, json_as_string(entry, ""))) {
            struct layer_call call = read_layer_call(importer, entry);
            head->calls[head->call_count++] = call;
            head->takes_map |= !has_failed(importer) && call_is_pool(&call);
        }
    }
    json_expect(list, head->call_count > 0, "a list with at least one layer");
    return has_failed(importer) ? NULL : head;
}

bool own_head_takes_map(const struct importer *importer)
{
    return importer->own_head->takes_map;
}

bool own_head_replaces_classifier(const struct importer *importer)
{
    const struct own_head *head = importer->own_head;
    return head->call_count > 0 && !head->is_beside_backbone;
}

bool is_own_head(const struct importer *importer, const char *layer)
{
    bool is_one_layer = has_weight(importer, name_of("%s.weight", layer).text) ||
                        has_weight(importer, name_of("%s.bias", layer).text);
    return has_layer(importer, layer) && (!is_one_layer || own_head_replaces_classifier(importer));
}

/* False if the module holds anything but Sequentials and the layers that a head may have. */
static bool list_pickled_layers(struct importer *importer, const struct object *module,
                                const char *name, size_t *budget)
{
    struct own_head *head = importer->own_head;
    const struct object *children = module_children(module);
    if (!children || *budget == 0 || module_has_hooks(module)) {
        return false;
    }
    --*budget;
    const char *class_name = object_class_name(module);
    const struct layer_class *layer_class = find_layer_class(class_name);
    if (layer_class) {
        head->calls[head->call_count++] =
            (struct layer_call){name, strrchr(class_name, '.') + 1, layer_class, module};
        return layer_class->parameters != NULL;
    }
    bool is_plain = module_is_sequential(module);
    for (size_t i = 0; is_plain && i < children->entry_count; i++) {
        const char *key = object_string(children->entries[i].key);
        is_plain =
            key && list_pickled_layers(importer, children->entries[i].value,
                                       scratch_text(importer, "%s.%.60s", name, key), budget);
    }
    return is_plain;
}

void adopt_pickled_head(struct importer *importer, const char *layer)
{
    struct own_head *head = importer->own_head;
    if (head->call_count > 0 || head->is_beside_backbone || !has_layer(importer, layer)) {
        return;
    }
    const struct weights *weights = &importer->weights;
    const char *path = scratch_text(importer, "%.*s%s.", (int)weights->prefix_length,
                                    weights->items[0].name, layer);
    size_t length;
    const struct object *module = follow_prefix(importer->files->checkpoint->root, path, &length);
    if (length < strlen(path)) {
        module = strchr(layer, '.') ? NULL : head->copy;
    }
    head->is_pickled = list_pickled_layers(importer, module, scratch_text(importer, "%s", layer),
                                           &(size_t){MAX_HEAD_LAYERS});
    head->call_count = head->is_pickled ? head->call_count : 0;
}

static struct head_place place_of(const struct importer *importer, const char *layer)
{
    return (struct head_place){layer, *importer->submodules, .predecessor = ""};
}

bool own_head_fits(struct importer *importer, const char *layer)
{
    struct head_place place = place_of(importer, layer);
    struct saved_head saved = find_saved_head(importer, &place);
    return importer->own_head->is_pickled || !match_head(importer, &saved, &place).misfit;
}

void refuse_undescribed_head(struct importer *importer, const struct head_place *place,
                             enum head_start start, const char *lead)
{
    static const char *const hints[] = {
        [STARTS_WITH_FEATURES] = "",
        [STARTS_WITH_POOL] = ". The backbone gives a map, so the list needs the pool that follows "
                             "it, such as AdaptiveAvgPool2d(1), or a Flatten",
        [STARTS_WITH_OUTPUT] = ". The first ? is what the head reads: pooler_output, or "
                               "last_hidden_state[:, 0]",
    };
    struct saved_head saved = find_saved_head(importer, place);
    if (!saved_head_is_plain(&saved)) {
        REFUSE_WITH(importer, BY(REMEDY_OWN_CLASS), ERROR_UNSUPPORTED_OPERATION,
                    "%s. That head is not a chain of up to %d linear layers, norms and "
                    "activations, so export the model with brine.export",
                    lead, MAX_HEAD_LAYERS);
        return;
    }
    bool has_blank = start == STARTS_WITH_OUTPUT ||
                     (start == STARTS_WITH_POOL && saved.layers[0].kind != SAVED_WITHOUT_WEIGHTS);
    const char *template = saved_head_template(importer, &saved, place, has_blank);
    struct remedy remedy = strlen(template) < sizeof remedy.value ? BY_SETTING("head", template)
                                                                  : BY(REMEDY_OWN_CLASS);
    REFUSE_WITH(importer, remedy, ERROR_UNSUPPORTED_OPERATION,
                "%s. List the head's layers in brine.json, in order and named as in torch.nn%s: "
                "{\"head\": %s}%s. If forward() does more than chain them, export the model with "
                "brine.export",
                lead,
                strchr(template, '?') ? ", with a layer, or Identity for none, in place of each ?"
                                      : "",
                template, hints[start]);
}

/* A Sequential of nothing but linear layers leaves nothing to ask. */
static bool adopt_linear_layers(struct importer *importer, const struct saved_head *saved)
{
    struct own_head *head = importer->own_head;
    bool is_plain = saved->is_listed && saved_head_is_plain(saved);
    for (size_t i = 0; i < saved->count; i++) {
        is_plain &= saved->layers[i].kind == SAVED_LINEAR &&
                    saved_layers_are_siblings(&saved->layers[i], saved->layers);
    }
    for (size_t i = 0; is_plain && i < saved->count; i++) {
        head->calls[head->call_count++] =
            (struct layer_call){"", "Linear", .layer_class = find_named_layer_class("Linear")};
    }
    return is_plain;
}

/* A size in brine.json that differs from the weights' shows that the list is another model's. */
static void check_stated_sizes(const struct module *module)
{
    static const struct {
        const char *attribute;
        const char *weight;
        int axis;
    } sizes[] = {{"out_features", "weight", 0},
                 {"in_features", "weight", 1},
                 {"num_features", "running_mean", 0},
                 {"num_parameters", "weight", 0}},
      flags[] = {{"bias", "bias", 0}, {"affine", "weight", 0}};
    struct importer *importer = module->walk->importer;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        const struct weight *weight = weights_find(
            &importer->weights, name_of("%s.%s", module->saved_layer, sizes[i].weight).text);
        int64_t size = weight ? weight->tensor->shape.dims[sizes[i].axis] : 0;
        if (module_has(module, sizes[i].attribute) &&
            module_integer(module, sizes[i].attribute) != size) {
            REFUSE(importer, ERROR_INVALID_ARGUMENT,
                   "brine.json gives %s another %s than its weights, which have %" PRId64,
                   module->title.text, sizes[i].attribute, size);
        }
    }
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        bool is_saved =
            has_weight(importer, name_of("%s.%s", module->saved_layer, flags[i].weight).text);
        if (module_has(module, flags[i].attribute) &&
            module_flag(module, flags[i].attribute) != is_saved) {
            REFUSE(importer, ERROR_INVALID_ARGUMENT,
                   "brine.json gives %s %s=%s, but the file has %s %s for it", module->title.text,
                   flags[i].attribute, is_saved ? "False" : "True", is_saved ? "a" : "no",
                   flags[i].weight);
        }
    }
}

static struct shape sample_shape_of(struct importer *importer, const struct value *value)
{
    struct shape_walk walk;
    if (has_failed(importer) ||
        !build_check(&importer->builder,
                     walk_sample(&walk, importer->definition, importer->builder.error))) {
        return SHAPE(1, 1);
    }
    struct shape shape = walk.values[value->id].shape;
    shape_walk_release(&walk);
    return shape;
}

static bool takes_vectors(const struct layer_call *call)
{
    return matches_any(call->class_name, STRINGS("Linear", "BatchNorm1d", "LayerNorm*"));
}

/* True if a map that nothing has pooled or flattened would reach a layer that takes vectors. */
static bool lacks_pool(const struct own_head *head)
{
    for (const struct layer_call *call = head->calls; call < head->calls + head->call_count;
         call++) {
        if (call_is_pool(call) || strcmp(call->class_name, "Flatten") == 0) {
            return false;
        }
        if (takes_vectors(call)) {
            break;
        }
    }
    return true;
}

static struct value *build_layers(struct importer *importer, struct value *x, int rank,
                                  const struct head_match *match)
{
    const struct own_head *head = importer->own_head;
    struct module_walk walk = {.importer = importer, .rank = rank};
    const char *summary = "";
    for (size_t i = 0; i < head->call_count && !has_failed(importer); i++) {
        const struct layer_call *call = &head->calls[i];
        const char *weights = head->is_pickled ? call->submodule : match->weights[i];
        struct module module = {
            .walk = &walk,
            .object = call->attributes,
            .title = weights ? name_of("%.100s (%s)", weights, call->class_name)
                             : name_of("the head's %s", call->class_name),
            .layer_class = call->layer_class,
            .saved_layer = weights,
        };
        if (weights && !head->is_pickled) {
            check_stated_sizes(&module);
        }
        if (call_is_pool(call) && walk.rank != MAP_RANK) {
            REFUSE_WITH(importer, BY(REMEDY_OWN_CLASS), ERROR_UNSUPPORTED_OPERATION,
                        "%s gets features that are pooled already. Leave it out if it changes "
                        "nothing, or else export the model with brine.export",
                        module.title.text);
        }
        /* A forward() flattens pooled features by a function, which print() does not show. */
        if (walk.rank == MAP_RANK && takes_vectors(call)) {
            x = emit_flatten(&importer->builder, x, 1, -1);
            walk.rank = 2;
        }
        x = build_standard_layer(&module, call->class_name, x);
        summary = scratch_text(importer, "%s%s%s", summary, i ? ", " : "",
                               match->weights[i] ? module.title.text : call->class_name);
    }
    add_note(importer, "the head is %s", summary);
    return x;
}

struct value *build_head_at(struct importer *importer, struct value *features,
                            const struct head_place *place, const char *lead)
{
    struct own_head *head = importer->own_head;
    struct shape shape = sample_shape_of(importer, features);
    bool is_map = shape.rank == MAP_RANK && shape.dims[2] * shape.dims[3] > 1;
    enum head_start start = is_map ? STARTS_WITH_POOL : STARTS_WITH_FEATURES;
    struct saved_head saved = find_saved_head(importer, place);
    if (head->call_count == 0 && (!place->layer || !adopt_linear_layers(importer, &saved))) {
        refuse_undescribed_head(importer, place, start, lead);
        return NULL;
    }
    struct head_match match = {0};
    if (!head->is_pickled) {
        match = match_head(importer, &saved, place);
    }
    if (saved.is_too_long || (is_map && lacks_pool(head))) {
        refuse_undescribed_head(importer, place, start, lead);
    } else if (match.misfit) {
        refuse_undescribed_head(importer, place, start,
                                scratch_text(importer,
                                             "\"head\" in brine.json does not fit the weights: %s",
                                             match.misfit));
    }
    importer->is_setting_used[SETTING_HEAD] = true;
    return build_layers(importer, features, shape.rank, &match);
}

struct value *build_own_head(struct importer *importer, struct value *features, const char *layer)
{
    const char *lead =
        scratch_text(importer,
                     "the %s of this %s was replaced by several layers, and weights do not show "
                     "those that have none",
                     layer, importer->definition->architecture);
    if (importer->own_head->is_beside_backbone) {
        REFUSE_WITH(importer, BY(REMEDY_OWN_CLASS), ERROR_UNSUPPORTED_OPERATION,
                    "%s. More layers follow it, so export the model with brine.export", lead);
        return NULL;
    }
    if (importer->own_head->input) {
        REFUSE(importer, ERROR_INVALID_ARGUMENT,
               "\"head\" in brine.json begins with %.60s, but the %s of this %s has only the "
               "features to read: leave that out",
               importer->own_head->input, layer, importer->definition->architecture);
    }
    adopt_pickled_head(importer, layer);
    importer->own_head->built_layer = scratch_text(importer, "%s.", layer);
    struct head_place place = place_of(importer, layer);
    return build_head_at(importer, features, &place, lead);
}

struct value *build_transformers_classifier(struct importer *importer, struct value *features,
                                            const char *layer, bool is_class_stated)
{
    if (!is_own_head(importer, layer)) {
        return build_linear_layer(importer, features, layer);
    }
    if (!is_class_stated) {
        struct head_place place = place_of(importer, layer);
        refuse_undescribed_head(importer, &place, STARTS_WITH_OUTPUT,
                                scratch_text(importer,
                                             "this %s has a %s of its own, and no file names the "
                                             "class that calls it",
                                             importer->family->name, layer));
    }
    return build_own_head(importer, features, layer);
}
