/* The rows of one request. They are one item of its prediction, which runs a batch at a time, so
 * that a row costs only its values and its outputs. */
#pragma once

#include "engine/prep/prediction.h"
#include "engine/prep/rows/columns.h"

enum {
    MAX_ROW_COUNT = 1000 * 1000 /* in one request */
};

/* Begins a row whose cells are yet to be set. */
bool table_add_row(struct prediction *prediction, struct error *error);

/* Gives the latest row's cell to `column`, and to the others of its name. */
bool table_set_cell(struct prediction *prediction, const struct column *column, struct cell cell,
                    struct error *error);

/* Fails, naming it, on a column of the latest row that has been given no cell. */
bool table_check_row(const struct prediction *prediction, struct error *error);

size_t table_row_count(const struct prediction *prediction);

/* Once all have run: one row's outputs, as an item that lasts until the next call. */
const struct prediction_item *table_row(const struct prediction *prediction, size_t row);

/* Accepts NULL. */
void table_release(struct table *table);
