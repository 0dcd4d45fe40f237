/* The base's weights, found by the names that they had when the adapter was trained. Those differ
 * from the saved names if the model then had another head, or another version of transformers. */
#pragma once

#include "engine/import/files/candidates.h"

struct base_weights {
    struct importer *importer;
    const struct candidate *candidate;
    const struct family *family;  /* the one that config.json names, or else the candidate's */
    const char *trained_backbone; /* what the adapter's names have for the candidate's backbone */
    bool was_trained_bare;        /* the base has a head, and the trained model had none */
    struct base_entry *entries;   /* sorted by a form of the names that all versions share */
    size_t count;
};

/* Makes importer->weights a list of its own, with room for one more weight for each of `own`, the
 * adapter's tensors. `layers` are the layers' names of those. */
bool base_weights_begin(struct base_weights *base, struct importer *importer,
                        const struct candidate *candidate, const char *const *layers, size_t count);

/* NULL if the base has no such weight. */
struct weight *base_weights_find(const struct base_weights *base, const char *name);

/* Replaces the weight, or adds it. NULL after a failure. */
struct weight *base_weights_put(struct base_weights *base, const char *name,
                                const struct tensor *tensor);

/* Leaves out the weights of this layer of the head. */
void base_weights_drop(const struct base_weights *base, const char *layer);

/* Puts importer->weights in order again. */
void base_weights_end(const struct base_weights *base);
