/* peft's alpha_pattern, whose keys are Python's regular expressions for the ends of layers' names.
 */
#pragma once

#include "engine/import/importer.h"

/* Returns the lora_alpha of each of the layers, in the scratch region. NULL after a refusal. */
const double *find_alphas(struct importer *importer, const char *const *layers, size_t count);
