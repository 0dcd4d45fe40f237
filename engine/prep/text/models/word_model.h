/* tokenizer.json's "model": splits a word into the pieces of a vocabulary. */
#pragma once

#include "engine/json/json_reader.h"
#include "engine/prep/text/trie.h"

/* How the vocabulary writes a piece, which decides how its offsets are trimmed. */
enum spelling {
    SPELT_AS_IN_TEXT,
    SPELT_WITH_PREFIX,
    SPELT_WITH_SUFFIX,
    SPELT_AS_UNKNOWN,
};

struct piece {
    int32_t id;
    int32_t start; /* in the word */
    int32_t end;
    enum spelling spelling;
};

/* Starts zeroed. */
struct word_scratch {
    struct array pieces; /* the result */
    struct array nodes;
    struct array queue;
};

/* Starts zeroed. */
struct word_model {
    /* `word` is not empty. If it is_open, it is the settled start of a longer word. The scratch
     * arrays start empty. */
    bool (*split)(const struct word_model *model, struct characters word,
                  struct word_scratch *scratch, struct error *error);
    struct trie vocabulary;
    size_t token_count;
    int32_t unknown_id; /* or NOT_IN_TRIE */
    bool falls_back_to_bytes;
    int32_t byte_ids[UINT8_MAX + 1]; /* of "<0x00>" and the rest; each may be NOT_IN_TRIE */
    bool can_split_open_words;
    struct {
        int32_t prefix_node;
        int32_t max_word_length;
    } wordpiece;
    struct {
        struct array merges;
        bool fuses_unknown;
        bool prefers_whole_word;
        struct character_list suffix; /* ends the last token of each word */
    } bpe;
    struct {
        struct array scores; /* NAN for a token that no text spells */
        double unknown_score;
        bool sums_floats;
    } unigram;
};

/* Release the model after a failure too. */
bool word_model_read(struct word_model *model, struct json_field component, struct error *error);

void word_model_release(struct word_model *model);

/* Of a word that is_open, this gives only the pieces that no continuation could change. */
bool word_model_split(const struct word_model *model, struct characters word,
                      struct word_scratch *scratch, struct error *error);

void word_scratch_release(struct word_scratch *scratch);

/* True if the model falls back to bytes, and has a token for each byte of these characters. */
bool word_model_has_bytes(const struct word_model *model, struct characters characters);

/* Each kind reads its own options, once the vocabulary has been read. */
bool wordpiece_read(struct word_model *model, struct json_field component, struct error *error);
bool bpe_read(struct word_model *model, struct json_field component, struct error *error);
bool unigram_read(struct word_model *model, struct json_field component, struct error *error);
