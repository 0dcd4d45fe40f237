#include "engine/import/adapters/base_weights.h"

#include "engine/core/allocate.h"
#include "engine/json/json_reader.h"

#include <stdlib.h>
#include <string.h>

enum {
    SPARE_WEIGHT_COUNT = 1 /* for a tied decoder */
};

struct base_entry {
    const char *name;
    struct weight *weight;
};

static const char *const old_norm_names[] = {"LayerNorm.gamma", "LayerNorm.weight",
                                             "LayerNorm.beta", "LayerNorm.bias", NULL};

static struct name apply_renames(struct name name, const char *const *renames)
{
    for (; renames && *renames; renames += 2) {
        const char *found = strstr(name.text, renames[0]);
        if (found) {
            name = name_of("%.*s%s%s", (int)(found - name.text), name.text, renames[1],
                           found + strlen(renames[0]));
        }
    }
    return name;
}

static struct name shared_form(const struct base_weights *base, struct name name)
{
    return apply_renames(apply_renames(name, old_norm_names), base->family->renames);
}

static struct name saved_name(const struct base_weights *base, const char *name)
{
    bool is_in_backbone = starts_with(name, base->trained_backbone);
    return name_of("%s%s", is_in_backbone ? base->candidate->backbone : "",
                   name + (is_in_backbone ? strlen(base->trained_backbone) : 0));
}

/* The place of the first entry that does not sort before `name`. */
static size_t find_place(const struct base_weights *base, const char *name)
{
    size_t low = 0;
    for (size_t high = base->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(base->entries[middle].name, name) < 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static bool has_prefix(const struct base_weights *base, struct name prefix)
{
    prefix = shared_form(base, prefix);
    size_t place = find_place(base, prefix.text);
    return place < base->count && starts_with(base->entries[place].name, prefix.text);
}

struct weight *base_weights_find(const struct base_weights *base, const char *name)
{
    struct name wanted = shared_form(base, saved_name(base, name));
    size_t place = find_place(base, wanted.text);
    const struct base_entry *entry = &base->entries[place];
    return place < base->count && strcmp(entry->name, wanted.text) == 0 && entry->weight->tensor
               ? entry->weight
               : NULL;
}

struct weight *base_weights_put(struct base_weights *base, const char *name,
                                const struct tensor *tensor)
{
    struct importer *importer = base->importer;
    struct name saved = saved_name(base, name);
    struct name shared = shared_form(base, saved);
    size_t place = find_place(base, shared.text);
    struct base_entry *entry = &base->entries[place];
    if (place == base->count || strcmp(entry->name, shared.text) != 0) {
        memmove(entry + 1, entry, (base->count++ - place) * sizeof *entry);
        *entry = (struct base_entry){scratch_text(importer, "%s", shared.text),
                                     &importer->weights.items[importer->weights.count++]};
        entry->weight->name =
            scratch_text(importer, "%s%s", base->candidate->prefix_of_family, saved.text);
    }
    *entry->weight = (struct weight){
        .name = entry->weight->name, .tensor = tensor, .saved_dtype = tensor->dtype};
    return has_failed(importer) ? NULL : entry->weight;
}

void base_weights_drop(const struct base_weights *base, const char *layer)
{
    struct name prefix = shared_form(base, saved_name(base, name_of("%s.", layer).text));
    for (size_t i = find_place(base, prefix.text);
         i < base->count && starts_with(base->entries[i].name, prefix.text); i++) {
        base->entries[i].weight->tensor = NULL;
    }
}

static const struct family *find_stated_family(const struct importer *importer,
                                               const struct family *recognised)
{
    const char *name = json_span(json_object_get(importer->config, "model_type")).bytes;
    for (const struct family *const *row = families; *row; row++) {
        for (const struct model_type *type = (*row)->types; type && type->name; type++) {
            if (strcmp(type->name, name) == 0 && family_has_same_weights(*row, recognised)) {
                return *row;
            }
        }
    }
    return recognised;
}

/* Names with no prefix cannot tell which of two towers they are for. */
static bool has_other_tower(const struct base_weights *base)
{
    for (const struct family *const *row = families; *row; row++) {
        if ((*row)->types && (*row)->types == base->family->types && (*row)->backbone &&
            strcmp((*row)->backbone, base->candidate->backbone) != 0 &&
            has_prefix(base, name_of("%s", (*row)->backbone))) {
            return true;
        }
    }
    return false;
}

static void find_trained_backbone(struct base_weights *base, const char *const *layers,
                                  size_t count)
{
    const char *saved = base->candidate->backbone;
    const struct family *family = base->family;
    const char *const prefixes[] = {family->backbone ? family->backbone : "",
                                    family->other_backbone ? family->other_backbone : "", saved};
    for (size_t k = 0; k < COUNT_OF(prefixes); k++) {
        for (size_t i = 0; *prefixes[k] && i < count; i++) {
            if (starts_with(layers[i], prefixes[k])) {
                base->trained_backbone = prefixes[k];
                return;
            }
        }
    }
    for (size_t i = 0; *saved && !base->was_trained_bare && i < count; i++) {
        base->was_trained_bare =
            !has_prefix(base, name_of("%s.", layers[i])) && !starts_with(layers[i], "pooler") &&
            has_prefix(base, name_of("%s%s.", saved, layers[i])) && !has_other_tower(base);
    }
    base->trained_backbone = base->was_trained_bare ? "" : saved;
}

/* The trained model took from the base's head only what its own class had a place for. The head of
 * a bare model is its pooler. */
static void settle_old_head(const struct base_weights *base)
{
    const char *backbone = base->candidate->backbone;
    bool has_new_class = base->importer->files->adapter.class_ending != NULL;
    for (size_t i = 0; i < base->count; i++) {
        struct weight *weight = base->entries[i].weight;
        const char *name = base->entries[i].name;
        if (*backbone ? !starts_with(name, backbone) : starts_with(name, "pooler.")) {
            weight->tensor = base->was_trained_bare ? NULL : weight->tensor;
            weight->is_accounted_for |= has_new_class;
        }
    }
}

bool base_weights_begin(struct base_weights *base, struct importer *importer,
                        const struct candidate *candidate, const char *const *layers, size_t count)
{
    size_t capacity = importer->weights.count + count + SPARE_WEIGHT_COUNT;
    struct weight *items = SCRATCH_NEW(importer, struct weight, capacity);
    *base =
        (struct base_weights){importer, candidate, find_stated_family(importer, candidate->family),
                              .entries = SCRATCH_NEW(importer, struct base_entry, capacity)};
    if (has_failed(importer)) {
        return false;
    }
    importer->weights.items =
        memcpy(items, importer->weights.items, importer->weights.count * sizeof *items);
    const char *prefix = candidate->prefix_of_family;
    struct weights model = weights_under(&importer->weights, prefix, strlen(prefix));
    for (; base->count < model.count; base->count++) {
        struct name name = shared_form(base, name_of("%s", weights_name_at(&model, base->count)));
        base->entries[base->count] =
            (struct base_entry){scratch_text(importer, "%s", name.text), &model.items[base->count]};
    }
    qsort(base->entries, base->count, sizeof *base->entries, compare_named);
    find_trained_backbone(base, layers, count);
    settle_old_head(base);
    return !has_failed(importer);
}

void base_weights_end(const struct base_weights *base)
{
    struct weights *weights = &base->importer->weights;
    size_t kept_count = 0;
    for (size_t i = 0; i < weights->count; i++) {
        weights->items[kept_count] = weights->items[i];
        kept_count += weights->items[i].tensor != NULL;
    }
    weights->count = kept_count;
    weights_sort(weights);
}
