/* Walks JSON text without building anything. It follows strings and nesting and checks nothing
 * else, so it is safe on any bytes. */
#pragma once

#include "engine/core/error.h"
#include "engine/core/text/span.h"

#include <stddef.h>

struct json_scanner {
    const char *start; /* of the whole text, from which errors count lines and columns */
    const char *cursor;
    const char *end;
};

/* Passes over a byte-order mark. */
struct json_scanner json_scan_start(struct span text);

/* The byte `offset` ahead of the cursor, or 0 past the end. */
static inline char json_scan_peek(const struct json_scanner *scanner, ptrdiff_t offset)
{
    return scanner->end - scanner->cursor > offset ? scanner->cursor[offset] : '\0';
}

/* Passes over white space, and returns the byte after it, or 0 at the end. */
static inline char json_scan_next(struct json_scanner *scanner)
{
    char c;
    while ((c = json_scan_peek(scanner, 0)) == ' ' || c == '\n' || c == '\r' || c == '\t') {
        scanner->cursor++;
    }
    return c;
}

/* Takes `punctuation` if it comes next. */
static inline bool json_scan_take(struct json_scanner *scanner, char punctuation)
{
    bool is_there = json_scan_next(scanner) == punctuation;
    scanner->cursor += is_there;
    return is_there;
}

/* Takes a string with its quotes, a number or word, or any other one byte. Empty at the end. */
struct span json_scan_token(struct json_scanner *scanner);

/* True if `token` is `text` in quotes, written without escapes. */
bool json_token_is_string(struct span token, const char *text);

/* Goes from inside an array or an object to its closing bracket, and returns what it passed.
 * `stops_at_braces` is for an array that should hold no object. */
struct span json_scan_inside(struct json_scanner *scanner, bool stops_at_braces);

/* Goes from inside an object to the value of its first member that has one of the keys, which end
 * with NULL, and is not null. */
bool json_scan_member(struct json_scanner *scanner, const char *const *keys);

/* jansson takes far more memory for a value than its text does, so text is measured first. */
struct json_size {
    size_t comma_count;
    size_t container_count; /* arrays and objects */
    ptrdiff_t depth;        /* of the most deeply nested */
};
struct json_size json_measure(struct span text);

/* The cursor's place, for people. Both count from 1, and the column counts characters. */
struct json_position {
    size_t line;
    size_t column;
};
struct json_position json_scan_position(const struct json_scanner *scanner);

/* Raises ERROR_INVALID_ARGUMENT, "bad JSON at line 1, column 2: PROBLEM", and evaluates to false.
 */
#define JSON_SCAN_FAIL(scanner, problem, error) \
    (json_scan_raise((scanner), (problem), HERE, (error)), false)
void json_scan_raise(const struct json_scanner *scanner, const char *problem,
                     struct code_location location, struct error *error);
