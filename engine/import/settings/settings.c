#include "engine/import/settings/settings.h"

#include "engine/checkpoint/io/byte_range.h"
#include "engine/checkpoint/named.h"
#include "engine/core/allocate.h"
#include "engine/import/files/side_file.h"
#include "engine/model/model_definition.h"

#include <math.h>

static bool is_text(const json_t *value)
{
    return json_is_string(value);
}

static bool is_flag(const json_t *value)
{
    return json_is_boolean(value);
}

static bool is_positive_number(const json_t *value)
{
    return json_number_value(value) > 0;
}

static bool is_count(const json_t *value)
{
    int64_t count;
    return json_read_integer(value, &count) && count > 0;
}

static bool is_shape(const json_t *value)
{
    size_t rank = json_array_size(value);
    for (size_t axis = 0; axis < rank; axis++) {
        const json_t *size = json_array_get(value, axis);
        if (!is_count(size) && json_number_value(size) != FREE_DIMENSION) {
            return false;
        }
    }
    return rank > 0 && rank <= MAX_RANK;
}

static bool is_name_list(const json_t *value)
{
    size_t count = json_array_size(value);
    if (count == 0 || count > MAX_MODEL_OUTPUTS) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        const json_t *name = json_array_get(value, i);
        if (json_string_length(name) == 0) {
            return false;
        }
        for (size_t earlier = 0; earlier < i; earlier++) {
            if (json_equal(name, json_array_get(value, earlier))) {
                return false;
            }
        }
    }
    return true;
}

static bool is_filled_list(const json_t *value)
{
    return json_array_size(value) > 0;
}

static bool is_text_list(const json_t *value)
{
    for (size_t i = 0; i < json_array_size(value); i++) {
        if (!is_text(json_array_get(value, i))) {
            return false;
        }
    }
    return is_filled_list(value);
}

static bool is_batching(const json_t *value)
{
    return json_is_false(value) || json_is_object(value);
}

static bool is_delay(const json_t *value)
{
    double delay_us = json_number_value(value);
    return json_is_number(value) && delay_us == floor(delay_us) && delay_us >= 0 &&
           delay_us <= (double)MAX_QUEUE_DELAY_US;
}

static bool is_recipe(const json_t *value)
{
    return json_is_object(value) || json_is_text(value, "imagenet");
}

static bool is_image_size(const json_t *value)
{
    return is_count(value) || (json_array_size(value) == 2 && is_count(json_array_get(value, 0)) &&
                               is_count(json_array_get(value, 1)));
}

static bool is_resize(const json_t *value)
{
    return is_image_size(value) || json_is_false(value);
}

static bool is_per_channel(const json_t *value)
{
    for (size_t i = 0; i < json_array_size(value); i++) {
        if (!json_is_number(json_array_get(value, i))) {
            return false;
        }
    }
    return json_is_number(value) || json_array_size(value) > 0;
}

/* A larger number may have been rounded as it was read. */
static bool is_version(const json_t *value)
{
    double number = json_number_value(value);
    return json_is_string(value) || (number >= 1 && number < 0x1p53 && number == floor(number));
}

static bool is_traffic(const json_t *value)
{
    const char *version;
    json_t *percent;
    json_object_foreach((json_t *)value, version, percent)
    {
        if (!json_is_number(percent) || json_number_value(percent) < 0) {
            return false;
        }
    }
    return json_object_size(value) > 0;
}

struct rule {
    const char *key;
    bool (*is_valid)(const json_t *value);
    const char *expected;
};

static const struct rule rules[SETTING_COUNT] = {
    [SETTING_ARCHITECTURE] = {"architecture", is_text, "a string"},
    [SETTING_WEIGHTS] = {"weights", is_text, "a string"},
    [SETTING_BASE] = {"base", is_text, "a path, or a model's name on the hub"},
    [SETTING_INPUT_SHAPE] = {"input_shape", is_shape,
                             "a list of sizes, with -1 for a free one, such as [-1, 3, 224, 224]"},
    [SETTING_INPUT_NAMES] = {"input_names", is_name_list, "a list of different names"},
    [SETTING_OUTPUT_NAMES] = {"output_names", is_name_list, "a list of different names"},
    [SETTING_HEAD] = {"head", is_text_list,
                      "a list of layers, such as [\"Linear\", \"ReLU\", \"Dropout\", \"Linear\"]"},
    [SETTING_HEAD_COUNT] = {"num_attention_heads", is_count, "a positive whole number"},
    [SETTING_ACTIVATION] = {"hidden_act", is_text, "a string"},
    [SETTING_EPSILON] = {"layer_norm_eps", is_positive_number, "a positive number"},
    [SETTING_BATCH_NORM_EPSILON] = {"batch_norm_eps", is_positive_number, "a positive number"},
    [SETTING_STRIDES_FIRST_CONVOLUTION] = {"downsample_in_bottleneck", is_flag, "true or false"},
    [SETTING_STEM_STRIDE] = {"stem_stride", is_count, "a positive whole number"},
    [SETTING_STEM_MAX_POOL] = {"stem_max_pool", is_flag, "true or false"},
    [SETTING_BATCHING] = {"batching", is_batching,
                          "false, or an object such as {\"max_batch_size\": 8}"},
    [SETTING_PREPROCESSING] = {"preprocessing", is_recipe,
                               "an object such as {\"size\": [28, 28], \"mean\": 0, \"std\": 1}, "
                               "or \"imagenet\""},
    [SETTING_COLUMNS] = {"columns", is_filled_list, "a list such as [\"age\", \"income\"]"},
    [SETTING_IGNORE] = {"ignore", is_name_list, "a list of different file names"},
    [SETTING_DEFAULT_VERSION] = {"default_version", is_version, "a version folder's number"},
    [SETTING_TRAFFIC] = {"traffic", is_traffic,
                         "a percentage for each version, such as {\"2\": 90, \"3\": 10}"},
};

static const struct rule batching_rules[] = {
    {"max_batch_size", is_count, "a positive whole number"},
    {"max_batch_tokens", is_count, "a positive whole number"},
    {"max_queue_delay_us", is_delay, "a whole number of microseconds, under an hour"},
    {"rows_are_independent", is_flag, "true or false"},
};

static const struct rule preprocessing_rules[] = {
    {"size", is_resize, "the short side in pixels, [height, width], or false"},
    {"crop", is_image_size, "a side in pixels, or [height, width]"},
    {"interpolation", is_text, "a string"},
    {"mean", is_per_channel, "a number, or one for each channel"},
    {"std", is_per_channel, "a number, or one for each channel"},
};

const char *setting_key(enum setting setting)
{
    return rules[setting].key;
}

static void check_members(const struct rule *table, size_t rule_count, struct json_field object)
{
    JSON_FOR_EACH (member, object) {
        const struct rule *rule = find_named(member.key, table, rule_count, sizeof *table);
        if (rule) {
            member.value = member.is_null ? json_null() : member.value; /* no rule takes a null */
            json_expect(member, rule->is_valid(member.value), "%s", rule->expected);
            continue;
        }
        JSON_FAIL(object, ERROR_INVALID_ARGUMENT, "unknown key \"%.100s\". The keys are",
                  member.key);
        for (size_t i = 0; i < rule_count; i++) {
            error_append(object.source.error, "%s %s", i ? "," : ":", table[i].key);
        }
    }
}

static bool check_settings(struct json_field root)
{
    check_members(rules, SETTING_COUNT, root);
    check_members(batching_rules, COUNT_OF(batching_rules),
                  json_get(root, setting_key(SETTING_BATCHING)));
    struct json_field recipe = json_get(root, setting_key(SETTING_PREPROCESSING));
    check_members(preprocessing_rules, COUNT_OF(preprocessing_rules), recipe);
    /* Neither ImageNet's statistics nor none at all would be a safe default. */
    if (json_is_object(recipe.value) &&
        !(json_get(recipe, "size").value && json_get(recipe, "mean").value &&
          json_get(recipe, "std").value)) {
        JSON_FAIL(
            recipe, ERROR_INVALID_ARGUMENT,
            "it needs \"size\", \"mean\" and \"std\". A mean of 0 and a std of 1 leave values "
            "from 0 to 1");
    }
    return json_is_sound(root);
}

bool settings_read(struct settings *settings, const char *path, struct error *error)
{
    *settings = (struct settings){.root = side_file_read_json(path, JSON_REJECT_DUPLICATES, error)};
    if (!settings->root) {
        return false;
    }
    if (!check_settings(
            JSON_ROOT(last_component(path), settings->root, ERROR_INVALID_ARGUMENT, error))) {
        settings_release(settings);
        return false;
    }
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        settings->values[setting] = json_object_get(settings->root, setting_key(setting));
    }
    return true;
}

void settings_release(struct settings *settings)
{
    json_decref(settings->root);
    *settings = (struct settings){0};
}
