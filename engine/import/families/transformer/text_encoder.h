/* A transformer over packed tokens: embeddings, layers and one of the library's heads. A decoder
 * that embeds or classifies texts is such an encoder too, with causal attention. */
#pragma once

#include "engine/import/families/transformer/transformer.h"

/* The layers that turn token ids into the first layer's input, without the backbone's prefix. All
 * but the words may be NULL. */
struct embedding_layout {
    const char *words;
    const char *token_types;
    const char *positions;
    const char *early_projection; /* before the norm and with no bias, if the weights have it */
    const char *norm;
    const char *late_projection; /* after the norm, if the weights have it */
    bool scales_by_root_of_width;
    bool ignores_token_types; /* it takes them, but all get the table's first row, if any */
};

/* A linear layer, an activation and a norm. Without the key, the activation is GELU. */
struct head_transform {
    const char *dense; /* NULL if the head has no transform */
    const char *norm;
    const char *activation_key;
    const char *bias_key; /* if there is one, the linear layer has a bias only when it is true */
};

/* A masked or causal language model's head. */
struct vocabulary_head {
    struct head_transform transform;
    const char *decoder; /* its weight may be tied to the words' */
    const char *bias;    /* another name of the decoder's bias, or NULL */
    const char *soft_cap_key;
    bool is_untied_by_default;
};

/* A text family's description. */
struct text_encoder {
    const struct embedding_layout *embeddings;
    const struct transformer_layout *layout;
    const struct transformer_config *config;
    /* For a type that counts positions after padding, the key that gives the padding id. Without
     * the key, the id is 1. */
    const char *padding_key;
    int64_t trained_length; /* the default max_position_embeddings, if no table shows it */

    /* These add what data cannot describe, and each may be NULL. prepare() runs before the usual
     * settings are read, and configure() after that, when the packed inputs exist. */
    void (*choose_embeddings)(struct importer *importer, struct embedding_layout *names);
    void (*prepare)(struct transformer *transformer);
    void (*configure)(struct transformer *transformer);
    struct value *(*build_layers)(const struct transformer *transformer, struct value *x);

    const char *pooler; /* a linear layer and tanh on the first token, in the backbone; or NULL */
    /* Two linear layers on the first token. Without them, the pooler's output is classified. */
    struct {
        const char *hidden;
        enum activation_kind activation;
        const char *output;
        const char *activation_key; /* overrides the activation; or NULL */
        const char *pooling_key;    /* may ask for the mean of the tokens instead; or NULL */
        bool needs_first_token;     /* if it is masked, the result depends on the padding */
    } sequence_head;
    struct head_transform transform; /* comes before the last layer of every head */
    const char *classifier;          /* that last layer, unless it is "classifier" */
    const char *answer_layer;        /* the same for answers, unless it is "qa_outputs" */
    bool classifies_last_token;      /* and with no bias, as decoders do */
    bool has_spare_classifier;       /* a published encoder keeps one, which its class ignores */
    const struct vocabulary_head *vocabulary_head;
    const char *const *pretraining_weights; /* these are passed over */
};

/* The classes that text_encoder_build() runs. One with a pre-training head is a bare encoder. */
extern const char *const text_encoder_classes[];

void text_encoder_build(struct importer *importer);

/* Gives every layer the rotation that `source` describes. */
void rotate_all_layers(struct transformer *transformer, struct rope_source source);

/* The same for one type of layer, whose entry of rope_parameters it reads. `theta_key` and
 * `scaling` are the older way to say that. */
void rotate_layers(struct transformer *transformer, enum layer_type type, const char *theta_key,
                   double theta, struct json_field scaling);
