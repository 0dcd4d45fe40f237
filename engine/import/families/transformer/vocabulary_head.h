/* The head of a language model, which scores every word of the vocabulary. */
#pragma once

#include "engine/import/families/transformer/text_encoder.h"

/* Does nothing if the transform has no layers. */
struct value *build_head_transform(const struct transformer *transformer,
                                   const struct head_transform *transform, struct value *x);

/* From [rows, width] to [rows, vocabulary], for importer->family. If `ids` is not NULL, the result
 * has only those columns. */
struct value *build_vocabulary_logits(const struct transformer *transformer, struct value *x,
                                      const int64_t *ids, size_t id_count);
