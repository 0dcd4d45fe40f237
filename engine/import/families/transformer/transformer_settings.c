/* A transformer's sizes and settings, from its weights, config.json and brine.json. */
#include "engine/import/families/transformer/transformer.h"

#include <inttypes.h>

const char *const layer_type_names[] = {"full_attention", "sliding_attention", NULL};

struct transformer transformer_begin(struct importer *importer,
                                     const struct transformer_layout *layout,
                                     const struct transformer_config *config, int64_t width)
{
    bool has_defaults = config_has_model_type(importer);
    bool heads_fit = config->head_count > 0 && width % config->head_count == 0;
    struct transformer transformer = {
        .importer = importer,
        .layout = *layout,
        .config = config,
        .width = width,
        .depth = count_layers(importer, in_backbone(importer, layout->layers).text),
        .head_count = has_defaults && heads_fit ? config->head_count : 0,
        .epsilon = has_defaults ? config->epsilon : config->published_epsilon,
        .activation = config->activation.kind == ACTIVATION_NONE
                          ? (struct activation){.kind = ACTIVATION_GELU}
                          : config->activation,
    };
    for (enum bias_place place = 0; place < BIAS_PLACE_COUNT; place++) {
        transformer.has_bias[place] = !config->lacks_bias[place];
    }
    return transformer;
}

static struct json_field optional_key(const struct transformer *transformer, const char *key)
{
    return key ? config_option(transformer->importer, key) : (struct json_field){0};
}

static int64_t standard_head_count(const struct transformer *transformer)
{
    struct importer *importer = transformer->importer;
    for (const struct standard_size *size = transformer->config->standard_sizes;
         size && size->width; size++) {
        if (size->width == transformer->width && size->depth == transformer->depth) {
            add_note(importer,
                     "assumed %" PRId64 " attention heads, the standard for width %" PRId64
                     " and %d layers; num_attention_heads in brine.json overrides that",
                     size->head_count, size->width, size->depth);
            return size->head_count;
        }
    }
    REFUSE_WITH(importer, BY_ASKING_FOR("num_attention_heads"), ERROR_INVALID_CHECKPOINT,
                "the file is a %s of width %" PRId64
                " with %d layers, and its weights do not tell the "
                "number of attention heads. Serve it in a folder with its config.json, or set "
                "num_attention_heads in brine.json",
                importer->definition->architecture, transformer->width, transformer->depth);
    return 1;
}

static void read_head_count(struct transformer *transformer)
{
    const struct transformer_config *config = transformer->config;
    struct json_field stated =
        json_or(find_option(transformer->importer, SETTING_HEAD_COUNT, config->keys.head_count),
                optional_key(transformer, config->keys.other_head_count));
    if (stated.value) {
        transformer->head_count = json_as_integer(stated, 1);
        if (transformer->head_count < 1 ||
            (!transformer->head_width && transformer->width % transformer->head_count != 0)) {
            JSON_REFUSE(stated, ERROR_INVALID_ARGUMENT,
                        "that does not divide the model's width, %" PRId64, transformer->width);
            transformer->head_count = 1;
        }
    } else if (transformer->head_count == 0) {
        transformer->head_count = standard_head_count(transformer);
    }
}

int64_t transformer_head_width(const struct transformer *transformer)
{
    return transformer->head_width ? transformer->head_width
                                   : transformer->width / transformer->head_count;
}

/* The keys' projection shows their count of heads. */
static void read_key_head_count(struct transformer *transformer)
{
    struct importer *importer = transformer->importer;
    struct name keys =
        transformer_part_name(transformer, 0, transformer->layout.attention.projections[1]);
    int64_t row_count = weight_shape(importer, name_of("%s.weight", keys.text).text, 2).dims[0];
    transformer->key_head_count = row_count / transformer_head_width(transformer);
    check_config_size(importer, transformer->config->keys.key_head_count,
                      transformer->key_head_count);
}

static struct name bias_name(const struct transformer_layout *layout, enum bias_place place)
{
    if (place == BIAS_QKV && layout->attention.joint_projection) {
        return name_of("%sbias", layout->attention.joint_projection);
    }
    const char *const parts[] = {
        [BIAS_QKV] = layout->attention.projections[0],
        [BIAS_ATTENTION_OUTPUT] = layout->attention.output,
        [BIAS_MLP_INPUT] = layout->mlp.input,
        [BIAS_MLP_OUTPUT] = layout->mlp.output,
        [BIAS_NORM] = layout->mlp.norm,
    };
    return name_of("%s.bias", parts[place]);
}

/* A variant leaves a bias out of every layer. One that only some layers lack is missing. */
static void read_bias(struct transformer *transformer, enum bias_place place)
{
    struct name bias = bias_name(&transformer->layout, place);
    bool is_saved = false;
    for (int layer = 0; layer < transformer->depth; layer++) {
        is_saved |= has_weight(transformer->importer,
                               transformer_part_name(transformer, layer, bias.text).text);
    }
    transformer->has_bias[place] = json_as_flag(
        optional_key(transformer, transformer->config->keys.has_bias[place]), is_saved);
}

struct name transformer_read_settings(struct transformer *transformer)
{
    struct importer *importer = transformer->importer;
    const struct transformer_config *config = transformer->config;
    if (config->keys.width) {
        check_config_size(importer, config->keys.width, transformer->width);
        check_config_size(importer, config->keys.depth, transformer->depth);
    }
    transformer->head_width = json_as_integer_in(optional_key(transformer, config->keys.head_width),
                                                 1, INT32_MAX, transformer->head_width);
    read_head_count(transformer);
    if (config->keys.key_head_count) {
        read_key_head_count(transformer);
    }
    for (enum bias_place place = 0; place < BIAS_PLACE_COUNT; place++) {
        if (config->keys.has_bias[place]) {
            read_bias(transformer, place);
        }
    }
    struct json_field activation =
        config->keys.activation ? find_option(importer, SETTING_ACTIVATION, config->keys.activation)
                                : (struct json_field){0};
    struct json_field epsilon = config->keys.epsilon
                                    ? find_option(importer, SETTING_EPSILON, config->keys.epsilon)
                                    : (struct json_field){0};
    transformer->activation = option_activation(activation, transformer->activation);
    transformer->epsilon = json_as_number(epsilon, 0, transformer->epsilon);
    return name_of("%s%s", activation.value || !config->keys.activation ? "" : "GELU, ",
                   epsilon.value ? "" : name_of("layer-norm eps %g, ", transformer->epsilon).text);
}

void transformer_read_layer_types(struct transformer *transformer,
                                  bool (*is_sliding)(int layer, int64_t setting), int64_t setting)
{
    struct importer *importer = transformer->importer;
    struct json_field stated = json_typed(config_option(importer, "layer_types"), JSON_ARRAY);
    json_expect(stated, json_array_size(stated.value) == (size_t)transformer->depth,
                "a list with one type for each of the %d layers", transformer->depth);
    enum layer_type *types = SCRATCH_NEW(importer, enum layer_type, (size_t)transformer->depth);
    for (int layer = 0; types && layer < transformer->depth; layer++) {
        types[layer] = (enum layer_type)json_as_choice(
            json_item(stated, (size_t)layer), layer_type_names, ERROR_UNSUPPORTED_OPERATION,
            is_sliding(layer, setting) ? SLIDING_ATTENTION : FULL_ATTENTION);
    }
    transformer->layer_types = types;
}

void transformer_name_architecture(const struct transformer *transformer, const char *title)
{
    transformer->importer->definition->architecture = keep_text(
        transformer->importer, "%s, %d layers of width %" PRId64 " with %" PRId64 " heads", title,
        transformer->depth, transformer->width, transformer->head_count);
}
