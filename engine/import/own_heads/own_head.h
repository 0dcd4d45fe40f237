/* A head of the user's own on a known backbone. Weights cannot show the layers that have none, so
 * `head` in brine.json lists them all, unless the checkpoint holds the head pickled. */
#pragma once

#include "engine/import/own_heads/layer_calls.h"
#include "engine/import/own_heads/saved_layers.h"

/* A zeroed one stands for a model whose files describe no head. */
struct own_head {
    struct layer_call calls[MAX_HEAD_LAYERS];
    size_t call_count;
    bool is_pickled;           /* so each call has its weights' exact name */
    const char *input;         /* the output of a transformers model that it reads, or NULL */
    bool reads_first_token;    /* of that output */
    bool takes_map;            /* the backbone is to leave out its global pooling */
    bool is_beside_backbone;   /* and not in the place of the backbone's classifier */
    bool is_cut;               /* the backbone is some of its children, and not the whole class */
    const struct object *copy; /* the classifier, if it was pickled beside the state dict */
    const char *built_layer;   /* the classifier that it has replaced, or NULL */
};

/* Reads `head` in brine.json. NULL after a failure. */
struct own_head *read_own_head(struct importer *importer);

bool own_head_takes_map(const struct importer *importer);
bool own_head_replaces_classifier(const struct importer *importer);

/* True if the family's classifier, `layer`, is several layers, or brine.json lists its layers. */
bool is_own_head(const struct importer *importer, const char *layer);

/* Takes the layers from the pickled form of `layer`, if there is one and brine.json lists none. */
void adopt_pickled_head(struct importer *importer, const char *layer);

/* Whether the listed layers agree with what the file shows of `layer`. */
bool own_head_fits(struct importer *importer, const char *layer);

/* Builds the layers in `layer`, or refuses the model with a brine.json to fill in. */
struct value *build_own_head(struct importer *importer, struct value *features, const char *layer);

/* Builds the last layer of a transformers model, or the user's own in its place. Only a class that
 * a file states tells what that reads. */
struct value *build_transformers_classifier(struct importer *importer, struct value *features,
                                            const char *layer, bool is_class_stated);

/* As build_own_head(), for any place. `lead` begins the refusal, and says what the file holds. */
struct value *build_head_at(struct importer *importer, struct value *features,
                            const struct head_place *place, const char *lead);

/* What a template's first blank stands for. */
enum head_start {
    STARTS_WITH_FEATURES, /* it needs none */
    STARTS_WITH_POOL,
    STARTS_WITH_OUTPUT,
};

void refuse_undescribed_head(struct importer *importer, const struct head_place *place,
                             enum head_start start, const char *lead);
