/* The YAML file that torch-model-archiver's --config-file puts into an archive. */
#pragma once

#include "engine/import/torchserve/torchserve.h"

/* Sets the model's batch settings and passed_keys, which lives in `region`. */
bool model_yaml_read(struct torchserve_model *model, const char *path, struct region *region,
                     struct error *error);
