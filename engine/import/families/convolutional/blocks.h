/* One builder for the blocks of every convolutional family. A family describes each form that its
 * blocks can take as a list of layers, and the weights tell which form a block has. */
#pragma once

#include "engine/import/families/convolutional/units.h"
#include "engine/import/families/timm_config.h"

enum layer_kind {
    LAYER_NONE,
    LAYER_UNIT,
    LAYER_BATCH_NORM,
    LAYER_CHANNEL_NORM,   /* a layer norm over each pixel's channels */
    LAYER_RESPONSE_NORM,  /* ConvNeXt V2's global response normalisation */
    LAYER_SQUEEZE_EXCITE, /* its two names are those of its convolutions */
    LAYER_SCALE,          /* its name is that of a weight, which multiplies each channel */
    /* These have no weights. */
    LAYER_IDENTITY,
    LAYER_MAX_POOL,     /* 3x3, halving the image */
    LAYER_BLUR_POOL,    /* the same, with timm's anti-aliasing */
    LAYER_AVERAGE_POOL, /* 2x2 */
    LAYER_GLOBAL_POOL,
};

enum layer_trait {
    OPTIONAL = 1 << 0,
    ACTIVATED = 1 << 1,
    INNER_ACTIVATED = 1 << 2,
    BEGINS_SHORTCUT = 1 << 3, /* the shortcut takes its output, and not the block's input */
    /* These are for a unit. */
    STRIDED = 1 << 4,
    BIASED = 1 << 5,
    PATCHWISE = 1 << 6,
};

struct block_layer {
    enum layer_kind kind;
    struct unit_names names;
    unsigned traits;
};

/* clang-format off */
#define UNIT(convolution, norm, traits) {LAYER_UNIT, {(convolution), (norm)}, (traits)}
#define TRANSFORMERS_UNIT(name, traits) UNIT(name ".convolution", name ".normalization", traits)
#define CONVOLUTION(name, traits) UNIT(name, NULL, traits)
#define SQUEEZE_EXCITE(reducing, expanding, traits) {LAYER_SQUEEZE_EXCITE, {(reducing), (expanding)}, (traits)}
#define LAYER(kind, name, traits) {LAYER_##kind, {(name), NULL}, (traits)}
#define WEIGHTLESS(kind) LAYER(kind, NULL, 0)
/* clang-format on */

enum shortcut {
    SHORTCUT_NONE,
    SHORTCUT_IF_SAME_SHAPE, /* the input is added if the block keeps its stride and channels */
    SHORTCUT_PROJECTED,     /* it is always added, through a projection where there is one */
    SHORTCUT_CONCATENATED,  /* the block's channels follow the input's */
};

enum {
    MAX_BLOCK_LAYERS = 7
};

struct block {
    struct block_layer layers[MAX_BLOCK_LAYERS];
    enum shortcut shortcut;
    struct unit_names projection;
    struct unit_names pooled_projection; /* one that follows a 2x2 average, and does not stride */
};

/* A list of forms, the longest first. It ends with a zeroed one. */
#define FORMS(...) ((const struct block[]){__VA_ARGS__, {.shortcut = SHORTCUT_NONE}})

/* What a block's weights do not tell. */
struct block_style {
    struct activation activation;
    /* Some libraries fix this one, for squeeze-and-excite and for layers that are INNER_ACTIVATED.
     * If it is none, they have `activation`. */
    struct activation inner_activation;
    struct activation sum_activation; /* after the shortcut is added */
    bool has_hard_gate;               /* squeeze-and-excite ends with a hard sigmoid */
    double epsilon;                   /* of every norm */
    enum padding padding;
    enum pooling global_pool;
    bool omits_max_pool;
    bool omits_shortcut;
    bool strides_first_layer; /* rather than the one that is STRIDED */
    int64_t stride;
    int64_t first_dilation; /* up to and including the layer that is STRIDED */
    int64_t dilation;
};

/* Returns the first form whose weights are all under `prefix`, or else the nearest. */
const struct block *choose_form(const struct importer *importer, const char *prefix,
                                const struct block *forms);

struct feature_map build_block(struct importer *importer, struct feature_map x, const char *prefix,
                               const struct block *forms, const struct block_style *style);

/* Leaves the pooled axes in place, with a length of 1. */
struct value *build_global_pool(struct importer *importer, struct value *x, enum pooling pooling);
