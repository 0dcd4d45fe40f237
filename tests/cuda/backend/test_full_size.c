/* The layers of the served families at their real sizes, planned by the real cuDNN for an H100.
 * Nothing is computed. */
#include "engine/core/allocate.h"
#include "engine/graph/emit/matrices.h"
#include "engine/graph/passes/passes.h"
#include "tests/cuda/backend/emulated.h"
#include "tests/engine/whole_run.h"

#include <string.h>

static struct error error;
static struct builder builder;
static int64_t convolution_count;

static void begin_graph(void)
{
    CONFIGURE(checks_only, true);
    builder = (struct builder){.graph = graph_create(&error), .error = &error};
    convolution_count = 0;
}

/* The work of one run, once any fused kernel has been built. Releases the graph and the inputs. */
static struct stand_in_work_done run_graph(struct value *output, enum precision precision,
                                           struct tensor *inputs, int64_t max_sequence_length)
{
    build_output(&builder, output);
    cr_assert(!builder.failed && graph_optimise(builder.graph, &error), "%s", error.message);
    struct cuda_options options = options_in(precision);
    struct backend *backend = gpu_open(&options);
    struct runner *runner = runner_create(backend, builder.graph, "model", &error);
    cr_assert_not_null(runner, "%s", error.message);

    struct worker worker = {.arena.memory = backend->memory};
    struct stand_in_work_done before = {0};
    for (int run = 0; run < 2; run++) {
        backend_await_kernels(backend);
        before = stand_in_work_done();
        struct bundle *outputs = runner_run(runner, &worker, inputs, max_sequence_length, &error);
        cr_assert_not_null(outputs, "%s in %s", error.message, precision_name(precision));
        bundle_release(outputs);
    }
    struct stand_in_work_done after = stand_in_work_done();
    runner_destroy(runner);
    arena_release(&worker.arena);
    backend_destroy(backend);
    for (size_t i = 0; i < builder.graph->input_count; i++) {
        tensor_release(&inputs[i]);
    }
    graph_destroy(builder.graph);
    return (struct stand_in_work_done){
        .kernels = after.kernels - before.kernels,
        .matmuls = after.matmuls - before.matmuls,
        .convolutions = after.convolutions - before.convolutions,
        .fused_attentions = after.fused_attentions - before.fused_attentions,
    };
}

static struct value *add_input(struct tensor *input, enum dtype dtype, struct shape shape)
{
    cr_assert(TENSOR_CREATE(input, dtype, shape, "a test", &error));
    memset(tensor_data(input), 0, tensor_size_bytes(input));
    return build_input(&builder);
}

struct layer {
    int64_t input_width;
    int64_t output_width;
    int64_t size;
    int64_t stride;
    int64_t groups;
};

static struct value *convolve(struct value *x, struct layer layer)
{
    int64_t padding = layer.size % 2 ? layer.size / 2 : 0;
    struct window window = {2,      {layer.size, layer.size}, {layer.stride, layer.stride},
                            {1, 1}, {padding, padding},       .pad_after = {padding, padding}};
    struct shape filter =
        SHAPE(layer.output_width, layer.input_width / layer.groups, layer.size, layer.size);
    convolution_count++;
    return emit_convolution(&builder, x, build_filled(&builder, filter, 0),
                            build_filled(&builder, SHAPE(layer.output_width), 0), window,
                            layer.groups);
}

static struct value *rectify(struct value *x)
{
    return emit_activation(&builder, x, (struct activation){.kind = ACTIVATION_RELU});
}

struct resnet {
    int64_t inner_width; /* of the first stage's bottlenecks; 0 for basic blocks */
    int64_t groups;
    bool strides_first; /* in the 1x1 convolution */
};

static struct value *add_block(struct value *x, struct resnet resnet, struct layer whole, int stage)
{
    struct value *shortcut = whole.input_width == whole.output_width ? x : convolve(x, whole);
    int64_t inner = resnet.inner_width << stage;
    if (inner == 0) {
        x = rectify(
            convolve(x, (struct layer){whole.input_width, whole.output_width, 3, whole.stride, 1}));
        x = convolve(x, (struct layer){whole.output_width, whole.output_width, 3, 1, 1});
    } else {
        int64_t first_stride = resnet.strides_first ? whole.stride : 1;
        x = rectify(convolve(x, (struct layer){whole.input_width, inner, 1, first_stride, 1}));
        x = rectify(convolve(
            x, (struct layer){inner, inner, 3, whole.stride / first_stride, resnet.groups}));
        x = convolve(x, (struct layer){inner, whole.output_width, 1, 1, 1});
    }
    return rectify(emit_add(&builder, x, shortcut));
}

static struct value *add_trunk(struct value *x, struct resnet resnet, const int block_counts[4])
{
    x = rectify(convolve(x, (struct layer){3, 64, 7, 2, 1}));
    struct pool_args pool = {POOL_MAX,
                             .window = {2, {3, 3}, {2, 2}, {1, 1}, {1, 1}, .pad_after = {1, 1}}};
    x = BUILD(&builder, OP_POOL, (union op_args){.pool = pool}, x);
    int64_t width = 64;
    for (int stage = 0; stage < 4; stage++) {
        int64_t output_width = (resnet.inner_width ? 256 : 64) << stage;
        for (int block = 0; block < block_counts[stage]; block++) {
            int64_t stride = stage > 0 && block == 0 ? 2 : 1;
            x = add_block(x, resnet, (struct layer){width, output_width, 1, stride, 1}, stage);
            width = output_width;
        }
    }
    return x;
}

/* Two blocks to a stage: deeper networks only repeat the second. */
static void check_resnet(struct resnet resnet, enum precision precision, int64_t batch)
{
    begin_graph();
    struct tensor input;
    struct value *x = add_input(&input, DTYPE_FP32, SHAPE(batch, 3, 224, 224));
    x = add_trunk(x, resnet, (int[]){2, 2, 2, 2});
    struct stand_in_work_done work = run_graph(x, precision, &input, 0);
    cr_expect_eq(work.convolutions, convolution_count);
    cr_expect_eq(work.kernels, 3,
                 "all is fused but for two copies and the pool, yet %ld kernels ran in %s",
                 (long)work.kernels, precision_name(precision));
}

static void check_resnet_everywhere(struct resnet resnet)
{
    for (enum precision precision = 0; precision < FLOAT_PRECISION_COUNT; precision++) {
        check_resnet(resnet, precision, precision % 2 ? 32 : 1);
    }
}

Test(full_size, resnet_50)
{
    for (enum precision precision = 0; precision < FLOAT_PRECISION_COUNT; precision++) {
        check_resnet((struct resnet){64, 1, false}, precision, 1);
        check_resnet((struct resnet){64, 1, false}, precision,
                     precision == PRECISION_FP16 ? 128 : 8);
    }
}

Test(full_size, resnet_50_is_57_launches_and_one_more_for_an_images_levels)
{
    begin_graph();
    struct tensor input;
    struct value *x = add_input(&input, DTYPE_FP32, SHAPE(1, 3, 224, 224));
    x = add_trunk(x, (struct resnet){64, 1, false}, (int[]){3, 4, 6, 3});
    x = BUILD(&builder, OP_ADAPTIVE_POOL,
              ((union op_args){.adaptive_pool = {POOL_AVERAGE, 2, .size = {1, 1}}}), x);
    x = BUILD(&builder, OP_FLATTEN, ((union op_args){.flatten = {1, -1}}), x);
    x = emit_linear(&builder, x, build_filled(&builder, SHAPE(1000, 2048), 0),
                    build_filled(&builder, SHAPE(1000), 0));
    struct stand_in_work_done work = run_graph(x, PRECISION_FP16, &input, 0);
    cr_expect_eq(work.convolutions, 53);
    cr_expect_eq(work.kernels + work.matmuls, 4);
}

Test(full_size, resnet_18)
{
    check_resnet_everywhere((struct resnet){0, 1, false});
}

Test(full_size, resnet_with_early_strides)
{
    check_resnet_everywhere((struct resnet){64, 1, true});
}

Test(full_size, wide_resnet)
{
    check_resnet_everywhere((struct resnet){128, 1, false});
}

Test(full_size, resnext)
{
    check_resnet_everywhere((struct resnet){128, 32, false});
}

Test(full_size, vit_patches)
{
    const struct layer layers[] = {{3, 768, 16, 16, 1}, {3, 768, 32, 32, 1}, {3, 1280, 14, 14, 1}};
    for (size_t i = 0; i < COUNT_OF(layers) * FLOAT_PRECISION_COUNT; i++) {
        begin_graph();
        struct tensor input;
        struct value *x = add_input(&input, DTYPE_FP32, SHAPE(i % 2 ? 1 : 8, 3, 224, 224));
        x = convolve(x, layers[i % COUNT_OF(layers)]);
        enum precision precision = (enum precision)(i / COUNT_OF(layers));
        cr_expect_eq(run_graph(x, precision, &input, 0).convolutions, 1);
    }
}

struct attention_case {
    int64_t batch;
    int64_t length;
    int64_t head_count;
    int64_t head_width;
    bool is_packed;
    enum precision precision;
};

static void check_attention(struct attention_case test)
{
    begin_graph();
    int64_t width = 3 * test.head_count * test.head_width;
    struct shape shape = test.is_packed ? SHAPE(test.batch * test.length, width)
                                        : SHAPE(test.batch, test.length, width);
    struct tensor inputs[3];
    struct value *operands[MAX_STEP_INPUTS];
    struct value *x = add_input(&inputs[0], DTYPE_FP32, shape);
    x = rectify(x);
    for (int i = ATTENTION_QUERY; i <= ATTENTION_VALUE; i++) {
        operands[i] = emit_fixed_slice(&builder, x, -1, i * width / 3, (i + 1) * width / 3);
    }
    if (test.is_packed) {
        operands[ATTENTION_OFFSETS] = add_input(&inputs[1], DTYPE_INT64, SHAPE(test.batch + 1));
        operands[ATTENTION_KEY_COUNTS] = add_input(&inputs[2], DTYPE_INT64, SHAPE(test.batch));
        for (int64_t i = 0; i < test.batch; i++) {
            ((int64_t *)tensor_data(&inputs[1]))[i + 1] = (i + 1) * test.length;
            ((int64_t *)tensor_data(&inputs[2]))[i] = test.length;
        }
    }
    x = build_node(&builder, OP_ATTENTION, (union op_args){.attention.head_count = test.head_count},
                   operands, test.is_packed ? 5 : 3);
    struct stand_in_work_done work =
        run_graph(x, test.precision, inputs, test.is_packed ? test.length : 0);
    cr_expect_eq(work.fused_attentions, 1);
    cr_expect_eq(work.matmuls, 0);
}

Test(full_size, bert_attention)
{
    check_attention((struct attention_case){1, 128, 12, 64, true, PRECISION_FP16});
    check_attention((struct attention_case){32, 128, 12, 64, true, PRECISION_BF16});
    check_attention((struct attention_case){2, 512, 16, 64, true, PRECISION_FP16});
    check_attention((struct attention_case){1, 4, 12, 32, true, PRECISION_FP16});
}

Test(full_size, vit_attention)
{
    check_attention((struct attention_case){8, 197, 12, 64, false, PRECISION_FP16});
    check_attention((struct attention_case){1, 257, 16, 80, false, PRECISION_BF16});
}

Test(full_size, cross_attention_with_grouped_heads_and_wider_values)
{
    begin_graph();
    struct tensor inputs[3];
    struct value *query = add_input(&inputs[0], DTYPE_FP32, SHAPE(2, 16, 100, 64));
    struct value *key = add_input(&inputs[1], DTYPE_FP32, SHAPE(2, 4, 300, 64));
    struct value *value = add_input(&inputs[2], DTYPE_FP32, SHAPE(2, 4, 300, 128));
    struct value *x = BUILD(&builder, OP_ATTENTION, NO_ARGS, query, key, value);
    cr_expect_eq(run_graph(x, PRECISION_BF16, inputs, 0).fused_attentions, 1);
}
