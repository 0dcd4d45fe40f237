#include "engine/import/families/convolutional/resnet_stages.h"

enum {
    BASIC_UNIT_COUNT = 2,
    BOTTLENECK_UNIT_COUNT = 3,
    DEEP_STEM_UNIT_COUNT = 3,
    STEM_REDUCTION = 4,
};

static const struct resnet_names {
    struct unit_names stem;
    struct unit_names deep_stem[DEEP_STEM_UNIT_COUNT];
    const char *stage; /* a block is STAGE, a number, BLOCK, a number */
    int first_stage;
    const char *block;
    struct unit_names units[BOTTLENECK_UNIT_COUNT];
    struct unit_names shortcut;
    struct unit_names pooled_shortcut;
} namings[] = {
    [RESNET_TORCHVISION] =
        {
            .stem = {"conv1", "bn1"},
            .deep_stem = {{"conv1.0", "conv1.1"}, {"conv1.3", "conv1.4"}, {"conv1.6", "bn1"}},
            .stage = "layer",
            .first_stage = 1,
            .block = ".",
            .units = {{"conv1", "bn1"}, {"conv2", "bn2"}, {"conv3", "bn3"}},
            .shortcut = {"downsample.0", "downsample.1"},
            .pooled_shortcut = {"downsample.1", "downsample.2"},
        },
    [RESNET_TRANSFORMERS] =
        {
            .stem = {"embedder.embedder.convolution", "embedder.embedder.normalization"},
            .deep_stem = {{"embedder.embedder.0.convolution", "embedder.embedder.0.normalization"},
                          {"embedder.embedder.1.convolution", "embedder.embedder.1.normalization"},
                          {"embedder.embedder.2.convolution", "embedder.embedder.2.normalization"}},
            .stage = "encoder.stages.",
            .first_stage = 0,
            .block = ".layers.",
            .units = {{"layer.0.convolution", "layer.0.normalization"},
                      {"layer.1.convolution", "layer.1.normalization"},
                      {"layer.2.convolution", "layer.2.normalization"}},
            .shortcut = {"shortcut.convolution", "shortcut.normalization"},
            .pooled_shortcut = {"shortcut.1.convolution", "shortcut.1.normalization"},
        },
};

struct resnet {
    struct importer *importer;
    const struct resnet_options *options;
    const struct resnet_names *names;
    struct resnet_stages result;
};

/* How a block samples its input. Its first 3x3 convolution still has the dilation of the block
 * before. */
struct sampling {
    int64_t stride;
    int64_t first_dilation;
    int64_t dilation;
};

bool resnet_has_deep_stem(const struct importer *importer, const struct resnet_options *options)
{
    return has_unit(importer, options->prefix, namings[options->naming].deep_stem[0]);
}

struct shape resnet_stem_shape(struct importer *importer, const struct resnet_options *options)
{
    const struct resnet_names *names = &namings[options->naming];
    return unit_shape(importer, options->prefix,
                      resnet_has_deep_stem(importer, options) ? names->deep_stem[0] : names->stem);
}

static struct feature_map build_stem(struct resnet *resnet, struct value *image)
{
    struct importer *importer = resnet->importer;
    const struct resnet_options *options = resnet->options;
    bool is_deep = resnet_has_deep_stem(importer, options);
    const struct unit_names *units = is_deep ? resnet->names->deep_stem : &resnet->names->stem;
    int64_t stride = options->stem_stride ? options->stem_stride : 2;
    struct feature_map x = {image, resnet_stem_shape(importer, options).dims[1]};
    for (int i = 0; i < (is_deep ? DEEP_STEM_UNIT_COUNT : 1); i++) {
        x = build_unit(importer, x, options->prefix,
                       (struct unit){units[i], .stride = i == 0 ? stride : 1,
                                     .activation = options->activation});
    }
    if (!options->omits_max_pool) {
        union op_args args = {.pool = {.kind = POOL_MAX, .window = square_window(3, 3, 2, 1)}};
        x.value = BUILD(&importer->builder, OP_POOL, args, x.value);
    }
    return x;
}

/* In a dilated stage, timm keeps the size by averaging with a row and a column of zeros. */
static struct value *build_shortcut_pool(struct builder *builder, struct value *x,
                                         struct sampling sampling)
{
    struct pool_args pool = {
        .kind = POOL_AVERAGE, .window = square_window(2, 2, sampling.stride, 0), .rounds_up = true};
    if (sampling.dilation > 1) {
        pool.window.pad_after[0] = pool.window.pad_after[1] = 1;
        pool.counts_padding = true;
    }
    bool pools = sampling.stride > 1 || sampling.dilation > 1;
    return pools ? BUILD(builder, OP_POOL, (union op_args){.pool = pool}, x) : x;
}

static struct feature_map build_shortcut(struct resnet *resnet, struct feature_map x,
                                         const char *block, struct sampling sampling)
{
    struct importer *importer = resnet->importer;
    const struct resnet_names *names = resnet->names;
    if (has_layer(importer, name_of("%s%s", block, names->pooled_shortcut.norm).text)) {
        x.value = build_shortcut_pool(&importer->builder, x.value, sampling);
        return build_unit(importer, x, block, (struct unit){.names = names->pooled_shortcut});
    }
    if (sampling.stride > 1 || has_unit(importer, block, names->shortcut)) {
        return build_unit(importer, x, block,
                          (struct unit){names->shortcut, .stride = sampling.stride,
                                        .dilation = sampling.first_dilation});
    }
    return x;
}

static struct feature_map build_block(struct resnet *resnet, struct feature_map x,
                                      const char *block, struct sampling sampling)
{
    struct importer *importer = resnet->importer;
    const struct resnet_options *options = resnet->options;
    const struct unit_names *units = resnet->names->units;
    bool is_bottleneck = has_unit(importer, block, units[2]);
    int unit_count = is_bottleneck ? BOTTLENECK_UNIT_COUNT : BASIC_UNIT_COUNT;
    int first_3x3 = is_bottleneck ? 1 : 0;
    int strided_unit = options->strides_first_convolution ? 0 : first_3x3;

    struct feature_map shortcut = build_shortcut(resnet, x, block, sampling);
    for (int i = 0; i < unit_count; i++) {
        struct unit unit = {
            .names = units[i],
            .stride = i == strided_unit ? sampling.stride : 1,
            .dilation = i == first_3x3 ? sampling.first_dilation : sampling.dilation,
            .activation = i < unit_count - 1 ? options->inner_activation : (struct activation){0},
        };
        resnet->result.has_groups |= unit_shape(importer, block, units[i]).dims[1] < x.channels;
        x = build_unit(importer, x, block, unit);
    }
    resnet->result.layer_count += unit_count;
    x.value = emit_add(&importer->builder, x.value, shortcut.value);
    x.value = emit_activation(&importer->builder, x.value, options->activation);
    return x;
}

struct resnet_stages build_resnet_stages(struct importer *importer, struct value *image,
                                         const struct resnet_options *options)
{
    const struct resnet_names *names = &namings[options->naming];
    /* The count of layers begins with the stem and the classifier. */
    struct resnet resnet = {importer, options, names, {.layer_count = 2}};
    struct feature_map x = resnet.result.stem = build_stem(&resnet, image);
    struct sampling sampling = {.first_dilation = 1, .dilation = 1};
    int64_t reduction = STEM_REDUCTION;
    for (int stage = 0; stage < MAX_RESNET_STAGES; stage++) {
        struct name blocks = name_of("%s%s%d%s", options->prefix, names->stage,
                                     names->first_stage + stage, names->block);
        int block_count = count_layers(importer, blocks.text);
        if (stage > 0 && block_count == 0) {
            break;
        }
        sampling.stride = stage > 0 || options->strides_first_stage ? 2 : 1;
        if (options->output_stride && reduction >= options->output_stride) {
            sampling.dilation *= sampling.stride;
            sampling.stride = 1;
        }
        reduction *= sampling.stride;
        /* A first block is always looked for, so that a refusal names its weight. */
        for (int i = 0; i == 0 || i < block_count; i++) {
            x = build_block(&resnet, x, name_of("%s%d.", blocks.text, i).text, sampling);
            sampling = (struct sampling){1, sampling.dilation, sampling.dilation};
        }
        resnet.result.stages[resnet.result.stage_count++] = x;
    }
    return resnet.result;
}
