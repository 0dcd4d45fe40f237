#include "tests/engine/trial.h"

#include "engine/graph/ops/op_table.h"
#include "engine/graph/ops/reference.h"
#include "engine/graph/passes/passes.h"
#include "tests/engine/whole_run.h"
#include "tests/support/compare.h"

#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

/* Relative L2 errors. Below fp32, a few times the rounding of one value: 2^-11, or 2^-8 in bf16. */
static const double tolerances[PRECISION_COUNT] = {
    [PRECISION_FP32] = FP32_TOLERANCE / 10,
    [PRECISION_TF32] = 2e-3,
    [PRECISION_FP16] = 2e-3,
    [PRECISION_BF16] = 1.6e-2,
    [PRECISION_INT8] = 7e-3, /* rounding two uniform factors to 255 levels gives sqrt(2) / 255 */
};

static uint64_t random_state = 1;

static uint32_t random_bits(void)
{
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(random_state >> 32);
}

void random_restart(void)
{
    random_state = 1;
}

int64_t random_between(int64_t least, int64_t most)
{
    return least + random_bits() % (most - least + 1);
}

static struct tensor random_tensor(struct shape shape, float scale)
{
    struct error error;
    struct tensor tensor;
    cr_assert(TENSOR_CREATE(&tensor, DTYPE_FP32, shape, "a test", &error));
    float *values = tensor_data(&tensor);
    for (int64_t i = 0; i < shape_element_count(&shape); i++) {
        values[i] = scale * (float)(random_bits() / 0x1p31 - 1);
    }
    return tensor;
}

struct window uniform_window(int rank, int64_t size, int64_t stride, int64_t padding)
{
    return (struct window){
        rank,
        {size, size, size},
        {stride, stride, stride},
        {1, 1, 1},
        {padding, padding, padding},
        {padding, padding, padding},
        .trims_padding = false,
    };
}

struct builder *trial_begin(struct trial *trial)
{
    *trial = (struct trial){.builder.error = &trial->error};
    trial->builder.graph = graph_create(&trial->error);
    cr_assert_not_null(trial->builder.graph);
    return &trial->builder;
}

struct value *trial_input(struct trial *trial, struct shape shape, float scale)
{
    trial->inputs[trial->input_count++] = random_tensor(shape, scale);
    return build_input(&trial->builder);
}

struct value *trial_weight(struct trial *trial, struct shape shape, float scale)
{
    struct tensor tensor = random_tensor(shape, scale);
    struct value *value = build_weight(&trial->builder, &tensor);
    tensor_release(&tensor);
    return value;
}

struct value *trial_integers(struct trial *trial, const int64_t *integers, size_t count)
{
    struct tensor *tensor = &trial->inputs[trial->input_count++];
    cr_assert(TENSOR_CREATE(tensor, DTYPE_INT64, SHAPE((int64_t)count), "a test", &trial->error));
    memcpy(tensor_data(tensor), integers, count * sizeof integers[0]);
    return build_input(&trial->builder);
}

static void set_element(const struct tensor *tensor, int64_t place, int64_t integer)
{
    size_t offset_bytes = (size_t)place * dtype_size_bytes(tensor->dtype);
    write_integer(tensor->dtype, (char *)tensor_data(tensor) + offset_bytes, integer);
}

static struct tensor random_whole_numbers(enum dtype dtype, struct shape shape, int64_t least,
                                          int64_t most)
{
    struct error error;
    struct tensor tensor;
    cr_assert(TENSOR_CREATE(&tensor, dtype, shape, "a test", &error));
    __int128 choice_count = (__int128)most - least + 1;
    for (int64_t i = 0; i < shape_element_count(&shape); i++) {
        uint64_t bits = (uint64_t)random_bits() << 32;
        bits |= random_bits();
        set_element(&tensor, i, (int64_t)(least + bits % choice_count));
    }
    return tensor;
}

struct value *trial_typed_input(struct trial *trial, enum dtype dtype, struct shape shape,
                                int64_t least, int64_t most)
{
    cr_assert_lt(trial->input_count, TRIAL_MAX_INPUTS);
    trial->inputs[trial->input_count++] = random_whole_numbers(dtype, shape, least, most);
    return build_input(&trial->builder);
}

struct value *trial_typed_constant(struct trial *trial, enum dtype dtype, struct shape shape,
                                   int64_t least, int64_t most)
{
    struct tensor tensor = random_whole_numbers(dtype, shape, least, most);
    struct value *value = graph_new_constant(trial->builder.graph, &tensor, &trial->error);
    tensor_release(&tensor);
    return value;
}

float *trial_last_input(struct trial *trial)
{
    return tensor_data(&trial->inputs[trial->input_count - 1]);
}

void trial_set_last_input(struct trial *trial, int64_t place, int64_t integer)
{
    set_element(&trial->inputs[trial->input_count - 1], place, integer);
}

static void evaluate_node(const struct node *node, struct tensor *values)
{
    const struct tensor *inputs[MAX_NODE_OPERANDS];
    struct error error;
    struct op_call call = node_op_call(node, values, inputs);
    cr_assert(op_evaluate(node->op, &call, &error), "%s", error.message);
}

/* Drops the bits that the back end would, so that how sensitive an operator is to its inputs does
 * not count against it. */
static void truncate_to_precision(const struct tensor *tensor)
{
    static const int dropped_bit_counts[PRECISION_COUNT] = {0, 13, 13, 16};
    if (!tensor->buffer || tensor->dtype != DTYPE_FP32) {
        return;
    }
    uint32_t *words = tensor->buffer->data;
    for (size_t i = 0; i < tensor->buffer->size_bytes / sizeof words[0]; i++) {
        words[i] &= UINT32_MAX << dropped_bit_counts[backend_variant_precision()];
    }
}

static struct bundle *run_reference(struct trial *trial)
{
    const struct graph *graph = trial->builder.graph;
    struct tensor *values = calloc(graph->value_count, sizeof values[0]);
    for (size_t id = 0; id < graph->value_count; id++) {
        values[id] = graph->values[id]->constant;
        truncate_to_precision(&values[id]);
    }
    for (size_t i = 0; i < trial->input_count; i++) {
        values[graph->inputs[i]->id] = trial->inputs[i];
        truncate_to_precision(&trial->inputs[i]);
    }
    for (size_t n = 0; n < graph->node_count; n++) {
        evaluate_node(graph->nodes[n], values);
    }
    struct tensor outputs[TRIAL_MAX_OUTPUTS];
    cr_assert_leq(graph->output_count, TRIAL_MAX_OUTPUTS);
    for (size_t i = 0; i < graph->output_count; i++) {
        outputs[i] = values[graph->outputs[i]->id];
    }
    struct bundle *bundle =
        bundle_create(host_memory(), outputs, graph->output_count, &trial->error);
    for (size_t i = 0; i < graph->output_count; i++) {
        tensor_copy(&outputs[i], &bundle->outputs[i]);
    }
    for (size_t id = 0; id < graph->value_count; id++) {
        if (graph->values[id]->producer) {
            tensor_release(&values[id]);
        }
    }
    free(values);
    return bundle;
}

/* Integers must be equal, NaNs and infinities in the same places, and the rest close. Overwrites
 * `actual`. */
static double output_error(const struct tensor *actual, const struct tensor *expected)
{
    if (expected->dtype != DTYPE_FP32) {
        size_t size_bytes = tensor_size_bytes(expected);
        return memcmp(tensor_data(actual), tensor_data(expected), size_bytes) == 0 ? 0 : INFINITY;
    }
    size_t count = (size_t)shape_element_count(&expected->shape);
    float *actuals = tensor_data(actual);
    float *finite = malloc((count + 1) * sizeof finite[0]);
    memcpy(finite, tensor_data(expected), count * sizeof finite[0]);
    for (size_t i = 0; i < count; i++) {
        if (isnan(finite[i]) ? isnan(actuals[i]) : isinf(finite[i]) && actuals[i] == finite[i]) {
            finite[i] = 0;
            actuals[i] = 0;
        }
    }
    double error = relative_l2_error(actuals, finite, count);
    free(finite);
    return error;
}

static void expect_refusal(struct trial *trial, struct runner *runner, struct worker *worker)
{
    const struct tensor *input = &trial->inputs[trial->input_count - 1];
    int64_t place = shape_element_count(&input->shape) - 1;
    int64_t good_integer = dtype_read_integer(
        input->dtype, (char *)tensor_data(input) + (size_t)place * dtype_size_bytes(input->dtype));
    struct error error;
    set_element(input, place, trial->bad_integer);
    cr_assert_null(runner_run(runner, worker, trial->inputs, trial->max_sequence_length, &error),
                   "nothing said that %s", trial->refusal);
    set_element(input, place, good_integer);
    cr_expect_eq(error.code, ERROR_INVALID_ARGUMENT, "%s", error.message);
    cr_expect_eq(strncmp(error.message, trial->refusal, strlen(trial->refusal)), 0, "%s",
                 error.message);
}

static void check_backend(struct trial *trial, struct backend *backend,
                          const struct bundle *expected, const char *label)
{
    struct error *error = &trial->error;
    struct worker worker = {.arena.memory = backend->memory};
    struct runner *runner = runner_create(backend, trial->builder.graph, "trial", error);
    cr_assert_not_null(runner, "%s: %s", label, error->message);
    /* Later runs find the arena holding the leavings of the first, and take any faster path. */
    int run_count = backend_device(backend).kind == DEVICE_CPU ? 2 : 3;
    for (int run = 0; run < run_count; run++) {
        if (trial->refusal) {
            expect_refusal(trial, runner, &worker);
        }
        struct bundle *actual =
            runner_run(runner, &worker, trial->inputs, trial->max_sequence_length, error);
        cr_assert_not_null(actual, "%s: %s", label, error->message);
        for (size_t i = 0; i < expected->output_count; i++) {
            cr_assert(shape_equal(&actual->outputs[i].shape, &expected->outputs[i].shape));
            cr_assert_eq(actual->outputs[i].dtype, expected->outputs[i].dtype);
            double distance = output_error(&actual->outputs[i], &expected->outputs[i]);
            cr_expect_leq(distance, tolerances[backend->precision],
                          "%s, output %zu %s, on %s: error %g", label, i,
                          shape_text(&actual->outputs[i].shape).text, backend->description,
                          distance);
        }
        bundle_release(actual);
        backend_await_kernels(backend);
    }
    runner_destroy(runner);
    arena_release(&worker.arena);
}

static void finish_graph(struct trial *trial, struct value *output)
{
    build_output(&trial->builder, output);
    cr_assert_not(trial->builder.failed, "%s", trial->error.message);
}

/* A back end releases the weights that it has packed, so each variant gets its own references. */
static void check_variant(struct trial *trial, struct backend *backend,
                          const struct bundle *expected, const char *label)
{
    struct graph *graph = trial->builder.graph;
    struct tensor *saved = calloc(graph->value_count, sizeof saved[0]);
    for (size_t id = 0; id < graph->value_count; id++) {
        const struct tensor *constant = &graph->values[id]->constant;
        cr_assert(!constant->buffer || tensor_share(constant, &saved[id], &trial->error));
    }
    check_backend(trial, backend, expected, label);
    for (size_t id = 0; id < graph->value_count; id++) {
        tensor_release(&graph->values[id]->constant);
        graph->values[id]->constant = saved[id];
    }
    free(saved);
}

void trial_check(struct trial *trial, struct value *output, const char *label)
{
    finish_graph(trial, output);
    struct bundle *expected = run_reference(trial);
    cr_assert(graph_optimise(trial->builder.graph, &trial->error), "%s", trial->error.message);

    size_t variant_count = 0;
    struct backend *backend;
    while ((backend = backend_variant_create(variant_count))) {
        check_variant(trial, backend, expected, label);
        backend_destroy(backend);
        variant_count++;
    }
    cr_assert_gt(variant_count, 0);
    bundle_release(expected);
    trial_end(trial);
}

void trial_check_refusal(struct trial *trial, struct value *output, int64_t bad_integer,
                         const char *message)
{
    trial->refusal = message;
    trial->bad_integer = bad_integer;
    trial_check(trial, output, message);
}

struct plan *trial_plan(struct trial *trial, struct value *output)
{
    finish_graph(trial, output);
    cr_assert(graph_optimise(trial->builder.graph, &trial->error), "%s", trial->error.message);
    struct plan_options options = {.max_sequence_length = trial->max_sequence_length,
                                   .sums_in_place = true};
    struct plan *plan = plan_create(trial->builder.graph, trial->inputs, options, &trial->error);
    cr_assert_not_null(plan, "%s", trial->error.message);
    return plan;
}

void trial_end(struct trial *trial)
{
    graph_destroy(trial->builder.graph);
    for (size_t i = 0; i < trial->input_count; i++) {
        tensor_release(&trial->inputs[i]);
    }
    cr_assert_eq(host_memory()->used_bytes, 0, "a buffer was not released");
}
