/* Both branches of a cond are computed, so nothing in one may fail unless the request takes it. */
#pragma once

#include "engine/import/aten/aten.h"

/* `condition` is a BOOL scalar. Unlike where(), it needs only the chosen value to fit the shapes.
 */
struct value *choose(struct aten *aten, struct value *condition, struct value *if_true,
                     struct value *if_false);

/* The truth values `x` if the request takes the present branch, or if there is none. */
struct value *if_taken(struct aten *aten, struct value *x, bool otherwise);

/* Input 1 of a node in the present branch. If that holds indices or divisors, they give way to
 * harmless ones in a request that does not take the branch. */
struct value *disarmed_operand(struct aten *aten, enum op_kind op, union op_args args,
                               struct value *const *inputs);
