#include "api/v1/body_form.h"

#include "engine/core/text/patterns.h"
#include "engine/json/json_scanner.h"

enum {
    MAX_STRING_LISTS = 2 /* around a string: the batch, and a pair of texts */
};

enum body_form body_form_of(struct span body, const char *const *keys)
{
    struct json_scanner scanner = json_scan_start(body);
    if (!json_scan_take(&scanner, '{') || !json_scan_member(&scanner, keys)) {
        return BODY_OTHER;
    }
    struct json_scanner tensor = scanner;
    if (json_scan_take(&tensor, '[') && json_scan_take(&tensor, '{') &&
        json_scan_member(&tensor, STRINGS("datatype"))) {
        return BODY_OPEN_INFERENCE;
    }
    for (size_t list_count = 0; list_count <= MAX_STRING_LISTS;) {
        if (json_scan_take(&scanner, '[')) {
            list_count++;
        } else if (json_scan_take(&scanner, '{')) {
            json_scan_token(&scanner);
            json_scan_take(&scanner, ':');
        } else {
            return json_scan_next(&scanner) == '"' ? BODY_STRINGS : BODY_NUMBERS;
        }
    }
    return BODY_NUMBERS;
}
