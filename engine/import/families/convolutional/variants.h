/* Works out a network's design. torchvision and timm give each design a name, which a side file
 * may state. Without one, the weights' sizes must fit only architectures that compute alike. */
#pragma once

#include "engine/import/families/convolutional/classifiers.h"

/* One of a library's architectures. */
struct variant {
    const char *name; /* a shell pattern */
    int64_t fingerprint;
    const struct convnet_design *design; /* NULL if Brine does not run it */
    bool is_from_tensorflow;             /* it pads as TensorFlow does, and has its epsilon */
    struct published_recipe recipe;
};

#define TENSORFLOW_EPSILON 1e-3

enum library {
    LIBRARY_TORCHVISION,
    LIBRARY_TIMM,
    LIBRARY_EITHER, /* both give the weights the same names */
};

/* The description of a family whose `build` is build_variant(). */
struct variants {
    enum library library;
    const struct variant *rows; /* ends with a zeroed one */
    /* Sums up what the weights show of the architecture. NULL stands for 0. */
    int64_t (*take_fingerprint)(const struct importer *importer);
    bool has_one_design;               /* so the first row's serves for weights of any size */
    const char *const *timm_arguments; /* those that it honours, or that the weights show */
    bool has_layer_norms;
    struct classifier classifier;
    /* Where torchvision's forward() ends the features with a function, timm has this submodule. */
    const char *last_activation;
};

void build_variant(struct importer *importer);

/* The usual fingerprint: how many elements the convolutions under `prefix` have. */
int64_t count_filter_elements(const struct importer *importer, const char *prefix);

/* That count for torchvision's "features", without the stem, which users replace. */
int64_t count_features_after_stem(const struct importer *importer);

/* Reads timm's global_pool. There is none for a head that pools by itself. */
enum pooling read_global_pool(struct importer *importer);

/* Reads the factor by which a network shrinks an image, after which it dilates. 0 if absent. */
int64_t read_output_stride(struct json_field option);

/* Refuses a config.json of transformers whose "depths" are not the encoder's. */
void check_stage_depths(struct importer *importer);

/* If there is no config.json, this notes that `keys` have transformers' defaults. */
void note_transformers_defaults(struct importer *importer, const char *keys);
