/* Finds which sizes of a graph are fixed, and which equal those of an input. An exported program
 * declares that; for TorchScript it is derived here from the nodes, as they are built. The tracer
 * is told, so that lowerings build the same graph from either. */
#pragma once

#include "engine/graph/emit/emit.h"

/* A zeroed one is ready to use. */
struct size_terms {
    struct region region;
    struct value_terms **by_value; /* NULL for a constant */
    size_t count;
    double folded_operation_count; /* the arithmetic that was done on constants and sizes */
};

/* `declared` has FREE_DIMENSION where the input's size may vary. */
void size_terms_add_input(struct size_terms *terms, struct builder *ir, struct value *input,
                          const struct shape *declared);

/* Takes in the values that were built since the last call. */
void size_terms_update(struct size_terms *terms, struct builder *ir);

/* These give a bit for each axis whose size, in any of the inputs, may change one size of a value,
 * or its elements. */
unsigned axes_behind_size(const struct size_terms *terms, const struct value *value, int axis);
unsigned axes_behind_elements(const struct size_terms *terms, const struct value *value);
