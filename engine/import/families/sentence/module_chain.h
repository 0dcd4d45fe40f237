/* What the modules of modules.json share as they are built, one after another. A chain that Brine
 * lacks is declined: the encoder is still served, and the reason is in definition->kind.refusal. */
#pragma once

#include "engine/import/families/transformer/transformer.h"

/* Modules pass tensors on by name, such as "token_embeddings". */
struct feature {
    const char *name;
    struct value *value; /* a row for each token or sequence */
    int64_t width;
    bool is_per_token;
    /* The value is a family's hidden state, and stands for the logits of its vocabulary head. */
    bool awaits_vocabulary_head;
};

enum {
    MAX_FEATURES = 8
};

struct module_chain {
    struct importer *importer;
    struct builder *builder;
    /* A family's tokens are [rows, width]. An exported program has no transformer, and its tokens
     * are [batch, tokens, width], with masks of INT64 [batch, tokens, 1]. */
    const struct transformer *transformer;
    struct value *mask;
    struct value *pooled_mask; /* it may hide a prompt too */
    struct feature features[MAX_FEATURES];
    size_t feature_count;
    struct value *unnormalised; /* these two are the latest Normalize module's input and output */
    struct value *normalised;
};

struct sentence_module {
    const char *folder;
    json_t *config; /* NULL if it has none */
};

/* Each kind of module is one of these, with a row in sentence_modules.c. */
struct module_kind {
    const char *name;        /* of its class */
    const char *const *keys; /* of its config.json, ending with NULL */
    bool needs_config;
    void (*build)(struct module_chain *chain, struct sentence_module module);
};

#define DECLINE(chain, ...) chain_decline((chain), keep_text((chain)->importer, __VA_ARGS__))
void chain_decline(struct module_chain *chain, const char *reason);

bool chain_has_stopped(const struct module_chain *chain);

/* NULL if no module has made it. */
struct feature *chain_find(struct module_chain *chain, const char *name);

/* Declines, and returns NULL, if no module has made it. */
const struct feature *chain_read(struct module_chain *chain, struct sentence_module module,
                                 const char *name);

/* The same, but it also declines a feature that awaits the vocabulary head. */
const struct feature *chain_read_computed(struct module_chain *chain, struct sentence_module module,
                                          const char *name);

/* Stores the feature under `name`. */
void chain_write(struct module_chain *chain, const char *name, struct feature feature);

/* Returns NULL if there is no such file. */
const char *chain_find_file(struct module_chain *chain, const char *folder, const char *name);

/* Returns NULL if the module has no config.json, or a damaged one. */
json_t *module_read_config(struct module_chain *chain, const char *folder,
                           const struct module_kind *kind);

/* Typed reads of the module's config.json. A wrong type declines the chain. */
const char *module_read_string(struct module_chain *chain, struct sentence_module module,
                               const char *key, const char *fallback);
bool module_read_flag(struct module_chain *chain, struct sentence_module module, const char *key);
int64_t module_read_integer(struct module_chain *chain, struct sentence_module module,
                            const char *key, int64_t fallback);

struct module_weight {
    const char *name;
    struct shape shape; /* 0 stands for any size */
    bool is_optional;
    bool is_unused;
    struct value *value; /* set by module_read_weights(), unless it is absent or unused */
};

/* Declines, and returns false, unless the module's file holds just these weights. */
bool module_read_weights(struct module_chain *chain, struct sentence_module module,
                         struct module_weight *weights, size_t count);
