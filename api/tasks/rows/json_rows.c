#include "api/tasks/rows/json_rows.h"

#include "api/tasks/rows/cell_text.h"
#include "api/tasks/text_json.h"
#include "engine/json/json_scanner.h"

#include <math.h>

struct row_scanner {
    struct prediction *prediction;
    struct json_scanner json;
    const char *const *option_names;
    struct error *error;
};

/* Takes a string. `holder` gets the value that `text` lies in, if it had escapes. */
static bool take_string(struct row_scanner *scanner, struct span *text, json_t **holder)
{
    struct json_scanner start = scanner->json;
    struct span token = json_scan_token(&scanner->json);
    if (span_contains(token, SPAN("\\"))) {
        *holder = text_json_parse(token, scanner->error);
        *text = json_span(*holder);
        return *holder || (scanner->error->code == ERROR_INVALID_ARGUMENT &&
                           JSON_SCAN_FAIL(&start, "the string is not valid", scanner->error));
    }
    if (token.size_bytes < 2 || span_end(token)[-1] != '"') {
        return JSON_SCAN_FAIL(&start, "the string has no end", scanner->error);
    }
    *text = span_at(token.bytes + 1, token.size_bytes - 2);
    return true;
}

static void skip_container(struct json_scanner *json)
{
    json->cursor++;
    json_scan_inside(json, false);
    json_scan_token(json);
}

/* Python writes NaN for a missing number, though JSON has no such word. */
static bool take_word(struct row_scanner *scanner, struct cell *cell)
{
    struct json_scanner start = scanner->json;
    struct span token = json_scan_token(&scanner->json);
    if (span_equals(token, SPAN("null")) || span_equals(token, SPAN("NaN"))) {
        *cell = (struct cell){.number = NAN, .is_missing = true};
        return true;
    }
    *cell = cell_from_text(token, false);
    return !isnan(cell->number) || JSON_SCAN_FAIL(&start, "expected a value", scanner->error);
}

static bool take_value(struct row_scanner *scanner, const struct column *column)
{
    char first = json_scan_next(&scanner->json);
    if (first == '{' || first == '[') {
        skip_container(&scanner->json);
        return !column || FAIL(scanner->error, ERROR_INVALID_ARGUMENT,
                               "column '%.100s' holds %s: send one object for each row, as "
                               "pandas' orient=\"records\" does",
                               column->name.bytes, first == '{' ? "an object" : "a list");
    }
    struct cell cell = {0};
    json_t *holder = NULL;
    bool ok = first == '"' ? take_string(scanner, &cell.text, &holder) : take_word(scanner, &cell);
    if (ok && column) {
        ok = table_set_cell(scanner->prediction, column,
                            first == '"' ? cell_from_text(cell.text, false) : cell, scanner->error);
    }
    json_decref(holder);
    return ok;
}

/* Other keys are passed over, and so an option among them would be. */
static bool check_is_no_option(const struct row_scanner *scanner, struct span key)
{
    for (const char *const *name = scanner->option_names; name && *name; name++) {
        if (span_equals(key, span_of(*name))) {
            return FAIL(scanner->error, ERROR_INVALID_ARGUMENT,
                        "'%s' is an option: put it in the query, or put the rows under 'inputs'",
                        *name);
        }
    }
    return true;
}

static bool take_member(struct row_scanner *scanner)
{
    if (json_scan_next(&scanner->json) != '"') {
        return JSON_SCAN_FAIL(&scanner->json, "expected a column's name in double quotes",
                              scanner->error);
    }
    struct span key = {0};
    json_t *holder = NULL;
    bool ok = take_string(scanner, &key, &holder);
    const struct column *column = ok ? columns_find(scanner->prediction->prep->columns, key) : NULL;
    ok = ok && (column || check_is_no_option(scanner, key));
    json_decref(holder);
    return ok &&
           (json_scan_take(&scanner->json, ':') ||
            JSON_SCAN_FAIL(&scanner->json, "expected ':'", scanner->error)) &&
           take_value(scanner, column);
}

static bool take_row(struct row_scanner *scanner)
{
    struct json_scanner *json = &scanner->json;
    if (!json_scan_take(json, '{')) {
        return FAIL(scanner->error, ERROR_INVALID_ARGUMENT,
                    "expected an object with a value for each column, such as '%.100s'",
                    scanner->prediction->prep->columns->items->name.bytes);
    }
    bool ok = table_add_row(scanner->prediction, scanner->error);
    for (bool has_more = json_scan_next(json) != '}'; ok && has_more;) {
        ok = take_member(scanner);
        has_more = json_scan_take(json, ',');
    }
    return ok &&
           (json_scan_take(json, '}') ||
            JSON_SCAN_FAIL(json, "expected ',' or '}'", scanner->error)) &&
           table_check_row(scanner->prediction, scanner->error);
}

static bool take_listed_row(struct row_scanner *scanner)
{
    size_t row = table_row_count(scanner->prediction);
    if (!take_row(scanner)) {
        error_add_context(scanner->error, "row %zu", row);
        return false;
    }
    return true;
}

static bool take_list(struct row_scanner *scanner)
{
    struct json_scanner *json = &scanner->json;
    if (json_scan_next(json) == ']') {
        return FAIL(scanner->error, ERROR_INVALID_ARGUMENT, "the list of rows is empty");
    }
    bool ok;
    do {
        ok = take_listed_row(scanner);
    } while (ok && json_scan_take(json, ','));
    return ok && (json_scan_take(json, ']') ||
                  JSON_SCAN_FAIL(json, "expected ',' or ']'", scanner->error));
}

/* Moves to the object or list under "inputs" or "instances", if there is one. */
static bool find_wrapped_rows(struct json_scanner *json, bool *are_instances)
{
    struct json_scanner walk = *json;
    for (bool has_more = json_scan_take(&walk, '{'); has_more;
         has_more = json_scan_take(&walk, ',')) {
        struct span key = json_scan_token(&walk);
        json_scan_take(&walk, ':');
        char first = json_scan_next(&walk);
        if (first != '{' && first != '[') {
            json_scan_token(&walk);
        } else if (json_token_is_string(key, "inputs") || json_token_is_string(key, "instances")) {
            *are_instances = json_token_is_string(key, "instances");
            *json = walk;
            return true;
        } else {
            skip_container(&walk);
        }
    }
    return false;
}

bool json_rows_add(struct prediction *prediction, struct span body, const char *const *option_names,
                   struct json_rows *rows, struct error *error)
{
    struct row_scanner scanner = {prediction, json_scan_start(body), option_names, error};
    struct json_scanner *json = &scanner.json;
    *rows = (struct json_rows){0};
    bool is_wrapped = find_wrapped_rows(json, &rows->are_instances);
    const char *start = json->cursor;
    rows->is_list = json_scan_take(json, '[');
    if (!(rows->is_list ? take_list(&scanner) : take_row(&scanner))) {
        return false;
    }
    if (is_wrapped) {
        rows->inside = span_between(start + 1, json->cursor - 1);
        return true;
    }
    bool takes_lines = !rows->is_list;
    while (takes_lines && json_scan_next(json) == '{') {
        rows->is_list = true;
        if (!take_listed_row(&scanner)) {
            return false;
        }
    }
    json_scan_next(json);
    return json->cursor == json->end || JSON_SCAN_FAIL(json, "expected the end", error);
}
