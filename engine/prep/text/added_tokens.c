#include "engine/prep/text/added_tokens.h"

#include "engine/prep/text/component.h"
#include "engine/prep/text/unicode/character_classes.h"

#include <stdlib.h>
#include <sys/param.h>

struct added_token {
    int32_t id;
    bool is_single_word;
    bool strips_left;
    bool strips_right;
};

struct spelt_token {
    int32_t id;
    bool is_special;
    const char *content;
};

struct reader {
    struct added_tokens *added;
    const struct word_model *model;
    const struct normaliser *normaliser;
    int32_t next_id;
    struct array raw_entries;
    struct array normalised_entries;
    struct region region;
    struct character_list content;
    struct normaliser_scratch scratch;
    struct error *error;
};

static bool normalise_content(struct reader *reader, struct span *content)
{
    if (!character_list_decode(&reader->content, *content, reader->error)) {
        return false;
    }
    struct characters text = character_list_view(&reader->content, false);
    if (!normalise(reader->normaliser, &text, &reader->scratch, reader->error)) {
        return false;
    }
    if (text.count == 0) {
        return FAIL(reader->error, ERROR_UNSUPPORTED_OPERATION,
                    "the normalizer leaves nothing of \"%.100s\"", content->bytes);
    }
    char *bytes = REGION_NEW(&reader->region, char, UTF8_MAX_BYTES *text.count, reader->error);
    *content = (struct span){bytes, 0};
    for (size_t i = 0; bytes && i < text.count; i++) {
        content->size_bytes += utf8_encode(text.codes[i], bytes + content->size_bytes);
    }
    return bytes != NULL;
}

/* The library numbers the tokens itself. A file that says otherwise has been edited. */
static int32_t choose_id(struct reader *reader, struct json_field stated, struct span content)
{
    int32_t id = trie_find_text(&reader->model->vocabulary, content);
    id = id == NOT_IN_TRIE ? reader->next_id++ : id;
    int32_t stated_id = (int32_t)json_as_integer_in(stated, 0, INT32_MAX, id);
    if (stated_id != id) {
        JSON_FAIL(
            stated, ERROR_INVALID_ARGUMENT,
            "\"%.100s\" has the id %d, but the vocabulary and the tokens before it make it %d",
            content.bytes, stated_id, id);
    }
    return id;
}

static bool read_token(struct reader *reader, struct json_field item)
{
    struct error *error = reader->error;
    item = JSON_TRACKED(item);
    json_ignore(item, "__type");
    struct span content = component_text(item, "content");
    struct json_field id = json_get(item, "id");
    struct json_field normalised = json_get(item, "normalized");
    bool is_special = json_as_flag(json_get(item, "special"), false);
    struct added_token token;
    token.is_single_word = json_as_flag(json_get(item, "single_word"), false);
    token.strips_left = json_as_flag(json_get(item, "lstrip"), false);
    token.strips_right = json_as_flag(json_get(item, "rstrip"), false);
    if (!component_check_options(item) || content.size_bytes == 0) {
        return json_is_sound(item);
    }
    bool is_normalised = json_as_flag(normalised, !is_special);
    token.id = choose_id(reader, id, content);
    struct span stated = content;
    if (!json_is_sound(item) || (is_normalised && !normalise_content(reader, &content))) {
        return false;
    }
    /* The library decodes the normalised form, and knows a special token by the stated one. */
    const char *kept = region_format(&reader->added->region, error, "%.*s", (int)content.size_bytes,
                                     content.bytes);
    if (!kept || !ARRAY_ADD(&reader->added->spellings, error, struct spelt_token, token.id,
                            is_special && span_equals(stated, content), kept)) {
        return false;
    }
    struct array *entries = is_normalised ? &reader->normalised_entries : &reader->raw_entries;
    struct array *tokens = &reader->added->tokens;
    return ARRAY_ADD(entries, error, struct trie_entry, content, (int32_t)tokens->count) &&
           ARRAY_ADD(tokens, error, struct added_token, token.id, token.is_single_word,
                     token.strips_left, token.strips_right);
}

static int compare_ids(const void *left, const void *right)
{
    return ((const struct spelt_token *)left)->id - ((const struct spelt_token *)right)->id;
}

bool added_tokens_read(struct added_tokens *added, struct json_field list,
                       const struct word_model *model, const struct normaliser *normaliser,
                       struct error *error)
{
    struct reader reader = {added, model, normaliser, (int32_t)model->token_count, .error = error};
    JSON_FOR_EACH (item, json_typed(list, JSON_ARRAY)) {
        json_attribute(item, read_token(&reader, item));
    }
    json_attribute(list, json_is_sound(list) &&
                             trie_build(&added->raw, &reader.raw_entries, error) &&
                             trie_build(&added->normalised, &reader.normalised_entries, error));
    if (added->spellings.count > 0) {
        qsort(added->spellings.items, added->spellings.count, sizeof(struct spelt_token),
              compare_ids);
    }
    array_release(&reader.raw_entries);
    array_release(&reader.normalised_entries);
    region_release(&reader.region);
    character_list_release(&reader.content);
    normaliser_scratch_release(&reader.scratch);
    return json_is_sound(list);
}

void added_tokens_release(struct added_tokens *added)
{
    array_release(&added->tokens);
    trie_release(&added->raw);
    trie_release(&added->normalised);
    array_release(&added->spellings);
    region_release(&added->region);
}

bool added_tokens_spell(const struct added_tokens *added, int32_t id, struct span *spelling,
                        bool *is_special)
{
    const struct array *all = &added->spellings;
    const struct spelt_token *token = all->count == 0
                                          ? NULL
                                          : bsearch(&(struct spelt_token){.id = id}, all->items,
                                                    all->count, sizeof *token, compare_ids);
    if (token) {
        *spelling = span_of(token->content);
        *is_special = token->is_special;
    }
    return token != NULL;
}

static bool stands_alone(struct characters text, struct character_range match)
{
    return (match.start == 0 || !character_has_property(text.codes[match.start - 1], IS_WORD)) &&
           (match.end == text.count || !character_has_property(text.codes[match.end], IS_WORD));
}

static size_t skip_spaces_back(struct characters text, size_t position, size_t floor)
{
    while (position > floor && character_is_whitespace(text.codes[position - 1])) {
        position--;
    }
    return MAX(position, floor);
}

/* The characters before `taken_count` belong to earlier tokens. */
static struct character_range take_in_spaces(const struct added_token *token,
                                             struct characters text, struct character_range match,
                                             size_t taken_count)
{
    if (token->strips_left) {
        match.start = skip_spaces_back(text, match.start, taken_count);
    }
    if (token->strips_right) {
        match.end = MAX(match.end, taken_count);
        while (match.end < text.count && character_is_whitespace(text.codes[match.end])) {
            match.end++;
        }
    }
    return match;
}

bool added_tokens_find(const struct added_tokens *added, const struct trie *trie,
                       struct characters text, struct segment_sink sink)
{
    if (trie->longest_key_bytes == 0) {
        return sink.take_text(sink.context, text);
    }
    /* A token may be cut off near the end of a text that is_open. */
    size_t limit = text.count - (text.is_open ? MIN(text.count, trie->longest_key_bytes) : 0);
    size_t taken_count = 0;
    for (size_t position = 0; position < limit;) {
        struct character_range match = {position, position + 1};
        int32_t index = trie_longest(trie, TRIE_ROOT, text, position, &match.end);
        position = match.end;
        if (index == NOT_IN_TRIE) {
            continue;
        }
        const struct added_token *token = (const struct added_token *)added->tokens.items + index;
        if (token->is_single_word && !stands_alone(text, match)) {
            continue;
        }
        match = take_in_spaces(token, text, match, taken_count);
        if (match.start >= match.end) {
            continue;
        }
        if (text.is_open && match.end == text.count) {
            return true;
        }
        if ((taken_count < match.start &&
             !sink.take_text(sink.context, characters_slice(text, taken_count, match.start))) ||
            !sink.take_token(sink.context, token->id,
                             characters_slice(text, match.start, match.end))) {
            return false;
        }
        taken_count = match.end;
    }
    size_t end = text.is_open ? skip_spaces_back(text, limit, taken_count) : text.count;
    struct characters rest = characters_slice(text, taken_count, end);
    rest.is_open = text.is_open;
    return sink.take_text(sink.context, rest);
}
