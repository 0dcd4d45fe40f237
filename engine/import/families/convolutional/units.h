/* The unit that convolutional networks are made of: a convolution, a batch norm and an activation.
 * The weights give its kernel size, its groups and whether it has a bias. */
#pragma once

#include "engine/import/families/layers.h"

/* What a batch norm has unless it is told otherwise, frozen ones included. */
#define USUAL_BATCH_NORM_EPSILON 1e-5

#define RELU ((struct activation){.kind = ACTIVATION_RELU})

struct feature_map {
    struct value *value; /* [batch, channels, height, width] */
    int64_t channels;
};

/* Layers' names, to which ".weight" is added. */
struct unit_names {
    const char *convolution;
    const char *norm; /* or NULL */
};

/* These differ only for a convolution that strides. */
enum padding {
    PADDING_EVEN,         /* half the kernel on each side */
    PADDING_SAME,         /* TensorFlow's, which depends on the image's size */
    PADDING_SHORT_BEFORE, /* one less above and to the left, at any size */
};

/* A zero stands for 1, for no activation, and for the usual epsilon. */
struct unit {
    struct unit_names names;
    int64_t stride;
    int64_t dilation;
    struct activation activation;
    double epsilon;
    enum padding padding;
    bool needs_bias;
    bool takes_patches; /* it strides by its kernel's size, and does not pad */
};

/* Each of these puts `prefix` before the names. */
bool has_unit(const struct importer *importer, const char *prefix, struct unit_names names);
struct shape unit_shape(struct importer *importer, const char *prefix, struct unit_names names);

/* The kernel must be square and odd, unless the unit takes patches. A matrix serves as a 1x1
 * kernel, so a linear layer over the channels is a unit too. */
struct feature_map build_unit(struct importer *importer, struct feature_map x, const char *prefix,
                              struct unit unit);

struct value *build_batch_norm_layer(struct importer *importer, struct value *x, const char *layer,
                                     double epsilon);

/* Takes a weight with one value for each channel, whatever axes of length 1 it was given. */
struct value *take_channel_weight(struct importer *importer, const char *name);
