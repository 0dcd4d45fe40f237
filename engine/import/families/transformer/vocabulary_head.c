#include "engine/import/families/transformer/vocabulary_head.h"

#include <inttypes.h>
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

/* A constant with the rows `ids` of a weight or a bias. */
static struct value *pick_rows(struct importer *importer, struct value *table, const int64_t *ids,
                               size_t id_count)
{
    if (!table || !ids) {
        return table;
    }
    struct shape shape = table->constant.shape;
    int64_t row_count = shape.dims[0];
    size_t row_bytes = tensor_size_bytes(&table->constant) / (size_t)row_count;
    shape.dims[0] = (int64_t)id_count;
    struct value *rows = build_constant(&importer->builder, DTYPE_FP32, shape);
    for (size_t i = 0; rows && i < id_count; i++) {
        if (ids[i] < 0 || ids[i] >= row_count) {
            REFUSE(importer, ERROR_INVALID_CHECKPOINT,
                   "the token id %" PRId64 " is not among the vocabulary's %" PRId64, ids[i],
                   row_count);
            return NULL;
        }
        memcpy((char *)tensor_data(&rows->constant) + i * row_bytes,
               (const char *)tensor_data(&table->constant) + (size_t)ids[i] * row_bytes, row_bytes);
    }
    return rows;
}

struct value *build_vocabulary_logits(const struct transformer *transformer, struct value *x,
                                      const int64_t *ids, size_t id_count)
{
    struct importer *importer = transformer->importer;
    struct builder *builder = &importer->builder;
    const struct text_encoder *encoder = importer->family->description;
    const struct vocabulary_head *head = encoder->vocabulary_head;
    x = build_head_transform(transformer, &head->transform, x);

    /* A file leaves out one name of each tied pair. */
    struct name weight_name = name_of("%s.weight", head->decoder);
    if (!has_weight(importer, weight_name.text) &&
        json_as_flag(config_option(importer, "tie_word_embeddings"), !head->is_untied_by_default)) {
        weight_name = name_of("%s%s.weight", importer->backbone, encoder->embeddings->words);
    }
    struct name bias_name = name_of("%s.bias", head->decoder);
    if (head->bias && !has_weight(importer, bias_name.text)) {
        bias_name = name_of("%s", head->bias);
    }
    struct value *weight = take_weight(importer, weight_name.text, 2);
    struct value *bias = head->bias || has_weight(importer, bias_name.text)
                             ? take_weight(importer, bias_name.text, 1)
                             : NULL;
    build_name_layer(builder, "%s", head->decoder);
    x = emit_linear(builder, x, pick_rows(importer, weight, ids, id_count),
                    pick_rows(importer, bias, ids, id_count));

    double cap =
        head->soft_cap_key ? json_as_number(config_option(importer, head->soft_cap_key), 0, 0) : 0;
    if (cap > 0) {
        x = emit_activation(builder, emit_multiply(builder, x, emit_float(builder, 1 / cap)),
                            (struct activation){.kind = ACTIVATION_TANH});
        x = emit_multiply(builder, x, emit_float(builder, cap));
    }
    return x;
}
