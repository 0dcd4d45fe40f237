#include "engine/import/advice/advice.h"

#include "engine/core/allocate.h"
#include "engine/core/text/patterns.h"
#include "engine/import/advice/script.h"
#include "engine/import/families/family.h"

#include <ctype.h>

typedef void advice_writer(struct script *script);

static advice_writer *const writers_by_remedy[REMEDY_COUNT] = {
    [REMEDY_SETTING] = advise_setting,           [REMEDY_CONFIG] = advise_config,
    [REMEDY_MERGING] = advise_adapter,           [REMEDY_TORCHSCRIPT] = advise_torchscript,
    [REMEDY_FILE_COMMAND] = advise_file_command,
};

/* The first that applies counts. An adapter is merged first, since a program cannot take one. */
static advice_writer *const exporters[] = {
    advise_program, advise_adapter, advise_transformers, advise_timm, advise_checkpoint,
};

/* An export cannot mend a damaged file, or a setting of the wrong type. */
static bool may_export(const struct model_files *files, const struct error *error)
{
    bool is_program = files->weights_path && ends_with(files->weights_path, ".pt2") &&
                      error->code == ERROR_UNSUPPORTED_OPERATION;
    return (files->checkpoint || is_program) && files->side_file_error.code == ERROR_NONE &&
           (error->code == ERROR_UNSUPPORTED_OPERATION || error->code == ERROR_INVALID_CHECKPOINT ||
            error->code == ERROR_INVALID_DIMENSION);
}

/* A model of an unknown type may hold known ones, such as a BERT and a ViT. Their refusals tell how
 * to serve a part, but the user wants the whole. */
static bool is_of_unknown_type(const struct model_files *files, const struct error *error)
{
    const char *type = json_string_value(json_object_get(files->config, "model_type"));
    return type && !family_find_type(type) && may_export(files, error) && files->checkpoint &&
           !files->checkpoint->program && !files->settings.values[SETTING_ARCHITECTURE];
}

static struct word plain_name(struct script *script, const char *name)
{
    struct word word = word_of(script, "%s", name);
    for (char *at = word.text; *at; at++) {
        bool is_plain = isalnum((unsigned char)*at) || (at > word.text && strchr("-.", *at));
        *at = (char)(is_plain ? *at : '_');
    }
    return word;
}

void advise(const struct model_files *files, struct error *error)
{
    static _Thread_local char text[MAX_SCRIPT_BYTES];
    text[0] = '\0';
    if (!files->location.path || error->code == ERROR_ALLOCATION_FAILED ||
        error->remedy.kind == REMEDY_NONE) {
        return;
    }
    if (is_of_unknown_type(files, error)) {
        error->remedy = (struct remedy){.kind = REMEDY_EXPORT};
    }
    struct script script = {files, &error->remedy, .text = text};
    script.name = plain_name(&script, files->location.name);
    script.path = in_own_copy(&script, files->location.path);
    script.weights_path = in_own_copy(&script, files->weights_path ? files->weights_path : "");
    if (files->prefixes.archive && error->remedy.kind != REMEDY_SETTING) {
        if (may_export(files, error)) {
            advise_unzipping(&script);
        }
    } else if (writers_by_remedy[error->remedy.kind]) {
        writers_by_remedy[error->remedy.kind](&script);
    }
    for (size_t i = 0; i < COUNT_OF(exporters) && !*text && may_export(files, error); i++) {
        exporters[i](&script);
    }
    error->advice = *text && !script.is_cut_short ? text : NULL;
}
