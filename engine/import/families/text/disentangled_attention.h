/* DeBERTa's attention. The distance between two tokens falls in a bucket, which has an embedding.
 * A score gains the query's product with that embedding's key, and the key's with its query. */
#pragma once

#include "engine/import/families/transformer/transformer.h"

/* Reads config.json, and makes the transformer's layers attend as it says. */
void disentangle_attention(struct transformer *transformer);
