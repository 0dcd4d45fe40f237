/* The CPU's chains of layers against the reference operators, on each ISA. Every case also says
 * which chains its plan has, so that none passes by running its steps apart. */
#include "engine/core/allocate.h"
#include "engine/plan/profile.h"
#include "tests/engine/operands.h"

#include <criterion/criterion.h>
#include <math.h>
#include <stdio.h>

static const struct activation activations[] = {
    {ACTIVATION_CLAMP, 0, 6},    {ACTIVATION_SWISH, 1, 0}, {ACTIVATION_HARD_SWISH, 0, 0},
    {ACTIVATION_RELU, 0, 0},     {ACTIVATION_GELU, 0, 0},  {ACTIVATION_NONE, 0, 0},
    {ACTIVATION_SWISH, 1.7F, 0},
};

enum ending {
    ENDS_WITH_WINDOW,
    ENDS_WITH_PROJECTION,
    ENDS_WITH_RESIDUAL,
    ENDS_WITH_POOLED_GATES,
    ENDS_WITH_REDUCED_GATES,
};

struct block {
    const char *chains; /* the length of each, and a dot for each other step */
    int64_t batch, channels, height, width;
    int64_t stem_side, stem_stride; /* 0 for a 1x1 expansion */
    int64_t expanded;               /* 0 for no expansion */
    int64_t side, stride;           /* 0 for no window */
    enum ending ending;
    int projected;
    int64_t pad_shift; /* moves this much of the window's padding to the end */
    int64_t more_padding;
    bool is_max;
    bool has_extremes;
};

struct map {
    struct value *value;
    int64_t channels;
};

static struct map convolve(struct trial *trial, struct map x, int64_t filters, struct window window,
                           int64_t groups, struct activation activation)
{
    struct shape shape = SHAPE(filters, x.channels / groups, window.size[0], window.size[1]);
    float scale = 2 / sqrtf((float)shape_product(&shape, 1, 4));
    struct value *weight = trial_weight(trial, shape, scale);
    struct value *bias = random_between(0, 3) ? trial_weight(trial, SHAPE(filters), 1) : NULL;
    struct value *sums = emit_convolution(&trial->builder, x.value, weight, bias, window, groups);
    return (struct map){activation.kind ? emit_activation(&trial->builder, sums, activation) : sums,
                        filters};
}

static struct map mix(struct trial *trial, struct map x, int64_t filters,
                      struct activation activation)
{
    return convolve(trial, x, filters, uniform_window(2, 1, 1, 0), 1, activation);
}

static struct map excite(struct trial *trial, struct map x, enum ending ending)
{
    struct builder *builder = &trial->builder;
    union op_args pool = {.adaptive_pool = {POOL_AVERAGE, 2, .size = {1, 1}}};
    struct map gates = {ending == ENDS_WITH_POOLED_GATES
                            ? BUILD(builder, OP_ADAPTIVE_POOL, pool, x.value)
                            : emit_reduce(builder, REDUCTION_MEAN, x.value, 4 | 8),
                        x.channels};
    build_output(builder, gates.value);
    gates = mix(trial, gates, x.channels, (struct activation){.kind = ACTIVATION_SIGMOID});
    x.value = ending == ENDS_WITH_POOLED_GATES ? emit_multiply(builder, gates.value, x.value)
                                               : emit_multiply(builder, x.value, gates.value);
    return x;
}

static struct map slide(struct trial *trial, const struct block *block, struct map x,
                        struct activation activation)
{
    struct window window =
        uniform_window(2, block->side, block->stride, block->side / 2 + block->more_padding);
    for (int axis = 0; axis < 2; axis++) {
        window.pad_before[axis] -= block->pad_shift;
        window.pad_after[axis] += block->pad_shift;
    }
    if (!block->is_max) {
        return convolve(trial, x, x.channels, window, x.channels, activation);
    }
    union op_args args = {.pool = {POOL_MAX, window, .rounds_up = block->width % 2 == 0}};
    return (struct map){BUILD(&trial->builder, OP_POOL, args, x.value), x.channels};
}

static struct value *build_block(struct trial *trial, const struct block *block, size_t number)
{
    struct builder *builder = trial_begin(trial);
    struct activation activation = activations[number % COUNT_OF(activations)];
    struct activation none = {0};
    struct shape shape = SHAPE(block->batch, block->channels, block->height, block->width);
    struct map x = {trial_input(trial, shape, 2), block->channels};
    if (block->has_extremes) {
        int64_t count = shape_element_count(&shape);
        trial_last_input(trial)[block->width - 1] = NAN;
        trial_last_input(trial)[count / 3] = -INFINITY;
        trial_last_input(trial)[count - block->width] = INFINITY;
    }
    if (block->ending == ENDS_WITH_RESIDUAL) { /* which may then be written over */
        x = mix(trial, x, x.channels, none);
    }
    struct value *input = x.value;
    if (block->stem_side) {
        struct window window =
            uniform_window(2, block->stem_side, block->stem_stride, (block->stem_side - 1) / 2);
        x = convolve(trial, x, block->expanded, window, 1, activation);
    } else if (block->expanded) {
        x = mix(trial, x, block->expanded, activation);
    }
    x = block->side ? slide(trial, block, x, activation) : x;
    x = block->ending >= ENDS_WITH_POOLED_GATES ? excite(trial, x, block->ending) : x;
    x = block->projected ? mix(trial, x, block->projected, number % 4 == 2 ? activation : none) : x;
    return block->ending == ENDS_WITH_RESIDUAL ? emit_add(builder, x.value, input) : x.value;
}

/* Ends the trial. */
static void expect_chains(struct trial *trial, struct value *output, const char *expected,
                          const char *label)
{
    plan_destroy(trial_plan(trial, output));
    struct backend *backend = backend_variant_create(0);
    struct plan_options options = {.sums_in_place = true, .backend = backend};
    struct plan *plan = plan_create(trial->builder.graph, trial->inputs, options, &trial->error);
    cr_assert_not_null(plan, "%s", trial->error.message);
    char chains[32] = "";
    for (size_t i = 0, count = 0; i < plan->program.step_count; count++) {
        size_t length = plan->program.steps[i]->chain_length;
        chains[count] = ".123456789"[length];
        i += length ? length : 1;
    }
    cr_expect_str_eq(chains, expected, "%s has the chains %s", label, chains);
    plan_destroy(plan);
    backend_destroy(backend);
    trial_end(trial);
}

static void check_blocks(const struct block *blocks, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        char label[32];
        snprintf(label, sizeof label, "block %zu", i);
        struct trial trial;
        expect_chains(&trial, build_block(&trial, &blocks[i], i), blocks[i].chains, label);
        trial_check(&trial, build_block(&trial, &blocks[i], i), label);
    }
}

Test(chains, depthwise_convolutions_alone)
{
    const struct block blocks[] = {
        {"1", 2, 5, 1, 1, .side = 3, 1},
        {".1.", 1, 33, 2, 15, .side = 7, 1},
        {".1.", 2, 70, 19, 17, .side = 5, 1},
        {".1.", 1, 16, 31, 30, .side = 3, 2, .pad_shift = 1},
        {".1.", 1, 9, 40, 9, .side = 5, 2, .more_padding = 2},
        {".1.", 1, 3, 5, 130, .side = 3, 1, .more_padding = -1},
        {".1.", 1, 4, 9, 120, .side = 3, 1, .pad_shift = 1,
         .more_padding = 2},                   /* rows of padding */
        {".1.", 1, 600, 19, 18, .side = 3, 1}, /* by slices, in several strips */
        {"...", 1, 8, 9, 9, .side = 3, 1, .more_padding = 2},
        {"...", 1, 8, 9, 9, .side = 7, 2},
    };
    check_blocks(blocks, COUNT_OF(blocks));
}

Test(chains, inverted_residuals)
{
    const struct block blocks[] = {
        {".3.", 2, 6, 23, 20, .expanded = 72, 3, 1, ENDS_WITH_PROJECTION, 24},
        {".3.", 1, 5, 37, 29, .expanded = 50, 5, 2, ENDS_WITH_PROJECTION, 40, .pad_shift = 1},
        {".3.", 1, 7, 30, 31, .expanded = 34, 3, 2, ENDS_WITH_PROJECTION, 16},
        {"3.", 1, 1, 17, 17, .expanded = 17, 7, 1, ENDS_WITH_PROJECTION, 16},
        {".3.", 1, 9, 130, 2, .expanded = 20, 3, 1, ENDS_WITH_PROJECTION, 70},
        {"..3.", 2, 24, 29, 21, .expanded = 40, 5, 1, ENDS_WITH_RESIDUAL, 24},
        {".2..", 3, 10, 7, 7, .expanded = 150, 5, 1, ENDS_WITH_PROJECTION, 12},
        {"..2.", 1, 16, 60, 50, .side = 3, 1, ENDS_WITH_RESIDUAL, 16},
        {"..2..", 1, 12, 13, 15, .expanded = 100, 3, 1, ENDS_WITH_RESIDUAL, 12},
        {".2.", 2, 3, 2, 2, .expanded = 7, 3, 1},
        {".2.", 1, 2, 19, 18, .expanded = 590, 3, 1},
    };
    check_blocks(blocks, COUNT_OF(blocks));
}

Test(chains, stems)
{
    const struct block blocks[] = {
        {"4.", 2, 3, 45, 38, .stem_side = 3, 2, 32, 3, 1, ENDS_WITH_PROJECTION, 16},
        {"2.", 2, 3, 41, 50, .stem_side = 3, 2, 16},
        {"2.", 1, 4, 35, 33, .stem_side = 4, 4, 96},
        {"3.", 1, 3, 49, 43, .stem_side = 7, 2, 24, 3, 2, .is_max = true},
        {"3.", 2, 2, 30, 28, .stem_side = 3, 1, 70, 3, 2, .is_max = true, .more_padding = -1},
        {"2.", 1, 1, 28, 27, .stem_side = 5, 1, 9, 3, 2, .is_max = true},
        {"3", 1, 3, 2, 1, .stem_side = 3, 2, 5, 5, 2},
        {"...", 1, 3, 9, 9, .stem_side = 3, 2, 24},
    };
    check_blocks(blocks, COUNT_OF(blocks));
}

Test(chains, squeeze_and_excitation)
{
    const struct block blocks[] = {
        {".3.2.", 2, 4, 27, 23, .expanded = 40, 3, 1, ENDS_WITH_POOLED_GATES, 24},
        {".3.2.", 3, 5, 25, 31, .expanded = 70, 5, 2, ENDS_WITH_REDUCED_GATES, 40},
        {".2.2.", 2, 21, 13, 11, .side = 3, 1, ENDS_WITH_POOLED_GATES, 75},
        {"4.2.", 1, 3, 40, 45, .stem_side = 3, 2, 32, 3, 1, ENDS_WITH_REDUCED_GATES, 16},
        {".3....", 2, 6, 6, 8, .expanded = 90, 5, 1, ENDS_WITH_POOLED_GATES, 10},
    };
    check_blocks(blocks, COUNT_OF(blocks));
}

Test(chains, a_nan_or_an_infinity_reaches_only_the_outputs_that_read_it)
{
    const struct block blocks[] = {
        {".3.", 1, 4, 22, 19, .expanded = 20, 3, 1, ENDS_WITH_PROJECTION, 24, .has_extremes = true},
        {".2.", 1, 4, 9, 8, .expanded = 20, 5, 2, .has_extremes = true},
        {".2.", 1, 4, 9, 8, .expanded = 20, 3, 1, .has_extremes = true},
        {"3.", 1, 3, 30, 33, .stem_side = 3, 2, 20, 3, 2, .is_max = true, .has_extremes = true},
        {"2.", 1, 3, 20, 21, .stem_side = 3, 2, 16, .has_extremes = true},
        {".1.", 1, 5, 12, 13, .side = 3, 2, .is_max = true, .has_extremes = true},
        {".3.2.", 6, 4, 12, 12, .expanded = 8, 3, 1, ENDS_WITH_POOLED_GATES, 16,
         .has_extremes = true},
    };
    check_blocks(blocks, COUNT_OF(blocks));
}

/* The last image's gates overflow its input, which scaling the weights would hide. */
static struct value *build_gated_residual(struct trial *trial)
{
    struct builder *builder = trial_begin(trial);
    struct activation none = {0};
    struct map x =
        mix(trial, (struct map){trial_input(trial, SHAPE(2, 2, 30, 29), 1), 2}, 16, none);
    trial_last_input(trial)[2 * 30 * 29 + 5] = 1e3F;
    struct value *gates = trial_input(trial, SHAPE(2, 16, 1, 1), 1);
    for (int i = 0; i < 32; i++) {
        trial_last_input(trial)[i] = i == 20 ? 3e37F : (float)i / 32;
    }
    struct map gated = {emit_multiply(builder, x.value, gates), 16};
    struct value *weight = trial_weight(trial, SHAPE(16, 16, 1, 1), 1e-36F);
    return emit_add(
        builder, x.value,
        emit_convolution(builder, gated.value, weight, NULL, uniform_window(2, 1, 1, 0), 1));
}

Test(chains, gates_may_be_any_numbers)
{
    struct trial trial;
    expect_chains(&trial, build_gated_residual(&trial), "..2.", "gates");
    trial_check(&trial, build_gated_residual(&trial), "gates");
}

static struct value *build_shared_middle(struct trial *trial, bool shares_expansion)
{
    struct builder *builder = trial_begin(trial);
    struct map x = {trial_input(trial, SHAPE(1, 4, 20, 20), 1), 4};
    struct map expanded = mix(trial, x, 8, activations[0]);
    struct map slid = convolve(trial, expanded, 8, uniform_window(2, 3, 1, 1), 8, activations[0]);
    return emit_add(builder, mix(trial, slid, 8, (struct activation){0}).value,
                    shares_expansion ? expanded.value : slid.value);
}

Test(chains, an_output_that_is_read_again_is_stored)
{
    for (int shares_expansion = 0; shares_expansion < 2; shares_expansion++) {
        struct trial trial;
        expect_chains(&trial, build_shared_middle(&trial, shares_expansion),
                      shares_expansion ? "..2." : ".2..", "shared");
        trial_check(&trial, build_shared_middle(&trial, shares_expansion), "shared");
    }
}

Test(chains, what_passes_along_a_chain_takes_no_memory_and_is_not_profiled_as_traffic)
{
    struct trial trial;
    struct block block = {"", 1, 2, 20, 20, .expanded = 64, 3, 1, ENDS_WITH_PROJECTION, 1};
    struct plan *apart = trial_plan(&trial, build_block(&trial, &block, 0));
    struct backend *backend = backend_variant_create(0);
    struct plan *chained = plan_create(trial.builder.graph, trial.inputs,
                                       (struct plan_options){.backend = backend}, &trial.error);
    size_t expanded_bytes = sizeof(float) * 64 * 20 * 20;
    cr_expect_gt(apart->program.arena_bytes, 2 * expanded_bytes - 1);
    cr_expect_lt(chained->program.arena_bytes, expanded_bytes / 8);

    static struct profile profile;
    cr_assert_eq(chained->program.step_count, 4);
    profile_add_run(&profile, &chained->program, (uint64_t[]){1, 20, 1, 1});
    profile_sort(&profile);
    cr_expect_eq(profile.row_count, 2);
    cr_expect(shape_equal(&profile.rows[0].weight_shape, &SHAPE(64, 2, 1, 1)));
    cr_expect_eq(profile.rows[0].step_count, 3);
    cr_expect_eq(profile.rows[0].duration_ns, 22);
    cr_expect_lt(profile.rows[0].size_bytes, (double)expanded_bytes / 8);
    plan_destroy(apart);
    plan_destroy(chained);
    backend_destroy(backend);
    trial_end(&trial);
}

static bool one_in(int64_t count)
{
    return random_between(1, count) == 1;
}

/* Mostly one that a chain takes. A pool's padding is even, and at most half its window. */
static struct window draw_window(int64_t side, bool is_pool, int64_t sizes[2])
{
    struct window window = uniform_window(2, side, is_pool ? 2 : random_between(1, 2), side / 2);
    bool is_odd = one_in(2);
    for (int axis = 0; axis < 2; axis++) {
        if (is_odd) {
            window.pad_before[axis] = random_between(0, is_pool ? side / 2 : side);
            window.pad_after[axis] = is_pool ? window.pad_before[axis] : random_between(0, side);
            window.dilation[axis] += !is_pool && one_in(8);
            window.stride[axis] += one_in(8);
        }
        int64_t span = (side - 1) * window.dilation[axis] + 1;
        int64_t slack = sizes[axis] + window.pad_before[axis] + window.pad_after[axis] - span;
        if (slack < 0) {
            window.size[axis] = window.dilation[axis] = 1;
            window.pad_before[axis] = window.pad_after[axis] = 0;
            slack = sizes[axis] - 1;
        }
        sizes[axis] = slack / window.stride[axis] + 1; /* or one more, if a pool rounds up */
    }
    return window;
}

static struct map draw_layer(struct trial *trial, struct map x, int64_t sizes[2])
{
    static const int64_t widths[] = {1, 3, 4, 16, 16, 24, 33, 40};
    int64_t filters = widths[random_between(0, COUNT_OF(widths) - 1)];
    struct activation activation = activations[random_between(0, COUNT_OF(activations) - 1)];
    switch (random_between(x.channels > 4, 5)) {
    case 0:
        return convolve(trial, x, filters, draw_window(random_between(1, 5), false, sizes), 1,
                        activation);
    case 1:
        return mix(trial, x, filters, activation);
    case 2:
        return convolve(trial, x, x.channels,
                        draw_window(1 + 2 * random_between(1, 3), false, sizes), x.channels,
                        activation);
    case 3: {
        union op_args args = {
            .pool = {POOL_MAX, draw_window(3, true, sizes), .rounds_up = one_in(2)}};
        return (struct map){BUILD(&trial->builder, OP_POOL, args, x.value), x.channels};
    }
    case 4:
        x = excite(trial, x, one_in(2) ? ENDS_WITH_POOLED_GATES : ENDS_WITH_REDUCED_GATES);
        return mix(trial, x, filters, activation);
    default: {
        struct map y = one_in(3) ? x : mix(trial, x, filters, activation);
        y = convolve(trial, y, y.channels, uniform_window(2, 3, 1, 1), y.channels, activation);
        y = mix(trial, y, x.channels, (struct activation){0});
        return (struct map){emit_add(&trial->builder, y.value, x.value), x.channels};
    }
    }
}

Test(chains, random_networks_whose_layers_may_also_be_outputs)
{
    for (int i = 0; i < 60; i++) {
        struct trial trial;
        struct builder *builder = trial_begin(&trial);
        int64_t sizes[2] = {random_between(1, 40), random_between(1, 40)};
        struct shape shape =
            SHAPE(one_in(20) ? 0 : random_between(1, 3), random_between(1, 6), sizes[0], sizes[1]);
        struct map x = {trial_input(&trial, shape, 2), shape.dims[1]};
        if (shape.dims[0] && one_in(4)) {
            const float strays[] = {NAN, INFINITY, -INFINITY, 1e12F};
            trial_last_input(&trial)[random_between(0, shape_element_count(&shape) - 1)] =
                strays[random_between(0, 3)];
        }
        for (int64_t left = random_between(1, 5); left > 0; left--) {
            x = draw_layer(&trial, x, sizes);
            if (left > 1 && one_in(4)) {
                build_output(builder, x.value);
            }
        }
        char label[32];
        snprintf(label, sizeof label, "network %d", i);
        trial_check(&trial, x.value, label);
    }
}
