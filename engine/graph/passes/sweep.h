/* Rules that rewrite a graph one node at a time, and what they share. */
#pragma once

#include "engine/graph/graph.h"

/* One sweep of a rule over the nodes. The rule rewrites a node in place and may leave others
 * unread; those are dropped after the sweep. */
struct sweep {
    struct graph *graph;
    size_t *reader_counts; /* for the values that existed when the sweep began */
    size_t counted_value_count;
    struct error *error;
};

typedef bool rewrite_rule(struct sweep *sweep, struct node *node);

rewrite_rule fold_constants;
rewrite_rule fold_batch_norm;
rewrite_rule fold_layer_scale;
rewrite_rule merge_projections;
rewrite_rule fuse_epilogue;
rewrite_rule fuse_norm_residual;

bool sweep_has_one_reader(const struct sweep *sweep, const struct value *value);

/* Frees a weight as soon as it is replaced, so that a load never holds the model twice. */
void sweep_release_replaced(const struct sweep *sweep, struct value *constant);

/* The linear layer or convolution behind `value`, if nothing else needs its plain result. */
struct node *sweep_absorbable_gemm(const struct sweep *sweep, const struct value *value);

/* The same GEMM, if it also has no residual, and has weights that can be rewritten. */
struct node *sweep_plain_gemm(const struct sweep *sweep, const struct value *value);
