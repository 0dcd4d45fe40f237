#include "engine/json/json_scanner.h"

#include "engine/core/text/utf8.h"

#include <ctype.h>
#include <sys/param.h>

struct json_scanner json_scan_start(struct span text)
{
    text = utf8_without_bom(text);
    return (struct json_scanner){text.bytes, text.bytes, span_end(text)};
}

/* From an opening quote to just after the closing one, or to the end if there is none. */
static const char *skip_string(const char *cursor, const char *end)
{
    for (cursor++; cursor < end; cursor++) {
        if (*cursor == '"') {
            return cursor + 1;
        }
        cursor += *cursor == '\\' && cursor + 1 < end;
    }
    return end;
}

static bool is_word_byte(char c)
{
    return isalnum((unsigned char)c) || c == '-' || c == '+' || c == '.';
}

struct span json_scan_token(struct json_scanner *scanner)
{
    char first = json_scan_next(scanner);
    const char *start = scanner->cursor;
    if (first == '"') {
        scanner->cursor = skip_string(start, scanner->end);
    } else if (is_word_byte(first)) {
        while (is_word_byte(json_scan_peek(scanner, 0))) {
            scanner->cursor++;
        }
    } else if (start < scanner->end) {
        scanner->cursor++;
    }
    return span_between(start, scanner->cursor);
}

bool json_token_is_string(struct span token, const char *text)
{
    return span_skip(&token, SPAN("\"")) && span_skip(&token, span_of(text)) &&
           span_equals(token, SPAN("\""));
}

static bool is_bracket_or_quote(char c)
{
    char folded = (char)(c | 0x20); /* '[' and ']' become '{' and '}' */
    return (folded == '{') | (folded == '}') | (c == '"');
}

static const char *find_bracket_or_quote(const char *cursor, const char *end)
{
    /* The inner loop has no branch, so it compiles to vector instructions. */
    enum {
        BLOCK_BYTES = 64
    };
    for (; end - cursor >= BLOCK_BYTES; cursor += BLOCK_BYTES) {
        unsigned char found = 0;
        for (int i = 0; i < BLOCK_BYTES; i++) {
            found |= is_bracket_or_quote(cursor[i]);
        }
        if (found) {
            break;
        }
    }
    while (cursor < end && !is_bracket_or_quote(*cursor)) {
        cursor++;
    }
    return cursor;
}

struct span json_scan_inside(struct json_scanner *scanner, bool stops_at_braces)
{
    const char *start = scanner->cursor;
    const char *cursor = start;
    size_t depth = 1;
    while ((cursor = find_bracket_or_quote(cursor, scanner->end)) < scanner->end) {
        char c = *cursor;
        depth += (c == '[' || c == '{') - (c == ']' || c == '}');
        if (depth == 0 || (stops_at_braces && (c == '{' || c == '}'))) {
            break;
        }
        cursor = c == '"' ? skip_string(cursor, scanner->end) : cursor + 1;
    }
    scanner->cursor = cursor;
    return span_between(start, cursor);
}

static bool is_listed(struct span token, const char *const *keys)
{
    while (*keys && !json_token_is_string(token, *keys)) {
        keys++;
    }
    return *keys != NULL;
}

bool json_scan_member(struct json_scanner *scanner, const char *const *keys)
{
    do {
        struct span key = json_scan_token(scanner);
        if (!json_scan_take(scanner, ':')) {
            return false;
        }
        if (is_listed(key, keys) && json_scan_next(scanner) != 'n') {
            return true;
        }
        if (json_scan_take(scanner, '{') || json_scan_take(scanner, '[')) {
            json_scan_inside(scanner, false);
        }
        json_scan_token(scanner);
    } while (json_scan_take(scanner, ','));
    return false;
}

struct json_size json_measure(struct span text)
{
    struct json_size size = {0};
    ptrdiff_t depth = 0;
    const char *end = span_end(text);
    for (const char *cursor = text.bytes; cursor < end;) {
        char c = *cursor;
        bool opens = c == '[' || c == '{';
        size.comma_count += c == ',';
        size.container_count += opens;
        depth += opens - (c == ']' || c == '}');
        size.depth = MAX(size.depth, depth);
        cursor = c == '"' ? skip_string(cursor, end) : cursor + 1;
    }
    return size;
}

struct json_position json_scan_position(const struct json_scanner *scanner)
{
    size_t line = 1;
    struct span rest = span_between(scanner->start, scanner->cursor);
    while (span_split(&rest, SPAN("\n"), NULL)) {
        line++;
    }
    return (struct json_position){line, utf8_count(rest) + 1};
}

void json_scan_raise(const struct json_scanner *scanner, const char *problem,
                     struct code_location location, struct error *error)
{
    struct json_position position = json_scan_position(scanner);
    error_raise(error, ERROR_INVALID_ARGUMENT, location, "bad JSON at line %zu, column %zu: %s",
                position.line, position.column, problem);
}
