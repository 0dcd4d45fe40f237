/* From a detector's logits and boxes to objects, as transformers' pipeline finds them. */
#pragma once

#include "engine/prep/prediction.h"

struct detection {
    float score;
    size_t class_index;
    size_t query;
    /* In the picture's own pixels, rounded toward zero. A box may reach outside the picture. */
    int32_t left;
    int32_t top;
    int32_t right;
    int32_t bottom;
};

struct detections {
    struct buffer *buffer; /* holds the items; the caller releases it, after a failure too */
    struct detection *items;
    size_t count;
};

/* Finds the `most_count` best objects that score over `threshold`. It changes the item's logits. */
bool detections_find(struct detections *found, const struct prep *prep,
                     const struct prediction_item *item, float threshold, size_t most_count,
                     struct error *error);

/* For the heads of models with queries: sets prep->width to the count of classes. Fails unless
 * the labels are for that many. */
bool detections_count_classes(struct prep *prep, struct error *error);
