/* PyTorch's squeeze also drops a free axis when a request makes it 1, while the graph's ranks are
 * fixed. That is harmless until an operator counts axes from the front, and so works on another one
 * in PyTorch. Such a model then takes no request in which that size is 1. */
#pragma once

#include "engine/import/aten/operators.h"

/* The free sizes that a squeeze has kept. */
struct kept_axes {
    struct value *leading; /* of axis 0, or NULL */
    struct sizes others;
};

/* For a squeeze that was asked to drop `axes` of `x`, and has not. */
void note_kept_axes(struct aten *aten, struct value *x, unsigned axes);

/* For each tensor that the call reads. Accepts NULL. */
void inherit_kept_axes(struct aten *aten, const struct kept_axes *kept);

/* After a lowering, and before its results are named. */
void settle_kept_axes(struct aten *aten, struct found_operator found);
