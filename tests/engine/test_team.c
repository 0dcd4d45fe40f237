#include "engine/backend/cpu/cpu_backend.h"
#include "tests/engine/trial.h"
#include "tests/engine/whole_run.h"

#include <criterion/criterion.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

Test(team, shrinks_by_the_cpus_that_it_lacks)
{
    struct team team = {.least_size = 1, .full_size = 8, .size = 8};
    cr_expect_eq(team_size_when_lacking(&team, 0), 8);
    cr_expect_eq(team_size_when_lacking(&team, 0.2), 8);
    cr_expect_eq(team_size_when_lacking(&team, 0.5), 7, "one thread shares a CPU with a stranger");
    cr_expect_eq(team_size_when_lacking(&team, 1), 7, "two of its threads share one");
    cr_expect_eq(team_size_when_lacking(&team, 7.9), 1);
}

Test(team, grows_into_the_cpus_that_are_free)
{
    struct team team = {.least_size = 1, .full_size = 8, .size = 4};
    cr_expect_eq(team_size_when_free(&team, 0), 4);
    cr_expect_eq(team_size_when_free(&team, 4.5), 4);
    cr_expect_eq(team_size_when_free(&team, 6.9), 7);
    cr_expect_eq(team_size_when_free(&team, 64), 8);
}

Test(team, of_two_on_one_cpu_becomes_one_and_answers_the_same, .timeout = 120)
{
    if (access("/proc/thread-self/schedstat", R_OK) != 0) {
        cr_skip_test("this kernel does not count a thread's waits");
    }
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    cr_assert_eq(sched_setaffinity(0, sizeof one, &one), 0);

    struct trial trial;
    struct builder *builder = trial_begin(&trial);
    struct value *x = trial_input(&trial, SHAPE(256, 128), 1);
    build_output(builder, emit_linear(builder, x, trial_weight(&trial, SHAPE(256, 128), 1), NULL));
    struct backend *backend = cpu_backend_create(2, &trial.error);
    struct worker worker = {.arena.memory = backend->memory};
    struct runner *runner = runner_create(backend, builder->graph, "shared", &trial.error);
    struct bundle *first = runner_run(runner, &worker, trial.inputs, 0, &trial.error);
    while (((struct cpu_backend *)backend)->team.size > 1) {
        bundle_release(runner_run(runner, &worker, trial.inputs, 0, &trial.error));
    }
    struct bundle *last = runner_run(runner, &worker, trial.inputs, 0, &trial.error);
    cr_expect_arr_eq(tensor_data(&last->outputs[0]), tensor_data(&first->outputs[0]),
                     tensor_size_bytes(&first->outputs[0]));
    bundle_release(first);
    bundle_release(last);
    runner_destroy(runner);
    arena_release(&worker.arena);
    backend_destroy(backend);
    trial_end(&trial);
}

static float *random_floats(int64_t count)
{
    float *values = malloc((size_t)count * sizeof(float));
    for (int64_t i = 0; i < count; i++) {
        values[i] = (float)drand48() - 0.5F;
    }
    return values;
}

/* The residual is the output, so a piece that is done twice shows as well as one left out. */
static void check_cuts(enum gemm_method method, int64_t side, int64_t window_size,
                       int64_t group_count)
{
    const struct cpu_kernels *kernels = cpu_kernels_supported(0);
    struct spatial_axis point = {
        .input_size = 1, .output_size = 1, .window_size = 1, .stride = 1, .dilation = 1};
    struct spatial_axis line = point;
    line.input_size = line.output_size = side;
    line.window_size = window_size;
    line.pad_before = line.pad_after = window_size / 2;
    int64_t channels =
        method == GEMM_PAIRED ? 520 : 16; /* which keeps several pieces of its rows */
    struct gemm_geometry geometry = {method,
                                     {1, channels, {point, line, line}},
                                     .filter_count = 530,
                                     .group_count = group_count};
    int64_t output_count = side * side * 530;
    size_t output_bytes = (size_t)output_count * sizeof(float);
    float *numbers = random_floats(output_count + 530 * channels);
    float *outputs[2] = {malloc(output_bytes), malloc(output_bytes)};
    void *packed = aligned_alloc(64, (kernels->packed_weight_bytes(&geometry) | 63) + 1);
    void *scratch = aligned_alloc(64, kernels->gemm_scratch_bytes(&geometry, 17) + 64);
    kernels->pack_weight(&geometry, numbers, packed, 3);
    const int thread_counts[] = {1, 2, 3, 17};
    for (int i = 0; i < 4; i++) {
        int thread_count = thread_counts[i];
        float *output = memcpy(outputs[thread_count > 1], numbers, output_bytes);
        kernels->gemm(
            &geometry,
            &(struct gemm_operands){numbers, packed, .residual = output, .output = output}, scratch,
            thread_count);
        cr_expect(memcmp(output, outputs[0], output_bytes) == 0, "method %d on %d threads", method,
                  thread_count);
    }
    free(numbers);
    free(outputs[0]);
    free(outputs[1]);
    free(packed);
    free(scratch);
}

Test(team, of_any_size_gives_a_gemm_the_same_bits, .timeout = 120)
{
    check_cuts(GEMM_DIRECT, 37, 1, 1);
    check_cuts(GEMM_DIRECT, 13, 3, 1);
    check_cuts(GEMM_WINOGRAD, 33, 3, 1);
    check_cuts(GEMM_WINOGRAD, 13, 3, 2);
    check_cuts(GEMM_GROUPED, 25, 3, 2);
    check_cuts(GEMM_PAIRED, 19, 1, 1);
    if (cpu_features() & CPU_AVX512_BF16) {
        check_cuts(GEMM_BF16, 37, 1, 1);
        check_cuts(GEMM_BF16, 13, 3, 1);
        check_cuts(GEMM_BF16_WINOGRAD, 23, 3, 1);
    }
}
