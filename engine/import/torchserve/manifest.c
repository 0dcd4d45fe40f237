#include "engine/import/torchserve/manifest.h"

#include "engine/checkpoint/file_formats.h"
#include "engine/import/files/side_file.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

enum {
    MAX_VERSION_BYTES = 20
};

static bool read_text(const json_t *model, const char *key, const char **text,
                      struct region *region, struct error *error)
{
    const json_t *value = json_member(model, key);
    if (value && !json_is_string(value)) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "MANIFEST.json: %s must be a string", key);
    }
    return json_string_length(value) == 0 ||
           (*text = region_format(region, error, "%s", json_string_value(value)));
}

static bool read_file_name(const json_t *model, const char *key, const char **name,
                           struct region *region, struct error *error)
{
    return read_text(model, key, name, region, error) &&
           (!*name || !strchr(*name, '/') ||
            FAIL(error, ERROR_INVALID_ARGUMENT,
                 "MANIFEST.json: %s must name a file at the top of the archive, not a path", key));
}

bool manifest_check_name(const char *subject, const char *name, size_t most_bytes,
                         struct error *error)
{
    bool is_fit = isalnum((unsigned char)name[0]) && strlen(name) <= most_bytes;
    for (; is_fit && *name; name++) {
        is_fit = isalnum((unsigned char)*name) || strchr("_-.", *name);
    }
    return is_fit || FAIL(error, ERROR_INVALID_ARGUMENT,
                          "%s must be at most %zu letters, digits, '_', '-' and '.', "
                          "and begin with a letter or a digit",
                          subject, most_bytes);
}

static bool read_word(const json_t *model, const char *key, size_t most_bytes, const char **word,
                      struct region *region, struct error *error)
{
    if (!read_text(model, key, word, region, error)) {
        return false;
    }
    if (*word && !manifest_check_name(key, *word, most_bytes, error)) {
        error_add_context(error, "MANIFEST.json");
        return false;
    }
    return true;
}

bool manifest_read(struct manifest *manifest, const char *path, struct region *region,
                   struct error *error)
{
    *manifest = (struct manifest){0};
    json_t *root = side_file_read_json(path, 0, error);
    const json_t *model = json_object_get(root, "model");
    bool is_read =
        root &&
        (json_is_object(model) ||
         FAIL(error, ERROR_INVALID_ARGUMENT, "MANIFEST.json has no object named \"model\"")) &&
        read_word(model, "modelName", NAME_MAX, &manifest->name, region, error) &&
        read_word(model, "modelVersion", MAX_VERSION_BYTES, &manifest->version, region, error) &&
        read_text(model, "handler", &manifest->handler, region, error) &&
        read_file_name(model, "serializedFile", &manifest->weights_file, region, error) &&
        read_file_name(model, "modelFile", &manifest->class_file, region, error) &&
        read_file_name(model, "configFile", &manifest->config_file, region, error);
    json_decref(root);
    return is_read;
}

bool is_torchserve_archive(const char *path)
{
    const struct file_format *format = file_format_by_name(last_component(path), NULL);
    struct byte_range file;
    struct error raised_again_by_loading;
    char head[4];
    if (!format || !format->is_packaging ||
        !byte_range_open(path, &file, &raised_again_by_loading)) {
        return false;
    }
    bool is_zip = byte_range_read(&file, 0, head, sizeof head, &raised_again_by_loading) &&
                  memcmp(head, "PK\3\4", sizeof head) == 0;
    byte_range_close(&file);
    return is_zip;
}
