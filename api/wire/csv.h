/* Reads CSV (RFC 4180) in place. Lines may end with LF, CRLF or CR. It is safe on any bytes. */
#pragma once

#include "engine/core/text/span.h"

struct csv_reader {
    struct span rest;
    char separator;
    size_t line; /* of the start of `rest` */
};

enum csv_ending {
    CSV_SEPARATOR,
    CSV_LINE_BREAK,
    CSV_END,
    CSV_OPEN_QUOTE, /* the text ends inside the field's quotes */
};

struct csv_field {
    struct span text; /* inside its quotes, if it has any; a quote in there is still doubled */
    bool is_quoted;
    bool has_stray_text; /* after its closing quote */
    enum csv_ending ending;
};

/* Passes over lines that are empty or hold only spaces. False if nothing else is left. */
bool csv_find_record(struct csv_reader *reader);

struct csv_field csv_take_field(struct csv_reader *reader);

/* Takes the rest of the record, and returns how its last field ends. */
enum csv_ending csv_skip_record(struct csv_reader *reader);

/* Takes one line, whatever quotes it has. False if the text ends first. */
bool csv_skip_line(struct csv_reader *reader);

/* Copies a quoted field's text with single quotes, and returns the copy. */
struct span csv_unquote(struct span text, char *target);
