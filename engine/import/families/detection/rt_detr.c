/* RT-DETR and its version 2. The encoder's best tokens become the queries, each with a box that the
 * decoder's layers refine. */
#include "engine/import/families/detection/deformable_attention.h"
#include "engine/import/families/detection/hybrid_encoder.h"
#include "engine/import/signature.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    DEFAULT_QUERY_COUNT = 300,
    MAX_QUERY_COUNT = 10000,
    /* Every published backbone shrinks an image by this, or by a divisor of it. */
    SAMPLE_SIDE_STEP = 64,
};

#define SMALLEST_ANCHOR 0.05
#define ANCHOR_MARGIN 0.01
#define LOGIT_EPSILON 1e-5
/* Its sigmoid is exactly 1, as that of the library's largest float is, and 16 bits hold it. */
#define CERTAIN_LOGIT 10000.0

struct rt_detr {
    struct importer *importer;
    bool is_version_2;
    bool has_heads;
    int64_t query_count;
    struct transformer decoder;
    struct levels levels;
};

struct queries {
    struct value *tokens;
    struct value *logits;
    struct value *boxes;
};

static struct value *build_input_image(const struct rt_detr *model, int64_t channels)
{
    struct importer *importer = model->importer;
    /* Anchors that were made for one size fit no other. */
    struct json_field size = json_typed(config_option(importer, "anchor_image_size"), JSON_ARRAY);
    struct shape shape =
        SHAPE(FREE_DIMENSION, channels,
              json_as_integer_in(json_item(size, 0), 1, INT32_MAX, FREE_DIMENSION),
              json_as_integer_in(json_item(size, 1), 1, INT32_MAX, FREE_DIMENSION));
    /* The sample must have a token for each query. */
    int64_t side = SAMPLE_SIDE_STEP * (int64_t)ceil(sqrt((double)model->query_count) / 2);
    struct value *image =
        build_image_input_like(importer, "pixel_values", shape, SHAPE(1, channels, side, side));
    build_pixel_mask_input(importer, "pixel_mask"); /* the library takes one, and never reads it */
    return image;
}

/* Levels past the backbone's are made from its last map, at half the size. */
static void project_levels(struct rt_detr *model, const struct backbone_maps *maps)
{
    struct importer *importer = model->importer;
    struct builder *ir = &importer->builder;
    struct levels *levels = &model->levels;
    struct name layers = in_backbone(importer, "decoder_input_proj.");
    int count = count_layers(importer, layers.text);
    if (count < maps->count || count > MAX_LEVELS) {
        REFUSE(importer, ERROR_INVALID_CHECKPOINT,
               "the decoder reads %d maps, and config.json picks %d of the backbone's", count,
               maps->count);
        return;
    }
    check_config_size(importer, "num_feature_levels", count);
    struct value *parts[MAX_LEVELS];
    for (int level = 0; level < count; level++) {
        bool is_extra = level >= maps->count;
        struct unit unit = {{"0", "1"},
                            .stride = is_extra ? 2 : 1,
                            .epsilon = rt_detr_batch_norm_epsilon(importer)};
        struct value *map = build_unit(importer, maps->maps[is_extra ? maps->count - 1 : level],
                                       name_of("%s%d.", layers.text, level).text, unit)
                                .value;
        levels->heights[level] = emit_size(ir, map, 2);
        levels->widths[level] = emit_size(ir, map, 3);
        parts[level] = map_to_tokens(ir, map);
    }
    levels->count = count;
    levels->tokens = emit_concat(ir, parts, (size_t)count, 1);
}

static struct value *emit_logit(struct builder *ir, struct value *x)
{
    struct value *least = emit_float(ir, LOGIT_EPSILON);
    struct value *rest = emit_subtract(ir, emit_float(ir, 1), x);
    return emit_unary(
        ir, FUNCTION_LOG,
        emit_divide(ir, emit_clamp(ir, x, least, NULL), emit_clamp(ir, rest, least, NULL)));
}

/* A box around each token, as [1, tokens, 4] logits. One that is too near an edge is not valid. */
struct anchors {
    struct value *logits;
    struct value *is_valid; /* [1, tokens, 1] */
};

static struct anchors build_level_anchors(struct builder *ir, const struct levels *levels,
                                          int level)
{
    struct sizes grid = SIZES(levels->heights[level], levels->widths[level], emit_integer(ir, 1));
    struct value *parts[4];
    struct value *is_valid = emit_scalar(ir, DTYPE_BOOL, true);
    for (int i = 0; i < 4; i++) {
        struct value *fraction = emit_float(ir, ldexp(SMALLEST_ANCHOR, level));
        if (i < 2) {
            struct value *size = grid.dims[1 - i];
            fraction =
                emit_divide(ir, emit_add(ir, emit_range(ir, size), emit_float(ir, 0.5)), size);
            fraction = emit_along_axis(ir, fraction, 1 - i, grid.rank);
        }
        struct value *is_inside = emit_binary(
            ir, FUNCTION_AND,
            emit_binary(ir, FUNCTION_LESS, emit_float(ir, ANCHOR_MARGIN), fraction),
            emit_binary(ir, FUNCTION_LESS, fraction, emit_float(ir, 1 - ANCHOR_MARGIN)));
        is_valid = emit_binary(ir, FUNCTION_AND, is_valid, is_inside);
        parts[i] = emit_expand(ir, emit_logit(ir, fraction), grid);
    }
    struct value *logits =
        emit_where(ir, is_valid, emit_concat(ir, parts, 4, -1), emit_float(ir, CERTAIN_LOGIT));
    return (struct anchors){emit_unsqueeze(ir, emit_flatten(ir, logits, 0, 1), 0),
                            emit_along_axis(ir, is_valid, 1, 3)};
}

static struct anchors build_anchors(struct builder *ir, const struct levels *levels)
{
    struct value *logits[MAX_LEVELS] = {NULL};
    struct value *is_valid[MAX_LEVELS] = {NULL};
    build_name_layer(ir, "the anchors");
    for (int level = 0; level < levels->count; level++) {
        struct anchors anchors = build_level_anchors(ir, levels, level);
        logits[level] = anchors.logits;
        is_valid[level] = anchors.is_valid;
    }
    return (struct anchors){emit_concat(ir, logits, (size_t)levels->count, 1),
                            emit_concat(ir, is_valid, (size_t)levels->count, 1)};
}

static struct queries choose_queries(const struct rt_detr *model)
{
    struct importer *importer = model->importer;
    struct builder *ir = &importer->builder;
    struct anchors anchors = build_anchors(ir, &model->levels);
    struct value *x = emit_multiply(ir, model->levels.tokens, anchors.is_valid);
    x = build_linear_layer(importer, x, in_backbone(importer, "enc_output.0").text);
    x = transformer_build_norm(&model->decoder, x, "enc_output.1");
    struct value *logits =
        build_linear_layer(importer, x, in_backbone(importer, "enc_score_head").text);

    build_name_layer(ir, "the choice of %" PRId64 " queries", model->query_count);
    struct value *scores = emit_reduce_windows(ir, REDUCTION_MAX, logits, 1);
    struct value *best = BUILD(ir, OP_SORT, (union op_args){.is_descending = true}, scores,
                               emit_integer(ir, model->query_count));
    best = emit_unsqueeze(ir, best, -1);
    struct queries queries = {emit_take(ir, x, 1, best), .logits = emit_take(ir, logits, 1, best)};
    /* The library finds a box for every token first, which gives these the same ones. */
    struct value *change =
        build_prediction_mlp(importer, queries.tokens, in_backbone(importer, "enc_bbox_head").text);
    queries.boxes = emit_sigmoid(ir, emit_add(ir, change, emit_take(ir, anchors.logits, 1, best)));
    return queries;
}

/* A layer's head is saved in the decoder or at the top. Tied heads are saved as the first. */
static struct name find_head(const struct rt_detr *model, const char *kind, int layer)
{
    struct importer *importer = model->importer;
    struct name inner = name_of("%sdecoder.%s.%d", importer->backbone, kind, layer);
    struct name outer = name_of("%s.%d", kind, layer);
    if (has_layer(importer, inner.text) || has_layer(importer, outer.text)) {
        return has_layer(importer, inner.text) ? inner : outer;
    }
    bool may_be_tied =
        model->is_version_2 || !json_as_flag(config_option(importer, "with_box_refine"), true);
    return may_be_tied && layer > 0 ? find_head(model, kind, 0) : inner;
}

static struct queries decode(const struct rt_detr *model, struct queries queries)
{
    struct importer *importer = model->importer;
    struct builder *ir = &importer->builder;
    const struct transformer *decoder = &model->decoder;
    struct deformable_attention attention = {.levels = &model->levels, .offset_scale = 0.5};
    if (model->is_version_2) {
        check_config_size(importer, "decoder_n_levels", model->levels.count);
        attention.offset_scale = json_as_number(config_option(importer, "decoder_offset_scale"), 0,
                                                attention.offset_scale);
        attention.reads_nearest_pixel =
            json_as_choice(config_option(importer, "decoder_method"),
                           STRINGS("default", "discrete"), ERROR_UNSUPPORTED_OPERATION, 0);
    }
    struct value *x = queries.tokens;
    for (int layer = 0; layer < decoder->depth; layer++) {
        attention.boxes = queries.boxes;
        attention.positions = build_prediction_mlp(
            importer, queries.boxes, in_backbone(importer, "decoder.query_pos_head").text);
        x = stack_attend(decoder, x, layer, "self_attn", attention.positions,
                         (struct encoded_image){0});
        x = stack_attend_deformably(decoder, x, layer, &attention);
        x = stack_add_mlp(decoder, x, layer);
        if (model->has_heads) {
            struct value *change =
                build_prediction_mlp(importer, x, find_head(model, "bbox_embed", layer).text);
            queries.boxes = emit_sigmoid(ir, emit_add(ir, change, emit_logit(ir, queries.boxes)));
        }
    }
    queries.tokens = x;
    return queries;
}

static void declare_outputs(const struct rt_detr *model, struct queries chosen,
                            struct queries decoded)
{
    struct importer *importer = model->importer;
    if (!model->has_heads) {
        declare_output(importer, "last_hidden_state", decoded.tokens);
        declare_output(importer, "enc_topk_logits", chosen.logits);
        declare_output(importer, "enc_topk_bboxes", chosen.boxes);
        return;
    }
    struct name classifier = find_head(model, "class_embed", model->decoder.depth - 1);
    declare_output(importer, "logits",
                   build_linear_layer(importer, decoded.tokens, classifier.text));
    declare_output(importer, "pred_boxes", decoded.boxes);
    declare_output(importer, "last_hidden_state", decoded.tokens);
    /* These are the earlier layers' classifiers, which serve the loss, and second names of heads.
     */
    pass_over(importer, STRINGS("*class_embed.[0-9]*", "bbox_embed.[0-9]*"), NULL);
}

static void build(struct importer *importer)
{
    struct model_class chosen = choose_model_class(importer);
    struct rt_detr model = {
        .importer = importer,
        .is_version_2 = strcmp(chosen.type->name, "rt_detr_v2") == 0,
        .query_count = json_as_integer_in(config_option(importer, "num_queries"), 1,
                                          MAX_QUERY_COUNT, DEFAULT_QUERY_COUNT),
    };
    model.has_heads = model_class_ends_with(chosen, "ForObjectDetection") ||
                      has_layer(importer, find_head(&model, "bbox_embed", 0).text);
    struct json_field learns_queries = config_option(importer, "learn_initial_query");
    if (json_as_flag(learns_queries, false)) {
        JSON_REFUSE(learns_queries, ERROR_UNSUPPORTED_OPERATION,
                    "the library cannot run that model either");
    }
    struct backbone backbone = backbone_read(importer, RT_DETR_RESNET);
    struct backbone_maps maps =
        backbone_build(&backbone, build_input_image(&model, backbone_count_channels(&backbone)));
    build_hybrid_encoder(importer, &maps);
    project_levels(&model, &maps);

    int64_t width =
        weight_shape(importer, in_backbone(importer, "enc_output.0.weight").text, 2).dims[0];
    model.decoder = stack_begin(importer, "decoder.layers.", width,
                                (struct stack_keys){"decoder_layers", "decoder_attention_heads",
                                                    "decoder_activation_function", RELU});
    model.decoder.epsilon = rt_detr_layer_norm_epsilon(importer);
    struct queries queries = choose_queries(&model);
    declare_outputs(&model, queries, decode(&model, queries));
    pass_over(importer, STRINGS("*denoising_class_embed.weight"), NULL);
    if (!has_failed(importer)) {
        importer->definition->architecture =
            keep_text(importer, "%s on ResNet-%d, with %" PRId64 " queries", chosen.type->title,
                      maps.layer_count, model.query_count);
    }
}

const struct family rt_detr_family = {
    .name = "RT-DETR",
    .listed_as = "RT-DETR",
    .build = build,
    .is_traced = true,
    .needs_config = true,
    .telling_names = {"enc_score_head.weight", "encoder_input_proj.0.0.weight"},
    .backbone = "model.",
    .inner_model = "backbone.",
    .renames =
        STRINGS("encoder.encoder.", "encoder.aifi.", ".out_proj", ".o_proj", ".mlp.fc", ".fc"),
    .weightless_submodules = STRINGS(DETECTOR_SUBMODULES, "*.conv3", "*.encoder_attn.attn",
                                     "encoder.aifi*", "encoder.encoder*"),
    .types =
        (const struct model_type[]){
            {"rt_detr", "RTDetr", "RT-DETR", .processor = "RTDetrImageProcessor"},
            {"rt_detr_v2", "RTDetrV2", "RT-DETRv2", .processor = "RTDetrImageProcessor"},
            {0}},
    .class_endings = STRINGS("Model", "ForObjectDetection"),
    .config_keys =
        STRINGS(DETECTOR_CONFIG_KEYS, "batch_norm_eps", "encode_proj_layers", "eval_size",
                "positional_encoding_temperature", "normalize_before", "num_feature_levels",
                "decoder_n_points", "decoder_n_levels", "decoder_offset_scale", "decoder_method",
                "learn_initial_query", "anchor_image_size", "with_box_refine", "encoder_hidden_dim",
                "*coder_in_channels", "feat_strides", "hidden_expansion", "disable_custom_kernels",
                "freeze_backbone_batch_norms", "initializer_*", "num_denoising", "*_noise_*",
                "matcher_*", "*focal_loss*", "weight_loss_*"),
};
