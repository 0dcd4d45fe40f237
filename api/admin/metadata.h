/* What the server says about itself and its models. Each function returns a new reference, or
 * NULL for lack of memory. */
#pragma once

#include "engine/serving/repository/repository.h"

#include <jansson.h>

json_t *metadata_of_server(void);

/* `versions` are all that are loaded under the model's name. */
json_t *metadata_of_model(const struct model *model, const struct model_list *versions);

/* The model as Triton's configuration would describe it. */
json_t *metadata_of_config(const struct model *model);

/* Triton's {"model_stats": [...]}. */
json_t *metadata_of_statistics(const struct model_list *models);

/* What /predictions takes and gives, or why it refuses the model. */
json_t *metadata_of_task(const struct model *model);

/* [{"name", "datatype", "shape"}] */
json_t *metadata_of_tensors(const struct tensor_signature *tensors, size_t count);
