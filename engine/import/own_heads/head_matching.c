#include "engine/import/own_heads/head_matching.h"

#include "engine/core/text/patterns.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

struct matcher {
    struct importer *importer;
    const struct own_head *head;
    const struct saved_head *saved;
    const struct head_place *place;
    bool is_taken[MAX_HEAD_LAYERS]; /* for each saved layer */
    struct head_match match;
};

#define MISFIT(matcher, ...)                                 \
    ((matcher)->match.misfit = (matcher)->match.misfit       \
                                   ? (matcher)->match.misfit \
                                   : scratch_text((matcher)->importer, __VA_ARGS__))

static bool is_false(const struct layer_call *call, const char *attribute)
{
    bool flag = true;
    return object_to_bool(object_get(call->attributes, attribute), &flag) && !flag;
}

static enum saved_kind kind_of_call(const struct layer_call *call)
{
    if (strcmp(call->class_name, "Linear") == 0) {
        return SAVED_LINEAR;
    }
    if (strstr(call->class_name, "BatchNorm")) {
        return SAVED_BATCH_NORM;
    }
    bool has_scales = matches_any(call->class_name, STRINGS("LayerNorm*", "PReLU")) &&
                      !is_false(call, "elementwise_affine");
    return has_scales ? SAVED_SCALES : SAVED_WITHOUT_WEIGHTS;
}

bool call_is_pool(const struct layer_call *call)
{
    return strstr(call->class_name, "Pool") != NULL;
}

static int64_t input_width(const struct matcher *matcher, const struct saved_layer *layer)
{
    const char *name = layer->kind == SAVED_BATCH_NORM ? "running_mean" : "weight";
    const struct weight *weight =
        weights_find(&matcher->importer->weights, name_of("%s.%s", layer->name, name).text);
    const struct shape *shape = weight ? &weight->tensor->shape : NULL;
    return shape && shape->rank > 0 ? shape->dims[shape->rank - 1] : 0;
}

/* Where only names order the layers, widths must leave no other order that would run. */
static void check_order_is_known(struct matcher *matcher, const struct saved_layer *layer)
{
    const struct saved_head *saved = matcher->saved;
    for (const struct saved_layer *other = layer + 1;
         !saved->is_listed && other < saved->layers + saved->count; other++) {
        if (other->kind == layer->kind && !matcher->is_taken[other - saved->layers] &&
            !(layer->is_numbered && other->is_numbered) &&
            input_width(matcher, other) == input_width(matcher, layer)) {
            MISFIT(matcher,
                   "the file does not tell whether %.60s or %.60s comes first, so name them",
                   layer->name, other->name);
        }
    }
}

static const struct saved_layer *take_layer(struct matcher *matcher, const struct layer_call *call)
{
    /* print() shows a number for each child of a Sequential, and starts again in a nested one. */
    bool is_named = *call->submodule && !isdigit((unsigned char)*call->submodule);
    for (size_t i = 0; i < matcher->saved->count; i++) {
        const struct saved_layer *layer = &matcher->saved->layers[i];
        if (layer->kind == SAVED_WITHOUT_WEIGHTS || matcher->is_taken[i] ||
            (is_named &&
             !ends_with(name_of(".%s", layer->name).text, name_of(".%s", call->submodule).text))) {
            continue;
        }
        if (!is_named) {
            check_order_is_known(matcher, layer);
        }
        matcher->is_taken[i] = true;
        return layer;
    }
    MISFIT(matcher, "the file has no weights left for its %s%.60s%s%s", is_named ? "\"" : "",
           is_named ? call->submodule : "", is_named ? "\" " : "", call->class_name);
    return NULL;
}

/* The weightless calls between two that have weights. */
struct gap {
    size_t count;
    size_t working_count; /* those that change values. A pool replaces the backbone's own */
};

/* `end` is the saved layer after the gap, or the end of them all. In a gap that `is_closed`, no
 * forward() can have put more than the file shows. */
static void check_gap(struct matcher *matcher, struct gap gap, const struct saved_layer *end,
                      bool is_closed, const char *where)
{
    size_t count = 0;
    for (const struct saved_layer *layer = end;
         layer > matcher->saved->layers && layer[-1].kind == SAVED_WITHOUT_WEIGHTS; layer--) {
        count += layer[-1].is_numbered;
        is_closed &= layer[-1].is_numbered;
    }
    if (gap.count < count || (is_closed && gap.working_count > count)) {
        MISFIT(matcher, "the file shows %zu layer%s without weights %s, and the list has %zu%s",
               count, count == 1 ? "" : "s", where, gap.count,
               gap.count < count ? " (a Dropout counts too)" : "");
    }
}

/* Whether the library's own forward() calls this layer, or a Sequential does that it calls. */
static bool is_called_by_library(const struct matcher *matcher, const struct saved_layer *layer)
{
    const char *holder = matcher->place->layer;
    return holder && (layer->is_numbered || strcmp(layer->name, holder) == 0);
}

/* A submodule that is an attribute may be called anywhere, so only their number is checked. */
static void check_attributes_are_listed(struct matcher *matcher)
{
    size_t listed_count = 0;
    size_t listed_dropout_count = 0;
    for (size_t i = 0; i < matcher->head->call_count; i++) {
        listed_count += !matcher->match.weights[i];
        listed_dropout_count += strstr(matcher->head->calls[i].class_name, "Dropout") != NULL;
    }
    size_t count = 0;
    size_t dropout_count = 0;
    const char *names = "";
    for (size_t i = 0; i < matcher->saved->count; i++) {
        const struct saved_layer *layer = &matcher->saved->layers[i];
        if (layer->kind != SAVED_WITHOUT_WEIGHTS) {
            continue;
        }
        bool is_dropout = !layer->is_numbered && submodule_is_idle(layer->name);
        count += !is_dropout;
        dropout_count += is_dropout;
        if (!is_dropout && !layer->is_numbered) {
            names = scratch_text(matcher->importer, "%.100s%s%.40s", names, *names ? ", " : "",
                                 layer->name);
        }
    }
    if (listed_count - MIN(dropout_count, listed_dropout_count) < count) {
        MISFIT(matcher, "the file has more layers without weights than the list: %s", names);
    }
}

static void check_ending(struct matcher *matcher, struct gap gap, const struct saved_layer *last)
{
    const struct saved_head *saved = matcher->saved;
    for (size_t i = 0; i < saved->count; i++) {
        if (saved->layers[i].kind != SAVED_WITHOUT_WEIGHTS && !matcher->is_taken[i]) {
            MISFIT(matcher, "it has no layer for the weights of %.100s", saved->layers[i].name);
        }
    }
    if (last) {
        bool has_wrapper = *matcher->place->submodules.prefix != '\0';
        check_gap(matcher, gap, saved->layers + saved->count,
                  saved->is_listed && !has_wrapper && is_called_by_library(matcher, last),
                  name_of("after %.100s", last->name).text);
    }
}

struct head_match match_head(struct importer *importer, const struct saved_head *saved,
                             const struct head_place *place)
{
    static const char *const kind_names[] = {
        [SAVED_LINEAR] = "a Linear",
        [SAVED_BATCH_NORM] = "a BatchNorm1d",
        [SAVED_SCALES] = "a LayerNorm or a PReLU",
        [SAVED_OTHER] = "another layer",
    };
    struct matcher matcher = {importer, importer->own_head, saved, .place = place};
    const struct saved_layer *previous = NULL;
    struct gap gap = {0};
    for (size_t i = 0; i < matcher.head->call_count; i++) {
        const struct layer_call *call = &matcher.head->calls[i];
        if (kind_of_call(call) == SAVED_WITHOUT_WEIGHTS) {
            gap.count++;
            gap.working_count += !matches_any(
                call->class_name, STRINGS("*Dropout*", "Identity", "Flatten", "*Pool*"));
            continue;
        }
        const struct saved_layer *layer = take_layer(&matcher, call);
        if (!layer) {
            return matcher.match;
        }
        if (layer->kind != kind_of_call(call)) {
            MISFIT(&matcher, "its %s would get the weights of %.100s, which are those of %s",
                   call->class_name, layer->name, kind_names[layer->kind]);
        }
        check_gap(&matcher, gap, layer,
                  previous ? saved_layers_are_siblings(previous, layer)
                           : is_called_by_library(&matcher, layer) && !matcher.head->takes_map,
                  name_of("just before %.100s", layer->name).text);
        matcher.match.weights[i] = layer->name;
        previous = layer;
        gap = (struct gap){0};
    }
    check_ending(&matcher, gap, previous);
    check_attributes_are_listed(&matcher);
    return matcher.match;
}
