/* Reads `columns` in brine.json. */
#include "engine/prep/rows/columns.h"

#include "engine/checkpoint/named.h"
#include "engine/core/text/patterns.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum {
    NO_CATEGORY = -1 /* the place of an unknown one, which sets no one-hot feature */
};

#define NUMBER_KEYS "name", "input", "missing", "center", "scale", "clip"

struct column_reader {
    const struct model_signature *signature;
    struct region *region;
    struct error *error;
};

static bool keep_span(const struct column_reader *reader, const json_t *string, struct span *kept)
{
    const char *text = region_format(reader->region, reader->error, "%s", json_span(string).bytes);
    *kept = text ? span_of(text) : (struct span){0};
    return text != NULL;
}

static double number_of(const json_t *value)
{
    if (json_is_boolean(value)) {
        return json_is_true(value);
    }
    return json_is_number(value) ? json_number_value(value) : NAN;
}

static void check_keys(struct json_field entry, const char *const *known)
{
    const char *key = json_unlisted_key(entry.value, known);
    if (key) {
        JSON_FAIL(entry, ERROR_INVALID_ARGUMENT, "unknown key \"%.100s\". The keys here are", key);
        for (size_t i = 0; known[i]; i++) {
            error_append(entry.source.error, "%s %s", i ? "," : ":", known[i]);
        }
    }
}

static void read_input(const struct column_reader *reader, struct json_field entry,
                       struct column *column)
{
    const struct model_signature *signature = reader->signature;
    const char *name = json_as_string(json_get(entry, "input"), NULL);
    const struct tensor_signature *input =
        name ? find_named(name, signature->inputs, signature->input_count, sizeof *input)
             : signature->inputs;
    if (name ? !input : signature->input_count > 1) {
        JSON_FAIL(entry, ERROR_INVALID_ARGUMENT, "its \"input\" must name one of the model's:");
        for (size_t i = 0; i < signature->input_count; i++) {
            error_append(reader->error, "%s %s", i ? "," : "", signature->inputs[i].name);
        }
        return;
    }
    column->input = (size_t)(input - signature->inputs);
    column->dtype = input->dtype;
}

static bool sort_categories(struct category *list, size_t count,
                            int (*compare)(const void *, const void *))
{
    qsort(list, count, sizeof *list, compare);
    bool are_different = true;
    for (size_t i = 1; i < count; i++) {
        are_different &= compare(&list[i - 1], &list[i]) != 0;
    }
    return are_different;
}

static bool list_categories(const struct column_reader *reader, struct json_field list,
                            struct column *column)
{
    size_t count = column->category_count = json_array_size(list.value);
    column->texts = REGION_NEW(reader->region, struct category, count, reader->error);
    column->numbers = REGION_NEW(reader->region, struct category, count, reader->error);
    if (!column->texts || !column->numbers) {
        return false;
    }
    JSON_FOR_EACH (item, list) {
        struct category category = {.number = number_of(item.value), .value = (double)item.index};
        if (item.is_null) {
            column->missing_value = category.value;
        } else if (json_is_string(item.value)) {
            if (!keep_span(reader, item.value, &category.text)) {
                return false;
            }
            column->texts[column->text_count++] = category;
        } else if (json_expect(item, !isnan(category.number),
                               "a string, number, boolean or null")) {
            column->numbers[column->number_count++] = category;
        }
    }
    size_t null_count = count - column->text_count - column->number_count;
    return json_expect(
        list,
        count > null_count && null_count <= 1 &&
            sort_categories(column->texts, column->text_count, compare_category_texts) &&
            sort_categories(column->numbers, column->number_count, compare_category_numbers),
        "a list of different values");
}

/* The place of the category that `choice` names; NAN if it is absent. */
static double read_place(struct json_field choice, const json_t *categories)
{
    for (size_t i = 0; i < json_array_size(categories); i++) {
        const json_t *category = json_array_get(categories, i);
        if (json_equal(category, choice.value) || number_of(category) == number_of(choice.value) ||
            (choice.is_null && json_is_null(category))) {
            return (double)i;
        }
    }
    json_expect(choice, false, "one of the categories");
    return NAN;
}

static bool read_categories(const struct column_reader *reader, struct json_field entry,
                            struct column *column)
{
    struct json_field list = json_get(entry, "categories");
    column->is_one_hot = json_as_choice(json_get(entry, "encoding"), STRINGS("one_hot", "ordinal"),
                                        ERROR_INVALID_ARGUMENT, 0) == 0;
    if (!list_categories(reader, list, column)) {
        return false;
    }
    struct json_field unknown = json_get(entry, "unknown");
    column->unknown_value = json_as_number(unknown, -INFINITY, NAN);
    if (column->is_one_hot) {
        column->dropped_value = read_place(json_get(entry, "drop"), list.value);
        column->feature_count = column->category_count - !isnan(column->dropped_value);
        if (json_expect(unknown, column->unknown_value == 0, "0, to set no feature")) {
            column->unknown_value = NO_CATEGORY;
        }
    } else {
        json_expect(json_get(entry, "drop"), false, "left out of an ordinal column");
    }
    /* To scikit-learn's encoders, a NaN that they were not fitted on is an unknown category. */
    if (json_get(entry, "missing").value) {
        column->missing_value = read_place(json_get(entry, "missing"), list.value);
    } else if (isnan(column->missing_value)) {
        column->missing_value = column->unknown_value;
    }
    return json_is_sound(entry);
}

static double *read_per_feature(const struct column_reader *reader, struct json_field field,
                                size_t count, double fallback)
{
    double *numbers = REGION_NEW(reader->region, double, count, reader->error);
    bool is_list = json_is_array(field.value);
    json_expect(field, !is_list || json_array_size(field.value) == count,
                "a number, or a list of %zu: one for each feature", count);
    for (size_t i = 0; numbers && i < count; i++) {
        struct json_field item = is_list ? json_required(json_item(field, i), JSON_REAL) : field;
        numbers[i] = json_as_number(item, -INFINITY, fallback);
        json_expect(item, fallback == 0 || numbers[i] != 0, "other than 0");
    }
    return numbers;
}

static bool read_scaling(const struct column_reader *reader, struct json_field entry,
                         struct column *column)
{
    struct json_field center = json_get(entry, "center");
    struct json_field scale = json_get(entry, "scale");
    struct json_field clip = json_get(entry, "clip");
    column->least = clip.value ? number_of(json_array_get(clip.value, 0)) : -INFINITY;
    column->most = clip.value ? number_of(json_array_get(clip.value, 1)) : INFINITY;
    json_expect(clip, json_array_size(clip.value) == 2 && column->least <= column->most,
                "[least, most]");
    if (!dtype_is_float(column->dtype)) {
        json_expect(json_or(center, json_or(scale, clip)), false,
                    "left out, as the model takes integers there");
        JSON_FOR_EACH (member, entry) {
            double number = json_number_value(member.value);
            json_expect(member, number == floor(number) && fabs(number) <= INT32_MAX,
                        "a whole number, as the model takes integers there");
        }
    }
    column->centers = read_per_feature(reader, center, column->feature_count, 0);
    column->scales = read_per_feature(reader, scale, column->feature_count, 1);
    return column->centers && column->scales && json_is_sound(entry);
}

static bool read_column(const struct column_reader *reader, struct json_field entry,
                        struct column *column)
{
    *column = (struct column){
        .feature_count = 1, .missing_value = NAN, .unknown_value = NAN, .dropped_value = NAN};
    const json_t *name = json_is_object(entry.value) ? json_get(entry, "name").value : entry.value;
    if (!json_is_string(name)) {
        return JSON_FAIL(entry, ERROR_INVALID_ARGUMENT,
                         "expected a name, or an object with a \"name\" that is a string");
    }
    bool has_categories = json_get(entry, "categories").value != NULL;
    check_keys(entry, has_categories
                          ? STRINGS(NUMBER_KEYS, "categories", "encoding", "drop", "unknown")
                          : STRINGS(NUMBER_KEYS, "categories"));
    if (json_is_sound(entry)) {
        read_input(reader, entry, column);
    }
    if (!has_categories) {
        column->missing_value = json_as_number(json_get(entry, "missing"), -INFINITY, NAN);
    }
    return json_is_sound(entry) && keep_span(reader, name, &column->name) &&
           (!has_categories || read_categories(reader, entry, column)) &&
           read_scaling(reader, entry, column);
}

bool input_has_row_axis(const struct tensor_signature *input)
{
    return input->shape.rank > 1 ||
           (input->shape.rank == 1 && input->shape.dims[0] == FREE_DIMENSION);
}

static bool check_input(const struct tensor_signature *input, size_t feature_count,
                        struct error *error)
{
    const struct shape *shape = &input->shape;
    int first_axis = input_has_row_axis(input);
    const char *fault = NULL;
    if (!dtype_is_float(input->dtype) && input->dtype != DTYPE_INT64 &&
        input->dtype != DTYPE_INT32) {
        fault = "rows can fill only floats, INT32 and INT64";
    } else if (first_axis && shape->dims[0] > 1) {
        fault = "export the model with a free batch axis, or from one row";
    }
    for (int axis = first_axis; axis < shape->rank; axis++) {
        if (shape->dims[axis] == FREE_DIMENSION) {
            fault = "only the batch axis may be free, so state the other sizes in input_shape, or "
                    "fix them at export";
        }
    }
    if (fault) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "brine.json has columns, but the input '%s' is %s %s: %s", input->name,
                    dtype_name(input->dtype), shape_text(shape).text, fault);
    }
    int64_t wanted_count = shape_product(shape, first_axis, shape->rank);
    return (size_t)wanted_count == feature_count ||
           FAIL(error, ERROR_INVALID_ARGUMENT,
                "the columns in brine.json make %zu features, but the input '%s' takes %" PRId64
                ". List what the model was trained on, in that order, without the target",
                feature_count, input->name, wanted_count);
}

static bool check_inputs(const struct columns *columns, const struct model_signature *signature,
                         struct error *error)
{
    size_t feature_counts[MAX_MODEL_INPUTS] = {0};
    for (size_t i = 0; i < columns->count; i++) {
        feature_counts[columns->items[i].input] += columns->items[i].feature_count;
    }
    bool ok = true;
    for (size_t i = 0; ok && i < signature->input_count; i++) {
        ok = check_input(&signature->inputs[i], feature_counts[i], error);
    }
    return ok;
}

static void index_names(struct columns *columns)
{
    const struct column **named = columns->named;
    for (size_t i = 0; i < columns->count; i++) {
        named[i] = &columns->items[i];
    }
    qsort(named, columns->count, sizeof *named, compare_column_names);
    for (size_t i = 0; i < columns->count; i++) {
        struct column *column = &columns->items[named[i] - columns->items];
        if (columns->named_count > 0 &&
            span_equals(named[columns->named_count - 1]->name, column->name)) {
            column->next_same = named[--columns->named_count];
        }
        named[columns->named_count++] = column;
    }
}

const struct columns *columns_read(const json_t *setting, struct model_definition *definition,
                                   struct error *error)
{
    const struct column_reader reader = {&definition->signature, &definition->region, error};
    struct columns *columns = REGION_NEW(reader.region, struct columns, 1, error);
    if (!columns) {
        return NULL;
    }
    columns->count = json_array_size(setting);
    columns->items = REGION_NEW(reader.region, struct column, columns->count, error);
    columns->named = REGION_NEW(reader.region, const struct column *, columns->count, error);
    if (!columns->items || !columns->named) {
        return NULL;
    }
    struct json_field list =
        JSON_ROOT("brine.json: columns", setting, ERROR_INVALID_ARGUMENT, error);
    for (size_t i = 0; i < columns->count; i++) {
        if (!read_column(&reader, json_item(list, i), &columns->items[i])) {
            return NULL;
        }
    }
    index_names(columns);
    return check_inputs(columns, reader.signature, error) ? columns : NULL;
}
