/* What the operators' shape rules have in common. */
#pragma once

#include "engine/graph/ops/op_table.h"

/* The dtypes that a graph's values may have: FP32, BOOL, UINT8 and the signed integers. */
bool dtype_is_computable(enum dtype dtype);

/* Fails unless `size` is an INT64 scalar that is known. */
bool read_size(const struct tensor *size, int64_t *value, struct error *error);

/* Fails unless the first `count` inputs are FP32 or absent. */
bool require_fp32(const struct op_call *call, size_t count, struct error *error);

bool require_fp32_or_int64(const struct tensor *x, struct error *error);

/* `role` names the tensor in the message: "a bias". */
bool require_shape(const char *role, const struct tensor *tensor, struct shape expected,
                   struct error *error);

/* Sets a row-major output with no buffer. Fails if the shape overflows. */
bool set_output(const struct op_call *call, enum dtype dtype, struct shape shape,
                struct error *error);

/* The shape rule of an operator whose output has its first input's dtype and shape. */
bool infer_like_input(const struct op_call *call, struct error *error);

/* The carried_axis of an operator that works along no axis. */
int carried_by_broadcast(const struct op_call *call, size_t input, int axis);

/* One axis of the output, which may count from the end, as a range. */
struct axis_range one_worked_axis(const struct op_call *call, int axis);

/* The rest are for operators on [batch, channels, spatial...]. */

/* The worked_axes of such an operator. */
struct axis_range all_axes_but_batch(const struct op_call *call);

/* True of a size, stride or padding that is at least `least`, and too small to overflow. */
bool window_argument_fits(int64_t argument, int64_t least);

bool check_spatial_input(const struct op_call *call, int spatial_rank, struct error *error);

/* Replaces the spatial dimensions of `shape` by the number of places that the window takes. */
bool slide_window(const struct window *window, bool rounds_up, struct shape *shape,
                  struct error *error);

/* The same window, with the paddings that trims_padding leaves at these shapes. */
struct window window_between(struct window window, const struct shape *input,
                             const struct shape *output);
