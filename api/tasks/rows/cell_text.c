#include "api/tasks/rows/cell_text.h"

#include "api/wire/number_text.h"
#include "engine/core/allocate.h"

#include <math.h>
#include <strings.h>

enum {
    MAX_COMMA_NUMBER_BYTES = 64
};

static bool is_missing_word(struct span text)
{
    static const char *const words[] = {"",         "#N/A", "#N/A N/A", "#NA",    "-1.#IND",
                                        "-1.#QNAN", "-NaN", "-nan",     "1.#IND", "1.#QNAN",
                                        "<NA>",     "N/A",  "NA",       "NULL",   "NaN",
                                        "None",     "n/a",  "nan",      "null"};
    bool is_found = false;
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        is_found |= span_equals(text, span_of(words[i]));
    }
    return is_found;
}

static bool is_word(struct span text, const char *word)
{
    return text.size_bytes == strlen(word) && strncasecmp(text.bytes, word, text.size_bytes) == 0;
}

static double read_number(struct span text)
{
    if (span_skip(&text, SPAN("+")) && span_starts_with(text, SPAN("-"))) {
        return NAN;
    }
    double number = NAN;
    return number_read_double(text.bytes, span_end(text), &number) == span_end(text) ? number : NAN;
}

static double read_comma_number(struct span text)
{
    char copy[MAX_COMMA_NUMBER_BYTES];
    const char *comma = memchr(text.bytes, ',', text.size_bytes);
    if (!comma || text.size_bytes > sizeof copy) {
        return NAN;
    }
    memcpy(copy, text.bytes, text.size_bytes);
    copy[comma - text.bytes] = '.';
    return read_number(span_at(copy, text.size_bytes));
}

unsigned find_decimal_marks(struct span text)
{
    return (span_contains(text, SPAN(".")) ? DECIMAL_POINT : 0) |
           (span_contains(text, SPAN(",")) ? DECIMAL_COMMA : 0);
}

bool may_group_thousands(struct span text)
{
    struct span digits = span_trim(text, " \t+-");
    return digits.size_bytes >= strlen("1.000") && digits.size_bytes <= strlen("999.000") &&
           digits.bytes[0] != '0' && span_trim(digits, "0123456789").size_bytes == 1 &&
           (span_end(digits)[-4] == '.' || span_end(digits)[-4] == ',');
}

struct cell cell_from_text(struct span text, bool takes_decimal_comma)
{
    struct span bare = span_trim(text, " \t");
    struct cell cell = {text, .number = read_number(bare)};
    if (isnan(cell.number)) {
        cell.is_missing = is_missing_word(bare);
        if (is_word(bare, "true") || is_word(bare, "false")) {
            cell.number = is_word(bare, "true");
        } else if (takes_decimal_comma) {
            cell.number = read_comma_number(bare);
        }
    }
    return cell;
}
