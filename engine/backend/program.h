/* What the planner hands to a back end: a list of steps on tensors of known shape and place.
 * Views are gone, a concatenation has become copies, and each step's tensors have the layout that
 * the operator table names for it. No step has an empty output. An OP_PUT step has no
 * target: it writes into its output, which an earlier step has filled. */
#pragma once

#include "engine/graph/graph.h"

enum operand_place {
    OPERAND_ABSENT,
    OPERAND_ARENA,    /* tensor.offset counts from the start of the arena */
    OPERAND_CONSTANT, /* tensor.buffer is host memory that lives as long as the program */
    OPERAND_WEIGHT,   /* a GEMM's weight, which the back end keeps in a form of its own */
};

struct operand {
    enum operand_place place;
    struct tensor tensor;
    struct value *weight; /* for OPERAND_WEIGHT */
    size_t block;         /* the planner's */
};

enum {
    MAX_STEP_INPUTS = ATTENTION_INPUT_COUNT,
    ARENA_ALIGNMENT_BYTES = 256
};

enum {
    GEMM_ALIGNMENT_BYTES = 16
};

/* A residual has the output's shape and strides; a GEMM's is the same memory only if the back
 * end sums_in_place. A GEMM's x and residual are in the arena, at a multiple of
 * GEMM_ALIGNMENT_BYTES. Floating-point arena operands have the back end's precision_dtype(), but
 * for a few that stay FP32. Those meet only OP_COPY, OP_ELEMENTWISE and OP_REDUCE, or are the
 * output of a step_is_small_head(). Constants are FP32, for the back end to convert. */
struct step {
    enum op_kind op;
    union op_args args;
    const char *name;
    /* An OP_ELEMENTWISE step has this instead of arguments, and may have no inputs. */
    const struct fused_kernel *fused_kernel;
    struct operand inputs[MAX_STEP_INPUTS];
    struct operand output;
    /* These two are set for a back end that has count_chained(). A chain is this many steps from
     * this one on, which run as one; within it, an output that feeds only the next has no memory.
     */
    size_t chain_length;
    bool feeds_only_next; /* no other step reads its output, which is not one of the program's */
};

struct program {
    struct step **steps;
    size_t step_count;
    /* Inputs and outputs are row-major, in the arena. The inputs lie together at its start. */
    struct operand *inputs;
    size_t input_count;
    struct operand *outputs;
    size_t output_count;
    size_t arena_bytes;          /* a multiple of ARENA_ALIGNMENT_BYTES */
    int64_t max_sequence_length; /* for attention on packed sequences */
    bool preserves_nan;          /* as in struct plan_options */
};
