/* Pools tokens by one learned query's attention to them, as SigLIP does. */
#pragma once

#include "engine/import/families/transformer/transformer.h"

/* Each of the three projections has its weight and its bias at that index: query, key, value. */
struct attention_pooling {
    struct value *probe; /* [1, 1, width] */
    struct value *weights[3];
    struct value *biases[3];
    /* These layers are in the backbone. The last three make a residual MLP. */
    const char *output;
    const char *norm;
    const char *mlp_input;
    const char *mlp_output;
};

/* Fills in the projections from index `first` on, which are saved as one. `stem` is in the
 * backbone, and comes before "weight" and "bias". */
void attention_pooling_take_joint(const struct transformer *transformer, const char *stem,
                                  int first, struct attention_pooling *pooling);

/* Reduces [batch, tokens, width] to [batch, width]. */
struct value *build_attention_pooling(const struct transformer *transformer, struct value *tokens,
                                      const struct attention_pooling *pooling);
