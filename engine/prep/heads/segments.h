/* From a segmenter's outputs to masks at the picture's own size, as transformers' pipeline finds
 * them. No pixel is in two masks. */
#pragma once

#include "engine/prep/prediction.h"

struct segment_rules {
    bool is_semantic; /* one mask for each class, even from a model with queries */
    /* The pipeline's threshold, mask_threshold and overlap_mask_area_threshold. */
    float least_score;
    float mask_level;
    float least_owned_share;
};

struct segment {
    size_t class_index;
    float score;    /* NaN for a whole class, which has none */
    uint16_t owner; /* what its pixels hold in the segmentation's map */
};

/* Release it after a failure too. */
struct segmentation {
    struct region region;
    struct segment *segments;
    size_t segment_count;
    struct extent size;
    struct buffer *owners; /* a uint16_t for each pixel */
};

/* It changes the item's outputs. */
bool segmentation_find(struct segmentation *found, const struct prediction *prediction,
                       const struct prediction_item *item, struct segment_rules rules,
                       struct error *error);

/* An 8-bit grey PNG that is white within the segment and black elsewhere. The file is the first
 * `size_bytes` of the result. */
struct buffer *segmentation_encode_mask(const struct segmentation *segmentation,
                                        const struct segment *segment, size_t *size_bytes,
                                        struct error *error);

void segmentation_release(struct segmentation *segmentation);
