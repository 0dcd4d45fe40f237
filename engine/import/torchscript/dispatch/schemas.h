/* TorchScript passes most arguments by place, and the lowerings read them by name. */
#pragma once

#include "engine/import/torchscript/evaluation.h"

/* Picks the overload of an operator that takes these arguments, and returns them with their names.
 * `name` is as in the lowering tables. A list of results counts as one. */
struct call_arguments resolve_overload(struct evaluation *evaluation, const char *name,
                                       struct call_arguments arguments, size_t *result_count);
