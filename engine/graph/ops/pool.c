/* Maxima and averages over the spatial axes of [N, C, spatial...]. */
#include "engine/graph/ops/reference.h"
#include "engine/graph/ops/shape_rules.h"

#include <inttypes.h>
#include <math.h>

static double pool_start(enum pool_kind kind)
{
    return kind == POOL_MAX ? -INFINITY : 0;
}

static double pool_combine(enum pool_kind kind, double result, double x)
{
    if (kind == POOL_AVERAGE) {
        return result + x;
    }
    return x > result || isnan(x) ? x : result;
}

static bool infer_pool(const struct op_call *call, struct error *error)
{
    const struct pool_args *pool = &call->args->pool;
    struct shape shape = call->inputs[0]->shape;
    if (!check_spatial_input(call, pool->window.rank, error) ||
        !slide_window(&pool->window, pool->rounds_up, &shape, error)) {
        return false;
    }
    for (int axis = 0; axis < pool->window.rank; axis++) {
        int64_t most = pool->window.size[axis] / 2;
        if (pool->window.pad_before[axis] > most || pool->window.pad_after[axis] > most) {
            return FAIL(error, ERROR_INVALID_DIMENSION,
                        "the padding is more than half of the kernel size");
        }
    }
    return set_output(call, DTYPE_FP32, shape, error);
}

static double pool_element(const struct op_call *call, const int64_t *index)
{
    const struct pool_args *pool = &call->args->pool;
    struct shape taps = window_taps(&pool->window);
    int64_t source[MAX_RANK] = {index[0], index[1]};
    int64_t tap[MAX_RANK] = {0};
    double result = pool_start(pool->kind);
    int64_t count = 0;
    do {
        enum tap_place place =
            locate_tap(&pool->window, &call->inputs[0]->shape, index, tap, source);
        if (place == TAP_IN_INPUT) {
            result = pool_combine(pool->kind, result, element_at(call->inputs[0], source));
        }
        count += place == TAP_IN_INPUT || (place == TAP_IN_PADDING && pool->counts_padding);
    } while (shape_next_index(&taps, tap));
    return pool->kind == POOL_MAX ? result
                                  : result / (double)(pool->divisor ? pool->divisor : count);
}

static struct window pool_window(const union op_args *args)
{
    return args->pool.window;
}

static double count_pool_operations(const struct op_call *call)
{
    const struct window *window = &call->args->pool.window;
    double count = (double)shape_element_count(&call->output->shape);
    for (int axis = 0; axis < window->rank; axis++) {
        count *= (double)window->size[axis];
    }
    return count;
}

/* x: over a sliding window. */
const struct op_info op_pool = {
    .name = "pool",
    .input_counts = {1, 1},
    .layout = LAYOUT_CHANNELS_LAST,
    .infer = infer_pool,
    .reference_element = pool_element,
    .worked_axes = all_axes_but_batch,
    .window = pool_window,
    .count_operations = count_pool_operations,
};

static bool infer_adaptive_pool(const struct op_call *call, struct error *error)
{
    const struct adaptive_pool_args *pool = &call->args->adaptive_pool;
    if (!check_spatial_input(call, pool->rank, error)) {
        return false;
    }
    struct shape shape = call->inputs[0]->shape;
    for (int axis = 0; axis < pool->rank; axis++) {
        if (!window_argument_fits(pool->size[axis], 0) || shape.dims[axis + 2] > INT32_MAX) {
            return FAIL(error, ERROR_INVALID_DIMENSION, "cannot pool %s to a size of %" PRId64,
                        shape_text(&call->inputs[0]->shape).text, pool->size[axis]);
        }
        if (pool->size[axis] > (pool->only_enlarges ? shape.dims[axis + 2] : 0)) {
            shape.dims[axis + 2] = pool->size[axis];
        }
    }
    return set_output(call, DTYPE_FP32, shape, error);
}

static double adaptive_pool_element(const struct op_call *call, const int64_t *index)
{
    const struct tensor *x = call->inputs[0];
    const struct adaptive_pool_args *pool = &call->args->adaptive_pool;
    struct shape taps = {.rank = pool->rank};
    int64_t start[MAX_SPATIAL_RANK];
    for (int axis = 0; axis < pool->rank; axis++) {
        int64_t size = x->shape.dims[axis + 2];
        int64_t count = call->output->shape.dims[axis + 2];
        start[axis] = index[axis + 2] * size / count;
        taps.dims[axis] = ((index[axis + 2] + 1) * size + count - 1) / count - start[axis];
    }
    int64_t source[MAX_RANK] = {index[0], index[1]};
    int64_t tap[MAX_RANK] = {0};
    double result = pool_start(pool->kind);
    do {
        for (int axis = 0; axis < pool->rank; axis++) {
            source[axis + 2] = start[axis] + tap[axis];
        }
        result = pool_combine(pool->kind, result, element_at(x, source));
    } while (shape_next_index(&taps, tap));
    return pool->kind == POOL_MAX ? result : result / (double)shape_element_count(&taps);
}

static double count_adaptive_pool_operations(const struct op_call *call)
{
    const struct shape *input = &call->inputs[0]->shape;
    double count = 1;
    for (int axis = 0; axis < input->rank; axis++) {
        count *= fmax((double)input->dims[axis], (double)call->output->shape.dims[axis]);
    }
    return count;
}

/* x: over the windows that give the output a chosen size. */
const struct op_info op_adaptive_pool = {
    .name = "adaptive_pool",
    .input_counts = {1, 1},
    .layout = LAYOUT_CHANNELS_LAST,
    .infer = infer_adaptive_pool,
    .reference_element = adaptive_pool_element,
    .worked_axes = all_axes_but_batch,
    .count_operations = count_adaptive_pool_operations,
};
