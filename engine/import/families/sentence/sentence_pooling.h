/* From a row for each token to one for each sequence, as sentence-transformers' Pooling does it. */
#pragma once

#include "engine/import/families/sentence/module_chain.h"

/* Leaves out masked tokens, and a prompt that is not to be pooled. */
struct value *pool_packed_tokens(const struct transformer *transformer, struct value *tokens,
                                 enum row_pooling kind);

/* The same for the chain's tokens, which may be an exported program's. */
struct value *pool_tokens(const struct module_chain *chain, struct value *tokens,
                          enum row_pooling kind);

extern const struct module_kind pooling_module;

/* Scales each row of [sequences, width] to length 1. */
struct value *build_unit_rows(struct builder *builder, struct value *x, int64_t width);
