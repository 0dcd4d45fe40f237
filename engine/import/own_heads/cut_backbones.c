#include "engine/import/own_heads/cut_backbones.h"

#include "engine/core/text/patterns.h"

#include <stdlib.h>
#include <string.h>

#define FEATURES "features"

static struct cut_backbone numbered(const char *const *children)
{
    struct cut_backbone cut = {children, .is_cut = true};
    while (children[cut.child_count]) {
        cut.child_count++;
    }
    return cut;
}

const char *name_before_cutting(struct importer *importer, const struct cut_backbone *cut,
                                const char *name)
{
    if (!cut->children) {
        return scratch_text(importer, FEATURES ".%.200s", name);
    }
    char *rest;
    size_t number = strtoul(name, &rest, 10);
    bool is_child = rest > name && (*rest == '.' || !*rest) && number < cut->child_count;
    return is_child ? scratch_text(importer, "%s%.200s", cut->children[number], rest) : NULL;
}

int cut_backbone_pool(const struct cut_backbone *cut)
{
    for (size_t i = 0; i < cut->child_count; i++) {
        if (matches_any(cut->children[i], STRINGS("avgpool", "global_pool"))) {
            return (int)i;
        }
    }
    return -1;
}

static struct name name_after_cutting(const struct cut_backbone *cut, const char *name)
{
    size_t length = strcspn(name, ".");
    for (size_t i = 0; i < cut->child_count; i++) {
        if (strlen(cut->children[i]) == length && starts_with(name, cut->children[i])) {
            return name_of("%zu%s", i, name + length);
        }
    }
    return name_of("%s", name + length + 1);
}

static bool has_child(const struct weights *weights, int number)
{
    struct name prefix = name_of("%d.", number);
    return weights_under(weights, prefix.text, strlen(prefix.text)).count > 0;
}

/* Other models number their blocks too, but have their first convolution elsewhere. */
static bool begins_with_stem(const struct weights *weights)
{
    return weights_find(weights, "0.weight") || weights_find(weights, "0.0.weight") ||
           weights_find(weights, "0.conv.weight") || weights_find(weights, "conv0.weight");
}

static bool passes_familys_test(struct importer *importer, const struct family *family,
                                const struct cut_backbone *cut, const struct weights *weights,
                                size_t *copy_budget)
{
    if (!family->fits || weights->count > *copy_budget) {
        return !family->fits;
    }
    *copy_budget -= weights->count;
    struct weights renamed = {.items = SCRATCH_NEW(importer, struct weight, weights->count)};
    for (size_t i = 0; renamed.items && i < weights->count; i++) {
        const char *name = name_before_cutting(importer, cut, weights_name_at(weights, i));
        if (name) {
            renamed.items[renamed.count] = weights->items[i];
            renamed.items[renamed.count++].name = name;
        }
    }
    if (has_failed(importer)) {
        return false;
    }
    weights_sort(&renamed);
    return family->fits(&renamed);
}

static bool is_cut_from(struct importer *importer, const struct family *family, const char *name,
                        size_t *prefix_length, struct cut_backbone *cut, size_t *copy_budget)
{
    bool has_features = strcmp(family->children[0], FEATURES) == 0;
    *cut = has_features ? (struct cut_backbone){.is_cut = true} : numbered(family->children);
    struct name first = name_after_cutting(cut, family->telling_names[0]);
    if (!ends_with(name, first.text)) {
        return false;
    }
    size_t length = strlen(name) - strlen(first.text);
    struct weights weights = weights_under(&importer->weights, name, length);
    if ((length > 0 && name[length - 1] != '.') || !begins_with_stem(&weights) ||
        !weights_find(&weights, name_after_cutting(cut, family->telling_names[1]).text) ||
        !passes_familys_test(importer, family, cut, &weights, copy_budget)) {
        return false;
    }
    if (has_features && ends_with(name_of(".%.*s", (int)length, name).text, ".0.")) {
        *cut = numbered(family->children);
        length -= strlen("0.");
        weights = weights_under(&importer->weights, name, length);
    }
    if (family->other_children && has_child(&weights, cut_backbone_pool(cut))) {
        *cut = numbered(family->other_children);
    }
    /* Weights where the pool would be are the user's own. */
    if (has_child(&weights, cut_backbone_pool(cut))) {
        cut->child_count = (size_t)cut_backbone_pool(cut);
    }
    *prefix_length = length;
    return true;
}

const struct family *recognise_cut_backbone(struct importer *importer, const char *name,
                                            size_t *prefix_length, struct cut_backbone *cut,
                                            size_t *copy_budget)
{
    for (const struct family *const *row = families; *row; row++) {
        if ((*row)->children &&
            is_cut_from(importer, *row, name, prefix_length, cut, copy_budget)) {
            return *row;
        }
    }
    return NULL;
}
