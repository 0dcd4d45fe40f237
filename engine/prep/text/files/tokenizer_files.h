/* Makes one document in tokenizer.json's form out of the files that transformers reads. */
#pragma once

#include "engine/json/json_memory.h"
#include "engine/prep/text/tokenizer.h"

struct tokenizer_files;

/* One of transformers' tokenizer classes, or several that behave alike. */
struct tokenizer_class {
    const char *const *names; /* wildcards for the classes, and for the model types that use them */
    /* Puts the class's own steps into the document. NULL if those of tokenizer.json stand. */
    bool (*rebuild)(struct tokenizer_files *read, struct error *error);
    const char *vocabulary_file; /* read if there is no tokenizer.json; may be NULL */
    const char *model;           /* the type that a SentencePiece file becomes; NULL for its own */
    /* May be NULL. Reorders the vocabulary of a SentencePiece file. */
    bool (*renumber)(struct tokenizer_files *read, json_t *vocabulary, struct error *error);
    const char *const *tokens; /* the default text of each token_role; may be NULL */
    int64_t max_length;        /* the default model_max_length, or 0 */
    bool pads_left;
    bool gives_token_types;
    bool strips_left_of_mask;
    bool resets_special_tokens; /* it forgets their lstrip and other options */
    bool runs_sentencepiece;    /* and not the tokenizers library, so it reads no tokenizer.json */
};

/* TokenizersBackend, which takes tokenizer.json as it is. */
extern const struct tokenizer_class plain_tokenizer_class;

/* Starts zeroed. */
struct tokenizer_files {
    json_t *document;
    const char *document_name;
    struct tokenizer_traits traits;
    bool has_saved_steps; /* false if the document was made from a bare vocabulary */
    const struct tokenizer_class *class;
    const char *class_name;
    bool is_class_stated; /* false if only the model type implies the class */
    /* Each of these is NULL if there is no such file. */
    json_t *config;               /* tokenizer_config.json */
    json_t *model_config;         /* config.json */
    json_t *special_tokens;       /* special_tokens_map.json */
    json_t *added_ids;            /* added_tokens.json */
    json_t *sentencepiece_tokens; /* the control and user-defined pieces of such a file */
    bool has_failed;              /* set by the first typed read that fails */
};

/* A key of the document, of tokenizer_config.json or of config.json, for a typed read. */
struct json_field tokenizer_files_get(struct tokenizer_files *read, const json_t *file,
                                      const char *key, struct error *error);

/* Release `read` after a failure too. */
bool tokenizer_files_read(struct tokenizer_files *read, const struct model_files *files,
                          const struct sentence_settings *settings, struct error *error);

void tokenizer_files_release(struct tokenizer_files *read);

/* Takes ownership of `value`, which is NULL if memory ran out. */
static inline bool set_member(json_t *object, const char *key, json_t *value, struct error *error)
{
    return JSON_CHECK(json_object_set_new(object, key, value) == 0, error);
}

/* The parts of tokenizer_files_read(). */
bool tokenizer_class_choose(struct tokenizer_files *read, struct error *error);
bool read_tokenizer_json(struct tokenizer_files *read, const struct model_files *files,
                         struct error *error);
bool describe_vocabulary_files(struct tokenizer_files *read, const struct model_files *files,
                               struct error *error);
bool describe_sentencepiece(struct tokenizer_files *read, struct span file, struct error *error);
bool merge_added_tokens(struct tokenizer_files *read, struct error *error);
bool class_steps_build(struct tokenizer_files *read, struct error *error);

/* The document's normaliser if it has this type, or the first such step of it; or NULL. */
json_t *find_normaliser_step(const json_t *document, const char *type);

/* Call these after merge_added_tokens(). NO_TOKEN if `text` is NULL, or no file gives it an id. */
int32_t tokenizer_files_token_id(const struct tokenizer_files *read, const char *text);
void tokenizer_files_role_ids(const struct tokenizer_files *read, int32_t ids[TOKEN_ROLE_COUNT]);

/* Fails if the token has no id. */
bool special_token_find(const struct tokenizer_files *read, enum token_role role, const char **text,
                        int32_t *id, struct error *error);

/* NULL if the tokenizer has no such token. */
const char *special_token_text(const struct tokenizer_files *read, enum token_role role);
