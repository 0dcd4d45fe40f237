/* Typical blocks must keep their results and come down to the expected steps. */
#include "engine/core/allocate.h"
#include "tests/engine/trial.h"

#include <criterion/criterion.h>

static const struct activation relu = {ACTIVATION_RELU, 0, 0};

static struct value *batch_norm(struct trial *trial, struct value *x, int64_t channels)
{
    struct batch_norm norm = {
        .mean = trial_weight(trial, SHAPE(channels), 1),
        .variance = trial_weight(trial, SHAPE(channels), 0.4F),
        .weight = trial_weight(trial, SHAPE(channels), 2),
        .bias = trial_weight(trial, SHAPE(channels), 1),
        .epsilon = 0.5,
    };
    return build_batch_norm(&trial->builder, x, &norm);
}

static struct value *normalised_convolution(struct trial *trial, struct value *x)
{
    x = emit_convolution(&trial->builder, x, trial_weight(trial, SHAPE(8, 8, 3, 3), 0.2F),
                         trial_weight(trial, SHAPE(8), 1), uniform_window(2, 3, 1, 1), 1);
    return batch_norm(trial, x, 8);
}

static struct value *residual_network(struct trial *trial)
{
    struct builder *builder = trial_begin(trial);
    struct value *x = normalised_convolution(trial, trial_input(trial, SHAPE(2, 8, 5, 6), 1));
    struct value *y = emit_activation(builder, normalised_convolution(trial, x), relu);
    normalised_convolution(trial, y); /* dead */
    y = emit_add(builder, normalised_convolution(trial, y), x);
    y = emit_activation(builder, y, relu);
    y = BUILD(builder, OP_ADAPTIVE_POOL,
              ((union op_args){.adaptive_pool = {POOL_AVERAGE, 2, .size = {1, 1}}}), y);
    return BUILD(builder, OP_FLATTEN, ((union op_args){.flatten = {1, -1}}), y);
}

static struct value *linear(struct trial *trial, struct value *x)
{
    struct value *weight = trial_weight(trial, SHAPE(16, 16), 0.4F);
    weight = emit_activation(&trial->builder, weight, (struct activation){.kind = ACTIVATION_TANH});
    return emit_linear(&trial->builder, x, weight, trial_weight(trial, SHAPE(16), 1));
}

static struct value *attention_block(struct trial *trial)
{
    struct builder *builder = trial_begin(trial);
    struct value *x = trial_input(trial, SHAPE(2, 7, 16), 1);
    struct value *value = linear(trial, x);
    struct value *query = linear(trial, x);
    struct value *key = linear(trial, x);
    struct value *y =
        BUILD(builder, OP_ATTENTION, (union op_args){.attention.head_count = 2}, query, key, value);
    return emit_add(builder, x, linear(trial, y));
}

static void assert_steps(struct trial *trial, struct value *output, const enum op_kind *expected,
                         size_t count)
{
    struct plan *plan = trial_plan(trial, output);
    cr_assert_eq(plan->program.step_count, count);
    for (size_t i = 0; i < count; i++) {
        const struct step *step = plan->program.steps[i];
        const struct operand *residual = &step->inputs[GEMM_RESIDUAL];
        cr_expect_eq(step->op, expected[i], "step %zu", i);
        if (op_is_gemm(step->op) && residual->place != OPERAND_ABSENT) {
            cr_expect_eq(residual->tensor.offset, step->output.tensor.offset, "not in place");
        }
    }
    plan_destroy(plan);
    trial_end(trial);
}

Test(passes, a_residual_network_is_one_copy_and_fused_convolutions)
{
    const enum op_kind steps[] = {OP_COPY, OP_CONVOLUTION, OP_CONVOLUTION, OP_CONVOLUTION,
                                  OP_ADAPTIVE_POOL};
    struct trial trial;
    assert_steps(&trial, residual_network(&trial), steps, COUNT_OF(steps));
    trial_check(&trial, residual_network(&trial), "residual network");
}

static struct value *scaled_branch(struct trial *trial, struct shape scale_shape)
{
    struct builder *builder = trial_begin(trial);
    struct value *x = linear(trial, trial_input(trial, SHAPE(16, 16), 1));
    struct value *scale = trial_weight(trial, scale_shape, 2);
    return emit_add(builder, emit_multiply(builder, linear(trial, linear(trial, x)), scale), x);
}

Test(passes, a_layer_scale_joins_its_linear_layer)
{
    const enum op_kind steps[] = {OP_LINEAR, OP_LINEAR, OP_LINEAR};
    struct trial trial;
    assert_steps(&trial, scaled_branch(&trial, SHAPE(16)), steps, COUNT_OF(steps));
    trial_check(&trial, scaled_branch(&trial, SHAPE(16)), "a scale for each feature");
    trial_check(&trial, scaled_branch(&trial, SHAPE(16, 1)), "a scale for each row");
}

Test(passes, query_key_and_value_are_one_gemm)
{
    const enum op_kind steps[] = {OP_LINEAR, OP_ATTENTION, OP_LINEAR};
    struct trial trial;
    assert_steps(&trial, attention_block(&trial), steps, COUNT_OF(steps));
    trial_check(&trial, attention_block(&trial), "attention block");
}

/* The keys and values have one head to the queries' two, and a multiplication comes between. */
static struct value *grouped_block(struct trial *trial)
{
    struct builder *builder = trial_begin(trial);
    struct value *x = trial_input(trial, SHAPE(2, 7, 16), 1);
    struct value *parts[3];
    for (int i = 0; i < 3; i++) {
        parts[i] = emit_linear(builder, x, trial_weight(trial, SHAPE(i ? 8 : 16, 16), 0.4F), NULL);
    }
    parts[ATTENTION_KEY] = emit_multiply(builder, parts[ATTENTION_KEY], emit_float(builder, 2));
    return build_node(builder, OP_ATTENTION,
                      (union op_args){.attention = {.head_count = 2, .key_head_count = 1}}, parts,
                      3);
}

Test(passes, projections_of_unequal_widths_are_one_gemm_whatever_follows_them)
{
    const enum op_kind steps[] = {OP_LINEAR, OP_ELEMENTWISE, OP_ATTENTION};
    struct trial trial;
    assert_steps(&trial, grouped_block(&trial), steps, COUNT_OF(steps));
    trial_check(&trial, grouped_block(&trial), "grouped block");
}

static struct value *decomposed_layer(struct trial *trial)
{
    struct builder *builder = trial_begin(trial);
    struct value *x = trial_input(trial, SHAPE(6, 16), 1);
    x = emit_linear(builder, x, trial_weight(trial, SHAPE(8, 16), 0.4F), NULL);
    x = emit_add(builder, trial_weight(trial, SHAPE(8), 1), x);
    x = BUILD(builder, OP_RESHAPE, (union op_args){0}, x, emit_integer(builder, 48));
    return emit_activation(builder, x, relu);
}

Test(passes, a_bias_and_an_activation_beyond_a_reshape_join_their_gemm)
{
    const enum op_kind steps[] = {OP_LINEAR};
    struct trial trial;
    assert_steps(&trial, decomposed_layer(&trial), steps, COUNT_OF(steps));
    trial_check(&trial, decomposed_layer(&trial), "decomposed layer");
}

Test(passes, batch_norm_after_a_linear_layer_keeps_to_axis_one)
{
    struct trial trial;
    trial_begin(&trial);
    struct value *x = linear(&trial, trial_input(&trial, SHAPE(2, 16, 16), 1));
    trial_check(&trial, batch_norm(&trial, x, 16), "linear, then batch norm");
}

Test(passes, an_output_is_not_fused_away)
{
    struct trial trial;
    struct builder *builder = trial_begin(&trial);
    struct value *x = normalised_convolution(&trial, trial_input(&trial, SHAPE(1, 8, 3, 3), 1));
    build_output(builder, x);
    x = batch_norm(&trial, emit_activation(builder, batch_norm(&trial, x, 8), relu), 8);
    trial_check(&trial, x, "two outputs");
}

/* The rest of a transformer's layer, on the result of its attention. */
static struct value *feed_forward(struct trial *trial, struct value *x)
{
    struct builder *builder = &trial->builder;
    x = BUILD(builder, OP_LAYER_NORM, (union op_args){.epsilon = 1e-5}, x,
              trial_weight(trial, SHAPE(16), 1), trial_weight(trial, SHAPE(16), 1));
    return emit_add(builder, x, linear(trial, emit_activation(builder, linear(trial, x), relu)));
}

static struct value *select_token(struct trial *trial, struct value *x)
{
    return BUILD(&trial->builder, OP_SELECT, ((union op_args){.select = {1, -2}}), x);
}

static struct value *dense_head(struct trial *trial)
{
    return select_token(trial, feed_forward(trial, attention_block(trial)));
}

static struct value *packed_head(struct trial *trial)
{
    struct builder *builder = trial_begin(trial);
    trial->max_sequence_length = 9;
    struct value *x = trial_input(trial, SHAPE(14, 16), 1);
    struct value *offsets = trial_integers(trial, (int64_t[]){0, 5, 14}, 3);
    struct value *key_counts = trial_integers(trial, (int64_t[]){5, 9}, 2);
    struct value *first_rows = trial_integers(trial, (int64_t[]){0, 5}, 2);
    struct value *y =
        BUILD(builder, OP_ATTENTION, (union op_args){.attention.head_count = 2}, linear(trial, x),
              linear(trial, x), linear(trial, x), offsets, key_counts);
    y = feed_forward(trial, emit_add(builder, x, linear(trial, y)));
    return emit_lookup(builder, y, first_rows);
}

/* Over all the linear layers. Ends the trial. */
static int64_t count_multiplied_rows(struct trial *trial, struct value *output)
{
    struct plan *plan = trial_plan(trial, output);
    int64_t row_count = 0;
    for (size_t i = 0; i < plan->program.step_count; i++) {
        const struct step *step = plan->program.steps[i];
        if (step->op == OP_LINEAR) {
            row_count += shape_element_count(&step->inputs[GEMM_X].tensor.shape) / 16;
        }
    }
    plan_destroy(plan);
    trial_end(trial);
    return row_count;
}

Test(passes, after_the_last_attention_only_the_rows_that_the_head_reads_are_computed)
{
    struct trial trial;
    cr_expect_eq(count_multiplied_rows(&trial, dense_head(&trial)), 14 + 3 * 2);
    cr_expect_eq(count_multiplied_rows(&trial, packed_head(&trial)), 14 + 3 * 2);
    trial_check(&trial, dense_head(&trial), "a dense head");
    trial_check(&trial, packed_head(&trial), "a packed head");
}

Test(passes, rows_stay_whole_for_another_reader_or_a_broadcast)
{
    struct trial trial;
    struct value *x = attention_block(&trial);
    build_output(&trial.builder, x);
    trial_check(&trial, select_token(&trial, feed_forward(&trial, x)), "another reader");

    const struct shape addends[] = {SHAPE(16), SHAPE(7, 16), SHAPE(2, 1, 16), SHAPE(3, 2, 7, 16)};
    for (size_t i = 0; i < COUNT_OF(addends); i++) {
        x = attention_block(&trial);
        x = emit_add(&trial.builder, linear(&trial, x), trial_input(&trial, addends[i], 1));
        trial_check(&trial, select_token(&trial, feed_forward(&trial, x)), "a broadcast");
    }
}
