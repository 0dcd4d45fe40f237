/* Defines a model that has two towers. engine/model/towers.h says what that is. */
#pragma once

#include "engine/import/importer.h"

/* Between these two calls the importer builds one tower, as it would build a whole model. */
void tower_begin(struct importer *importer, enum tower tower);
void tower_end(struct importer *importer);

/* Declares the whole model's inputs and outputs, once both towers have been built. */
void towers_declare(struct importer *importer, struct match_rule rule);

/* Hands the whole model's settings down to its towers, if it has any. This ends the import. */
void towers_describe(struct importer *importer);
