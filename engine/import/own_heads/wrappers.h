/* A class of the user's own that holds a backbone and a head side by side, as in Lightning's recipe
 * for transfer learning. The family builds the backbone as if it stood alone. */
#pragma once

#include "engine/import/own_heads/own_head.h"

struct wrapper {
    const struct candidate *candidate;
    struct weights all; /* the checkpoint's */
    /* The rest are set only if the model is taken for a wrapper. */
    bool has_head;
    const char *path;       /* before the names of the backbone's weights */
    struct weights outside; /* those of the state dict that has the head */
    struct head_place place;
    struct submodules backbone_submodules;
};

/* If the candidate is a backbone with a head beside it, this narrows importer->weights and
 * importer->submodules to the backbone. `wrapper` has its first two fields set. */
void separate_backbone(struct importer *importer, struct wrapper *wrapper);

/* Puts the head after the backbone that was built, and makes its scores the model's only output.
 * False if there is no head. */
bool build_wrappers_head(struct importer *importer, struct wrapper *wrapper);

/* For a model that was built whole. If its unused weights lie outside the family's backbone and
 * could be a head, this refuses it with a brine.json to fill in. */
void refuse_leftover_head(struct importer *importer, struct wrapper *wrapper);
