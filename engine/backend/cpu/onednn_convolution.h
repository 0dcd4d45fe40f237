/* Grouped convolutions, on oneDNN. */
#pragma once

#include "engine/backend/cpu/packed_weights.h"
#include "kernels/geometry.h"

struct onednn_convolution {
    dnnl_primitive_t primitive;
    dnnl_stream_t stream; /* its own, as workers run at the same time */
    dnnl_exec_arg_t arguments[5];
    int argument_count;
    struct buffer *packed_weight;
    struct spatial_geometry space;
    bool is_widened;           /* see narrow_groups.h */
    bool pads_first;           /* see zero_padding.h */
    size_t padded_input_bytes; /* at the start of the scratch */
    size_t scratch_bytes;
    struct activation unfused_activation; /* for the caller to apply afterwards */
    char implementation[48];              /* oneDNN's name for the kernel */
};

/* oneDNN sizes the kernel for the calling thread's OpenMP thread count; run it with the same.
 * Call onednn_convolution_release() whether or not this succeeds. */
bool onednn_convolution_prepare(struct onednn_convolution *layer, const struct onednn *onednn,
                                struct backend_weights *weights, const struct step *step,
                                struct error *error);

/* Accepts a zeroed one. */
void onednn_convolution_release(struct onednn_convolution *layer);

/* If the step has a residual, `output` holds it on entry. */
bool onednn_convolution_run(struct onednn_convolution *layer, void *input, void *output,
                            void *scratch, struct error *error);
