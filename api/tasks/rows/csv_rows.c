#include "api/tasks/rows/csv_rows.h"

#include "api/tasks/rows/cell_text.h"
#include "api/wire/byte_builder.h"
#include "engine/core/text/utf8.h"

#include <math.h>

enum {
    MAX_FIELD_COUNT = 100 * 1000,
    MAX_NAME_BYTES = 1024, /* of one that has a quote in it */
    MAX_LISTED_NAMES = 5,
    MAX_QUOTED_BYTES = 100,
};

/* Where several would do, as for a single column, the first is taken. */
static const char separators[] = ",;\t|";

static const struct column *find_column(const struct columns *columns, struct csv_field field)
{
    char unquoted[MAX_NAME_BYTES];
    struct span name = field.is_quoted && field.text.size_bytes <= sizeof unquoted
                           ? csv_unquote(field.text, unquoted)
                           : field.text;
    const struct column *column = columns_find(columns, name);
    return column ? column : columns_find(columns, span_trim(name, " \t"));
}

/* Counts the fields, and returns how many name a column. Fills header->columns if it is set. */
static size_t scan_header(struct csv_reader reader, const struct columns *columns,
                          struct csv_header *header)
{
    size_t found_count = 0;
    header->field_count = 0;
    do {
        struct csv_field field = csv_take_field(&reader);
        const struct column *column = field.has_stray_text ? NULL : find_column(columns, field);
        if (header->columns) {
            header->columns[header->field_count] = column;
        }
        found_count += column != NULL;
        header->field_count++;
        header->ending = field.ending;
    } while (header->ending == CSV_SEPARATOR && header->field_count <= MAX_FIELD_COUNT);
    header->rows = reader;
    return found_count;
}

/* Excel reads and writes a first line such as "sep=;". */
static struct csv_reader choose_separator(struct span text, const struct columns *columns)
{
    struct csv_reader reader = {text, separators[0], 1};
    struct csv_reader after = reader;
    if (span_skip(&after.rest, SPAN("sep=")) && after.rest.size_bytes > 0) {
        after.separator = after.rest.bytes[0];
        csv_skip_line(&after);
        csv_find_record(&after);
        return after;
    }
    csv_find_record(&reader);
    struct csv_reader best = reader;
    size_t best_count = 0;
    for (const char *next = separators; *next && best_count < columns->named_count; next++) {
        reader.separator = *next;
        size_t count = scan_header(reader, columns, &(struct csv_header){0});
        best = count > best_count ? reader : best;
        best_count = count > best_count ? count : best_count;
    }
    return best;
}

static bool check_names(const struct csv_header *header, const struct columns *columns,
                        struct region *region, struct error *error)
{
    bool *is_named = REGION_NEW(region, bool, columns->count, error);
    if (!is_named) {
        return false;
    }
    for (size_t i = 0; i < header->field_count; i++) {
        for (const struct column *column = header->columns[i]; column; column = column->next_same) {
            if (is_named[column - columns->items]) {
                return FAIL(error, ERROR_INVALID_ARGUMENT,
                            "the CSV's header has the column '%.100s' twice", column->name.bytes);
            }
            is_named[column - columns->items] = true;
        }
    }
    size_t absent_count = 0;
    for (size_t i = 0; i < columns->count; i++) {
        if (is_named[i] || columns->items[i].next_same) {
            continue;
        }
        if (absent_count++ == 0) {
            RAISE(error, ERROR_INVALID_ARGUMENT,
                  "the model takes rows, as JSON objects or as CSV whose first line names the "
                  "columns. That line lacks '%.100s'",
                  columns->items[i].name.bytes);
        } else if (absent_count <= MAX_LISTED_NAMES) {
            error_append(error, ", '%.100s'", columns->items[i].name.bytes);
        }
    }
    if (absent_count > MAX_LISTED_NAMES) {
        error_append(error, " and %zu more", absent_count - MAX_LISTED_NAMES);
    }
    return absent_count == 0;
}

bool csv_header_read(struct span text, const struct columns *columns, struct region *region,
                     struct csv_header *header, struct error *error)
{
    *header = (struct csv_header){0};
    struct csv_reader reader = choose_separator(utf8_without_bom(text), columns);
    scan_header(reader, columns, header);
    if (span_starts_with(text, SPAN("\xff\xfe")) || span_starts_with(text, SPAN("\xfe\xff"))) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "the table is in UTF-16: save it as UTF-8");
    }
    if (span_starts_with(text, SPAN("PK\3\4")) || span_starts_with(text, SPAN("PAR1\x15"))) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "the table is %s: save it as CSV",
                    text.bytes[1] == 'K' ? "a workbook or a zip" : "in Parquet");
    }
    if (header->field_count > MAX_FIELD_COUNT) {
        return FAIL(error, ERROR_TOO_LARGE, "the CSV has over %d columns", MAX_FIELD_COUNT);
    }
    header->columns = REGION_NEW(region, const struct column *, header->field_count, error);
    if (!header->columns) {
        return false;
    }
    scan_header(reader, columns, header);
    if (check_names(header, columns, region, error)) {
        return true;
    }
    struct span names = span_between(reader.rest.bytes, header->rows.rest.bytes);
    if (error->code == ERROR_INVALID_ARGUMENT) {
        struct span start = span_trim(span_first(names, MAX_QUOTED_BYTES), "\r\n");
        error_append(error, ". It %sbegins '%.*s'",
                     utf8_valid_bytes(names) < names.size_bytes ? "is not UTF-8, and " : "",
                     (int)start.size_bytes, start.bytes);
    }
    return false;
}

static bool set_cell(struct prediction *prediction, const struct column *column,
                     struct csv_field field, char separator, struct error *error)
{
    struct byte_builder unquoted = {.purpose = "a field of CSV"};
    if (field.is_quoted && span_contains(field.text, SPAN("\""))) {
        char *target = byte_builder_reserve(&unquoted, field.text.size_bytes, error);
        if (!target) {
            return false;
        }
        field.text = csv_unquote(field.text, target);
    }
    /* Spreadsheets use semicolons where the comma is the decimal mark. */
    bool ok =
        table_set_cell(prediction, column, cell_from_text(field.text, separator == ';'), error);
    byte_builder_release(&unquoted);
    return ok;
}

static bool holds_numbers(const struct column *column)
{
    while (column && column->text_count > 0) {
        column = column->next_same;
    }
    return column != NULL;
}

unsigned csv_find_decimal_marks(const struct csv_header *header, struct span rows)
{
    struct csv_reader reader = {rows, header->rows.separator, 1};
    unsigned marks = 0;
    for (size_t place = 0; reader.separator == ';' && reader.rest.size_bytes > 0;) {
        struct csv_field field = csv_take_field(&reader);
        unsigned own = find_decimal_marks(field.text);
        if ((own & ~marks) && place < header->field_count &&
            holds_numbers(header->columns[place]) && !may_group_thousands(field.text) &&
            !isnan(cell_from_text(field.text, true).number)) {
            marks |= own;
        }
        place = field.ending == CSV_SEPARATOR ? place + 1 : 0;
    }
    return marks;
}

const char *csv_content_type(unsigned decimal_marks)
{
    static const char *const types[] = {
        "text/csv",
        [DECIMAL_POINT] = "text/csv; decimal=.",
        [DECIMAL_COMMA] = "text/csv; decimal=\",\"",
        [DECIMAL_POINT | DECIMAL_COMMA] = "text/csv; decimal=\".,\"",
    };
    return types[decimal_marks];
}

/* Among semicolons, the comma is the decimal mark unless the table shows otherwise. */
static bool check_is_ungrouped(const struct column *column, struct span text, unsigned table_marks,
                               struct error *error)
{
    if (!column || !holds_numbers(column) || !may_group_thousands(text) ||
        find_decimal_marks(text) == (table_marks ? table_marks : DECIMAL_COMMA)) {
        return true;
    }
    struct span number = span_trim(text, " \t");
    return FAIL(error, ERROR_INVALID_ARGUMENT,
                "column '%.100s': '%.*s' may group thousands, and the table's other numbers do not "
                "rule that out. Save it without grouping, and with commas between the fields if "
                "its decimal mark is a point",
                column->name.bytes, (int)span_first(number, MAX_QUOTED_BYTES).size_bytes,
                number.bytes);
}

/* Takes the whole record, after a failure too. A fault in its form outranks one in a cell, which
 * may then lie under the wrong name. */
static bool add_record(struct prediction *prediction, const struct csv_header *header,
                       struct csv_reader *reader, unsigned decimal_marks, struct error *error)
{
    bool ok = true;
    size_t count = 0;
    size_t stray_number = 0;
    bool is_empty = true;
    struct csv_field field;
    do {
        field = csv_take_field(reader);
        const struct column *column = count < header->field_count ? header->columns[count] : NULL;
        count++;
        stray_number = field.has_stray_text ? count : stray_number;
        is_empty &= field.text.size_bytes == 0;
        ok = ok && (reader->separator != ';' ||
                    check_is_ungrouped(column, field.text, decimal_marks, error));
        ok = ok && (!column || set_cell(prediction, column, field, reader->separator, error));
    } while (field.ending == CSV_SEPARATOR);
    if (field.ending == CSV_OPEN_QUOTE) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "the quote that opens field %zu is not closed",
                    count);
    }
    if (stray_number > 0) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "field %zu goes on after its closing quote: write a quote inside as two",
                    stray_number);
    }
    if (!ok && is_empty && count > 1) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "all the row's fields are empty: delete it");
    }
    return count == header->field_count
               ? ok
               : FAIL(error, ERROR_INVALID_ARGUMENT, "the row has %zu fields, and the header %zu",
                      count, header->field_count);
}

#define ONE_LINE_ADVICE \
    ". The body is one line: curl's -d drops a file's line breaks, so use --data-binary or -T"

bool csv_rows_add(struct prediction *prediction, const struct upload *upload, struct error *error)
{
    struct csv_header header;
    if (!csv_header_read(upload->content, prediction->prep->columns, &prediction->region, &header,
                         error) ||
        !(csv_find_record(&header.rows) ||
          FAIL(error, ERROR_INVALID_ARGUMENT, "the CSV has a header but no rows"))) {
        bool is_one_line = header.ending == CSV_END && header.field_count > 1;
        error_append(error, "%s", is_one_line ? ONE_LINE_ADVICE : "");
        return false;
    }
    struct csv_reader *reader = &header.rows;
    unsigned decimal_marks = find_decimal_marks(upload_parameter(upload, "decimal")) |
                             csv_find_decimal_marks(&header, reader->rest);
    for (size_t row = 0; csv_find_record(reader); row++) {
        size_t line = reader->line;
        if (!table_add_row(prediction, error)) {
            return false;
        }
        if (!add_record(prediction, &header, reader, decimal_marks, error)) {
            if (row > 0 || csv_find_record(reader)) {
                error_add_context(error, "row %zu, on line %zu", row, line);
            }
            return false;
        }
    }
    return true;
}
