/* The modules that sentence-transformers' modules.json lists after the encoder. */
#pragma once

#include "engine/import/families/sentence/module_chain.h"

/* Settles whether sentence-transformers would read the folder's files for these weights. If so,
 * puts their config_args over importer->config, so call it before reading that. */
void follow_sentence_files(struct importer *importer);

/* The same, whatever classifier the weights have. It is for a class that leaves that out. */
void adopt_sentence_files(struct importer *importer);

/* In an embedder's folder, adds the output "sentence_embedding" to an encoder whose last hidden
 * state is `tokens`. */
void build_sentence_embedding(const struct transformer *transformer, struct value *tokens);

/* The same for an image encoder, whose tokens are [batch, tokens, width]. */
void build_image_sentence_embedding(struct importer *importer, struct value *tokens, int64_t width);

/* The same for one of two towers, whose features are [batch, width]. */
void build_tower_sentence_embedding(struct importer *importer, struct value *features,
                                    int64_t width);

/* In the folder of a cross-encoder whose modules score the tokens, declares the output "logits" and
 * returns true. */
bool build_pair_scores(const struct transformer *transformer, struct value *tokens);

/* Builds every module on what the Transformer module gives. Returns the model's result, which lies
 * in the chain, or NULL with a note if the chain is declined. */
const struct feature *build_modules(struct module_chain *chain, struct feature tokens);
