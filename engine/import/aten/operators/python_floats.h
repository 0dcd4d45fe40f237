/* Python's floats are doubles, and the IR's are not. That shows once one is rounded to a size:
 * int(90 * 0.7) is 62, where fp32 gives 63. */
#pragma once

#include "engine/graph/emit/arithmetic.h"

/* The floor or ceiling of size * factor, as doubles give it. */
struct value *python_scale_size(struct builder *ir, struct value *size, double factor,
                                bool rounds_up);

/* The floor or ceiling of a Python float, as INT64. Refuses the shapes that leave it in doubt. */
struct value *python_round_float(struct builder *ir, struct value *x, bool rounds_up);

/* These refuse the shapes for which doubles could give another outcome than fp32: of truncating `x`
 * or rounding it to the nearest integer, of a rounded quotient or a remainder, and of a comparison.
 * Either of two operands may be an integer. */
void python_require_rounding(struct builder *ir, struct value *x, bool is_to_nearest);
void python_require_quotient(struct builder *ir, struct value *left, struct value *right);
void python_require_order(struct builder *ir, struct value *left, struct value *right);
