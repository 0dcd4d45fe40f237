#include "api/admin/repository_json.h"

#include "api/tensor_json/request_json.h"
#include "api/wire/json_value.h"
#include "engine/core/allocate.h"
#include "engine/core/text/patterns.h"

#include <string.h>

#define NAMES_ONLY "a model is loaded by name, from the files in the repository"

static const char *const state_names[] = {
    [MODEL_UNAVAILABLE] = "UNAVAILABLE",
    [MODEL_LOADING] = "LOADING",
    [MODEL_READY] = "READY",
    [MODEL_UNLOADING] = "UNLOADING",
};

/* Sets `root` to NULL for an empty body. Release it after a failure too. */
static bool parse_body(const struct byte_builder *body, json_t **root, struct error *error)
{
    *root = NULL;
    if (body->length == 0) {
        return true;
    }
    if (body->length > REQUEST_JSON_MAX_BYTES) {
        return FAIL(error, ERROR_TOO_LARGE, "the body is over %s: " NAMES_ONLY ", never uploaded",
                    size_text(REQUEST_JSON_MAX_BYTES).text);
    }
    struct request_json json;
    if (!request_json_parse(&json, byte_builder_span(body), false, error)) {
        return false;
    }
    *root = json.root;
    return json_is_object(*root) ||
           FAIL(error, ERROR_INVALID_ARGUMENT, "the body must be a JSON object, or empty");
}

bool repository_json_read_index_request(const struct byte_builder *body, bool *wants_ready_only,
                                        struct error *error)
{
    json_t *root;
    bool is_parsed = parse_body(body, &root, error);
    struct json_field request = JSON_REQUEST(root, error);
    *wants_ready_only = json_as_flag(json_get(request, "ready"), false);
    json_decref(root);
    return is_parsed && json_is_sound(request);
}

bool repository_check_parameter(const char *key, struct error *error)
{
    return (strcmp(key, "config") != 0 && !starts_with(key, "file:")) ||
           FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                "the parameter '%.100s' is not supported: " NAMES_ONLY, key);
}

bool repository_json_check_change(const struct byte_builder *body, struct error *error)
{
    json_t *root;
    bool is_parsed = parse_body(body, &root, error);
    struct json_field request = JSON_REQUEST(root, error);
    JSON_FOR_EACH (member, json_typed(json_get(request, "parameters"), JSON_OBJECT)) {
        is_parsed = is_parsed && (!member.value || repository_check_parameter(member.key, error));
    }
    json_decref(root);
    return is_parsed && json_is_sound(request);
}

static json_t *describe_row(const struct index_row *row)
{
    json_t *object = json_pack("{s:o, s:s, s:o}", "name", json_from_text(row->name), "state",
                               state_names[row->state], "reason", json_from_text(row->reason));
    return row->version ? json_with_member(object, "version", json_string(row->version)) : object;
}

json_t *repository_json_of_index(const struct model_index *index, bool wants_ready_only)
{
    json_t *array = json_array();
    for (size_t i = 0; i < index->count; i++) {
        if (!wants_ready_only || index->rows[i].state == MODEL_READY) {
            array = json_appended(array, describe_row(&index->rows[i]));
        }
    }
    return array;
}
