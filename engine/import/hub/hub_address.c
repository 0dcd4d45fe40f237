#include "engine/import/hub/hub_address.h"

#include "engine/core/text/patterns.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

#define SCHEME "hf://"

enum {
    MAX_NAME_BYTES = 96,
    MAX_PATH_BYTES = 1024,
};

bool is_hub_address(const char *text)
{
    return starts_with(text, SCHEME);
}

bool is_safe_path(const char *path)
{
    for (const char *at = path; *at; at++) {
        if (iscntrl((unsigned char)*at) || *at == '\\') {
            return false;
        }
    }
    for (const char *part = path;;) {
        size_t length = strcspn(part, "/");
        if (length > NAME_MAX || (length <= 2 && strspn(part, ".") >= length)) {
            return false;
        }
        if (!part[length]) {
            return strlen(path) <= MAX_PATH_BYTES;
        }
        part += length + 1;
    }
}

bool is_hash(const char *text, size_t digit_count)
{
    return text && strlen(text) == digit_count && strspn(text, "0123456789abcdef") == digit_count;
}

/* These are the hub's rules for the name of an owner or a model. */
static bool is_name(const char *name, size_t length)
{
    bool is_sound = length > 0 && length <= MAX_NAME_BYTES;
    for (size_t i = 0; is_sound && i < length; i++) {
        bool is_inner = i > 0 && i + 1 < length && name[i - 1] != name[i];
        is_sound = isalnum((unsigned char)name[i]) || name[i] == '_' ||
                   (is_inner && (name[i] == '-' || name[i] == '.'));
    }
    return is_sound;
}

bool hub_address_parse(const char *text, struct hub_address *address, struct region *region,
                       struct error *error)
{
    char *id = region_format(region, error, "%s", text + strlen(SCHEME));
    if (!id) {
        return false;
    }
    if (ends_with(id, "/")) {
        id[strlen(id) - 1] = '\0';
    }
    char *mark = strchr(id, '@');
    if (mark) {
        *mark = '\0';
    }
    const char *slash = strchr(id, '/');
    *address = (struct hub_address){id, slash ? slash + 1 : id, mark ? mark + 1 : "main"};
    if ((slash && !is_name(id, (size_t)(slash - id))) ||
        !is_name(address->name, strlen(address->name)) || !is_safe_path(address->revision)) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "'%.300s' is not of the form hf://ORG/NAME or hf://ORG/NAME@REVISION", text);
    }
    return true;
}
