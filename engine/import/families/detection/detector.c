#include "engine/import/families/detection/detector.h"

#include "engine/core/allocate.h"

#include <inttypes.h>
#include <math.h>

enum {
    DEFAULT_HEAD_COUNT = 8,
};

struct transformer stack_begin(struct importer *importer, const char *layers, int64_t width,
                               struct stack_keys keys)
{
    static const struct transformer_config no_keys = {.epsilon = 1e-5};
    bool is_old = has_layer(importer, name_of("%s%s0.fc1", importer->backbone, layers).text);
    struct transformer_layout layout = {
        .layers = layers,
        .norm_placement = POST_NORM,
        .mlp = {.norm = "final_layer_norm",
                .input = is_old ? "fc1" : "mlp.fc1",
                .output = is_old ? "fc2" : "mlp.fc2"},
    };
    struct transformer stack = transformer_begin(importer, &layout, &no_keys, width);
    check_config_size(importer, keys.depth, stack.depth);
    stack.activation =
        option_activation(config_option(importer, keys.activation), keys.default_activation);
    struct json_field head_count = config_option(importer, keys.head_count);
    stack.head_count = json_as_integer_in(head_count, 1, INT32_MAX, DEFAULT_HEAD_COUNT);
    json_expect(head_count, width % stack.head_count == 0, "a divisor of the width, %" PRId64,
                width);
    return stack;
}

struct positioned_attention {
    struct value *positions;
    struct encoded_image memory;
};

static struct value *combine(const struct transformer *stack, struct value *const qkv[3], int layer)
{
    (void)layer;
    struct value *is_seen = ((const struct positioned_attention *)stack->context)->memory.is_seen;
    struct attention_args args = {.head_count = stack->head_count};
    args.masks[0] = (struct mask_rule){is_seen ? MASK_KEEPS : MASK_NONE, -INFINITY};
    struct value *inputs[ATTENTION_MASKS + 1] = {qkv[0], qkv[1],
                                                 qkv[2], [ATTENTION_MASKS] = is_seen};
    return build_node(&stack->importer->builder, OP_ATTENTION, (union op_args){.attention = args},
                      inputs, COUNT_OF(inputs));
}

static struct value *attend(const struct transformer *stack, struct value *x, int layer)
{
    const struct positioned_attention *attention = stack->context;
    const struct encoded_image *memory = &attention->memory;
    struct value *queries =
        attention->positions ? emit_add(&stack->importer->builder, x, attention->positions) : x;
    struct value *sources[] = {queries, memory->tokens ? memory->keys : queries,
                               memory->tokens ? memory->tokens : x};
    return transformer_attend(stack, sources, layer);
}

struct value *stack_attend(const struct transformer *stack, struct value *x, int layer,
                           const char *name, struct value *positions, struct encoded_image memory)
{
    struct name projections[] = {name_of("%s.q_proj", name), name_of("%s.k_proj", name),
                                 name_of("%s.v_proj", name)};
    struct name output = name_of("%s.o_proj", name);
    if (!has_layer(stack->importer, transformer_part_name(stack, layer, output.text).text)) {
        output = name_of("%s.out_proj", name);
    }
    struct transformer named = *stack;
    for (size_t i = 0; i < COUNT_OF(projections); i++) {
        named.layout.attention.projections[i] = projections[i].text;
    }
    named.layout.attention.output = output.text;
    named.combine = combine;
    named.context = &(struct positioned_attention){positions, memory};
    return transformer_add_branch(
        &named, x, layer, (struct branch){attend, .norm = name_of("%s_layer_norm", name).text});
}

struct value *stack_add_mlp(const struct transformer *stack, struct value *x, int layer)
{
    return transformer_add_branch(
        stack, x, layer, (struct branch){transformer_build_mlp, .norm = stack->layout.mlp.norm});
}

struct value *build_prediction_mlp(struct importer *importer, struct value *x, const char *name)
{
    struct name layers = name_of("%s.layers.", name);
    int count = count_layers(importer, layers.text);
    for (int i = 0; i == 0 || i < count; i++) {
        x = i > 0 ? emit_activation(&importer->builder, x, RELU) : x;
        x = build_linear_layer(importer, x, name_of("%s%d", layers.text, i).text);
    }
    return x;
}

struct value *emit_sigmoid(struct builder *ir, struct value *x)
{
    return emit_activation(ir, x, (struct activation){.kind = ACTIVATION_SIGMOID});
}
