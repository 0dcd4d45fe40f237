/* Matches an adapter's tensors with its base's weights. */
#pragma once

#include "engine/import/files/candidates.h"

/* Gives the family's weights their updates, and the layers that were trained whole. Does nothing
 * for a model with no adapter. */
void adapter_apply(struct importer *importer, const struct candidate *candidate);

/* Refuses the model for a weight that neither it nor its adapter has. */
void refuse_unsaved_weight(struct importer *importer, const char *name);
