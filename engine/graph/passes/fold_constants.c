/* Computes at load what depends only on weights. */
#include "engine/graph/ops/op_table.h"
#include "engine/graph/passes/sweep.h"

bool fold_constants(struct sweep *sweep, struct node *node)
{
    return node_fold(node, sweep->error);
}

static struct value *new_fp32_constant(struct sweep *sweep, struct shape shape)
{
    struct tensor tensor;
    if (!TENSOR_CREATE(&tensor, DTYPE_FP32, shape, "folded weights", sweep->error)) {
        return NULL;
    }
    struct value *value = graph_new_constant(sweep->graph, &tensor, sweep->error);
    tensor_release(&tensor);
    return value;
}

static float channel_value(const struct value *vector, int64_t channel)
{
    return vector ? *(const float *)tensor_element(&vector->constant, &channel) : 0;
}

/* Makes `node` the GEMM before it, with each output channel scaled and shifted. `shifts` may be
 * NULL. */
static bool fold_into_gemm(struct sweep *sweep, struct node *node, struct node *gemm,
                           const struct value *scales, const struct value *shifts)
{
    if (!scales->is_constant || (shifts && !shifts->is_constant) ||
        !tensor_is_contiguous(&gemm->inputs[GEMM_WEIGHT]->constant)) {
        return true;
    }
    struct value *old_weight = gemm->inputs[GEMM_WEIGHT];
    struct shape shape = old_weight->constant.shape;
    bool is_unshared =
        sweep_has_one_reader(sweep, old_weight) && old_weight->constant.buffer->references == 1;
    struct value *weight = is_unshared ? old_weight : new_fp32_constant(sweep, shape);
    struct value *bias = new_fp32_constant(sweep, SHAPE(shape.dims[0]));
    if (!weight || !bias) {
        return false;
    }
    int64_t filter_length = shape_product(&shape, 1, shape.rank);
    const float *old_filter = tensor_data(&old_weight->constant);
    float *filter = tensor_data(&weight->constant);
    float *biases = tensor_data(&bias->constant);
    for (int64_t channel = 0; channel < shape.dims[0]; channel++) {
        float scale = channel_value(scales, channel);
        for (int64_t i = 0; i < filter_length; i++) {
            filter[i] = old_filter[i] * scale;
        }
        old_filter += filter_length;
        filter += filter_length;
        biases[channel] = channel_value(gemm->inputs[GEMM_BIAS], channel) * scale +
                          channel_value(shifts, channel);
    }
    if (!is_unshared) {
        sweep_release_replaced(sweep, old_weight);
    }
    gemm->inputs[GEMM_WEIGHT] = weight;
    gemm->inputs[GEMM_BIAS] = bias;
    node_become(node, gemm);
    return true;
}

/* A batch norm folds only into a convolution: after a linear layer, axis 1 need not be the layer's
 * features. */
bool fold_batch_norm(struct sweep *sweep, struct node *node)
{
    const struct elementwise_args *args = &node->args.elementwise;
    bool is_batch_norm = node->op == OP_ELEMENTWISE && args->function == FUNCTION_MULTIPLY_ADD &&
                         args->is_per_channel;
    struct node *gemm = is_batch_norm ? sweep_plain_gemm(sweep, node->inputs[0]) : NULL;
    return !gemm || gemm->op != OP_CONVOLUTION ||
           fold_into_gemm(sweep, node, gemm, node->inputs[1], node->inputs[2]);
}

/* Once a LayerScale is in the linear layer's weights, the residual can join that layer too. */
bool fold_layer_scale(struct sweep *sweep, struct node *node)
{
    const struct elementwise_args *args = &node->args.elementwise;
    bool is_product =
        node->op == OP_ELEMENTWISE && args->function == FUNCTION_MULTIPLY && !args->is_per_channel;
    struct node *gemm = is_product ? sweep_plain_gemm(sweep, node->inputs[0]) : NULL;
    if (!gemm || gemm->op != OP_LINEAR) {
        return true;
    }
    const struct tensor *scales = &node->inputs[1]->constant;
    struct shape features = SHAPE(gemm->inputs[GEMM_WEIGHT]->constant.shape.dims[0]);
    return scales->dtype != DTYPE_FP32 || !shape_equal(&scales->shape, &features) ||
           fold_into_gemm(sweep, node, gemm, node->inputs[1], NULL);
}
