/* The ends of convolutional networks, whose classifiers users replace or remove. */
#pragma once

#include "engine/import/families/convolutional/convnet.h"
#include "engine/import/families/transformers_config.h"

/* The children of a classifier that is an nn.Sequential. */
enum classifier_step {
    CLASSIFIER_END,
    CLASSIFIER_DROPOUT,
    CLASSIFIER_FLATTEN,
    CLASSIFIER_ACTIVATION,
    CLASSIFIER_LAYER_NORM,
    CLASSIFIER_LINEAR,
};

/* A classifier as its library builds it. The last step is a linear layer. */
struct classifier {
    const char *name;
    enum classifier_step steps[8]; /* none if it is one linear layer */
    /* The library's class always has this submodule, so a class without it is a user's own. */
    const char *sibling;
    struct activation activation;
    double epsilon;
    /* May be NULL. It is given the features' width and that of the first linear layer. */
    bool (*is_own_width)(int64_t input_width, int64_t hidden_width);
};

/* For torchvision and timm. It takes the library's own classifier, with a new last layer or none,
 * or the user's own layers in its place, or nothing. The features are [batch, width]. */
void declare_classifier_output(struct importer *importer, struct value *features,
                               const struct classifier *classifier);

/* timm's "head" pools and then classifies by "head.fc". If a Sequential has replaced all of it,
 * this returns that, which takes the map. Call it before the network is built. */
struct classifier find_replaced_holder(struct importer *importer, struct classifier classifier);

/* For transformers: `logits` from the linear layer `classifier`, or else the two other values. */
void declare_transformers_outputs(struct importer *importer, struct model_class chosen,
                                  struct value *last_hidden_state, struct value *pooler_output,
                                  const char *classifier);
