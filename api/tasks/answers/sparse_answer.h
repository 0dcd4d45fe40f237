/* A sparse embedding, as text-embeddings-inference gives it: [{"index": 7, "value": 1.5}]. */
#pragma once

#include "api/tensor_json/json_writer.h"
#include "engine/prep/prediction.h"

/* The item has been through embedding_drop_zeros(). */
void json_put_sparse(struct json_writer *json, const struct prediction_item *item);
