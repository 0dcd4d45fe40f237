/* Pooling, norms and softmax. */
#include "engine/core/allocate.h"
#include "tests/engine/trial.h"

#include <criterion/criterion.h>
#include <math.h>

Test(reduction, pooling_with_any_window)
{
    for (int i = 0; i < 150; i++) {
        struct trial trial;
        struct builder *builder = trial_begin(&trial);
        struct pool_args pool = {
            .kind = i % 2 ? POOL_MAX : POOL_AVERAGE,
            .window.rank = 1 + i % 3,
            .rounds_up = random_between(0, 1),
            .counts_padding = random_between(0, 1),
            .divisor = i % 10 == 0 ? 5 : 0,
        };
        struct shape shape = SHAPE(2, i % 30 ? random_between(1, 20) : 300);
        for (int axis = 0; axis < pool.window.rank; axis++) {
            pool.window.size[axis] = random_between(1, 4);
            pool.window.stride[axis] = random_between(1, 3);
            pool.window.dilation[axis] = pool.kind == POOL_MAX ? random_between(1, 2) : 1;
            pool.window.pad_before[axis] = random_between(0, pool.window.size[axis] / 2);
            pool.window.pad_after[axis] = pool.window.pad_before[axis];
            shape.dims[shape.rank++] = random_between(7, 9);
        }
        struct value *x = trial_input(&trial, shape, 1);
        trial_last_input(&trial)[3] = i % 4 < 2 ? NAN : 0;
        trial_check(&trial, BUILD(builder, OP_POOL, (union op_args){.pool = pool}, x), "pool");
    }
}

Test(reduction, adaptive_pooling_shrinks_and_grows)
{
    for (int i = 0; i < 60; i++) {
        struct trial trial;
        struct builder *builder = trial_begin(&trial);
        struct adaptive_pool_args pool = {i % 2 ? POOL_MAX : POOL_AVERAGE, 1 + i % 3,
                                          .only_enlarges = i % 5 == 0};
        struct shape shape = SHAPE(2, random_between(1, 20));
        for (int axis = 0; axis < pool.rank; axis++) {
            pool.size[axis] = random_between(0, 6);
            shape.dims[shape.rank++] = random_between(1, 9);
        }
        struct value *x = trial_input(&trial, shape, 1);
        trial_check(&trial,
                    BUILD(builder, OP_ADAPTIVE_POOL, (union op_args){.adaptive_pool = pool}, x),
                    "adaptive pool");
    }
}

Test(reduction, layer_norm_over_trailing_axes)
{
    const struct shape normalised[] = {SHAPE(1),   SHAPE(5),    SHAPE(16),
                                       SHAPE(771), SHAPE(3, 7), SHAPE(9, 1001)};
    for (size_t i = 0; i < COUNT_OF(normalised); i++) {
        struct trial trial;
        struct builder *builder = trial_begin(&trial);
        struct shape shape = SHAPE(3, normalised[i].dims[0], normalised[i].dims[1]);
        shape.rank = normalised[i].rank + 1;
        /* An offset well above the spread defeats a one-pass variance. */
        struct value *x = trial_input(&trial, shape, 1);
        for (int64_t element = 0; element < shape_element_count(&shape); element++) {
            trial_last_input(&trial)[element] += 30;
        }
        x = BUILD(builder, OP_LAYER_NORM, (union op_args){.epsilon = i % 2 ? 1e-12 : 0.1}, x,
                  trial_weight(&trial, normalised[i], 2), trial_weight(&trial, normalised[i], 1));
        trial_check(&trial, x, "layer norm");
    }
}

Test(reduction, layer_norm_of_a_sum)
{
    const struct shape addends[] = {SHAPE(2, 3, 40), SHAPE(3, 40), SHAPE(40), SHAPE(4, 2, 3, 40)};
    for (size_t i = 0; i < COUNT_OF(addends); i++) {
        struct trial trial;
        struct builder *builder = trial_begin(&trial);
        struct value *x = trial_input(&trial, addends[0], 1);
        x = emit_add(builder, x, trial_input(&trial, addends[i], 2));
        x = BUILD(builder, OP_LAYER_NORM, (union op_args){.epsilon = 1e-5}, x,
                  trial_weight(&trial, SHAPE(40), 2), trial_weight(&trial, SHAPE(40), 1));
        trial_check(&trial, x, "layer norm of a sum");
    }
}

/* The squares of these inputs overflow fp16. */
Test(reduction, rms_norm)
{
    const struct shape normalised[] = {SHAPE(1), SHAPE(16), SHAPE(771), SHAPE(9, 1001)};
    for (size_t i = 0; i < COUNT_OF(normalised); i++) {
        struct trial trial;
        struct builder *builder = trial_begin(&trial);
        struct shape shape = SHAPE(3, normalised[i].dims[0], normalised[i].dims[1]);
        shape.rank = normalised[i].rank + 1;
        struct value *x = trial_input(&trial, shape, 1000);
        x = BUILD(builder, OP_RMS_NORM, (union op_args){.epsilon = i % 2 ? 1e-6 : 1e5}, x,
                  trial_weight(&trial, normalised[i], 2));
        trial_check(&trial, x, "RMS norm");
    }
}

Test(reduction, softmax_on_any_axis)
{
    for (int i = 0; i < 48; i++) {
        struct trial trial;
        struct builder *builder = trial_begin(&trial);
        struct softmax_args softmax = {i % 3 - 1, i % 7 == 0, i % 2};
        struct shape shape = SHAPE(3, random_between(2, 40), i < 4 ? 2500 : random_between(2, 19));
        struct value *x = trial_input(&trial, shape, i % 5 ? 4 : 500);
        trial_last_input(&trial)[1] = i % 4 < 2 ? -INFINITY : NAN;
        trial_check(&trial, BUILD(builder, OP_SOFTMAX, (union op_args){.softmax = softmax}, x),
                    "softmax");
    }
}
