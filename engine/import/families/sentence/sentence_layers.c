/* The modules that work on each row alone: Dense, LayerNorm, Normalize, Dropout and
 * SparseAutoEncoder. */
#include "engine/core/allocate.h"
#include "engine/import/families/sentence/sentence_pooling.h"

#define EMBEDDING "sentence_embedding"

static const char *input_name(struct module_chain *chain, struct sentence_module module)
{
    return module_read_string(chain, module, "module_input_name", EMBEDDING);
}

static const char *output_name(struct module_chain *chain, struct sentence_module module)
{
    return module_read_string(chain, module, "module_output_name", input_name(chain, module));
}

/* The library makes each with no arguments. */
static struct activation read_activation(struct module_chain *chain, const json_t *config)
{
    static const struct activation_class {
        const char *name;
        struct activation activation;
    } classes[] = {
        {"Identity", {.kind = ACTIVATION_NONE}},
        {"Tanh", {.kind = ACTIVATION_TANH}},
        {"ReLU", {.kind = ACTIVATION_RELU}},
        {"GELU", {.kind = ACTIVATION_GELU}},
        {"Sigmoid", {.kind = ACTIVATION_SIGMOID}},
        {"SiLU", {ACTIVATION_SWISH, .alpha = 1}},
        {"Mish", {.kind = ACTIVATION_MISH}},
        {"LeakyReLU", {ACTIVATION_LEAKY_RELU, .alpha = 0.01F}},
        {"ELU", {ACTIVATION_ELU, .alpha = 1, .beta = 1}},
    };
    const char *key = "activation_function";
    const char *name =
        json_object_get(config, key) ? class_in_package(config, key, "torch.") : "Tanh";
    const struct activation_class *known = FIND_NAMED(name, classes);
    if (known) {
        return known->activation;
    }
    DECLINE(chain, "Brine lacks the dense layer's activation '%.100s'",
            json_span(json_object_get(config, key)).bytes);
    return (struct activation){0};
}

static int64_t row_count(const struct module_weight *weight)
{
    return weight->value->constant.shape.dims[0];
}

static void build_dense(struct module_chain *chain, struct sentence_module module)
{
    const struct feature *input = chain_read_computed(chain, module, input_name(chain, module));
    if (!input) {
        return;
    }
    struct module_weight weights[] = {
        {"linear.weight", .shape = SHAPE(0, input->width)},
        {"linear.bias", SHAPE(0), .is_optional = true},
        {"residual.weight", SHAPE(0, input->width), .is_optional = true},
    };
    if (!module_read_weights(chain, module, weights, COUNT_OF(weights))) {
        return;
    }
    const struct module_weight *bias = &weights[1];
    const struct module_weight *projection = &weights[2];
    struct feature output = *input;
    output.width = row_count(weights);
    bool has_residual = module_read_flag(chain, module, "use_residual");
    bool needs_projection = has_residual && output.width != input->width;
    if ((bias->value && row_count(bias) != output.width) ||
        needs_projection != (projection->value != NULL) ||
        (projection->value && row_count(projection) != output.width)) {
        DECLINE(chain, "the weights in %s are not those of its Dense module", module.folder);
        return;
    }
    struct builder *builder = chain->builder;
    output.value =
        emit_activation(builder, emit_linear(builder, input->value, weights->value, bias->value),
                        read_activation(chain, module.config));
    if (has_residual) {
        output.value =
            emit_add(builder, output.value,
                     projection->value ? emit_linear(builder, input->value, projection->value, NULL)
                                       : input->value);
    }
    chain_write(chain, output_name(chain, module), output);
}

/* The weights give the sizes, and whether there is a bias. */
static const char *const dense_keys[] = {"activation_function",
                                         "use_residual",
                                         "module_*_name",
                                         "in_features",
                                         "out_features",
                                         "bias",
                                         NULL};

const struct module_kind dense_module = {"Dense", dense_keys, true, build_dense};

static void build_layer_norm(struct module_chain *chain, struct sentence_module module)
{
    const struct feature *input = chain_read_computed(chain, module, EMBEDDING);
    if (!input) {
        return;
    }
    struct module_weight weights[] = {
        {"norm.weight", .shape = SHAPE(input->width)},
        {"norm.bias", .shape = SHAPE(input->width)},
    };
    if (module_read_weights(chain, module, weights, COUNT_OF(weights))) {
        struct feature output = *input;
        output.value = BUILD(chain->builder, OP_LAYER_NORM, (union op_args){.epsilon = 1e-5},
                             input->value, weights[0].value, weights[1].value);
        chain_write(chain, EMBEDDING, output);
    }
}

const struct module_kind layer_norm_module = {"LayerNorm", (const char *const[]){"dimension", NULL},
                                              false, build_layer_norm};

static void build_normalisation(struct module_chain *chain, struct sentence_module module)
{
    const struct feature *input = chain_read_computed(chain, module, input_name(chain, module));
    if (input && input->is_per_token && !chain->transformer) {
        DECLINE(chain, "Brine does not normalise each token of an exported program");
    } else if (input) {
        struct feature output = *input;
        output.value = build_unit_rows(chain->builder, input->value, input->width);
        chain->unnormalised = input->value;
        chain->normalised = output.value;
        chain_write(chain, output_name(chain, module), output);
    }
}

const struct module_kind normalise_module = {
    "Normalize", (const char *const[]){"module_*_name", NULL}, false, build_normalisation};

/* Dropout acts only in training. */
const struct module_kind dropout_module = {"Dropout", (const char *const[]){"dropout", NULL}, false,
                                           NULL};

/* Divides by the sample's standard deviation, with the epsilon outside the root. */
static struct value *standardise(struct builder *builder, struct value *x, int64_t width)
{
    x = emit_subtract(builder, x, emit_reduce(builder, REDUCTION_MEAN, x, 1U << 1));
    struct value *variance = emit_multiply(
        builder, emit_reduce(builder, REDUCTION_MEAN, emit_multiply(builder, x, x), 1U << 1),
        emit_float(builder, (double)width / (double)(width - 1)));
    return emit_divide(
        builder, x,
        emit_add(builder, emit_unary(builder, FUNCTION_SQRT, variance), emit_float(builder, 1e-5)));
}

/* Sets all but the largest numbers of each row to 0. */
static struct value *keep_largest(struct builder *builder, struct value *x, int64_t count)
{
    union op_args along_rows = {.indexed.axis = 1};
    struct value *places = BUILD(builder, OP_SORT, (union op_args){.is_descending = true}, x,
                                 emit_integer(builder, count));
    return BUILD(builder, OP_PUT, along_rows, BUILD(builder, OP_TAKE, along_rows, x, places),
                 places, emit_multiply(builder, x, emit_float(builder, 0)));
}

static void build_auto_encoder(struct module_chain *chain, struct sentence_module module)
{
    int64_t width = module_read_integer(chain, module, "hidden_dim", 512);
    int64_t stated_count = chain->importer->files->sentence.max_active_count;
    int64_t kept_count =
        stated_count > 0 ? stated_count : module_read_integer(chain, module, "k", 8);
    if (kept_count < 1 || kept_count > width) {
        DECLINE(chain, "k in %s/config.json, or max_active_dims, is not from 1 to hidden_dim",
                module.folder);
    }
    const struct feature *input = chain_read_computed(chain, module, EMBEDDING);
    if (!input) {
        return;
    }
    /* A file may hold the tied matrix under either name. */
    struct module_weight weights[] = {
        {"pre_bias", .shape = SHAPE(input->width)},
        {"latent_bias", .shape = SHAPE(width)},
        {"encoder.weight", SHAPE(width, input->width), .is_optional = true},
        {"decoder.linear.weight", SHAPE(width, input->width), .is_optional = true},
        {"stats_last_nonzero", .is_unused = true},
    };
    bool is_read = module_read_weights(chain, module, weights, COUNT_OF(weights));
    struct value *matrix = weights[2].value ? weights[2].value : weights[3].value;
    if (!is_read || !matrix) {
        DECLINE(chain, "%s lacks the weight encoder.weight", module.folder);
        return;
    }
    struct builder *builder = chain->builder;
    struct value *x = module_read_flag(chain, module, "normalize")
                          ? standardise(builder, input->value, input->width)
                          : input->value;
    x = emit_linear(builder, emit_subtract(builder, x, weights[0].value), matrix, weights[1].value);
    x = emit_activation(builder, x, (struct activation){.kind = ACTIVATION_RELU});
    chain_write(chain, EMBEDDING,
                (struct feature){.value = keep_largest(builder, x, kept_count), .width = width});
}

static const char *const auto_encoder_keys[] = {"input_dim", "hidden_dim", "k", "normalize",
                                                /* These two serve in training. */
                                                "k_aux", "dead_threshold", NULL};

const struct module_kind auto_encoder_module = {"SparseAutoEncoder", auto_encoder_keys, true,
                                                build_auto_encoder};
