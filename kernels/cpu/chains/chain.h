/* What the parts of a chain share. The window reads its input from planes, each of which holds one
 * vector of channels: a ring of lines, with the padding written out at their ends. */
#pragma once

#include "kernels/cpu/chains/chain_geometry.h"
#include "kernels/cpu/gemm/gemm.h"
#include "kernels/cpu/vector_math.h"

enum {
    WINDOW_PIXELS = 7, /* which divides every width that an image of 224 pixels comes to */
    /* The channels are worked on in slices, each within one panel of the weights. */
    SLICE_VECTORS = 2,
    SLICE_WIDTH = SLICE_VECTORS * LANES,
    EXPANDED_PIXELS = TILE_VECTORS == 4 ? 7 : TILE_ROWS,
    MOST_ACTIVATED = WINDOW_PIXELS * SLICE_VECTORS,
};

/* One slice of a packed weight. */
struct slice {
    const float *weights;
    int64_t stride; /* between taps */
    int64_t width;
    const float *bias; /* may be NULL */
    struct activation activation;
};

/* Pixels on their way from the input into a slice's planes. Offsets count elements. */
struct expansion {
    const float *input;
    int64_t pixel_count;
    /* Where each pixel's taps start, and where it goes in a plane. Each table repeats its last
     * entry EXPANDED_PIXELS times. */
    const int32_t *sources;
    const int32_t *places;
    const int32_t *taps;
    int64_t tap_count;
    float *planes;
    int64_t plane_stride;
    struct slice slice;
    const void *upcoming; /* to prefetch meanwhile */
    int64_t upcoming_bytes;
    struct left_rows written; /* rows of a slice's width, to prefetch for writing; may be none */
};

#define expand_slice FOR_ISA(expand_slice)
void expand_slice(const struct expansion *expansion);

/* The same with no convolution: reads neither the taps nor the weights. */
#define copy_slice FOR_ISA(copy_slice)
void copy_slice(const struct expansion *expansion);

/* Some rows of the window's output, for one slice. */
struct sliding {
    const struct spatial_geometry *space;
    struct range rows;
    const float *planes;
    int64_t plane_stride;
    const int32_t *lines; /* the offset in a plane of each line read, from the first row's top */
    struct slice slice;   /* with no weights for a max pool */
    float *output;
    int64_t pixel_stride;
    bool stores_whole_vectors;
    float *totals; /* NULL, or for each channel's sum, in whole vectors */
};

#define slide_window FOR_ISA(slide_window)
void slide_window(const struct sliding *sliding);

/* The length of a projection's woven weights, or 0 if it reads the packed ones. */
#define woven_length FOR_ISA(woven_length)
int64_t woven_length(const struct gemm_geometry *geometry);

/* `gates` is NULL, or scales each channel. */
#define weave_weights FOR_ISA(weave_weights)
void weave_weights(const struct gemm_geometry *geometry, const float *weight, const float *gates,
                   float *woven);

/* Part of a 1x1 convolution. */
struct projection {
    const struct gemm_geometry *geometry;
    const struct gemm_operands *operands;
    const float *woven;
    struct left_rows rows; /* its input, from the first pixel on */
    int64_t first_pixel;
    const void *upcoming; /* to prefetch meanwhile */
    int64_t upcoming_bytes;
};

#define project_rows FOR_ISA(project_rows)
void project_rows(const struct projection *projection);

/* Rounds a count of elements up to whole lines of the cache. */
static inline int64_t whole_lines(int64_t length)
{
    int64_t line_length = CACHE_LINE_BYTES / sizeof(float);
    return divide_up(length, line_length) * line_length;
}

/* The activations of mobile networks leave the sums in their registers. */
VECTOR_INLINE void activate_sums(const struct activation *activation, int count, floats *sums)
{
    if (is_clamp(*activation)) {
        FOR_EACH_UP_TO (i, count) {
            sums[i] = clamp_as(*activation, sums[i]);
        }
    } else if (activation->kind == ACTIVATION_HARD_SWISH) {
        FOR_EACH_UP_TO (i, count) {
            sums[i] *= hard_sigmoid(sums[i]);
        }
    } else if (activation->kind == ACTIVATION_SWISH) {
        FOR_EACH_UP_TO (i, count) {
            sums[i] = swish(sums[i], activation->alpha);
        }
    } else if (__builtin_expect(activation->kind != ACTIVATION_NONE, 0)) {
        float spilled[MOST_ACTIVATED * LANES] = {0};
        FOR_EACH_UP_TO (i, count) {
            store(spilled + i * LANES, sums[i]);
        }
        activate_rows(*activation, spilled, spilled,
                      (struct rows){1, count * LANES, count * LANES});
        FOR_EACH_UP_TO (i, count) {
            sums[i] = load(spilled + i * LANES);
        }
    }
}
