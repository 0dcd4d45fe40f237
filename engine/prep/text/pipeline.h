/* The inside of a tokenizer, and the way of one text through it:
 *
 *     raw added tokens -> normaliser -> normalised added tokens -> pre-tokenizer -> word model
 */
#pragma once

#include "engine/prep/text/added_tokens.h"
#include "engine/prep/text/post_processor.h"
#include "engine/prep/text/pre_tokenizer.h"

struct tokenizer {
    struct normaliser normaliser;
    struct added_tokens added_tokens;
    struct pre_tokenizer pre_tokenizer;
    struct word_model model;
    struct post_processor post_processor;
    struct tokenizer_traits traits;
    json_t *decoding; /* tokenizer.json with only its "decoder"; NULL without that file */
    struct array vocabulary_index;
    /* These two are for SigLIP's class. The pieces are dropped from the start of each word. */
    size_t dropped_piece_count;
    bool adds_no_second_end;
};

/* From a document in tokenizer.json's form. NULL on failure. */
struct tokenizer *tokenizer_read(const char *file_name, const json_t *document,
                                 struct error *error);

/* Replaces `tokens` with the text's first `wanted_count`, or all if it has fewer. The text is valid
 * UTF-8. The work is in proportion to the tokens wanted, and not to the whole text. */
bool tokenize_text(const struct tokenizer *tokenizer, struct span text, size_t wanted_count,
                   struct array *tokens, struct error *error);
