#include "engine/prep/rows/table.h"

#include "engine/model/size_rules.h"
#include "engine/prep/stages.h"

#include <math.h>
#include <sys/param.h>

struct table {
    struct buffer *values; /* [rows, columns] of doubles, as column_read_cell() gives them */
    size_t row_count;
    size_t done_count;
    size_t running_count;
    int64_t padded_count;       /* the rows of the running part's inputs */
    struct prediction_item row; /* its outputs are views of one row of the real item's */
};

static const char *load(struct prep *prep, struct prep_source source, struct error *error)
{
    prep->columns =
        columns_read(model_files_setting(source.files, "columns"), source.definition, error);
    return prep->columns ? region_format(&source.definition->region, error, "rows of %zu columns",
                                         prep->columns->named_count)
                         : NULL;
}

static double *values_of(const struct prediction *prediction, size_t row)
{
    return (double *)prediction->table->values->data + row * prediction->prep->columns->count;
}

static bool grow_values(struct table *table, size_t row_bytes, struct error *error)
{
    size_t used_bytes = table->row_count * row_bytes;
    if (table->values && used_bytes < table->values->size_bytes) {
        return true;
    }
    struct buffer *grown =
        BUFFER_CREATE(host_memory(), MAX(2 * used_bytes, row_bytes), "a request's rows", error);
    if (!grown) {
        return false;
    }
    if (table->values) {
        memcpy(grown->data, table->values->data, used_bytes);
    }
    buffer_release(table->values);
    table->values = grown;
    return true;
}

bool table_add_row(struct prediction *prediction, struct error *error)
{
    if (!prediction->table && prediction_add_item(prediction, error)) {
        prediction->table = REGION_NEW(&prediction->region, struct table, 1, error);
    }
    struct table *table = prediction->table;
    if (table && table->row_count == MAX_ROW_COUNT) {
        return FAIL(error, ERROR_TOO_LARGE,
                    "the request has over %d rows: send them in parts, or use brine predict",
                    MAX_ROW_COUNT);
    }
    size_t count = prediction->prep->columns->count;
    if (!table || !cancellation_allows(prediction->cancellation, error) ||
        !grow_values(table, count * sizeof(double), error)) {
        return false;
    }
    double *values = values_of(prediction, table->row_count++);
    for (size_t i = 0; i < count; i++) {
        values[i] = NAN;
    }
    return true;
}

bool table_set_cell(struct prediction *prediction, const struct column *column, struct cell cell,
                    struct error *error)
{
    double *values = values_of(prediction, prediction->table->row_count - 1);
    for (; column; column = column->next_same) {
        double *value = &values[column - prediction->prep->columns->items];
        if (!(isnan(*value) ? column_read_cell(column, cell, value, error)
                            : FAIL(error, ERROR_INVALID_ARGUMENT, "it is given twice"))) {
            error_add_context(error, "column '%.100s'", column->name.bytes);
            return false;
        }
    }
    return true;
}

bool table_check_row(const struct prediction *prediction, struct error *error)
{
    const struct columns *columns = prediction->prep->columns;
    const double *values = values_of(prediction, prediction->table->row_count - 1);
    for (size_t i = 0; i < columns->count; i++) {
        if (isnan(values[i])) {
            return FAIL(error, ERROR_INVALID_ARGUMENT, "column '%.100s' is absent%s",
                        columns->items[i].name.bytes,
                        isnan(columns->items[i].missing_value) ? ""
                                                               : ": send null if it is unknown");
        }
    }
    return true;
}

size_t table_row_count(const struct prediction *prediction)
{
    return prediction->table ? prediction->table->row_count : 0;
}

static void shape_inputs(const struct model_signature *signature, int64_t row_count,
                         struct shape *shapes)
{
    for (size_t i = 0; i < signature->input_count; i++) {
        shapes[i] = signature->inputs[i].shape;
        if (input_has_row_axis(&signature->inputs[i])) {
            shapes[i].dims[0] = row_count;
        }
    }
}

/* A program may have been exported for no fewer than some rows. If rows stay apart, copies of the
 * last make up the number. Otherwise the run reports what the program takes. */
static int64_t pad_rows(const struct model_definition *definition, int64_t row_count,
                        int64_t most_count)
{
    for (int64_t count = row_count; count <= most_count; count++) {
        struct shape shapes[MAX_MODEL_INPUTS];
        struct error ignored;
        shape_inputs(&definition->signature, count, shapes);
        if (size_rules_check(definition, shapes, &ignored)) {
            return count;
        }
    }
    return row_count;
}

static bool make_part(struct prediction *prediction, struct batching batching,
                      struct tensor *inputs, struct error *error)
{
    const struct model_definition *definition = prediction->prep->definition;
    const struct columns *columns = prediction->prep->columns;
    struct table *table = prediction->table;
    table->running_count =
        MIN(table->row_count - table->done_count, (size_t)MAX(batching.max_batch_size, 1));
    table->padded_count =
        pad_rows(definition, (int64_t)table->running_count, batching.max_batch_size);
    struct shape shapes[MAX_MODEL_INPUTS];
    char *ends[MAX_MODEL_INPUTS] = {0};
    shape_inputs(&definition->signature, table->padded_count, shapes);
    for (size_t i = 0; i < definition->signature.input_count; i++) {
        if (!TENSOR_CREATE(&inputs[i], definition->signature.inputs[i].dtype, shapes[i],
                           "the features of rows", error)) {
            return false;
        }
        ends[i] = tensor_data(&inputs[i]);
    }
    for (size_t row = 0; row < (size_t)table->padded_count; row++) {
        const double *values =
            values_of(prediction, table->done_count + MIN(row, table->running_count - 1));
        for (size_t i = 0; i < columns->count; i++) {
            const struct column *column = &columns->items[i];
            ends[column->input] = column_write_features(column, values[i], ends[column->input]);
        }
    }
    return true;
}

/* Makes room for all the rows' outputs, each like those of `firsts`. */
static bool make_outputs(struct prediction *prediction, const struct tensor *firsts,
                         struct error *error)
{
    struct table *table = prediction->table;
    size_t count = prediction->prep->output_count;
    struct bundle *views = region_allocate_at(
        &prediction->region, 1, sizeof *views + count * sizeof *views->outputs, HERE, error);
    if (!views) {
        return false;
    }
    struct tensor layouts[MAX_MODEL_OUTPUTS];
    for (size_t i = 0; i < count; i++) {
        views->outputs[i] = tensor_layout(firsts[i].dtype, firsts[i].shape);
        layouts[i] = tensor_layout(firsts[i].dtype, SHAPE((int64_t)table->row_count,
                                                          shape_element_count(&firsts[i].shape)));
    }
    views->output_count = count;
    table->row.outputs = views;
    prediction->items->outputs = bundle_create(host_memory(), layouts, count, error);
    return prediction->items->outputs != NULL;
}

static bool refuse_output(const struct tensor *output, struct error *error)
{
    return FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                "the model's output has shape %s, which is not one answer for each row",
                shape_text(&output->shape).text);
}

static bool take_part(struct prediction *prediction, const struct bundle *outputs,
                      struct error *error)
{
    const struct prep *prep = prediction->prep;
    struct table *table = prediction->table;
    struct tensor firsts[MAX_MODEL_OUTPUTS];
    for (size_t i = 0; i < prep->output_count; i++) {
        const struct tensor *output = &outputs->outputs[prep->output_places[i]];
        bool has_rows = output->shape.rank > 0 && output->shape.dims[0] == table->padded_count;
        firsts[i] = has_rows ? tensor_item(output, 0) : *output;
        if ((!has_rows && table->padded_count > 1) ||
            (prep->head->reads_vectors && shape_element_count(&firsts[i].shape) != prep->width) ||
            (table->done_count > 0 &&
             !shape_equal(&firsts[i].shape, &table->row.outputs->outputs[i].shape))) {
            return refuse_output(output, error);
        }
    }
    if (table->done_count == 0 && !make_outputs(prediction, firsts, error)) {
        return false;
    }
    for (size_t i = 0; i < prep->output_count; i++) {
        size_t row_bytes = tensor_size_bytes(&firsts[i]);
        char *all = tensor_data(&prediction->items->outputs->outputs[i]);
        memcpy(all + table->done_count * row_bytes, tensor_data(&firsts[i]),
               table->running_count * row_bytes);
    }
    table->done_count += table->running_count;
    prediction->done_count = table->done_count == table->row_count;
    return true;
}

const struct prediction_item *table_row(const struct prediction *prediction, size_t row)
{
    struct bundle *views = prediction->table->row.outputs;
    for (size_t i = 0; i < views->output_count; i++) {
        struct tensor share = tensor_item(&prediction->items->outputs->outputs[i], (int64_t)row);
        views->outputs[i].buffer = share.buffer;
        views->outputs[i].offset = share.offset;
    }
    return &prediction->table->row;
}

void table_release(struct table *table)
{
    if (table) {
        buffer_release(table->values);
    }
}

const struct input_adapter row_adapter = {"rows", "rows", load, make_part, take_part};
