/* The two stages around a run. An input adapter turns what a client sent into tensors, and a head
 * gives an output its meaning. Each has a file, and a row in a table of prep.c. */
#pragma once

#include "engine/prep/prediction.h"

/* What both stages may read while the model loads. */
struct prep_source {
    const struct model_files *files;
    struct model_definition *definition;
};

struct input_adapter {
    const char *name; /* in metadata: "image" */
    const char *noun; /* in messages: "images" */
    /* Fills in the adapter's part of `prep`. Returns what it takes, in words, or NULL. */
    const char *(*load)(struct prep *prep, struct prep_source source, struct error *error);
    /* Makes the model's inputs for the next items, and sets prediction->running_count. */
    bool (*make_part)(struct prediction *prediction, struct batching batching,
                      struct tensor *inputs, struct error *error);
    /* May be NULL, if each item is one row of the part. It sets prediction->done_count. */
    bool (*take_part)(struct prediction *prediction, const struct bundle *outputs,
                      struct error *error);
};

struct head {
    const char *name; /* in metadata: "labels" */
    /* It reads the output that the model's kind names, as one vector of prep->width for each item
     * or token. A model whose output is no such thing gets tensors_head instead. */
    bool reads_vectors;
    const char *const *output_names; /* or else it reads these, which end with NULL */
    bool is_per_token;               /* its outputs are [batch, tokens, ...] */
    /* May be NULL. A model for which this is false gets tensors_head too. */
    bool (*applies)(const struct prep *prep);
    /* Fills in the head's part of `prep`. Returns what it gives, in words, or NULL. */
    const char *(*load)(struct prep *prep, struct prep_source source, struct error *error);
};

/* For input adapters. The item is zeroed. NULL on failure. */
struct prediction_item *prediction_add_item(struct prediction *prediction, struct error *error);

extern const struct input_adapter image_adapter;
extern const struct input_adapter text_adapter;
extern const struct input_adapter row_adapter;

extern const struct head tensors_head;
extern const struct head labels_head;
extern const struct head entities_head;
extern const struct head embedding_head;
extern const struct head boxes_head;
extern const struct head segments_head;
extern const struct head class_map_head;
extern const struct head sparse_head;
extern const struct head answers_head;
