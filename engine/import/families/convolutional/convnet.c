#include "engine/import/families/convolutional/convnet.h"

#include "engine/core/text/text_buffer.h"
#include "engine/import/signature.h"

#include <string.h>

/* The name of the layer that holds a part, in the stage that follows those built so far. */
static struct name name_part(const struct convnet *convnet, struct part part, int block)
{
    const struct convnet_layout *layout = convnet->design->layout;
    int stage =
        layout->first_stage_number + convnet->stage_count * (1 + layout->skipped_stage_numbers);
    struct name name = name_of("%s", convnet->prefix);
    for (const char *letter = part.layer; letter && *letter; letter++) {
        if (*letter == 'S' || *letter == 'P') {
            APPEND(name.text, "%d", stage - (*letter == 'P'));
        } else if (*letter == 'B' || *letter == 'N') {
            APPEND(name.text, "%d",
                   layout->first_block_number + block +
                       (*letter == 'N' ? convnet->block_count : 0));
        } else {
            APPEND(name.text, "%c", *letter);
        }
    }
    return name;
}

static struct name prefix_of(const struct convnet *convnet, struct part part, int block)
{
    return name_of("%s%s", name_part(convnet, part, block).text, part.layer ? "." : "");
}

static struct name stem_prefix(const struct convnet_layout *layout, const char *prefix)
{
    return layout->stem.layer ? name_of("%s%s.", prefix, layout->stem.layer)
                              : name_of("%s", prefix);
}

const struct block *convnet_stem_form(const struct importer *importer,
                                      const struct convnet_layout *layout, const char *prefix)
{
    return choose_form(importer, stem_prefix(layout, prefix).text, layout->stem.forms);
}

struct shape convnet_stem_shape(struct importer *importer, const struct convnet_layout *layout,
                                const char *prefix)
{
    return unit_shape(importer, stem_prefix(layout, prefix).text,
                      convnet_stem_form(importer, layout, prefix)->layers[0].names);
}

static int count_blocks(const struct importer *importer, const struct convnet *convnet)
{
    int count = 0;
    while (has_layer(importer, name_part(convnet, convnet->design->layout->block, count).text)) {
        count++;
    }
    return count;
}

/* In torchvision's ConvNeXt, the stem has the name that this transition would. */
static bool has_first_transition(const struct importer *importer, const struct convnet *convnet)
{
    const struct convnet_layout *layout = convnet->design->layout;
    struct name name = name_part(convnet, layout->transition, 0);
    return has_layer(importer, name.text) &&
           strcmp(name.text, name_part(convnet, layout->stem, 0).text) != 0;
}

/* `style` has the first block's stride and dilations. */
static struct feature_map build_stage(struct importer *importer, struct convnet *convnet,
                                      struct feature_map x, struct stage stage,
                                      struct block_style style)
{
    const struct convnet_layout *layout = convnet->design->layout;
    struct name transition = prefix_of(convnet, layout->transition, 0);
    if (layout->transition.forms &&
        (convnet->stage_count > 0 || has_first_transition(importer, convnet))) {
        x = build_block(importer, x, transition.text, layout->transition.forms, &style);
    }
    style.activation = stage.traits & USES_RELU ? RELU : style.activation;
    style.padding = stage.traits & PADS_EVENLY ? PADDING_EVEN : style.padding;
    int depth = stage.depth ? stage.depth : count_blocks(importer, convnet);
    /* A first block is always looked for, so that a refusal names its weight. */
    for (int block = 0; block == 0 || (block < depth && !has_failed(importer)); block++) {
        style.omits_shortcut =
            stage.traits & (HAS_NO_SHORTCUTS | (block == 0 ? HAS_NO_FIRST_SHORTCUT : 0));
        x = build_block(importer, x, prefix_of(convnet, layout->block, block).text,
                        layout->block.forms, &style);
        style.stride = 1;
        style.first_dilation = style.dilation;
    }
    convnet->block_count += has_failed(importer) ? 0 : depth;
    convnet->stages[convnet->stage_count++] = x;
    return x;
}

struct convnet build_convnet(struct importer *importer, struct value *image, const char *prefix,
                             const struct convnet_design *design)
{
    const struct convnet_layout *layout = design->layout;
    struct convnet convnet = {design, .prefix = prefix};
    struct block_style style = design->style;
    style.stride = design->stem_stride ? design->stem_stride : 2;
    style.first_dilation = style.dilation = 1;
    struct feature_map x = {image, convnet_stem_shape(importer, layout, prefix).dims[1]};
    x = convnet.stem =
        build_block(importer, x, stem_prefix(layout, prefix).text, layout->stem.forms, &style);

    struct stage stage = design->stages[0];
    int64_t total_stride = 1;
    for (int i = 0; i < MAX_STAGES; i++) {
        if (i > 0 && (design->repeats_last_stage ? count_blocks(importer, &convnet) == 0
                                                 : design->stages[i].stride == 0)) {
            break;
        }
        stage = design->stages[i].stride ? design->stages[i] : stage;
        bool dilates = design->most_stride && total_stride >= design->most_stride;
        style.stride = dilates ? 1 : stage.stride;
        style.first_dilation = style.dilation;
        style.dilation *= dilates ? stage.stride : 1;
        total_stride *= style.stride;
        x = build_stage(importer, &convnet, x, stage, style);
    }
    return convnet;
}

struct convnet build_convnet_on_input(struct importer *importer, const char *input_name,
                                      const struct convnet_design *design)
{
    int64_t channels = convnet_stem_shape(importer, design->layout, importer->backbone).dims[1];
    struct value *image =
        build_image_input(importer, input_name, channels, FREE_DIMENSION, FREE_DIMENSION);
    return build_convnet(importer, image, importer->backbone, design);
}

struct feature_map build_convnet_top(struct importer *importer, const struct convnet *convnet)
{
    struct part top = convnet->design->layout->top;
    struct feature_map x = convnet->stages[convnet->stage_count - 1];
    return top.forms ? build_block(importer, x, prefix_of(convnet, top, 0).text, top.forms,
                                   &convnet->design->style)
                     : x;
}
