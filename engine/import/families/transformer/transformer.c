#include "engine/import/families/transformer/transformer.h"

#include <inttypes.h>

struct name transformer_part_name(const struct transformer *transformer, int layer,
                                  const char *part)
{
    return name_of("%s%s%d.%s", transformer->importer->backbone, transformer->layout.layers, layer,
                   part);
}

struct value *transformer_look_up(const struct transformer *transformer, const char *table,
                                  int input)
{
    struct importer *importer = transformer->importer;
    return emit_lookup(&importer->builder,
                       take_weight(importer, backbone_weight(importer, table).text, 2),
                       transformer->packed[input]);
}

struct value *transformer_build_named_norm(const struct transformer *transformer, struct value *x,
                                           const char *name)
{
    struct importer *importer = transformer->importer;
    struct builder *builder = &importer->builder;
    enum norm_kind kind = transformer->layout.norm_kind;
    if (kind == NORM_KIND_LAYER && transformer->has_bias[BIAS_NORM]) {
        return build_layer_norm_layer(importer, x, name, transformer->epsilon);
    }
    struct value *weight = take_weight(importer, name_of("%s.weight", name).text, 1);
    union op_args args = {.epsilon = transformer->epsilon};
    build_name_layer(builder, "%s", name);
    if (kind == NORM_KIND_LAYER) {
        return BUILD(builder, OP_LAYER_NORM, args, x, weight,
                     build_filled(builder, value_sample_shape(builder, weight), 0));
    }
    if (kind == NORM_KIND_RMS_PLUS_ONE) {
        weight = emit_add(builder, weight, emit_float(builder, 1));
    }
    return BUILD(builder, OP_RMS_NORM, args, x, weight);
}

struct value *transformer_build_norm(const struct transformer *transformer, struct value *x,
                                     const char *name)
{
    return transformer_build_named_norm(transformer, x,
                                        in_backbone(transformer->importer, name).text);
}

/* `part` may be NULL, for no norm. */
static struct value *normalise(const struct transformer *transformer, struct value *x, int layer,
                               const char *part)
{
    return part ? transformer_build_named_norm(transformer, x,
                                               transformer_part_name(transformer, layer, part).text)
                : x;
}

static struct value *project(const struct transformer *transformer, struct value *x, int layer,
                             const char *part, enum bias_place place)
{
    return build_linear_layer_with(transformer->importer, x,
                                   transformer_part_name(transformer, layer, part).text,
                                   transformer->has_bias[place]);
}

/* Cuts the last axis into `count` parts of `width`. The last part takes any odd rows of a damaged
 * weight, so that the next layer refuses them. */
static void split_evenly(struct builder *builder, struct value *x, int64_t width, int count,
                         struct value **parts)
{
    for (int i = 0; i < count; i++) {
        parts[i] = emit_fixed_slice(builder, x, -1, i * width,
                                    i + 1 < count ? (i + 1) * width : INT64_MAX);
    }
}

static void project_jointly(const struct transformer *transformer, struct value *x, int layer,
                            struct value *qkv[3])
{
    struct importer *importer = transformer->importer;
    struct builder *builder = &importer->builder;
    struct name stem =
        transformer_part_name(transformer, layer, transformer->layout.attention.joint_projection);
    struct value *weight = take_weight(importer, name_of("%sweight", stem.text).text, 2);
    struct value *bias = transformer->has_bias[BIAS_QKV]
                             ? take_weight(importer, name_of("%sbias", stem.text).text, 1)
                             : NULL;
    build_name_layer(builder, "%sweight", stem.text);
    split_evenly(builder, emit_linear(builder, x, weight, bias),
                 value_sample_shape(builder, weight).dims[0] / 3, 3, qkv);
}

static int64_t head_count_of(const struct transformer *transformer, size_t projection)
{
    return projection > 0 && transformer->key_head_count ? transformer->key_head_count
                                                         : transformer->head_count;
}

static int64_t count_outputs(const struct transformer *transformer, int layer, const char *part)
{
    struct name name = transformer_part_name(transformer, layer, part);
    return weight_shape(transformer->importer, name_of("%s.weight", name.text).text, 2).dims[0];
}

static void project_separately(const struct transformer *transformer,
                               struct value *const sources[3], int layer, struct value *qkv[3])
{
    for (size_t i = 0; i < 3; i++) {
        const char *part = transformer->layout.attention.projections[i];
        int64_t width = transformer_head_width(transformer) * head_count_of(transformer, i);
        int64_t output_count = count_outputs(transformer, layer, part);
        if (output_count != width) {
            REFUSE(transformer->importer, ERROR_UNSUPPORTED_OPERATION,
                   "%s has %" PRId64 " outputs where the heads take %" PRId64
                   ", as after pruning: export the model",
                   transformer_part_name(transformer, layer, part).text, output_count, width);
        }
        qkv[i] = project(transformer, sources[i], layer, part, BIAS_QKV);
    }
}

static enum layer_type type_of(const struct transformer *transformer, int layer)
{
    return transformer->layer_types ? transformer->layer_types[layer] : FULL_ATTENTION;
}

/* Normalises and rotates each head of the packed queries or keys. */
static struct value *prepare_heads(const struct transformer *transformer, struct value *x,
                                   int layer, size_t projection)
{
    struct builder *builder = &transformer->importer->builder;
    const struct rotation *rotation = &transformer->rotations[type_of(transformer, layer)];
    if (!rotation->of_first_half) {
        return x;
    }
    x = emit_reshape(builder, x,
                     SIZES(emit_integer(builder, -1),
                           emit_integer(builder, head_count_of(transformer, projection)),
                           emit_integer(builder, transformer_head_width(transformer))));
    x = normalise(transformer, x, layer, transformer->layout.attention.head_norms[projection]);
    return emit_flatten(builder, rotate_heads(builder, x, rotation), 1, -1);
}

static struct value *combine(const struct transformer *transformer, struct value *const qkv[3],
                             int layer)
{
    struct value *const *packed = transformer->packed;
    struct attention_args args = {
        .head_count = transformer->head_count,
        .key_head_count = transformer->key_head_count,
        .window = type_of(transformer, layer) == SLIDING_ATTENTION ? transformer->window : 0,
        .scale = transformer->score_scale,
        .is_causal = transformer->is_causal,
    };
    /* Masked tokens count in a distance, though they are not packed. */
    bool has_distances = transformer->distance_bias || args.window || args.is_causal;
    return BUILD(&transformer->importer->builder, OP_ATTENTION, (union op_args){.attention = args},
                 qkv[0], qkv[1], qkv[2], packed[PACKED_OFFSETS], packed[PACKED_KEY_COUNTS],
                 has_distances ? packed[PACKED_COLUMNS] : NULL, transformer->distance_bias);
}

struct value *transformer_attend(const struct transformer *transformer,
                                 struct value *const sources[3], int layer)
{
    struct value *qkv[3] = {NULL};
    if (transformer->layout.attention.joint_projection) {
        project_jointly(transformer, sources[0], layer, qkv);
    } else {
        project_separately(transformer, sources, layer, qkv);
    }
    for (size_t i = 0; i < 2; i++) {
        qkv[i] = prepare_heads(transformer, qkv[i], layer, i);
    }
    build_name_layer(&transformer->importer->builder, "the attention of %s%s%d",
                     transformer->importer->backbone, transformer->layout.layers, layer);
    struct value *x =
        (transformer->combine ? transformer->combine : combine)(transformer, qkv, layer);
    return project(transformer, x, layer, transformer->layout.attention.output,
                   BIAS_ATTENTION_OUTPUT);
}

static struct value *attend_to_itself(const struct transformer *transformer, struct value *x,
                                      int layer)
{
    return transformer_attend(transformer, (struct value *[]){x, x, x}, layer);
}

struct value *transformer_build_mlp(const struct transformer *transformer, struct value *x,
                                    int layer)
{
    struct builder *builder = &transformer->importer->builder;
    const struct transformer_layout *layout = &transformer->layout;
    struct value *hidden = project(transformer, x, layer, layout->mlp.input, BIAS_MLP_INPUT);
    struct value *gate = NULL;
    if (layout->mlp.gate) {
        gate = project(transformer, x, layer, layout->mlp.gate, BIAS_MLP_INPUT);
    } else if (layout->mlp.joint_gate != NO_JOINT_GATE) {
        struct value *halves[2];
        split_evenly(builder, hidden, count_outputs(transformer, layer, layout->mlp.input) / 2, 2,
                     halves);
        gate = halves[layout->mlp.joint_gate == GATE_IN_SECOND_HALF];
        hidden = halves[layout->mlp.joint_gate == GATE_IN_FIRST_HALF];
    }
    x = emit_activation(builder, gate ? gate : hidden, transformer->activation);
    x = gate ? emit_multiply(builder, x, hidden) : x;
    return project(transformer, x, layer, layout->mlp.output, BIAS_MLP_OUTPUT);
}

struct value *transformer_add_branch(const struct transformer *transformer, struct value *x,
                                     int layer, struct branch branch)
{
    struct importer *importer = transformer->importer;
    bool is_pre_norm = transformer->layout.norm_placement == PRE_NORM;
    struct value *y = normalise(transformer, x, layer, is_pre_norm ? branch.norm : NULL);
    y = normalise(transformer, branch.build(transformer, y, layer), layer, branch.output_norm);
    struct name scale = transformer_part_name(transformer, layer, branch.scale ? branch.scale : "");
    if (branch.scale && has_weight(importer, scale.text)) {
        y = emit_multiply(&importer->builder, y, take_weight(importer, scale.text, 1));
    }
    y = emit_add(&importer->builder, y, x);
    return normalise(transformer, y, layer, is_pre_norm ? NULL : branch.norm);
}

struct value *transformer_build_layer(const struct transformer *transformer, struct value *x,
                                      int layer)
{
    const struct transformer_layout *layout = &transformer->layout;
    struct branch attention = {transformer->attend ? transformer->attend : attend_to_itself,
                               layer == 0 && layout->skips_first_norm ? NULL
                                                                      : layout->attention.norm,
                               layout->attention.scale, layout->attention.output_norm};
    struct branch mlp = {transformer_build_mlp, layout->mlp.norm, layout->mlp.scale,
                         layout->mlp.output_norm};
    x = transformer_add_branch(transformer, x, layer, attention);
    return transformer_add_branch(transformer, x, layer, mlp);
}

struct value *transformer_build_layers(const struct transformer *transformer, struct value *x)
{
    for (int layer = 0; layer < transformer->depth; layer++) {
        x = transformer_build_layer(transformer, x, layer);
    }
    const char *final_norm = transformer->layout.final_norm;
    return final_norm ? transformer_build_norm(transformer, x, final_norm) : x;
}
