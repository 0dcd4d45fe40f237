/* What the methods of a convolution or linear layer share. A method computes one share of the
 * output at a time, with its thread's own scratch, and never waits for another thread. */
#pragma once

#include "kernels/cpu/gemm/panel.h"
#include "kernels/spatial_index.h"

struct range {
    int64_t start;
    int64_t end;
};

/* Part `part` of `part_count` nearly equal ones. */
static inline struct range part_of(struct range whole, int64_t part, int64_t part_count)
{
    int64_t length = whole.end - whole.start;
    return (struct range){whole.start + length * part / part_count,
                          whole.start + length * (part + 1) / part_count};
}

struct share {
    struct range rows;   /* output pixels, or the method's tiles */
    struct range panels; /* as locate_panel() numbers them */
    void *scratch;
    bool repeats_rows;  /* this thread's previous share, which used the scratch, had these rows */
    int64_t next_panel; /* the first of its likely next share, to prefetch */
};

/* How finely a thread's part of the output may be cut, for others to take some of it. */
struct grain {
    int64_t rows;   /* a piece has at most this many */
    int64_t panels; /* and at least this many, if the part has */
};

/* The weight that is being packed, as PyTorch keeps it. */
struct packing_call {
    const struct gemm_geometry *geometry;
    const float *weight;
    void *packed;
};

struct method {
    int64_t (*count_rows)(const struct gemm_geometry *geometry);
    size_t (*scratch_bytes)(const struct gemm_geometry *geometry); /* for one thread */
    void (*run)(const struct gemm_geometry *geometry, const struct gemm_operands *operands,
                const struct share *share);
    /* NULL, unless the weight is not packed one panel after another. */
    size_t (*packed_bytes)(const struct gemm_geometry *geometry);
    void (*pack)(const struct gemm_geometry *geometry, const float *weight, void *packed,
                 int thread_count);
    struct grain (*grain)(const struct gemm_geometry *geometry); /* NULL to cut only the rows */
    /* A thread with this many rows hides the loading of all the weights behind its sums; or 0. */
    int64_t ample_rows;
};

extern const struct method FOR_ISA(direct_method);
extern const struct method FOR_ISA(winograd_method);
extern const struct method FOR_ISA(grouped_method);
extern const struct method FOR_ISA(depthwise_method);
extern const struct method FOR_ISA(int8_method);
extern const struct method FOR_ISA(int8_winograd_method);
extern const struct method FOR_ISA(paired_method);
extern const struct method FOR_ISA(bf16_method);
extern const struct method FOR_ISA(bf16_winograd_method);

/* If every layer asks for the same scratch, each thread finds its own where it left it, and not in
 * another core's cache. */
static inline size_t at_usual_size(size_t scratch_bytes)
{
#ifdef __SANITIZE_ADDRESS__ /* which is to see an overrun */
    const size_t usual_bytes = 1;
#else
    const size_t usual_bytes = 640 * 1024;
#endif
    return scratch_bytes < usual_bytes ? usual_bytes : scratch_bytes;
}

static inline int64_t count_taps(const struct spatial_geometry *space)
{
    return space->axes[0].window_size * space->axes[1].window_size * space->axes[2].window_size;
}

/* The input position that a tap reads, or a negative one in the padding. */
static inline int64_t tap_position(const struct spatial_axis *axis, int64_t output_position,
                                   int64_t tap)
{
    int64_t position = output_position * axis->stride - axis->pad_before + tap * axis->dilation;
    return position < axis->input_size ? position : -1;
}

/* False if each window is one pixel of the input, in order. */
static inline bool needs_gathering(const struct spatial_geometry *space)
{
    bool needs_it = false;
    for (int slot = 0; slot < SPATIAL_AXES; slot++) {
        const struct spatial_axis *axis = &space->axes[slot];
        needs_it |= axis->window_size > 1 || axis->stride > 1 || axis->pad_before > 0 ||
                    axis->pad_after > 0;
    }
    return needs_it;
}

static inline int64_t count_output_pixels(const struct gemm_geometry *geometry)
{
    return output_pixel_count(&geometry->space);
}

static inline int64_t group_channels(const struct gemm_geometry *geometry)
{
    return geometry->space.channels / geometry->group_count;
}

static inline int64_t group_filters(const struct gemm_geometry *geometry)
{
    return geometry->filter_count / geometry->group_count;
}

/* The number of weights in one filter. */
static inline int64_t filter_depth(const struct gemm_geometry *geometry)
{
    return count_taps(&geometry->space) * group_channels(geometry);
}

/* Filters are packed in sections, and each section starts a new panel. A section is one group, or
 * as many narrow groups as fit in a vector. A depthwise convolution is one section. */
static inline int64_t section_filters(const struct gemm_geometry *geometry)
{
    if (geometry->group_count == 1 || geometry->method == GEMM_DEPTHWISE) {
        return geometry->filter_count;
    }
    int64_t filters = group_filters(geometry);
    int64_t fitting_count = lesser(LANES / filters, LANES / group_channels(geometry));
    /* The baseline ISA can swap lanes, but has no permutation by variable indices. */
    bool can_share = LANES > 4 || filters == group_channels(geometry);
    return can_share && fitting_count > 1 ? fitting_count * filters : filters;
}

static inline int64_t count_panels(const struct gemm_geometry *geometry)
{
    int64_t section = section_filters(geometry);
    return divide_up(geometry->filter_count, section) * divide_up(section, PANEL_WIDTH);
}

struct filter_panel {
    int64_t first_filter;
    int64_t width;
    int64_t first_channel; /* of the first filter's group */
    int64_t column;        /* in the packed weight, where sections are padded to whole vectors */
};

static inline struct filter_panel locate_panel(const struct gemm_geometry *geometry, int64_t index)
{
    int64_t section_width = section_filters(geometry);
    int64_t panels_per_section = divide_up(section_width, PANEL_WIDTH);
    int64_t section = index / panels_per_section;
    int64_t start = index % panels_per_section * PANEL_WIDTH;
    int64_t first = section * section_width + start;
    return (struct filter_panel){
        .first_filter = first,
        .width = lesser(lesser(PANEL_WIDTH, section_width - start), geometry->filter_count - first),
        .first_channel = first / group_filters(geometry) * group_channels(geometry),
        .column = section * whole_vectors(section_width) + start,
    };
}

/* True if the panel is one full vector, of whole groups that have as many channels as filters. */
static inline bool is_swapped_panel(const struct gemm_geometry *geometry, struct filter_panel panel)
{
    return geometry->method == GEMM_GROUPED && geometry->space.channels == geometry->filter_count &&
           panel.width == LANES && section_filters(geometry) == LANES;
}

/* Where a panel's outputs go, from `first_pixel` on. */
static inline struct target panel_target(const struct gemm_geometry *geometry,
                                         const struct gemm_operands *operands,
                                         struct filter_panel panel, int64_t first_pixel)
{
    struct target whole = {
        .output = operands->output,
        .stride = geometry->filter_count,
        .width = panel.first_filter + panel.width,
        .bias = operands->bias,
        .addend = operands->residual,
        .activation = geometry->activation,
    };
    return target_at(whole, first_pixel, panel.first_filter);
}

/* Packs filters, as PyTorch keeps them, into one panel with a layout of its own. */
#define pack_swapped_panel FOR_ISA(pack_swapped_panel)
void pack_swapped_panel(const struct gemm_geometry *geometry, const float *filters, float *panel);

/* One piece of each pixel's window, as dense rows. Unless those are the input's own, it gathers
 * them into `scratch`, each filled out to whole vectors. */
#define window_rows FOR_ISA(window_rows)
struct left_rows window_rows(const struct spatial_geometry *space, const float *input,
                             struct range pixels, struct range piece, float *scratch);
