/* The parts of BERT that the families modelled on it share. */
#pragma once

#include "engine/import/families/transformer/text_encoder.h"

extern const struct family bert_family;
extern const struct embedding_layout bert_embeddings;
extern const struct embedding_layout bert_untyped_embeddings; /* with no token types */
extern const struct transformer_layout bert_layout;
extern const struct standard_size bert_sizes[];
extern const struct vocabulary_head bert_vocabulary_head;
extern const struct vocabulary_head roberta_vocabulary_head;
