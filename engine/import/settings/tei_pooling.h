/* text-embeddings-inference's choice of a pooling, which needs none of sentence-transformers'
 * files.
 */
#pragma once

#include "engine/import/settings/sentence_settings.h"

/* Gives `settings` the modules and the mode that the location's terms ask for, where modules.json
 * has others or is absent. Call it once that file and SENTENCE_MODEL_FILE are read. */
bool tei_pooling_choose(struct sentence_settings *settings, struct model_files *files,
                        struct error *error);
