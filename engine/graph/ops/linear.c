/* Linear layers and convolutions: activation(GEMM(x, weight) + bias + residual). The weight and
 * bias are constants, and the residual broadcasts. */
#include "engine/graph/axes.h"
#include "engine/graph/ops/reference.h"
#include "engine/graph/ops/shape_rules.h"

#include <inttypes.h>
#include <string.h>

/* Checks the bias and the residual, where the GEMM alone has `shape`. */
static bool set_gemm_output(const struct op_call *call, struct shape shape, struct error *error)
{
    const struct tensor *weight = call->inputs[GEMM_WEIGHT];
    const struct tensor *bias = call->inputs[GEMM_BIAS];
    const struct tensor *residual = call->inputs[GEMM_RESIDUAL];
    if (shape_element_count(&weight->shape) == 0) {
        return FAIL(error, ERROR_INVALID_DIMENSION, "the weight %s is empty",
                    shape_text(&weight->shape).text);
    }
    return require_fp32(call, GEMM_INPUT_COUNT, error) &&
           (!bias || require_shape("a bias", bias, SHAPE(weight->shape.dims[0]), error)) &&
           (!residual || broadcast_shapes(&shape, &residual->shape, &shape, error)) &&
           set_output(call, DTYPE_FP32, shape, error);
}

/* `gemm` gives the sums without the bias. */
static bool fill_gemm(enum op_kind op, const struct op_call *call, element_rule *gemm,
                      struct error *error)
{
    const struct tensor *bias = call->inputs[GEMM_BIAS];
    const struct tensor *residual = call->inputs[GEMM_RESIDUAL];
    const struct tensor *output = call->output;

    /* The GEMM alone may be smaller than the output, if the residual broadcasts it. */
    const struct tensor *inputs[GEMM_INPUT_COUNT] = {call->inputs[0], call->inputs[1]};
    struct tensor sums;
    struct op_call plain = {call->args, inputs, GEMM_INPUT_COUNT, &sums};
    if (!op_info(op)->infer(&plain, error) ||
        !TENSOR_CREATE(&sums, DTYPE_FP32, sums.shape, "a constant", error)) {
        return false;
    }
    int channel_axis = op == OP_LINEAR ? sums.shape.rank - 1 : 1;
    int64_t index[MAX_RANK] = {0};
    do {
        double shift = bias ? element_at(bias, INDEX(index[channel_axis])) : 0;
        *(float *)tensor_element(&sums, index) = (float)(gemm(&plain, index) + shift);
    } while (shape_next_index(&sums.shape, index));

    struct tensor repeated_sums = broadcast_view(&sums, &output->shape);
    struct tensor addend = broadcast_view(residual ? residual : &sums, &output->shape);
    do {
        double x = element_at(&repeated_sums, index) + (residual ? element_at(&addend, index) : 0);
        *(float *)tensor_element(output, index) =
            (float)reference_activate(&call->args->gemm.activation, x);
    } while (shape_next_index(&output->shape, index));
    tensor_release(&sums);
    return true;
}

static double count_gemm_operations(const struct op_call *call)
{
    const struct shape *weight = &call->inputs[GEMM_WEIGHT]->shape;
    return 2 * (double)shape_element_count(&call->output->shape) *
           (double)shape_product(weight, 1, weight->rank);
}

static bool infer_linear(const struct op_call *call, struct error *error)
{
    struct shape shape = call->inputs[GEMM_X]->shape;
    const struct shape *weight = &call->inputs[GEMM_WEIGHT]->shape;
    if (weight->rank != 2) {
        return FAIL(error, ERROR_INVALID_DIMENSION, "the weight %s is not a matrix",
                    shape_text(weight).text);
    }
    if (shape.rank == 0 || shape.dims[shape.rank - 1] != weight->dims[1]) {
        return FAIL(error, ERROR_INVALID_DIMENSION,
                    "expected %" PRId64 " features on the last axis, got %s", weight->dims[1],
                    shape_text(&shape).text);
    }
    shape.dims[shape.rank - 1] = weight->dims[0];
    return set_gemm_output(call, shape, error);
}

static double linear_sum(const struct op_call *call, const int64_t *index)
{
    const struct tensor *x = call->inputs[GEMM_X];
    int last = x->shape.rank - 1;
    int64_t x_index[MAX_RANK];
    memcpy(x_index, index, sizeof x_index);
    double sum = 0;
    for (int64_t k = 0; k < x->shape.dims[last]; k++) {
        x_index[last] = k;
        sum +=
            element_at(x, x_index) * element_at(call->inputs[GEMM_WEIGHT], INDEX(index[last], k));
    }
    return sum;
}

static bool reference_linear(const struct op_call *call, struct error *error)
{
    return fill_gemm(OP_LINEAR, call, linear_sum, error);
}

static int axis_after_linear(const struct op_call *call, size_t input, int axis)
{
    bool is_leading = axis < call->inputs[input]->shape.rank - 1;
    return is_leading && (input == GEMM_X || input == GEMM_RESIDUAL)
               ? carried_by_broadcast(call, input, axis)
               : NO_AXIS;
}

static unsigned linear_token_inputs(const struct node *node)
{
    return 1U << GEMM_X | (node->inputs[GEMM_RESIDUAL] ? 1U << GEMM_RESIDUAL : 0);
}

/* x [..., K], weight [N, K], bias?, residual? */
const struct op_info op_linear = {
    .name = "linear",
    .input_counts = {2, GEMM_INPUT_COUNT},
    .layout = LAYOUT_ROW_MAJOR,
    .infer = infer_linear,
    .reference = reference_linear,
    .carried_axis = axis_after_linear,
    .per_token_inputs = linear_token_inputs,
    .count_operations = count_gemm_operations,
};

static bool infer_convolution(const struct op_call *call, struct error *error)
{
    const struct window *window = &call->args->gemm.window;
    const struct shape *weight = &call->inputs[GEMM_WEIGHT]->shape;
    int64_t groups = call->args->gemm.groups;
    if (!check_spatial_input(call, window->rank, error)) {
        return false;
    }
    struct shape shape = call->inputs[GEMM_X]->shape;
    bool fits = weight->rank == shape.rank && groups >= 1 && groups <= weight->dims[0] &&
                weight->dims[0] % groups == 0;
    for (int axis = 0; fits && axis < window->rank; axis++) {
        fits = weight->dims[axis + 2] == window->size[axis];
    }
    if (!fits) {
        return FAIL(error, ERROR_INVALID_DIMENSION,
                    "the weight %s does not match the kernel size and %" PRId64 " groups",
                    shape_text(weight).text, groups);
    }
    if (shape.dims[1] != weight->dims[1] * groups) {
        return FAIL(error, ERROR_INVALID_DIMENSION,
                    "expected %" PRId64 " channels on axis 1, got %s", weight->dims[1] * groups,
                    shape_text(&shape).text);
    }
    if (!slide_window(window, false, &shape, error)) {
        return false;
    }
    shape.dims[1] = weight->dims[0];
    return set_gemm_output(call, shape, error);
}

static double convolution_sum(const struct op_call *call, const int64_t *index)
{
    const struct tensor *x = call->inputs[GEMM_X];
    const struct tensor *weight = call->inputs[GEMM_WEIGHT];
    const struct gemm_args *args = &call->args->gemm;
    int64_t group = index[1] / (weight->shape.dims[0] / args->groups);
    struct window window = window_between(args->window, &x->shape, &call->output->shape);
    struct shape taps = window_taps(&window);

    int64_t source[MAX_RANK] = {index[0]};
    int64_t weight_index[2 + MAX_RANK] = {index[1]};
    int64_t *tap = weight_index + 2;
    double sum = 0;
    do {
        if (locate_tap(&window, &x->shape, index, tap, source) != TAP_IN_INPUT) {
            continue;
        }
        for (int64_t channel = 0; channel < weight->shape.dims[1]; channel++) {
            source[1] = group * weight->shape.dims[1] + channel;
            weight_index[1] = channel;
            sum += element_at(x, source) * element_at(weight, weight_index);
        }
    } while (shape_next_index(&taps, tap));
    return sum;
}

static bool reference_convolution(const struct op_call *call, struct error *error)
{
    return fill_gemm(OP_CONVOLUTION, call, convolution_sum, error);
}

static struct window convolution_window(const union op_args *args)
{
    return args->gemm.window;
}

/* x [N, C, spatial...], weight [M, C / groups, size...], bias?, residual? */
const struct op_info op_convolution = {
    .name = "convolution",
    .input_counts = {2, GEMM_INPUT_COUNT},
    .layout = LAYOUT_CHANNELS_LAST,
    .infer = infer_convolution,
    .reference = reference_convolution,
    .worked_axes = all_axes_but_batch,
    .window = convolution_window,
    .count_operations = count_gemm_operations,
};
