/* Holds the layers that brine.json lists against those that the state dict shows. */
#pragma once

#include "engine/import/own_heads/own_head.h"

struct head_match {
    const char *weights[MAX_HEAD_LAYERS]; /* for each call, its layer's name; or NULL */
    const char *misfit;                   /* why the two disagree, or NULL */
};

struct head_match match_head(struct importer *importer, const struct saved_head *saved,
                             const struct head_place *place);

bool call_is_pool(const struct layer_call *call);
