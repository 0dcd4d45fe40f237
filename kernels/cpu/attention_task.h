/* What attention's fp32 and bf16 kernels share. A task is one head of one sequence, or a part of
 * its queries. */
#pragma once

#include "kernels/cpu/gemm/tile.h"

enum {
    MOST_BLOCK_QUERIES = 32
};

struct task {
    const struct attention_geometry *geometry;
    const struct attention_operands *operands;
    int64_t sequence;
    int64_t head;
    int64_t first_row; /* where a packed sequence starts */
    int64_t key_count;
    const int64_t *positions; /* the sequence's own, or NULL */
    float *scratch;           /* the thread's own */
};

struct query_block {
    int64_t first;
    int64_t count;
    struct key_range ranges[MOST_BLOCK_QUERIES]; /* that each query sees */
    struct key_range keys;                       /* the panels that hold all of those */
};

static inline int64_t row_offset(const struct task *task, const struct head_strides *strides,
                                 int64_t head, int64_t row)
{
    return head_offset(strides, task->sequence, head, task->first_row + row);
}

static inline int64_t key_head(const struct task *task)
{
    return task->head / (task->geometry->head_count / task->geometry->key_head_count);
}

static inline const float *task_queries(const struct task *task, int64_t first)
{
    return (const float *)task->operands->query +
           row_offset(task, &task->geometry->query, task->head, first);
}

static inline const float *task_keys(const struct task *task)
{
    return (const float *)task->operands->key +
           row_offset(task, &task->geometry->key, key_head(task), 0);
}

static inline const float *task_values(const struct task *task)
{
    return (const float *)task->operands->value +
           row_offset(task, &task->geometry->value, key_head(task), 0);
}

static inline float *task_outputs(const struct task *task, int64_t first)
{
    return (float *)task->operands->output +
           row_offset(task, &task->geometry->output, task->head, first);
}

static inline bool has_adjustments(const struct task *task)
{
    return task->operands->distance_bias || task->operands->masks[0];
}

/* `sum` is that of a query's weights, for the keys in `range`. */
static inline float normalising_factor(const struct task *task, struct key_range range, float sum)
{
    return sum == 0 && !(task->geometry->keeps_nan && range.end > range.first) ? 0 : 1 / sum;
}

#define find_query_block FOR_ISA(find_query_block)
void find_query_block(const struct task *task, int64_t first, int64_t count,
                      struct query_block *block);

/* Scales one query's scores for the keys in `range`, and applies the bias and the masks. */
#define adjust_scores FOR_ISA(adjust_scores)
void adjust_scores(const struct task *task, int64_t query, struct key_range range, float *scores);

#define normalise_outputs FOR_ISA(normalise_outputs)
void normalise_outputs(const struct task *task, const struct query_block *block,
                       const float *factors);

/* These two are only for 16 lanes. The second takes the queries from `start` up to `end`. */
#define bf16_attention_scratch_count FOR_ISA(bf16_attention_scratch_count)
int64_t bf16_attention_scratch_count(const struct attention_geometry *geometry);

#define attend_in_bf16 FOR_ISA(attend_in_bf16)
void attend_in_bf16(const struct task *task, enum gemm_method method, int64_t start, int64_t end);
