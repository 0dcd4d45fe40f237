/* Splits TorchScript's source into tokens. It accepts any text. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum lexeme_kind {
    LEXEME_END,
    LEXEME_NAME,
    LEXEME_NUMBER, /* with its sign */
    LEXEME_STRING, /* with its quotes */
    LEXEME_MARK,   /* "->", or any other one byte */
};

struct lexeme {
    enum lexeme_kind kind;
    const char *start;
    size_t length;
    int line;
    int indent; /* negative unless it begins a statement. The end begins one at 0 */
};

/* Start with `at`, and a `line` of 1. */
struct script_lexer {
    const char *at;
    int line;
    int bracket_depth;
    bool has_started;
};

struct lexeme lexer_next(struct script_lexer *lexer);

/* Writes a string's value, which is shorter than its lexeme, and a zero byte. */
void lexeme_unquote(struct lexeme string, char *text);
