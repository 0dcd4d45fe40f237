/* torchvision's Swin and Swin V2, which take images of any size. */
#include "engine/import/families/swin/swin.h"
#include "engine/import/families/timm_config.h"
#include "engine/import/signature.h"

#include <math.h>

#define INDEX_BUFFER "attn.relative_position_index"

static const struct swin_names names = {
    .library = "torchvision",
    .patches = "features.0.0",
    .patch_norm = "features.0.2",
    .stages = "features.",
    .first_stage_number = 1,
    .stage_number_step = 2,
    .blocks = ".",
    .merging_number_offset = -1,
    .merging = "",
    .final_norm = "norm",
    .layer.norm_placement = PRE_NORM,
    .layer.attention = {"norm1", .joint_projection = "attn.qkv.", .output = "attn.proj"},
    .layer.mlp = {.norm = "norm2", .input = "mlp.0", .output = "mlp.3"},
    .bias_table = "attn.relative_position_bias_table",
    .logit_scale = "attn.logit_scale",
    .bias_mlp = "attn.cpb_mlp",
    .coordinates = "attn.relative_coords_table",
};

static bool is_index_of(const struct tensor *index, const int64_t *window)
{
    int64_t area = window[ROWS] * window[COLUMNS];
    bool fits = index->dtype == DTYPE_INT64 && shape_equal(&index->shape, &SHAPE(area * area));
    for (int64_t i = 0; fits && i < area * area; i++) {
        fits = dtype_read_integer(DTYPE_INT64, tensor_element(index, &i)) ==
               swin_distance_index(window, i / area, i % area);
    }
    return fits;
}

/* A layer saves the index of each pair's distance, which tells a window's height from its width. */
static void read_window(struct swin *swin, int stage)
{
    struct name name = swin_part_name(swin, stage, INDEX_BUFFER);
    const struct weight *index = weights_find(&swin->importer->weights, name.text);
    if (!index && !swin->is_version_2) {
        swin_take_square_window(swin, stage);
        return;
    }
    int64_t area = index ? llround(sqrt((double)shape_element_count(&index->tensor->shape))) : 0;
    int64_t *window = swin->stages[stage].window;
    for (window[ROWS] = 1; index && window[ROWS] <= MAX_WINDOW_SIDE; window[ROWS]++) {
        window[COLUMNS] = area / window[ROWS];
        if (window[COLUMNS] <= MAX_WINDOW_SIDE && is_index_of(index->tensor, window)) {
            return;
        }
    }
    REFUSE(swin->importer, ERROR_INVALID_CHECKPOINT,
           "%s is missing, or is not that of a window with sides of up to %d: save the model's "
           "whole state_dict()",
           name.text, MAX_WINDOW_SIDE);
}

/* Each published size was evaluated with a resize of its own. Any other gets the tiny one's. */
static struct published_recipe find_recipe(const struct swin *swin)
{
    enum {
        TINY,
        SMALL,
        BASE
    };
    static const int64_t resized_sides[2][3] = {{232, 246, 238}, {260, 260, 272}};
    bool is_deep = has_layer(swin->importer, "features.5.17");
    int size = !is_deep ? TINY : swin->patch_weight.dims[0] > 96 ? BASE : SMALL;
    return (struct published_recipe){resized_sides[swin->is_version_2][size],
                                     swin->is_version_2 ? 256 : 224, .is_bicubic = true};
}

static void build(struct importer *importer)
{
    struct json_field architecture = timm_architecture(importer);
    json_expect(architecture, starts_with(json_as_string(architecture, ""), "swin"),
                "a name such as \"swin_t\" for these weights");
    struct swin swin = swin_begin(importer, &names);
    swin.small_grid_rule = KEEPS_AXIS_OF_ONE_WINDOW;
    for (int stage = 0; stage < swin.stage_count; stage++) {
        read_window(&swin, stage);
    }
    if (!architecture.value) {
        add_note(importer,
                 "assumed torchvision's layer-norm eps, 1e-05, which weights do not record");
    }
    struct shape shape =
        SHAPE(FREE_DIMENSION, swin.patch_weight.dims[1], FREE_DIMENSION, FREE_DIMENSION);
    struct value *image = build_image_input_like(importer, "input", shape, swin_usual_shape(&swin));
    declare_scores_or_features(importer, swin_pool(&swin, swin_encode(&swin, image)), "head");
    pass_over(importer, STRINGS("features.*." INDEX_BUFFER), NULL);
    importer->definition->has_imagenet_statistics = true;
    importer->definition->published_recipe = find_recipe(&swin);
}

const struct family torchvision_swin_family = {
    .name = "Swin",
    .listed_as = "Swin",
    .build = build,
    .is_traced = true,
    .telling_names = {"features.0.2.weight", "features.1.0.attn.qkv.weight"},
    .children = STRINGS("features", "norm", "permute", "avgpool", "flatten"),
    .weightless_submodules =
        STRINGS("features.0.1", "*.stochastic_depth", "*mlp.[124]", "permute", "avgpool", "head"),
};
