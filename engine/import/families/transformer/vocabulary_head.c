#include "engine/import/families/transformer/vocabulary_head.h"

#include <string.h>

struct value *build_head_transform(const struct transformer *transformer,
                                   const struct head_transform *transform, struct value *x)
{
    struct importer *importer = transformer->importer;
    if (!transform->dense) {
        return x;
    }
    bool has_bias =
        !transform->bias_key || json_as_flag(config_option(importer, transform->bias_key), false);
    struct activation activation = {.kind = ACTIVATION_GELU};
    if (transform->activation_key) {
        bool is_the_layers =
            strcmp(transform->activation_key, transformer->config->keys.activation) == 0;
        activation =
            is_the_layers
                ? transformer->activation
                : option_activation(config_option(importer, transform->activation_key), activation);
    }
    x = build_linear_layer_with(importer, x, transform->dense, has_bias);
    x = emit_activation(&importer->builder, x, activation);
    return transformer_build_named_norm(transformer, x, transform->norm);
}

struct vocabulary_input build_vocabulary_input(const struct transformer *transformer,
                                               struct value *x)
{
    struct importer *importer = transformer->importer;
    const struct text_encoder *encoder = importer->family->description;
    const struct vocabulary_head *head = encoder->vocabulary_head;
    x = build_head_transform(transformer, &head->transform, x);

    /* A file leaves out one name of each tied pair. */
    struct name weight_name = name_of("%s.weight", head->decoder);
    if (!has_weight(importer, weight_name.text) &&
        json_as_flag(config_option(importer, "tie_word_embeddings"), !head->is_untied_by_default)) {
        weight_name = backbone_weight(importer, encoder->embeddings->words);
    }
    struct name bias_name = name_of("%s.bias", head->decoder);
    if (head->bias && !has_weight(importer, bias_name.text)) {
        bias_name = name_of("%s", head->bias);
    }
    struct value *weight = take_weight(importer, weight_name.text, 2);
    struct value *bias = head->bias || has_weight(importer, bias_name.text)
                             ? take_weight(importer, bias_name.text, 1)
                             : NULL;
    build_name_layer(&importer->builder, "%s", head->decoder);
    int64_t word_count = weight ? weight->constant.shape.dims[0] : 0;
    if (weight && bias && bias->constant.shape.dims[0] != word_count) {
        REFUSE(importer, ERROR_INVALID_CHECKPOINT, "%s does not have a number for each row of %s",
               bias_name.text, weight_name.text);
    }
    double cap =
        head->soft_cap_key ? json_as_number(config_option(importer, head->soft_cap_key), 0, 0) : 0;
    return (struct vocabulary_input){x, weight, bias, has_failed(importer) ? 0 : word_count, cap};
}

/* A constant with some rows of a weight or a bias. */
static struct value *narrow_table(struct builder *builder, const struct value *table, int64_t start,
                                  int64_t end)
{
    if (!table) {
        return NULL;
    }
    struct tensor rows = table->constant;
    rows.offset += start * rows.strides[0];
    rows.shape.dims[0] = end - start;
    return build_weight(builder, &rows);
}

struct value *build_word_logits(struct builder *builder, const struct vocabulary_input *input,
                                int64_t start, int64_t end)
{
    struct value *x =
        emit_linear(builder, input->hidden, narrow_table(builder, input->weight, start, end),
                    narrow_table(builder, input->bias, start, end));
    if (input->soft_cap > 0) {
        x = emit_activation(builder,
                            emit_multiply(builder, x, emit_float(builder, 1 / input->soft_cap)),
                            (struct activation){.kind = ACTIVATION_TANH});
        x = emit_multiply(builder, x, emit_float(builder, input->soft_cap));
    }
    return x;
}
