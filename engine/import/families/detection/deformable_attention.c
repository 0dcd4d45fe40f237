#include "engine/import/families/detection/deformable_attention.h"

#include "engine/graph/emit/image_points.h"

/* The axes of the points' coordinates and weights. */
enum {
    BATCH,
    QUERY,
    HEAD,
    LEVEL,
    POINT,
    COORDINATE
};

static struct name part_name(const struct transformer *stack, int layer, const char *part)
{
    return transformer_part_name(stack, layer, name_of("encoder_attn.%s", part).text);
}

static struct value *project(const struct transformer *stack, struct value *x, int layer,
                             const char *part)
{
    return build_linear_layer(stack->importer, x, part_name(stack, layer, part).text);
}

/* The weights of a head's points add up to 1. */
static struct value *weigh_points(const struct transformer *stack, struct value *queries, int layer)
{
    const struct deformable_attention *attention = stack->context;
    struct builder *ir = &stack->importer->builder;
    struct value *any = emit_integer(ir, -1);
    struct value *x = project(stack, queries, layer, "attention_weights");
    x = emit_unflatten(ir, x, -1, SIZES(emit_integer(ir, stack->head_count), any));
    x = BUILD(ir, OP_SOFTMAX, (union op_args){.softmax.axis = -1}, x);
    return emit_unflatten(ir, x, -1, SIZES(emit_integer(ir, attention->levels->count), any));
}

/* Each point's x and y, as fractions of the image. */
static struct value *place_points(const struct transformer *stack, struct value *queries, int layer,
                                  int64_t point_count)
{
    const struct deformable_attention *attention = stack->context;
    struct importer *importer = stack->importer;
    struct builder *ir = &importer->builder;
    struct value *one = emit_integer(ir, 1);
    struct value *level_count = emit_integer(ir, attention->levels->count);
    struct value *offsets =
        emit_unflatten(ir, project(stack, queries, layer, "sampling_offsets"), -1,
                       SIZES(emit_integer(ir, stack->head_count), level_count,
                             emit_integer(ir, point_count), emit_integer(ir, 2)));
    /* Version 2 saves each point's share. */
    struct name saved = part_name(stack, layer, "n_points_scale");
    struct value *shares =
        has_weight(importer, saved.text)
            ? emit_reshape(ir, take_weight(importer, saved.text, 1),
                           SIZES(level_count, emit_integer(ir, point_count), one))
            : emit_float(ir, 1 / (double)point_count);
    offsets = emit_multiply(ir, offsets,
                            emit_multiply(ir, shares, emit_float(ir, attention->offset_scale)));
    struct value *boxes =
        emit_unflatten(ir, attention->boxes, -1, SIZES(one, one, one, emit_integer(ir, 4)));
    return emit_add(ir, emit_fixed_slice(ir, boxes, COORDINATE, 0, 2),
                    emit_multiply(ir, offsets, emit_fixed_slice(ir, boxes, COORDINATE, 2, 4)));
}

/* Picks one level's numbers, as [batch, heads, 1, queries * points]. */
static struct value *of_level(struct builder *ir, struct value *numbers, int level)
{
    numbers = emit_transpose(ir, emit_select(ir, numbers, LEVEL, level), QUERY, HEAD);
    return emit_unsqueeze(ir, emit_flatten(ir, numbers, -2, -1), -2);
}

static struct value *in_pixels(struct builder *ir, struct value *fraction, struct value *size,
                               bool is_whole)
{
    struct value *place =
        emit_add(ir, emit_multiply(ir, fraction, size), emit_float(ir, is_whole ? 0.5 : -0.5));
    if (!is_whole) {
        return place;
    }
    return emit_clamp(ir, emit_unary(ir, FUNCTION_FLOOR, place), emit_float(ir, 0),
                      emit_subtract(ir, size, emit_float(ir, 1)));
}

static struct value *attend(const struct transformer *stack, struct value *x, int layer)
{
    const struct deformable_attention *attention = stack->context;
    const struct levels *levels = attention->levels;
    struct builder *ir = &stack->importer->builder;
    struct value *queries = emit_add(ir, x, attention->positions);
    struct value *weights = weigh_points(stack, queries, layer);
    int64_t point_count = value_sample_shape(ir, weights).dims[POINT];
    check_config_size(stack->importer, "decoder_n_points", point_count);
    struct value *points = place_points(stack, queries, layer, point_count);
    struct value *values =
        emit_unflatten(ir, project(stack, levels->tokens, layer, "value_proj"), -1,
                       SIZES(emit_integer(ir, stack->head_count), emit_integer(ir, -1)));
    values = emit_move_axis(ir, values, 1, -1); /* [batch, heads, a head's width, tokens] */

    build_name_layer(ir, "%s", part_name(stack, layer, "attn").text);
    bool is_whole = attention->reads_nearest_pixel;
    struct value *sum = NULL;
    struct value *start = emit_integer(ir, 0);
    for (int level = 0; level < levels->count; level++) {
        struct value *height = levels->heights[level];
        struct value *width = levels->widths[level];
        struct value *end = emit_add(ir, start, emit_multiply(ir, height, width));
        struct value *map =
            emit_unflatten(ir, emit_slice(ir, values, -1, start, end), -1, SIZES(height, width));
        struct value *column = in_pixels(
            ir, of_level(ir, emit_select(ir, points, COORDINATE, 0), level), width, is_whole);
        struct value *row = in_pixels(
            ir, of_level(ir, emit_select(ir, points, COORDINATE, 1), level), height, is_whole);
        struct value *term =
            (is_whole ? emit_read_pixels : emit_blend_pixels)(ir, map, row, column);
        term = emit_multiply(ir, term, of_level(ir, weights, level));
        sum = sum ? emit_add(ir, sum, term) : term;
        start = end;
    }
    sum = emit_unflatten(ir, sum, -1, SIZES(emit_integer(ir, -1), emit_integer(ir, point_count)));
    sum = emit_reduce_windows(ir, REDUCTION_SUM, sum, 3);
    return project(stack, emit_flatten(ir, emit_move_axis(ir, sum, -1, 1), 2, 3), layer,
                   "output_proj");
}

struct value *stack_attend_deformably(const struct transformer *stack, struct value *x, int layer,
                                      const struct deformable_attention *attention)
{
    struct transformer deformable = *stack;
    deformable.context = attention;
    return transformer_add_branch(&deformable, x, layer,
                                  (struct branch){attend, .norm = "encoder_attn_layer_norm"});
}
