#include "engine/prep/text/models/word_model.h"

#include "engine/core/allocate.h"
#include "engine/prep/text/component.h"

#include <stdio.h>
#include <sys/param.h>

static const struct kind {
    const char *type;
    const char *own_key; /* tells the type in old files, which name none */
    json_type vocabulary_type;
    bool has_unknown_token;
    bool has_byte_fallback;
    bool (*read)(struct word_model *model, struct json_field component, struct error *error);
} kinds[] = {
    {"WordPiece", "max_input_chars_per_word", JSON_OBJECT, .has_unknown_token = true,
     .read = wordpiece_read},
    {"BPE", "merges", JSON_OBJECT, .has_unknown_token = true, .has_byte_fallback = true,
     .read = bpe_read},
    {"Unigram", "unk_id", JSON_ARRAY, .has_byte_fallback = true, .read = unigram_read},
};

static const struct kind *find_kind(const json_t *component)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (json_member(component, "type") ? component_is(component, kinds[i].type)
                                           : json_object_get(component, kinds[i].own_key) != NULL) {
            return &kinds[i];
        }
    }
    return NULL;
}

/* An object gives each token its id. A list's items begin with the token, in order of id. */
static bool list_tokens(struct json_field vocabulary, struct array *entries, struct error *error)
{
    JSON_FOR_EACH (item, vocabulary) {
        struct span token = item.key ? span_of(item.key) : json_span(json_array_get(item.value, 0));
        int32_t id = item.key ? component_token_id(item) : (int32_t)item.index;
        if (json_is_sound(item) && !ARRAY_ADD(entries, error, struct trie_entry, token, id)) {
            return false;
        }
    }
    return json_is_sound(vocabulary);
}

static bool read_vocabulary(struct word_model *model, struct json_field vocabulary,
                            struct error *error)
{
    struct array entries = {0};
    bool is_read =
        list_tokens(vocabulary, &entries, error) && trie_build(&model->vocabulary, &entries, error);
    model->token_count = entries.count;
    array_release(&entries);
    return is_read;
}

static bool read_unknown_token(struct word_model *model, struct json_field component)
{
    const json_t *token = json_typed(json_get(component, "unk_token"), JSON_STRING).value;
    model->unknown_id = token ? trie_find_text(&model->vocabulary, json_span(token)) : NOT_IN_TRIE;
    if (token && model->unknown_id == NOT_IN_TRIE) {
        JSON_FAIL(component, ERROR_INVALID_ARGUMENT,
                  "unk_token \"%.100s\" is not in the vocabulary", json_string_value(token));
    }
    return json_is_sound(component);
}

static bool read_byte_fallback(struct word_model *model, struct json_field component)
{
    model->falls_back_to_bytes = json_as_flag(json_get(component, "byte_fallback"), false);
    for (unsigned byte = 0; byte < COUNT_OF(model->byte_ids); byte++) {
        char token[sizeof "<0xFF>"];
        snprintf(token, sizeof token, "<0x%02X>", byte);
        model->byte_ids[byte] = trie_find_text(&model->vocabulary, span_of(token));
    }
    return json_is_sound(component);
}

bool word_model_read(struct word_model *model, struct json_field component, struct error *error)
{
    component = JSON_TRACKED(json_required(component, JSON_OBJECT));
    const struct kind *kind = find_kind(component.value);
    if (!kind) {
        return component_refuse_type(component);
    }
    struct json_field vocabulary =
        json_required(json_get(component, "vocab"), kind->vocabulary_type);
    bool is_read = read_vocabulary(model, vocabulary, error) &&
                   (!kind->has_unknown_token || read_unknown_token(model, component)) &&
                   (!kind->has_byte_fallback || read_byte_fallback(model, component)) &&
                   kind->read(model, component, error);
    return json_attribute(component, is_read) && component_check_options(component);
}

void word_model_release(struct word_model *model)
{
    trie_release(&model->vocabulary);
    array_release(&model->bpe.merges);
    character_list_release(&model->bpe.suffix);
    array_release(&model->unigram.scores);
}

bool word_model_has_bytes(const struct word_model *model, struct characters characters)
{
    bool has_all = model->falls_back_to_bytes;
    for (size_t i = 0; has_all && i < characters.count; i++) {
        char bytes[UTF8_MAX_BYTES];
        size_t size_bytes = utf8_encode(characters.codes[i], bytes);
        for (size_t j = 0; j < size_bytes; j++) {
            has_all &= model->byte_ids[(uint8_t)bytes[j]] != NOT_IN_TRIE;
        }
    }
    return has_all;
}

/* Finds the last place that no token of the vocabulary can span, however the word goes on. Llama's
 * and Gemma's tokenizers take a whole text as one word, and this spares them its end. */
static size_t count_settled(const struct word_model *model, struct characters word)
{
    size_t settled_count = 0;
    size_t reach = 0; /* where the tokens that begin before `start` could end */
    for (size_t start = 0; start < word.count && reach < word.count; start++) {
        struct characters first = characters_slice(word, start, start + 1);
        bool is_known = trie_find(&model->vocabulary, first) != NOT_IN_TRIE;
        /* Tokens may merge across a character that is left out. */
        if (!is_known && model->unknown_id == NOT_IN_TRIE && !word_model_has_bytes(model, first)) {
            break;
        }
        settled_count = is_known && reach <= start ? start : settled_count;
        size_t end = start;
        int32_t node = TRIE_ROOT;
        while (end < word.count &&
               (node = trie_step(&model->vocabulary, node, word.codes[end])) != NOT_IN_TRIE) {
            end++;
        }
        reach = MAX(reach, end);
    }
    return settled_count;
}

bool word_model_split(const struct word_model *model, struct characters word,
                      struct word_scratch *scratch, struct error *error)
{
    scratch->pieces.count = 0;
    scratch->nodes.count = 0;
    scratch->queue.count = 0;
    if (word.is_open) {
        word.count = model->can_split_open_words ? count_settled(model, word) : 0;
    }
    return word.count == 0 || model->split(model, word, scratch, error);
}

void word_scratch_release(struct word_scratch *scratch)
{
    array_release(&scratch->pieces);
    array_release(&scratch->nodes);
    array_release(&scratch->queue);
}
