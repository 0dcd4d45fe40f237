/* A fixed map from strings to numbers, walked one code point at a time. */
#pragma once

#include "engine/prep/text/unicode/characters.h"

enum {
    TRIE_ROOT = 0,
    NOT_IN_TRIE = -1,
    MAX_TRIE_KEY_BYTES = 2048, /* this bounds the work at each character of a text */
};

struct trie_entry {
    struct span key;
    int32_t value;
};

/* Starts zeroed. */
struct trie {
    struct array nodes;
    size_t longest_key_bytes;
};

/* `entries` holds trie_entry, and is overwritten. Of equal keys, the largest value stays. */
bool trie_build(struct trie *trie, struct array *entries, struct error *error);

void trie_release(struct trie *trie);

/* Each of these accepts NOT_IN_TRIE as the node, and may return it. */
int32_t trie_step(const struct trie *trie, int32_t node, int32_t code);
int32_t trie_walk(const struct trie *trie, int32_t node, struct span text);
int32_t trie_value(const struct trie *trie, int32_t node);

int32_t trie_find_text(const struct trie *trie, struct span text);
int32_t trie_find(const struct trie *trie, struct characters characters);

/* The value of the longest key that goes on from `node` with one or more of the characters from
 * `start`, or NOT_IN_TRIE. */
int32_t trie_longest(const struct trie *trie, int32_t node, struct characters characters,
                     size_t start, size_t *end);

/* Fills `index`, which starts zeroed, so that trie_key_of() finds the values below `count`. */
bool trie_index_values(const struct trie *trie, size_t count, struct array *index,
                       struct error *error);

/* The key with this value, in `room`. Empty if there is none. */
struct span trie_key_of(const struct trie *trie, const struct array *index, int32_t value,
                        char room[MAX_TRIE_KEY_BYTES]);
