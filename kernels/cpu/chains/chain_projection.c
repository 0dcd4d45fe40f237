/* 1x1 convolutions with few filters: of a chain's strip, or of an input that the gates of
 * squeeze-and-excitation scale.
 * With 16 lanes, 16, 24 or 40 filters would leave lanes empty or the core waiting for loads. So
 * their weights are first woven: a vector then holds two channels of each of eight filters. */
#include "kernels/cpu/chains/chain.h"
#include "kernels/cpu/parallel.h"

enum {
    WOVEN_FILTERS = LANES / 2,
    MOST_WOVEN_VECTORS = 5,
    MOST_WOVEN_ROWS = 7,
    GATED_BLOCK_ELEMENTS = 6 * 1024,
    GATED_ROW_MULTIPLE = LANES == 16 ? 28 : 4 * TILE_ROWS,
};

int64_t woven_length(const struct gemm_geometry *geometry)
{
    int64_t filters = geometry->filter_count;
    int64_t depth = geometry->space.channels;
    bool pays = LANES == 16 && (filters == 16 || filters == 24 || filters == 40) && depth % 2 == 0;
    return pays ? filters * depth : 0;
}

void weave_weights(const struct gemm_geometry *geometry, const float *weight, const float *gates,
                   float *woven)
{
    int64_t filters = geometry->filter_count;
    int64_t stride = whole_vectors(filters);
    for (int64_t k = 0; k < geometry->space.channels; k += 2) {
        for (int64_t first = 0; first < filters; first += LANES) {
            floats even = load(weight + k * stride + first) * (gates ? gates[k] : 1);
            floats odd = load(weight + (k + 1) * stride + first) * (gates ? gates[k + 1] : 1);
            store(woven + k * filters + 2 * first, weave_first_halves(even, odd));
            if (first + WOVEN_FILTERS < filters) {
                store(woven + k * filters + 2 * first + LANES, weave_second_halves(even, odd));
            }
        }
    }
}

#if LANES == 16
VECTOR_INLINE floats splat_pair(const float *source)
{
    typedef int64_t pairs __attribute__((vector_size(sizeof(floats))));
    int64_t pair;
    memcpy(&pair, source, sizeof pair);
    return (floats)(pair + (pairs){0});
}

VECTOR_INLINE floats add_pairs(floats left, floats right)
{
    return __builtin_shufflevector(left, right, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26,
                                   28, 30) +
           __builtin_shufflevector(left, right, 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27,
                                   29, 31);
}

VECTOR_INLINE void multiply_woven(int rows, int vectors, const struct panel_gemm *gemm)
{
    struct target target = gemm->target;
    const struct left_rows left = gemm->left;
    target.stride = vectors * WOVEN_FILTERS;
    struct prefetch prefetch = spread_prefetch(gemm->upcoming, gemm->upcoming_bytes,
                                               divide_up(left.count, rows) * gemm->depth / 2);
    for (int64_t first = 0; first < left.count; first += rows) {
        const float *pixels[MOST_WOVEN_ROWS];
        floats sums[MOST_WOVEN_ROWS][MOST_WOVEN_VECTORS];
        FOR_EACH_UP_TO (r, rows) {
            pixels[r] = opaque(left.first + lesser(first + r, left.count - 1) * left.stride);
            FOR_EACH_UP_TO (v, vectors) {
                sums[r][v] = splat(0);
            }
        }
        const float *weights = gemm->panel;
        for (int64_t k = 0; k < gemm->depth; k += 2, weights += vectors * LANES) {
            prefetch_step(&prefetch);
            FOR_EACH_SUM (r, v) {
                sums[r][v] += splat_pair(pixels[r] + k) * load(weights + v * LANES);
            }
        }
        FOR_EACH_SUM (r, v) {
            if (v % 2 == 0 && first + r < left.count) {
                store_sums(&target, first + r, v * WOVEN_FILTERS, (vectors - v) * WOVEN_FILTERS,
                           add_pairs(sums[r][v], sums[r][v + (v + 1 < vectors)]));
            }
        }
    }
    finish_rows(&target, 0, left.count);
}

static void multiply_woven_panel(const struct panel_gemm *gemm)
{
    if (gemm->target.width == 16) {
        multiply_woven(MOST_WOVEN_ROWS, 2, gemm);
    } else if (gemm->target.width == 24) {
        multiply_woven(MOST_WOVEN_ROWS, 3, gemm);
    } else {
        multiply_woven(4, MOST_WOVEN_VECTORS, gemm);
    }
}
#else
#define multiply_woven_panel multiply_panel /* nothing is woven */
#endif

void project_rows(const struct projection *projection)
{
    const struct gemm_geometry *geometry = projection->geometry;
    const float *weight = projection->operands->weight;
    int64_t depth = geometry->space.channels;
    for (int64_t first = 0; first < geometry->filter_count; first += PANEL_WIDTH) {
        int64_t rest = geometry->filter_count - first;
        struct filter_panel panel = {first, lesser(PANEL_WIDTH, rest), 0, first};
        struct panel_gemm gemm = {
            .left = projection->rows,
            .panel = weight + first * depth,
            .depth = depth,
            .target = panel_target(geometry, projection->operands, panel, projection->first_pixel),
            .upcoming = projection->upcoming,
            .upcoming_bytes = projection->upcoming_bytes,
        };
        if (rest > PANEL_WIDTH) {
            gemm.upcoming = gemm.panel + PANEL_WIDTH * depth;
            gemm.upcoming_bytes = panel_stride(rest, PANEL_WIDTH) * depth * (int64_t)sizeof(float);
        }
        if (woven_length(geometry)) {
            gemm.panel = projection->woven;
            multiply_woven_panel(&gemm);
        } else {
            multiply_panel(&gemm);
        }
    }
}

struct gated_job {
    const struct gemm_geometry *geometry;
    const struct gemm_operands *operands;
    const float *gates;
    float *scratch;
};

static int64_t gated_block_rows(const struct gemm_geometry *geometry)
{
    return divide_up(GATED_BLOCK_ELEMENTS, geometry->space.channels * GATED_ROW_MULTIPLE) *
           GATED_ROW_MULTIPLE;
}

static int64_t gated_scratch_length(const struct gemm_geometry *geometry)
{
    return whole_lines(woven_length(geometry)) +
           whole_lines(gated_block_rows(geometry) * whole_vectors(geometry->space.channels));
}

size_t FOR_ISA(gated_gemm_scratch_bytes)(const struct gemm_geometry *geometry, int thread_count)
{
    return (size_t)(gated_scratch_length(geometry) * thread_count) * sizeof(float);
}

/* Scaling the weights in place of the input is cheaper. With such gates it hides no overflow, and
 * turns no weight into a zero that would make a NaN of an infinite input. */
static bool are_ordinary_gates(const float *gates, int64_t count)
{
    int strange_count = 0;
    for (int64_t i = 0; i < count; i++) {
        strange_count += !((gates[i] == 0) | ((gates[i] > 1e-15F) & (gates[i] <= 1)));
    }
    return strange_count == 0;
}

static struct left_rows scale_rows(struct left_rows rows, const float *gates, float *scaled)
{
    int64_t depth = rows.stride;
    int64_t stride = whole_vectors(depth);
    for (int64_t row = 0; row < rows.count; row++) {
        for (int64_t c = 0; c < depth; c += LANES) {
            floats x = load_up_to(rows.first + row * depth + c, depth - c, 0);
            store(scaled + row * stride + c, x * load_up_to(gates + c, depth - c, 0));
        }
    }
    return (struct left_rows){scaled, stride, rows.count};
}

static void run_gated_blocks(void *context, struct claim claim)
{
    const struct gated_job *job = context;
    const struct gemm_geometry *geometry = job->geometry;
    int64_t depth = geometry->space.channels;
    int64_t image_pixels = count_output_pixels(geometry) / geometry->space.batch;
    int64_t block_rows = gated_block_rows(geometry);
    int64_t block_count = divide_up(image_pixels, block_rows);
    float *woven = job->scratch + claim.thread * gated_scratch_length(geometry);
    bool scales_weights = false;
    for (int64_t block = claim.start; block < claim.end; block++) {
        int64_t image = block / block_count;
        int64_t start = block % block_count * block_rows;
        const float *gates = job->gates + image * depth;
        if (woven_length(geometry) && (block == claim.start || start == 0)) {
            scales_weights = are_ordinary_gates(gates, depth);
            if (start == 0 || claim.previous < 0 || claim.previous / block_count != image) {
                weave_weights(geometry, job->operands->weight, scales_weights ? gates : NULL,
                              woven);
            }
        }
        int64_t first_pixel = image * image_pixels + start;
        struct left_rows rows = {job->operands->input + first_pixel * depth, depth,
                                 lesser(block_rows, image_pixels - start)};
        project_rows(&(struct projection){
            .geometry = geometry,
            .operands = job->operands,
            .woven = woven,
            .rows = scales_weights
                        ? rows
                        : scale_rows(rows, gates, woven + whole_lines(woven_length(geometry))),
            .first_pixel = first_pixel,
            .upcoming = rows.first + rows.count * depth,
            .upcoming_bytes = rows.count * depth * (int64_t)sizeof(float),
        });
    }
}

void FOR_ISA(gated_gemm)(const struct gemm_geometry *geometry, const struct gemm_operands *operands,
                         const float *gates, void *scratch, int thread_count)
{
    int64_t batch = geometry->space.batch;
    int64_t block_count =
        divide_up(count_output_pixels(geometry) / batch, gated_block_rows(geometry));
    parallel_for(batch * block_count, thread_count, run_gated_blocks,
                 &(struct gated_job){geometry, operands, gates, scratch});
}
