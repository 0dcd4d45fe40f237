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

struct feature_map build_unit(struct importer *importer, struct feature_map x, const char *prefix,
                              struct unit unit)
{
    struct builder *builder = &importer->builder;
    struct name weight = weight_name(prefix, unit.names);
    struct shape shape = weight_shape(importer, weight.text, 4);
    int64_t size = shape.dims[2];
    if (size != shape.dims[3] || size % 2 == 0 || x.channels % shape.dims[1]) {
        REFUSE(importer, ERROR_INVALID_CHECKPOINT,
               "the weight %s has shape %s, which no %s has after %" PRId64 " channels",
               weight.text, shape_text(&shape).text, importer->definition->architecture,
               x.channels);
    }
    int64_t dilation = MAX(unit.dilation, 1);
    struct window window = square_window(size, size, MAX(unit.stride, 1), size / 2 * dilation);
    window.dilation[0] = window.dilation[1] = size > 1 ? dilation : 1;

    /* A convolution that was replaced, as for greyscale images, has a bias by default. */
    struct name bias_name = name_of("%s%s.bias", prefix, unit.names.convolution);
    struct value *bias =
        has_weight(importer, bias_name.text) ? take_weight(importer, bias_name.text, 1) : NULL;
    build_name_layer(builder, "%s%s", prefix, unit.names.convolution);
    struct value *y = emit_convolution(builder, x.value, take_weight(importer, weight.text, 4),
                                       bias, window, x.channels / shape.dims[1]);
    if (unit.names.norm) {
        y = build_batch_norm_layer(importer, y, name_of("%s%s", prefix, unit.names.norm).text,
                                   unit.epsilon);
    }
    if (unit.activation.kind != ACTIVATION_NONE) {
        y = emit_activation(builder, y, unit.activation);
    }
    return (struct feature_map){y, shape.dims[0]};
}
