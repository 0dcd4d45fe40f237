#include "server/config/peers/java_properties.h"

#include "engine/core/text/utf8.h"

#include <stdlib.h>

#define BLANKS " \t\f"
#define LINE_ENDS "\r\n"

/* A backslash at the end of a line joins it to the next, without that one's indent. */
static const char *skip_joins(const char *text)
{
    while (text[0] == '\\' && (!text[1] || strchr(LINE_ENDS, text[1]))) {
        text += 1 + (text[1] != '\0') + (text[1] == '\r' && text[2] == '\n');
        text += strspn(text, BLANKS);
    }
    return text;
}

static const char *skip_blanks(const char *text)
{
    return skip_joins(text + strspn(text, BLANKS));
}

/* `text` follows the backslash. Returns what follows the escape, or NULL if it is malformed. */
static const char *unescape(const char *text, char **end)
{
    static const char letters[] = "tnrf";
    if (*text != 'u') {
        const char *letter = strchr(letters, *text);
        *(*end)++ = *(letter ? &"\t\n\r\f"[letter - letters] : text);
        return text + 1;
    }
    char digits[5] = "";
    if (strspn(++text, "0123456789abcdefABCDEF") < sizeof digits - 1) {
        return NULL;
    }
    memcpy(digits, text, sizeof digits - 1);
    int32_t code = (int32_t)strtol(digits, NULL, 16);
    size_t size_bytes = code > 0 ? utf8_encode(code, *end) : 0;
    *end += size_bytes;
    return size_bytes > 0 ? text + sizeof digits - 1 : NULL;
}

/* Copies up to the first of `stops` that is not escaped, and adds a zero byte. */
static const char *copy_word(const char *text, const char *stops, char **end)
{
    while (text && !strchr(stops, *(text = skip_joins(text)))) {
        if (*text == '\\') {
            text = unescape(text + 1, end);
        } else {
            *(*end)++ = *text++;
        }
    }
    *(*end)++ = '\0';
    return text;
}

static struct property *find(const struct properties *properties, const char *key)
{
    for (size_t i = 0; i < properties->count; i++) {
        if (strcmp(properties->items[i].key, key) == 0) {
            return &properties->items[i];
        }
    }
    return NULL;
}

static bool set(struct properties *properties, struct property property, struct region *region,
                struct error *error)
{
    struct property *place = find(properties, property.key);
    if (!place && !REGION_GROW(region, properties->items, properties->count, error)) {
        return false;
    }
    *(place ? place : &properties->items[properties->count++]) = property;
    return true;
}

bool properties_parse(struct properties *properties, const char *text, struct region *region,
                      struct error *error)
{
    /* A line of one letter gains two zero bytes. */
    char *end = REGION_NEW(region, char, 3 * strlen(text) + 1, error);
    bool ok = end != NULL;
    while (ok && *(text += strspn(text, BLANKS LINE_ENDS))) {
        if (*text == '#' || *text == '!') {
            text += strcspn(text, LINE_ENDS);
            continue;
        }
        struct property property = {.key = end};
        text = copy_word(text, "=:" BLANKS LINE_ENDS, &end);
        if (text) {
            text = skip_blanks(text);
            property.value = end;
            text = copy_word(skip_blanks(text + (*text == '=' || *text == ':')), LINE_ENDS, &end);
        }
        if (!text) {
            return FAIL(error, ERROR_INVALID_ARGUMENT,
                        "%.100s has a \\u that is not followed by a character's four digits",
                        property.key);
        }
        ok = !*property.key || set(properties, property, region, error);
    }
    return ok;
}

const char *properties_find(const struct properties *properties, const char *key)
{
    const struct property *property = find(properties, key);
    return property ? property->value : NULL;
}
