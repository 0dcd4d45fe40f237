/* CUDA graphs, fused attention and fused epilogues: that they are taken, dropped and switched off.
 */
#include "engine/plan/profile.h"
#include "engine/serving/check/comparison.h"
#include "tests/cuda/backend/emulated.h"
#include "tests/engine/trial.h"
#include "tests/engine/whole_run.h"

#include <string.h>
#include <unistd.h>

static struct gpu_fixture fixture;

static void skip_compilation(void)
{
    CONFIGURE(skips_compilation, true);
}

TestSuite(fast_paths, .init = skip_compilation, .timeout = 240);

/* How many calls to one function a request makes. */
static int64_t calls_during(int number, const char *function)
{
    int64_t before = stand_in_calls_to(function);
    gpu_fixture_check(&fixture, number);
    return stand_in_calls_to(function) - before;
}

static void warm_up(int number)
{
    for (int run = 0; run < 3; run++) {
        gpu_fixture_check(&fixture, number);
        backend_await_kernels(fixture.backend);
    }
}

Test(fast_paths, a_warm_run_replays_one_graph_and_allocates_nothing)
{
    struct cuda_options options = options_in(PRECISION_FP16);
    const char *const names[] = {"resnet_basic", "bert_sequence"};
    const char *const absent[] = {"cudaMalloc",           "cudaHostAlloc",
                                  "cudaLaunchKernel",     "cublasLtMatmul",
                                  "cudnnBackendFinalize", "cudaStreamBeginCapture"};
    for (int model = 0; model < 2; model++) {
        gpu_fixture_load(&fixture, &options, names[model]);
        warm_up(0);
        cr_expect_eq(calls_during(0, "cudaGraphLaunch"), 1);
        cr_expect_eq(calls_during(0, "cudaStreamSynchronize"), 1);
        for (size_t i = 0; i < sizeof absent / sizeof absent[0]; i++) {
            cr_expect_eq(calls_during(0, absent[i]), 0, "%s calls %s", names[model], absent[i]);
        }
        gpu_fixture_close(&fixture);
    }
}

static struct bundle *run_zeros(struct shape shape)
{
    struct inference inference = {.model = fixture.served.model};
    struct tensor *input = &inference.inputs[0];
    cr_assert(TENSOR_CREATE(input, DTYPE_FP32, shape, "a test", &inference.error));
    memset(tensor_data(input), 0, tensor_size_bytes(input));
    cr_assert(scheduler_run(fixture.served.scheduler, 0, &inference), "%s",
              inference.error.message);
    tensor_release(input);
    return inference.outputs;
}

Test(fast_paths, growing_the_arena_drops_its_graphs_but_not_outputs)
{
    struct cuda_options options = options_in(PRECISION_FP32);
    gpu_fixture_load(&fixture, &options, "sequential_mlp");
    warm_up(0);
    struct inference held;
    fixture_fill(&fixture.served, 0, &held);
    cr_assert(scheduler_run(fixture.served.scheduler, 0, &held));

    int64_t freed_count = stand_in_calls_to("cudaFree");
    const struct shape *usual = &held.inputs[0].shape;
    bundle_release(run_zeros(SHAPE(300, usual->dims[usual->rank - 1])));
    cr_assert_gt(stand_in_calls_to("cudaFree"), freed_count, "the arena did not grow");

    cr_expect_eq(calls_during(0, "cudaStreamBeginCapture"), 1);
    cr_expect_eq(calls_during(0, "cudaStreamBeginCapture"), 0);
    cr_expect_leq(fixture_judge(&fixture.served, 0, &held), model_tolerance(PRECISION_FP32));
    gpu_fixture_close(&fixture);
}

Test(fast_paths, a_new_shape_does_not_wait_for_its_fused_kernel)
{
    struct cuda_options options = options_in(PRECISION_BF16);
    stand_in_hold_attention_plans(true);
    gpu_fixture_load(&fixture, &options, "bert_bare");
    for (int run = 0; run < 3; run++) {
        gpu_fixture_check(&fixture, 1);
    }
    while (stand_in_waiting_attention_plans() == 0) {
        usleep(1000);
    }
    cr_expect_eq(stand_in_work_done().fused_attentions, 0);

    stand_in_hold_attention_plans(false);
    warm_up(1);
    int64_t fused_count = stand_in_work_done().fused_attentions;
    cr_expect_eq(calls_during(1, "cudaGraphLaunch"), 1);
    cr_expect_gt(stand_in_work_done().fused_attentions, fused_count);
    gpu_fixture_close(&fixture);
}

Test(fast_paths, a_model_can_go_while_its_kernel_is_being_built)
{
    struct cuda_options options = options_in(PRECISION_FP16);
    stand_in_hold_attention_plans(true);
    gpu_fixture_load(&fixture, &options, "vit_timm");
    while (stand_in_waiting_attention_plans() == 0) {
        usleep(1000);
    }
    fixture_close(&fixture.served);
    stand_in_hold_attention_plans(false);
    backend_await_kernels(fixture.backend);
    backend_destroy(fixture.backend); /* which fails the test on a leak */
}

Test(fast_paths, each_has_an_off_switch)
{
    struct cuda_options options = options_in(PRECISION_FP16);
    options.captures_graphs = false;
    gpu_fixture_load(&fixture, &options, "vit_timm");
    warm_up(0);
    cr_expect_eq(stand_in_calls_to("cudaStreamBeginCapture"), 0);
    int64_t fused_count = stand_in_work_done().fused_attentions;
    cr_expect_gt(fused_count, 0);
    gpu_fixture_close(&fixture);

    options.captures_graphs = true;
    options.fuses_attention = false;
    gpu_fixture_load(&fixture, &options, "vit_timm");
    warm_up(0);
    cr_expect_gt(stand_in_calls_to("cudaGraphLaunch"), 0);
    cr_expect_eq(stand_in_work_done().fused_attentions, fused_count);
    gpu_fixture_close(&fixture);
}

static atomic_int slow_path_count;

static void count_slow_path(const struct error *cause)
{
    slow_path_count += strstr(cause->message, "attention") != NULL;
}

Test(fast_paths, what_the_libraries_refuse_to_fuse_runs_apart)
{
    CONFIGURE(refuses_fused_epilogues, true);
    CONFIGURE(hides_compiled_engines, true);
    struct cuda_options options = options_in(PRECISION_FP16);
    options.on_slow_path = count_slow_path;
    gpu_fixture_load(&fixture, &options, "bert_sequence");
    warm_up(0);
    cr_expect_gt(slow_path_count, 0);
    cr_expect_eq(stand_in_work_done().fused_attentions, 0);
    gpu_fixture_close(&fixture);
}

/* Leaves the fused kernel built, for the next run to launch. */
static void load_and_await_kernel(void)
{
    struct cuda_options options = options_in(PRECISION_FP16);
    options.on_slow_path = count_slow_path;
    stand_in_hold_attention_plans(true);
    gpu_fixture_load(&fixture, &options, "bert_bare");
    gpu_fixture_check(&fixture, 1);
    stand_in_hold_attention_plans(false);
    backend_await_kernels(fixture.backend);
}

Test(fast_paths, a_fused_kernel_that_will_not_launch_gives_way_to_our_own)
{
    load_and_await_kernel();
    stand_in_fail_call_to("cudnnBackendExecute", 1);
    warm_up(1);
    cr_expect_eq(slow_path_count, 1);
    cr_expect_eq(stand_in_calls_to("cudnnBackendExecute"), 1);
    cr_expect_eq(calls_during(1, "cudaGraphLaunch"), 1);
    gpu_fixture_close(&fixture);
}

Test(fast_paths, a_fused_kernel_that_spoils_the_device_has_no_fallback)
{
    load_and_await_kernel();
    stand_in_fail_call_to("cudnnBackendExecute", 1);
    stand_in_raise_sticky_error(1);
    struct inference inference;
    fixture_fill(&fixture.served, 1, &inference);
    cr_assert_not(scheduler_run(fixture.served.scheduler, 0, &inference));
    cr_expect_eq(inference.error.code, ERROR_CUDNN);
    cr_expect_eq(slow_path_count, 0);
    cr_expect(fixture.backend->has_failed);
    gpu_fixture_close(&fixture);
}

Test(fast_paths, a_split_convolution_is_as_exact_as_a_whole_one)
{
    struct cuda_options options = options_in(PRECISION_FP32);
    struct backend *backend = gpu_open(&options);
    struct trial trial;
    struct builder *builder = trial_begin(&trial);
    struct window window = {2, {3, 3}, {1, 1}, {1, 1}, {1, 1}, .pad_after = {1, 1}};
    build_output(builder, emit_convolution(builder, trial_input(&trial, SHAPE(2, 16, 6, 5), 1),
                                           trial_weight(&trial, SHAPE(32, 16, 3, 3), 1),
                                           trial_weight(&trial, SHAPE(32), 1), window, 1));
    struct error error;
    struct worker worker = {.arena.memory = backend->memory};
    struct runner *runner = runner_create(backend, builder->graph, "convolution", &error);
    struct bundle *whole = runner_run(runner, &worker, trial.inputs, 0, &error);
    const struct tensor *part = trial.inputs;
    struct probe probe = {.change = PROBE_SPLITS_PRODUCTS};
    struct bundle *split = runner_run_order(
        runner, &worker, &(struct run_order){part, {&part, 1, NULL}, .probe = &probe}, &error);
    cr_assert(whole && split, "%s", error.message);
    cr_expect(probe.has_split_products);
    cr_expect_lt(difference_error(difference_of(split->outputs, whole->outputs), 0), 2e-6);
    bundle_release(whole);
    bundle_release(split);
    runner_destroy(runner);
    arena_release(&worker.arena);
    backend_destroy(backend);
    trial_end(&trial);
}

static struct profile last_profile;

static void keep_profile(const struct backend *backend, const struct profile *profile)
{
    (void)backend;
    last_profile = *profile;
}

Test(fast_paths, a_profile_times_each_step_instead_of_replaying)
{
    struct cuda_options options = options_in(PRECISION_FP32);
    gpu_fixture_open(&fixture, &options, "resnet_basic");
    fixture.backend->on_profile = keep_profile;
    struct error error;
    cr_assert(fixture_load(&fixture.served, &error), "%s", error.message);
    warm_up(1);
    cr_expect_eq(calls_during(1, "cudaGraphLaunch"), 0);
    int64_t timed_count = calls_during(1, "cudaEventElapsedTime");
    gpu_fixture_close(&fixture);

    uint64_t step_count = 0;
    for (size_t i = 0; i < last_profile.row_count; i++) {
        step_count += last_profile.rows[i].step_count;
    }
    cr_assert_gt(step_count, 0);
    cr_expect_eq(timed_count, 1 + (int64_t)(step_count / last_profile.run_count));
}

Test(fast_paths, int8_is_refused)
{
    struct cuda_options options = options_in(PRECISION_INT8);
    struct error error;
    cr_assert_null(emulated_open(&options, &error));
    cr_expect_eq(error.code, ERROR_UNSUPPORTED_OPERATION);
    cr_expect_eq(error.device.kind, DEVICE_CUDA);
}
