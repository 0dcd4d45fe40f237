/* What a graph from an untrusted file must not get past. */
#include "engine/core/allocate.h"
#include "tests/engine/trial.h"

#include <criterion/criterion.h>
#include <string.h>

struct refusal {
    enum op_kind op;
    union op_args args;
    struct shape inputs[3]; /* ends at the first of rank 0 */
    const char *cause;
};

static void assert_refused(const struct refusal *refusal)
{
    struct trial trial;
    struct builder *builder = trial_begin(&trial);
    struct value *inputs[3];
    size_t count = 0;
    for (; count < 3 && refusal->inputs[count].rank > 0; count++) {
        inputs[count] = trial_input(&trial, refusal->inputs[count], 1);
    }
    build_output(builder, build_node(builder, refusal->op, refusal->args, inputs, count));
    struct shape_walk walk;
    cr_assert_not(shape_walk_run(&walk, builder->graph, trial.inputs, &trial.error), "%s",
                  refusal->cause);
    cr_expect_eq(trial.error.code, ERROR_INVALID_DIMENSION);
    cr_expect_not_null(strstr(trial.error.message, refusal->cause), "%s", trial.error.message);
    trial_end(&trial);
}

Test(shape_rules, refuse_what_does_not_fit)
{
    struct shape image = SHAPE(1, 4, 5, 5);
    struct shape tokens = SHAPE(1, 3, 8);
    struct gemm_args three = {.window = uniform_window(2, 3, 1, 0), .groups = 1};
    struct gemm_args seven = {.window = uniform_window(2, 7, 1, 0), .groups = 1};
    struct gemm_args still = {.window = uniform_window(2, 3, 0, 0), .groups = 1};
    struct gemm_args groupless = {.window = three.window};
    union op_args batch_norm = PER_CHANNEL(FUNCTION_MULTIPLY_ADD);
    const struct refusal refusals[] = {
        {OP_CONVOLUTION, {.gemm = three}, {image, SHAPE(2, 3, 3, 3)}, "expected 3 channels"},
        {OP_CONVOLUTION, {.gemm = three}, {tokens, SHAPE(2, 3, 3, 3)}, "2 spatial"},
        {OP_CONVOLUTION, {.gemm = three}, {image, SHAPE(2, 4, 1, 1)}, "kernel size"},
        {OP_CONVOLUTION, {.gemm = seven}, {image, SHAPE(2, 4, 7, 7)}, "too small"},
        {OP_CONVOLUTION, {.gemm = still}, {image, SHAPE(2, 4, 3, 3)}, "out of range"},
        {OP_CONVOLUTION, {.gemm = groupless}, {image, SHAPE(2, 4, 3, 3)}, "0 groups"},
        {OP_LINEAR, {0}, {tokens, SHAPE(2, 8), SHAPE(3)}, "a bias of shape [2]"},
        {OP_LINEAR, {0}, {tokens, SHAPE(0, 8)}, "is empty"},
        {OP_POOL, {.pool.window = uniform_window(2, 2, 1, 2)}, {image}, "more than half"},
        {OP_ADAPTIVE_POOL,
         {.adaptive_pool = {POOL_MAX, 2, .size = {-1, 1}}},
         {image},
         "size of -1"},
        {OP_PAD, {.pad = {PAD_REFLECT, 2, {5, 0}, {0}}}, {image}, "cannot pad"},
        {OP_ELEMENTWISE,
         {.elementwise.function = FUNCTION_ADD},
         {SHAPE(2, 3), SHAPE(2)},
         "do not broadcast"},
        {OP_CONCAT, {.axis = 0}, {SHAPE(2, 3), SHAPE(2, 4)}, "a part of shape [2, 3]"},
        {OP_ELEMENTWISE, batch_norm, {image, SHAPE(5), SHAPE(5)}, "expected 5 channels"},
        {OP_ELEMENTWISE, batch_norm, {SHAPE(2, 1), SHAPE(5), SHAPE(5)}, "expected 5 channels"},
        {OP_ELEMENTWISE, batch_norm, {image, SHAPE(1), SHAPE(1)}, "expected 1 channels"},
        {OP_LAYER_NORM, {0}, {tokens, SHAPE(3), SHAPE(3)}, "ends in [3]"},
        {OP_SOFTMAX, {.softmax.axis = 3}, {tokens}, "no axis 3"},
        {OP_ATTENTION, {.attention.head_count = 3}, {tokens, tokens, tokens}, "among 3 heads"},
        {OP_PERMUTE, {.permute = {3, {0, 1, 1}}}, {tokens}, "repeated"},
        {OP_SELECT, {.select = {1, 3}}, {tokens}, "no index 3"},
        {OP_FLATTEN, {.flatten = {2, 1}}, {tokens}, "cannot flatten"},
    };
    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        assert_refused(&refusals[i]);
    }
}

Test(builder, a_missing_input_is_a_logic_error_that_stops_the_build)
{
    struct trial trial;
    struct builder *builder = trial_begin(&trial);
    struct value *x = trial_input(&trial, SHAPE(2), 1);
    cr_assert_null(emit_linear(builder, x, NULL, NULL));
    cr_assert_null(emit_add(builder, x, x));
    cr_assert_eq(trial.error.code, ERROR_LOGIC);
    trial_end(&trial);
}
