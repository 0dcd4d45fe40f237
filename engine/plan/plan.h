/* A graph specialised to concrete input shapes, as a program for a back end. */
#pragma once

#include "engine/backend/program.h"
#include "engine/graph/shape_walk.h"

struct backend;

struct plan_options {
    /* No packed sequence is longer than this. 0 for a graph that has none. */
    int64_t max_sequence_length;
    /* Run activations apart from GEMMs. A GPU library's fused one may turn a NaN into a number.
     */
    bool preserves_nan;
    bool sums_in_place;            /* a GEMM may write over its residual */
    bool spells_out_masks;         /* attention with a mask stays as the steps that spell it out */
    enum dtype float_dtype;        /* of the tensors between steps */
    const struct backend *backend; /* which may run some steps as chains; or NULL */
};

struct plan {
    struct program program;
    struct plan_options options;
    struct region region;
    struct buffer **constants; /* a reference for each OPERAND_CONSTANT */
    size_t constant_count;
};

/* Only the dtypes and shapes of `inputs` matter. The plan borrows the graph. */
struct plan *plan_create(const struct graph *graph, const struct tensor *inputs,
                         struct plan_options options, struct error *error);

/* Accepts NULL. */
void plan_destroy(struct plan *plan);
