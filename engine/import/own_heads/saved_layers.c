#include "engine/import/own_heads/saved_layers.h"

#include "engine/core/text/patterns.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const char *last_part(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}

/* The number that is the first part of a name, or -1. */
static long number_of(const char *name)
{
    size_t length = strspn(name, "0123456789");
    bool is_number = length > 0 && length < 9 && (name[length] == '.' || !name[length]);
    return is_number ? strtol(name, NULL, 10) : -1;
}

static bool is_within(const char *name, const char *layer)
{
    return starts_with(name, layer) && (name[strlen(layer)] == '.' || !name[strlen(layer)]);
}

static enum saved_kind kind_of(const struct importer *importer, const char *layer)
{
    const struct weight *weight =
        weights_find(&importer->weights, name_of("%s.weight", layer).text);
    int rank = weight ? weight->tensor->shape.rank : 0;
    if (has_weight(importer, name_of("%s.running_mean", layer).text)) {
        return SAVED_BATCH_NORM;
    }
    return rank == 2 ? SAVED_LINEAR : rank == 1 ? SAVED_SCALES : SAVED_OTHER;
}

static void add_layer(struct saved_head *head, const char *name, enum saved_kind kind)
{
    head->is_too_long |= head->count == MAX_HEAD_LAYERS;
    if (!head->is_too_long) {
        head->layers[head->count++] = (struct saved_layer){
            name, kind, .is_numbered = !*name || number_of(last_part(name)) >= 0};
    }
}

static const struct saved_layer *find_layer(const struct saved_head *head, const char *name)
{
    return find_named(name, head->layers, head->count, sizeof *head->layers);
}

static int compare_naturally(const void *layer, const void *other)
{
    return strverscmp(((const struct saved_layer *)layer)->name,
                      ((const struct saved_layer *)other)->name);
}

static struct saved_head find_weighted_layers(struct importer *importer, const char *holder)
{
    struct saved_head head = {0};
    for (size_t i = 0; i < importer->weights.count && !head.is_too_long; i++) {
        const char *name = weights_name_at(&importer->weights, i);
        if (importer->weights.items[i].is_accounted_for || (holder && !is_within(name, holder))) {
            continue;
        }
        const char *end = strrchr(name, '.');
        const char *layer = scratch_text(importer, "%.*s", end ? (int)(end - name) : 0, name);
        if (!find_layer(&head, layer)) {
            add_layer(&head, layer, kind_of(importer, layer));
        }
    }
    qsort(head.layers, head.count, sizeof *head.layers, compare_naturally);
    return head;
}

/* How many children of Sequentials the numbers skip from one layer to the next. */
static long count_skipped(const char *previous, const char *name)
{
    long count = 0;
    bool has_same_parent = true;
    for (const char *part = name; *part; part += strcspn(part, "."), part += *part == '.') {
        size_t start = (size_t)(part - name);
        size_t length = strcspn(part, ".");
        bool is_same = has_same_parent && strncmp(previous + start, part, length) == 0 &&
                       previous[start + length] == '.';
        if (!is_same && number_of(part) >= 0) {
            count += number_of(part) - (has_same_parent ? number_of(previous + start) + 1 : 0);
        }
        has_same_parent = is_same;
    }
    return count;
}

static struct saved_head add_gaps(const struct saved_head *weighted, const char *previous)
{
    struct saved_head head = {.is_too_long = weighted->is_too_long};
    for (size_t i = 0; i < weighted->count; i++) {
        const struct saved_layer *layer = &weighted->layers[i];
        for (long gap = count_skipped(previous, layer->name); gap > 0 && !head.is_too_long; gap--) {
            add_layer(&head, "", SAVED_WITHOUT_WEIGHTS);
        }
        add_layer(&head, layer->name, layer->kind);
        previous = layer->name;
    }
    return head;
}

/* NULL for an entry that is not one of the model's. */
static const char *listed_name(const struct submodules *submodules, size_t index)
{
    const struct object *names = submodules->names;
    const char *name = index < names->entry_count ? object_string(names->entries[index].key) : NULL;
    return name && starts_with(name, submodules->prefix) ? name + strlen(submodules->prefix) : NULL;
}

/* False for a submodule without weights that is a loss, a metric or the like. */
static bool is_layer(const struct importer *importer, const char *name)
{
    const char *own_name = last_part(name);
    bool is_beside_weights =
        weights_under(&importer->weights, name, (size_t)(own_name - name)).count;
    return (number_of(own_name) >= 0 && is_beside_weights) || strstr(own_name, "drop") ||
           !submodule_is_idle(name);
}

/* The list has each module before its children. */
static struct saved_head follow_list(const struct importer *importer,
                                     const struct saved_head *weighted,
                                     const struct head_place *place)
{
    struct saved_head head = {0};
    size_t weighted_count = 0;
    for (size_t i = 0; i < place->submodules.names->entry_count && !head.is_too_long; i++) {
        const char *name = listed_name(&place->submodules, i);
        if (!name || !*name || (place->layer && !is_within(name, place->layer))) {
            continue;
        }
        const char *next = listed_name(&place->submodules, i + 1);
        const struct saved_layer *layer = find_layer(weighted, name);
        if (layer) {
            add_layer(&head, name, layer->kind);
            weighted_count++;
        } else if (!(next && is_within(next, name)) && is_layer(importer, name)) {
            add_layer(&head, name, SAVED_WITHOUT_WEIGHTS);
        }
    }
    head.is_listed = weighted_count == weighted->count || head.is_too_long;
    return head;
}

struct saved_head find_saved_head(struct importer *importer, const struct head_place *place)
{
    struct saved_head weighted = find_weighted_layers(importer, place->layer);
    if (place->submodules.names && !weighted.is_too_long) {
        struct saved_head listed = follow_list(importer, &weighted, place);
        if (listed.is_listed) {
            return listed;
        }
    }
    /* A holder's own number says nothing of the layers in it. */
    return add_gaps(&weighted, place->layer ? scratch_text(importer, "%s.", place->layer)
                                            : place->predecessor);
}

bool saved_head_is_plain(const struct saved_head *head)
{
    bool has_linear_layer = false;
    for (size_t i = 0; i < head->count; i++) {
        if (head->layers[i].kind == SAVED_OTHER) {
            return false;
        }
        has_linear_layer |= head->layers[i].kind == SAVED_LINEAR;
    }
    return has_linear_layer && !head->is_too_long;
}

bool saved_layers_are_siblings(const struct saved_layer *layer, const struct saved_layer *other)
{
    size_t length = (size_t)(last_part(layer->name) - layer->name);
    return layer->is_numbered && other->is_numbered &&
           last_part(other->name) == other->name + length &&
           strncmp(layer->name, other->name, length) == 0;
}

/* A name is left out where it tells nothing, and where it would need escapes. */
static const char *label_of(struct importer *importer, const struct saved_head *head,
                            const struct saved_layer *layer, const char *holder)
{
    const char *name = layer->name + (holder && *layer->name ? strlen(holder) : 0);
    name += *name == '.';
    bool is_shown = *name && !layer->is_numbered && head->count > 1;
    for (const char *at = name; *at; at++) {
        is_shown &= isalnum((unsigned char)*at) || *at == '_' || *at == '.';
    }
    return is_shown ? scratch_text(importer, "%s: ", name) : "";
}

const char *saved_head_template(struct importer *importer, const struct saved_head *head,
                                const struct head_place *place, bool starts_with_blank)
{
    const char *items = starts_with_blank ? ", \"?\"" : "";
    for (size_t i = 0; i < head->count; i++) {
        const struct saved_layer *layer = &head->layers[i];
        /* A forward() may call a function between two attributes. */
        bool has_blank_before = i > 0 && layer->kind != SAVED_WITHOUT_WEIGHTS &&
                                layer[-1].kind != SAVED_WITHOUT_WEIGHTS &&
                                !saved_layers_are_siblings(layer, layer - 1);
        items = scratch_text(importer, "%s%s, \"%s%s\"", items, has_blank_before ? ", \"?\"" : "",
                             label_of(importer, head, layer, place->layer),
                             layer->kind == SAVED_LINEAR       ? "Linear"
                             : layer->kind == SAVED_BATCH_NORM ? "BatchNorm1d"
                                                               : "?");
    }
    /* Without a list, nothing shows whether a softmax follows the last weights. */
    bool may_go_on = !head->is_listed && (head->count > 1 || head->layers[0].is_numbered);
    return scratch_text(importer, "[%s%s]", items + (*items ? strlen(", ") : 0),
                        may_go_on ? ", \"?\"" : "");
}
