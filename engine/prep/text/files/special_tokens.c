/* Gathers the added tokens of all the files into the document's list. */
#include "engine/core/allocate.h"
#include "engine/core/text/patterns.h"
#include "engine/json/json_reader.h"
#include "engine/prep/text/array.h"
#include "engine/prep/text/files/tokenizer_files.h"

#include <stdlib.h>
#include <string.h>

/* In the order in which transformers adds them. */
static const char *const role_keys[TOKEN_ROLE_COUNT] = {
    [ROLE_BOS] = "bos_token",   [ROLE_EOS] = "eos_token", [ROLE_UNK] = "unk_token",
    [ROLE_SEP] = "sep_token",   [ROLE_PAD] = "pad_token", [ROLE_CLS] = "cls_token",
    [ROLE_MASK] = "mask_token",
};

struct gathering {
    const struct tokenizer_files *read;
    json_t *numbered;   /* the tokens that have ids, by their text */
    json_t *unnumbered; /* the others, by their text, in the order that they get their ids */
    struct error *error;
};

/* special_tokens_map.json overrides tokenizer_config.json. */
static json_t *find_setting(const struct tokenizer_files *read, const char *key)
{
    json_t *value = json_object_get(read->special_tokens, key);
    return value ? value : json_object_get(read->config, key);
}

/* A token is written as its text, or as an object with options. */
static const char *content_of(const json_t *token)
{
    return json_string_value(json_is_object(token) ? json_member(token, "content") : token);
}

const char *special_token_text(const struct tokenizer_files *read, enum token_role role)
{
    const json_t *setting = find_setting(read, role_keys[role]);
    if (setting) {
        return content_of(setting);
    }
    return read->class->tokens ? read->class->tokens[role] : NULL;
}

bool special_token_find(const struct tokenizer_files *read, enum token_role role, const char **text,
                        int32_t *id, struct error *error)
{
    *text = special_token_text(read, role);
    *id = tokenizer_files_token_id(read, *text);
    return *id >= 0 || FAIL(error, ERROR_INVALID_ARGUMENT, "%s lacks the %s \"%.100s\"",
                            read->document_name, role_keys[role], *text ? *text : "");
}

static int32_t id_in(const json_t *value)
{
    int64_t id;
    return json_read_integer(value, &id) && id >= 0 ? (int32_t)id : NO_TOKEN;
}

int32_t tokenizer_files_token_id(const struct tokenizer_files *read, const char *text)
{
    if (!text) {
        return NO_TOKEN;
    }
    const json_t *added = json_member(read->document, "added_tokens");
    for (size_t i = 0; i < json_array_size(added); i++) {
        const json_t *token = json_array_get(added, i);
        if (json_member(token, "id") && strcmp(content_of(token), text) == 0) {
            return id_in(json_member(token, "id"));
        }
    }
    const json_t *vocabulary = json_member(json_member(read->document, "model"), "vocab");
    for (size_t i = 0; i < json_array_size(vocabulary); i++) { /* Unigram's vocabulary is a list */
        if (strcmp(json_span(json_array_get(json_array_get(vocabulary, i), 0)).bytes, text) == 0) {
            return (int32_t)i;
        }
    }
    return id_in(json_member(vocabulary, text));
}

void tokenizer_files_role_ids(const struct tokenizer_files *read, int32_t ids[TOKEN_ROLE_COUNT])
{
    for (enum token_role role = 0; role < TOKEN_ROLE_COUNT; role++) {
        ids[role] = tokenizer_files_token_id(read, special_token_text(read, role));
    }
}

/* Takes ownership of `token`, which is NULL if memory ran out. */
static bool put(json_t *tokens, json_t *token, struct error *error)
{
    if (token && !content_of(token)) {
        json_decref(token);
        return FAIL(error, ERROR_INVALID_ARGUMENT, "an added token has no content");
    }
    return JSON_CHECK(token && json_object_set_new(tokens, content_of(token), token) == 0, error);
}

/* A copy of `options`, if that is an object, with `content`. NULL if memory ran out. */
static json_t *make_token(const char *content, json_t *options)
{
    json_t *token = json_object();
    if (!token || (json_is_object(options) && json_object_update(token, options) != 0) ||
        (content && json_object_set_new(token, "content", json_string(content)) != 0)) {
        json_decref(token);
        return NULL;
    }
    return token;
}

static bool add_special(struct gathering *gathering, const char *content, json_t *setting,
                        bool strips_left)
{
    if (!content || json_member(gathering->unnumbered, content)) {
        return true;
    }
    json_t *known = json_member(gathering->numbered, content);
    if (gathering->read->class->resets_special_tokens) {
        json_t *token = json_pack("{ss sO* sb}", "content", content, "id", json_member(known, "id"),
                                  "special", true);
        return put(known ? gathering->numbered : gathering->unnumbered, token, gathering->error);
    }
    if (known) {
        return JSON_CHECK(json_object_set_new(known, "special", json_true()) == 0,
                          gathering->error);
    }
    json_t *token = json_with_member(make_token(content, setting), "special", json_true());
    if (strips_left && !json_is_object(setting)) {
        token = json_with_member(token, "lstrip", json_true());
    }
    return put(gathering->unnumbered, token, gathering->error);
}

static bool add_special_list(struct gathering *gathering, json_t *list)
{
    bool is_added = true;
    for (size_t i = 0; is_added && i < json_array_size(list); i++) {
        json_t *token = json_array_get(list, i);
        is_added = add_special(gathering, content_of(token), token, false);
    }
    for (void *at = json_object_iter(list); is_added && at; at = json_object_iter_next(list, at)) {
        json_t *token = json_object_iter_value(at);
        is_added = add_special(gathering, content_of(token), token, false);
    }
    return is_added;
}

/* Adds the token of any other key that ends in "_token", such as "image_token". */
static bool add_own_roles(struct gathering *gathering, json_t *settings)
{
    bool is_added = true;
    for (void *at = json_object_iter(settings); is_added && at;
         at = json_object_iter_next(settings, at)) {
        const char *key = json_object_iter_key(at);
        json_t *token = find_setting(gathering->read, key);
        is_added =
            !ends_with(key, "_token") || add_special(gathering, content_of(token), token, false);
    }
    return is_added;
}

/* A SentencePiece file's own list counts only if tokenizer_config.json has no list. */
static json_t *find_additional_tokens(const struct tokenizer_files *read)
{
    if (!read->sentencepiece_tokens) {
        return find_setting(read, "additional_special_tokens");
    }
    json_t *extra = find_setting(read, "extra_special_tokens");
    if (extra) {
        return json_is_object(extra) ? read->sentencepiece_tokens : NULL;
    }
    json_t *listed = json_object_get(read->config, "additional_special_tokens");
    return listed ? listed : read->sentencepiece_tokens;
}

static bool gather_special(struct gathering *gathering)
{
    const struct tokenizer_files *read = gathering->read;
    bool is_added = true;
    for (enum token_role role = 0; is_added && role < TOKEN_ROLE_COUNT; role++) {
        is_added = add_special(gathering, special_token_text(read, role),
                               find_setting(read, role_keys[role]),
                               role == ROLE_MASK && read->class->strips_left_of_mask);
    }
    return is_added && add_own_roles(gathering, read->config) &&
           add_own_roles(gathering, read->special_tokens) &&
           add_special_list(gathering, find_setting(read, "model_specific_special_tokens")) &&
           add_special_list(gathering, find_additional_tokens(read)) &&
           add_special_list(gathering, find_setting(read, "extra_special_tokens"));
}

/* added_tokens_decoder overrides tokenizer.json, which overrides added_tokens.json. */
static bool gather_numbered(struct gathering *gathering)
{
    json_t *tokens = gathering->numbered;
    struct error *error = gathering->error;
    bool is_added = true;
    json_t *ids = gathering->read->added_ids;
    for (void *at = json_object_iter(ids); is_added && at; at = json_object_iter_next(ids, at)) {
        json_t *token = make_token(json_object_iter_key(at), NULL);
        is_added = put(
            tokens, json_with_member(token, "id", json_incref(json_object_iter_value(at))), error);
    }
    json_t *by_id = json_member(gathering->read->config, "added_tokens_decoder");
    const json_t *list = by_id && gathering->read->class->rebuild
                             ? NULL
                             : json_member(gathering->read->document, "added_tokens");
    is_added = is_added && (!list || json_is_array(list) ||
                            FAIL(error, ERROR_INVALID_ARGUMENT, "added_tokens must be a list"));
    for (size_t i = 0; is_added && i < json_array_size(list); i++) {
        is_added = put(tokens, make_token(NULL, json_array_get(list, i)), error);
    }
    for (void *at = json_object_iter(by_id); is_added && at;
         at = json_object_iter_next(by_id, at)) {
        json_t *id = json_integer(strtoll(json_object_iter_key(at), NULL, 10));
        is_added =
            put(tokens, json_with_member(make_token(NULL, json_object_iter_value(at)), "id", id),
                error);
    }
    return is_added;
}

static int compare_ids(const void *left, const void *right)
{
    double left_id = json_number_value(json_member(*(json_t *const *)left, "id"));
    double right_id = json_number_value(json_member(*(json_t *const *)right, "id"));
    return (left_id > right_id) - (left_id < right_id);
}

static bool append_all(json_t *list, json_t *tokens, bool sorts, struct error *error)
{
    struct array array = {0};
    bool is_done = array_reserve(&array, json_object_size(tokens), sizeof(json_t *), error);
    json_t **items = array.items;
    for (void *at = json_object_iter(tokens); is_done && at;
         at = json_object_iter_next(tokens, at)) {
        items[array.count++] = json_object_iter_value(at);
    }
    if (is_done && sorts) {
        qsort(items, array.count, sizeof *items, compare_ids);
    }
    for (size_t i = 0; is_done && i < array.count; i++) {
        is_done = JSON_CHECK(json_array_append(list, items[i]) == 0, error);
    }
    array_release(&array);
    return is_done;
}

bool merge_added_tokens(struct tokenizer_files *read, struct error *error)
{
    struct gathering gathering = {read, json_object(), json_object(), error};
    json_t *list = json_array();
    bool is_merged = JSON_CHECK(gathering.numbered && gathering.unnumbered && list, error) &&
                     gather_numbered(&gathering) && gather_special(&gathering) &&
                     append_all(list, gathering.numbered, true, error) &&
                     append_all(list, gathering.unnumbered, false, error) &&
                     JSON_CHECK(json_object_set(read->document, "added_tokens", list) == 0, error);
    json_decref(gathering.numbered);
    json_decref(gathering.unnumbered);
    json_decref(list);
    return is_merged;
}
