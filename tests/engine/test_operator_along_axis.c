/* OP_REDUCE, OP_SCAN, OP_SORT and OP_POOL_ROWS. */
#include "engine/core/allocate.h"
#include "tests/engine/operands.h"

#include <criterion/criterion.h>
#include <math.h>

static struct value *along(struct builder *builder, enum op_kind op, struct value *x,
                           enum reduction kind, int first_axis, int last_axis)
{
    return BUILD(builder, op, ((union op_args){.reduce = {kind, first_axis, last_axis}}), x);
}

/* Every reduction but the product, which would overflow, and the running sum. Ends the trial. */
static void check_folds(struct trial *trial, struct value *x, enum dtype dtype, int first_axis,
                        int last_axis)
{
    struct builder *builder = &trial->builder;
    enum reduction kind = dtype == DTYPE_FP32 ? REDUCTION_MEAN : REDUCTION_MAX;
    for (; kind <= REDUCTION_ARGMIN; kind++) {
        build_output(builder, along(builder, OP_REDUCE, x, kind, first_axis, last_axis));
    }
    build_output(builder, along(builder, OP_REDUCE, x, REDUCTION_SUM, first_axis, last_axis));
    trial_check(trial, along(builder, OP_SCAN, x, REDUCTION_SUM, last_axis, last_axis),
                dtype_name(dtype));
}

Test(along_axis, any_run_of_axes_in_any_layout)
{
    for (int i = 0; i < 80; i++) {
        enum dtype dtype = computable_dtypes[i % 2];
        struct trial trial;
        trial_begin(&trial);
        struct shape shape = random_shape(1);
        int first_axis = (int)random_between(0, shape.rank - 1);
        int last_axis = (int)random_between(first_axis, shape.rank - 1);
        struct value *x = i % 4 ? randomly_strided_input(&trial, dtype, shape, -9, 9)
                                : randomly_permuted_input(&trial, shape);
        check_folds(&trial, x, dtype, first_axis, last_axis);
    }
}

Test(along_axis, long_lines_and_many_lines)
{
    const struct shape shapes[] = {SHAPE(1, 20011, 1), SHAPE(3, 4099, 1), SHAPE(2, 1500, 3),
                                   SHAPE(1, 300, 70),  SHAPE(900, 3, 1),  SHAPE(2, 2, 1100)};
    for (size_t i = 0; i < 2 * COUNT_OF(shapes); i++) {
        struct trial trial;
        trial_begin(&trial);
        struct value *x =
            i % 2 ? trial_typed_input(&trial, DTYPE_INT64, shapes[i / 2], INT64_MIN, INT64_MAX)
                  : trial_typed_input(&trial, DTYPE_FP32, shapes[i / 2], -99, 101);
        check_folds(&trial, x, computable_dtypes[i % 2], 1, 1);
    }
}

Test(along_axis, the_first_nan_is_both_extremes)
{
    const int64_t lengths[] = {9, 5000};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        int64_t length = lengths[i];
        struct trial trial;
        trial_begin(&trial);
        struct value *x = trial_input(&trial, SHAPE(4, length), 1);
        float *numbers = trial_last_input(&trial);
        numbers[1] = INFINITY;
        numbers[length / 2] = numbers[length - 1] = NAN;
        numbers[length + 3] = numbers[2 * length - 2] = INFINITY;
        for (int64_t place = 0; place < length; place++) {
            numbers[2 * length + place] = -INFINITY;
        }
        check_folds(&trial, x, DTYPE_FP32, 1, 1);
    }
}

Test(along_axis, gemms_of_floats_and_of_integers_that_wrap)
{
    const struct shape shapes[] = {SHAPE(3, 7, 5), SHAPE(2, 600, 1), SHAPE(1, 90, 3)};
    for (size_t i = 0; i < 2 * COUNT_OF(shapes); i++) {
        enum dtype dtype = computable_dtypes[i % 2];
        struct shape shape = shapes[i / 2];
        struct trial trial;
        struct builder *builder = trial_begin(&trial);
        struct value *x = trial_typed_input(&trial, dtype, shape, 0, 0);
        for (int64_t place = 0; place < shape_element_count(&shape); place++) {
            if (dtype == DTYPE_INT64) {
                trial_set_last_input(&trial, place, 2 * random_between(-50, 50) + 1);
            } else {
                trial_last_input(&trial)[place] = (float)random_between(-134, -122) / 128;
            }
        }
        build_output(builder, along(builder, OP_REDUCE, x, REDUCTION_PRODUCT, 1, 1));
        trial_check(&trial, along(builder, OP_SCAN, x, REDUCTION_PRODUCT, 1, 1), "products");
    }
}

/* Squares of these overflow fp16, though the inputs and the results do not. */
Test(along_axis, a_norm_of_large_values_keeps_its_statistics_in_fp32)
{
    for (int axis = 1; axis <= 2; axis++) {
        struct trial trial;
        struct builder *builder = trial_begin(&trial);
        struct value *x = trial_input(&trial, SHAPE(3, 24, 40), 3000);
        struct value *squares = APPLY(builder, FUNCTION_MULTIPLY, x, x);
        struct value *mean = along(builder, OP_REDUCE, squares, REDUCTION_MEAN, axis, axis);
        struct value *padded = APPLY(builder, FUNCTION_ADD, mean, float_scalar(builder, 1e-6F));
        struct value *root = APPLY(builder, FUNCTION_SQRT, padded);
        build_output(builder, APPLY(builder, FUNCTION_DIVIDE, squares, padded));
        trial_check(&trial, APPLY(builder, FUNCTION_DIVIDE, x, root), "RMS norm");
    }
}

Test(along_axis, an_empty_axis_gives_zero_one_or_nan)
{
    for (int axis = 0; axis < 3; axis++) {
        struct shape shape = SHAPE(2, 3, 4);
        shape.dims[axis] = 0;
        struct trial trial;
        struct builder *builder = trial_begin(&trial);
        struct value *x = trial_input(&trial, shape, 1);
        for (enum reduction kind = REDUCTION_SUM; kind <= REDUCTION_MEAN; kind++) {
            build_output(builder, along(builder, OP_REDUCE, x, kind, axis, axis));
            build_output(builder, along(builder, OP_REDUCE, x, kind, 0, 1));
        }
        trial_check(&trial, along(builder, OP_SCAN, x, REDUCTION_SUM, axis, axis), "empty");
    }
}

/* The sequences have a prompt, no key, holes in the mask, one row, and nothing but a prompt. A row
 * that is no key follows two of them, and each row that must be left out holds a NaN. */
Test(along_axis, packed_sequences_are_pooled_in_every_way)
{
    const int64_t offsets[] = {0, 4, 5, 9, 10, 12};
    const int64_t key_counts[] = {4, 0, 3, 1, 2};
    const int64_t columns[] = {-2, -1, 0, 1, 0, 2, 3, 7, 0, 0, -2, -1, 0};
    const int64_t widths[] = {1, 7, 1300};
    for (size_t i = 0; i < COUNT_OF(widths); i++) {
        struct trial trial;
        struct builder *builder = trial_begin(&trial);
        struct value *inputs[POOLED_INPUT_COUNT];
        inputs[POOLED_X] = trial_input(&trial, SHAPE(COUNT_OF(columns), widths[i]), 1);
        const int64_t left_out[] = {0, 1, 4, 8, 10, 11, 12};
        for (size_t row = 0; row < COUNT_OF(left_out); row++) {
            trial_last_input(&trial)[left_out[row] * widths[i]] = NAN;
        }
        inputs[POOLED_OFFSETS] = trial_integers(&trial, offsets, COUNT_OF(offsets));
        inputs[POOLED_KEY_COUNTS] = trial_integers(&trial, key_counts, COUNT_OF(key_counts));
        inputs[POOLED_COLUMNS] = trial_integers(&trial, columns, COUNT_OF(columns));
        for (enum row_pooling kind = ROWS_LAST; kind <= ROWS_WEIGHTED_MEAN; kind++) {
            build_output(builder,
                         build_node(builder, OP_POOL_ROWS, (union op_args){.row_pooling = kind},
                                    inputs, POOLED_INPUT_COUNT));
        }
        union op_args largest = {.row_pooling = ROWS_MAX};
        trial_check(&trial, build_node(builder, OP_POOL_ROWS, largest, inputs, POOLED_INPUT_COUNT),
                    "pooled rows");
    }
}

static struct value *sort(struct builder *builder, struct value *x, int64_t count,
                          bool is_descending)
{
    return BUILD(builder, OP_SORT, (union op_args){.is_descending = is_descending}, x,
                 emit_integer(builder, count));
}

Test(along_axis, sorting_keeps_the_order_of_equal_elements)
{
    for (int i = 0; i < 40; i++) {
        enum dtype dtype = computable_dtypes[i % 2];
        struct trial trial;
        struct builder *builder = trial_begin(&trial);
        struct shape shape = random_shape(1);
        int64_t length = shape.dims[shape.rank - 1];
        struct value *x = randomly_strided_input(&trial, dtype, shape, -9, 9);
        int64_t count = i % 3 ? random_between(0, length) : length;
        trial_check(&trial, sort(builder, x, count, i / 2 % 2), dtype_name(dtype));
    }
}

Test(along_axis, sorting_takes_rows_of_any_length)
{
    const struct {
        int64_t row_count;
        int64_t length;
        int64_t kept_count;
    } cases[] = {{3, 100, 100},  {2, 512, 512},   {2, 513, 513},
                 {3, 1500, 700}, {1, 2600, 2600}, {1, 8300, 50}};
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        struct shape shape = SHAPE(cases[i / 2].row_count, cases[i / 2].length);
        struct trial trial;
        struct builder *builder = trial_begin(&trial);
        struct value *x;
        if (i % 2) {
            x = trial_typed_input(&trial, DTYPE_INT64, shape, INT64_MIN, INT64_MAX);
            trial_set_last_input(&trial, 70, INT64_MIN);
            trial_set_last_input(&trial, 80, INT64_MAX);
        } else {
            const float special[] = {0, NAN, INFINITY, -0.F, -NAN, -INFINITY, 0, NAN};
            x = trial_typed_input(&trial, DTYPE_FP32, shape, -3000, 3000);
            for (size_t place = 0; place < COUNT_OF(special); place++) {
                trial_last_input(&trial)[place * (shape.dims[1] / 8)] = special[place];
            }
        }
        build_output(builder, sort(builder, x, cases[i / 2].kept_count, false));
        trial_check(&trial, sort(builder, x, cases[i / 2].kept_count, true), "long rows");
    }
}
