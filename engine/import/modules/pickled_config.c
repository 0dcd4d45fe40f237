#include "engine/import/modules/pickled_config.h"

#include "engine/core/text/patterns.h"
#include "engine/import/families/family.h"
#include "engine/json/json_memory.h"
#include "engine/json/json_reader.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* A configuration holds plain values, and lists and dicts of them. */
enum {
    MAX_CONFIG_DEPTH = 3,
    MAX_CONFIG_VALUES = 100000,
    MAX_CONFIG_TEXT_BYTES = 1024,
};

static const char package[] = "transformers.models.";

bool is_transformers_module(const struct object *module)
{
    return starts_with(object_class_name(module), package);
}

static json_t *convert(const struct object *object, int depth, size_t *budget);

static json_t *convert_container(const struct object *object, int depth, size_t *budget)
{
    json_t *result = object_is(object, OBJECT_DICT) ? json_object() : json_array();
    bool succeeded = result != NULL;
    for (size_t i = 0; succeeded && i < object->item_count; i++) {
        succeeded =
            json_array_append_new(result, convert(object->items[i], depth + 1, budget)) == 0;
    }
    for (size_t i = 0; succeeded && i < object->entry_count; i++) {
        const struct object_entry *entry = &object->entries[i];
        int64_t number = 0;
        struct name key =
            object_string(entry->key) ? name_of("%.100s", entry->key->text) : name_of("?");
        if (object_to_integer(entry->key, &number)) {
            key = name_of("%" PRId64, number);
        }
        json_t *value = convert(entry->value, depth + 1, budget);
        succeeded = json_object_set_new_nocheck(result, key.text, value) == 0;
    }
    if (!succeeded) {
        json_decref(result);
        return NULL;
    }
    return result;
}

/* What JSON cannot hold becomes an empty object, so a setting that needs it is refused. */
static json_t *convert(const struct object *object, int depth, size_t *budget)
{
    bool flag;
    double number;
    if ((*budget)-- == 0) {
        return NULL;
    }
    if (object_is(object, OBJECT_NONE)) {
        return json_null();
    }
    if (object_to_bool(object, &flag)) {
        return json_boolean(flag);
    }
    if (object_to_number(object, &number) && isfinite(number)) {
        return json_real(number);
    }
    if (object_is(object, OBJECT_STRING) && object->text_bytes <= MAX_CONFIG_TEXT_BYTES) {
        return json_string(object->text);
    }
    if (object_attributes(object) && is_transformers_module(object)) {
        object = object_attributes(object); /* a configuration within another, as CLIP's are */
    }
    bool is_container = object_is(object, OBJECT_DICT) || object_is(object, OBJECT_SEQUENCE);
    return is_container && depth < MAX_CONFIG_DEPTH ? convert_container(object, depth, budget)
                                                    : json_object();
}

/* The classes of model_type "xlm-roberta" are in transformers.models.xlm_roberta. */
static struct name model_type_of(const char *class_name)
{
    const char *folder = class_name + strlen(package);
    struct name type = name_of("%.*s", (int)strcspn(folder, "."), folder);
    for (char *underscore; !family_find_type(type.text) && (underscore = strchr(type.text, '_'));) {
        *underscore = '-';
    }
    return type;
}

/* Gemma 3's text model shares a folder with another type. If it looks both ways, its config holds
 * the window's reach, and config.json its whole width. */
static bool restate_gemma3(json_t *config)
{
    int64_t reach = 0;
    bool is_halved = json_is_true(json_object_get(config, "use_bidirectional_attention")) &&
                     json_read_integer(json_object_get(config, "sliding_window"), &reach);
    return !json_object_set_new(config, "model_type", json_string("gemma3_text")) &&
           !(is_halved &&
             json_object_set_new(config, "sliding_window", json_integer(2 * (reach - 1))));
}

json_t *pickled_config_read(const struct object *module, struct error *error)
{
    const char *class_name = object_class_name(module);
    const struct object *attributes = object_attributes(object_get(module, "config"));
    size_t budget = MAX_CONFIG_VALUES;
    json_watch_memory();
    json_t *config = attributes ? convert(attributes, 0, &budget) : NULL;
    bool is_read =
        config &&
        !json_object_set_new(config, "model_type", json_string(model_type_of(class_name).text)) &&
        !json_object_set_new(config, "architectures",
                             json_pack("[s]", strrchr(class_name, '.') + 1)) &&
        (!ends_with(object_class_name(object_get(module, "config")), ".Gemma3TextConfig") ||
         restate_gemma3(config));
    if (JSON_HAD_MEMORY(error) &&
        (is_read || FAIL(error, ERROR_INVALID_CHECKPOINT,
                         "cannot read the config of the pickled %.200s: save the model with "
                         "save_pretrained()",
                         class_name))) {
        return config;
    }
    json_decref(config);
    return NULL;
}
