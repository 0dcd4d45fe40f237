#pragma once

#include "engine/import/aten/aten.h"

/* As require(), for any dtype. A condition on a whole tensor, such as `(x > 0).all()` or
 * `x.max() < 9`, is put to each element, so that the graph shows that requests may share a run. */
void require_nonzero(struct aten *aten, struct value *x, const char *what);
