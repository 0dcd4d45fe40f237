/* Takes a share through the int8 kernels, a block of rows at a time. */
#include "kernels/cpu/int8/int8.h"

enum {
    ROW_STEP = 48, /* whole tiles, for vectors and for AMX */
    BLOCK_BYTES = 448 * 1024,
    MOST_BLOCK_ROWS = 384,
};

static bool stays_in_cache(const struct gemm_geometry *geometry)
{
    return (int64_t)int8_packed_bytes(geometry) <= CACHED_INT8_WEIGHT_BYTES;
}

/* A large weight is read once for each block, so blocks are large. With a small one, they are small
 * enough to stay in the cache themselves. */
static int64_t most_block_rows(const struct gemm_geometry *geometry)
{
    int64_t fitting_count = BLOCK_BYTES / int8_row_stride(geometry) / ROW_STEP * ROW_STEP;
    return stays_in_cache(geometry) || fitting_count == 0 ? ROW_STEP
                                                          : lesser(fitting_count, MOST_BLOCK_ROWS);
}

static int64_t count_scratch_rows(const struct gemm_geometry *geometry)
{
    int64_t row_count = lesser(most_block_rows(geometry), count_output_pixels(geometry));
    return divide_up(row_count, AMX_ROWS) * AMX_ROWS;
}

static size_t scratch_bytes(const struct gemm_geometry *geometry)
{
    return at_usual_size(int8_block_bytes(geometry, count_scratch_rows(geometry)) +
                         int8_band_bytes(geometry));
}

static void multiply(enum gemm_method method, const struct int8_gemm *gemm)
{
#if LANES == 16
    if (method == GEMM_INT8_AMX) {
        multiply_int8_with_amx(gemm);
        return;
    }
#endif
    if (method == GEMM_INT8_NO_VNNI) {
        multiply_int8_without_vnni(gemm);
    } else {
        multiply_int8(gemm);
    }
}

/* Prefetches each next panel, or once those are all in the cache, the next block's input. */
static void multiply_block(const struct gemm_geometry *geometry,
                           const struct gemm_operands *operands, const struct share *share,
                           const struct int8_block *block, struct range rows)
{
    struct int8_gemm gemm = {
        .block = block,
        .row_count = rows.end - rows.start,
        .row_stride = int8_row_stride(geometry),
        .quad_count = count_quads(geometry),
    };
    int64_t filter_words = FIRST_QUAD_ROW + gemm.quad_count;
    int64_t channels = geometry->space.channels;
    bool awaits_input = rows.start > share->rows.start && stays_in_cache(geometry) &&
                        is_pointwise(&geometry->space);
    struct range next_input = {rows.end * channels,
                               lesser(rows.end + gemm.row_count, share->rows.end) * channels};
    for (int64_t index = share->panels.start; index < share->panels.end; index++) {
        struct filter_panel panel = locate_panel(geometry, index);
        gemm.panel = (const float *)operands->weight + panel.column * filter_words;
        gemm.target = panel_target(geometry, operands, panel, rows.start);
        if (awaits_input) {
            struct range part = part_of(next_input, index - share->panels.start,
                                        share->panels.end - share->panels.start);
            gemm.upcoming = operands->input + part.start;
            gemm.upcoming_bytes = (part.end - part.start) * (int64_t)sizeof(float);
        } else {
            int64_t next = index + 1 < share->panels.end ? index + 1
                           : rows.end < share->rows.end  ? share->panels.start
                                                         : share->next_panel;
            gemm.upcoming = (const float *)operands->weight + next * PANEL_WIDTH * filter_words;
            gemm.upcoming_bytes = PANEL_WIDTH * filter_words * QUAD;
        }
        multiply(geometry->method, &gemm);
    }
}

static void run(const struct gemm_geometry *geometry, const struct gemm_operands *operands,
                const struct share *share)
{
    int64_t row_count = count_scratch_rows(geometry);
    struct int8_block quantized = int8_block_in(share->scratch, geometry, row_count);
    struct int8_band *band = (void *)(quantized.rows + int8_block_bytes(geometry, row_count));
    band->pixels = (struct range){0, 0};
#if LANES == 16
    if (geometry->method == GEMM_INT8_AMX) {
        amx_configure_full_tiles();
    }
#endif
    int64_t step_count = divide_up(share->rows.end - share->rows.start, ROW_STEP);
    int64_t block_count = divide_up(step_count, most_block_rows(geometry) / ROW_STEP);
    for (int64_t block = 0; block < block_count; block++) {
        struct range steps = part_of((struct range){0, step_count}, block, block_count);
        struct range rows = {share->rows.start + steps.start * ROW_STEP,
                             lesser(share->rows.start + steps.end * ROW_STEP, share->rows.end)};
        if (!share->repeats_rows || block_count > 1) {
            quantize_windows(geometry, operands->input, rows, band, &quantized);
        }
        multiply_block(geometry, operands, share, &quantized, rows);
    }
#if LANES == 16
    if (geometry->method == GEMM_INT8_AMX) {
        amx_release();
    }
#endif
}

static struct grain grain(const struct gemm_geometry *geometry)
{
    return stays_in_cache(geometry) ? (struct grain){4 * ROW_STEP, count_panels(geometry)}
                                    : (struct grain){most_block_rows(geometry), 1};
}

const struct method FOR_ISA(int8_method) = {count_output_pixels,   scratch_bytes,    run,
                                            int8_packed_bytes,     pack_int8_weight, .grain = grain,
                                            .ample_rows = ROW_STEP};
