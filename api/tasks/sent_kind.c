#include "api/tasks/sent_kind.h"

#include "engine/core/text/patterns.h"
#include "engine/json/json_scanner.h"

#include <string.h>

enum {
    /* Every binary format of image has a zero byte this early, and no text has. */
    HEADER_BYTES = 1024
};

static bool begins_with_any(struct span text, const char *const *beginnings)
{
    while (*beginnings && !span_starts_with(text, span_of(*beginnings))) {
        beginnings++;
    }
    return *beginnings != NULL;
}

bool is_encoded_image(struct span text)
{
    /* JPEG, PNG, WebP and GIF. JSON may escape a slash. */
    return begins_with_any(
        text, STRINGS("/9j/", "\\/9j\\/", "iVBORw0KGg", "UklGR", "R0lGOD", "data:image"));
}

static bool stands_for_image(struct span text)
{
    text = span_trim(text, ASCII_WHITESPACE);
    /* These three are refused by name. */
    if (is_encoded_image(text) || begins_with_any(text, STRINGS("<svg", "<?xml", "%PDF-"))) {
        return true;
    }
    /* Hugging Face's clients may send an image's URL. */
    return (span_starts_with(text, SPAN("http:")) || span_starts_with(text, SPAN("https:"))) &&
           !span_contains(text, SPAN(" "));
}

/* Looks at the string that follows, or at each in the list that follows. */
static bool is_image_next(struct json_scanner *scanner)
{
    bool is_list = json_scan_take(scanner, '[');
    while (json_scan_take(scanner, '{') &&
           json_scan_member(scanner, STRINGS("data", "body", "b64"))) {
    }
    for (bool has_more = true; has_more && json_scan_next(scanner) == '"';) {
        if (stands_for_image(span_after(json_scan_token(scanner), 1))) {
            return true;
        }
        has_more = is_list && json_scan_take(scanner, ',');
    }
    return false;
}

/* A key may say which it is. Under "inputs", or alone, the content must. */
static bool is_image_json(struct json_scanner scanner)
{
    if (!json_scan_take(&scanner, '{')) {
        return is_image_next(&scanner);
    }
    do {
        struct span key = json_scan_token(&scanner);
        json_scan_take(&scanner, ':');
        struct json_scanner value = scanner;
        bool is_named = json_token_is_string(key, "image") || json_token_is_string(key, "images");
        if (is_named
                ? json_scan_next(&value) != 'n'
                : (json_token_is_string(key, "inputs") || json_token_is_string(key, "instances")) &&
                      is_image_next(&value)) {
            return true;
        }
        if (json_scan_take(&scanner, '{') || json_scan_take(&scanner, '[')) {
            json_scan_inside(&scanner, false);
        }
        json_scan_token(&scanner);
    } while (json_scan_take(&scanner, ','));
    return false;
}

static bool is_image(const struct upload *upload)
{
    struct span header = span_first(upload->content, HEADER_BYTES);
    if (span_starts_with(upload->content_type, SPAN("image/")) ||
        (header.size_bytes > 0 && memchr(header.bytes, 0, header.size_bytes))) {
        return true;
    }
    return !upload_has_type(upload, "text/plain") &&
           (stands_for_image(upload->content) || is_image_json(json_scan_start(upload->content)));
}

enum input_kind sent_kind_of(const struct upload *uploads, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (is_image(&uploads[i])) {
            return TAKES_IMAGE;
        }
    }
    return TAKES_TEXT;
}
