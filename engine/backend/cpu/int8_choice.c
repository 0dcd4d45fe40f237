/* Chooses the layers that run in int8. A weight is packed once for all inputs, so the size of the
 * input has no say. */
#include "engine/backend/cpu/cpu_backend.h"

/* Narrower layers gain little, and lose most. A head's error goes straight to the answer, and the
 * five layers of ResNet-50 that have 64 weights in a filter would double its error. */
enum {
    LEAST_LINEAR_WIDTH = 128,
    LEAST_CONVOLUTION_FILTERS = 64,
    LEAST_CONVOLUTION_DEPTH = 96,
    LEAST_WINOGRAD_CHANNELS = 64,
};

static enum gemm_method int8_method(unsigned features)
{
    if (features & CPU_AMX_INT8) {
        return GEMM_INT8_AMX;
    }
    unsigned vnni = features & CPU_AVX512 ? CPU_AVX512_VNNI : CPU_AVX_VNNI;
    return features & CPU_AVX2 && !(features & vnni) ? GEMM_INT8_NO_VNNI : GEMM_INT8;
}

enum gemm_method cpu_int8_method(unsigned features, const struct window *window,
                                 const struct gemm_geometry *geometry)
{
    const struct spatial_axis *axes = geometry->space.axes;
    int64_t depth =
        geometry->space.channels * axes[0].window_size * axes[1].window_size * axes[2].window_size;
    bool is_wide =
        window ? geometry->filter_count >= LEAST_CONVOLUTION_FILTERS &&
                     depth >= LEAST_CONVOLUTION_DEPTH
               : geometry->filter_count >= LEAST_LINEAR_WIDTH && depth >= LEAST_LINEAR_WIDTH;
    if (!is_wide || geometry->group_count > 1 || depth > MAX_INT8_DEPTH) {
        return geometry->method;
    }
    enum gemm_method method = int8_method(features);
    int64_t channels = geometry->space.channels;
    /* AMX multiplies so fast that the transforms would take longer than what they save. */
    bool suits_winograd = method != GEMM_INT8_AMX && window && has_unit_steps(window) &&
                          axes[1].window_size == 3 && axes[2].window_size == 3 &&
                          channels >= LEAST_WINOGRAD_CHANNELS &&
                          channels <= MAX_INT8_WINOGRAD_CHANNELS;
    return !suits_winograd       ? method
           : method == GEMM_INT8 ? GEMM_INT8_WINOGRAD
                                 : GEMM_INT8_WINOGRAD_NO_VNNI;
}
