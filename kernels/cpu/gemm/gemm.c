/* Packs a GEMM's weight, and shares the GEMM out among the threads.
 * An fp32 weight is packed as the panels of a [taps * a group's channels, filters] matrix. */
#include "kernels/cpu/gemm/gemm.h"

#include <omp.h>

/* Loading an element into a core's cache costs about as much as this many multiplications. */
enum {
    MULTIPLICATIONS_PER_LOAD = 8
};

static const struct method *const methods[] = {
    [GEMM_DIRECT] = &FOR_ISA(direct_method),   [GEMM_WINOGRAD] = &FOR_ISA(winograd_method),
    [GEMM_GROUPED] = &FOR_ISA(grouped_method), [GEMM_DEPTHWISE] = &FOR_ISA(depthwise_method),
    [GEMM_INT8] = &FOR_ISA(int8_method),       [GEMM_PAIRED] = &FOR_ISA(paired_method),
};

static int64_t packed_filter_bytes(const struct gemm_geometry *geometry)
{
    int64_t depth = filter_depth(geometry);
    return geometry->method == GEMM_INT8 ? int8_filter_bytes(depth)
                                         : depth * (int64_t)sizeof(float);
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

void FOR_ISA(pack_weight)(const struct gemm_geometry *geometry, const float *weight, void *packed,
                          int thread_count)
{
    if (methods[geometry->method]->pack) {
        methods[geometry->method]->pack(geometry, weight, packed, thread_count);
        return;
    }
    int64_t panel_count = count_panels(geometry);
#pragma omp parallel for num_threads(thread_count)
    for (int64_t index = 0; index < panel_count; index++) {
        struct filter_panel panel = locate_panel(geometry, index);
        const float *filters = weight + panel.first_filter * filter_depth(geometry);
        float *target = (float *)((char *)packed + panel.column * packed_filter_bytes(geometry));
        if (geometry->method == GEMM_INT8) {
            pack_int8_panel(geometry, filters, panel.width, target);
        } else if (is_swapped_panel(geometry, panel)) {
            pack_swapped_panel(geometry, filters, target);
        } else {
            pack_panel(geometry, filters, panel.width, target);
        }
    }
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
 * The threads of each part share out the rows. */
static int count_filter_parts(const struct gemm_geometry *geometry, int64_t row_count,
                              int thread_count)
{
    int64_t panel_count = count_panels(geometry);
    int64_t panel_width = locate_panel(geometry, 0).width;
    int best_count = 1;
    int64_t least_cost = INT64_MAX;
    for (int count = 1; count <= thread_count; count++) {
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

static void run_share(const struct gemm_geometry *geometry, const struct gemm_operands *operands,
                      char *scratch, int thread, int thread_count)
{
    const struct method *method = methods[geometry->method];
    int64_t row_count = method->count_rows(geometry);
    int filter_part_count = count_filter_parts(geometry, row_count, thread_count);
    int row_part_count = thread_count / filter_part_count;
    if (thread >= row_part_count * filter_part_count) {
        return;
    }
    struct share share = {
        .rows = part_of((struct range){0, row_count}, thread / filter_part_count, row_part_count),
        .panels = part_of((struct range){0, count_panels(geometry)}, thread % filter_part_count,
                          filter_part_count),
        .scratch = scratch + (size_t)thread * thread_scratch_bytes(geometry),
    };
    if (share.rows.start < share.rows.end && share.panels.start < share.panels.end) {
        method->run(geometry, operands, &share);
    }
}

void FOR_ISA(gemm)(const struct gemm_geometry *geometry, const struct gemm_operands *operands,
                   void *scratch, int thread_count)
{
    if (thread_count == 1) { /* for a tiny layer, even a team of one costs more than the work */
        run_share(geometry, operands, scratch, 0, 1);
        return;
    }
#pragma omp parallel num_threads(thread_count)
    run_share(geometry, operands, scratch, omp_get_thread_num(), omp_get_num_threads());
}
