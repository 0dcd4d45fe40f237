/* The lists of keys follow the source of transformers 5.17. */
#include "engine/prep/text/files/tokenizer_files.h"

#include "engine/core/allocate.h"
#include "engine/core/text/patterns.h"
#include "engine/import/files/side_file.h"
#include "engine/prep/text/component.h"

#include <string.h>

/* Each, when it is set, makes transformers tokenize in a way that Brine does not follow. */
static const char *const refused_keys[] = {
    "split_special_tokens", "auto_map",       "fast_tokenizer_files", "init_inputs", "gguf_file",
    "fix_mistral_regex",    "post_processor", "tokenizer_type",
};

/* Every other key that transformers reads for the classes that Brine rebuilds. */
static const char *const listed_keys[] = {
    /* Honoured. */
    "tokenizer_class", "*_token", "*_special_tokens", "added_tokens_decoder", "model_max_length",
    "max_len", "model_input_names", "padding_side", "truncation_side", "do_lower_case",
    "strip_accents", "tokenize_chinese_chars", "add_prefix_space", "trim_offsets", "legacy",
    "split_by_punct", "unk_id",
    /* Each call of the tokenizer sets these anew. */
    "max_length", "stride", "truncation_strategy", "pad_to_multiple_of", "pad_token_type_id",
    /* For decoding, for chats, or for the tokenizers that version 5 has dropped. */
    "clean_up_tokenization_spaces*", "errors", "chat_template", "response_*", "do_basic_tokenize",
    "never_split", "sp_model_kwargs", "use_fast", "use_default_system_prompt", "vocab_type",
    "spaces_between_special_tokens",
    /* Where the files came from, and what saved them. */
    "name_or_path", "is_local", "local_files_only", "backend", "processor_class", "verbose",
    "*_file", "revision", "token", "cache_dir", "subfolder", "trust_remote_code", NULL};

static const char *const special_token_keys[] = {"*_token", "*_special_tokens", NULL};

/* What sentence-transformers may pass to a tokenizer of any class. Other arguments work only for a
 * class that Brine rebuilds, since tokenizer.json does not show their effect. */
static const char *const common_arguments[] = {"model_max_length",
                                               "model_input_names",
                                               "padding_side",
                                               "truncation_side",
                                               "pad_token",
                                               "use_fast",
                                               "revision",
                                               "token",
                                               "cache_dir",
                                               "subfolder",
                                               "local_files_only",
                                               "trust_remote_code",
                                               "clean_up_tokenization_spaces",
                                               NULL};

struct json_field tokenizer_files_get(struct tokenizer_files *read, const json_t *file,
                                      const char *key, struct error *error)
{
    const char *name = file == read->document ? read->document_name
                       : file == read->config ? "tokenizer_config.json"
                                              : "config.json";
    struct json_source source = {name, file, ERROR_INVALID_ARGUMENT, error, &read->has_failed};
    return json_get(json_root(source), key);
}

static bool read_if_present(const struct model_files *files, const char *name, json_t **document,
                            struct error *error)
{
    return model_files_read_json(files, name, JSON_ALLOW_NUL, document, error);
}

static bool read_older_files(struct tokenizer_files *read, const struct model_files *files,
                             struct error *error)
{
    const char *name = "special_tokens_map.json";
    return json_member(read->config, "added_tokens_decoder") ||
           (read_if_present(files, name, &read->special_tokens, error) &&
            json_check_keys(JSON_ROOT(name, read->special_tokens, ERROR_INVALID_ARGUMENT, error),
                            special_token_keys) &&
            read_if_present(files, "added_tokens.json", &read->added_ids, error));
}

/* sentence-transformers' arguments outrank every file. */
static bool apply_arguments(struct tokenizer_files *read, const json_t *arguments,
                            struct error *error)
{
    if (json_object_size(arguments) == 0) {
        return true;
    }
    const char *const *allowed = read->class->rebuild ? listed_keys : common_arguments;
    read->config = read->config ? read->config : json_object();
    return json_check_keys(JSON_ROOT("tokenizer_args", arguments, ERROR_INVALID_ARGUMENT, error),
                           allowed) &&
           JSON_CHECK(json_object_update(read->config, (json_t *)arguments) == 0 &&
                          (!read->special_tokens ||
                           json_object_update(read->special_tokens, (json_t *)arguments) == 0),
                      error);
}

static bool is_set(const json_t *value)
{
    return json_is_true(value) ||
           json_string_length(value) + json_array_size(value) + json_object_size(value) > 0;
}

/* transformers ignores a key that it does not know, but a later version may know more keys. */
static bool check_settings(struct tokenizer_files *read, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(refused_keys); i++) {
        if (is_set(json_member(read->config, refused_keys[i]))) {
            return FAIL_UNSUPPORTED(error, "the tokenizer's setting %s", refused_keys[i]);
        }
    }
    const char *key = json_unlisted_key(read->config, listed_keys);
    if (key && is_after_listed_transformers(read->model_config)) {
        return FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                    "tokenizer_config.json sets \"%.100s\", and was saved by a later transformers "
                    "than Brine knows. Remove that key if it changes no token",
                    key);
    }
    return true;
}

/* In transformers 4, Llama's and Gemma's classes follow add_eos_token, whatever tokenizer.json
 * says. Only that version saves the key, and a model such as e5-mistral pools the token that it
 * adds. */
static bool adds_eos_by_setting(const struct tokenizer_files *read)
{
    const json_t *stated = json_member(read->config, "tokenizer_class");
    const char *name =
        json_span(stated ? stated : json_member(read->model_config, "model_type")).bytes;
    return json_is_true(json_member(read->config, "add_eos_token")) &&
           matches_any(name,
                       STRINGS("LlamaTokenizer*", "GemmaTokenizer*", "llama", "mistral", "gemma*"));
}

/* Beside a tokenizer.json, whose post-processor has the say, transformers 5 drops two keys. */
static bool read_document(struct tokenizer_files *read, const struct model_files *files,
                          struct error *error)
{
    read->document_name = "tokenizer.json";
    if (!read->class->runs_sentencepiece && !read_tokenizer_json(read, files, error)) {
        return false;
    }
    read->has_saved_steps = read->document != NULL;
    if (read->has_saved_steps && adds_eos_by_setting(read)) {
        return json_object_get(read->config, "add_bos_token") ||
               set_member(read->config, "add_bos_token", json_true(), error);
    }
    if (read->has_saved_steps) {
        json_object_del(read->config, "add_bos_token");
        json_object_del(read->config, "add_eos_token");
    }
    return true;
}

/* A tokenizer with no limit is saved with 10^30. */
static int64_t find_max_length(const struct tokenizer_files *read)
{
    const json_t *config = read->config;
    const json_t *value = json_object_get(config, "model_max_length");
    if (!value && read->class->max_length > 0) {
        return read->class->max_length;
    }
    int64_t length;
    bool is_real =
        json_read_integer(value ? value : json_member(config, "max_len"), &length) && length > 0;
    return is_real ? length : INT64_MAX;
}

static bool lists(const json_t *names, const char *name)
{
    for (size_t i = 0; i < json_array_size(names); i++) {
        if (json_is_text(json_array_get(names, i), name)) {
            return true;
        }
    }
    return false;
}

static bool read_truncation_side(struct tokenizer_files *read, struct error *error)
{
    struct json_field saved = tokenizer_files_get(read, read->document, "truncation", error);
    const char *side = json_as_string(json_get(saved, "direction"), "right");
    side = json_as_string(tokenizer_files_get(read, read->config, "truncation_side", error), side);
    read->traits.cuts_start = strcasecmp(side, "left") == 0;
    return !read->has_failed &&
           (read->traits.cuts_start || strcasecmp(side, "right") == 0 ||
            FAIL(error, ERROR_INVALID_ARGUMENT, "truncation_side must be left or right"));
}

/* tokenizer_class_choose() has set the class's defaults, which the files may override. */
static bool read_traits(struct tokenizer_files *read, struct error *error)
{
    struct tokenizer_traits *traits = &read->traits;
    struct json_field padding = tokenizer_files_get(read, read->document, "padding", error);
    const char *side =
        json_as_string(json_get(padding, "direction"), traits->pads_left ? "left" : "right");
    side = json_as_string(tokenizer_files_get(read, read->config, "padding_side", error), side);
    const char *pad_token = special_token_text(read, ROLE_PAD);
    pad_token = pad_token ? pad_token : json_as_string(json_get(padding, "pad_token"), NULL);
    const json_t *names =
        json_typed(tokenizer_files_get(read, read->config, "model_input_names", error), JSON_ARRAY)
            .value;
    if (read->has_failed || !read_truncation_side(read, error)) {
        return false;
    }
    traits->max_length = find_max_length(read);
    traits->names_padding = pad_token != NULL;
    traits->padding_id = tokenizer_files_token_id(read, pad_token);
    traits->pads_left = strcasecmp(side, "left") == 0;
    traits->gives_token_types = names ? lists(names, "token_type_ids") : traits->gives_token_types;
    traits->gives_mask = !names || lists(names, "attention_mask");
    tokenizer_files_role_ids(read, traits->role_ids);
    return traits->pads_left || strcasecmp(side, "right") == 0 ||
           FAIL(error, ERROR_INVALID_ARGUMENT, "padding_side must be left or right");
}

/* The tokenizers library reads no other file, and follows the truncation in this one. */
static bool read_without_transformers(struct tokenizer_files *read, const struct model_files *files,
                                      struct error *error)
{
    if (!tokenizer_class_choose(read, error) || !read_document(read, files, error)) {
        return false;
    }
    if (!read->document) {
        return FAIL(error, ERROR_NOT_FOUND, "the model has no tokenizer.json");
    }
    if (!check_settings(read, error) || !merge_added_tokens(read, error) ||
        !class_steps_build(read, error) || !read_traits(read, error)) {
        return false;
    }
    struct json_field truncation = tokenizer_files_get(read, read->document, "truncation", error);
    read->traits.max_length =
        json_as_integer_in(json_get(truncation, "max_length"), 1, INT32_MAX, INT64_MAX);
    return !read->has_failed;
}

bool tokenizer_files_read(struct tokenizer_files *read, const struct model_files *files,
                          const struct sentence_settings *settings, struct error *error)
{
    if (settings->is_static) {
        return read_without_transformers(read, files, error);
    }
    const json_t *arguments = settings->tokenizer_arguments;
    return read_if_present(files, "tokenizer_config.json", &read->config, error) &&
           read_if_present(files, "config.json", &read->model_config, error) &&
           tokenizer_class_choose(read, error) && read_document(read, files, error) &&
           read_older_files(read, files, error) && apply_arguments(read, arguments, error) &&
           (read->document || describe_vocabulary_files(read, files, error)) &&
           check_settings(read, error) && merge_added_tokens(read, error) &&
           class_steps_build(read, error) && read_traits(read, error);
}

void tokenizer_files_release(struct tokenizer_files *read)
{
    json_decref(read->document);
    json_decref(read->config);
    json_decref(read->model_config);
    json_decref(read->special_tokens);
    json_decref(read->added_ids);
    json_decref(read->sentencepiece_tokens);
}
