/* The lists of keys follow the source of sentence-transformers 6.3. */
#include "engine/import/settings/sentence_settings.h"

#include "engine/core/allocate.h"
#include "engine/core/text/patterns.h"
#include "engine/import/files/side_file.h"
#include "engine/import/importer.h"
#include "engine/import/settings/tei_pooling.h"

#include <string.h>

#define LISTED_VERSION 6, 3

/* The library reads the first of these files that is not empty. */
static const char *const encoder_names[] = {
    "sentence_bert_config.json",       "sentence_roberta_config.json",
    "sentence_distilbert_config.json", "sentence_camembert_config.json",
    "sentence_albert_config.json",     "sentence_xlm-roberta_config.json",
    "sentence_xlnet_config.json",
};

static const char *const model_keys[] = {
    /* Honoured. */
    "model_type", "prompts", "default_prompt_name", "truncate_dim", "activation_fn",
    "max_active_dims",
    /* Records of what saved the model. */
    "__version__", "requirements",
    /* For comparing vectors, which the client does. */
    "similarity_fn_name",
    /* Every layer runs in the server's precision. */
    "keep_in_fp32_modules", NULL};

static const char *const encoder_keys[] = {
    /* Honoured, or checked. */
    "max_seq_length", "do_lower_case", "processing_kwargs", "tokenizer_args", "processor_kwargs",
    "config_args", "config_kwargs", "model_args", "model_kwargs", "transformer_task",
    "modality_config", "module_output_name",
    /* Only for a `task`, which encode() and rank() do not set, and no request can. */
    "query_length", "document_length", "query_expansion",
    /* How the same numbers are computed. */
    "unpad_inputs", "backend", "cache_dir", NULL};

/* These arguments say where files come from, or in what precision and by which kernel the model
 * runs. */
static const char *const harmless_model_arguments[] = {
    "trust_remote_code",
    "revision",
    "token",
    "cache_dir",
    "local_files_only",
    "subfolder",
    "dtype",
    "torch_dtype",
    "device_map",
    "low_cpu_mem_usage",
    "use_kernels",
    "attn_implementation",
    "use_safetensors",
    "add_pooling_layer",
    "safe_serialization",
    NULL,
};

static const char *const processing_groups[] = {"text", "common", "chat_template",
                                                /* For other inputs than text. */
                                                "image", "audio", "video", NULL};

static const char *const text_processing_keys[] = {"max_length", "truncation", "padding",
                                                   "add_special_tokens",
                                                   /* They change no token. */
                                                   "return_tensors", "verbose", NULL};

/* A value that the library would take, and Brine cannot, makes the model unsupported. */
#define SENTENCE_ROOT(name, root, error) \
    JSON_ROOT((name), (root), ERROR_UNSUPPORTED_OPERATION, (error))

static void expect_text(struct json_field object, const char *key, const char *text)
{
    struct json_field field = json_get(object, key);
    json_expect(field, json_is_text(field.value, text), "%s", text);
}

static int64_t read_count(struct json_field object, const char *key, int64_t fallback)
{
    return json_as_integer_in(json_get(object, key), 1, INT32_MAX, fallback);
}

/* The older key wins if both are there. */
static struct json_field find_arguments(struct json_field encoder, const char *older_key,
                                        const char *key)
{
    return json_typed(json_or(json_get(encoder, older_key), json_get(encoder, key)), JSON_OBJECT);
}

static void read_text_processing(struct sentence_settings *settings, struct json_field group)
{
    struct json_field truncation = json_get(group, "truncation");
    json_expect(truncation,
                json_is_true(truncation.value) || json_is_text(truncation.value, "longest_first") ||
                    (!settings->is_cross_encoder && json_is_text(truncation.value, "only_first")),
                "true or longest_first");
    const json_t *padding = json_get(group, "padding").value;
    if (padding) {
        settings->pads_to_max_length = json_is_text(padding, "max_length");
    }
    json_check_keys(group, text_processing_keys);
    settings->max_length = read_count(group, "max_length", settings->max_length);
    settings->omits_special_tokens =
        !json_as_flag(json_get(group, "add_special_tokens"), !settings->omits_special_tokens);
}

static bool begins_with_module(const struct sentence_settings *settings, const char *class_name)
{
    const json_t *first = json_array_get(settings->modules, 0);
    return strcmp(class_in_package(first, "type", SENTENCE_PACKAGE), class_name) == 0;
}

static enum sentence_task usual_task(const struct sentence_settings *settings)
{
    if (begins_with_module(settings, "MLMTransformer")) {
        return TASK_MASKED_WORDS;
    }
    return settings->is_cross_encoder && json_array_size(settings->modules) <= 1
               ? TASK_CLASS_SCORES
               : TASK_TOKEN_EMBEDDINGS;
}

static void read_task(struct sentence_settings *settings, struct json_field encoder)
{
    static const char *const names[] = {
        [TASK_TOKEN_EMBEDDINGS] = "feature-extraction",
        [TASK_CLASS_SCORES] = "sequence-classification",
        [TASK_MASKED_WORDS] = "fill-mask",
        [TASK_NEXT_WORD] = "text-generation",
        NULL,
    };
    settings->task =
        (enum sentence_task)json_as_choice(json_get(encoder, "transformer_task"), names,
                                           ERROR_UNSUPPORTED_OPERATION, usual_task(settings));
    const json_t *output = json_get(encoder, "module_output_name").value;
    if (settings->task == TASK_TOKEN_EMBEDDINGS &&
        (output ? json_is_text(output, "sentence_embedding")
                : begins_with_module(settings, "CLIPModel"))) {
        settings->task = TASK_POOLED_FEATURES;
    }
}

const char *sentence_task_output(enum sentence_task task)
{
    if (task == TASK_POOLED_FEATURES) {
        return "sentence_embedding";
    }
    if (task == TASK_NEXT_WORD) {
        return "causal_logits";
    }
    return task == TASK_CLASS_SCORES ? "scores" : "token_embeddings";
}

static void check_method(const struct sentence_settings *settings, struct json_field method,
                         const char *features_method)
{
    bool is_pooled = settings->task == TASK_POOLED_FEATURES;
    const char *tokens = settings->task == TASK_TOKEN_EMBEDDINGS ? "last_hidden_state" : "logits";
    expect_text(method, "method", is_pooled ? features_method : "forward");
    expect_text(method, "method_output_name", is_pooled ? "pooler_output" : tokens);
}

/* Checks which of the model's results goes on to the next module. */
static void check_wiring(const struct sentence_settings *settings, struct json_field encoder)
{
    struct json_field methods = json_get(encoder, "modality_config");
    expect_text(encoder, "module_output_name", sentence_task_output(settings->task));
    check_method(settings, json_get(methods, settings->chat.is_used ? "message" : "text"),
                 "get_text_features");
    check_method(settings, json_get(methods, "image"), "get_image_features");
    json_check_keys(find_arguments(encoder, "model_args", "model_kwargs"),
                    harmless_model_arguments);
}

/* A chat template writes the special tokens itself, and the library then pools the prompt too. */
static void read_chat(struct sentence_settings *settings, struct json_field message,
                      struct json_field arguments)
{
    static const char *const formats[] = {[false] = "flat", [true] = "structured", NULL};
    static const char *const argument_keys[] = {"add_generation_prompt", "restore_suffix", NULL};
    json_check_keys(json_typed(arguments, JSON_OBJECT), argument_keys);
    settings->chat.has_typed_parts =
        json_as_choice(json_required(json_get(message, "format"), JSON_STRING), formats,
                       ERROR_UNSUPPORTED_OPERATION, false);
    settings->chat.adds_generation_prompt =
        json_as_flag(json_get(arguments, "add_generation_prompt"), false);
    settings->chat.keeps_last_tokens = json_as_flag(json_get(arguments, "restore_suffix"), true);
    settings->omits_special_tokens = true;
}

static bool read_encoder(struct sentence_settings *settings, bool is_exported, struct error *error)
{
    struct json_field encoder = SENTENCE_ROOT(settings->encoder_name, settings->encoder, error);
    struct json_field message = json_get(json_get(encoder, "modality_config"), "message");
    settings->chat.is_used = message.value != NULL;
    read_task(settings, encoder);
    json_check_keys(encoder, encoder_keys);
    if (!is_exported) { /* an exported program has its wiring built in */
        check_wiring(settings, encoder);
    }
    settings->lowers_case = json_as_flag(json_get(encoder, "do_lower_case"), false);
    settings->config_arguments = find_arguments(encoder, "config_args", "config_kwargs").value;
    settings->tokenizer_arguments =
        find_arguments(encoder, "tokenizer_args", "processor_kwargs").value;
    /* The tokenizer reads its own model_max_length, which outranks max_seq_length. */
    if (!json_member(settings->tokenizer_arguments, "model_max_length")) {
        settings->max_length = read_count(encoder, "max_seq_length", 0);
    }
    struct json_field groups = json_typed(json_get(encoder, "processing_kwargs"), JSON_OBJECT);
    json_check_keys(groups, processing_groups);
    settings->changes_images =
        json_object_size(json_get(groups, "image").value) > 0 ||
        json_unlisted_key(settings->tokenizer_arguments, STRINGS("model_max_length", "*_side"));
    read_text_processing(settings, json_typed(json_get(groups, "text"), JSON_OBJECT));
    read_text_processing(settings, json_typed(json_get(groups, "common"), JSON_OBJECT));
    if (settings->chat.is_used) {
        read_chat(settings, message, json_get(groups, "chat_template"));
    }
    return json_is_sound(encoder);
}

static void read_prompts(struct sentence_settings *settings, struct json_field model)
{
    struct json_field prompts = json_typed(json_get(model, "prompts"), JSON_OBJECT);
    JSON_FOR_EACH (prompt, prompts) {
        json_typed(prompt, JSON_STRING);
    }
    settings->prompts = prompts.value;
    struct json_field chosen = json_get(model, "default_prompt_name");
    const char *name = json_string_value(chosen.value);
    if (name && json_object_get(prompts.value, name)) {
        settings->default_prompt_name = name;
        return;
    }
    /* The library gives every embedder these two prompts, empty. */
    json_expect(chosen,
                json_is_text(chosen.value, "query") || json_is_text(chosen.value, "document"),
                "null or the name of one of prompts");
}

static bool read_model(struct sentence_settings *settings, struct error *error)
{
    struct json_field model = SENTENCE_ROOT(SENTENCE_MODEL_FILE, settings->model, error);
    struct json_field type = json_get(model, "model_type");
    settings->is_cross_encoder = json_is_text(type.value, "CrossEncoder");
    settings->activation_class = json_string_value(json_get(model, "activation_fn").value);
    settings->is_sparse_encoder = json_is_text(type.value, "SparseEncoder");
    json_expect(type,
                settings->is_cross_encoder || settings->is_sparse_encoder ||
                    json_is_text(type.value, "SentenceTransformer"),
                "SentenceTransformer, CrossEncoder or SparseEncoder");
    /* The library passes over keys that it does not know, but a later version may know more. */
    const json_t *version = json_get(json_get(model, "__version__"), "sentence_transformers").value;
    if (is_later_version(version, LISTED_VERSION)) {
        json_check_keys(model, model_keys);
    }
    settings->kept_dimension_count = read_count(model, "truncate_dim", 0);
    if (settings->is_sparse_encoder) {
        settings->max_active_count = read_count(model, "max_active_dims", 0);
    }
    read_prompts(settings, model);
    return json_is_sound(model);
}

const char *class_in_package(const json_t *object, const char *key, const char *package)
{
    const char *path = json_string_value(json_object_get(object, key));
    return path && starts_with(path, package) ? strrchr(path, '.') + 1 : "";
}

const char *module_folder(const json_t *module)
{
    enum {
        MAX_FOLDER_BYTES = 100
    };
    const char *folder = json_string_value(json_object_get(module, "path"));
    if (folder && strcmp(folder, ".") == 0) {
        return "";
    }
    bool is_beside =
        folder && !strchr(folder, '/') && folder[0] != '.' && strlen(folder) <= MAX_FOLDER_BYTES;
    return is_beside ? folder : NULL;
}

const json_t *find_module(const json_t *modules, const char *class_name)
{
    for (size_t i = 0; i < json_array_size(modules); i++) {
        const json_t *module = json_array_get(modules, i);
        if (strcmp(class_in_package(module, "type", SENTENCE_PACKAGE), class_name) == 0) {
            return module;
        }
    }
    return NULL;
}

static bool read_pooling(struct sentence_settings *settings, const struct model_files *files,
                         struct error *error)
{
    const json_t *module = find_module(settings->modules, "Pooling");
    if (!module_folder(module)) {
        return true;
    }
    struct name name = name_of("%s/config.json", module_folder(module));
    json_t *config;
    if (!model_files_read_json(files, name.text, 0, &config, error)) {
        return false;
    }
    struct json_field includes_prompt =
        json_get(SENTENCE_ROOT(name.text, config, error), "include_prompt");
    settings->pools_without_prompt =
        !json_as_flag(includes_prompt, true) && !settings->chat.is_used;
    json_read_integer(json_object_get(config, "word_embedding_dimension"), &settings->token_width);
    json_read_integer(json_object_get(config, "embedding_dimension"), &settings->token_width);
    json_decref(config);
    return json_is_sound(includes_prompt);
}

static bool read_files(struct sentence_settings *settings, struct model_files *files,
                       struct error *error)
{
    const char *path;
    if (!model_files_find(files, "modules.json", &files->region, &path, error)) {
        return false;
    }
    settings->has_modules_file = path != NULL;
    settings->modules = path ? side_file_read_json_list(path, error) : NULL;
    bool is_exported = files->checkpoint->importer != IMPORTER_OF_WEIGHTS;
    settings->is_static = !is_exported && begins_with_module(settings, "StaticEmbedding");
    if ((path && !settings->modules) ||
        !model_files_read_json(files, SENTENCE_MODEL_FILE, 0, &settings->model, error) ||
        !read_model(settings, error) || !tei_pooling_choose(settings, files, error)) {
        return false;
    }
    if (settings->is_static) {
        settings->task = TASK_POOLED_FEATURES;
        settings->omits_special_tokens = true;
        return true;
    }
    for (size_t i = 0; i < COUNT_OF(encoder_names) && !json_object_size(settings->encoder); i++) {
        json_decref(settings->encoder);
        settings->encoder_name = encoder_names[i];
        if (!model_files_read_json(files, encoder_names[i], 0, &settings->encoder, error)) {
            return false;
        }
    }
    if (!read_encoder(settings, is_exported, error)) {
        return false;
    }
    if (settings->task == TASK_CLASS_SCORES && !is_exported &&
        json_array_size(settings->modules) > 1) {
        return FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                    "modules.json lists modules after a Transformer that classifies, and Brine "
                    "runs only that: export the whole model");
    }
    return read_pooling(settings, files, error);
}

bool sentence_settings_read(struct sentence_settings *settings, struct model_files *files,
                            struct error *error)
{
    return read_files(settings, files, &settings->fault) || had_memory(&settings->fault, error);
}

void sentence_settings_release(struct sentence_settings *settings)
{
    json_decref(settings->modules);
    json_decref(settings->model);
    json_decref(settings->encoder);
}

const struct sentence_settings *sentence_settings_of(const struct model_files *files,
                                                     const struct model_definition *definition)
{
    static const struct sentence_settings none;
    return definition->follows_sentence_files ? &files->sentence : &none;
}
