/* Which results share memory with an argument in PyTorch, which matters to writes in place. An
 * export's strides tell that. Here it follows from which tensors are sure to be row-major. */
#pragma once

#include "engine/import/torchscript/evaluation.h"

struct operator_call {
    const char *name; /* as in the lowering tables: "add" for add_ */
    struct found_operator found;
    struct call_arguments arguments; /* with their names */
    struct graph_operand **results;
    struct aten_call lowered;
};

/* Call these before and after the lowering. */
void sharing_prepare(struct evaluation *evaluation, struct operator_call *call);
void sharing_settle(struct operator_call *call);
