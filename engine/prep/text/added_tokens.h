/* tokenizer.json's "added_tokens": those found in the text whole, before it is split into words. */
#pragma once

#include "engine/core/region.h"
#include "engine/prep/text/models/word_model.h"
#include "engine/prep/text/normaliser.h"

/* Starts zeroed. */
struct added_tokens {
    struct array tokens;
    struct trie raw;        /* looked for before the text is normalised */
    struct trie normalised; /* looked for after the text is normalised */
    struct array spellings; /* in order of id */
    struct region region;
};

/* `list` may be absent. An item with no id takes the vocabulary's, or else the next free one.
 * Release the tokens after a failure too. */
bool added_tokens_read(struct added_tokens *added, struct json_field list,
                       const struct word_model *model, const struct normaliser *normaliser,
                       struct error *error);

void added_tokens_release(struct added_tokens *added);

/* False, and nothing is set, unless an added token has this id. */
bool added_tokens_spell(const struct added_tokens *added, int32_t id, struct span *spelling,
                        bool *is_special);

/* A callback that returns false ends the search. */
struct segment_sink {
    bool (*take_text)(void *context, struct characters text);
    bool (*take_token)(void *context, int32_t id, struct characters text);
    void *context;
};

/* Finds the tokens of `trie`, which is `raw` or `normalised`. Gives the sink each token, and the
 * text between them. */
bool added_tokens_find(const struct added_tokens *added, const struct trie *trie,
                       struct characters text, struct segment_sink sink);
