/* The state of planning, shared by plan.c, which keeps the books, and lowering.c, which decides
 * what steps each node needs. */
#pragma once

#include "engine/plan/arena.h"
#include "engine/plan/plan.h"

/* An OP_ATTENTION node that stands in for the nodes that spell it out. Its inputs are stacks of as
 * many matrices, of any rank. */
struct spelled_attention {
    struct node node;
    struct value *inputs[ATTENTION_INPUT_COUNT];
    bool is_transposed[ATTENTION_VALUE + 1];
    struct shape masked_shapes[ATTENTION_MAX_MASKS]; /* of the scores, where each mask met them */
    const struct value *scores;                      /* the first GEMM's result */
};

/* Arena operands count their offset from their block until the blocks are placed. */
struct planner {
    struct plan *plan;
    struct region scratch;
    struct error *error;
    struct shape_walk walk;
    struct operand *operands; /* by value id */
    size_t *reader_counts;    /* by value id */
    bool *is_inlined;         /* by value id: its reader's fused kernel computes it */
    bool *is_wide;            /* by value id: it stays FP32 when the steps work in 16 bits */
    struct spelled_attention **spelled; /* by the id of the value that it computes */
    struct arena_block *blocks;
    size_t *pending_reads; /* by block: the reads of it that have yet to be planned */
    size_t block_count;
};

/* A new block of the arena with a dense layout. */
bool planner_new_operand(struct planner *planner, struct tensor layout, struct operand *operand);

/* Appends a copy of the step, unless its output is empty. */
bool planner_emit(struct planner *planner, const struct step *step);

/* Records where a value lies. */
void planner_define(struct planner *planner, const struct value *value, struct operand operand);

/* attention_matching.c */

/* Sets `spelled`, after the shape walk. `matched` borrows from `graph`, and has the nodes to run.
 */
bool attention_match(struct planner *planner, const struct graph *graph, struct graph *matched);

/* attention_lowering.c */

bool lower_attention(struct planner *planner, const struct node *node, struct step *step);

/* chains.c */

/* Call it once the steps are emitted, before the blocks are placed. */
bool chains_choose(struct planner *planner);

/* wide_values.c */

/* Sets is_wide, after the shape walk. */
bool wide_values_choose(struct planner *planner, const struct graph *graph);

/* fusion.c */

/* Sets is_inlined, after the shape walk. */
bool fusion_choose(struct planner *planner, const struct graph *graph);

/* True if the node runs as a fused kernel. */
bool fusion_applies(const struct planner *planner, const struct node *node);

/* Gives the step that fused kernel and its inputs, of which the arena's FP32 ones need no cast. */
bool fusion_write(struct planner *planner, const struct node *node, struct step *step);

/* The same for the sum of two float operands. */
bool fusion_write_sum(struct planner *planner, struct operand left, struct operand right,
                      struct step *step);

/* lowering.c */

/* True of a program's FP32 input, and of a wide value, when the steps work in 16 bits. */
bool planner_needs_cast(const struct planner *planner, const struct operand *operand);

/* Replaces `operand` by a row-major copy in the arena. */
bool planner_copy_rows(struct planner *planner, const char *name, struct operand *operand);

bool lower_node(struct planner *planner, const struct node *node);

/* Leaves a value in the arena, row-major and in its own dtype, as a program's outputs are. */
bool lower_output(struct planner *planner, const struct value *value, struct operand *operand);
