/* Truncates one text or a pair, and lays the tokens out as the template says. */
#include "engine/prep/text/pipeline.h"

#include <inttypes.h>
#include <sys/param.h>

struct side {
    struct span text;
    struct array tokens;
};

static bool check_utf8(struct span text, const char *name, struct error *error)
{
    size_t valid_bytes = utf8_valid_bytes(text);
    return valid_bytes == text.size_bytes ||
           FAIL(error, ERROR_INVALID_ARGUMENT, "the %s is not valid UTF-8, at byte %zu (0x%02X)",
                name, valid_bytes, (uint8_t)text.bytes[valid_bytes]);
}

/* Tokenizes each text to at least one token more than there is room for, if it has so many. If both
 * have, and the room is odd, the longer text gets the extra token. So both are read until one
 * ends. */
static bool tokenize_sides(const struct tokenizer *tokenizer, struct side *first,
                           struct side *second, size_t room, struct error *error)
{
    for (size_t wanted_count = room + 1;; wanted_count *= 4) {
        if (!tokenize_text(tokenizer, first->text, wanted_count, &first->tokens, error) ||
            (second->text.size_bytes > 0 &&
             !tokenize_text(tokenizer, second->text, wanted_count, &second->tokens, error))) {
            return false;
        }
        if (room % 2 == 0 || MIN(first->tokens.count, second->tokens.count) < wanted_count) {
            return true;
        }
    }
}

/* Of two equal texts, the second counts as the longer. */
static void truncate_longest_first(struct array *first, struct array *second, size_t room)
{
    struct array *longer = first->count > second->count ? first : second;
    struct array *shorter = longer == first ? second : first;
    shorter->count = MIN(shorter->count, room / 2);
    longer->count = room - shorter->count;
}

static bool tokenize_whole(const struct tokenizer *tokenizer, struct side *side,
                           struct error *error)
{
    return side->text.size_bytes == 0 ||
           tokenize_text(tokenizer, side->text, INT32_MAX, &side->tokens, error);
}

/* Puts the last of the `whole_count` tokens in place of those that truncation has left. */
static void keep_end(struct array *tokens, size_t whole_count)
{
    struct token *items = tokens->items;
    if (tokens->count < whole_count) {
        memmove(items, items + whole_count - tokens->count, tokens->count * sizeof *items);
    }
}

static bool lay_out(const struct token_template *layout, const struct array *first,
                    const struct array *second, struct encoding *encoding, struct error *error)
{
    size_t capacity = layout->item_count + first->count + second->count;
    encoding->buffer =
        BUFFER_CREATE(host_memory(), capacity * sizeof(struct token), "tokens", error);
    if (!encoding->buffer) {
        return false;
    }
    encoding->tokens = encoding->buffer->data;
    struct token *next = encoding->tokens;
    for (size_t i = 0; i < layout->item_count; i++) {
        struct template_item item = layout->items[i];
        if (item.id >= 0) {
            *next++ = (struct token){.id = item.id, .type_id = item.type_id, .is_added = true};
            continue;
        }
        const struct array *tokens = item.id == FIRST_TEXT ? first : second;
        encoding->texts[item.id != FIRST_TEXT] =
            (struct token_range){(size_t)(next - encoding->tokens), tokens->count};
        for (size_t j = 0; j < tokens->count; j++, next++) {
            *next = ((const struct token *)tokens->items)[j];
            next->type_id = item.type_id;
        }
    }
    encoding->token_count = (size_t)(next - encoding->tokens);
    return true;
}

/* A text that spells out its own end token gets no other. */
static void drop_second_end(struct encoding *encoding)
{
    const struct token *end = encoding->tokens + encoding->token_count;
    encoding->token_count -=
        encoding->token_count >= 2 && end[-1].is_added && end[-1].id == end[-2].id;
}

static bool encode(const struct tokenizer *tokenizer, struct span first, const struct span *second,
                   int64_t max_token_count, bool keeps_ends, struct encoding *encoding,
                   struct error *error)
{
    const struct post_processor *processor = &tokenizer->post_processor;
    const struct token_template *layout = second ? &processor->pair : &processor->single;
    int64_t added_count = (int64_t)layout->item_count - (second ? 2 : 1);
    if (max_token_count < added_count) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "a length of %" PRId64 " has no room for the %" PRId64 " special tokens",
                    max_token_count, added_count);
    }
    if (second && tokenizer->adds_no_second_end) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "SigLIP takes one text, not a pair");
    }
    if (!check_utf8(first, second ? "first text" : "text", error) ||
        (second && !check_utf8(*second, "second text", error))) {
        return false;
    }

    size_t room = (size_t)MIN(max_token_count - added_count, INT32_MAX);
    struct side one = {.text = first};
    struct side other = {.text = second ? *second : (struct span){"", 0}};
    bool is_encoded = keeps_ends ? tokenize_whole(tokenizer, &one, error) &&
                                       tokenize_whole(tokenizer, &other, error)
                                 : tokenize_sides(tokenizer, &one, &other, room, error);
    const size_t counts[] = {one.tokens.count, other.tokens.count};
    encoding->is_truncated = counts[0] + counts[1] > room;
    if (encoding->is_truncated) {
        truncate_longest_first(&one.tokens, &other.tokens, room);
    }
    if (keeps_ends) {
        keep_end(&one.tokens, counts[0]);
        keep_end(&other.tokens, counts[1]);
    }
    is_encoded = is_encoded && lay_out(layout, &one.tokens, &other.tokens, encoding, error);
    if (is_encoded && tokenizer->adds_no_second_end) {
        drop_second_end(encoding);
    }
    array_release(&one.tokens);
    array_release(&other.tokens);
    return is_encoded;
}

bool tokenizer_encode(const struct tokenizer *tokenizer, struct span first,
                      const struct span *second, int64_t max_token_count, struct encoding *encoding,
                      struct error *error)
{
    return encode(tokenizer, first, second, max_token_count, false, encoding, error);
}

bool tokenizer_encode_ends(const struct tokenizer *tokenizer, struct span first,
                           const struct span *second, int64_t max_token_count,
                           struct encoding *encoding, struct error *error)
{
    return encode(tokenizer, first, second, max_token_count, true, encoding, error);
}

bool encoding_cut(const struct encoding *whole, size_t text, struct token_range kept,
                  struct encoding *part, struct error *error)
{
    struct token_range range = whole->texts[text];
    size_t dropped_count = range.count - kept.count;
    *part = *whole;
    part->token_count -= dropped_count;
    part->texts[text].count = kept.count;
    part->texts[!text].start -= whole->texts[!text].start > range.start ? dropped_count : 0;
    const size_t token_bytes = sizeof(struct token);
    part->buffer = BUFFER_CREATE(host_memory(), part->token_count * token_bytes, "tokens", error);
    if (!part->buffer) {
        return false;
    }
    part->tokens = part->buffer->data;
    size_t end = range.start + range.count;
    void *next = mempcpy(part->tokens, whole->tokens, range.start * token_bytes);
    next = mempcpy(next, whole->tokens + range.start + kept.start, kept.count * token_bytes);
    memcpy(next, whole->tokens + end, (whole->token_count - end) * token_bytes);
    return true;
}

void encoding_release(struct encoding *encoding)
{
    buffer_release(encoding->buffer);
    *encoding = (struct encoding){0};
}
