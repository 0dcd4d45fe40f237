#pragma once

#include "engine/import/importer.h"

/* Names the classes of the first output, from a file of labels, config.json or else the
 * checkpoint. The signature must be complete. */
void import_labels(struct importer *importer);

/* How many labels the model's files list, whatever the model's own count of classes. */
size_t count_stated_labels(struct importer *importer);
