/* A task of attention, with both of its GEMMs in bf16. Scores and their softmax are in fp32. */
#include "kernels/cpu/attention_task.h"
#include "kernels/cpu/bf16/strip.h"
#include "kernels/cpu/vector_math.h"

enum {
    QUERY_BLOCK = 2 * AMX_ROWS
};

/* A thread's scratch memory. */
struct workspace {
    const struct multiplier *multiplier;
    uint32_t *keys;   /* strips of [head_width, keys] */
    uint32_t *values; /* strips of [keys, value_width] */
    uint32_t *rows;   /* a block's queries, and then its weights */
    float *scores;    /* [QUERY_BLOCK][keys] */
};

static int64_t whole_steps(int64_t count)
{
    return divide_up(count, STEP_DEPTH) * STEP_DEPTH;
}

static int64_t keys_length(const struct attention_geometry *geometry)
{
    return whole_steps(geometry->key_count) * whole_steps(geometry->head_width) / 2;
}

static int64_t values_length(const struct attention_geometry *geometry)
{
    return whole_steps(geometry->key_count) * whole_vectors(geometry->value_width) / 2;
}

static int64_t scores_length(const struct attention_geometry *geometry)
{
    return QUERY_BLOCK * (whole_steps(geometry->key_count) + LANES);
}

int64_t bf16_attention_scratch_count(const struct attention_geometry *geometry)
{
    int64_t depth =
        geometry->key_count > geometry->head_width ? geometry->key_count : geometry->head_width;
    return keys_length(geometry) + values_length(geometry) + scores_length(geometry) +
           QUERY_BLOCK * rounded_stride(&FOR_ISA(vector_multiplier), depth);
}

static void pack_keys_and_values(const struct task *task, const struct workspace *workspace)
{
    const struct attention_geometry *geometry = task->geometry;
    const struct multiplier *multiplier = workspace->multiplier;
    int64_t strip_width = multiplier->strip_width;
    const float *keys = task_keys(task);
    for (int64_t key = 0; key < task->key_count; key += LANES) {
        int64_t first = key - key % strip_width;
        struct left_rows columns = {keys + key * geometry->key.row, geometry->key.row,
                                    task->key_count - key};
        pack_dense_columns(multiplier, columns, geometry->head_width,
                           workspace->keys + first * count_pairs(multiplier, geometry->head_width) +
                               (key - first),
                           lesser(strip_width, task->key_count - first));
    }
    for (int64_t column = 0; column < geometry->value_width; column += strip_width) {
        pack_dense_rows(
            (struct left_rows){task_values(task) + column, geometry->value.row, task->key_count},
            lesser(strip_width, geometry->value_width - column),
            workspace->values + column * count_pairs(multiplier, task->key_count));
    }
}

/* 2^t for t up to 0, with a relative error of 1e-4. From -127 down it is exactly zero. */
VECTOR_INLINE floats coarse_power_of_two(floats t)
{
    t = at_least(t, splat(-127));
    floats rounded = t + ROUNDER;
    floats f = t - (rounded - ROUNDER);
    return (((f * 0.05500912F + 0.24221146F) * f + 0.69328296F) * f + 1) * power_of_two(rounded);
}

/* Writes the rounded weights of `count` scores, and returns each lane's sum of them. */
VECTOR_INLINE floats weigh_row(const float *scores, int64_t count, float largest, float scale,
                               uint32_t *weights)
{
    float shift = largest == -INFINITY ? 0 : largest;
    floats sums = {0};
    for (int64_t i = 0; i < count; i += STEP_DEPTH, weights += LANES) {
        floats first = coarse_power_of_two((load(scores + i) - shift) * scale);
        floats second = coarse_power_of_two((load(scores + i + LANES) - shift) * scale);
        store_pairs(weights, round_to_pairs(first, second));
        sums += first + second;
    }
    return sums;
}

/* Gives each row's largest lane, or its sum. That takes a quarter of the shuffles of one at a time.
 */
VECTOR_INLINE void reduce_rows(bool takes_largest, floats rows[QUERY_BLOCK], int64_t row_count,
                               float *results)
{
    for (int64_t first = 0; first < row_count; first += LANES) {
        floats x[LANES];
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++) {
            x[i] = rows[lesser(first + i, row_count - 1)];
        }
#pragma GCC unroll 4
        for (int half = LANES / 2; half > 0; half /= 2) {
            UNROLLED
            for (int i = 0; i < half; i++) {
                floats one = weave_first_halves(x[i], x[i + half]);
                floats other = weave_second_halves(x[i], x[i + half]);
                x[i] = takes_largest ? at_least(one, other) : one + other;
            }
        }
        store(results + first, x[0]);
    }
}

static void hide_scores(float *scores, int64_t count)
{
    for (int64_t i = 0; i < count; i += LANES) {
        store_up_to(scores + i, count - i, splat(-INFINITY));
    }
}

/* Turns a block's scores into weights, and gives the factor that normalises each row. */
static void weigh_keys(const struct task *task, const struct query_block *block,
                       struct target scores, struct rounded_rows weights, float *factors)
{
    bool is_adjusted = has_adjustments(task);
    int64_t count = whole_steps(block->keys.end - block->keys.first);
    floats lanes[QUERY_BLOCK];
    for (int64_t r = 0; r < block->count; r++) {
        float *row = scores.output + r * scores.stride;
        int64_t start = block->ranges[r].first - block->keys.first;
        int64_t end = block->ranges[r].end - block->keys.first;
        if (is_adjusted) {
            adjust_scores(task, block->first + r, block->ranges[r], row + start);
        }
        hide_scores(row, start);
        hide_scores(row + end, count - end);
        floats most[2] = {splat(-INFINITY), splat(-INFINITY)};
        for (int64_t i = 0; i < count; i += STEP_DEPTH) {
            most[0] = at_least(most[0], load(row + i));
            most[1] = at_least(most[1], load(row + i + LANES));
        }
        lanes[r] = at_least(most[0], most[1]);
    }
    float largest[QUERY_BLOCK];
    reduce_rows(true, lanes, block->count, largest);
    float scale = (is_adjusted ? 1 : task->geometry->scale) * (float)M_LOG2E;
    for (int64_t r = 0; r < block->count; r++) {
        lanes[r] = weigh_row(scores.output + r * scores.stride, count, largest[r], scale,
                             weights.first + r * weights.stride);
    }
    reduce_rows(false, lanes, block->count, factors);
    for (int64_t r = 0; r < block->count; r++) {
        factors[r] = normalising_factor(task, block->ranges[r], factors[r]);
    }
}

static void attend_block(const struct task *task, const struct workspace *workspace,
                         const struct query_block *block)
{
    const struct attention_geometry *geometry = task->geometry;
    const struct multiplier *multiplier = workspace->multiplier;
    int64_t strip_width = multiplier->strip_width;
    int64_t key_count = block->keys.end - block->keys.first;

    struct strip_gemm gemm = {
        .left = {workspace->rows, rounded_stride(multiplier, geometry->head_width),
                 .count = block->count},
        .depth = geometry->head_width,
    };
    round_rows(
        multiplier,
        (struct left_rows){task_queries(task, block->first), geometry->query.row, block->count},
        gemm.depth, gemm.left, 0);
    struct target scores = {workspace->scores, whole_steps(key_count) + LANES,
                            .width = whole_vectors(key_count)};
    for (int64_t column = 0; column < key_count; column += strip_width) {
        gemm.strip =
            workspace->keys + (block->keys.first + column) * count_pairs(multiplier, gemm.depth);
        gemm.target = target_at(scores, 0, column);
        gemm.target.width = lesser(gemm.target.width, strip_width);
        multiplier->multiply(&gemm);
    }

    float factors[QUERY_BLOCK];
    gemm.left.stride = rounded_stride(multiplier, key_count);
    gemm.depth = key_count;
    weigh_keys(task, block, scores, gemm.left, factors);

    struct target output = {task_outputs(task, block->first), geometry->output.row,
                            .width = geometry->value_width};
    for (int64_t column = 0; column < output.width; column += strip_width) {
        gemm.target = target_at(output, 0, column);
        gemm.target.width = lesser(gemm.target.width, strip_width);
        gemm.strip = workspace->values + column * count_pairs(multiplier, task->key_count) +
                     count_pairs(multiplier, block->keys.first) * whole_vectors(gemm.target.width);
        multiplier->multiply(&gemm);
    }
    normalise_outputs(task, block, factors);
}

void attend_in_bf16(const struct task *task, enum gemm_method method, int64_t start, int64_t end)
{
    struct workspace workspace = {multiplier_of(method), .scores = task->scratch};
    workspace.keys = (uint32_t *)(workspace.scores + scores_length(task->geometry));
    workspace.values = workspace.keys + keys_length(task->geometry);
    workspace.rows = workspace.values + values_length(task->geometry);
    pack_keys_and_values(task, &workspace);
    if (workspace.multiplier->uses_tiles) {
        amx_configure_full_tiles();
    }
    for (int64_t query = start; query < end; query += QUERY_BLOCK) {
        struct query_block block;
        find_query_block(task, query, lesser(QUERY_BLOCK, end - query), &block);
        attend_block(task, &workspace, &block);
    }
    if (workspace.multiplier->uses_tiles) {
        amx_release();
    }
}
