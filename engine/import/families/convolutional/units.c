#include "engine/import/families/convolutional/units.h"

#include <inttypes.h>
#include <sys/param.h>

static struct name weight_name(const char *prefix, struct unit_names names)
{
    return name_of("%s%s.weight", prefix, names.convolution);
}

bool has_unit(const struct importer *importer, const char *prefix, struct unit_names names)
{
    return names.convolution && has_weight(importer, weight_name(prefix, names).text);
}

struct shape unit_shape(struct importer *importer, const char *prefix, struct unit_names names)
{
    return weight_shape(importer, weight_name(prefix, names).text, 4);
}

struct value *build_batch_norm_layer(struct importer *importer, struct value *x, const char *layer,
                                     double epsilon)
{
    struct batch_norm norm = {.epsilon = epsilon > 0 ? epsilon : USUAL_BATCH_NORM_EPSILON};
    norm.mean = take_weight(importer, name_of("%s.running_mean", layer).text, 1);
    norm.variance = take_weight(importer, name_of("%s.running_var", layer).text, 1);
    norm.weight = take_weight(importer, name_of("%s.weight", layer).text, 1);
    norm.bias = take_weight(importer, name_of("%s.bias", layer).text, 1);
    build_name_layer(&importer->builder, "%s", layer);
    return build_batch_norm(&importer->builder, x, &norm);
}

/* Returns `fallback` if there is no such weight. */
static int rank_of(const struct importer *importer, const char *name, int fallback)
{
    const struct weight *weight = weights_find(&importer->weights, name);
    return weight ? weight->tensor->shape.rank : fallback;
}

struct value *take_channel_weight(struct importer *importer, const char *name)
{
    struct builder *builder = &importer->builder;
    struct value *weight = take_weight(importer, name, rank_of(importer, name, 1));
    return emit_reshape(builder, weight, SIZES(emit_integer(builder, -1)));
}

/* Sets `shape` to that of the result, which has four axes. */
static struct value *take_filters(struct importer *importer, const char *name, struct shape *shape)
{
    struct builder *builder = &importer->builder;
    if (rank_of(importer, name, 4) != 2) {
        *shape = weight_shape(importer, name, 4);
        return take_weight(importer, name, 4);
    }
    struct shape matrix = weight_shape(importer, name, 2);
    *shape = SHAPE(matrix.dims[0], matrix.dims[1], 1, 1);
    struct value *one = emit_integer(builder, 1);
    return emit_reshape(builder, take_weight(importer, name, 2),
                        SIZES(emit_integer(builder, matrix.dims[0]),
                              emit_integer(builder, matrix.dims[1]), one, one));
}

static struct window window_of(const struct unit *unit, const struct shape *filters)
{
    struct window window = square_window(filters->dims[2], filters->dims[3], 1, 0);
    for (int axis = 0; axis < window.rank; axis++) {
        int64_t size = window.size[axis];
        if (unit->takes_patches) {
            window.stride[axis] = size;
            continue;
        }
        window.stride[axis] = MAX(unit->stride, 1);
        window.dilation[axis] = size > 1 ? MAX(unit->dilation, 1) : 1;
        window.pad_before[axis] = window.pad_after[axis] = size / 2 * window.dilation[axis];
        if (unit->stride > 1) {
            window.pad_before[axis] -= unit->padding == PADDING_SHORT_BEFORE;
            window.trims_padding = unit->padding == PADDING_SAME;
        }
    }
    return window;
}

struct feature_map build_unit(struct importer *importer, struct feature_map x, const char *prefix,
                              struct unit unit)
{
    struct builder *builder = &importer->builder;
    struct name name = weight_name(prefix, unit.names);
    struct shape shape;
    struct value *filters = take_filters(importer, name.text, &shape);
    bool has_centre = shape.dims[2] == shape.dims[3] && shape.dims[2] % 2 == 1;
    if (!(has_centre || unit.takes_patches) || x.channels % shape.dims[1]) {
        REFUSE(importer, ERROR_INVALID_CHECKPOINT,
               "the weight %s has shape %s, which no %s has after %" PRId64 " channels", name.text,
               shape_text(&shape).text, importer->definition->architecture, x.channels);
    }
    /* A convolution that was replaced, as for greyscale images, has a bias by default. */
    struct name bias_name = name_of("%s%s.bias", prefix, unit.names.convolution);
    bool has_bias = unit.needs_bias || has_weight(importer, bias_name.text);
    struct value *bias = has_bias ? take_weight(importer, bias_name.text, 1) : NULL;
    build_name_layer(builder, "%s%s", prefix, unit.names.convolution);
    struct value *y = emit_convolution(builder, x.value, filters, bias, window_of(&unit, &shape),
                                       x.channels / shape.dims[1]);
    if (unit.names.norm) {
        y = build_batch_norm_layer(importer, y, name_of("%s%s", prefix, unit.names.norm).text,
                                   unit.epsilon);
    }
    if (unit.activation.kind != ACTIVATION_NONE) {
        y = emit_activation(builder, y, unit.activation);
    }
    return (struct feature_map){y, shape.dims[0]};
}
