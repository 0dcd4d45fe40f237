#include "engine/import/settings/config_reader.h"

#include <inttypes.h>
#include <string.h>

static const struct named_activation {
    const char *name;
    struct activation activation;
} activations[] = {
    {"relu", {.kind = ACTIVATION_RELU}},
    {"relu6", {.kind = ACTIVATION_CLAMP, .alpha = 0, .beta = 6}},
    {"leaky_relu", {.kind = ACTIVATION_LEAKY_RELU, .alpha = 0.01F}},
    {"elu", {.kind = ACTIVATION_ELU, .alpha = 1, .beta = 1}},
    {"selu", {.kind = ACTIVATION_SELU}},
    {"gelu", {.kind = ACTIVATION_GELU}},
    {"gelu_python", {.kind = ACTIVATION_GELU}},
    {"gelu_new", {.kind = ACTIVATION_GELU_TANH}},
    {"gelu_fast", {.kind = ACTIVATION_GELU_TANH}},
    {"gelu_accurate", {.kind = ACTIVATION_GELU_TANH}},
    {"gelu_tanh", {.kind = ACTIVATION_GELU_TANH}},
    {"gelu_python_tanh", {.kind = ACTIVATION_GELU_TANH}},
    {"gelu_pytorch_tanh", {.kind = ACTIVATION_GELU_TANH}},
    {"quick_gelu", {.kind = ACTIVATION_SWISH, .alpha = 1.702F}},
    {"silu", {.kind = ACTIVATION_SWISH, .alpha = 1}},
    {"swish", {.kind = ACTIVATION_SWISH, .alpha = 1}},
    {"hardswish", {.kind = ACTIVATION_HARD_SWISH}},
    {"hard_swish", {.kind = ACTIVATION_HARD_SWISH}},
    {"mish", {.kind = ACTIVATION_MISH}},
    {"sigmoid", {.kind = ACTIVATION_SIGMOID}},
    {"tanh", {.kind = ACTIVATION_TANH}},
    {"linear", {.kind = ACTIVATION_NONE}},
};

static struct json_field root_of(struct importer *importer, const char *file_name,
                                 const json_t *root)
{
    return json_root((struct json_source){file_name, root, ERROR_INVALID_ARGUMENT,
                                          importer->builder.error, &importer->builder.failed});
}

struct json_field config_option(struct importer *importer, const char *key)
{
    struct json_field parent = root_of(importer, "config.json", importer->config);
    const char *dot = strchr(key, '.');
    if (dot) {
        parent = json_get(parent, name_of("%.*s", (int)(dot - key), key).text);
    }
    return json_get(parent, dot ? dot + 1 : key);
}

int64_t config_count(struct importer *importer, const char *key, int64_t fallback)
{
    return json_as_integer_in(config_option(importer, key), 1, INT32_MAX, fallback);
}

struct json_field setting_option(struct importer *importer, enum setting setting)
{
    importer->is_setting_used[setting] = true;
    return json_get(root_of(importer, "brine.json", importer->files->settings.root),
                    setting_key(setting));
}

struct json_field find_option(struct importer *importer, enum setting setting,
                              const char *config_key)
{
    return json_or(setting_option(importer, setting), config_option(importer, config_key));
}

struct activation option_activation(struct json_field option, struct activation fallback)
{
    const char *name = json_as_string(option, NULL);
    const struct named_activation *known = name ? FIND_NAMED(name, activations) : NULL;
    if (name && !known) {
        JSON_REFUSE(
            option, ERROR_UNSUPPORTED_OPERATION,
            "Brine does not have that activation; docs/reference/models.md lists those it has");
    }
    return known ? known->activation : fallback;
}

void check_config_size(struct importer *importer, const char *key, int64_t actual)
{
    struct json_field option = config_option(importer, key);
    if (json_as_integer(option, actual) != actual && !has_failed(importer)) {
        JSON_REFUSE(option, ERROR_INVALID_CHECKPOINT,
                    "the weights have %" PRId64 ". Use the config.json that was saved "
                    "with them",
                    actual);
        importer->builder.error->remedy = BY(REMEDY_NONE); /* the library refuses it too */
    }
}
