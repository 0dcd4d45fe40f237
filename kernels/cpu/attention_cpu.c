/* Multi-head attention. A task is one head of one sequence, or a part of its queries. It packs the
 * keys and values into panels once, then takes QUERY_BLOCK queries at a time through both GEMMs,
 * so only that many rows of scores exist. A block skips the panels that none of its queries see. */
#include "kernels/cpu/gemm/panel.h"
#include "kernels/cpu/isa.h"
#include "kernels/cpu/vector_math.h"

enum {
    QUERY_BLOCK = 4 * TILE_ROWS
};

struct task {
    const struct attention_geometry *geometry;
    const struct attention_operands *operands;
    int64_t sequence;
    int64_t head;
    int64_t first_row; /* where a packed sequence starts */
    int64_t key_count;
    const int64_t *positions; /* the sequence's own, or NULL */

    /* The thread's scratch memory. */
    float *key_panels;   /* of [head_width, keys] */
    float *value_panels; /* of [keys, value_width] */
    float *scores;       /* [QUERY_BLOCK][keys] */
};

static int64_t scratch_element_count(const struct attention_geometry *geometry)
{
    return whole_vectors(geometry->key_count) *
           (whole_vectors(geometry->head_width) + whole_vectors(geometry->value_width) +
            QUERY_BLOCK);
}

size_t FOR_ISA(attention_scratch_bytes)(const struct attention_geometry *geometry, int thread_count)
{
    return (size_t)(scratch_element_count(geometry) * thread_count) * sizeof(float);
}

static int64_t row_offset(const struct task *task, const struct head_strides *strides, int64_t head,
                          int64_t row)
{
    return head_offset(strides, task->sequence, head, task->first_row + row);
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

/* Scales one query's scores for the keys in `range`, and applies the bias and the masks. */
static void adjust_scores(const struct task *task, int64_t query, struct key_range range,
                          float *scores)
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

/* Turns a block's scores for `keys` into weights, and gives the factor that normalises each row. */
static void weigh_keys(const struct task *task, int64_t first_query, int64_t query_count,
                       const struct key_range *ranges, struct key_range keys, float *factors)
{
    const struct attention_geometry *geometry = task->geometry;
    int64_t stride = whole_vectors(keys.end - keys.first);
    bool is_adjusted = task->operands->distance_bias || task->operands->masks[0];
    float largest[QUERY_BLOCK];
    for (int64_t r = 0; r < query_count; r++) {
        float *scores = task->scores + r * stride + (ranges[r].first - keys.first);
        if (is_adjusted) {
            adjust_scores(task, first_query + r, ranges[r], scores);
        }
        largest[r] = largest_element(scores, ranges[r].end - ranges[r].first);
    }
    for (int64_t r = 0; r < query_count; r++) {
        float *row = task->scores + r * stride;
        int64_t start = ranges[r].first - keys.first;
        int64_t count = ranges[r].end - ranges[r].first;
        float shift = largest[r] == -INFINITY ? 0 : largest[r];
        float sum = exponentiate_row(row + start, row + start, count, shift,
                                     is_adjusted ? 1 : geometry->scale);
        factors[r] = sum == 0 && !(geometry->keeps_nan && count > 0) ? 0 : 1 / sum;
        if (count < keys.end - keys.first) {
            memset(row, 0, (size_t)start * sizeof(float));
            memset(row + start + count, 0, (size_t)(stride - start - count) * sizeof(float));
        }
    }
}

static void attend_block(const struct task *task, int64_t first_query, int64_t query_count)
{
    const struct attention_geometry *geometry = task->geometry;
    struct key_range ranges[QUERY_BLOCK];
    struct key_range keys = {task->key_count, 0};
    for (int64_t r = 0; r < query_count; r++) {
        ranges[r] = visible_keys(geometry, task->positions, task->key_count, first_query + r);
        keys.first = lesser(keys.first, ranges[r].first / PANEL_WIDTH * PANEL_WIDTH);
        keys.end = ranges[r].end > keys.end ? ranges[r].end : keys.end;
    }
    keys.end = lesser(divide_up(keys.end, PANEL_WIDTH) * PANEL_WIDTH, task->key_count);

    int64_t stride = whole_vectors(keys.end - keys.first);
    const float *queries = (const float *)task->operands->query +
                           row_offset(task, &geometry->query, task->head, first_query);
    struct target scores = {.output = task->scores, .stride = stride, .width = stride};
    for (int64_t column = 0; column < stride; column += PANEL_WIDTH) {
        multiply_panel(&(struct panel_gemm){
            .left = {queries, geometry->query.row, query_count},
            .panel = task->key_panels + (keys.first + column) * geometry->head_width,
            .depth = geometry->head_width,
            .target = target_at(scores, 0, column),
        });
    }
    float factors[QUERY_BLOCK];
    weigh_keys(task, first_query, query_count, ranges, keys, factors);

    int64_t width = geometry->value_width;
    float *output = (float *)task->operands->output +
                    row_offset(task, &geometry->output, task->head, first_query);
    struct target whole = {.output = output, .stride = geometry->output.row, .width = width};
    for (int64_t column = 0; column < width; column += PANEL_WIDTH) {
        multiply_panel(&(struct panel_gemm){
            .left = {task->scores, stride, query_count},
            .panel = task->value_panels + column * task->key_count +
                     keys.first * panel_stride(width, column),
            .depth = keys.end - keys.first,
            .target = target_at(whole, 0, column),
        });
    }
    for (int64_t r = 0; r < query_count; r++) {
        float *row = output + r * geometry->output.row;
        for (int64_t i = 0; i < width; i += LANES) {
            store_up_to(row + i, width - i, load_up_to(row + i, width - i, 0) * factors[r]);
        }
    }
}

static void run_task(struct task task, int64_t part, int64_t part_count)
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
    if (start >= end) {
        return;
    }
    int64_t key_head = task.head / (geometry->head_count / geometry->key_head_count);
    pack_panels((const float *)operands->key + row_offset(&task, &geometry->key, key_head, 0),
                geometry->head_width, 1, task.key_count, geometry->key.row, task.key_panels);
    pack_panels((const float *)operands->value + row_offset(&task, &geometry->value, key_head, 0),
                task.key_count, geometry->value.row, geometry->value_width, 1, task.value_panels);
    for (int64_t query = start; query < end; query += QUERY_BLOCK) {
        attend_block(&task, query, lesser(QUERY_BLOCK, end - query));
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
    float *scratch;
    int64_t part_count; /* of each head's queries */
};

static void run_tasks(void *context, struct claim claim)
{
    const struct attention_call *call = context;
    const struct attention_geometry *geometry = call->geometry;
    int64_t key_slots = whole_vectors(geometry->key_count);
    for (int64_t index = claim.start; index < claim.end; index++) {
        int64_t head = index / call->part_count;
        struct task task = {geometry, call->operands, .sequence = head / geometry->head_count,
                            .head = head % geometry->head_count};
        task.key_panels = call->scratch + claim.thread * scratch_element_count(geometry);
        task.value_panels = task.key_panels + key_slots * whole_vectors(geometry->head_width);
        task.scores = task.value_panels + key_slots * whole_vectors(geometry->value_width);
        run_task(task, index % call->part_count, call->part_count);
    }
}

void FOR_ISA(attention)(const struct attention_geometry *geometry,
                        const struct attention_operands *operands, float *scratch, int thread_count)
{
    int64_t head_total = geometry->sequence_count * geometry->head_count;
    int64_t part_count = head_total ? divide_up(thread_count, head_total) : 1;
    parallel_for(head_total * part_count, thread_count, run_tasks,
                 &(struct attention_call){geometry, operands, scratch, part_count});
    if (operands->offsets) {
        zero_spare_rows(geometry, operands);
    }
}
