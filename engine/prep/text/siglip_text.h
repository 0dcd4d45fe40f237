/* SigLIP's tokenizer class cleans a text in Python, and gives it to the SentencePiece library.
 * These are its three steps. Each `output` starts empty. */
#pragma once

#include "engine/prep/text/charsmap.h"

/* Python's str.lower(). */
bool siglip_lower_case(struct characters input, struct character_list *output, struct error *error);

/* Removes ASCII punctuation and extra white space. The class keeps SentencePiece from adding a
 * space by putting a `decoy` before the text, and later drops as many tokens as the decoy has. */
bool siglip_canonicalise(struct characters input, struct span decoy, struct character_list *output,
                         struct error *error);

/* SentencePiece's normaliser. `map` may be zeroed. Stops early once `output` has more than
 * `max_count` characters. */
bool siglip_normalise(const struct charsmap *map, bool adds_space, struct characters input,
                      size_t max_count, struct character_list *output, struct error *error);
