/* Our own GEMMs, and the kernels that shape a library's operands. */
#include "engine/graph/axes.h"
#include "tests/cuda/kernels/variants.h"

#include <math.h>
#include <stdlib.h>

static const struct activation relu = {.kind = ACTIVATION_RELU};

Test(direct_matmul, matches_a_linear_layer)
{
    const int64_t sizes[][3] = {{1, 1, 1}, {3, 40, 5}, {9, 13, 11}, {2, 300, 3}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct matmul_geometry geometry = {.batch = 1,
                                           .row_count = sizes[i][0],
                                           .depth = sizes[i][1],
                                           .column_count = sizes[i][2],
                                           .transposes_right = true};
        struct shape shape = SHAPE(geometry.row_count, geometry.column_count);
        bool has_fp32_output = i % 2;
        while (next_variant()) {
            struct operand x = random_operand(SHAPE(geometry.row_count, geometry.depth), 1);
            struct operand weight =
                random_operand(SHAPE(geometry.column_count, geometry.depth), 0.2F);
            struct operand bias = random_operand(SHAPE(geometry.column_count), 1);
            struct operand residual = random_operand(shape, 1);
            struct operand output =
                has_fp32_output ? random_operand_of(ELEMENT_FP32, shape, 9) : blank_operand(shape);
            struct gemm_tensors tensors = {x.data, weight.data, bias.data, residual.data,
                                           output.data};
            ASSERT_LAUNCHED(
                launch_direct_matmul(variant_launch(), &geometry, &tensors, relu, has_fp32_output));
            struct tensor expected = EVALUATE(OP_LINEAR, (union op_args){.gemm.activation = relu},
                                              &x.host, &weight.host, &bias.host, &residual.host);
            assert_close(&output, &expected);
        }
    }
}

Test(direct_matmul, matches_a_batch_of_plain_gemms)
{
    struct matmul_geometry geometry = {.batch = 3, .row_count = 10, .depth = 7, .column_count = 5};
    while (next_variant()) {
        struct operand left = random_operand(SHAPE(3, 10, 7), 1);
        struct operand right = random_operand(SHAPE(3, 7, 5), 1);
        struct operand output = blank_operand(SHAPE(3, 10, 5));
        struct gemm_tensors tensors = {left.data, right.data, .output = output.data};
        ASSERT_LAUNCHED(launch_direct_matmul(variant_launch(), &geometry, &tensors,
                                             (struct activation){.kind = ACTIVATION_NONE}, false));
        struct tensor expected = EVALUATE(OP_MATMUL, (union op_args){0}, &left.host, &right.host);
        assert_close(&output, &expected);
    }
}

/* From [N, H, W, C] to the reference's [N, C, H, W]. */
static struct tensor channels_first(const struct tensor *pixels)
{
    const int order[] = {0, 3, 1, 2};
    struct tensor view = *pixels;
    for (int axis = 0; axis < 4; axis++) {
        view.shape.dims[axis] = pixels->shape.dims[order[axis]];
        view.strides[axis] = pixels->strides[order[axis]];
    }
    return view;
}

Test(direct_convolution, matches_the_reference_with_groups_strides_and_dilation)
{
    const struct spatial_geometry space = {
        .batch = 2,
        .channels = 6,
        .axes = {{.input_size = 1, .output_size = 1, .window_size = 1, .stride = 1, .dilation = 1},
                 {.input_size = 7,
                  .output_size = 4,
                  .window_size = 3,
                  .stride = 2,
                  .dilation = 1,
                  .pad_before = 1,
                  .pad_after = 1},
                 {.input_size = 5,
                  .output_size = 4,
                  .window_size = 2,
                  .stride = 1,
                  .dilation = 2,
                  .pad_after = 1}},
    };
    for (int64_t groups = 1; groups <= 2; groups++) {
        union op_args args = {
            .gemm = {relu, {2, {3, 2}, {2, 1}, {1, 2}, {1, 0}, .pad_after = {1, 1}}, groups}};
        while (next_variant()) {
            struct operand x = random_operand(SHAPE(2, 7, 5, 6), 1);
            struct operand filter = random_operand(SHAPE(4, 3, 2, 6 / groups), 0.3F);
            struct operand bias = random_operand(SHAPE(4), 1);
            struct operand residual = random_operand(SHAPE(2, 4, 4, 4), 1);
            struct operand output = blank_operand(SHAPE(2, 4, 4, 4));
            struct gemm_tensors tensors = {x.data, filter.data, bias.data, residual.data,
                                           output.data};
            ASSERT_LAUNCHED(
                launch_direct_convolution(variant_launch(), &space, 4, groups, &tensors, relu));
            struct tensor views[] = {channels_first(&x.host), channels_first(&filter.host),
                                     channels_first(&residual.host), channels_first(&output.host)};
            struct tensor expected =
                EVALUATE(OP_CONVOLUTION, args, &views[0], &views[1], &bias.host, &views[2]);
            tensor_copy(&expected, &views[3]);
            assert_close(&output, &output.host);
        }
    }
}

/* The next two kernels need aligned tensors, so they skip the variants that have another. */
static bool is_aligned(const struct operand *operand)
{
    return (uintptr_t)operand->data % 16 == 0;
}

Test(pad_channels, interleaves_planes_with_a_channel_of_zeros)
{
    while (next_variant()) {
        struct operand planes = random_operand_of(ELEMENT_FP32, SHAPE(2, STEM_CHANNELS, 35), 3);
        struct operand output = blank_operand(SHAPE(2, 35, PADDED_STEM_CHANNELS));
        if (!is_aligned(&output)) {
            continue;
        }
        ASSERT_LAUNCHED(
            launch_pad_channels(variant_launch(), (float *)planes.data, output.data, 2, 35));
        float *expected = tensor_data(&output.host);
        for (int64_t i = 0; i < 2 * 35 * PADDED_STEM_CHANNELS; i++) {
            int64_t pixel = i / PADDED_STEM_CHANNELS;
            int64_t channel = i % PADDED_STEM_CHANNELS;
            expected[i] = channel == STEM_CHANNELS
                              ? 0
                              : get_element(&planes, (pixel / 35 * STEM_CHANNELS + channel) * 35 +
                                                         pixel % 35);
        }
        assert_close(&output, &output.host);
    }
}

/* 0 if the variant does not apply. */
static double split_dot_product(const struct operand *x, const struct operand *weight)
{
    int64_t depth = x->host.shape.dims[0];
    struct operand parts[] = {blank_operand(SHAPE(SPLIT_TERM_COUNT * depth)),
                              blank_operand(SHAPE(SPLIT_TERM_COUNT * depth))};
    if (variant_launch().type == ELEMENT_FP16 || !is_aligned(x) || !is_aligned(weight) ||
        !is_aligned(&parts[0]) || !is_aligned(&parts[1])) {
        return 0;
    }
    ASSERT_LAUNCHED(
        launch_split(variant_launch(), (float *)x->data, parts[0].data, 1, depth, false));
    ASSERT_LAUNCHED(
        launch_split(variant_launch(), (float *)weight->data, parts[1].data, 1, depth, true));
    double sum = 0;
    for (int64_t i = 0; i < SPLIT_TERM_COUNT * depth; i++) {
        sum += (double)get_element(&parts[0], i) * get_element(&parts[1], i);
    }
    return sum;
}

Test(split, the_parts_multiply_to_nearly_the_whole)
{
    int checked_count = 0;
    while (next_variant()) {
        struct operand x = random_operand_of(ELEMENT_FP32, SHAPE(24), 1);
        struct operand weight = random_operand_of(ELEMENT_FP32, SHAPE(24), 1);
        double exact = 0;
        double magnitude = 0;
        for (int64_t i = 0; i < 24; i++) {
            exact += (double)get_element(&x, i) * get_element(&weight, i);
            magnitude += fabs((double)get_element(&x, i) * get_element(&weight, i));
        }
        double sum = split_dot_product(&x, &weight);
        cr_assert(sum == 0 || fabs(sum - exact) <= 0x1p-16 * magnitude, "%s", variant_name());
        checked_count += sum != 0;
    }
    cr_expect_geq(checked_count, 2);
}
