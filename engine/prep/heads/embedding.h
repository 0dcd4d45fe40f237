/* What clients may ask to have done to an embedding. */
#pragma once

#include "engine/prep/prediction.h"

/* An item of a tower has this output too: the embedding that match_logit() takes. Its first output
 * differs from that if sentence-transformers' modules follow the tower. */
enum {
    MATCHED_EMBEDDING = 1
};

/* Leaves a vector of zeros as it is. */
void embedding_scale_to_unit_length(float *vector, size_t count);

/* Returns how many of the vector's leading numbers to keep. A `wanted_count` of 0 leaves that to
 * the model. Any other that is less than the width also scales them to length 1. */
size_t embedding_shorten(const struct prep *prep, float *vector, size_t wanted_count);

enum {
    SPARSE_INDICES, /* INT32, in increasing order */
    SPARSE_VALUES,
};

/* Puts those two outputs in place of an item's vector. They hold its numbers that are not 0, or the
 * prep->max_active_count of them that are furthest from 0. */
bool embedding_drop_zeros(const struct prep *prep, struct prediction_item *item,
                          struct error *error);
