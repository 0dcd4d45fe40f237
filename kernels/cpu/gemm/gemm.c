/* Packs a GEMM's weight, and shares the GEMM out among the threads.
 * An fp32 weight is packed as the panels of a [taps * a group's channels, filters] matrix. */
#include "kernels/cpu/gemm/gemm.h"

enum {
    /* Loading an element into a core's cache costs about as much as this many multiplications. */
    MULTIPLICATIONS_PER_LOAD = 8,
    USUAL_PIECE_ROWS = 192,
};

static const struct method *const methods[] = {
    [GEMM_DIRECT] = &FOR_ISA(direct_method),
    [GEMM_WINOGRAD] = &FOR_ISA(winograd_method),
    [GEMM_GROUPED] = &FOR_ISA(grouped_method),
    [GEMM_DEPTHWISE] = &FOR_ISA(depthwise_method),
    [GEMM_INT8] = &FOR_ISA(int8_method),
    [GEMM_PAIRED] = &FOR_ISA(paired_method),
    [GEMM_INT8_NO_VNNI] = &FOR_ISA(int8_method),
    [GEMM_INT8_AMX] = &FOR_ISA(int8_method),
    [GEMM_INT8_WINOGRAD] = &FOR_ISA(int8_winograd_method),
    [GEMM_INT8_WINOGRAD_NO_VNNI] = &FOR_ISA(int8_winograd_method),
#if LANES == 16
    [GEMM_BF16] = &FOR_ISA(bf16_method),
    [GEMM_BF16_WINOGRAD] = &FOR_ISA(bf16_winograd_method),
    [GEMM_AMX_BF16] = &FOR_ISA(bf16_method),
    [GEMM_AMX_SPLIT] = &FOR_ISA(bf16_method),
#endif
};

static int64_t packed_filter_bytes(const struct gemm_geometry *geometry)
{
    return filter_depth(geometry) * (int64_t)sizeof(float);
}

size_t FOR_ISA(packed_weight_bytes)(const struct gemm_geometry *geometry)
{
    if (methods[geometry->method]->packed_bytes) {
        return methods[geometry->method]->packed_bytes(geometry);
    }
    struct filter_panel last = locate_panel(geometry, count_panels(geometry) - 1);
    return (size_t)((last.column + whole_vectors(last.width)) * packed_filter_bytes(geometry));
}

static void pack_panel(const struct gemm_geometry *geometry, const float *filters, int64_t width,
                       float *panel)
{
    int64_t tap_count = count_taps(&geometry->space);
    int64_t channel_count = group_channels(geometry);
    int64_t depth = tap_count * channel_count;
    if (tap_count == 1 || channel_count == 1) {
        pack_panels(filters, depth, 1, width, depth, panel);
        return;
    }
    /* PyTorch's weight is [channels, taps], and the panel is [taps, channels]. */
    int64_t stride = whole_vectors(width);
    for (int64_t start = 0; start < depth; start += LANES) {
        float rows[LANES * PANEL_WIDTH];
        int64_t row_count = lesser(LANES, depth - start);
        pack_panels(filters + start, row_count, 1, width, depth, rows);
        for (int64_t r = 0; r < row_count; r++) {
            int64_t place = (start + r) % tap_count * channel_count + (start + r) / tap_count;
            memcpy(panel + place * stride, rows + r * stride, (size_t)stride * sizeof(float));
        }
    }
}

static void pack_claimed_panels(void *context, struct claim claim)
{
    const struct packing_call *call = context;
    const struct gemm_geometry *geometry = call->geometry;
    const float *weight = call->weight;
    void *packed = call->packed;
    for (int64_t index = claim.start; index < claim.end; index++) {
        struct filter_panel panel = locate_panel(geometry, index);
        const float *filters = weight + panel.first_filter * filter_depth(geometry);
        float *target = (float *)((char *)packed + panel.column * packed_filter_bytes(geometry));
        if (is_swapped_panel(geometry, panel)) {
            pack_swapped_panel(geometry, filters, target);
        } else {
            pack_panel(geometry, filters, panel.width, target);
        }
    }
}

void FOR_ISA(pack_weight)(const struct gemm_geometry *geometry, const float *weight, void *packed,
                          int thread_count)
{
    if (methods[geometry->method]->pack) {
        methods[geometry->method]->pack(geometry, weight, packed, thread_count);
        return;
    }
    parallel_for(count_panels(geometry), thread_count, pack_claimed_panels,
                 &(struct packing_call){geometry, weight, packed});
}

static size_t thread_scratch_bytes(const struct gemm_geometry *geometry)
{
    int64_t size_bytes = (int64_t)methods[geometry->method]->scratch_bytes(geometry);
    return (size_t)divide_up(size_bytes, CACHE_LINE_BYTES) * CACHE_LINE_BYTES;
}

size_t FOR_ISA(gemm_scratch_bytes)(const struct gemm_geometry *geometry, int thread_count)
{
    return thread_scratch_bytes(geometry) * (size_t)thread_count;
}

/* Chooses into how many parts to cut the filters, so that the busiest thread has the least to do.
 * The threads of each part share out the rows. A thread that has rows of its own from layer to
 * layer reads nothing that another core wrote, so that is best where there are enough. */
static int count_filter_parts(const struct gemm_geometry *geometry, int64_t row_count,
                              int thread_count)
{
    int64_t ample_rows = methods[geometry->method]->ample_rows;
    if (ample_rows > 0 && row_count >= ample_rows * thread_count) {
        return 1;
    }
    int64_t panel_count = count_panels(geometry);
    int64_t panel_width = locate_panel(geometry, 0).width;
    int best_count = 1;
    int64_t least_cost = INT64_MAX;
    for (int count = 1; count <= lesser(thread_count, panel_count); count++) {
        int64_t rows = divide_up(row_count, thread_count / count);
        int64_t filters =
            lesser(divide_up(panel_count, count) * panel_width, geometry->filter_count);
        int64_t loads = geometry->method == GEMM_DEPTHWISE ? rows : rows + filters;
        int64_t cost = rows * filters + MULTIPLICATIONS_PER_LOAD * loads;
        if (cost < least_cost) {
            least_cost = cost;
            best_count = count;
        }
    }
    return best_count;
}

/* The output is cut into a part for each thread, and each part into the same number of pieces:
 * blocks of its rows, by groups of its panels. Pieces are numbered along the panels first. */
struct gemm_call {
    const struct gemm_geometry *geometry;
    const struct gemm_operands *operands;
    char *scratch;
    size_t thread_scratch_bytes;
    struct range rows;
    struct range panels;
    int64_t filter_part_count;
    int64_t row_part_count;
    int64_t block_count;
    int64_t group_count;
};

static struct share locate_piece(const struct gemm_call *call, int64_t piece)
{
    int64_t block = piece / call->group_count;
    int64_t part = block / call->block_count;
    struct range rows = part_of(call->rows, part / call->filter_part_count, call->row_part_count);
    struct range panels =
        part_of(call->panels, part % call->filter_part_count, call->filter_part_count);
    return (struct share){
        .rows = part_of(rows, block % call->block_count, call->block_count),
        .panels = part_of(panels, piece % call->group_count, call->group_count),
    };
}

/* The end of the longest run of pieces from `start` that forms a rectangle. */
static int64_t rectangle_end(const struct gemm_call *call, int64_t start, int64_t end)
{
    int64_t block = start / call->group_count;
    if (start % call->group_count > 0 || end - start < call->group_count) {
        return lesser(end, (block + 1) * call->group_count);
    }
    int64_t part_end = (block / call->block_count + 1) * call->block_count;
    return lesser(end / call->group_count, part_end) * call->group_count;
}

static void run_pieces(void *context, struct claim claim)
{
    const struct gemm_call *call = context;
    /* Only a block that was cut between its panels is known to have been a share of its own. */
    bool continues = claim.previous >= 0 && claim.previous + 1 == claim.start;
    for (int64_t start = claim.start, end; start < claim.end; start = end) {
        end = rectangle_end(call, start, claim.end);
        struct share share = locate_piece(call, start);
        struct share last = locate_piece(call, end - 1);
        share.rows.end = last.rows.end;
        share.panels.end = last.panels.end;
        share.scratch = call->scratch + (size_t)claim.thread * call->thread_scratch_bytes;
        share.repeats_rows = continues && start % call->group_count > 0;
        share.next_panel = end % call->group_count > 0
                               ? share.panels.end
                               : locate_piece(call, end - call->group_count).panels.start;
        if (share.rows.start < share.rows.end) {
            methods[call->geometry->method]->run(call->geometry, call->operands, &share);
        }
    }
}

void FOR_ISA(gemm)(const struct gemm_geometry *geometry, const struct gemm_operands *operands,
                   void *scratch, int thread_count)
{
    const struct method *method = methods[geometry->method];
    struct range rows = {0, method->count_rows(geometry)};
    struct range panels = {0, count_panels(geometry)};
    if (rows.end == 0 || panels.end == 0) {
        return;
    }
    if (thread_count == 1) {
        method->run(geometry, operands, &(struct share){rows, panels, .scratch = scratch});
        return;
    }
    struct gemm_call call = {geometry, operands,        scratch, thread_scratch_bytes(geometry),
                             rows,     .panels = panels};
    call.filter_part_count = count_filter_parts(geometry, rows.end, thread_count);
    call.row_part_count = lesser(thread_count / call.filter_part_count, rows.end);
    struct grain grain =
        method->grain ? method->grain(geometry) : (struct grain){USUAL_PIECE_ROWS, panels.end};
    int64_t part_panels = panels.end / call.filter_part_count;
    call.block_count = divide_up(divide_up(rows.end, call.row_part_count), grain.rows);
    call.group_count = part_panels > grain.panels ? part_panels / grain.panels : 1;
    int64_t part_count = call.row_part_count * call.filter_part_count;
    parallel_for(part_count * call.block_count * call.group_count, (int)part_count, run_pieces,
                 &call);
}
