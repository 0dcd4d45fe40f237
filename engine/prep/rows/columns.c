/* From cells to features. Like scikit-learn, this computes in doubles and rounds once. */
#include "engine/prep/rows/columns.h"

#include "engine/core/allocate.h"
#include "engine/core/text/utf8.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/param.h>
#include <utf8proc.h>

enum {
    MAX_QUOTED_BYTES = 60,
    MAX_LISTED_CATEGORIES = 8,
    MAX_COMPOSED_BYTES = 1024, /* putting marks in order takes time by the square of their count */
};

static int compare_spans(struct span left, struct span right)
{
    size_t size_bytes = MIN(left.size_bytes, right.size_bytes);
    int order = size_bytes ? memcmp(left.bytes, right.bytes, size_bytes) : 0;
    return order ? order : (left.size_bytes > size_bytes) - (right.size_bytes > size_bytes);
}

int compare_column_names(const void *left, const void *right)
{
    return compare_spans((*(const struct column *const *)left)->name,
                         (*(const struct column *const *)right)->name);
}

static int compare_trimmed_texts(const void *left, const void *right)
{
    return compare_spans(span_trim(((const struct category *)left)->text, " \t"),
                         span_trim(((const struct category *)right)->text, " \t"));
}

/* The order suits a search by compare_trimmed_texts() too. */
int compare_category_texts(const void *left, const void *right)
{
    int order = compare_trimmed_texts(left, right);
    return order ? order
                 : compare_spans(((const struct category *)left)->text,
                                 ((const struct category *)right)->text);
}

int compare_category_numbers(const void *left, const void *right)
{
    double first = ((const struct category *)left)->number;
    double second = ((const struct category *)right)->number;
    return (first > second) - (first < second);
}

const struct column *columns_find(const struct columns *columns, struct span name)
{
    const struct column *wanted = &(struct column){.name = name};
    const struct column *const *found = bsearch(&wanted, columns->named, columns->named_count,
                                                sizeof *columns->named, compare_column_names);
    return found ? *found : NULL;
}

static const struct category *find_text(const struct column *column, struct span text)
{
    return bsearch(&(struct category){.text = text}, column->texts, column->text_count,
                   sizeof *column->texts, compare_category_texts);
}

static const struct category *find_category(const struct column *column, struct cell cell)
{
    const struct category *found = cell.text.bytes ? find_text(column, cell.text) : NULL;
    if (!found && !isnan(cell.number)) {
        found = bsearch(&(struct category){.number = cell.number}, column->numbers,
                        column->number_count, sizeof *column->numbers, compare_category_numbers);
    }
    return found || !cell.text.bytes ? found : find_text(column, span_trim(cell.text, " \t"));
}

static bool refuse_cell(struct cell cell, const char *problem, struct error *error)
{
    struct span start = span_first(cell.text, MAX_QUOTED_BYTES);
    return FAIL(error, ERROR_INVALID_ARGUMENT, "'%.*s%s' %s", (int)start.size_bytes, start.bytes,
                start.size_bytes < cell.text.size_bytes ? "..." : "", problem);
}

static bool refuse_category(const struct column *column, struct cell cell, struct error *error)
{
    refuse_cell(cell, "is none of its categories:", error);
    size_t count = column->text_count + column->number_count;
    for (size_t i = 0; i < MIN(count, MAX_LISTED_CATEGORIES); i++) {
        error_append(error, "%s", i > 0 ? "," : "");
        if (i < column->text_count) {
            error_append(error, " '%.*s'", MAX_QUOTED_BYTES, column->texts[i].text.bytes);
        } else {
            error_append(error, " %.15g", column->numbers[i - column->text_count].number);
        }
    }
    if (count > MAX_LISTED_CATEGORIES) {
        error_append(error, " and %zu more", count - MAX_LISTED_CATEGORIES);
    }
    return false;
}

static double scale_feature(const struct column *column, size_t feature, double value)
{
    double scaled = (value - column->centers[feature]) / column->scales[feature];
    return scaled < column->least ? column->least : MIN(scaled, column->most);
}

static bool check_number(const struct column *column, struct cell cell, struct error *error)
{
    if (!isfinite(cell.number)) {
        return refuse_cell(cell, isnan(cell.number) ? "is not a number" : "is not finite", error);
    }
    double scaled = scale_feature(column, 0, cell.number);
    if (dtype_is_float(column->dtype)) {
        return isfinite(dtype_round_float(column->dtype, (float)scaled)) ||
               refuse_cell(cell, "is too large for the model", error);
    }
    /* Past 2^53, a double no longer tells neighbouring integers apart. */
    double bound = column->dtype == DTYPE_INT32 ? 0x1p31 : 0x1p53;
    return (scaled == floor(scaled) || refuse_cell(cell, "is not a whole number", error)) &&
           (fabs(scaled) < bound || refuse_cell(cell, "is too large for the model", error));
}

static const struct category *find_padded_text(const struct column *column, struct span text)
{
    return bsearch(&(struct category){.text = text}, column->texts, column->text_count,
                   sizeof *column->texts, compare_trimmed_texts);
}

/* Python, JSON and spreadsheets each write booleans in their own letter case. */
static const struct category *find_boolean_text(const struct column *column, struct span text)
{
    static const char *const words[][3] = {{"True", "true", "TRUE"}, {"False", "false", "FALSE"}};
    const struct category *found = NULL;
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        bool is_meant = text.size_bytes == strlen(*words[i]) &&
                        strncasecmp(text.bytes, *words[i], text.size_bytes) == 0;
        for (size_t k = 0; is_meant && !found && k < COUNT_OF(words[i]); k++) {
            found = find_padded_text(column, span_of(words[i][k]));
        }
    }
    return found;
}

/* A category in another encoding, with its accents as marks of their own, or without the spaces
 * that it was fitted with, must not pass for an unknown one. */
static bool read_unlisted(const struct column *column, struct cell cell, double *value,
                          struct error *error)
{
    struct span text = span_trim(cell.text, " \t");
    if (utf8_valid_bytes(text) < text.size_bytes) {
        return refuse_cell(cell, "is not UTF-8: in Excel, save as \"CSV UTF-8\"", error);
    }
    const struct category *category = find_padded_text(column, text);
    category = category ? category : find_boolean_text(column, text);
    if (!category && utf8_count(text) < text.size_bytes && text.size_bytes <= MAX_COMPOSED_BYTES) {
        uint8_t *composed;
        ssize_t size_bytes = utf8proc_map(span_unsigned(text), (ssize_t)text.size_bytes, &composed,
                                          UTF8PROC_COMPOSE);
        if (size_bytes < 0) {
            raise_allocation_failure(error, HERE, (struct device_id){DEVICE_CPU, 0},
                                     text.size_bytes, "a category");
            return false;
        }
        category = find_padded_text(column, span_at(composed, (size_t)size_bytes));
        free(composed);
    }
    *value = category ? category->value : column->unknown_value;
    return !isnan(*value) || refuse_category(column, cell, error);
}

bool column_read_cell(const struct column *column, struct cell cell, double *value,
                      struct error *error)
{
    const struct category *category = column->category_count ? find_category(column, cell) : NULL;
    if (category) {
        *value = category->value;
        return true;
    }
    if (cell.is_missing) {
        *value = column->missing_value;
        return !isnan(*value) ||
               FAIL(error, ERROR_INVALID_ARGUMENT,
                    "the value is missing, and brine.json gives the column no 'missing' one");
    }
    if (column->category_count == 0) {
        *value = cell.number;
        return check_number(column, cell, error);
    }
    return read_unlisted(column, cell, value, error);
}

static char *write_feature(enum dtype dtype, double number, char *element)
{
    if (dtype == DTYPE_FP64) {
        return mempcpy(element, &number, sizeof number);
    }
    if (dtype_is_float(dtype)) {
        dtype_write_float(dtype, element, (float)number);
        return element + dtype_size_bytes(dtype);
    }
    int64_t integer = (int64_t)number;
    return mempcpy(element, &integer, dtype_size_bytes(dtype));
}

char *column_write_features(const struct column *column, double value, char *features)
{
    if (!column->is_one_hot) {
        return write_feature(column->dtype, scale_feature(column, 0, value), features);
    }
    size_t feature = 0;
    for (size_t place = 0; place < column->category_count; place++) {
        if ((double)place != column->dropped_value) {
            double scaled = scale_feature(column, feature++, (double)place == value);
            features = write_feature(column->dtype, scaled, features);
        }
    }
    return features;
}
