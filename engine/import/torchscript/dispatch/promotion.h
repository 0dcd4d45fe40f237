/* The dtypes of results, by PyTorch's rules. */
#pragma once

#include "engine/import/torchscript/evaluation.h"

/* `arguments` have their names, and `name` is as in the lowering tables. */
enum dtype result_dtype(struct evaluation *evaluation, const struct found_operator *found,
                        const char *name, struct call_arguments arguments, size_t result_index);

/* TorchScript gives a dtype as a number. */
enum dtype dtype_of_code(struct evaluation *evaluation, struct datum code);
struct datum code_of_dtype(enum dtype dtype);
