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

/* A zero stands for 1, for no activation, and for the usual epsilon. */
struct unit {
    struct unit_names names;
    int64_t stride;
    int64_t dilation;
    struct activation activation;
    double epsilon;
};

/* Each of these puts `prefix` before the names. */
bool has_unit(const struct importer *importer, const char *prefix, struct unit_names names);
struct shape unit_shape(struct importer *importer, const char *prefix, struct unit_names names);

/* Pads by half the kernel, which must be square and odd. */
struct feature_map build_unit(struct importer *importer, struct feature_map x, const char *prefix,
                              struct unit unit);

struct value *build_batch_norm_layer(struct importer *importer, struct value *x, const char *layer,
                                     double epsilon);
