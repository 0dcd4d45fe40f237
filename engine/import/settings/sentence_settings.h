/* What sentence-transformers' files say about a model, besides its layers.
 * Each key of them is honoured, known to be harmless, or named in `fault`. */
#pragma once

#include "engine/import/import.h"

#include <jansson.h>

#define SENTENCE_MODEL_FILE "config_sentence_transformers.json"
/* The input by which an exported encoder is told which tokens to pool. */
#define POOLING_MASK_NAME "pooling_mask"
#define SENTENCE_PACKAGE "sentence_transformers."

/* transformer_task: what the Transformer module hands on. */
enum sentence_task {
    TASK_TOKEN_EMBEDDINGS,
    TASK_CLASS_SCORES,
    TASK_MASKED_WORDS,    /* each token's logits for the vocabulary */
    TASK_NEXT_WORD,       /* the same, of a causal model */
    TASK_POOLED_FEATURES, /* what a CLIP's get_text_features() and get_image_features() give */
};

/* How texts become the messages of a chat template. */
struct chat_settings {
    bool is_used;
    bool has_typed_parts; /* the "structured" format */
    bool adds_generation_prompt;
    bool keeps_last_tokens; /* restore_suffix */
};

/* A zeroed struct stands for a model with none of the files. */
struct sentence_settings {
    json_t *modules;          /* modules.json */
    json_t *model;            /* SENTENCE_MODEL_FILE */
    json_t *encoder;          /* sentence_bert_config.json */
    const char *encoder_name; /* the encoder file's name, which may be an older one */
    bool has_modules_file;    /* without it the library reads none of the others */
    struct error fault;       /* why text cannot be served as the library would; or ERROR_NONE */

    bool is_cross_encoder;
    bool is_sparse_encoder;
    bool is_static; /* the first module is a StaticEmbedding, which reads tokenizer.json alone */
    enum sentence_task task;
    struct chat_settings chat;
    int64_t max_length; /* in tokens; 0 if no file gives one */
    bool lowers_case;   /* before the tokenizer sees the text */
    bool omits_special_tokens;
    bool pads_to_max_length;
    bool pools_without_prompt;
    const char *pooling_mode;     /* NULL, or it outranks the Pooling module's file */
    bool changes_images;          /* it passes settings of its own to the image processor */
    int64_t kept_dimension_count; /* truncate_dim, or 0 */
    int64_t max_active_count;     /* max_active_dims, or 0 */
    int64_t token_width;          /* what the first Pooling module expects, or 0 */

    /* Borrowed from the files, or NULL. */
    const json_t *config_arguments;    /* they override config.json */
    const json_t *tokenizer_arguments; /* they override tokenizer_config.json */
    const json_t *prompts;             /* strings or nulls, by name */
    const char *default_prompt_name;
    const char *activation_class; /* the class that turns a cross-encoder's logits into scores */
};

/* Fails only for lack of memory. Release `settings` after that too. */
bool sentence_settings_read(struct sentence_settings *settings, struct model_files *files,
                            struct error *error);

void sentence_settings_release(struct sentence_settings *settings);

/* The settings that hold for this model: the files', or else zeroed ones. They live with `files`.
 */
const struct sentence_settings *sentence_settings_of(const struct model_files *files,
                                                     const struct model_definition *definition);

/* The name under which the Transformer module hands its result on. */
const char *sentence_task_output(enum sentence_task task);

/* The class's own name, if `object[key]` names one of `package`, which ends in a dot; else "".
 * Libraries move their classes between modules. */
const char *class_in_package(const json_t *object, const char *key, const char *package);

/* The first entry of modules.json with this class of the library's, or NULL. */
const json_t *find_module(const json_t *modules, const char *class_name);

/* The folder of an entry of modules.json: "" or one beside that file. NULL if it is neither. */
const char *module_folder(const json_t *module);
