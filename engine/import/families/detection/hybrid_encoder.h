/* RT-DETR's encoder: attention within some of the backbone's maps, and then a pyramid that passes
 * features from the smallest map to the largest, and back. */
#pragma once

#include "engine/import/families/detection/detector.h"

/* Replaces each map. */
void build_hybrid_encoder(struct importer *importer, struct backbone_maps *levels);

/* What config.json gives RT-DETR's own norms. */
double rt_detr_batch_norm_epsilon(struct importer *importer);
double rt_detr_layer_norm_epsilon(struct importer *importer);
