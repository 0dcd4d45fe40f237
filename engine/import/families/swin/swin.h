/* Swin and Swin V2: stages of transformer layers that attend within windows, of which every second
 * layer's are shifted. The libraries agree on that, and differ in their names and in how they treat
 * a grid that is small or is no multiple of the window. */
#pragma once

#include "engine/import/families/swin/shifted_windows.h"
#include "engine/import/families/transformer/transformer.h"

enum {
    MAX_SWIN_STAGES = 8,
    MAX_WINDOW_SIDE = 48,
};

/* Names the weights, without the backbone's prefix. */
struct swin_names {
    const char *library;
    const char *patches;
    const char *patch_norm;
    const char *positions; /* absolute ones, which some variants have; or NULL */
    /* A layer is STAGES, the stage's number, BLOCKS and its own number. */
    const char *stages;
    int first_stage_number;
    int stage_number_step;
    const char *blocks;
    /* The merging of patches before a stage is STAGES, a number and MERGING. */
    int merging_number_offset; /* from the stage's number */
    const char *merging;
    const char *final_norm;

    struct transformer_layout layer; /* with its norms where the first version has them */
    /* These are parts of a layer. The first version has the table, and V2 the rest. */
    const char *bias_table;
    const char *logit_scale;
    const char *bias_mlp;
    const char *coordinates; /* if they are saved */
    const char *query_bias;  /* NULL if one bias serves the joint projection */
    const char *value_bias;
};

struct swin_stage {
    const char *layers; /* comes before each layer's number */
    int64_t head_count;
    /* The library's file sets these. */
    int64_t window[GRID_AXIS_COUNT];
    bool is_unshifted[GRID_AXIS_COUNT];
    int64_t pretrained_window; /* the side by which V2 scales distances; 0 for the window's own */
};

/* When an image's own size keeps the windows from shifting. */
enum small_grid_rule {
    SHIFTS_ANY_GRID,
    KEEPS_AXIS_OF_ONE_WINDOW,
    /* Neither axis shifts if either is one window long, and a shorter one is refused. */
    KEEPS_GRID_OF_ONE_WINDOW,
};

struct swin {
    struct importer *importer;
    const struct swin_names *names;
    bool is_version_2;
    struct shape patch_weight; /* [width, channels, patch height, patch width] */
    struct swin_stage stages[MAX_SWIN_STAGES];
    int stage_count;

    /* The library's file may change these. */
    struct activation activation;
    double epsilon; /* but for the norms of patches, which always have the usual one */
    bool has_qkv_bias;
    float
        stranger_bias; /* what the scores of two tokens gain if only a shift brings them together */
    enum small_grid_rule small_grid_rule;
    bool rolls_before_padding;
};

struct token_grid {
    struct value *tokens; /* [batch, rows * columns, width] */
    struct value *sizes[GRID_AXIS_COUNT];
};

/* Measures the weights, and starts from the usual settings. */
struct swin swin_begin(struct importer *importer, const struct swin_names *names);

/* The name of a part of a stage's first layer. */
struct name swin_part_name(const struct swin *swin, int stage, const char *part);

/* How many distances the first version's table of biases has in a stage. */
int64_t swin_count_distances(const struct swin *swin, int stage);

/* Sets the stage's window to the square that has that many. */
void swin_take_square_window(struct swin *swin, int stage);

/* The row of that table for two places in a window. */
int64_t swin_distance_index(const int64_t *window, int64_t query, int64_t key);

/* A batch of the one image that makes the last stage one window, as in every published model. */
struct shape swin_usual_shape(const struct swin *swin);

/* Builds everything up to and including the final norm, and names the architecture. */
struct token_grid swin_encode(const struct swin *swin, struct value *image);

/* The mean of the tokens. */
struct value *swin_pool(const struct swin *swin, struct token_grid grid);
