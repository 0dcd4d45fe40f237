#include "engine/import/modules/standard_layers.h"

#include "engine/core/allocate.h"
#include "engine/core/text/patterns.h"
#include "engine/import/modules/spatial_layers.h"

#include <string.h>

/* Brine fills in a layer norm's missing weights, so their size needs a limit of its own. */
enum {
    MAX_FILLED_ELEMENTS = 1 << 24
};

static struct builder *builder_of(const struct module *module)
{
    return &module->walk->importer->builder;
}

/* Guesses at the input of a model that starts with a layer over these last axes. */
static void guess_from_last_axes(const struct module *module, struct shape last)
{
    struct shape batch = SHAPE(1);
    struct shape sequences = SHAPE(1, ANY_SIDE);
    for (int axis = 0; axis < last.rank && sequences.rank < MAX_RANK; axis++) {
        batch.dims[batch.rank++] = last.dims[axis];
        sequences.dims[sequences.rank++] = last.dims[axis];
    }
    add_shape_guess(&module->walk->guesses, batch);
    add_shape_guess(&module->walk->guesses, sequences);
}

static struct value *linear(const struct module *module, struct value *x)
{
    struct value *weight = module_weight(module, "weight", 2);
    if (!weight) {
        return NULL;
    }
    int64_t feature_count = weight->constant.shape.dims[1];
    guess_from_last_axes(module, SHAPE(feature_count));
    add_shape_guess(&module->walk->guesses, spatial_guess(feature_count, 2)); /* after a pool */
    return emit_linear(builder_of(module), x, weight, module_optional_weight(module, "bias"));
}

static struct value *batch_norm(const struct module *module, struct value *x)
{
    struct batch_norm norm = {.mean = module_optional_weight(module, "running_mean")};
    if (!norm.mean) {
        REFUSE(module->walk->importer, ERROR_UNSUPPORTED_OPERATION,
               "%s normalises by each batch's own statistics, so a result would depend on the rest "
               "of its batch: train it with track_running_stats=True",
               module->title.text);
        return NULL;
    }
    norm.variance = module_weight(module, "running_var", 1);
    norm.weight = module_optional_weight(module, "weight");
    norm.bias = module_optional_weight(module, "bias");
    norm.epsilon = module_number(module, "eps");
    module_check_training_mode(module);

    int64_t channels = shape_element_count(&norm.mean->constant.shape);
    if (module->spatial_rank == 1) {
        add_shape_guess(&module->walk->guesses, SHAPE(1, channels));
    }
    int rank = module->spatial_rank ? module->spatial_rank : 2; /* SyncBatchNorm names none */
    add_shape_guess(&module->walk->guesses, spatial_guess(channels, rank));
    return build_batch_norm(builder_of(module), x, &norm);
}

static struct value *layer_norm(const struct module *module, struct value *x)
{
    struct builder *builder = builder_of(module);
    struct value *weight = module_optional_weight(module, "weight");
    struct shape shape = weight && !module_has(module, "normalized_shape")
                             ? weight->constant.shape
                             : module_shape(module, "normalized_shape");
    struct value *bias = module_optional_weight(module, "bias");
    if (weight ? !shape_equal(&weight->constant.shape, &shape)
               : !shape_is_valid(&shape) || shape_element_count(&shape) > MAX_FILLED_ELEMENTS) {
        refuse_attribute(module, "normalized_shape");
    }
    guess_from_last_axes(module, shape);
    weight = weight ? weight : build_filled(builder, shape, 1);
    bias = bias ? bias : build_filled(builder, shape, 0);
    union op_args args = {.epsilon = module_number(module, "eps")};
    return BUILD(builder, OP_LAYER_NORM, args, x, weight, bias);
}

static struct value *flatten(const struct module *module, struct value *x)
{
    struct flatten_args args = {module_axis(module, "start_dim"), module_axis(module, "end_dim")};
    int *rank = &module->walk->rank;
    if (*rank) {
        int first = args.first_axis < 0 ? args.first_axis + *rank : args.first_axis;
        int last = args.last_axis < 0 ? args.last_axis + *rank : args.last_axis;
        *rank = first >= 0 && first <= last && last < *rank ? *rank - (last - first) : 0;
    } else if (args.first_axis >= 0 && args.last_axis == -1) {
        *rank = args.first_axis + 1;
    }
    return BUILD(builder_of(module), OP_FLATTEN, (union op_args){.flatten = args}, x);
}

static struct value *unflatten(const struct module *module, struct value *x)
{
    struct module_walk *walk = module->walk;
    struct builder *builder = builder_of(module);
    struct shape sizes = module_shape(module, "unflattened_size");
    int split_axis = module_axis(module, "dim");
    /* A reshape lists every axis, so the model then takes only one rank of input. */
    if (walk->rank == 0) {
        walk->rank = split_axis > 1 ? split_axis + 1 : 2;
        walk->assumes_rank = true;
    }
    split_axis += split_axis < 0 ? walk->rank : 0;
    if (split_axis < 0 || split_axis >= walk->rank || walk->rank - 1 + sizes.rank > MAX_RANK) {
        refuse_attribute(module, "dim");
        return NULL;
    }
    if (shape_is_valid(&sizes)) {
        add_shape_guess(&walk->guesses, SHAPE(1, shape_element_count(&sizes)));
    }

    struct sizes result = {0};
    for (int axis = 0; axis < walk->rank; axis++) {
        for (int i = 0; i < (axis == split_axis ? sizes.rank : 1); i++) {
            result.dims[result.rank++] = axis == split_axis ? emit_integer(builder, sizes.dims[i])
                                                            : emit_size(builder, x, axis);
        }
    }
    walk->rank = result.rank;
    return emit_reshape(builder, x, result);
}

static struct value *dropout(const struct module *module, struct value *x)
{
    module_check_training_mode(module);
    return x;
}

static struct value *activation(const struct module *module, struct value *x)
{
    const struct layer_class *layer_class = module->layer_class;
    struct activation function = layer_class->activation;
    if (layer_class->alpha_attribute) {
        function.alpha = (float)module_number(module, layer_class->alpha_attribute);
    }
    if (layer_class->beta_attribute) {
        function.beta = (float)module_number(module, layer_class->beta_attribute);
    }
    return emit_activation(builder_of(module), x, function);
}

static struct value *celu(const struct module *module, struct value *x)
{
    float alpha = (float)module_number(module, "alpha");
    if (alpha == 0) {
        refuse_attribute(module, "alpha");
        return NULL;
    }
    return emit_activation(builder_of(module), x,
                           (struct activation){ACTIVATION_ELU, alpha, 1 / alpha});
}

static struct value *gelu(const struct module *module, struct value *x)
{
    const char *form = module_text(module, "approximate", "none");
    bool uses_tanh = strcmp(form, "tanh") == 0;
    if (!uses_tanh && strcmp(form, "none") != 0) {
        refuse_attribute(module, "approximate");
    }
    struct activation function = {.kind = uses_tanh ? ACTIVATION_GELU_TANH : ACTIVATION_GELU};
    return emit_activation(builder_of(module), x, function);
}

/* Outside training, RReLU's slope is the mean of its range. */
static struct value *rrelu(const struct module *module, struct value *x)
{
    module_check_training_mode(module);
    double slope = (module_number(module, "lower") + module_number(module, "upper")) / 2;
    return emit_activation(builder_of(module), x,
                           (struct activation){ACTIVATION_LEAKY_RELU, (float)slope, 0});
}

static struct value *prelu(const struct module *module, struct value *x)
{
    struct value *slopes = module_weight(module, "weight", 1);
    int64_t channels = slopes ? slopes->constant.shape.dims[0] : 1;
    for (int rank = 0; channels > 1 && rank <= MAX_SPATIAL_RANK; rank++) {
        add_shape_guess(&module->walk->guesses, spatial_guess(channels, rank));
    }
    return emit_prelu(builder_of(module), x, slopes);
}

static struct value *softmax(const struct module *module, struct value *x)
{
    struct softmax_args args = {.kind = module->layer_class->is_log ? SOFTMAX_LOG : SOFTMAX_PLAIN};
    if (module->spatial_rank) {
        args.axis = -1 - module->spatial_rank;
    } else if (module_has(module, "dim")) {
        args.axis = module_axis(module, "dim");
    } else {
        args.has_implicit_axis = true;
    }
    return BUILD(builder_of(module), OP_SOFTMAX, (union op_args){.softmax = args}, x);
}

static const struct layer_class layer_classes[] = {
    {"linear.Linear", .build = linear,
     .parameters = "in_features=None, out_features=None, bias=None"},
    {"linear.Identity", activation, .activation = {.kind = ACTIVATION_NONE}, .parameters = ""},
    {"conv.Conv[123]d", .build = build_convolution_module},
    {"batchnorm.BatchNorm[123]d", .build = batch_norm,
     .parameters =
         "num_features=None, eps=1e-5, momentum=0.1, affine=None, track_running_stats=True"},
    {"batchnorm.SyncBatchNorm", .build = batch_norm},
    {"normalization.LayerNorm", .build = layer_norm,
     .parameters = "normalized_shape=None, eps=1e-5, elementwise_affine=True, bias=None"},
    {"pooling.MaxPool[123]d", build_pool_module, .pool = POOL_MAX},
    {"pooling.AvgPool[123]d", build_pool_module, .pool = POOL_AVERAGE},
    {"pooling.AdaptiveMaxPool[123]d", build_adaptive_pool_module, .pool = POOL_MAX,
     .parameters = "output_size=1, return_indices=False"},
    {"pooling.AdaptiveAvgPool[123]d", build_adaptive_pool_module, .pool = POOL_AVERAGE,
     .parameters = "output_size=1"},
    {"flatten.Flatten", .build = flatten, .parameters = "start_dim=1, end_dim=-1"},
    {"flatten.Unflatten", .build = unflatten},
    {"dropout.Dropout", .build = dropout, .parameters = "p=0.5, inplace=False"},
    {"dropout.Dropout[123]d", .build = dropout, .parameters = "p=0.5, inplace=False"},
    {"dropout.AlphaDropout", .build = dropout, .parameters = "p=0.5, inplace=False"},
    {"dropout.FeatureAlphaDropout", .build = dropout, .parameters = "p=0.5, inplace=False"},
    {"activation.ReLU", activation, .activation = {.kind = ACTIVATION_RELU},
     .parameters = "inplace=False"},
    {"activation.ReLU6", activation, .activation = {.kind = ACTIVATION_CLAMP}, "min_val", "max_val",
     .parameters = "inplace=False, min_val=0, max_val=6"},
    {"activation.Hardtanh", activation, .activation = {.kind = ACTIVATION_CLAMP}, "min_val",
     "max_val", .parameters = "min_val=-1, max_val=1, inplace=False"},
    {"activation.LeakyReLU", activation, .activation = {.kind = ACTIVATION_LEAKY_RELU},
     "negative_slope", .parameters = "negative_slope=0.01, inplace=False"},
    {"activation.ELU", activation, .activation = {.kind = ACTIVATION_ELU, .beta = 1}, "alpha",
     .parameters = "alpha=1, inplace=False"},
    {"activation.SELU", activation, .activation = {.kind = ACTIVATION_SELU},
     .parameters = "inplace=False"},
    {"activation.SiLU", activation, .activation = {.kind = ACTIVATION_SWISH, .alpha = 1},
     .parameters = "inplace=False"},
    {"activation.Mish", activation, .activation = {.kind = ACTIVATION_MISH},
     .parameters = "inplace=False"},
    {"activation.Sigmoid", activation, .activation = {.kind = ACTIVATION_SIGMOID},
     .parameters = ""},
    {"activation.LogSigmoid", activation, .activation = {.kind = ACTIVATION_LOG_SIGMOID},
     .parameters = ""},
    {"activation.Tanh", activation, .activation = {.kind = ACTIVATION_TANH}, .parameters = ""},
    {"activation.Hardsigmoid", activation, .activation = {.kind = ACTIVATION_HARD_SIGMOID},
     .parameters = "inplace=False"},
    {"activation.Hardswish", activation, .activation = {.kind = ACTIVATION_HARD_SWISH},
     .parameters = "inplace=False"},
    {"activation.Softplus", activation, .activation = {.kind = ACTIVATION_SOFTPLUS}, "beta",
     "threshold", .parameters = "beta=1, threshold=20"},
    {"activation.Softsign", activation, .activation = {.kind = ACTIVATION_SOFTSIGN},
     .parameters = ""},
    {"activation.CELU", .build = celu, .parameters = "alpha=1, inplace=False"},
    {"activation.GELU", .build = gelu, .parameters = "approximate='none'"},
    {"activation.RReLU", .build = rrelu,
     .parameters = "lower=0.125, upper=0.3333333333333333, inplace=False"},
    {"activation.PReLU", .build = prelu, .parameters = "num_parameters=None, init=0.25"},
    {"activation.Softmax", .build = softmax, .parameters = "dim=None"},
    {"activation.Softmax2d", .build = softmax},
    {"activation.LogSoftmax", softmax, .is_log = true, .parameters = "dim=None"},
};

const struct layer_class *find_layer_class(const char *class_name)
{
    const char *package = "torch.nn.modules.";
    for (size_t i = 0; starts_with(class_name, package) && i < COUNT_OF(layer_classes); i++) {
        if (matches_any(class_name + strlen(package), STRINGS(layer_classes[i].name))) {
            return &layer_classes[i];
        }
    }
    return NULL;
}

const struct layer_class *find_named_layer_class(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(layer_classes); i++) {
        if (matches_any(name, STRINGS(strchr(layer_classes[i].name, '.') + 1))) {
            return &layer_classes[i];
        }
    }
    return NULL;
}

struct value *build_standard_layer(struct module *module, const char *name, struct value *x)
{
    const char *digit = strpbrk(name, "123");
    module->spatial_rank = digit ? *digit - '0' : 0;
    build_name_layer(builder_of(module), "%s", module->title.text);
    return module->layer_class->build(module, x);
}
