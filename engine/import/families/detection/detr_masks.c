#include "engine/import/families/detection/detr_masks.h"

#include "engine/graph/emit/moments.h"
#include "engine/graph/emit/resample.h"

#include <math.h>
#include <sys/param.h>

enum {
    FIRST_BLOCK_COUNT = 2,
    UPSCALING_COUNT = 3,
    MOST_GROUPS = 8,
};

#define GROUP_NORM_EPSILON 1e-5
/* A softmax gives this score no weight, and 16-bit floats hold it. */
#define HIDDEN_SCORE (-60000.0)

/* save_pretrained() writes version 4's names, and state_dict() version 5's. */
static const struct mask_names {
    const char *query;
    const char *key;
    struct unit_names blocks[FIRST_BLOCK_COUNT + UPSCALING_COUNT];
    const char *adapters[UPSCALING_COUNT];
    const char *output;
} names_4 = {"bbox_attention.q_linear",
             "bbox_attention.k_linear",
             {{"lay1", "gn1"}, {"lay2", "gn2"}, {"lay3", "gn3"}, {"lay4", "gn4"}, {"lay5", "gn5"}},
             {"adapter1", "adapter2", "adapter3"},
             "out_lay"};

static const struct mask_names names_5 = {
    "bbox_attention.q_proj",
    "bbox_attention.k_proj",
    {{"conv1.conv", "conv1.norm"},
     {"conv2.conv", "conv2.norm"},
     {"fpn_stages.0.refine.conv", "fpn_stages.0.refine.norm"},
     {"fpn_stages.1.refine.conv", "fpn_stages.1.refine.norm"},
     {"fpn_stages.2.refine.conv", "fpn_stages.2.refine.norm"}},
    {"fpn_stages.0.fpn_adapter", "fpn_stages.1.fpn_adapter", "fpn_stages.2.fpn_adapter"},
    "output_conv"};

static struct feature_map convolve(struct importer *importer, struct feature_map x,
                                   const char *name)
{
    return build_unit(importer, x, "mask_head.", (struct unit){.names.convolution = name});
}

static struct feature_map refine(struct importer *importer, struct feature_map x,
                                 struct unit_names names, struct activation activation)
{
    struct builder *ir = &importer->builder;
    x = convolve(importer, x, names.convolution);
    build_name_layer(ir, "mask_head.%s", names.norm);
    x.value = emit_standardise(ir, x.value, axes_between(2, 4),
                               emit_integer(ir, MIN(x.channels, MOST_GROUPS)), GROUP_NORM_EPSILON);
    struct value *weight =
        take_weight(importer, name_of("mask_head.%s.weight", names.norm).text, 1);
    struct value *bias = take_weight(importer, name_of("mask_head.%s.bias", names.norm).text, 1);
    x.value = emit_activation(ir, emit_scale_channels(ir, x.value, weight, bias), activation);
    return x;
}

/* Where each query looks: [batch, queries, heads, tokens], from one softmax over the last two. */
static struct value *build_attention_maps(struct importer *importer, const struct mask_names *names,
                                          const struct mask_sources *sources)
{
    struct builder *ir = &importer->builder;
    struct sizes heads =
        SIZES(emit_integer(ir, sources->encoder->head_count), emit_integer(ir, -1));
    struct value *queries = build_linear_layer(importer, sources->queries, names->query);
    queries = emit_multiply(
        ir, queries, emit_float(ir, 1 / sqrt((double)transformer_head_width(sources->encoder))));
    queries = emit_transpose(ir, emit_unflatten(ir, queries, -1, heads), 1, 2);
    struct value *keys = build_linear_layer(importer, sources->memory.tokens, names->key);
    keys = emit_move_axis(ir, emit_unflatten(ir, keys, -1, heads), 1, -1);
    struct value *scores = emit_transpose(ir, emit_matmul(ir, queries, keys), 1, 2);
    scores = emit_where(ir, sources->memory.is_seen, scores, emit_float(ir, HIDDEN_SCORE));
    struct value *weights =
        BUILD(ir, OP_SOFTMAX, (union op_args){.softmax.axis = -1}, emit_flatten(ir, scores, 2, 3));
    return emit_unflatten(ir, weights, 2, heads);
}

/* Each query's maps follow the image's own, as [batch * queries, channels, height, width]. */
static struct feature_map join_maps(struct builder *ir, const struct mask_sources *sources,
                                    struct value *attention_maps, struct value *query_count)
{
    struct value *image = sources->projected.value;
    struct value *same = emit_integer(ir, -1);
    struct value *parts[] = {
        emit_expand(ir, emit_unsqueeze(ir, image, 1), SIZES(same, query_count, same, same, same)),
        emit_unflatten(ir, attention_maps, 3,
                       SIZES(emit_size(ir, image, 2), emit_size(ir, image, 3)))};
    return (struct feature_map){emit_flatten(ir, emit_concat(ir, parts, 2, 2), 0, 1),
                                sources->projected.channels + sources->encoder->head_count};
}

struct value *build_detr_masks(struct importer *importer, const struct mask_sources *sources)
{
    struct builder *ir = &importer->builder;
    const struct mask_names *names = has_layer(importer, names_4.query) ? &names_4 : &names_5;
    if (sources->backbone->count < UPSCALING_COUNT) {
        REFUSE(importer, ERROR_INVALID_CHECKPOINT,
               "the mask head reads the backbone's first %d maps, but config.json picks %d",
               UPSCALING_COUNT, sources->backbone->count);
        return NULL;
    }
    struct activation activation = sources->encoder->activation;
    struct value *query_count = emit_integer(ir, value_sample_shape(ir, sources->queries).dims[1]);
    struct sizes by_query = SIZES(emit_size(ir, sources->queries, 0), query_count);
    struct feature_map x =
        join_maps(ir, sources, build_attention_maps(importer, names, sources), query_count);
    for (int i = 0; i < FIRST_BLOCK_COUNT; i++) {
        x = refine(importer, x, names->blocks[i], activation);
    }
    for (int i = 0; i < UPSCALING_COUNT; i++) {
        /* The library repeats this map for each query first, which gives the same sums. */
        struct value *detail =
            convolve(importer, sources->backbone->maps[UPSCALING_COUNT - 1 - i], names->adapters[i])
                .value;
        x.value =
            emit_resize(ir, x.value, SIZES(emit_size(ir, detail, 2), emit_size(ir, detail, 3)),
                        RESAMPLE_NEAREST);
        x.value =
            emit_add(ir, emit_unflatten(ir, x.value, 0, by_query), emit_unsqueeze(ir, detail, 1));
        x.value = emit_flatten(ir, x.value, 0, 1);
        x = refine(importer, x, names->blocks[FIRST_BLOCK_COUNT + i], activation);
    }
    struct value *masks = emit_flatten(ir, convolve(importer, x, names->output).value, 0, 1);
    return emit_unflatten(ir, masks, 0, by_query);
}
