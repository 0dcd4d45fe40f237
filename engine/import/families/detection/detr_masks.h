/* The head of DetrForSegmentation, which draws a mask for each query. */
#pragma once

#include "engine/import/families/detection/detector.h"

struct mask_sources {
    const struct backbone_maps *backbone;
    struct feature_map projected; /* the encoder's input */
    struct encoded_image memory;  /* the encoder's output */
    struct value *queries;        /* the decoder's output */
    const struct transformer *encoder;
};

/* [batch, queries, height, width], at the size of the backbone's first map. */
struct value *build_detr_masks(struct importer *importer, const struct mask_sources *sources);
