#include "engine/import/adapters/adapter.h"

#include "engine/checkpoint/io/byte_range.h"
#include "engine/core/allocate.h"
#include "engine/core/text/patterns.h"
#include "engine/import/files/side_file.h"
#include "engine/import/importer.h"

#include <float.h>
#include <string.h>

/* The fields of peft 0.22's LoraConfig that need not be switched off. */
static const char *const listed_keys[] = {
    "peft_type", "task_type", "auto_mapping", "base_model_name_or_path", "revision", "peft_version",
    "lora_alpha", "alpha_pattern", "use_rslora", "use_dora", "init_lora_weights", "modules_to_save",
    "trainable_token_indices",
    /* The adapter's tensors show these. */
    "r", "rank_pattern", "target_modules*", "exclude_modules", "layers_*", "bias", "lora_bias",
    "ensure_weight_tying", "modules_to_tie",
    /* These are for training, or for layers and variants that are refused. */
    "lora_dropout", "inference_mode", "runtime_config", "velora_config", "monteclora_config",
    "eva_config", "corda_config", "astra_config", "lora_ga_config", "loftq_config",
    "fan_in_fan_out", "megatron_core", "qalora_group_size", NULL};

/* The others change the base weights by way of data, random numbers or quantization. */
static const struct initialisation {
    const char *name;
    enum removed_part removed_part;
} initialisations[] = {
    {"gaussian", REMOVES_NOTHING},    {"eva", REMOVES_NOTHING},  {"orthogonal", REMOVES_NOTHING},
    {"mica", REMOVES_NOTHING},        {"nora", REMOVES_NOTHING}, {"pissa", REMOVES_PRINCIPAL_PART},
    {"olora", REMOVES_FIRST_COLUMNS},
};

static const struct task_class {
    const char *task;
    const char *ending;
} task_classes[] = {
    {"SEQ_CLS", "ForSequenceClassification"},
    {"TOKEN_CLS", "ForTokenClassification"},
    {"QUESTION_ANS", "ForQuestionAnswering"},
};

static bool is_switched_off(const json_t *value)
{
    bool is_container = json_is_object(value) || json_is_array(value);
    return !value || json_is_false(value) ||
           (is_container && json_object_size(value) + json_array_size(value) == 0);
}

static void read_initialisation(struct adapter *adapter, struct json_field config)
{
    const char *name = json_string_value(json_get(config, "init_lora_weights").value);
    for (size_t i = 0; name && i < COUNT_OF(initialisations); i++) {
        if (strcasecmp(name, initialisations[i].name) == 0) {
            adapter->removed_part = initialisations[i].removed_part;
            return;
        }
    }
    if (name) {
        JSON_FAIL(config, ERROR_UNSUPPORTED_OPERATION,
                  "\"init_lora_weights\" is \"%.100s\", which changed the base weights in a way "
                  "that cannot be repeated. In the script that trained it, save what "
                  "merge_and_unload() returns",
                  name);
        config.source.error->remedy = BY(REMEDY_NONE);
    }
}

/* An adapter with no task records its model's class. */
static void read_class(struct adapter *adapter, const struct model_files *files,
                       struct json_field config)
{
    const struct task_class *task =
        FIND_NAMED(json_as_string(json_get(config, "task_type"), ""), task_classes);
    adapter->class_ending = task ? task->ending : NULL;
    struct json_field mapping = json_get(config, "auto_mapping");
    const char *class = json_as_string(json_get(mapping, "base_model_class"), NULL);
    const char *library = json_as_string(json_get(mapping, "parent_library"), "");
    if (task || !class || files->settings.values[SETTING_ARCHITECTURE] ||
        matches_any(library, STRINGS("torchvision.*", "timm.*"))) {
        return;
    }
    if (starts_with(library, "transformers")) {
        const char *head = strstr(class, "For");
        adapter->class_ending = head && !starts_with(head, "Former") ? head : NULL;
        adapter->is_class_stated = adapter->class_ending != NULL;
    } else {
        JSON_FAIL(config, ERROR_UNSUPPORTED_OPERATION,
                  "it was trained in the class %.100s, whose forward() Brine cannot see. If that "
                  "computes the same as a class that Brine runs, give that one as the "
                  "\"architecture\" in brine.json. Otherwise export the model",
                  class);
        config.source.error->remedy = BY(REMEDY_NONE);
    }
}

/* Before 0.22, peft added the update of a MultiheadAttention's out_proj twice. */
static bool doubles_attention_output(const json_t *version)
{
    return !is_later_version(version, 0, 21) &&
           !matches_any(json_span(version).bytes, STRINGS("0.21.[1-9]*dev*"));
}

static bool read_config(struct adapter *adapter, const struct model_files *files,
                        struct error *error)
{
    struct json_field config =
        JSON_ROOT(ADAPTER_CONFIG_FILE, adapter->config, ERROR_INVALID_ARGUMENT, error);
    const char *type = json_span(json_get(config, "peft_type").value).bytes;
    if (strcmp(type, "LORA") != 0) {
        RAISE(error, ERROR_UNSUPPORTED_OPERATION,
              ADAPTER_CONFIG_FILE
              " has the peft_type \"%.100s\", and Brine merges only LORA. " MERGING_ADVICE,
              type);
        error->remedy = BY(REMEDY_MERGING);
        return false;
    }
    JSON_FOR_EACH (field, config) {
        if (!is_switched_off(field.value) && !matches_any(field.key, listed_keys)) {
            RAISE(error, ERROR_UNSUPPORTED_OPERATION,
                  ADAPTER_CONFIG_FILE
                  " sets \"%.100s\", a variant of LoRA that Brine does not merge. " MERGING_ADVICE,
                  field.key);
            error->remedy = BY(REMEDY_MERGING);
            return false;
        }
    }
    adapter->alpha =
        json_as_number(json_required(json_get(config, "lora_alpha"), JSON_REAL), -DBL_MAX, 0);
    JSON_FOR_EACH (alpha, json_typed(json_get(config, "alpha_pattern"), JSON_OBJECT)) {
        json_required(alpha, JSON_REAL);
    }
    adapter->is_rank_stabilised = json_as_flag(json_get(config, "use_rslora"), false);
    adapter->is_decomposed = json_as_flag(json_get(config, "use_dora"), false);
    adapter->doubles_attention_output =
        doubles_attention_output(json_get(config, "peft_version").value);
    if (json_is_sound(config)) {
        read_initialisation(adapter, config);
    }
    if (json_is_sound(config)) {
        read_class(adapter, files, config);
    }
    return json_is_sound(config);
}

bool adapter_read(struct adapter *adapter, struct model_files *files, struct error *error)
{
    struct region *region = &files->region;
    const char *config_path;
    const char *path;
    if (model_files_ignore(files, ADAPTER_CONFIG_FILE)) {
        return true;
    }
    if (!model_files_find(files, ADAPTER_CONFIG_FILE, region, &config_path, error) ||
        !model_files_find(files, "adapter_model.safetensors", region, &path, error) ||
        (!path && !model_files_find(files, "adapter_model.bin", region, &path, error))) {
        return false;
    }
    if (!config_path || !path) {
        return !(config_path || path) ||
               FAIL(error, ERROR_INVALID_CHECKPOINT,
                    "the folder holds half of an adapter, which needs both " ADAPTER_CONFIG_FILE
                    " and adapter_model.safetensors or adapter_model.bin");
    }
    if (files->bare_name && strcmp(files->bare_name, last_component(path)) == 0) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "%s is only a part of an adapter: give the path of its folder",
                    files->bare_name);
    }
    int folder_length = (int)(last_component(config_path) - config_path);
    adapter->folder = region_format(region, error, "%s%.*s", folder_length ? "" : "./",
                                    folder_length, config_path);
    adapter->config = adapter->folder ? side_file_read_json(config_path, 0, error) : NULL;
    adapter->tensors_path = path;
    return adapter->config && read_config(adapter, files, error);
}

bool adapter_open(struct adapter *adapter, struct error *error)
{
    adapter->checkpoint = adapter->config ? checkpoint_open(adapter->tensors_path, error) : NULL;
    return adapter->checkpoint || !adapter->config;
}

void adapter_release(struct adapter *adapter)
{
    json_decref(adapter->config);
    checkpoint_destroy(adapter->checkpoint);
}

bool adapter_replaces_layers(const struct adapter *adapter)
{
    return json_array_size(json_object_get(adapter->config, "modules_to_save")) > 0;
}

void refuse_adapter(struct importer *importer, const char *kind_of_model)
{
    if (importer->files->adapter.checkpoint) {
        REFUSE(importer, ERROR_UNSUPPORTED_OPERATION,
               ADAPTER_CONFIG_FILE
               " lies beside %s, into which Brine merges no adapter. Merge it with peft's "
               "merge_and_unload() before saving the model. Once that is done, put "
               "{\"ignore\": [\"" ADAPTER_CONFIG_FILE "\"]} in brine.json",
               kind_of_model);
    }
}
