#include "api/tasks/text_json.h"

#include "engine/core/allocate.h"
#include "engine/core/text/utf8.h"
#include "engine/json/json_parser.h"
#include "engine/json/json_scanner.h"

#include <inttypes.h>
#include <string.h>

enum {
    MAX_VALUE_COUNT = 300 * 1000, /* OpenAI's limit on a request's tokens */
    MAX_CONTAINER_COUNT = 2 * MAX_TEXT_COUNT,
};

bool text_check_size(size_t size_bytes, struct error *error)
{
    return size_bytes <= MAX_TEXT_BYTES ||
           FAIL(error, ERROR_TOO_LARGE, "the request has over %s of text",
                size_text(MAX_TEXT_BYTES).text);
}

json_t *text_json_parse(struct span body, struct error *error)
{
    return text_json_parse_without(body, NULL, 0, error);
}

json_t *text_json_parse_without(struct span body, const struct span *omitted, size_t omitted_count,
                                struct error *error)
{
    const struct json_parse_options options = {
        .jansson_flags =
            JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL | JSON_DECODE_ANY,
        .omitted = omitted,
        .omitted_count = omitted_count,
    };
    size_t parsed_bytes = utf8_without_bom(body).size_bytes;
    for (size_t i = 0; i < omitted_count; i++) {
        parsed_bytes -= omitted[i].size_bytes;
    }
    if (!text_check_size(parsed_bytes, error)) {
        return NULL;
    }
    struct json_size size = json_measure(body);
    if (size.comma_count > MAX_VALUE_COUNT || size.container_count > MAX_CONTAINER_COUNT) {
        RAISE(error, ERROR_TOO_LARGE, "the JSON has over %d values, or over %d lists and objects",
              MAX_VALUE_COUNT, MAX_CONTAINER_COUNT);
        return NULL;
    }
    return json_parse(body, &options, error);
}

bool text_json_check_count(const json_t *list, const char *key, struct error *error)
{
    size_t count = json_array_size(list);
    if (count > MAX_TEXT_COUNT) {
        return FAIL(error, ERROR_TOO_LARGE, "'%s' has %zu items, and a request takes %d at most",
                    key, count, MAX_TEXT_COUNT);
    }
    return count > 0 || FAIL(error, ERROR_INVALID_ARGUMENT, "'%s' is an empty list", key);
}

bool text_json_check_whole(const struct prediction *prediction, const char *preface,
                           struct error *error)
{
    return prediction->truncated_count == 0 ||
           FAIL(error, ERROR_TOO_LARGE, "%sit has over %" PRId64 " tokens, and 'truncate' is false",
                preface, prediction->prep->text.max_token_count);
}

bool text_json_add(struct prediction *prediction, const json_t *query, const json_t *text,
                   bool may_truncate, struct error *error)
{
    if (!json_is_string(text)) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "expected a string");
    }
    struct span own = json_span(text);
    if (!prediction_add_text(prediction, query ? json_span(query) : own, query ? &own : NULL,
                             error)) {
        return false;
    }
    return may_truncate || text_json_check_whole(prediction, query ? "with the query " : "", error);
}

bool text_json_add_all(struct prediction *prediction, const json_t *query, const json_t *texts,
                       const char *noun, bool may_truncate, struct error *error)
{
    bool is_list = json_is_array(texts);
    for (size_t i = 0; i < (is_list ? json_array_size(texts) : 1); i++) {
        const json_t *text = is_list ? json_array_get(texts, i) : texts;
        if (!text_json_add(prediction, query, text, may_truncate, error)) {
            error_add_context(error, "%s %zu", noun, i);
            return false;
        }
    }
    return true;
}

bool text_json_read_model(const json_t *root, const char **name, struct error *error)
{
    if (!json_is_object(root)) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "the body must be a JSON object");
    }
    struct json_field model = json_typed(json_get(JSON_REQUEST(root, error), "model"), JSON_STRING);
    struct span text = json_span(model.value);
    *name = text.size_bytes > 0 ? text.bytes : NULL;
    return json_is_sound(model) &&
           (strlen(text.bytes) == text.size_bytes ||
            FAIL(error, ERROR_NOT_FOUND, "no model has a zero byte in its name"));
}

enum text_cut text_json_read_cut(struct json_field options, enum text_cut usual)
{
    struct json_field field = json_get(options, "truncation_direction");
    const char *direction = json_as_string(field, NULL);
    if (!direction) {
        return usual;
    }
    bool is_left = strcasecmp(direction, "left") == 0;
    json_expect(field, is_left || strcasecmp(direction, "right") == 0, "Left or Right");
    return is_left ? CUT_START : CUT_END;
}

bool text_json_choose_prompt(struct prediction *prediction, const json_t *options,
                             struct error *error)
{
    struct json_field prompt = json_get(JSON_REQUEST(options, error), "prompt_name");
    const char *name = json_as_string(prompt, NULL);
    if (name && strlen(name) != json_string_length(prompt.value)) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "'prompt_name' holds a zero byte");
    }
    return json_is_sound(prompt) &&
           text_inputs_find_prompt(&prediction->prep->text, name, &prediction->prompt, error);
}
