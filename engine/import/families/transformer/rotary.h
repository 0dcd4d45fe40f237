/* Rotary position embeddings (RoPE) of packed tokens. Element i of a head's first half and element
 * i of its second are a point, which turns by the token's position times frequency i. */
#pragma once

#include "engine/import/settings/config_reader.h"

enum {
    MAX_UNLEARNED_POSITIONS = 1 << 20 /* of a model that has no table of positions */
};

/* What each half of a head is multiplied by, as [rows, 1, 2, half a head]. */
struct rotation {
    struct value *of_first_half;
    struct value *of_second_half;
    int64_t head_width;
};

/* Where config.json describes one rotation. */
struct rope_source {
    struct json_field parameters; /* rope_parameters, or its entry for one type of layer */
    struct json_field scaling;    /* the older rope_scaling, whose keys outrank those */
    double theta;                 /* if neither has a rope_theta */
    bool is_dynamic;              /* whatever its type says */
    bool takes_ntk;               /* GTE's own type of scaling */
};

/* The source of a model with one rotation. `theta` is its class's default. */
struct rope_source usual_rope_source(struct importer *importer, double theta);

/* `positions` is INT64 [rows]. Frequencies that depend on the length hold up to some length, to
 * which this lowers the model's count of positions. */
struct rotation build_rotation(struct importer *importer, struct rope_source source,
                               int64_t head_width, struct value *positions);

/* Turns [rows, heads, width] into [rows, heads, 2, width / 2]. */
struct value *rotate_heads(struct builder *builder, struct value *x,
                           const struct rotation *rotation);
