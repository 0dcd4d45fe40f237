#include "api/wire/csv.h"

#include <sys/param.h>

enum {
    MAX_QUICK_LINE_BYTES = 16 * 1024 /* a text whose lines end with CR has no LF to find */
};

static bool is_line_break(char byte)
{
    return byte == '\n' || byte == '\r';
}

static const char *skip_spaces(const char *cursor, const char *end)
{
    while (cursor < end && *cursor == ' ') {
        cursor++;
    }
    return cursor;
}

/* `cursor` is at a line break, and moves past it. */
static const char *take_line_break(struct csv_reader *reader, const char *cursor, const char *end)
{
    reader->line++;
    return cursor + 1 + (cursor[0] == '\r' && cursor + 1 < end && cursor[1] == '\n');
}

bool csv_find_record(struct csv_reader *reader)
{
    const char *end = span_end(reader->rest);
    const char *cursor;
    while ((cursor = skip_spaces(reader->rest.bytes, end)) < end && is_line_break(*cursor)) {
        reader->rest = span_between(take_line_break(reader, cursor, end), end);
    }
    return cursor < end;
}

/* From just after an opening quote to the closing one, or to the end. */
static const char *find_closing_quote(struct csv_reader *reader, const char *cursor,
                                      const char *end)
{
    while (cursor < end && (*cursor != '"' || (cursor + 1 < end && cursor[1] == '"'))) {
        cursor = is_line_break(*cursor) ? take_line_break(reader, cursor, end)
                                        : cursor + 1 + (*cursor == '"');
    }
    return cursor;
}

struct csv_field csv_take_field(struct csv_reader *reader)
{
    const char *start = reader->rest.bytes;
    const char *end = span_end(reader->rest);
    const char *cursor = skip_spaces(start, end);
    struct csv_field field = {.is_quoted = cursor < end && *cursor == '"', .ending = CSV_END};
    if (field.is_quoted) {
        const char *quote = find_closing_quote(reader, cursor + 1, end);
        field.text = span_between(cursor + 1, quote);
        field.ending = quote < end ? CSV_END : CSV_OPEN_QUOTE;
        start = cursor = skip_spaces(quote + (quote < end), end);
    }
    while (cursor < end && *cursor != reader->separator && !is_line_break(*cursor)) {
        cursor++;
    }
    field.has_stray_text = field.is_quoted && cursor > start;
    field.text = field.is_quoted ? field.text : span_between(start, cursor);
    if (cursor < end) {
        field.ending = is_line_break(*cursor) ? CSV_LINE_BREAK : CSV_SEPARATOR;
        cursor = is_line_break(*cursor) ? take_line_break(reader, cursor, end) : cursor + 1;
    }
    reader->rest = span_between(cursor, end);
    return field;
}

enum csv_ending csv_skip_record(struct csv_reader *reader)
{
    /* Most records are one line with no quote, whose end memchr() finds many times faster. */
    const char *start = reader->rest.bytes;
    const char *line_feed = memchr(start, '\n', MIN(reader->rest.size_bytes, MAX_QUICK_LINE_BYTES));
    size_t size_bytes = line_feed ? (size_t)(line_feed - start) : 0;
    if (size_bytes > 0 && !memchr(start, '"', size_bytes) && !memchr(start, '\r', size_bytes - 1)) {
        reader->rest = span_after(reader->rest, size_bytes + 1);
        reader->line++;
        return CSV_LINE_BREAK;
    }
    enum csv_ending ending;
    do {
        ending = csv_take_field(reader).ending;
    } while (ending == CSV_SEPARATOR);
    return ending;
}

bool csv_skip_line(struct csv_reader *reader)
{
    const char *cursor = reader->rest.bytes;
    const char *end = span_end(reader->rest);
    while (cursor < end && !is_line_break(*cursor)) {
        cursor++;
    }
    reader->rest = span_between(cursor < end ? take_line_break(reader, cursor, end) : end, end);
    return cursor < end;
}

struct span csv_unquote(struct span text, char *target)
{
    size_t length = 0;
    for (size_t i = 0; i < text.size_bytes; i += 1 + (text.bytes[i] == '"')) {
        target[length++] = text.bytes[i];
    }
    return span_at(target, length);
}
