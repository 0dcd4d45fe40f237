#include "engine/prep/text/pipeline.h"

#include "engine/prep/text/unicode/character_classes.h"

#include <sys/param.h>

/* The first attempt takes this many bytes of text for each token wanted. Each later one takes more,
 * by the growth factor. */
enum {
    FIRST_TRY_BYTES_PER_TOKEN = 8,
    TRY_GROWTH_FACTOR = 4
};

/* One text's way through the stages. A stage returns false on failure, and also once there are
 * enough tokens. */
struct run {
    const struct tokenizer *tokenizer;
    struct array *tokens;
    size_t wanted_count;
    int32_t word;
    struct character_list decoded;
    struct normaliser_scratch normaliser_scratch;
    struct word_splitter splitter;
    struct word_scratch word_scratch;
    struct error *error;
};

static bool is_space(int32_t code)
{
    return code == BYTE_LEVEL_SPACE || character_is_whitespace(code);
}

static void trim_offsets(const struct run *run, struct characters text, enum spelling spelling,
                         struct token *token)
{
    int32_t count = (int32_t)text.count;
    int32_t leading = 0;
    int32_t trailing = 0;
    bool has_plain_start = spelling == SPELT_AS_IN_TEXT || spelling == SPELT_WITH_SUFFIX;
    bool has_plain_end = spelling == SPELT_AS_IN_TEXT || spelling == SPELT_WITH_PREFIX;
    while (has_plain_start && leading < count && is_space(text.codes[leading])) {
        leading++;
    }
    while (has_plain_end && trailing < count && is_space(text.codes[count - 1 - trailing])) {
        trailing++;
    }
    bool is_first = run->tokens->count == 1 || token->start == 0;
    if (!(is_first && leading == 1 && run->tokenizer->post_processor.keeps_first_space)) {
        token->start += MIN(leading, token->end - token->start);
    }
    if (trailing <= token->end) {
        token->end = MAX(token->end - trailing, token->start);
    }
}

static bool add_token(struct run *run, int32_t id, struct characters text, enum spelling spelling)
{
    if (!ARRAY_ADD(run->tokens, run->error, struct token, .id = id, .start = text.origins[0],
                   .end = text.origins[text.count - 1] + 1, .word = run->word)) {
        return false;
    }
    if (run->tokenizer->post_processor.trims_offsets) {
        trim_offsets(run, text, spelling,
                     (struct token *)run->tokens->items + run->tokens->count - 1);
    }
    return run->tokens->count < run->wanted_count;
}

static bool take_word(void *context, struct characters word)
{
    struct run *run = context;
    bool goes_on = word_model_split(&run->tokenizer->model, word, &run->word_scratch, run->error);
    const struct piece *pieces = run->word_scratch.pieces.items;
    for (size_t i = run->tokenizer->dropped_piece_count;
         goes_on && i < run->word_scratch.pieces.count; i++) {
        goes_on =
            add_token(run, pieces[i].id, characters_slice(word, pieces[i].start, pieces[i].end),
                      pieces[i].spelling);
    }
    run->word++;
    return goes_on;
}

static bool take_added_token(void *context, int32_t id, struct characters text)
{
    struct run *run = context;
    bool goes_on = add_token(run, id, text, SPELT_AS_IN_TEXT);
    run->word++;
    return goes_on;
}

static bool take_normalised_text(void *context, struct characters text)
{
    struct run *run = context;
    return word_splitter_split(&run->splitter, text);
}

static bool take_raw_text(void *context, struct characters text)
{
    struct run *run = context;
    const struct added_tokens *added = &run->tokenizer->added_tokens;
    return normalise(&run->tokenizer->normaliser, &text, &run->normaliser_scratch, run->error) &&
           added_tokens_find(added, &added->normalised, text,
                             (struct segment_sink){take_normalised_text, take_added_token, run});
}

/* Finds the tokens in the text's first `size_bytes` that no later byte could change. False only on
 * failure. */
static bool try_start(struct run *run, struct span text, size_t size_bytes)
{
    bool is_open = size_bytes < text.size_bytes;
    while (is_open && utf8_is_continuation(text.bytes[size_bytes])) {
        size_bytes--;
    }
    run->tokens->count = 0;
    run->word = 0;
    const struct added_tokens *added = &run->tokenizer->added_tokens;
    return character_list_decode(&run->decoded, (struct span){text.bytes, size_bytes},
                                 run->error) &&
           (added_tokens_find(added, &added->raw, character_list_view(&run->decoded, is_open),
                              (struct segment_sink){take_raw_text, take_added_token, run}) ||
            run->tokens->count == run->wanted_count);
}

bool tokenize_text(const struct tokenizer *tokenizer, struct span text, size_t wanted_count,
                   struct array *tokens, struct error *error)
{
    struct run run = {
        .tokenizer = tokenizer,
        .tokens = tokens,
        .wanted_count = wanted_count,
        .splitter = {&tokenizer->pre_tokenizer, take_word, &run, .error = error},
        .error = error,
    };
    size_t try_bytes = FIRST_TRY_BYTES_PER_TOKEN * wanted_count;
    bool has_succeeded;
    bool is_whole;
    do {
        is_whole = try_bytes >= text.size_bytes / 2;
        has_succeeded = try_start(&run, text, is_whole ? text.size_bytes : try_bytes);
        try_bytes *= TRY_GROWTH_FACTOR;
    } while (has_succeeded && !is_whole && tokens->count < wanted_count);

    character_list_release(&run.decoded);
    normaliser_scratch_release(&run.normaliser_scratch);
    word_splitter_release(&run.splitter);
    word_scratch_release(&run.word_scratch);
    return has_succeeded;
}
