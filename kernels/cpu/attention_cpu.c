/* Multi-head attention. A task packs its keys and values into panels once, then takes QUERY_BLOCK
 * queries at a time through both GEMMs, so only that many rows of scores exist. A block skips the
 * panels that none of its queries see. */
#include "kernels/cpu/attention_task.h"
#include "kernels/cpu/gemm/panel.h"
#include "kernels/cpu/vector_math.h"

enum {
    QUERY_BLOCK = 4 * TILE_ROWS
};

/* A thread's scratch memory. */
struct workspace {
    float *key_panels;   /* of [head_width, keys] */
    float *value_panels; /* of [keys, value_width] */
    float *scores;       /* [QUERY_BLOCK][keys] */
};

static int64_t scratch_element_count(const struct attention_geometry *geometry,
                                     enum gemm_method method)
{
#if LANES == 16
    if (method != GEMM_DIRECT) {
        return bf16_attention_scratch_count(geometry);
    }
#endif
    (void)method;
    return whole_vectors(geometry->key_count) *
           (whole_vectors(geometry->head_width) + whole_vectors(geometry->value_width) +
            QUERY_BLOCK);
}

size_t FOR_ISA(attention_scratch_bytes)(const struct attention_geometry *geometry,
                                        enum gemm_method method, int thread_count)
{
    return (size_t)(scratch_element_count(geometry, method) * thread_count) * sizeof(float);
}

/* Inlined with a `stride` of 1, these loops are vectorised. */
VECTOR_INLINE void apply_mask(struct mask_rule rule, const void *mask, int64_t first,
                              int64_t stride, float *restrict scores, int64_t count)
{
    if (rule.kind == MASK_ADDS) {
        const float *bias = (const float *)mask + first;
        for (int64_t i = 0; i < count; i++) {
            scores[i] += bias[i * stride] * rule.number;
        }
        return;
    }
    const uint8_t *flags = (const uint8_t *)mask + first;
    bool hides = rule.kind == MASK_HIDES;
    for (int64_t i = 0; i < count; i++) {
        scores[i] = (flags[i * stride] != 0) == hides ? rule.number : scores[i];
    }
}

void adjust_scores(const struct task *task, int64_t query, struct key_range range, float *scores)
{
    const struct attention_geometry *geometry = task->geometry;
    int64_t count = range.end - range.first;
    for (int64_t i = 0; i < count; i++) {
        scores[i] *= geometry->scale;
    }
    const float *distance_bias = task->positions ? task->operands->distance_bias : NULL;
    for (int64_t i = 0; distance_bias && i < count; i++) {
        struct bias_places places =
            find_bias_places(geometry, task->operands, task->head, task->first_row + query,
                             task->first_row + range.first + i);
        scores[i] += distance_bias[places.first];
        scores[i] += places.second < 0 ? 0 : distance_bias[places.second];
    }
    for (int m = 0; m < ATTENTION_MAX_MASKS && task->operands->masks[m]; m++) {
        const void *mask = task->operands->masks[m];
        int64_t stride = geometry->masks[m].column;
        int64_t first =
            row_offset(task, &geometry->masks[m], task->head, query) + range.first * stride;
        if (stride == 1) {
            apply_mask(geometry->mask_rules[m], mask, first, 1, scores, count);
        } else {
            apply_mask(geometry->mask_rules[m], mask, first, stride, scores, count);
        }
    }
}

void find_query_block(const struct task *task, int64_t first, int64_t count,
                      struct query_block *block)
{
    struct key_range keys = {task->key_count, 0};
    for (int64_t r = 0; r < count; r++) {
        struct key_range range =
            visible_keys(task->geometry, task->positions, task->key_count, first + r);
        keys.first = lesser(keys.first, range.first / PANEL_WIDTH * PANEL_WIDTH);
        keys.end = range.end > keys.end ? range.end : keys.end;
        block->ranges[r] = range;
    }
    keys.end = lesser(divide_up(keys.end, PANEL_WIDTH) * PANEL_WIDTH, task->key_count);
    block->first = first;
    block->count = count;
    block->keys = keys;
}

void normalise_outputs(const struct task *task, const struct query_block *block,
                       const float *factors)
{
    int64_t width = task->geometry->value_width;
    int64_t stride = task->geometry->output.row;
    float *row = task_outputs(task, block->first);
    for (int64_t r = 0; r < block->count; r++, row += stride) {
        for (int64_t i = 0; i < width; i += LANES) {
            store_up_to(row + i, width - i, load_up_to(row + i, width - i, 0) * factors[r]);
        }
    }
}

/* Turns a block's scores into weights, and gives the factor that normalises each row. */
static void weigh_keys(const struct task *task, const struct query_block *block, float *scores,
                       float *factors)
{
    const struct key_range *ranges = block->ranges;
    struct key_range keys = block->keys;
    int64_t stride = whole_vectors(keys.end - keys.first);
    bool is_adjusted = has_adjustments(task);
    float largest[QUERY_BLOCK];
    for (int64_t r = 0; r < block->count; r++) {
        float *visible = scores + r * stride + (ranges[r].first - keys.first);
        if (is_adjusted) {
            adjust_scores(task, block->first + r, ranges[r], visible);
        }
        largest[r] = largest_element(visible, ranges[r].end - ranges[r].first);
    }
    for (int64_t r = 0; r < block->count; r++) {
        float *row = scores + r * stride;
        int64_t start = ranges[r].first - keys.first;
        int64_t count = ranges[r].end - ranges[r].first;
        float shift = largest[r] == -INFINITY ? 0 : largest[r];
        float sum = exponentiate_row(row + start, row + start, count, shift,
                                     is_adjusted ? 1 : task->geometry->scale);
        factors[r] = normalising_factor(task, ranges[r], sum);
        if (count < keys.end - keys.first) {
            memset(row, 0, (size_t)start * sizeof(float));
            memset(row + start + count, 0, (size_t)(stride - start - count) * sizeof(float));
        }
    }
}

/* A head's rows are too short and far apart for the processor to foresee, and another core may
 * hold them. This asks for the block's outputs, and for the next block's queries. */
static void prefetch_rows(const struct task *task, const struct query_block *block)
{
    const struct attention_geometry *geometry = task->geometry;
    const int64_t line = CACHE_LINE_BYTES / sizeof(float);
    const float *queries = task_queries(task, block->first + block->count);
    const float *outputs = task_outputs(task, block->first);
    for (int64_t r = 0; r < block->count; r++) {
        for (int64_t i = 0; i < geometry->head_width; i += line) {
            __builtin_prefetch(queries + r * geometry->query.row + i);
        }
        for (int64_t i = 0; i < geometry->value_width; i += line) {
            prefetch_to_write(outputs + r * geometry->output.row + i);
        }
    }
}

static void attend_block(const struct task *task, const struct workspace *workspace,
                         const struct query_block *block)
{
    const struct attention_geometry *geometry = task->geometry;
    struct key_range keys = block->keys;
    int64_t stride = whole_vectors(keys.end - keys.first);
    struct target scores = {.output = workspace->scores, .stride = stride, .width = stride};
    for (int64_t column = 0; column < stride; column += PANEL_WIDTH) {
        multiply_panel(&(struct panel_gemm){
            .left = {task_queries(task, block->first), geometry->query.row, block->count},
            .panel = workspace->key_panels + (keys.first + column) * geometry->head_width,
            .depth = geometry->head_width,
            .target = target_at(scores, 0, column),
        });
    }
    prefetch_rows(task, block);
    float factors[QUERY_BLOCK];
    weigh_keys(task, block, workspace->scores, factors);

    int64_t width = geometry->value_width;
    struct target whole = {task_outputs(task, block->first), geometry->output.row, .width = width};
    for (int64_t column = 0; column < width; column += PANEL_WIDTH) {
        multiply_panel(&(struct panel_gemm){
            .left = {workspace->scores, stride, block->count},
            .panel = workspace->value_panels + column * task->key_count +
                     keys.first * panel_stride(width, column),
            .depth = keys.end - keys.first,
            .target = target_at(whole, 0, column),
        });
    }
    normalise_outputs(task, block, factors);
}

static void attend(const struct task *task, enum gemm_method method, int64_t start, int64_t end)
{
#if LANES == 16
    if (method != GEMM_DIRECT) {
        attend_in_bf16(task, method, start, end);
        return;
    }
#endif
    (void)method;
    const struct attention_geometry *geometry = task->geometry;
    int64_t key_slots = whole_vectors(geometry->key_count);
    struct workspace workspace = {.key_panels = task->scratch};
    workspace.value_panels = workspace.key_panels + key_slots * whole_vectors(geometry->head_width);
    workspace.scores = workspace.value_panels + key_slots * whole_vectors(geometry->value_width);
    pack_panels(task_keys(task), geometry->head_width, 1, task->key_count, geometry->key.row,
                workspace.key_panels);
    pack_panels(task_values(task), task->key_count, geometry->value.row, geometry->value_width, 1,
                workspace.value_panels);
    for (int64_t query = start; query < end; query += QUERY_BLOCK) {
        struct query_block block;
        find_query_block(task, query, lesser(QUERY_BLOCK, end - query), &block);
        attend_block(task, &workspace, &block);
    }
}

static void run_task(struct task task, enum gemm_method method, int64_t part, int64_t part_count)
{
    const struct attention_geometry *geometry = task.geometry;
    const struct attention_operands *operands = task.operands;
    int64_t query_count = geometry->query_count;
    task.key_count = geometry->key_count;
    if (operands->offsets) {
        task.first_row = operands->offsets[task.sequence];
        task.key_count = operands->key_counts[task.sequence];
        task.positions = operands->positions ? operands->positions + task.first_row : NULL;
        query_count = operands->offsets[task.sequence + 1] - task.first_row;
    }
    int64_t tile_count = divide_up(query_count, TILE_ROWS);
    int64_t start = tile_count * part / part_count * TILE_ROWS;
    int64_t end = lesser(tile_count * (part + 1) / part_count * TILE_ROWS, query_count);
    if (start < end) {
        attend(&task, method, start, end);
    }
}

static void zero_spare_rows(const struct attention_geometry *geometry,
                            const struct attention_operands *operands)
{
    for (int64_t row = operands->offsets[geometry->sequence_count];
         row < geometry->packed_row_count; row++) {
        for (int64_t head = 0; head < geometry->head_count; head++) {
            memset((float *)operands->output + head_offset(&geometry->output, 0, head, row), 0,
                   (size_t)geometry->value_width * sizeof(float));
        }
    }
}

struct attention_call {
    const struct attention_geometry *geometry;
    const struct attention_operands *operands;
    enum gemm_method method;
    float *scratch;
    int64_t part_count; /* of each head's queries */
};

static void run_tasks(void *context, struct claim claim)
{
    const struct attention_call *call = context;
    const struct attention_geometry *geometry = call->geometry;
    for (int64_t index = claim.start; index < claim.end; index++) {
        int64_t head = index / call->part_count;
        struct task task = {geometry, call->operands, .sequence = head / geometry->head_count,
                            .head = head % geometry->head_count};
        task.scratch = call->scratch + claim.thread * scratch_element_count(geometry, call->method);
        run_task(task, call->method, index % call->part_count, call->part_count);
    }
}

void FOR_ISA(attention)(const struct attention_geometry *geometry, enum gemm_method method,
                        const struct attention_operands *operands, float *scratch, int thread_count)
{
    int64_t head_total = geometry->sequence_count * geometry->head_count;
    int64_t part_count = head_total ? divide_up(thread_count, head_total) : 1;
    parallel_for(head_total * part_count, thread_count, run_tasks,
                 &(struct attention_call){geometry, operands, method, scratch, part_count});
    if (operands->offsets) {
        zero_spare_rows(geometry, operands);
    }
}
