/* From the packed rows of sequences to one row for each. */
#include "engine/graph/ops/reference.h"
#include "engine/graph/ops/shape_rules.h"

#include <math.h>

static bool infer_pool_rows(const struct op_call *call, struct error *error)
{
    const struct shape *shape = &call->inputs[POOLED_X]->shape;
    const struct shape *counts = &call->inputs[POOLED_KEY_COUNTS]->shape;
    bool fits = shape->rank == 2 && counts->rank == 1;
    for (size_t i = POOLED_OFFSETS; i < POOLED_INPUT_COUNT; i++) {
        fits &= call->inputs[i]->dtype == DTYPE_INT64;
    }
    if (!fits) {
        return FAIL(error, ERROR_INVALID_DIMENSION,
                    "expected a matrix and vectors of INT64, got %s and %s", shape_text(shape).text,
                    shape_text(counts).text);
    }
    return require_fp32(call, 1, error) &&
           require_shape("offsets", call->inputs[POOLED_OFFSETS], SHAPE(counts->dims[0] + 1),
                         error) &&
           require_shape("columns", call->inputs[POOLED_COLUMNS], SHAPE(shape->dims[0]), error) &&
           set_output(call, DTYPE_FP32, SHAPE(counts->dims[0], shape->dims[1]), error);
}

static double reference_pool_rows(const struct op_call *call, const int64_t *index)
{
    const struct tensor *columns = call->inputs[POOLED_COLUMNS];
    int64_t start = integer_at(call->inputs[POOLED_OFFSETS], index);
    int64_t end = start + integer_at(call->inputs[POOLED_KEY_COUNTS], index);
    double largest = -INFINITY;
    double last = 0;
    double sum = 0;
    double count = 0;
    double weighted_sum = 0;
    double total_weight = 0;
    for (int64_t row = start; row < end; row++) {
        int64_t column = integer_at(columns, &row);
        if (column >= 0) {
            double weight = (double)(column - integer_at(columns, &start) + 1);
            last = element_at(call->inputs[POOLED_X], INDEX(row, index[1]));
            largest = last > largest || isnan(last) ? last : largest;
            sum += last;
            count++;
            weighted_sum += weight * last;
            total_weight += weight;
        }
    }
    const double results[] = {
        [ROWS_MAX] = largest,
        [ROWS_LAST] = last,
        [ROWS_SUM] = sum,
        [ROWS_SUM_OVER_ROOT] = sum / sqrt(fmax(count, 1)),
        [ROWS_MEAN] = sum / fmax(count, 1),
        [ROWS_WEIGHTED_MEAN] = weighted_sum / fmax(total_weight, 1),
    };
    return results[call->args->row_pooling];
}

/* x [rows, width], offsets [sequences + 1], key counts [sequences], columns [rows]: gives
 * [sequences, width], as kernels/row_pooling.h says. A sequence's columns increase. */
const struct op_info op_pool_rows = {
    .name = "pool_rows",
    .input_counts = {POOLED_INPUT_COUNT, POOLED_INPUT_COUNT},
    .layout = LAYOUT_ROW_MAJOR,
    .infer = infer_pool_rows,
    .reference_element = reference_pool_rows,
};
