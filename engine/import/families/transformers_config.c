#include "engine/import/families/transformers_config.h"

#include "engine/core/allocate.h"
#include "engine/core/text/patterns.h"
#include "engine/import/files/side_file.h"

#include <string.h>

/* Each of these keys changes the model in a way that Brine does not follow. */
static const char *const refused_keys[] = {"quantization_config", "per_layer_config",
                                           "configuration_files", "pruned_heads"};

/* The keys that transformers reads for many classes, up to the version that
 * is_after_listed_transformers() names. A family lists its own in config_keys. */
static const char *const common_keys[] = {
    /* These are honoured, or refused where they are read. */
    "model_type", "architectures", "auto_map", "custom_pipelines", "transformers_weights",
    "id2label", "problem_type", "hidden_act", "layer_norm_eps", "num_attention_heads", "is_decoder",
    "is_causal", "add_cross_attention", "position_embedding_type", "pruned_heads",
    "tokenizer_class", "image_processor_type", "sentence_transformers",
    "sbert_ce_default_activation_function",
    /* The weights show these. */
    "hidden_size", "intermediate_size", "embedding_size", "num_hidden_layers", "num_channels",
    "vocab_size", "type_vocab_size", "max_position_embeddings", "num_labels", "label2id",
    /* These are for training, or for heads and uses that are not served. */
    "*dropout*", "initializer_range", "gradient_checkpointing", "tie_*", "*_token_id*", "use_cache",
    "is_encoder_decoder", "out_features", "out_indices", "stage_names", "task_specific_params",
    /* These change how the same numbers are computed or returned. */
    "dtype", "torch_dtype", "attn_implementation", "fusion_config", "chunk_size_feed_forward",
    "output_attentions", "output_hidden_states", "return_dict",
    /* These record what saved the model, or are left over from older versions. */
    "_*", "transformers_version", "finetuning_task", "output_past", "torchscript", "use_bfloat16",
    NULL};

/* The library only stores a key that it does not know, but a later version may act on it. */
static void check_config_keys(struct importer *importer)
{
    for (size_t i = 0; i < COUNT_OF(refused_keys); i++) {
        struct json_field option = config_option(importer, refused_keys[i]);
        if (option.value && !(json_is_object(option.value) && !json_object_size(option.value))) {
            JSON_REFUSE(option, ERROR_UNSUPPORTED_OPERATION,
                        "Brine does not follow that. Save the plain model, or export this one");
        }
    }
    if (!is_after_listed_transformers(importer->config) ||
        importer->files->settings.values[SETTING_ARCHITECTURE]) {
        return;
    }
    const char *const *own_keys = importer->family->config_keys;
    const char *key;
    const json_t *value;
    json_object_foreach(importer->config, key, value)
    {
        if (!json_is_null(value) && !matches_any(key, common_keys) &&
            !(own_keys && matches_any(key, own_keys))) {
            REFUSE(importer, ERROR_UNSUPPORTED_OPERATION,
                   "config.json sets \"%.100s\", and was saved by a later transformers than Brine "
                   "knows. If that key does not change the result, remove it or give the "
                   "\"architecture\" in brine.json. Otherwise export the model",
                   key);
        }
    }
}

/* Such a key is absent here if the family reads it for itself. */
static struct json_field unread_option(struct importer *importer, const char *key)
{
    const char *const *own_keys = importer->family->config_keys;
    return own_keys && matches_any(key, own_keys) ? (struct json_field){0}
                                                  : config_option(importer, key);
}

static void refuse_other_attention(struct importer *importer)
{
    static const char *const causal_keys[] = {"is_decoder", "is_causal", "add_cross_attention"};
    for (size_t i = 0; i < COUNT_OF(causal_keys); i++) {
        struct json_field option = unread_option(importer, causal_keys[i]);
        if (json_as_flag(option, false)) {
            JSON_REFUSE(option, ERROR_UNSUPPORTED_OPERATION,
                        "this is a decoder, and Brine runs %s only as an encoder",
                        importer->family->name);
        }
    }
    struct json_field positions = unread_option(importer, "position_embedding_type");
    if (strcmp(json_as_string(positions, "absolute"), "absolute") != 0) {
        JSON_REFUSE(positions, ERROR_UNSUPPORTED_OPERATION,
                    "Brine runs only absolute position embeddings");
    }
}

/* `name` is a model type or a class. The result is zeroed unless it fits the model's weights. */
static struct model_class find_class(const struct importer *importer, const char *name)
{
    for (const struct family *const *row = families; *row; row++) {
        if (!family_has_same_weights(*row, importer->family)) {
            continue;
        }
        for (const struct model_type *type = (*row)->types; type->name; type++) {
            if (strcmp(name, type->name) == 0) {
                return (struct model_class){*row, type, NULL};
            }
            if (starts_with(name, type->class_prefix) &&
                matches_any(name + strlen(type->class_prefix), (*row)->class_endings)) {
                return (struct model_class){*row, type, name + strlen(type->class_prefix)};
            }
        }
    }
    return (struct model_class){0};
}

static bool has_unknown_code(struct importer *importer, const struct model_type *type)
{
    const char *model = json_string_value(config_option(importer, "auto_map.AutoModel").value);
    return config_option(importer, "auto_map").value &&
           !(model && type && type->remote_class &&
             matches_any(model, STRINGS(type->remote_class)));
}

/* brine.json's architecture outranks config.json's model_type. */
static struct model_class read_stated_type(struct importer *importer)
{
    const struct model_type *example = importer->family->types;
    struct json_field override = setting_option(importer, SETTING_ARCHITECTURE);
    struct json_field option = json_or(override, config_option(importer, "model_type"));
    struct model_class chosen = find_class(importer, json_as_string(option, ""));
    if (!override.value && has_unknown_code(importer, chosen.type)) {
        REFUSE(importer, ERROR_UNSUPPORTED_OPERATION,
               "config.json has an auto_map, so the model runs Python code of its own. If that "
               "computes the same as \"%s\", give that as the architecture in brine.json",
               (chosen.type ? chosen.type : example)->name);
    }
    if (override.value && !chosen.type) {
        JSON_REFUSE(option, ERROR_UNSUPPORTED_OPERATION,
                    "for these weights it must be a model type such as \"%s\", or a class such as "
                    "\"%sModel\"; docs/reference/models.md lists them",
                    example->name, example->class_prefix);
    } else if (option.value && !chosen.type) {
        JSON_REFUSE(option, ERROR_UNSUPPORTED_OPERATION,
                    "Brine does not run that model, though its weights have familiar names. It "
                    "runs %s",
                    family_list_names().text);
    }
    return chosen;
}

/* Fills in what `chosen` lacks from config.json's architectures. */
static void read_saved_class(struct importer *importer, struct model_class *chosen)
{
    struct json_field option = config_option(importer, "architectures");
    option.value = json_array_get(option.value, 0);
    if (chosen->ending || !option.value) {
        return;
    }
    struct model_class saved = find_class(importer, json_as_string(option, ""));
    if (!saved.ending && !importer->files->settings.values[SETTING_ARCHITECTURE]) {
        JSON_REFUSE(option, ERROR_UNSUPPORTED_OPERATION,
                    "Brine does not run that class. If it computes the same as one that Brine "
                    "runs, such as \"%sModel\", give that as the architecture in brine.json",
                    (chosen->type ? chosen->type : importer->family->types)->class_prefix);
    }
    *chosen =
        chosen->type ? (struct model_class){chosen->family, chosen->type, saved.ending} : saved;
}

/* config.json is the base model's, and an adapter may have been trained under another head. */
static void read_trained_class(struct importer *importer, struct model_class *chosen)
{
    const char *ending = importer->trained_class;
    const struct family *family = chosen->family ? chosen->family : importer->family;
    if (chosen->ending || !ending) {
        return;
    }
    if (matches_any(ending, family->class_endings)) {
        chosen->ending = ending;
    } else if (importer->files->adapter.is_class_stated) {
        REFUSE_WITH(importer, BY(REMEDY_MERGING), ERROR_UNSUPPORTED_OPERATION,
                    "the adapter was trained in a class whose name ends in %.100s, and Brine does "
                    "not run that head on %s",
                    ending, family->name);
    }
}

/* A head's prefix tells families with the same weights apart. But users' own classes put any of
 * them under the best-known name, so the weights' marks must agree with the prefix. */
static const struct family *infer_family(struct importer *importer)
{
    const struct family *guess = importer->family;
    struct name others = {""};
    for (const struct family *const *row = families; *row; row++) {
        if ((*row)->same_weights_as != importer->family || !(*row)->has_own_marks) {
            continue;
        }
        others = name_of("%s, %s", others.text, (*row)->name);
        if ((*row)->has_own_marks(importer) &&
            (guess == importer->family || strcmp(importer->backbone, guess->backbone) != 0)) {
            guess = *row;
        }
    }
    if (*others.text && strcmp(importer->backbone, guess->backbone) != 0) {
        REFUSE_WITH(
            importer, BY_ASKING_FOR("architecture"), ERROR_INVALID_CHECKPOINT,
            "the file's weights fit %s%s and other models, which compute differently. Serve it "
            "in a folder with its config.json, or say which in brine.json, as in "
            "{\"architecture\": \"%s\"}",
            importer->family->name, others.text, guess->types->name);
    }
    return guess;
}

struct model_class choose_model_class(struct importer *importer)
{
    if (importer->family->needs_config && !config_has_model_type(importer)) {
        REFUSE_WITH(
            importer, BY(REMEDY_CONFIG), ERROR_INVALID_CHECKPOINT,
            "the file's weights are like those of %s, whose published models differ in "
            "settings that no weight shows, such as how they encode positions. Serve it in a "
            "folder with its config.json, which model.config.save_pretrained(folder) writes",
            importer->family->name);
        return (struct model_class){importer->family, importer->family->types, NULL};
    }
    struct model_class chosen = read_stated_type(importer);
    read_trained_class(importer, &chosen);
    read_saved_class(importer, &chosen);
    if (!chosen.type) {
        chosen.family = infer_family(importer);
        chosen.type = chosen.family->types;
    }
    importer->family = chosen.family;
    refuse_other_attention(importer);
    check_config_keys(importer);
    return chosen;
}

bool model_class_ends_with(struct model_class chosen, const char *ending)
{
    return chosen.ending && strcmp(chosen.ending, ending) == 0;
}

bool config_has_model_type(struct importer *importer)
{
    return config_option(importer, "model_type").value != NULL;
}
