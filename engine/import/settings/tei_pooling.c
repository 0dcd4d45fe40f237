#include "engine/import/settings/tei_pooling.h"

#include "engine/core/text/patterns.h"
#include "engine/import/files/model_files.h"
#include "engine/json/json_memory.h"
#include "engine/json/json_reader.h"

#define POOLING_FOLDER "1_Pooling"

static bool replace_modules(struct sentence_settings *settings, bool is_splade, struct error *error)
{
    json_decref(settings->modules);
    settings->modules = json_pack("[{s:s, s:s+}, {s:s, s:s+}]", "path", "", "type",
                                  SENTENCE_PACKAGE, is_splade ? "MLMTransformer" : "Transformer",
                                  "path", is_splade ? "1_SpladePooling" : POOLING_FOLDER, "type",
                                  SENTENCE_PACKAGE, is_splade ? "SpladePooling" : "Pooling");
    settings->has_modules_file = true;
    settings->is_sparse_encoder = is_splade;
    return JSON_CHECK(settings->modules != NULL, error);
}

/* With no flag and no file, TEI takes the first token of any model with "bert" in its type. */
static bool choose_without_flag(struct sentence_settings *settings, struct model_files *files,
                                struct error *error)
{
    const char *path;
    if (!model_files_find(files, POOLING_FOLDER "/config.json", &files->region, &path, error)) {
        return false;
    }
    const char *type = json_span(json_object_get(files->config, "model_type")).bytes;
    if (!path && strcasestr(type, "bert")) {
        settings->pooling_mode = "cls";
    }
    return (!path && !settings->pooling_mode) || replace_modules(settings, false, error);
}

bool tei_pooling_choose(struct sentence_settings *settings, struct model_files *files,
                        struct error *error)
{
    const struct peer_terms *terms = &files->location.terms;
    const json_t *class = json_array_get(json_object_get(files->config, "architectures"), 0);
    if (!terms->is_pooled_as_in_tei || settings->is_cross_encoder ||
        ends_with(json_span(class).bytes, "Classification") ||
        files->checkpoint->importer != IMPORTER_OF_WEIGHTS) {
        return true;
    }
    if (!terms->pooling) {
        return settings->has_modules_file || choose_without_flag(settings, files, error);
    }
    bool is_splade = strcmp(terms->pooling, "splade") == 0;
    if (!is_splade) {
        settings->pooling_mode =
            strcmp(terms->pooling, "last-token") == 0 ? "lasttoken" : terms->pooling;
    }
    return find_module(settings->modules, is_splade ? "SpladePooling" : "Pooling") ||
           find_module(settings->modules, "StaticEmbedding") ||
           replace_modules(settings, is_splade, error);
}
