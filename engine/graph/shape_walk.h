/* Gives every value of a graph its dtype and shape for one set of input shapes. What depends only
 * on constants and shapes is computed on the way. This is also where a graph's arguments are
 * checked, so a graph from an untrusted file must pass it before it runs. */
#pragma once

#include "engine/graph/graph.h"

struct shape_walk {
    struct tensor *values; /* by value id; those computed on the way have a buffer */
    size_t value_count;
};

/* `inputs` has one tensor for each graph input; their buffers are ignored. A shape that does not
 * fit is ERROR_INVALID_DIMENSION, naming the layer. On failure there is nothing to release. */
bool shape_walk_run(struct shape_walk *walk, const struct graph *graph, const struct tensor *inputs,
                    struct error *error);

void shape_walk_release(struct shape_walk *walk);

/* One step of a walk, for a front end that needs shapes as it builds. `values` is by value id. */
bool shape_walk_node(const struct node *node, struct tensor *values, struct error *error);

/* True of a value that does not fit the inputs' shapes. After a walk, only a branch that an
 * OP_CHOOSE can do without has such values. */
static inline bool value_is_unfit(const struct tensor *value)
{
    return value->dtype == DTYPE_COUNT;
}

/* The input, 1 or 2, that an OP_CHOOSE passes on: the one that shapes choose, or else the only one
 * that fits them. 0 if the run must choose. */
size_t shape_walk_chosen_input(const struct node *node, const struct tensor *values);
