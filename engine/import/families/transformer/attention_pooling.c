/* The query is a constant, so no token needs a key or a value of its own. The query is folded into
 * the keys' projection at load, and the values' projection follows the weighted sum. */
#include "engine/import/families/transformer/attention_pooling.h"

#include <math.h>

/* The copy lets the joint weight be freed. The last part takes any odd rows of a damaged weight. */
static struct value *copy_rows(struct builder *builder, struct value *joint, int64_t first_row,
                               int64_t end_row)
{
    return BUILD(builder, OP_COPY, NO_ARGS,
                 emit_fixed_slice(builder, joint, 0, first_row, end_row));
}

void attention_pooling_take_joint(const struct transformer *transformer, const char *stem,
                                  int first, struct attention_pooling *pooling)
{
    struct importer *importer = transformer->importer;
    struct name name = in_backbone(importer, stem);
    struct value *weight = take_weight(importer, name_of("%sweight", name.text).text, 2);
    struct value *bias = take_weight(importer, name_of("%sbias", name.text).text, 1);
    build_name_layer(&importer->builder, "%sweight", name.text);
    for (int i = first; i < 3; i++) {
        int64_t start = (i - first) * transformer->width;
        int64_t end = i < 2 ? start + transformer->width : INT64_MAX;
        pooling->weights[i] = copy_rows(&importer->builder, weight, start, end);
        pooling->biases[i] = copy_rows(&importer->builder, bias, start, end);
    }
}

static struct value *reshape(struct builder *builder, struct value *x, struct shape shape)
{
    struct sizes sizes = {.rank = shape.rank};
    for (int axis = 0; axis < shape.rank; axis++) {
        sizes.dims[axis] = emit_integer(builder, shape.dims[axis]);
    }
    return emit_reshape(builder, x, sizes);
}

/* Returns [heads, width]: each row gives one head's score for a token. The keys' bias adds the same
 * to every token's score, so the softmax cancels it. */
static struct value *build_scoring_weight(const struct transformer *transformer,
                                          const struct attention_pooling *pooling)
{
    struct builder *builder = &transformer->importer->builder;
    int64_t head_width = transformer_head_width(transformer);
    struct value *query =
        emit_linear(builder, pooling->probe, pooling->weights[0], pooling->biases[0]);
    query = emit_multiply(builder, query, emit_float(builder, 1 / sqrt((double)head_width)));
    struct value *rows =
        BUILD(builder, OP_MATMUL, NO_ARGS,
              reshape(builder, query, SHAPE(transformer->head_count, 1, head_width)),
              reshape(builder, pooling->weights[1],
                      SHAPE(transformer->head_count, head_width, transformer->width)));
    return emit_flatten(builder, rows, 0, 1);
}

static struct value *attend(const struct transformer *transformer, struct value *tokens,
                            const struct attention_pooling *pooling)
{
    struct builder *builder = &transformer->importer->builder;
    int64_t width = transformer->width;
    struct value *scores =
        emit_linear(builder, tokens, build_scoring_weight(transformer, pooling), NULL);
    union op_args tokens_last = {.permute = {.rank = 3, .axes = {0, 2, 1}}};
    struct value *shares = BUILD(builder, OP_SOFTMAX, (union op_args){.softmax.axis = -1},
                                 BUILD(builder, OP_PERMUTE, tokens_last, scores));
    struct value *sums = BUILD(builder, OP_MATMUL, NO_ARGS, shares, tokens);
    /* A grouped convolution gives each head's sum only that head's rows of the projection. */
    struct value *values = emit_convolution(
        builder, reshape(builder, sums, SHAPE(-1, transformer->head_count * width, 1, 1)),
        reshape(builder, pooling->weights[2], SHAPE(width, width, 1, 1)), pooling->biases[2],
        square_window(1, 1, 1, 0), transformer->head_count);
    return emit_flatten(builder, values, 1, -1);
}

struct value *build_attention_pooling(const struct transformer *transformer, struct value *tokens,
                                      const struct attention_pooling *pooling)
{
    struct importer *importer = transformer->importer;
    build_name_layer(&importer->builder, "the attention pooling");
    struct value *x = build_linear_layer(importer, attend(transformer, tokens, pooling),
                                         in_backbone(importer, pooling->output).text);
    struct value *y = transformer_build_norm(transformer, x, pooling->norm);
    y = build_linear_layer(importer, y, in_backbone(importer, pooling->mlp_input).text);
    y = emit_activation(&importer->builder, y, transformer->activation);
    y = build_linear_layer(importer, y, in_backbone(importer, pooling->mlp_output).text);
    return emit_add(&importer->builder, y, x);
}
