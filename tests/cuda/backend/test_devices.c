/* Opening GPUs, and several workers and devices at once. */
#include "tests/cuda/backend/emulated.h"
#include "tests/server/harness/program.h"

#include <semaphore.h>

static struct error refusal(struct cuda_options options)
{
    struct error error;
    cr_assert_null(emulated_open(&options, &error));
    cr_expect_eq(error.device.kind, DEVICE_CUDA);
    cr_expect_eq(error.device.index, options.device_index);
    return error;
}

Test(devices, a_missing_driver_or_gpu_names_the_remedy)
{
    struct cuda_options options = options_in(PRECISION_FP32);
    options.device_index = 2;
    expect_contains(refusal(options).message, "this process sees 2");

    CONFIGURE(device_count, 0);
    expect_contains(refusal(options).message, "CUDA_VISIBLE_DEVICES");

    CONFIGURE(has_no_driver, true);
    struct error error = refusal(options);
    expect_contains(error.message, "install an NVIDIA driver");
    cr_expect_eq(error.source.code, ERROR_CUDA);
    cr_expect_eq(error.source.status, 35);
}

Test(devices, a_t4_runs_fp16_unfused_and_refuses_bf16)
{
    CONFIGURE(compute_capability, 75);
    struct error error = refusal(options_in(PRECISION_BF16));
    cr_expect_eq(error.code, ERROR_UNSUPPORTED_OPERATION);
    expect_contains(error.message, "--precision fp16");

    struct cuda_options options = options_in(PRECISION_FP16);
    struct backend *backend = gpu_open(&options);
    CONFIGURE(fault_site, FAULT_IN_TENSOR_CORE_ATTENTION); /* so that using it would show */
    fixture_check(backend, "vit_timm", model_tolerance(PRECISION_FP16));
    fixture_check(backend, "exported_ops_attention", model_tolerance(PRECISION_FP16));
    cr_expect_eq(stand_in_work_done().fused_attentions, 0);
    backend_destroy(backend);
}

static void post_semaphore(struct inference *inference)
{
    sem_post(inference->context);
}

Test(devices, replicas_answer_at_once_with_weights_uploaded_once_each)
{
    enum {
        WORKER_COUNT = 4,
        ROUND_COUNT = 12
    };
    CONFIGURE(skips_compilation, true);
    struct backend_set backends = {.count = 2};
    struct cuda_options options = options_in(PRECISION_FP16);
    for (; options.device_index < 2; options.device_index++) {
        backends.items[options.device_index] = gpu_open(&options);
    }
    struct error error;
    struct served_fixture fixture;
    fixture_open(&fixture, &backends, "bert_token", NULL);
    cr_assert(fixture_load(&fixture, &error), "%s", error.message);
    cr_assert_eq(scheduler_worker_count(fixture.scheduler), WORKER_COUNT);
    cr_expect_eq(stand_in_live_resources().device_allocations, 2 + WORKER_COUNT,
                 "weights and arenas");

    sem_t done;
    sem_init(&done, 0, 0);
    int request_count = fixture_request_count(&fixture);
    for (int round = 0; round < ROUND_COUNT; round++) {
        struct inference shared;
        fixture_fill(&fixture, (round + 1) % request_count, &shared);
        shared.on_done = post_semaphore;
        shared.context = &done;
        cr_assert(scheduler_submit(fixture.scheduler, &shared), "%s", shared.error.message);
        cr_expect_leq(fixture_replay(&fixture, round % request_count, round % WORKER_COUNT),
                      model_tolerance(PRECISION_FP16));
        sem_wait(&done);
        cr_expect_leq(fixture_judge(&fixture, (round + 1) % request_count, &shared),
                      model_tolerance(PRECISION_FP16));
    }
    fixture_close(&fixture);
    backend_destroy(backends.items[0]);
    backend_destroy(backends.items[1]);
}
