/* Text to token ids, as the tokenizers library gives them. A tokenizer is immutable and
 * thread-safe. */
#pragma once

#include "engine/core/text/span.h"
#include "engine/import/settings/sentence_settings.h"

struct tokenizer;

/* From tokenizer.json, or else its class's own vocabulary, with tokenizer_config.json and
 * sentence-transformers' settings. ERROR_NOT_FOUND if the model has neither, and
 * ERROR_UNSUPPORTED_OPERATION for a feature that Brine lacks. */
struct tokenizer *tokenizer_create(const struct model_files *files,
                                   const struct sentence_settings *settings, struct error *error);

/* Accepts NULL. */
void tokenizer_destroy(struct tokenizer *tokenizer);

enum {
    NO_TOKEN = -1
};

/* bos_token, eos_token and the like. */
enum token_role {
    ROLE_BOS,
    ROLE_EOS,
    ROLE_UNK,
    ROLE_SEP,
    ROLE_PAD,
    ROLE_CLS,
    ROLE_MASK,
    TOKEN_ROLE_COUNT,
};

/* How transformers would lay the tokens out for a model. */
struct tokenizer_traits {
    int64_t max_length; /* model_max_length; INT64_MAX if it is absent or a placeholder */
    bool names_padding;
    int32_t padding_id; /* NO_TOKEN if none is named, or the vocabulary lacks it */
    bool pads_left;
    bool cuts_start; /* truncation_side is left, so a model's texts need tokenizer_encode_ends() */
    bool gives_token_types;
    bool gives_mask;
    int32_t role_ids[TOKEN_ROLE_COUNT]; /* or NO_TOKEN */
};

const struct tokenizer_traits *tokenizer_traits(const struct tokenizer *tokenizer);

/* The spelling of a token that the post-processor adds to a single text, such as "[CLS]". */
const char *tokenizer_added_spelling(const struct tokenizer *tokenizer, int32_t id);

struct token {
    int32_t id;
    int32_t type_id;
    /* The token's place in its own text, in code points, as Python counts. Both are 0 if
     * `is_added`. */
    int32_t start;
    int32_t end;
    int32_t word;  /* the pre-tokenized piece that it belongs to, from 0 in its own text */
    bool is_added; /* by the post-processor, as [CLS] and [SEP] are */
};

struct token_range {
    size_t start;
    size_t count;
};

/* Starts zeroed. */
struct encoding {
    struct buffer *buffer; /* holds the tokens, and counts against the memory limit */
    struct token *tokens;
    size_t token_count;
    struct token_range texts[2]; /* the first text's tokens, and the second's */
    bool is_truncated;
};

/* `second` is NULL, or makes a pair. The longer text loses its end until the tokens, added ones
 * included, number `max_token_count` at most. Invalid UTF-8 is ERROR_INVALID_ARGUMENT, with its
 * place. Release the encoding after a failure too. */
bool tokenizer_encode(const struct tokenizer *tokenizer, struct span first,
                      const struct span *second, int64_t max_token_count, struct encoding *encoding,
                      struct error *error);

/* The same, but a text loses its start. So all of it is tokenized, however long it is. */
bool tokenizer_encode_ends(const struct tokenizer *tokenizer, struct span first,
                           const struct span *second, int64_t max_token_count,
                           struct encoding *encoding, struct error *error);

/* Gives the text of some tokens, in `region`, as the library's Tokenizer.decode() does. */
bool tokenizer_decode(const struct tokenizer *tokenizer, const int32_t *ids, size_t id_count,
                      bool skips_special, struct region *region, struct span *text,
                      struct error *error);

/* Copies `whole`, but keeps only some tokens of its text 0 or 1. `kept` counts from that text's
 * start. */
bool encoding_cut(const struct encoding *whole, size_t text, struct token_range kept,
                  struct encoding *part, struct error *error);

void encoding_release(struct encoding *encoding);
