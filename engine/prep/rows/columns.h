/* A tabular model's columns, as brine.json lists them: how each cell of a row becomes features. */
#pragma once

#include "engine/json/json_reader.h"
#include "engine/model/model_definition.h"

/* One value of a row, however it was sent. A boolean is the number 0 or 1. */
struct cell {
    struct span text; /* as it was written, without quotes */
    double number;    /* NAN if the text is no number */
    bool is_missing;  /* it is empty, or a word such as NA */
};

struct category {
    struct span text; /* `bytes` is NULL for a number, and for null */
    double number;    /* NAN for a string, and for null */
    double value;     /* its place in the list */
};

struct column {
    struct span name;               /* a zero byte follows it */
    const struct column *next_same; /* the next that reads the same cell, or NULL */
    size_t input;                   /* in the signature */
    enum dtype dtype;               /* that input's */
    size_t feature_count;

    /* Each of these three is NAN if such a cell is refused. */
    double missing_value;
    double unknown_value;
    double dropped_value; /* NAN if every category has a feature */

    /* Each list is sorted. Both are empty for a column of numbers. */
    struct category *texts;
    size_t text_count;
    struct category *numbers;
    size_t number_count;
    size_t category_count; /* with any null */
    bool is_one_hot;

    double *centers; /* one for each feature, like the scales */
    double *scales;
    double least;
    double most;
};

struct columns {
    struct column *items; /* in the order of the features */
    size_t count;
    const struct column **named; /* the first of each name, sorted by it */
    size_t named_count;
};

/* Checks the setting against the model's inputs. The result lives in the definition's region. */
const struct columns *columns_read(const json_t *setting, struct model_definition *definition,
                                   struct error *error);

/* The first column with this name, or NULL. */
const struct column *columns_find(const struct columns *columns, struct span name);

/* False for an input of fixed size and one axis, which is one row's features. */
bool input_has_row_axis(const struct tensor_signature *input);

/* The orders of `named` and of the categories, for qsort() and bsearch(). */
int compare_column_names(const void *left, const void *right);
int compare_category_texts(const void *left, const void *right);
int compare_category_numbers(const void *left, const void *right);

/* Sets `value` to the number before scaling, or to the category's place. It is never NAN. */
bool column_read_cell(const struct column *column, struct cell cell, double *value,
                      struct error *error);

/* Writes the column's features for such a value, and returns their end. */
char *column_write_features(const struct column *column, double value, char *features);
