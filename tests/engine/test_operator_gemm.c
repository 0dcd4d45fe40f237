/* Linear layers and convolutions with each combination of fused steps, and GEMMs. */
#include "engine/core/allocate.h"
#include "tests/engine/operands.h"

#include <criterion/criterion.h>
#include <math.h>
#include <stdio.h>

static const struct activation relu = {ACTIVATION_RELU, 0, 0};

static struct value *random_bias(struct trial *trial, int64_t length)
{
    return random_between(0, 2) ? trial_weight(trial, SHAPE(length), 1) : NULL;
}

static struct value *random_epilogue(struct trial *trial, struct value *x, struct shape shape)
{
    if (random_between(0, 1)) {
        x = emit_add(&trial->builder, trial_input(trial, shape, 1), x);
    }
    return random_between(0, 1) ? emit_activation(&trial->builder, x, relu) : x;
}

Test(gemm, linear_layers_of_awkward_sizes)
{
    const int64_t row_counts[] = {1, 2, 7, 33, 197, 1031, 1280};
    const int64_t widths[] = {1, 2, 3, 8, 17, 48, 70};
    for (int i = 0; i < 70; i++) {
        struct trial trial;
        struct builder *builder = trial_begin(&trial);
        int64_t inputs = widths[random_between(0, COUNT_OF(widths) - 1)];
        int64_t outputs = widths[random_between(0, COUNT_OF(widths) - 1)];
        int64_t rows = row_counts[i % COUNT_OF(row_counts)];
        struct shape shape = i % 3 ? SHAPE(rows, inputs) : SHAPE(2, rows, inputs);
        struct value *x = trial_input(&trial, i == 0 ? SHAPE(inputs) : shape, 1);
        x = emit_linear(builder, x, trial_weight(&trial, SHAPE(outputs, inputs), 1),
                        random_bias(&trial, outputs));
        shape.dims[shape.rank - 1] = outputs;
        trial_check(&trial, random_epilogue(&trial, x, shape), "linear");
    }
}

Test(gemm, convolutions_with_any_window_and_groups)
{
    const int64_t group_widths[] = {1, 1, 2, 3, 4, 8, 11, 16};
    for (int i = 0; i < 240; i++) {
        struct trial trial;
        struct builder *builder = trial_begin(&trial);
        struct window window = {.rank = i % 4 ? 2 : 1 + i / 4 % 2 * 2,
                                .trims_padding = i % 11 == 0};
        int64_t groups = i % 3 ? 1 : random_between(2, window.rank == 3 ? 3 : 9);
        int64_t inputs = group_widths[random_between(0, COUNT_OF(group_widths) - 1)];
        int64_t filters = groups * group_widths[random_between(0, COUNT_OF(group_widths) - 1)];
        struct shape shape = SHAPE(random_between(1, 2), groups * inputs);
        struct shape weight = SHAPE(filters, inputs);
        struct shape result = SHAPE(shape.dims[0], filters);
        for (int axis = 0; axis < window.rank; axis++) {
            bool is_point = i % 5 == 0;
            window.size[axis] = is_point ? 1 : random_between(1, 4);
            window.stride[axis] = random_between(1, 3);
            window.dilation[axis] = random_between(2, 5) / 2;
            window.pad_before[axis] = is_point ? 0 : random_between(0, 3);
            window.pad_after[axis] = window.pad_before[axis] + (i % 7 == 0);
            int64_t extent = (window.size[axis] - 1) * window.dilation[axis] + 1;
            int64_t padding = window.pad_before[axis] + window.pad_after[axis];
            int64_t size = (extent > padding ? extent - padding : 1) +
                           random_between(0, window.rank == 3 ? 2 : 9);
            shape.dims[shape.rank++] = size;
            weight.dims[weight.rank++] = window.size[axis];
            result.dims[result.rank++] = (size + padding - extent) / window.stride[axis] + 1;
        }
        struct value *x = trial_input(&trial, shape, 1);
        x = emit_convolution(builder, x, trial_weight(&trial, weight, 1),
                             random_bias(&trial, filters), window, groups);
        char label[400];
        snprintf(label, sizeof label, "convolution %d of %s by %s", i, shape_text(&shape).text,
                 shape_text(&weight).text);
        trial_check(&trial, random_epilogue(&trial, x, result), label);
    }
}

Test(gemm, a_residual_that_is_read_later_is_not_overwritten)
{
    struct trial trial;
    struct builder *builder = trial_begin(&trial);
    struct value *x = trial_input(&trial, SHAPE(9, 16), 1);
    struct value *residual = trial_input(&trial, SHAPE(9, 16), 1);
    struct value *view =
        BUILD(builder, OP_SLICE, ((union op_args){.slice = {0, 0, 9, 1}}), residual);
    struct value *weight = trial_weight(&trial, SHAPE(16, 16), 1);
    struct value *sum = emit_add(builder, emit_linear(builder, x, weight, NULL), view);
    sum = emit_add(builder, emit_linear(builder, sum, weight, NULL), sum);
    build_output(builder, weight);
    trial_check(&trial, emit_multiply(builder, sum, residual), "shared residual");
}

Test(gemm, a_residual_may_broadcast_either_way)
{
    const struct shape residuals[] = {SHAPE(8), SHAPE(5, 1), SHAPE(3, 5, 8)};
    for (size_t i = 0; i < COUNT_OF(residuals); i++) {
        struct trial trial;
        struct builder *builder = trial_begin(&trial);
        struct value *x = trial_input(&trial, SHAPE(5, 6), 1);
        x = emit_linear(builder, x, trial_weight(&trial, SHAPE(8, 6), 1), NULL);
        x = emit_add(builder, x, trial_weight(&trial, residuals[i], 1));
        trial_check(&trial, emit_activation(builder, x, relu), "broadcast residual");
    }
}

Test(gemm, narrow_groups_keep_a_nan_to_its_own_group)
{
    for (int i = 0; i < 4; i++) {
        int64_t width = i % 2 ? 2 : 4;
        struct trial trial;
        struct builder *builder = trial_begin(&trial);
        struct value *x = trial_input(&trial, SHAPE(2, 24, 5, 5), 1);
        trial_last_input(&trial)[31] = i < 2 ? 0 : NAN;
        struct value *y = emit_convolution(
            builder, x, trial_weight(&trial, SHAPE(24, width, 3, 3), 1),
            trial_weight(&trial, SHAPE(24), 1), uniform_window(2, 3, 1, 1), 24 / width);
        y = i % 2 ? emit_add(builder, y, x) : y;
        trial_check(&trial, emit_activation(builder, y, relu), "narrow groups");
    }
}

Test(gemm, a_nan_weight_survives_a_fused_relu)
{
    struct trial trial;
    struct builder *builder = trial_begin(&trial);
    struct value *x = trial_input(&trial, SHAPE(1, 8, 4, 4), 1);
    x = emit_convolution(builder, x, trial_weight(&trial, SHAPE(8, 8, 1, 1), 1),
                         build_filled(builder, SHAPE(8), NAN), uniform_window(2, 1, 1, 0), 1);
    trial_check(&trial, emit_activation(builder, x, relu), "NaN bias");
}

Test(gemm, a_nan_weight_survives_a_fused_gelu)
{
    struct trial trial;
    struct builder *builder = trial_begin(&trial);
    struct value *x = trial_input(&trial, SHAPE(4, 8), 1);
    x = emit_linear(builder, x, trial_weight(&trial, SHAPE(8, 8), 1),
                    build_filled(builder, SHAPE(8), NAN));
    trial_check(&trial, emit_activation(builder, x, (struct activation){.kind = ACTIVATION_GELU}),
                "NaN bias");
}

Test(gemm, depthwise_convolutions_of_every_rank)
{
    const struct shape shapes[] = {SHAPE(2, 24, 40), SHAPE(2, 24, 9, 9), SHAPE(1, 8, 4, 5, 5)};
    for (size_t i = 0; i < 2 * COUNT_OF(shapes); i++) {
        struct shape shape = shapes[i / 2];
        int64_t size = shape.rank == 5 ? 3 : 7;
        struct shape filters = SHAPE(shape.dims[1] * (1 + i % 2), 1, size, size, size);
        filters.rank = shape.rank;
        struct trial trial;
        struct builder *builder = trial_begin(&trial);
        struct value *x = trial_input(&trial, shape, 1);
        struct value *weight = trial_weight(&trial, filters, 1);
        x = emit_convolution(builder, x, weight, trial_weight(&trial, SHAPE(filters.dims[0]), 1),
                             uniform_window(shape.rank - 2, size, 1, size / 2), shape.dims[1]);
        trial_check(&trial, x, "depthwise");
    }
}

static struct value *random_factor(struct trial *trial, struct shape shape, int64_t choice)
{
    return choice == 0 ? randomly_permuted_input(trial, shape)
                       : offset_view(trial, shape, random_between(0, 4), choice == 1);
}

Test(gemm, matrices_of_any_size_layout_and_alignment)
{
    const int64_t sides[] = {1, 2, 3, 8, 16, 17, 65, 130};
    for (int i = 0; i < 90; i++) {
        struct trial trial;
        struct builder *builder = trial_begin(&trial);
        int64_t rows = sides[random_between(0, COUNT_OF(sides) - 2)];
        int64_t depth = sides[random_between(0, COUNT_OF(sides) - 1)];
        int64_t columns = sides[random_between(0, COUNT_OF(sides) - 1)];
        struct shape left = SHAPE(2, 3);
        left.rank = (int)random_between(0, 2);
        struct shape right = left;
        bool transposes = i % 2;
        left.dims[left.rank++] = rows;
        left.dims[left.rank++] = depth;
        right.dims[right.rank++] = transposes ? columns : depth;
        right.dims[right.rank++] = transposes ? depth : columns;
        struct value *a = random_factor(&trial, left, i % 3);
        struct value *b = random_factor(&trial, right, i / 3 % 3);
        union op_args args = {.transposes_right = transposes};
        trial_check(&trial, BUILD(builder, OP_MATMUL, args, a, b), "matrix product");
    }
}

Test(gemm, more_matrices_than_one_launch_takes)
{
    struct trial trial;
    struct builder *builder = trial_begin(&trial);
    struct value *a = trial_input(&trial, SHAPE(66001, 1, 3), 1);
    struct value *b = trial_input(&trial, SHAPE(66001, 3, 2), 1);
    trial_check(&trial, BUILD(builder, OP_MATMUL, NO_ARGS, a, b), "a long batch");
}
