/* The layers of every transformer family, for text and for images. A family describes its weights
 * with a transformer_layout, and its config.json with a transformer_config. */
#pragma once

#include "engine/import/families/layers.h"
#include "engine/import/families/transformer/rotary.h"
#include "engine/import/families/transformers_config.h"

enum norm_placement {
    POST_NORM, /* norm(x + branch(x)) */
    PRE_NORM,  /* x + branch(norm(x)) */
};

enum norm_kind {
    NORM_KIND_LAYER,
    NORM_KIND_RMS,
    NORM_KIND_RMS_PLUS_ONE, /* it scales by one more than its weight */
};

/* In a gated MLP, the activated gate multiplies the input layer's result. */
enum joint_gate {
    NO_JOINT_GATE,
    GATE_IN_FIRST_HALF, /* of the input layer's outputs */
    GATE_IN_SECOND_HALF,
};

/* Names the weights, without the backbone's prefix. Those of a layer's two branches follow the
 * layer's own name. */
struct transformer_layout {
    const char *layers; /* comes before each layer's number */
    enum norm_placement norm_placement;
    struct {
        const char *norm;
        const char *projections[3];   /* of the query, key and value */
        const char *joint_projection; /* or of all three; comes before "weight" and "bias" */
        const char *output;
        /* The rest may be NULL. */
        const char *scale;         /* a LayerScale that some variants have */
        const char *output_norm;   /* comes before the sum with the residual */
        const char *head_norms[2]; /* of each head's query and key */
    } attention;
    struct {
        const char *norm;
        const char *input;
        const char *output;
        const char *scale;
        const char *output_norm;
        const char *gate; /* a layer beside the input layer, or NULL */
        enum joint_gate joint_gate;
    } mlp;
    const char *final_norm; /* or NULL */
    enum norm_kind norm_kind;
    bool skips_first_norm; /* the first layer's attention has none */
};

/* A size of transformer that is always published with one head count. */
struct standard_size {
    int64_t width;
    int depth;
    int64_t head_count;
};

enum bias_place {
    BIAS_QKV,
    BIAS_ATTENTION_OUTPUT,
    BIAS_MLP_INPUT,
    BIAS_MLP_OUTPUT,
    BIAS_NORM,
    BIAS_PLACE_COUNT
};

struct transformer_config {
    /* A key is NULL if the family's class has no such setting. */
    struct {
        const char *width;
        const char *depth;
        const char *head_count;
        const char *other_head_count; /* a second name, which the first outranks */
        const char *head_width;
        const char *key_head_count; /* only a family with this key may group its heads */
        const char *activation;
        const char *epsilon;
        const char *has_bias[BIAS_PLACE_COUNT]; /* where one is not stated, the weights tell */
    } keys;
    bool lacks_bias[BIAS_PLACE_COUNT]; /* for a place that has no key */
    /* What a config.json that lacks the key means. The head count may be 0, for no default. */
    int64_t head_count;
    double epsilon;
    struct activation activation; /* GELU if it is left out */
    /* What is assumed without a config.json. */
    double published_epsilon;
    const struct standard_size *standard_sizes; /* ends with a zeroed entry; or NULL */
};

#define USUAL_SIZE_KEYS \
    .width = "hidden_size", .depth = "num_hidden_layers", .head_count = "num_attention_heads"
#define USUAL_CONFIG_KEYS USUAL_SIZE_KEYS, .activation = "hidden_act", .epsilon = "layer_norm_eps"

/* transformers' layer_types. */
enum layer_type {
    FULL_ATTENTION,
    SLIDING_ATTENTION,
    LAYER_TYPE_COUNT
};

extern const char *const layer_type_names[LAYER_TYPE_COUNT + 1];

/* One model's sizes and settings. A family may change them between the calls below, and may copy
 * the struct to build unusual layers from other names. */
struct transformer {
    struct importer *importer;
    struct transformer_layout layout;
    const struct transformer_config *config;
    int64_t width;
    int depth;
    int64_t head_count;     /* 0 while it is not known */
    int64_t key_head_count; /* 0 for as many */
    int64_t head_width;     /* 0 for the width over the head count */
    double epsilon;
    struct activation activation;
    bool has_bias[BIAS_PLACE_COUNT];
    bool is_causal;
    float score_scale; /* 0 for one over the root of a head's width */
    /* The graph's PACKED_* inputs, if the tokens are [rows, width]. They are NULL if the tokens are
     * [batch, tokens, width]. */
    struct value *packed[PACKED_INPUT_COUNT];

    /* These are for packed tokens, and may be left zeroed. */
    struct value *distance_bias;        /* added to the scores */
    const enum layer_type *layer_types; /* one for each layer */
    int64_t window;                     /* a sliding layer sees the keys at a smaller distance */
    struct rotation rotations[LAYER_TYPE_COUNT];

    /* For attention that data cannot describe, such as that within windows of an image. `attend`
     * replaces the whole branch, and `combine` only the operator between its projections. */
    struct value *(*attend)(const struct transformer *transformer, struct value *x, int layer);
    struct value *(*combine)(const struct transformer *transformer, struct value *const qkv[3],
                             int layer);
    const void *context; /* the family's own, for those two */
};

/* Counts the layers, and starts from the family's defaults. */
struct transformer transformer_begin(struct importer *importer,
                                     const struct transformer_layout *layout,
                                     const struct transformer_config *config, int64_t width);

/* Applies config.json and brine.json. Returns the defaults that neither overrode, for a note:
 * "GELU, layer-norm eps 1e-06, ". */
struct name transformer_read_settings(struct transformer *transformer);

/* Reads config.json's layer_types. Without that key, is_sliding() decides. */
void transformer_read_layer_types(struct transformer *transformer,
                                  bool (*is_sliding)(int layer, int64_t setting), int64_t setting);

int64_t transformer_head_width(const struct transformer *transformer);

/* Names the model for people: "TITLE, 12 layers of width 768 with 12 heads". */
void transformer_name_architecture(const struct transformer *transformer, const char *title);

/* The rows of a table in the backbone, at one of the PACKED_* inputs. */
struct value *transformer_look_up(const struct transformer *transformer, const char *table,
                                  int input);

/* Builds every layer, and the final norm. */
struct value *transformer_build_layers(const struct transformer *transformer, struct value *x);

/* `name` is a norm in the backbone. */
struct value *transformer_build_norm(const struct transformer *transformer, struct value *x,
                                     const char *name);

/* The same for a norm of that very name. */
struct value *transformer_build_named_norm(const struct transformer *transformer, struct value *x,
                                           const char *name);

/* The rest are the pieces of a layer, for a family that arranges them in its own way. */

struct value *transformer_build_layer(const struct transformer *transformer, struct value *x,
                                      int layer);

/* The name of a part of a layer, with the backbone's prefix. */
struct name transformer_part_name(const struct transformer *transformer, int layer,
                                  const char *part);

/* The names are parts of a layer, and each may be NULL. */
struct branch {
    struct value *(*build)(const struct transformer *transformer, struct value *x, int layer);
    const char *norm;
    const char *scale;
    const char *output_norm;
};

/* Adds a branch's result to its input, with the norm where the layout places it. */
struct value *transformer_add_branch(const struct transformer *transformer, struct value *x,
                                     int layer, struct branch branch);

/* Projects three sources to the queries, keys and values, attends, and projects the result. A joint
 * projection reads the first source only. */
struct value *transformer_attend(const struct transformer *transformer,
                                 struct value *const sources[3], int layer);

struct value *transformer_build_mlp(const struct transformer *transformer, struct value *x,
                                    int layer);
