/* DETR: a transformer encodes the backbone's last map, and another decodes learned queries. */
#include "engine/graph/emit/resample.h"
#include "engine/import/families/detection/detr_masks.h"
#include "engine/import/signature.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define WAVELENGTH_RANGE 10000.0
#define LENGTH_EPSILON 1e-6

/* Sines and cosines, in turn, of how far along one axis of the unmasked part each place is.
 * `is_seen` is INT64 [batch, height, width, 1]. */
static struct value *build_waves(struct builder *ir, struct value *is_seen, int axis, int64_t count)
{
    struct value *place =
        BUILD(ir, OP_SCAN, ((union op_args){.reduce = {REDUCTION_SUM, axis, axis}}), is_seen);
    struct value *length = emit_reduce(ir, REDUCTION_SUM, is_seen, 1U << axis);
    struct value *turns =
        emit_divide(ir, place, emit_add(ir, length, emit_float(ir, LENGTH_EPSILON)));
    struct value *rates = build_constant(ir, DTYPE_FP32, SHAPE(count));
    for (int64_t i = 0; rates && i < count; i++) {
        ((float *)tensor_data(&rates->constant))[i] =
            (float)(2 * M_PI / pow(WAVELENGTH_RANGE, (double)(i - i % 2) / (double)count));
    }
    struct value *is_cosine =
        emit_modulo(ir, emit_range(ir, emit_integer(ir, count)), emit_integer(ir, 2));
    struct value *angles = emit_multiply(ir, turns, rates);
    return emit_where(ir, is_cosine, emit_unary(ir, FUNCTION_COS, angles),
                      emit_unary(ir, FUNCTION_SIN, angles));
}

/* One row of a learned table for each place along an axis, spread over [1, height, width, ...]. */
static struct value *look_up_places(struct importer *importer, struct value *is_seen, int axis)
{
    struct builder *ir = &importer->builder;
    struct name name = name_of("%sposition_embedding.%s_embeddings.weight", importer->backbone,
                               axis == 1 ? "row" : "column");
    if (!has_weight(importer, name.text)) { /* version 4 kept them in the backbone */
        name = name_of("%sbackbone.%s", importer->backbone, name.text + strlen(importer->backbone));
    }
    struct value *table = take_weight(importer, name.text, 2);
    struct value *count = emit_size(ir, is_seen, axis);
    emit_require(ir, emit_binary(ir, FUNCTION_LESS_OR_EQUAL, count, emit_size(ir, table, 0)),
                 "the backbone's map is no larger than the table of learned positions");
    struct value *rows = emit_slice(ir, table, 0, NULL, count);
    return emit_expand(ir, axis == 1 ? emit_unsqueeze(ir, rows, 1) : rows,
                       SIZES(emit_integer(ir, 1), emit_size(ir, is_seen, 1),
                             emit_size(ir, is_seen, 2), emit_integer(ir, -1)));
}

/* [batch or 1, tokens, width] */
static struct value *build_positions(struct importer *importer, struct value *is_seen,
                                     int64_t width)
{
    struct builder *ir = &importer->builder;
    bool are_learned = json_as_choice(config_option(importer, "position_embedding_type"),
                                      STRINGS("sine", "learned"), ERROR_UNSUPPORTED_OPERATION, 0);
    build_name_layer(ir, "%sposition_embedding", importer->backbone);
    is_seen = emit_unsqueeze(ir, emit_cast(ir, is_seen, DTYPE_INT64), -1);
    struct value *halves[2];
    for (int i = 0; i < 2; i++) {
        halves[i] = are_learned ? look_up_places(importer, is_seen, 2 - i)
                                : build_waves(ir, is_seen, 1 + i, width / 2);
    }
    return emit_flatten(ir, emit_concat(ir, halves, 2, -1), 1, 2);
}

static struct encoded_image encode(const struct transformer *encoder, struct value *map,
                                   struct value *mask)
{
    struct builder *ir = &encoder->importer->builder;
    build_name_layer(ir, "pixel_mask");
    mask = emit_resize(ir, mask, SIZES(emit_size(ir, map, 2), emit_size(ir, map, 3)),
                       RESAMPLE_NEAREST);
    mask = emit_cast(ir, mask, DTYPE_BOOL);
    struct value *one = emit_integer(ir, 1);
    struct encoded_image memory = {
        .is_seen =
            emit_reshape(ir, mask, SIZES(emit_size(ir, mask, 0), one, one, emit_integer(ir, -1)))};
    struct value *positions = build_positions(encoder->importer, mask, encoder->width);
    struct value *x = map_to_tokens(ir, map);
    for (int layer = 0; layer < encoder->depth; layer++) {
        x = stack_attend(encoder, x, layer, "self_attn", positions, memory);
        x = stack_add_mlp(encoder, x, layer);
    }
    memory.tokens = x;
    memory.keys = emit_add(ir, x, positions);
    return memory;
}

static struct value *decode(const struct transformer *decoder, struct encoded_image memory)
{
    struct importer *importer = decoder->importer;
    struct builder *ir = &importer->builder;
    struct value *positions =
        take_weight(importer, in_backbone(importer, "query_position_embeddings.weight").text, 2);
    struct value *x = emit_expand(ir, emit_float(ir, 0),
                                  SIZES(emit_size(ir, memory.is_seen, 0),
                                        emit_size(ir, positions, 0), emit_size(ir, positions, 1)));
    /* With that loss, the library hands each layer's normalised result on to the next. */
    bool normalises_each_layer = json_as_flag(config_option(importer, "auxiliary_loss"), false);
    for (int layer = 0; layer < decoder->depth; layer++) {
        x = stack_attend(decoder, x, layer, "self_attn", positions, (struct encoded_image){0});
        x = stack_attend(decoder, x, layer, "encoder_attn", positions, memory);
        x = stack_add_mlp(decoder, x, layer);
        x = normalises_each_layer ? transformer_build_norm(decoder, x, "decoder.layernorm") : x;
    }
    return transformer_build_norm(decoder, x, "decoder.layernorm");
}

/* `prefix` comes before the names of the heads' weights. */
static void build_detection_heads(struct importer *importer, struct value *queries,
                                  const char *prefix)
{
    declare_output(
        importer, "logits",
        build_linear_layer(importer, queries, name_of("%sclass_labels_classifier", prefix).text));
    struct value *boxes =
        build_prediction_mlp(importer, queries, name_of("%sbbox_predictor", prefix).text);
    declare_output(importer, "pred_boxes", emit_sigmoid(&importer->builder, boxes));
}

static void build(struct importer *importer)
{
    bool has_masks = has_layer(importer, "mask_head");
    struct model_class chosen = choose_model_class(importer);
    struct backbone backbone = backbone_read(importer, TIMM_RESNET_50);
    struct value *image =
        build_image_input(importer, "pixel_values", backbone_count_channels(&backbone),
                          FREE_DIMENSION, FREE_DIMENSION);
    struct value *mask = build_pixel_mask_input(importer, "pixel_mask");
    struct backbone_maps maps = backbone_build(&backbone, image);
    struct feature_map projected =
        build_unit(importer, maps.maps[maps.count - 1], importer->backbone,
                   (struct unit){.names.convolution = "input_projection"});
    check_config_size(importer, "d_model", projected.channels);

    struct transformer encoder =
        stack_begin(importer, "encoder.layers.", projected.channels,
                    (struct stack_keys){"encoder_layers", "encoder_attention_heads",
                                        "activation_function", RELU});
    struct transformer decoder =
        stack_begin(importer, "decoder.layers.", projected.channels,
                    (struct stack_keys){"decoder_layers", "decoder_attention_heads",
                                        "activation_function", RELU});
    struct encoded_image memory = encode(&encoder, projected.value, mask);
    struct value *queries = decode(&decoder, memory);
    if (has_masks || has_layer(importer, "bbox_predictor") ||
        (chosen.ending && !model_class_ends_with(chosen, "Model"))) {
        build_detection_heads(importer, queries, has_masks ? "detr." : "");
    }
    if (has_masks || model_class_ends_with(chosen, "ForSegmentation")) {
        struct mask_sources sources = {&maps, projected, memory, queries, &encoder};
        declare_output(importer, "pred_masks", build_detr_masks(importer, &sources));
    }
    declare_output(importer, "last_hidden_state", queries);
    declare_output(importer, "encoder_last_hidden_state", memory.tokens);
    if (!has_failed(importer)) {
        importer->definition->architecture =
            keep_text(importer, "DETR on ResNet-%d, with %" PRId64 " queries", maps.layer_count,
                      value_sample_shape(&importer->builder, queries).dims[1]);
    }
}

const struct family detr_family = {
    .name = "DETR",
    .listed_as = "DETR",
    .build = build,
    .is_traced = true,
    .telling_names = {"query_position_embeddings.weight", "input_projection.weight"},
    .backbone = "detr.model.", /* the longer one must be tried first */
    .other_backbone = "model.",
    .inner_model = "backbone.",
    .renames = STRINGS("backbone.conv_encoder.", "backbone.", ".out_proj", ".o_proj", "_linear.",
                       "_proj.", ".mlp.fc", ".fc"),
    .weightless_submodules = STRINGS(DETECTOR_SUBMODULES),
    .types =
        (const struct model_type[]){{"detr", "Detr", "DETR", .processor = "DetrImageProcessor"},
                                    {0}},
    .class_endings = STRINGS("Model", "ForObjectDetection", "ForSegmentation"),
    .config_keys = STRINGS(DETECTOR_CONFIG_KEYS, "position_embedding_type", "dilation",
                           "*_layerdrop", "init_*std", "scale_embedding"),
    .needs_config = true,
};
