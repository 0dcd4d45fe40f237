/* SentencePiece's precompiled normaliser: a double-array trie from UTF-8 to replacements. */
#pragma once

#include "engine/json/json_reader.h"
#include "engine/prep/text/unicode/characters.h"

struct charsmap {
    const uint32_t *units;
    size_t unit_count;
    struct span replacements; /* each ends with a zero byte */
};

/* Reads the map of a normaliser. It lives in `region`, and every offset in it is checked here. */
bool charsmap_read(struct charsmap *map, struct json_field component, struct region *region);

/* `output` starts empty. Stops early once it has more than `max_count` characters. */
bool charsmap_apply(const struct charsmap *map, struct characters input, size_t max_count,
                    struct character_list *output, struct error *error);

/* SentencePiece's own lookup: the replacement of the longest key that begins `text`, or NULL. Sets
 * `count` to the key's characters, or to 1. Sets it to 0 if the text is_open and a key may go on.
 */
const char *charsmap_find_longest(const struct charsmap *map, struct characters text,
                                  size_t *count);
