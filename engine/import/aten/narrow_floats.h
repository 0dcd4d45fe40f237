/* A tensor that the archive declares as FP16 or BF16 is an FP32 value whose elements that dtype
 * holds. As in PyTorch, an operator computes in fp32 and rounds its result. */
#pragma once

#include "engine/import/aten/aten.h"

/* `x` with its elements rounded, unless they are known to be. Other dtypes leave it as it is. */
struct value *round_to_dtype(struct aten *aten, struct value *x, enum dtype dtype);

/* `x` as the dtype that the archive declares for the call's first result. */
struct value *cast_to_result(struct aten *aten, struct value *x);

/* For a weight that was stored in that dtype. */
void mark_exact(struct aten *aten, const struct value *x, enum dtype dtype);

/* A node that only moves or picks elements needs no rounding. Views depend on that to stay views.
 */
void trace_exact_dtypes(struct aten *aten, const struct node *node);
