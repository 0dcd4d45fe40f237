/* tokenizer.json's "pre_tokenizer": splits a text into words. */
#pragma once

#include "engine/prep/text/regex/pattern.h"

enum {
    MAX_PRE_TOKENIZER_STEPS = 32,
    BYTE_LEVEL_SPACE = 0x120
};

enum delimiter_behaviour {
    DELIMITER_REMOVED,
    DELIMITER_ISOLATED,
    DELIMITER_MERGED_WITH_PREVIOUS,
    DELIMITER_MERGED_WITH_NEXT,
    DELIMITER_CONTIGUOUS,
};

enum prefix_rule {
    PREFIX_ALWAYS,
    PREFIX_FIRST,
    PREFIX_NEVER,
};

struct pre_tokenizer_step {
    enum {
        STEP_SPLIT,
        STEP_MARK_SPACES,
        STEP_SPELL_BYTES,
    } kind;
    /* A split's delimiters are the pattern's matches, or else the class, or else `code`. */
    struct pattern *pattern;
    bool (*is_in_class)(int32_t code);
    bool is_inverted;
    enum delimiter_behaviour behaviour;
    /* STEP_MARK_SPACES replaces each space with this character, and may put one in front. */
    int32_t code;
    enum prefix_rule prefix_rule;
};

/* Starts zeroed. */
struct pre_tokenizer {
    struct pre_tokenizer_step steps[MAX_PRE_TOKENIZER_STEPS];
    size_t step_count;
};

/* Release the pre-tokenizer after a failure too. */
bool pre_tokenizer_read(struct pre_tokenizer *pre_tokenizer, struct json_field component);

void pre_tokenizer_release(struct pre_tokenizer *pre_tokenizer);

/* One thread's use of a pre-tokenizer. Its scratch starts zeroed. */
struct word_splitter {
    const struct pre_tokenizer *pre_tokenizer;
    /* Gets each word that is not empty. The last may be is_open. Returning false ends the split. */
    bool (*take_word)(void *context, struct characters word);
    void *context;
    struct error *error;
    struct character_list lists[MAX_PRE_TOKENIZER_STEPS];
    struct searcher searcher;
};

/* False on failure, or if take_word() returned false. */
bool word_splitter_split(struct word_splitter *splitter, struct characters text);

void word_splitter_release(struct word_splitter *splitter);
