#include "engine/import/files/side_file.h"

#include "engine/checkpoint/io/byte_range.h"
#include "engine/core/allocate.h"
#include "engine/core/text/utf8.h"
#include "engine/import/files/folder.h"
#include "engine/json/json_parser.h"

#include <stdlib.h>
#include <sys/param.h>

/* Gemma's tokenizer.json, with 262,144 tokens, takes 33 MiB. */
enum {
    MAX_SIDE_FILE_BYTES = 64 * 1024 * 1024
};

static bool read_bytes(const struct byte_range *file, struct region *region, struct span *bytes,
                       struct error *error)
{
    if (file->size_bytes > MAX_SIDE_FILE_BYTES) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "it is larger than %s",
                    size_text(MAX_SIDE_FILE_BYTES).text);
    }
    size_t size_bytes = (size_t)file->size_bytes;
    char *data = REGION_NEW(region, char, size_bytes + 1, error);
    *bytes = span_at(data, size_bytes);
    return data && byte_range_read(file, 0, data, size_bytes, error);
}

bool side_file_read_bytes(const char *path, struct region *region, struct span *bytes,
                          struct error *error)
{
    struct byte_range file;
    bool is_read = byte_range_open(path, &file, error);
    if (is_read) {
        is_read = read_bytes(&file, region, bytes, error);
        byte_range_close(&file);
    }
    if (!is_read) {
        error_add_context(error, "%s", last_component(path));
    }
    return is_read;
}

char *side_file_read_text(const char *path, struct region *region, struct error *error)
{
    struct span text;
    if (!side_file_read_bytes(path, region, &text, error)) {
        return NULL;
    }
    if (strlen(text.bytes) != text.size_bytes || utf8_valid_bytes(text) != text.size_bytes) {
        RAISE(error, ERROR_INVALID_ARGUMENT, "%s: it is not UTF-8 text: save it as UTF-8",
              last_component(path));
        return NULL;
    }
    return (char *)utf8_without_bom(text).bytes;
}

static json_t *read_json(const char *path, json_type type, size_t jansson_flags,
                         struct error *error)
{
    struct json_parse_options options = {
        .subject = last_component(path),
        .code = ERROR_INVALID_ARGUMENT,
        .jansson_flags = jansson_flags | JSON_DECODE_INT_AS_REAL,
        .dialect = JSON_PYTHON_WORDS_AS_OBJECTS,
    };
    struct region region = {0};
    const char *text = side_file_read_text(path, &region, error);
    json_t *root = text ? json_parse(span_of(text), &options, error) : NULL;
    region_release(&region);
    if (root && json_typeof(root) != type) {
        RAISE(error, ERROR_INVALID_ARGUMENT, "%s must hold a JSON %s", options.subject,
              type == JSON_OBJECT ? "object" : "list");
        json_decref(root);
        return NULL;
    }
    return root;
}

json_t *side_file_read_json(const char *path, size_t jansson_flags, struct error *error)
{
    return read_json(path, JSON_OBJECT, jansson_flags, error);
}

json_t *side_file_read_json_list(const char *path, struct error *error)
{
    return read_json(path, JSON_ARRAY, 0, error);
}

bool side_file_mentions(const char *path, const char *const *words)
{
    char head[16 * 1024];
    struct byte_range file;
    struct error ignored;
    if (!is_file(path) || !byte_range_open(path, &file, &ignored)) {
        return false;
    }
    size_t size_bytes = (size_t)MIN(file.size_bytes, sizeof head);
    bool is_read = byte_range_read(&file, 0, head, size_bytes, &ignored);
    byte_range_close(&file);
    for (; is_read && *words; words++) {
        if (span_contains(span_at(head, size_bytes), span_of(*words))) {
            return true;
        }
    }
    return false;
}

bool is_later_version(const json_t *version, long major, long minor)
{
    char *rest;
    long stated_major = strtol(json_span(version).bytes, &rest, 10);
    return stated_major > major ||
           (stated_major == major && *rest == '.' && strtol(rest + 1, NULL, 10) > minor);
}
