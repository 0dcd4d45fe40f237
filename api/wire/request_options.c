#include "api/wire/request_options.h"

#include "api/wire/number_text.h"
#include "engine/core/allocate.h"
#include "engine/core/text/utf8.h"
#include "engine/json/json_memory.h"

#include <stdio.h>
#include <string.h>

enum {
    MAX_KEY_BYTES = 255
};

bool request_options_add(json_t **options, const char *key, json_t *value, struct error *error)
{
    if (json_is_null(value)) {
        return true;
    }
    if (json_object_get(*options, key)) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "'%.100s' is given twice", key);
    }
    *options = *options ? *options : json_object();
    return JSON_CHECK(json_object_set_nocheck(*options, key, value) == 0, error);
}

/* A form or a query has no lists, so clients repeat the key. */
static bool add_to_list(json_t *options, const char *key, json_t *string, struct error *error)
{
    json_t *earlier = json_object_get(options, key);
    return JSON_CHECK(
        string && (json_is_array(earlier)
                       ? json_array_append(earlier, string)
                       : json_object_set_new_nocheck(
                             options, key,
                             json_appended(json_appended(json_array(), json_incref(earlier)),
                                           json_incref(string)))) == 0,
        error);
}

bool request_options_add_text(json_t **options, struct span key, struct span value,
                              struct error *error)
{
    /* Cutting a key is harmless, as no known one is this long. */
    char key_text[MAX_KEY_BYTES + 1];
    snprintf(key_text, sizeof key_text, "%.*s", (int)span_first(key, MAX_KEY_BYTES).size_bytes,
             key.bytes);
    if (utf8_valid_bytes(value) < value.size_bytes) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "the option '%.100s' is not UTF-8 text",
                    key_text);
    }
    json_t *string = json_stringn_nocheck(value.bytes, value.size_bytes);
    bool is_added = strcmp(key_text, "candidate_labels") == 0 && json_object_get(*options, key_text)
                        ? add_to_list(*options, key_text, string, error)
                        : request_options_add(options, key_text, string, error);
    json_decref(string);
    return is_added;
}

bool request_options_check(const json_t *options, const char *const *known, const char *place,
                           struct error *error)
{
    const char *key = json_unlisted_key(options, known);
    if (!key) {
        return true;
    }
    RAISE(error, ERROR_INVALID_ARGUMENT, "%s has '%.100s', which this route lacks. It takes%s",
          place, key, known[0] ? ":" : " nothing there");
    for (size_t i = 0; known[i]; i++) {
        error_append(error, "%s %s", i > 0 ? "," : "", known[i]);
    }
    return false;
}

static bool read_whole_number(const json_t *value, uint64_t *number)
{
    int64_t integer;
    if (json_read_integer(value, &integer)) {
        *number = (uint64_t)integer;
        return integer >= 0;
    }
    struct span digits = json_span(value);
    return number_read_unsigned(digits.bytes, span_end(digits), number) == span_end(digits);
}

size_t request_options_as_count(struct json_field option, size_t fallback)
{
    uint64_t count = 0;
    bool is_count = read_whole_number(option.value, &count) && count > 0;
    return json_expect(option, is_count, "a whole number from 1 up") ? count : fallback;
}

size_t request_options_as_size(struct json_field option, size_t fallback)
{
    uint64_t size = 0;
    return json_expect(option, read_whole_number(option.value, &size), "a whole number from 0 up")
               ? size
               : fallback;
}

double request_options_as_fraction(struct json_field option, double fallback)
{
    struct span text = json_span(option.value);
    double number = json_number_value(option.value);
    bool is_number = json_is_number(option.value) ||
                     number_read_double(text.bytes, span_end(text), &number) == span_end(text);
    return json_expect(option, is_number && number >= 0 && number <= 1, "a number from 0 to 1")
               ? number
               : fallback;
}

bool request_options_as_flag(struct json_field option, bool fallback)
{
    /* Python's clients write a form's True with a capital. */
    static const char *const words[] = {"false", "true", "False", "True", "0", "1"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (json_is_text(option.value, words[i])) {
            return i % 2;
        }
    }
    return json_as_flag(option, fallback);
}
