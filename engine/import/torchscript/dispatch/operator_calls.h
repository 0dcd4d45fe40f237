/* Turns TorchScript's calls of operators into ATen calls, and lowers each. */
#pragma once

#include "engine/import/torchscript/evaluation.h"

/* `name` lacks "aten.". Returns a tensor, or a tuple or list of them, or None. */
struct datum call_operator(struct evaluation *evaluation, const char *name,
                           struct call_arguments arguments);

/* The same, where the result is a Python number. */
struct datum call_for_number(struct evaluation *evaluation, const char *name,
                             struct call_arguments arguments);

/* Fails once more has been computed at load than the weights can account for. */
bool check_folding(struct evaluation *evaluation);
