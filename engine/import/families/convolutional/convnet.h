/* A convolutional network as data: a stem, stages of blocks, and a top. Its layout is what the
 * weights' names show, and its design is what they do not. */
#pragma once

#include "engine/import/families/convolutional/blocks.h"

enum {
    MAX_STAGES = 16
};

/* Initialisers for a design's activations. */
/* clang-format off */
#define WITH_RELU {.kind = ACTIVATION_RELU}
#define WITH_RELU6 {.kind = ACTIVATION_CLAMP, .alpha = 0, .beta = 6}
#define WITH_SILU {.kind = ACTIVATION_SWISH, .alpha = 1}
#define WITH_GELU {.kind = ACTIVATION_GELU}
#define WITH_HARD_SWISH {.kind = ACTIVATION_HARD_SWISH}
/* clang-format on */

/* Forms, and the layer that holds their weights, or NULL for the model itself. In that name, S is
 * the stage's number and P is one less. B counts the stage's blocks, and N counts all of them. */
struct part {
    const struct block *forms;
    const char *layer;
};

struct convnet_layout {
    struct part stem;
    struct part transition; /* begins each stage but the first, and that too if it has weights */
    struct part block;
    struct part top; /* from the last stage to the classifier */
    int first_stage_number;
    int skipped_stage_numbers; /* between one stage and the next */
    int first_block_number;
    int64_t stem_kernel_size; /* the usual one; 0 if the stem's form gives its stride */
};

enum stage_trait {
    USES_RELU = 1 << 0, /* in place of the network's activation */
    HAS_NO_SHORTCUTS = 1 << 1,
    HAS_NO_FIRST_SHORTCUT = 1 << 2,
    PADS_EVENLY = 1 << 3,
};

struct stage {
    int64_t stride; /* of its first block. 0 ends a list of stages */
    int depth;      /* 0 if the weights' names tell it */
    unsigned traits;
};

/* The strides of EfficientNet, and of the networks that it comes from. */
/* clang-format off */
#define SEVEN_STAGES {{.stride = 1}, {.stride = 2}, {.stride = 2}, {.stride = 2}, \
                      {.stride = 1}, {.stride = 2}, {.stride = 1}}
/* clang-format on */

struct convnet_design {
    const char *title;
    const struct convnet_layout *layout;
    struct block_style style; /* the builder fills in each block's stride and dilations */
    struct stage stages[MAX_STAGES];
    bool repeats_last_stage; /* the weights tell how many stages there are */
    int64_t stem_stride;     /* 0 stands for 2 */
    int64_t most_stride;     /* if not 0, stages dilate once their strides have come to this */
};

struct convnet {
    const struct convnet_design *design;
    const char *prefix; /* of the weights' names */
    struct feature_map stem;
    struct feature_map stages[MAX_STAGES];
    int stage_count; /* at least 1, even after a failure */
    int block_count;
};

const struct block *convnet_stem_form(const struct importer *importer,
                                      const struct convnet_layout *layout, const char *prefix);

/* The shape of the first convolution's weight: [outputs, the image's channels, height, width]. */
struct shape convnet_stem_shape(struct importer *importer, const struct convnet_layout *layout,
                                const char *prefix);

/* Builds the stem and the stages. */
struct convnet build_convnet(struct importer *importer, struct value *image, const char *prefix,
                             const struct convnet_design *design);

/* The same, on the model's own input, which may have any size, and under importer->backbone. */
struct convnet build_convnet_on_input(struct importer *importer, const char *input_name,
                                      const struct convnet_design *design);

struct feature_map build_convnet_top(struct importer *importer, const struct convnet *convnet);
