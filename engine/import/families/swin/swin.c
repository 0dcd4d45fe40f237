#include "engine/import/families/swin/swin.h"

#include "engine/import/families/swin/window_attention.h"

#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#define USUAL_EPSILON 1e-5

static int stage_number(const struct swin_names *names, int stage)
{
    return names->first_stage_number + stage * names->stage_number_step;
}

struct name swin_part_name(const struct swin *swin, int stage, const char *part)
{
    return name_of("%s%s0.%s", swin->importer->backbone, swin->stages[stage].layers, part);
}

static bool has_qkv_bias(const struct swin *swin)
{
    const struct swin_names *names = swin->names;
    const char *joint = names->layer.attention.joint_projection;
    struct name bias = swin->is_version_2 && names->query_bias ? name_of("%s", names->query_bias)
                       : joint                                 ? name_of("%sbias", joint)
                               : name_of("%s.bias", names->layer.attention.projections[0]);
    return has_weight(swin->importer, swin_part_name(swin, 0, bias.text).text);
}

struct swin swin_begin(struct importer *importer, const struct swin_names *names)
{
    struct swin swin = {
        .importer = importer,
        .names = names,
        .patch_weight = weight_shape(importer, backbone_weight(importer, names->patches).text, 4),
        .activation = {.kind = ACTIVATION_GELU},
        .epsilon = USUAL_EPSILON,
        .stranger_bias = -100,
    };
    for (int stage = 0; stage < MAX_SWIN_STAGES; stage++) {
        const char *layers = scratch_text(importer, "%s%d%s", names->stages,
                                          stage_number(names, stage), names->blocks);
        if (stage > 0 && count_layers(importer, in_backbone(importer, layers).text) == 0) {
            break;
        }
        swin.stages[swin.stage_count++].layers = layers;
    }
    swin.is_version_2 = has_weight(importer, swin_part_name(&swin, 0, names->logit_scale).text);
    for (int stage = 0; stage < swin.stage_count; stage++) {
        swin.stages[stage].head_count =
            swin.is_version_2
                ? weight_shape(importer, swin_part_name(&swin, stage, names->logit_scale).text, 3)
                      .dims[0]
                : weight_shape(importer, swin_part_name(&swin, stage, names->bias_table).text, 2)
                      .dims[1];
    }
    swin.has_qkv_bias = has_qkv_bias(&swin);
    return swin;
}

int64_t swin_count_distances(const struct swin *swin, int stage)
{
    struct name table = swin_part_name(swin, stage, swin->names->bias_table);
    return weight_shape(swin->importer, table.text, 2).dims[0];
}

void swin_take_square_window(struct swin *swin, int stage)
{
    int64_t *window = swin->stages[stage].window;
    window[ROWS] = (llround(sqrt((double)swin_count_distances(swin, stage))) + 1) / 2;
    window[COLUMNS] = window[ROWS];
}

struct shape swin_usual_shape(const struct swin *swin)
{
    int last = swin->stage_count - 1;
    struct shape shape = swin->patch_weight;
    shape.dims[0] = 1;
    for (int axis = 0; axis < GRID_AXIS_COUNT; axis++) {
        shape.dims[2 + axis] *= MAX(MIN(swin->stages[last].window[axis], MAX_WINDOW_SIDE), 1)
                                << last;
    }
    return shape;
}

static struct token_grid embed_patches(const struct swin *swin, struct value *image)
{
    struct importer *importer = swin->importer;
    struct builder *ir = &importer->builder;
    const struct swin_names *names = swin->names;
    struct value *x =
        build_patch_layer(importer, image, in_backbone(importer, names->patches).text, true);
    struct token_grid grid = {.sizes = {emit_size(ir, x, 2), emit_size(ir, x, 3)}};
    grid.tokens =
        build_layer_norm_layer(importer, map_to_tokens(ir, x),
                               in_backbone(importer, names->patch_norm).text, USUAL_EPSILON);
    if (names->positions && has_weight(importer, in_backbone(importer, names->positions).text)) {
        grid.tokens =
            emit_add(ir, grid.tokens,
                     take_weight(importer, in_backbone(importer, names->positions).text, 3));
    }
    return grid;
}

/* Joins each square of four tokens into one. */
static struct token_grid merge_patches(const struct swin *swin, struct token_grid grid, int stage)
{
    struct importer *importer = swin->importer;
    struct builder *ir = &importer->builder;
    const struct swin_names *names = swin->names;
    struct name layer =
        name_of("%s%s%d%s", importer->backbone, names->stages,
                stage_number(names, stage) + names->merging_number_offset, names->merging);
    build_name_layer(ir, "%s", layer.text);
    struct window_cut cut = {
        .grid = {grid.sizes[ROWS], grid.sizes[COLUMNS]}, .window = {2, 2}, .is_column_major = true};
    struct windows squares = windows_cut(ir, &cut, emit_size(ir, grid.tokens, 0));
    int64_t width = value_sample_shape(ir, grid.tokens).dims[2] * squares.area;
    struct value *x =
        emit_reshape(ir, windows_gather(ir, &squares, grid.tokens),
                     SIZES(squares.batch_size, emit_integer(ir, -1), emit_integer(ir, width)));
    struct name norm = name_of("%s.norm", layer.text);
    x = swin->is_version_2 ? x : build_layer_norm_layer(importer, x, norm.text, USUAL_EPSILON);
    x = build_linear_layer_with(importer, x, name_of("%s.reduction", layer.text).text, false);
    x = swin->is_version_2 ? build_layer_norm_layer(importer, x, norm.text, USUAL_EPSILON) : x;
    return (struct token_grid){x, {squares.counts[ROWS], squares.counts[COLUMNS]}};
}

static struct transformer begin_stage(const struct swin *swin, int stage, int64_t width)
{
    static const struct transformer_config no_keys;
    struct transformer_layout layout = swin->names->layer;
    layout.layers = swin->stages[stage].layers;
    if (swin->is_version_2) { /* it normalises a branch's result, and not its input */
        layout.attention.output_norm = layout.attention.norm;
        layout.mlp.output_norm = layout.mlp.norm;
        layout.attention.norm = layout.mlp.norm = NULL;
    }
    struct transformer transformer = transformer_begin(swin->importer, &layout, &no_keys, width);
    transformer.head_count = swin->stages[stage].head_count;
    transformer.epsilon = swin->epsilon;
    transformer.activation = swin->activation;
    transformer.has_bias[BIAS_QKV] = swin->has_qkv_bias && !swin->is_version_2;
    return transformer;
}

struct token_grid swin_encode(const struct swin *swin, struct value *image)
{
    struct importer *importer = swin->importer;
    struct token_grid grid = embed_patches(swin, image);
    int layer_count = 0;
    for (int stage = 0; stage < swin->stage_count && !has_failed(importer); stage++) {
        grid = stage > 0 ? merge_patches(swin, grid, stage) : grid;
        struct transformer transformer =
            begin_stage(swin, stage, value_sample_shape(&importer->builder, grid.tokens).dims[2]);
        struct window_attention attention = {.swin = swin, .stage = &swin->stages[stage]};
        window_attention_begin(&attention, &transformer, grid);
        grid.tokens = transformer_build_layers(&transformer, grid.tokens);
        layer_count += transformer.depth;
    }
    grid.tokens = build_layer_norm_layer(
        importer, grid.tokens, in_backbone(importer, swin->names->final_norm).text, swin->epsilon);
    if (!has_failed(importer)) {
        const int64_t *window = swin->stages->window;
        importer->definition->architecture = keep_text(
            importer,
            "Swin%s (%s), %d layers from width %" PRId64 " with windows of %" PRId64 "x%" PRId64,
            swin->is_version_2 ? " V2" : "", swin->names->library, layer_count,
            swin->patch_weight.dims[0], window[ROWS], window[COLUMNS]);
    }
    return grid;
}

struct value *swin_pool(const struct swin *swin, struct token_grid grid)
{
    struct builder *ir = &swin->importer->builder;
    struct value *x = emit_global_pool(ir, emit_transpose(ir, grid.tokens, 1, 2), POOL_AVERAGE, 1);
    return emit_flatten(ir, x, 1, -1);
}
