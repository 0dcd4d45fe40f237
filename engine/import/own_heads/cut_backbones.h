/* A backbone whose weights have lost their names: nn.Sequential(*list(model.children())[:-1])
 * numbers the children, and model.features may be kept under any name. */
#pragma once

#include "engine/import/families/family.h"

struct cut_backbone {
    /* The names that the numbers stand for. NULL if the backbone is `features` alone. */
    const char *const *children;
    size_t child_count;
    bool is_cut; /* false for any other model */
};

/* As family_recognise(), for such a backbone. Some families are tested on a copy of the weights,
 * which uses up `copy_budget`, a count of tensors. */
const struct family *recognise_cut_backbone(struct importer *importer, const char *name,
                                            size_t *prefix_length, struct cut_backbone *cut,
                                            size_t *copy_budget);

/* What the library calls a weight or a submodule, whose name follows the backbone's prefix. NULL if
 * it is not the backbone's. */
const char *name_before_cutting(struct importer *importer, const struct cut_backbone *cut,
                                const char *name);

/* The number of the child that is its global pool, or -1. */
int cut_backbone_pool(const struct cut_backbone *cut);
