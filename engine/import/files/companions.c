#include "engine/import/files/companions.h"

#include "engine/core/text/patterns.h"
#include "engine/import/files/folder.h"
#include "engine/import/files/handler_files.h"
#include "engine/import/files/scaler_files.h"

#include <string.h>

enum {
    MAX_SUBFOLDER_DEPTH = 2
};

#define SAGEMAKER_HANDLER "code/inference.py"

/* Finds the weights whose stem begins the name: churn.pt for churn_scaler.pkl. NULL if there are
 * none. */
static const char *find_namesake(const struct folder *folder, const char *name)
{
    const char *found = NULL;
    for (size_t i = 0; i < folder->weights_count; i++) { /* longer stems come later */
        const char *stem = folder->weights[i].stem;
        if (starts_with(name, stem) && strchr("._-", name[strlen(stem)])) {
            found = folder->weights[i].name;
        }
    }
    return found;
}

static bool list_folder(struct importer *importer, const char *path, struct folder *folder)
{
    struct builder *builder = &importer->builder;
    return !builder->failed &&
           build_check(builder,
                       folder_read_if_able(folder, path, &importer->scratch, builder->error));
}

/* `name` is the path from the model's folder. The libraries load an adapter only from the top
 * folder. */
static void survey_subfolder(struct importer *importer, const char *prefix, const char *name,
                             int depth)
{
    const char *inner = scratch_text(importer, "%s/", name);
    const char *path = scratch_text(importer, "%s%s", prefix, inner);
    struct folder folder;
    if (model_files_ignore(importer->files, name) || !list_folder(importer, path, &folder)) {
        return;
    }
    for (size_t i = 0; i < folder.other_count && !has_failed(importer); i++) {
        const char *file_name = folder.others[i];
        if (strcmp(file_name, "adapter_config.json") == 0) {
            add_note(importer, "passed over the adapter in %s: to apply it, serve that folder",
                     name);
        } else if (folder.weights_count == 0 && scaler_has_data_extension(file_name) &&
                   scaler_is_in_file(importer->definition,
                                     scratch_text(importer, "%s%s", path, file_name), false)) {
            scaler_refuse(importer, scratch_text(importer, "%s%s", inner, file_name));
        }
    }
    for (size_t i = 0; depth < MAX_SUBFOLDER_DEPTH && i < folder.subfolder_count; i++) {
        survey_subfolder(importer, prefix,
                         scratch_text(importer, "%s%s", inner, folder.subfolders[i]), depth + 1);
    }
}

/* A file that is served by itself may lie in any folder, so the subfolders count as the model's
 * only if config.json shows that this is a model's folder. */
static void survey_subfolders(struct importer *importer, const struct folder *folder,
                              const char *prefix)
{
    const struct model_files *files = importer->files;
    /* A model of the hub is what the libraries load by its name, whatever else was downloaded. */
    bool is_models_folder = !files->location.origin.id &&
                            (!files->bare_name || (files->prefixes.uses_general && files->config));
    for (size_t i = 0; is_models_folder && i < folder->subfolder_count; i++) {
        const char *name = folder->subfolders[i];
        if (name[strspn(name, "0123456789")]) { /* not a version */
            survey_subfolder(importer, prefix, name, 1);
        }
    }
}

/* churn_scaler.pkl belongs to churn.pt and to churn_best.pt, but not to fraud.pt. */
static bool is_named_after_another(const struct model_files *files, const char *owner)
{
    size_t length = owner ? stem_length(owner) : 0;
    return owner && (strncmp(owner, files->bare_name, length) != 0 ||
                     !strchr("._-", files->bare_name[length]));
}

static void survey_file(struct importer *importer, const struct folder *folder, const char *prefix,
                        const char *name)
{
    const struct model_files *files = importer->files;
    const char *owner = files->prefixes.uses_general ? NULL : find_namesake(folder, name);
    if (is_named_after_another(files, owner) ||
        (files->weights_name && strcmp(name, files->weights_name) == 0)) {
        return;
    }
    const char *path = scratch_text(importer, "%s%s", prefix, name);
    if (scaler_is_in_file(importer->definition, path, owner || files->prefixes.uses_general)) {
        scaler_refuse(importer, name);
    }
    if (!files->torchserve) { /* a manifest says which code runs */
        handler_check_file(importer, path, name);
    }
}

static void survey_folder(struct importer *importer, const char *prefix)
{
    struct folder folder;
    if (!list_folder(importer, prefix, &folder)) {
        return;
    }
    for (size_t i = 0; i < folder.other_count && !has_failed(importer); i++) {
        survey_file(importer, &folder, prefix, folder.others[i]);
    }
    for (size_t i = 0; folder.weights_count > 1 && i < folder.weights_count; i++) {
        if (scaler_is_saved_as_weights(importer, folder.weights[i].name)) {
            scaler_refuse(importer, folder.weights[i].name);
        }
    }
    if (is_file(scratch_text(importer, "%s%s", prefix, SAGEMAKER_HANDLER))) {
        handler_refuse(importer, SAGEMAKER_HANDLER);
    }
    survey_subfolders(importer, &folder, prefix);
}

void account_for_companions(struct importer *importer)
{
    const struct side_prefixes *prefixes = &importer->files->prefixes;
    handler_check_settings(importer);
    if (!prefixes->general) {
        return;
    }
    survey_folder(importer, prefixes->general);
    if (prefixes->version && is_folder(prefixes->version)) {
        survey_folder(importer, prefixes->version);
    }
    if (prefixes->checkpoint) {
        survey_folder(importer, prefixes->checkpoint);
    }
    if (prefixes->archive && prefixes->archive != prefixes->general) {
        survey_folder(importer, prefixes->archive);
    }
}
