/* PyTorch computes a float from sizes as a double, and the graph does so in fp32. The last bit
 * shows only where such a float is compared, rounded or made an integer. */
#pragma once

#include "engine/import/torchscript/evaluation.h"

/* Returns the named arguments of an operator with a result of `dtype`, made to give a double's
 * outcome. Where that cannot be done, the graph refuses the shapes that leave it in doubt. */
struct call_arguments settle_size_doubles(struct evaluation *evaluation, const char *name,
                                          struct call_arguments arguments, enum dtype dtype);
