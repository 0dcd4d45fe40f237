/* What a state dict shows of a head: the layers that have weights, and where others lie. */
#pragma once

#include "engine/import/families/submodules.h"

enum {
    MAX_HEAD_LAYERS = 64
};

enum saved_kind {
    SAVED_WITHOUT_WEIGHTS,
    SAVED_LINEAR,
    SAVED_BATCH_NORM,
    SAVED_SCALES, /* a vector, as a LayerNorm or a PReLU has */
    SAVED_OTHER,
};

struct saved_layer {
    const char *name; /* "" for one that only a gap in the numbers shows */
    enum saved_kind kind;
    bool is_numbered; /* it is a child of an nn.Sequential, so its place is certain */
};

struct saved_head {
    struct saved_layer layers[MAX_HEAD_LAYERS];
    size_t count;
    bool is_listed; /* the file lists its submodules, so none is missing and they are in order */
    bool is_too_long;
};

/* Where a head's layers are looked for, among the unused ones of importer->weights. */
struct head_place {
    const char *layer;            /* that holds them all; NULL if they lie beside a backbone */
    struct submodules submodules; /* without the backbone's */
    const char *predecessor;      /* the backbone's last layer, or "" */
};

struct saved_head find_saved_head(struct importer *importer, const struct head_place *place);

/* Whether `head` in brine.json could describe it. */
bool saved_head_is_plain(const struct saved_head *head);

/* True for two children of one nn.Sequential. */
bool saved_layers_are_siblings(const struct saved_layer *layer, const struct saved_layer *other);

/* The list for brine.json, with a ? for each layer that the file does not tell. With
 * `starts_with_blank`, it begins with one more. */
const char *saved_head_template(struct importer *importer, const struct saved_head *head,
                                const struct head_place *place, bool starts_with_blank);
