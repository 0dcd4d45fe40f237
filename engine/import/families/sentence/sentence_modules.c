#include "engine/import/families/sentence/sentence_modules.h"

#include "engine/core/allocate.h"
#include "engine/core/text/patterns.h"
#include "engine/import/families/sentence/sentence_pooling.h"
#include "engine/import/signature.h"
#include "engine/json/json_memory.h"

#include <string.h>

/* From sentence_layers.c and word_scores.c. */
extern const struct module_kind dense_module, layer_norm_module, normalise_module, dropout_module,
    auto_encoder_module, splade_module, logit_score_module;

static const struct module_kind *const kinds[] = {
    &pooling_module, &dense_module,        &layer_norm_module, &normalise_module,
    &dropout_module, &auto_encoder_module, &splade_module,     &logit_score_module,
};

static const struct module_kind *find_kind(const char *class_name)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (strcmp(class_name, kinds[i]->name) == 0) {
            return kinds[i];
        }
    }
    return NULL;
}

static void add_module(struct module_chain *chain, const json_t *entry, bool is_first)
{
    const char *type = class_in_package(entry, "type", SENTENCE_PACKAGE);
    const struct module_kind *kind = is_first ? NULL : find_kind(type);
    const char *folder = module_folder(entry);
    build_name_layer(chain->builder, "the %.40s module", type);
    if (!folder) {
        DECLINE(chain, "each path in modules.json must name a folder beside it");
    } else if (is_first && matches_any(type, STRINGS("Transformer", "MLMTransformer", "CLIPModel",
                                                     "StaticEmbedding"))) {
        const char *loaded = chain->importer->files->weights_folder;
        if (*folder && !(loaded && strcmp(folder, loaded) == 0) &&
            chain_find_file(chain, folder, "config.json")) {
            DECLINE(
                chain,
                "modules.json puts the encoder in %s: move its files up, and make its path \"\"",
                folder);
        }
    } else if (kind) {
        struct sentence_module module = {folder, module_read_config(chain, folder, kind)};
        if (kind->build && !chain_has_stopped(chain)) {
            kind->build(chain, module);
        }
        json_decref(module.config);
    } else {
        /* The full name is given, as a user's own class may be called like the library's. */
        DECLINE(
            chain,
            "modules.json has a '%.100s' where Brine cannot run one. It runs a Transformer, and "
            "then Pooling, SpladePooling, LogitScore, Dense, LayerNorm, Normalize, Dropout and "
            "SparseAutoEncoder",
            json_span(json_object_get(entry, "type")).bytes);
    }
}

const struct feature *build_modules(struct module_chain *chain, struct feature tokens)
{
    struct importer *importer = chain->importer;
    const struct sentence_settings *settings = &importer->files->sentence;
    bool is_pooled = importer->definition->whole || settings->is_static;
    if (settings->fault.code != ERROR_NONE) {
        DECLINE(chain, "%s", settings->fault.message);
    } else if (settings->task == TASK_CLASS_SCORES) {
        DECLINE(chain, "its Transformer module is for sequence classification, but the model has "
                       "no such head");
    } else if (is_pooled != (settings->task == TASK_POOLED_FEATURES)) {
        DECLINE(chain, "its first module must hand on %s",
                is_pooled ? "a sentence_embedding" : "token_embeddings");
    }
    tokens.is_per_token = !is_pooled;
    tokens.awaits_vocabulary_head = chain->transformer && settings->task != TASK_TOKEN_EMBEDDINGS;
    chain_write(chain, sentence_task_output(settings->task), tokens);
    for (size_t i = 0; i < json_array_size(settings->modules) && !chain_has_stopped(chain); i++) {
        add_module(chain, json_array_get(settings->modules, i), i == 0);
    }
    const char *name = settings->is_cross_encoder ? "scores" : "sentence_embedding";
    const struct feature *result = chain_find(chain, name);
    if (!result || result->is_per_token) {
        DECLINE(chain, "modules.json has no Pooling or other module that gives a text's %s", name);
    }
    if (importer->definition->kind.refusal) {
        add_note(importer, "there is no %s: %s", settings->is_cross_encoder ? "score" : name,
                 importer->definition->kind.refusal);
    }
    return chain_has_stopped(chain) ? NULL : result;
}

void follow_sentence_files(struct importer *importer)
{
    const struct sentence_settings *settings = &importer->files->sentence;
    bool has_classifier = has_layer(importer, "classifier") || has_layer(importer, "score");
    if (!settings->has_modules_file || (has_classifier && !settings->is_cross_encoder)) {
        return;
    }
    if (has_classifier && settings->task != TASK_CLASS_SCORES) {
        importer->definition->kind.refusal =
            "its weights have a classifier, which its transformer_task would leave out";
    }
    adopt_sentence_files(importer);
}

void adopt_sentence_files(struct importer *importer)
{
    const struct sentence_settings *settings = &importer->files->sentence;
    if (!settings->has_modules_file || importer->definition->follows_sentence_files) {
        return;
    }
    importer->definition->follows_sentence_files = true;
    if (json_object_size(settings->config_arguments) == 0) {
        return;
    }
    json_watch_memory();
    json_t *config = json_object();
    json_object_update(config, importer->config);
    json_object_update(config, (json_t *)settings->config_arguments);
    json_decref(importer->config);
    importer->config = config;
    importer->builder.failed |= !JSON_HAD_MEMORY(importer->builder.error);
    add_note(importer, "config_args in %s outrank config.json", settings->encoder_name);
}

static struct value *build_family_modules(const struct transformer *transformer,
                                          struct value *tokens, struct module_chain *chain)
{
    struct importer *importer = transformer->importer;
    *chain = (struct module_chain){importer, &importer->builder, .transformer = transformer};
    const struct feature *result =
        build_modules(chain, (struct feature){.value = tokens, .width = transformer->width});
    return result ? result->value : NULL;
}

void build_sentence_embedding(const struct transformer *transformer, struct value *tokens)
{
    const struct sentence_settings *settings = &transformer->importer->files->sentence;
    struct module_chain chain;
    struct value *embedding = settings->has_modules_file && !settings->is_cross_encoder
                                  ? build_family_modules(transformer, tokens, &chain)
                                  : NULL;
    if (embedding) {
        declare_output(transformer->importer, "sentence_embedding", embedding);
    }
    if (embedding && embedding == chain.normalised) {
        declare_output(transformer->importer, UNNORMALISED_OUTPUT, chain.unnormalised);
    }
}

static void declare_chain_result(struct module_chain *chain, struct feature first,
                                 bool takes_images)
{
    struct importer *importer = chain->importer;
    const struct sentence_settings *settings = &importer->files->sentence;
    if (settings->is_cross_encoder) {
        DECLINE(chain, "it is saved as a CrossEncoder, which Brine runs only for text encoders");
    } else if (takes_images && settings->changes_images) {
        DECLINE(chain, "%s passes settings to the image processor: move them to its own file",
                settings->encoder_name);
    }
    const struct feature *result = build_modules(chain, first);
    if (result) {
        declare_output(importer, "sentence_embedding", result->value);
    }
}

void build_image_sentence_embedding(struct importer *importer, struct value *tokens, int64_t width)
{
    struct builder *builder = &importer->builder;
    if (!importer->definition->follows_sentence_files) {
        return;
    }
    struct value *one = emit_integer(builder, 1);
    struct value *mask = emit_expand(
        builder, one, SIZES(emit_size(builder, tokens, 0), emit_size(builder, tokens, 1), one));
    declare_chain_result(
        &(struct module_chain){importer, builder, .mask = mask, .pooled_mask = mask},
        (struct feature){.value = tokens, .width = width}, true);
}

void build_tower_sentence_embedding(struct importer *importer, struct value *features,
                                    int64_t width)
{
    if (importer->definition->follows_sentence_files) {
        declare_chain_result(&(struct module_chain){importer, .builder = &importer->builder},
                             (struct feature){.value = features, .width = width},
                             !model_packs_tokens(importer->definition));
    }
}

bool build_pair_scores(const struct transformer *transformer, struct value *tokens)
{
    const struct sentence_settings *settings = &transformer->importer->files->sentence;
    struct module_chain chain;
    struct value *scores = settings->has_modules_file && settings->is_cross_encoder
                               ? build_family_modules(transformer, tokens, &chain)
                               : NULL;
    if (scores) {
        declare_class_scores(transformer->importer, "logits", scores);
    }
    return scores != NULL;
}
