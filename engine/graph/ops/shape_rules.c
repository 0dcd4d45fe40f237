#include "engine/graph/ops/shape_rules.h"

#include "engine/graph/axes.h"

#include <inttypes.h>
#include <sys/param.h>

/* Keeps window arithmetic, and the libraries' 32-bit forms of it, from overflowing. */
enum {
    MAX_WINDOW_ARGUMENT = 1 << 24
};

bool dtype_is_computable(enum dtype dtype)
{
    return dtype == DTYPE_FP32 || dtype == DTYPE_UINT8 || dtype == DTYPE_BOOL ||
           (dtype >= DTYPE_INT64 && dtype <= DTYPE_INT8);
}

bool read_size(const struct tensor *size, int64_t *value, struct error *error)
{
    if (!size->buffer || size->dtype != DTYPE_INT64 || size->shape.rank != 0) {
        return FAIL(
            error, ERROR_UNSUPPORTED_OPERATION,
            "a size must be an integer that follows from the inputs' shapes, not their data");
    }
    *value = *(const int64_t *)tensor_data(size);
    return true;
}

bool require_fp32(const struct op_call *call, size_t count, struct error *error)
{
    for (size_t i = 0; i < count; i++) {
        if (call->inputs[i] && call->inputs[i]->dtype != DTYPE_FP32) {
            return FAIL(error, ERROR_UNSUPPORTED_OPERATION, "expected FP32, got %s",
                        dtype_name(call->inputs[i]->dtype));
        }
    }
    return true;
}

bool require_fp32_or_int64(const struct tensor *x, struct error *error)
{
    return x->dtype == DTYPE_FP32 || x->dtype == DTYPE_INT64 ||
           FAIL(error, ERROR_UNSUPPORTED_OPERATION, "expected FP32 or INT64, got %s",
                dtype_name(x->dtype));
}

bool require_shape(const char *role, const struct tensor *tensor, struct shape expected,
                   struct error *error)
{
    return shape_equal(&tensor->shape, &expected) ||
           FAIL(error, ERROR_INVALID_DIMENSION, "expected %s of shape %s, got %s", role,
                shape_text(&expected).text, shape_text(&tensor->shape).text);
}

bool set_output(const struct op_call *call, enum dtype dtype, struct shape shape,
                struct error *error)
{
    if (!shape_is_valid(&shape)) {
        return FAIL(error, ERROR_INVALID_DIMENSION, "the result's shape %s overflows",
                    shape_text(&shape).text);
    }
    *call->output = tensor_layout(dtype, shape);
    return true;
}

bool infer_like_input(const struct op_call *call, struct error *error)
{
    return set_output(call, call->inputs[0]->dtype, call->inputs[0]->shape, error);
}

int carried_by_broadcast(const struct op_call *call, size_t input, int axis)
{
    return axis + call->output->shape.rank - call->inputs[input]->shape.rank;
}

struct axis_range one_worked_axis(const struct op_call *call, int axis)
{
    int index = axis_index(axis, &call->output->shape);
    return (struct axis_range){index, index};
}

struct axis_range all_axes_but_batch(const struct op_call *call)
{
    return (struct axis_range){1, call->output->shape.rank - 1};
}

bool window_argument_fits(int64_t argument, int64_t least)
{
    return argument >= least && argument <= MAX_WINDOW_ARGUMENT;
}

bool check_spatial_input(const struct op_call *call, int spatial_rank, struct error *error)
{
    const struct shape *shape = &call->inputs[0]->shape;
    if (spatial_rank < 1 || spatial_rank > MAX_SPATIAL_RANK || shape->rank != spatial_rank + 2 ||
        shape_product(shape, 1, shape->rank) == 0) {
        return FAIL(error, ERROR_INVALID_DIMENSION,
                    "expected batch, channels and %d spatial dimensions, got %s", spatial_rank,
                    shape_text(shape).text);
    }
    return require_fp32(call, 1, error);
}

bool slide_window(const struct window *window, bool rounds_up, struct shape *shape,
                  struct error *error)
{
    const struct shape input = *shape;
    for (int axis = 0; axis < window->rank; axis++) {
        int64_t stride = window->stride[axis];
        if (!window_argument_fits(window->size[axis], 1) || !window_argument_fits(stride, 1) ||
            !window_argument_fits(window->dilation[axis], 1) ||
            !window_argument_fits(window->pad_before[axis], 0) ||
            !window_argument_fits(window->pad_after[axis], 0)) {
            return FAIL(error, ERROR_INVALID_DIMENSION,
                        "the kernel size, stride, dilation or padding is out of range");
        }
        int64_t end_of_input = window->pad_before[axis] + input.dims[axis + 2];
        int64_t extent = window->dilation[axis] * (window->size[axis] - 1) + 1;
        int64_t room = end_of_input + window->pad_after[axis] - extent;
        room += rounds_up ? stride - 1 : 0;
        if (room < 0) {
            return FAIL(error, ERROR_INVALID_DIMENSION,
                        "the shape %s is too small for a window of %" PRId64,
                        shape_text(&input).text, extent);
        }
        int64_t count = room / stride + 1;
        if (rounds_up && (count - 1) * stride >= end_of_input) {
            count--; /* a window may not start in the trailing padding */
        }
        shape->dims[axis + 2] = count;
    }
    return true;
}

struct window window_between(struct window window, const struct shape *input,
                             const struct shape *output)
{
    for (int axis = 0; window.trims_padding && axis < window.rank; axis++) {
        int64_t reach = (output->dims[axis + 2] - 1) * window.stride[axis] +
                        (window.size[axis] - 1) * window.dilation[axis] + 1;
        int64_t needed = MAX(reach - input->dims[axis + 2], 0);
        window.pad_before[axis] = needed / 2;
        window.pad_after[axis] = needed - needed / 2;
    }
    window.trims_padding = false;
    return window;
}
