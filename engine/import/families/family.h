/* A family is one layout of weights from which Brine can rebuild a model. All that is particular to
 * it stands in its file in a folder here, and it has one row in the table in family.c. */
#pragma once

#include "engine/core/text/patterns.h"
#include "engine/import/importer.h"

/* One model_type of the transformers library. The processor and the positions hold for its exports
 * too. */
struct model_type {
    const char *name;                    /* "xlm-roberta" */
    const char *class_prefix;            /* "XLMRoberta" */
    const char *title;                   /* "XLM-RoBERTa" */
    const char *processor;               /* its image processor's class, if no file names one */
    bool counts_positions_after_padding; /* see struct text_tables */
    /* The AutoModel of its makers' own code, which Brine follows; a shell wildcard, or NULL. */
    const char *remote_class;
};

/* A class that can be run when it is pickled whole, because its forward() only calls its children.
 * A step is a child's name, STEP_FLATTEN or STEP_ADD_SHORTCUT. A child may be absent if its name
 * begins with "?". */
struct composite_class {
    const char *name;
    const char *steps[16];
    /* May be NULL. The names of the model's weights begin with `prefix`. */
    bool (*has_imagenet_statistics)(const struct importer *importer, const char *prefix);
};

#define STEP_FLATTEN "flatten all but the batch"
#define STEP_ADD_SHORTCUT "downsample"

struct family {
    const char *name;
    const char *listed_as; /* in the list that refusals give; NULL if another layout covers it */
    void (*build)(struct importer *importer);
    const void *description; /* the data that `build` reads */
    bool is_traced; /* `build` has a tracer, and declares its input with build_image_input() */

    /* A family is recognised by two weights that its backbone always has. */
    const char *telling_names[2];
    /* Tests those weights and their siblings further, if other models have both names. Or NULL. */
    bool (*fits)(const struct weights *weights);
    /* Or else it has the very same weights as another family, and config.json tells the two apart.
     * Without that file, has_own_marks() must find a sign of it, and the prefix must agree. */
    const struct family *same_weights_as;
    bool (*has_own_marks)(struct importer *importer);
    const char *backbone;       /* the prefix that its heads give the backbone's weights, or NULL */
    const char *other_backbone; /* one that some other heads give them, or NULL */
    /* Where a part of it begins that would be a model if it stood alone: "backbone.", or NULL. */
    const char *inner_model;
    /* Its library's submodules that have no weights, and heads whose weights users delete. */
    const char *const *weightless_submodules;
    /* What children() gives before the classifier, if a Sequential of them computes the features.
     * The second order is tried if weights lie where the first has its pool. Or NULL. */
    const char *const *children;
    const char *const *other_children;

    /* These are for a family of the transformers library. */
    const struct model_type *types;   /* ends with a zeroed entry */
    const char *const *class_endings; /* "Model", "ForMaskedLM" */
    const char *const *config_keys;   /* those that it reads beyond the common ones, or NULL */
    bool needs_config; /* its published models differ in settings that no weight shows */

    /* These may be NULL. */
    const struct composite_class *composite_classes; /* ends with a zeroed entry */
    /* Pairs of a part of a name and its replacement, which make the names of transformers 4 and 5
     * alike. An adapter may have other ones than its base. */
    const char *const *renames;
};

/* Ends with NULL. */
extern const struct family *const families[];

bool family_has_same_weights(const struct family *family, const struct family *other);

/* Returns the family for which `name`, one of `weights`, is the first telling name, or NULL. Sets
 * `prefix_length` to the length of what precedes the telling name. */
const struct family *family_recognise(const struct weights *weights, const char *name,
                                      size_t *prefix_length);

/* Returns the backbone prefix that the first `length` bytes of `name` end with, or "". */
const char *family_backbone_before(const struct family *family, const char *name, size_t length);

/* Looks in every family. Returns NULL for an unknown type, and for a NULL name. */
const struct model_type *family_find_type(const char *name);

/* "ResNet, ViT and BERT", returned by value. */
struct family_list {
    char text[512];
};
struct family_list family_list_names(void);
