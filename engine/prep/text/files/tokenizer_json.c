/* Reads tokenizer.json. Gemma's lists half a million merges, which would take jansson most of a
 * second and 100 MB, so they are packed into one string instead: each token, and a zero byte. */
#include "engine/checkpoint/io/byte_range.h"
#include "engine/import/files/side_file.h"
#include "engine/json/json_parser.h"
#include "engine/json/json_reader.h"
#include "engine/json/json_scanner.h"
#include "engine/prep/text/files/tokenizer_files.h"

/* Goes from before an object to before the value of its member `key`. */
static bool enter_member(struct json_scanner *scanner, const char *key)
{
    for (bool has_more = json_scan_take(scanner, '{'); has_more;
         has_more = json_scan_take(scanner, ',')) {
        bool is_wanted = json_token_is_string(json_scan_token(scanner), key);
        if (json_scan_take(scanner, ':') && is_wanted) {
            return true;
        }
        if (json_scan_take(scanner, '{') || json_scan_take(scanner, '[')) {
            json_scan_inside(scanner, false);
        }
        json_scan_token(scanner);
    }
    return false;
}

/* Copies the next string to `*end`, with a zero byte after it. That takes less room than its JSON.
 */
static bool pack_string(struct json_scanner *scanner, char **end)
{
    struct span token = json_scan_token(scanner);
    if (token.size_bytes < strlen("\"a\"") || token.bytes[0] != '"') {
        return false;
    }
    struct span text = span_between(token.bytes + 1, span_end(token) - 1);
    json_t *unescaped = NULL;
    if (memchr(text.bytes, '\\', text.size_bytes)) {
        struct error ignored;
        struct json_parse_options options = {.jansson_flags = JSON_DECODE_ANY};
        unescaped = json_parse(token, &options, &ignored);
        text = json_span(unescaped);
    }
    *end = mempcpy(*end, text.bytes, text.size_bytes);
    *(*end)++ = '\0';
    json_decref(unescaped);
    return text.size_bytes > 0;
}

/* False for anything but a list of pairs, which jansson then reads or refuses. */
static bool pack_merges(struct json_scanner *scanner, char **end)
{
    bool is_packed;
    do {
        is_packed = json_scan_take(scanner, '[') && pack_string(scanner, end) &&
                    json_scan_take(scanner, ',') && pack_string(scanner, end) &&
                    json_scan_take(scanner, ']');
    } while (is_packed && json_scan_take(scanner, ','));
    return is_packed && json_scan_next(scanner) == ']';
}

static json_t *parse(const char *path, struct span text, struct region *region, struct error *error)
{
    struct json_scanner scanner = json_scan_start(text);
    if (!enter_member(&scanner, "model") || !enter_member(&scanner, "merges") ||
        !json_scan_take(&scanner, '[')) {
        return side_file_read_json(path, JSON_ALLOW_NUL, error);
    }
    struct span merges = {scanner.cursor, 0};
    char *packed = REGION_NEW(region, char, (size_t)(scanner.end - scanner.cursor), error);
    char *end = packed;
    if (!packed || !pack_merges(&scanner, &end)) {
        return packed ? side_file_read_json(path, JSON_ALLOW_NUL, error) : NULL;
    }
    merges = span_between(merges.bytes, scanner.cursor);
    struct json_parse_options options = {
        .subject = last_component(path),
        .code = ERROR_INVALID_ARGUMENT,
        .jansson_flags = JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL,
        .omitted = &merges,
        .omitted_count = 1,
    };
    json_t *document = json_parse(text, &options, error);
    if (document && !set_member(json_member(document, "model"), "merges",
                                json_stringn_nocheck(packed, (size_t)(end - packed)), error)) {
        json_decref(document);
        return NULL;
    }
    return document;
}

bool read_tokenizer_json(struct tokenizer_files *read, const struct model_files *files,
                         struct error *error)
{
    struct region region = {0};
    const char *path = NULL;
    bool is_looked_for = model_files_find(files, "tokenizer.json", &region, &path, error);
    const char *text = path ? side_file_read_text(path, &region, error) : NULL;
    read->document = text ? parse(path, span_of(text), &region, error) : NULL;
    bool is_read = is_looked_for && (!path || read->document);
    region_release(&region);
    return is_read;
}
