/* White space is treated as in transformers, which sets Jinja's trim_blocks and lstrip_blocks. */
#include "engine/prep/chat/chat_template.h"

#include "engine/core/text/utf8.h"
#include "engine/prep/chat/jinja_reader.h"
#include "engine/prep/text/unicode/character_classes.h"

enum {
    MAX_IF_DEPTH = 16
};

struct arranger {
    struct jinja_reader reader;
    const char *start; /* of the template */
    struct chat_pieces *pieces;
    int if_depth;
    unsigned false_branches; /* a bit for each open `if` whose present branch is not taken */
};

/* As Python's str.isspace(). */
static bool is_space(int32_t code)
{
    return code != UTF8_INVALID &&
           (character_is_whitespace(code) || (code >= 0x1c && code <= 0x1f));
}

/* Returns where the white space at the text's end begins. */
static const char *find_last_spaces(struct span text)
{
    const char *start = text.bytes;
    while (text.size_bytes > 0) {
        start = is_space(utf8_take(&text)) ? start : text.bytes;
    }
    return start;
}

static void skip_first_spaces(struct span *text)
{
    for (struct span rest = *text; rest.size_bytes > 0 && is_space(utf8_take(&rest));) {
        *text = rest;
    }
}

static void put(struct arranger *arranger, struct chat_piece piece)
{
    struct chat_pieces *pieces = arranger->pieces;
    if (arranger->false_branches ||
        (piece.kind == PIECE_FIXED && piece.fixed_text.size_bytes == 0)) {
        return;
    }
    if (pieces->count == MAX_CHAT_PIECES) {
        jinja_refuse(&arranger->reader);
        return;
    }
    pieces->items[pieces->count++] = piece;
}

/* Takes off the indentation of a tag that is the first thing on its line. */
static struct span without_indentation(const struct arranger *arranger, struct span text)
{
    const char *line = memrchr(arranger->start, '\n', (size_t)(span_end(text) - arranger->start));
    line = line ? line + 1 : arranger->start;
    return line >= find_last_spaces(text) ? span_between(text.bytes, line) : text;
}

static bool begins_with_tag(struct span text)
{
    return span_starts_with(text, SPAN("{{")) || span_starts_with(text, SPAN("{%")) ||
           span_starts_with(text, SPAN("{#"));
}

/* Puts out the text before the next tag, and returns that tag's second byte, or 0 at the end. */
static char open_tag(struct arranger *arranger)
{
    struct span *rest = &arranger->reader.rest;
    size_t size_bytes = 0;
    while (size_bytes < rest->size_bytes && !begins_with_tag(span_after(*rest, size_bytes))) {
        size_bytes++;
    }
    if (size_bytes == rest->size_bytes) {
        put(arranger, (struct chat_piece){PIECE_FIXED, *rest});
        return '\0';
    }
    char kind = rest->bytes[size_bytes + 1];
    struct span text = span_first(*rest, size_bytes);
    *rest = span_after(*rest, size_bytes + 2);
    if (span_skip(rest, SPAN("-"))) {
        text = span_between(text.bytes, find_last_spaces(text));
    } else if (!span_skip(rest, SPAN("+")) && kind != '{') {
        text = without_indentation(arranger, text);
    }
    put(arranger, (struct chat_piece){PIECE_FIXED, text});
    return kind;
}

/* `mark` is '-', '+' or any other byte that came before the tag's closing two. */
static void trim_after_tag(struct span *rest, char mark, bool is_block)
{
    if (mark == '-') {
        skip_first_spaces(rest);
    } else if (is_block && mark != '+') {
        span_skip(rest, SPAN("\n"));
    }
}

static void close_tag(struct jinja_reader *reader, const char *closing, bool is_block)
{
    bool has_mark = jinja_take(reader, "-") || (is_block && jinja_take(reader, "+"));
    const char *mark = has_mark ? reader->rest.bytes - 1 : "";
    jinja_expect(reader, closing);
    trim_after_tag(&reader->rest, *mark, is_block);
}

static void skip_comment(struct jinja_reader *reader)
{
    struct span comment;
    if (!span_split(&reader->rest, SPAN("#}"), &comment)) {
        jinja_refuse(reader);
        return;
    }
    trim_after_tag(&reader->rest, *(comment.size_bytes > 0 ? span_end(comment) - 1 : ""), true);
}

/* Joining texts only to print them is the same as printing each. */
static void print_expression(struct arranger *arranger)
{
    struct jinja_reader *reader = &arranger->reader;
    for (bool is_first = true, has_more = true; has_more; is_first = false) {
        struct jinja_value value = jinja_evaluate(reader);
        has_more = jinja_take(reader, "~") || jinja_take(reader, "+");
        if (value.type == JINJA_TEXT) {
            put(arranger, value.text);
        } else if (value.type != JINJA_UNDEFINED || !is_first || has_more) {
            jinja_refuse(reader);
        }
    }
    close_tag(reader, "}}", false);
}

static void set_variable(struct arranger *arranger)
{
    struct jinja_reader *reader = &arranger->reader;
    struct span name = jinja_take_name(reader);
    jinja_expect(reader, "=");
    struct jinja_value value = jinja_evaluate(reader);
    /* A stream is used up as it is read, so its variable would change. */
    if (reader->variable_count == MAX_JINJA_VARIABLES || value.type == JINJA_MESSAGE_STREAM ||
        value.type == JINJA_CONTENT_STREAM) {
        jinja_refuse(reader);
    } else if (!arranger->false_branches) {
        reader->variables[reader->variable_count].name = name;
        reader->variables[reader->variable_count++].value = value;
    }
}

static void run_statement(struct arranger *arranger)
{
    struct jinja_reader *reader = &arranger->reader;
    struct span word = jinja_take_name(reader);
    if (span_equals(word, SPAN("set"))) {
        set_variable(arranger);
    } else if (span_equals(word, SPAN("if")) && arranger->if_depth < MAX_IF_DEPTH) {
        bool is_taken = jinja_is_true(reader, jinja_evaluate(reader));
        arranger->false_branches |= (unsigned)!is_taken << arranger->if_depth++;
    } else if (span_equals(word, SPAN("else")) && arranger->if_depth > 0) {
        arranger->false_branches ^= 1U << (arranger->if_depth - 1);
    } else if (span_equals(word, SPAN("endif")) && arranger->if_depth > 0) {
        arranger->false_branches &= ~(1U << --arranger->if_depth);
    } else {
        reader->rest = span_between(word.bytes, span_end(reader->rest));
        jinja_refuse(reader);
    }
    close_tag(reader, "%}", true);
}

/* Jinja makes each line end in '\n', except the last. NULL bytes on failure. */
static struct span with_plain_newlines(struct span template, struct region *region,
                                       struct error *error)
{
    char *text = REGION_NEW(region, char, template.size_bytes + 1, error);
    size_t size_bytes = 0;
    while (text && template.size_bytes > 0) {
        if (span_skip(&template, SPAN("\r\n")) || span_skip(&template, SPAN("\r")) ||
            span_skip(&template, SPAN("\n"))) {
            text[size_bytes] = '\n';
            size_bytes += template.size_bytes > 0;
        } else {
            text[size_bytes++] = *template.bytes;
            template = span_after(template, 1);
        }
    }
    return span_at(text, size_bytes);
}

bool chat_template_arrange(struct span template, struct conversation conversation,
                           struct region *region, struct chat_pieces *pieces, struct error *error)
{
    template = with_plain_newlines(template, region, error);
    if (!template.bytes) {
        return false;
    }
    struct arranger arranger = {
        .reader = {template, conversation, region, .error = error},
        .start = template.bytes,
        .pieces = pieces,
    };
    pieces->count = 0;
    for (char kind; !arranger.reader.has_failed && (kind = open_tag(&arranger));) {
        if (kind == '#') {
            skip_comment(&arranger.reader);
        } else if (kind == '%') {
            run_statement(&arranger);
        } else {
            print_expression(&arranger);
        }
    }
    if (arranger.if_depth > 0) {
        jinja_refuse(&arranger.reader);
    }
    return !arranger.reader.has_failed;
}
