/* Each method of the CPU's GEMMs, at sizes that cross its blocks, panels and tiles. */
#include "engine/backend/cpu/cpu_backend.h"
#include "engine/backend/cpu/kernel_check.h"
#include "engine/core/allocate.h"
#include "tests/engine/cpu_variants.h"
#include "tests/engine/trial.h"

#include <criterion/criterion.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

struct layer {
    struct shape input;
    int64_t filter_count;
    int64_t window_size; /* 0 for a linear layer */
    int64_t stride;
    int64_t padding;
    int64_t groups;
};

static struct value *build_gemm(struct trial *trial, const struct layer *layer)
{
    struct builder *builder = trial_begin(trial);
    int64_t size = layer->window_size;
    struct value *x = trial_input(trial, layer->input, 1);
    struct value *bias = trial_weight(trial, SHAPE(layer->filter_count), 1);
    if (size == 0) {
        struct shape weight = SHAPE(layer->filter_count, layer->input.dims[1]);
        return emit_linear(builder, x, trial_weight(trial, weight, 0.2F), bias);
    }
    struct shape weight =
        SHAPE(layer->filter_count, layer->input.dims[1] / layer->groups, size, size);
    return emit_convolution(builder, x, trial_weight(trial, weight, 0.2F), bias,
                            uniform_window(2, size, layer->stride, layer->padding), layer->groups);
}

static struct shape output_shape(const struct layer *layer)
{
    struct shape shape = layer->input;
    shape.dims[1] = layer->filter_count;
    for (int axis = 2; axis < shape.rank; axis++) {
        shape.dims[axis] =
            (shape.dims[axis] + 2 * layer->padding - layer->window_size) / layer->stride + 1;
    }
    return shape;
}

static enum gemm_method chosen_method(const struct layer *layer)
{
    struct trial trial;
    struct plan *plan = trial_plan(&trial, build_gemm(&trial, layer));
    struct backend *backend = backend_variant_create(0);
    const struct backend_ops *ops = backend->ops;
    struct backend_weights *weights =
        ops->create_weights(backend, trial.builder.graph, &trial.error);
    size_t workspace_bytes;
    struct executable *executable =
        ops->compile(backend, 0, weights, &plan->program, &workspace_bytes, &trial.error);
    const struct cpu_step *step = executable->steps;
    while (!op_is_gemm(step->step->op)) {
        step++;
    }
    enum gemm_method method = step->gemm.method;
    ops->destroy_executable(executable);
    ops->destroy_weights(weights);
    backend_destroy(backend);
    plan_destroy(plan);
    trial_end(&trial);
    return method;
}

/* The layers take turns at having a residual, and at each way of applying an activation. */
static void check_layers(enum gemm_method method, const struct layer *layers, size_t count)
{
    const struct activation activations[] = {{.kind = ACTIVATION_RELU},
                                             {.kind = ACTIVATION_GELU},
                                             {ACTIVATION_CLAMP, -9, 9},
                                             {ACTIVATION_SWISH, 1, 0}};
    for (size_t i = 0; i < count; i++) {
        cr_expect_eq(chosen_method(&layers[i]), method, "layer %zu", i);
        struct trial trial;
        struct value *x = build_gemm(&trial, &layers[i]);
        if (i % 2) {
            x = emit_add(&trial.builder, x, trial_input(&trial, output_shape(&layers[i]), 1));
        }
        x = emit_activation(&trial.builder, x, activations[i % COUNT_OF(activations)]);
        trial_check(&trial, x, shape_text(&layers[i].input).text);
    }
}

Test(cpu_gemms, direct)
{
    const struct layer layers[] = {
        {SHAPE(13, 1100), .filter_count = 131},  {SHAPE(9, 1537), .filter_count = 70},
        {SHAPE(1, 8), .filter_count = 450},      {SHAPE(2, 5), .filter_count = 1},
        {SHAPE(1201, 20), .filter_count = 33},   {SHAPE(2, 3, 30, 33), 20, 7, 2, 3, 1},
        {SHAPE(2, 70, 7, 6), 67, 3, 2, 1, 1},    {SHAPE(1, 600, 5, 5), 9, 1, 2, 0, 1},
        {SHAPE(1, 3, 32, 48), 80, 16, 16, 0, 1},
    };
    check_layers(GEMM_DIRECT, layers, COUNT_OF(layers));
}

Test(cpu_gemms, winograd)
{
    const struct layer layers[] = {
        {SHAPE(1, 32, 7, 7), 32, 3, 1, 1, 1},   {SHAPE(2, 35, 18, 13), 33, 3, 1, 1, 1},
        {SHAPE(1, 70, 10, 10), 70, 3, 1, 0, 1}, {SHAPE(1, 33, 4, 5), 136, 3, 1, 3, 1},
        {SHAPE(1, 32, 3, 50), 32, 3, 1, 1, 1},  {SHAPE(2, 64, 8, 8), 48, 3, 1, 1, 1},
        {SHAPE(2, 72, 7, 8), 75, 3, 1, 1, 3},   {SHAPE(1, 66, 7, 7), 140, 3, 1, 1, 2},
    };
    check_layers(GEMM_WINOGRAD, layers, COUNT_OF(layers));
}

Test(cpu_gemms, an_infinity_reaches_only_the_windows_that_hold_it)
{
    struct trial trial;
    struct value *x = build_gemm(&trial, &(struct layer){SHAPE(1, 32, 8, 8), 32, 3, 1, 1, 1});
    trial_last_input(&trial)[9] = INFINITY;
    trial_check(&trial, x, "an infinity");
}

Test(cpu_gemms, depthwise)
{
    const struct layer layers[] = {
        {SHAPE(2, 72, 9, 23), 72, 3, 1, 1, 72},  {SHAPE(1, 131, 7, 7), 131, 7, 1, 3, 131},
        {SHAPE(2, 40, 20, 31), 40, 5, 2, 2, 40}, {SHAPE(1, 3, 2, 17), 3, 2, 1, 3, 3},
        {SHAPE(1, 35, 9, 30), 35, 3, 2, 1, 35},  {SHAPE(2, 16, 3, 15), 16, 5, 1, 2, 16},
        {SHAPE(1, 17, 2, 1), 17, 3, 1, 12, 17},  {SHAPE(1, 32, 9, 16), 32, 7, 2, 3, 32},
        {SHAPE(1, 40, 4, 16), 40, 3, 1, 1, 40},
    };
    check_layers(GEMM_DEPTHWISE, layers, COUNT_OF(layers));
    /* Now the others have a residual, which keeps a usual window from running as a chain. */
    check_layers(GEMM_DEPTHWISE, layers + 1, COUNT_OF(layers) - 1);
}

/* Each microkernel, with whole and partial vectors, and windows that lie wholly in the padding. */
Test(cpu_gemms, grouped)
{
    const struct layer layers[] = {
        {SHAPE(2, 38, 9, 12), 38, 3, 1, 1, 19}, {SHAPE(1, 44, 7, 7), 44, 3, 1, 1, 11},
        {SHAPE(1, 40, 21, 20), 40, 3, 2, 1, 5}, {SHAPE(2, 48, 5, 5), 48, 3, 1, 1, 3},
        {SHAPE(1, 72, 9, 9), 72, 3, 2, 1, 3},   {SHAPE(1, 130, 5, 4), 140, 3, 2, 1, 2},
        {SHAPE(1, 11, 6, 7), 22, 5, 1, 2, 11},  {SHAPE(2, 33, 5, 5), 33, 3, 1, 1, 11},
        {SHAPE(1, 36, 4, 5), 9, 2, 1, 0, 9},    {SHAPE(1, 60, 13, 9), 15, 1, 1, 0, 3},
        {SHAPE(1, 32, 2, 2), 32, 2, 1, 4, 2},   {SHAPE(1, 8, 1, 1), 6, 3, 2, 5, 2},
    };
    check_layers(GEMM_GROUPED, layers, COUNT_OF(layers));
}

Test(cpu_gemms, a_stray_value_stays_in_its_own_group)
{
    const int64_t widths[][2] = {{2, 2}, {4, 4}, {8, 8}, {16, 16}, {3, 3},
                                 {1, 2}, {4, 1}, {9, 5}, {24, 24}};
    for (size_t i = 0; i < COUNT_OF(widths); i++) {
        struct layer layer = {SHAPE(1, 9 * widths[i][0], 7, 7), 9 * widths[i][1], 3, 1, 1, 9};
        struct trial trial;
        struct value *y = build_gemm(&trial, &layer);
        float *x = trial_last_input(&trial);
        x[49 * widths[i][0] + 8] = NAN;          /* in the second group's first channel */
        x[49 * 8 * widths[i][0] - 9] = INFINITY; /* in the eighth group's last */
        trial_check(&trial, y, shape_text(&layer.input).text);
    }
}

Test(cpu_gemms, one_weight_serves_convolutions_of_different_groups)
{
    struct trial trial;
    struct builder *builder = trial_begin(&trial);
    struct value *weight = trial_weight(&trial, SHAPE(6, 1, 3, 3), 1);
    struct value *sum = trial_input(&trial, SHAPE(1, 6, 5, 5), 1);
    const int64_t group_counts[] = {3, 1, 6, 2};
    for (size_t i = 0; i < COUNT_OF(group_counts); i++) {
        struct value *x = trial_input(&trial, SHAPE(1, group_counts[i], 5, 5), 1);
        x = emit_convolution(builder, x, weight, NULL, uniform_window(2, 3, 1, 1), group_counts[i]);
        sum = emit_add(builder, sum, x);
    }
    trial_check(&trial, sum, "a shared weight");
}

Test(cpu_gemms, int8)
{
    cpu_variant_precision = PRECISION_INT8;
    const struct layer layers[] = {
        {SHAPE(7, 128), .filter_count = 128},  {SHAPE(17, 131), .filter_count = 150},
        {SHAPE(2, 4100), .filter_count = 129}, {SHAPE(390, 130), .filter_count = 128},
        {SHAPE(2, 3, 13, 15), 64, 7, 2, 3, 1}, {SHAPE(1, 97, 5, 6), 70, 1, 2, 0, 1}};
    check_layers(GEMM_INT8, layers, COUNT_OF(layers));
    check_layers(GEMM_BF16, &(struct layer){SHAPE(1, 64, 3, 3), 64, 1, 1, 0, 1}, 1);
    cpu_variant_has_amx = true;
    check_layers(GEMM_INT8_AMX, layers, 2);
    cr_expect_eq(chosen_method(&(struct layer){SHAPE(4, 768), .filter_count = 2}), GEMM_DIRECT);
}

/* The addend is large enough to hide the rounding, and too small to hide a wrong packing. */
Test(cpu_gemms, int8_packs_a_weight_for_each_stride_and_leaves_groups_alone)
{
    cpu_variant_precision = PRECISION_INT8;
    struct trial trial;
    struct builder *builder = trial_begin(&trial);
    struct value *weight = trial_weight(&trial, SHAPE(64, 64, 3, 3), 0.02F);
    struct value *sum = trial_input(&trial, SHAPE(1, 64, 3, 3), 1);
    for (int64_t i = 0; i < 3; i++) {
        int64_t stride = 1 + i % 2;
        int64_t group_count = 1 + i / 2;
        struct value *x =
            trial_input(&trial, SHAPE(1, 64 * group_count, 3 * stride, 3 * stride), 1);
        x = emit_convolution(builder, x, weight, NULL, uniform_window(2, 3, stride, 1),
                             group_count);
        sum = emit_add(builder, sum, x);
    }
    trial_check(&trial, sum, "a shared weight");
}

Test(cpu_gemms, int8_rounds_each_row_apart)
{
    cpu_variant_precision = PRECISION_INT8;
    struct trial trial;
    struct value *y = build_gemm(&trial, &(struct layer){SHAPE(4, 128), .filter_count = 128});
    float *x = trial_last_input(&trial);
    for (int k = 0; k < 128; k++) {
        x[k] *= 1e6F;
        x[128 + k] = 0.5F;
    }
    x[2 * 128 + 77] = NAN;
    build_output(&trial.builder, y);
    y = BUILD(&trial.builder, OP_SLICE, ((union op_args){.slice = {0, 1, 4, 1}}), y);
    trial_check(&trial, y, "huge, constant, NaN and plain rows");
}

Test(cpu_gemms, winograd_keeps_a_stray_value_to_the_outputs_that_read_it)
{
    const struct layer layer = {SHAPE(1, 33, 11, 10), 41, 3, 1, 1, 1};
    const float strays[] = {NAN, INFINITY, -INFINITY};
    cr_assert_eq(chosen_method(&layer), GEMM_WINOGRAD);
    for (size_t i = 0; i < COUNT_OF(strays); i++) {
        struct trial trial;
        struct value *y = build_gemm(&trial, &layer);
        trial_last_input(&trial)[34 + 37 * i] = strays[i];
        y = emit_add(&trial.builder, y, trial_input(&trial, output_shape(&layer), 1));
        trial_check(&trial, y, "a stray value");
    }
}

/* Only some processors choose GEMM_PAIRED, so these tests call it directly, on every ISA. */
struct paired_case {
    int64_t row_count;
    int64_t depth;
    int64_t filter_count;
    /* These may be NULL. They turn a number between -1 and 1 into an element. */
    float (*input)(int64_t row, int64_t channel, float number);
    float (*weight)(int64_t filter, int64_t channel, float number);
};

static float *draw_matrix(int64_t row_count, int64_t depth, float (*shape)(int64_t, int64_t, float))
{
    float *matrix = malloc((size_t)(row_count * depth) * sizeof(float));
    for (int64_t i = 0; i < row_count * depth; i++) {
        float number = (float)random_between(-1000000, 1000000) / 1e6F;
        matrix[i] = shape ? shape(i / depth, i % depth, number) : number;
    }
    return matrix;
}

static float *multiply_paired(const struct cpu_kernels *kernels, struct paired_case sizes,
                              struct gemm_operands operands, int thread_count)
{
    struct spatial_axis point = {
        .input_size = 1, .output_size = 1, .window_size = 1, .stride = 1, .dilation = 1};
    struct gemm_geometry geometry = {GEMM_PAIRED,
                                     {sizes.row_count, sizes.depth, {point, point, point}},
                                     sizes.filter_count,
                                     .group_count = 1};
    void *packed = aligned_alloc(BUFFER_ALIGNMENT_BYTES, kernels->packed_weight_bytes(&geometry));
    void *scratch =
        aligned_alloc(BUFFER_ALIGNMENT_BYTES, kernels->gemm_scratch_bytes(&geometry, thread_count));
    kernels->pack_weight(&geometry, operands.weight, packed, thread_count);
    operands.weight = packed;
    operands.output = malloc((size_t)(sizes.row_count * sizes.filter_count) * sizeof(float));
    kernels->gemm(&geometry, &operands, scratch, thread_count);
    free(packed);
    free(scratch);
    return operands.output;
}

/* Each output must be close by the measure of its own terms, however large the others are. */
static bool is_close_to_sum(float actual, const float *x, const float *w, int64_t depth, double sum)
{
    double squares = sum * sum;
    for (int64_t k = 0; k < depth; k++) {
        double term = (double)x[k] * w[k];
        sum += term;
        squares += term * term;
    }
    return isnan(sum) ? isnan(actual) : actual == sum || fabs(actual - sum) <= 2e-5 * sqrt(squares);
}

static void check_paired(struct paired_case test, bool has_addends, const char *label)
{
    float *x = draw_matrix(test.row_count, test.depth, test.input);
    float *w = draw_matrix(test.filter_count, test.depth, test.weight);
    float *bias = has_addends ? draw_matrix(1, test.filter_count, NULL) : NULL;
    float *residual = has_addends ? draw_matrix(test.row_count, test.filter_count, NULL) : NULL;
    struct backend *backend;
    for (size_t variant = 0; (backend = backend_variant_create(variant)); variant++) {
        const struct cpu_kernels *kernels = ((struct cpu_backend *)backend)->kernels;
        struct gemm_operands operands = {x, w, bias, .residual = residual};
        float *y = multiply_paired(kernels, test, operands, variant % 2 ? 1 : 3);
        int64_t wrong_count = 0;
        for (int64_t i = 0; i < test.row_count * test.filter_count; i++) {
            int64_t filter = i % test.filter_count;
            wrong_count += !is_close_to_sum(y[i], x + i / test.filter_count * test.depth,
                                            w + filter * test.depth, test.depth,
                                            has_addends ? (double)bias[filter] + residual[i] : 0);
        }
        cr_expect_eq(wrong_count, 0, "%s on %s", label, kernels->name);

        struct paired_case first_row = test;
        first_row.row_count = 1;
        float *alone = multiply_paired(kernels, first_row, operands, 1);
        cr_expect_arr_eq(alone, y, (size_t)test.filter_count * sizeof(float), "%s, alone", label);
        free(alone);
        free(y);
        backend_destroy(backend);
    }
    free(x);
    free(w);
    free(bias);
    free(residual);
}

Test(cpu_gemms, paired)
{
    const int64_t sizes[][3] = {{1, 256, 16},    {7, 257, 70},  {301, 40, 9},
                                {10, 1100, 131}, {20, 512, 96}, {3, 48, 64}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        check_paired((struct paired_case){sizes[i][0], sizes[i][1], .filter_count = sizes[i][2]},
                     i % 2, "plain numbers");
    }
}

static float by_channel(int64_t row, int64_t channel, float number)
{
    (void)row;
    return channel % 3 ? number * 1e-4F : number * 1e5F;
}

static float against_channel(int64_t row, int64_t channel, float number)
{
    return number / by_channel(row, channel, 1);
}

static float by_row(int64_t row, int64_t channel, float number)
{
    const float scales[] = {1, 1e30F, 0, 1e-30F, 1e6F, 1e-6F};
    return row == 6 && channel == 5     ? INFINITY
           : row == 7 && channel == 299 ? NAN
                                        : number * scales[row % 6];
}

static float by_filter(int64_t filter, int64_t channel, float number)
{
    (void)channel;
    return filter % 2 ? number * 1e-5F : number;
}

static float in_blocks(int64_t filter, int64_t channel, float number)
{
    return (filter % 2 == 0) == (channel % 3 == 0) ? number : 0;
}

static float without_large_channels(int64_t filter, int64_t channel, float number)
{
    (void)filter;
    return channel % 3 ? number : 0;
}

static float with_huge_channel(int64_t row, int64_t channel, float number)
{
    return channel == 4 && row % 2 ? number * 1e7F : number;
}

static float with_one_zero(int64_t filter, int64_t channel, float number)
{
    return filter == 5 && channel == 4 ? 0 : number;
}

/* Every sum stays finite, as the weights are at most 1. */
static float with_one_near_overflow(int64_t row, int64_t channel, float number)
{
    return channel == 7 * row && row % 3 ? 2e38F : number;
}

static float positive(int64_t row, int64_t channel, float number)
{
    (void)row;
    (void)channel;
    return 100 + number;
}

/* As after a late ReLU. Rows have from none to 20 inputs. */
static float mostly_zero(int64_t row, int64_t channel, float number)
{
    return channel % 25 == row % 25 && channel / 25 < row ? fabsf(number) : 0;
}

static float huge(int64_t filter, int64_t channel, float number)
{
    (void)filter;
    (void)channel;
    return number * 1e14F;
}

static float with_one_huge(int64_t filter, int64_t channel, float number)
{
    return filter == 3 && channel == 4 ? 1e15F : number;
}

static float without_one_channel(int64_t row, int64_t channel, float number)
{
    (void)row;
    return channel == 4 ? 0 : number;
}

Test(cpu_gemms, paired_keeps_small_terms_beside_large_ones)
{
    const struct paired_case cases[] = {
        {9, 300, 40, by_channel, against_channel},
        {9, 300, 40, by_channel, in_blocks},
        {9, 300, 40, by_channel, without_large_channels},
        {9, 300, 40, by_row, by_filter},
        {9, 300, 40, positive, NULL},
        {9, 300, 40, with_huge_channel, with_one_zero},
        {9, 300, 40, with_one_near_overflow, NULL},
        {21, 500, 200, mostly_zero, NULL},
        {9, 300, 40, NULL, huge},
        {9, 300, 40, without_one_channel, with_one_huge},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char label[16];
        snprintf(label, sizeof label, "case %zu", i);
        check_paired(cases[i], false, label);
    }
}

Test(cpu_gemms, paired_takes_strided_and_padded_pixels)
{
    struct gemm_geometry strided = sample_convolution(9, 530, 70, 1, 2);
    struct gemm_geometry padded = sample_convolution(5, 37, 50, 1, 1);
    padded.space.axes[2].pad_before = 2;
    padded.space.axes[2].output_size += 2;
    const struct cpu_kernels *kernels;
    for (size_t rank = 0; (kernels = cpu_kernels_supported(rank)); rank++) {
        struct gemm_kernel paired = {kernels, GEMM_PAIRED};
        struct gemm_kernel direct = {kernels, GEMM_DIRECT};
        cr_expect(gemm_kernels_agree(paired, direct, strided, PRECISION_FP32, 2e-5));
        cr_expect(gemm_kernels_agree(paired, direct, padded, PRECISION_FP32, 2e-5));
    }
}
