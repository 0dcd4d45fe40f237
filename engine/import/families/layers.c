#include "engine/import/families/layers.h"

#include "engine/import/own_heads/own_head.h"
#include "engine/import/signature.h"

struct name in_backbone(const struct importer *importer, const char *name)
{
    return name_of("%s%s", importer->backbone, name);
}

struct name backbone_weight(const struct importer *importer, const char *layer)
{
    return name_of("%s%s.weight", importer->backbone, layer);
}

struct value *build_linear_layer_with(struct importer *importer, struct value *x, const char *layer,
                                      bool has_bias)
{
    struct value *weight = take_weight(importer, name_of("%s.weight", layer).text, 2);
    struct value *bias = has_bias ? take_weight(importer, name_of("%s.bias", layer).text, 1) : NULL;
    build_name_layer(&importer->builder, "%s", layer);
    return emit_linear(&importer->builder, x, weight, bias);
}

struct value *build_linear_layer(struct importer *importer, struct value *x, const char *layer)
{
    return build_linear_layer_with(importer, x, layer, true);
}

void declare_scores_or_features(struct importer *importer, struct value *features,
                                const char *layer)
{
    if (is_own_head(importer, layer)) {
        declare_class_scores(importer, "output", build_own_head(importer, features, layer));
        return;
    }
    if (!has_layer(importer, layer)) {
        if (!importer->own_head->is_beside_backbone) {
            add_note(importer, "there is no %s layer, so the output is the features", layer);
        }
        declare_output(importer, "output", features);
        return;
    }
    bool has_bias = has_weight(importer, name_of("%s.bias", layer).text);
    if (!has_bias) {
        add_note(importer, "assumed that %s was built with bias=False, as it has no bias", layer);
    }
    declare_class_scores(importer, "output",
                         build_linear_layer_with(importer, features, layer, has_bias));
}

struct value *build_layer_norm_layer(struct importer *importer, struct value *x, const char *layer,
                                     double epsilon)
{
    /* Checkpoints converted from TensorFlow keep its names. */
    bool is_old = has_weight(importer, name_of("%s.gamma", layer).text);
    struct value *weight =
        take_weight(importer, name_of("%s.%s", layer, is_old ? "gamma" : "weight").text, 1);
    struct value *bias =
        take_weight(importer, name_of("%s.%s", layer, is_old ? "beta" : "bias").text, 1);
    build_name_layer(&importer->builder, "%s", layer);
    return BUILD(&importer->builder, OP_LAYER_NORM, (union op_args){.epsilon = epsilon}, x, weight,
                 bias);
}

struct window square_window(int64_t height, int64_t width, int64_t stride, int64_t padding)
{
    return (struct window){
        .rank = 2,
        .size = {height, width},
        .stride = {stride, stride},
        .dilation = {1, 1},
        .pad_before = {padding, padding},
        .pad_after = {padding, padding},
    };
}

struct value *build_patch_layer(struct importer *importer, struct value *image, const char *layer,
                                bool has_bias)
{
    struct name name = name_of("%s.weight", layer);
    struct shape shape = weight_shape(importer, name.text, 4);
    struct window window = square_window(shape.dims[2], shape.dims[3], shape.dims[2], 0);
    window.stride[1] = shape.dims[3];
    struct value *weight = take_weight(importer, name.text, 4);
    struct value *bias = has_bias ? take_weight(importer, name_of("%s.bias", layer).text, 1) : NULL;
    build_name_layer(&importer->builder, "%s", layer);
    return emit_convolution(&importer->builder, image, weight, bias, window, 1);
}

struct value *map_to_tokens(struct builder *builder, struct value *map)
{
    union op_args channels_last = {.permute = {.rank = 4, .axes = {0, 2, 3, 1}}};
    return emit_flatten(builder, BUILD(builder, OP_PERMUTE, channels_last, map), 1, 2);
}

int count_layers(const struct importer *importer, const char *prefix)
{
    int count = 0;
    while (has_layer(importer, name_of("%s%d", prefix, count).text)) {
        count++;
    }
    return count;
}
