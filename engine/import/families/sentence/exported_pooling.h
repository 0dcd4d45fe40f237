#pragma once

#include "engine/import/importer.h"

/* If an exported encoder gives a row for each token, and sentence-transformers' files lie beside
 * it, adds their result as its last output: "sentence_embedding", or a cross-encoder's "scores".
 * Call it once the tensors have their names. */
void pool_exported_tokens(struct importer *importer);
