#include "engine/import/torchscript/syntax/script_lexer.h"

#include <ctype.h>
#include <string.h>

static bool is_name_byte(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_' || (unsigned char)byte >= 0x80;
}

/* Returns the indent of what follows, if that begins a statement. */
static int skip_blanks(struct script_lexer *lexer)
{
    const char *line_start = lexer->has_started ? NULL : lexer->at;
    lexer->has_started = true;
    for (;; lexer->at++) {
        lexer->at += strspn(lexer->at, " \t\r");
        if (*lexer->at == '#') {
            lexer->at += strcspn(lexer->at, "\n");
        }
        if (*lexer->at != '\n') {
            return line_start && lexer->bracket_depth == 0 ? (int)(lexer->at - line_start) : -1;
        }
        lexer->line++;
        line_start = lexer->at + 1;
    }
}

static const char *end_of_number(const char *at)
{
    for (at++; is_name_byte(*at) || *at == '.' || ((*at == '-' || *at == '+') && at[-1] == 'e');) {
        at++;
    }
    return at;
}

/* NULL if the line ends first. */
static const char *end_of_string(const char *start)
{
    for (const char *at = start + 1; *at && *at != '\n'; at++) {
        if (*at == *start) {
            return at + 1;
        }
        at += at[0] == '\\' && at[1] && at[1] != '\n';
    }
    return NULL;
}

struct lexeme lexer_next(struct script_lexer *lexer)
{
    int indent = skip_blanks(lexer);
    const char *at = lexer->at;
    struct lexeme lexeme = {LEXEME_MARK, at, .line = lexer->line, .indent = indent};
    const char *string_end = *at == '"' || *at == '\'' ? end_of_string(at) : NULL;
    if (!*at) {
        lexeme.kind = LEXEME_END;
        lexeme.indent = 0;
    } else if (isdigit((unsigned char)*at) || (at[0] == '-' && is_name_byte(at[1]))) {
        lexeme.kind = LEXEME_NUMBER;
        at = end_of_number(at);
    } else if (is_name_byte(*at)) {
        lexeme.kind = LEXEME_NAME;
        while (is_name_byte(*at)) {
            at++;
        }
    } else if (string_end) {
        lexeme.kind = LEXEME_STRING;
        at = string_end;
    } else {
        lexer->bracket_depth += (strchr("([{", *at) != NULL) - (strchr(")]}", *at) != NULL);
        at += at[0] == '-' && at[1] == '>' ? 2 : 1;
    }
    lexeme.length = (size_t)(at - lexeme.start);
    lexer->at = at;
    return lexeme;
}

void lexeme_unquote(struct lexeme string, char *text)
{
    static const char letters[] = "abfnrtv";
    static const char meanings[] = "\a\b\f\n\r\t\v";
    const char *end = string.start + string.length - 1;
    for (const char *at = string.start + 1; at < end;) {
        char byte = *at++;
        if (byte == '\\' && strspn(at, "01234567") >= 3) {
            byte = (char)((at[0] - '0') << 6 | (at[1] - '0') << 3 | (at[2] - '0'));
            at += 3;
        } else if (byte == '\\') {
            const char *letter = strchr(letters, *at);
            byte = *(letter ? meanings + (letter - letters) : at);
            at++;
        }
        *text++ = byte;
    }
    *text = '\0';
}
