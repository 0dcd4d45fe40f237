/* The real program, loading the back end as a module. */
#include "tests/cuda/stand_ins/stand_ins.h"
#include "tests/import/model_folder.h"
#include "tests/server/harness/connection.h"
#include "tests/server/harness/digits.h"
#include "tests/server/harness/program.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

static void use_emulated_module(void)
{
    char *folders;
    const char *others = getenv("LD_LIBRARY_PATH");
    cr_assert_gt(asprintf(&folders, DRIVER_STUB_FOLDER ":%s", others ? others : "/"), 0);
    setenv("LD_LIBRARY_PATH", folders, true);
    free(folders);
    setenv("BRINE_CUDA_MODULE", EMULATED_MODULE, true);
    setenv("STAND_IN_ABORT_ON_VIOLATION", "1", true);
    setenv("STAND_IN_REPORT_FILE", scratch_path("report").text, true);
    setenv("BRINE_KERNEL_CACHE", scratch_path("cache").text, true);
    unsetenv("BRINE_DEVICE");
}

/* The example, with batches small enough to check quickly over the stand-ins. */
static const char *small_digits(void)
{
    static struct path folder;
    folder = copy_model(DIGITS_FOLDER, "digits");
    update_json(folder, "brine.json", "{'batching': {'max_batch_size': 4}}");
    return folder.text;
}

TestSuite(serving, .init = use_emulated_module, .fini = scratch_remove);

static const struct response *post_digit(void)
{
    return FETCH(.path = DIGITS_INFER, .body = digit_request());
}

static void expect_in_report(const char *line)
{
    char *report = read_file(scratch_path("report").text, NULL);
    expect_contains(report, line);
    free(report);
}

Test(serving, auto_takes_the_gpu)
{
    SERVE(small_digits());
    expect_contains(server.seen, "device auto: chose cuda:0");
    for (size_t batch = 1; batch <= 8; batch++) {
        char *body = digit_batch_request(batch / 4 + 1);
        expect_digits(FETCH(.path = DIGITS_INFER, .body = body), batch / 4 + 1);
        free(body);
    }
    server_stop();
    expect_in_report("live 0\n");
    expect_in_report("cudaGraphLaunch ");
}

Test(serving, each_tower_is_prepared_and_checked)
{
    struct path folder = copy_model(source_path("tests/data/towers/models/clip").text, "clip");
    update_json(folder, "brine.json",
                "{'batching': {'max_batch_size': 2, 'max_batch_tokens': 32}}");
    setenv("STAND_IN_SKIP_COMPILATION", "1", true);
    SERVE("--device", "cuda", folder.text);
    expect_contains(server.seen, "text tower: self-check on cuda:0: passed at");
    expect_contains(server.seen, "image tower: self-check on cuda:0: passed at");
    cr_expect_eq(FETCH(.path = "/predictions/clip", .body = "a cat")->status, 200);
    server_stop();
    expect_in_report("live 0\n");
}

Test(serving, two_devices_each_get_a_replica)
{
    SERVE("--device", "cuda:0,cuda:1", "--no-cuda-graphs", small_digits());
    expect_contains(server.seen, "cuda:1: ");
    for (int i = 0; i < 8; i++) {
        expect_digits(post_digit(), 1);
    }
    server_stop();
    expect_in_report("live 0\n");
    expect_in_report("cublasLtCreate 4\n");
    char *report = read_file(scratch_path("report").text, NULL);
    cr_expect_null(strstr(report, "cudaGraphLaunch"));
    free(report);
}

static void expect_cpu_or_refusal(const char *reason)
{
    SERVE(small_digits());
    expect_contains(server.seen, "device auto: chose the CPU");
    expect_contains(server.seen, reason);
    expect_digits(post_digit(), 1);
    server_stop();

    const struct outcome *outcome = RUN("serve", "--port", "0", "--device", "cuda", small_digits());
    cr_expect_eq(outcome->status, 1);
    expect_contains(outcome->errors, reason);
}

static void plant(enum fault_site site)
{
    char number[16];
    snprintf(number, sizeof number, "%d", site);
    setenv("STAND_IN_FAULT_SITE", number, true);
    setenv("STAND_IN_SKIP_COMPILATION", "1", true);
    /* On the simulated clock, timing keeps the first algorithm. */
    setenv("STAND_IN_TENSOR_CORE_SPEEDUP", "1", true);
}

Test(serving, a_wrong_kernel_is_logged_counted_and_avoided)
{
    plant(FAULT_IN_FIRST_ALGORITHM);
    SERVE("--device", "cuda", small_digits());
    expect_contains(server.seen, "going on with slower kernels: ");
    expect_contains(server.seen, "cuBLASLt algorithm 21): its relative error against the CPU is");
    expect_contains(server.seen, "self-check on cuda:0: passed at 4 batch shapes");
    expect_digits(post_digit(), 1);
    const char *metrics = FETCH(.path = "/metrics")->body;
    expect_contains(metrics, "brine_kernel_fallbacks_total{device=\"cuda:0\"} ");
    cr_expect_null(strstr(metrics, "brine_kernel_fallbacks_total{device=\"cuda:0\"} 0"));
    server_stop();
}

Test(serving, when_nothing_is_right_auto_takes_the_cpu_and_cuda_fails)
{
    plant(FAULT_IN_OWN_KERNEL);
    struct path model = fixture_path("bert_bare");
    SERVE(model.text);
    expect_contains(server.seen, "device auto: chose the CPU, because the GPU failed");
    expect_contains(server.seen, "on cpu:0");
    server_stop();

    const struct outcome *outcome = RUN("serve", "--port", "0", "--device", "cuda", model.text);
    cr_expect_eq(outcome->status, 1);
    expect_contains(outcome->errors, "embeddings.LayerNorm");
    expect_contains(outcome->errors, "self_check_failed");
}

Test(serving, brine_check_passes_a_sound_gpu_and_fails_an_unchecked_fault)
{
    const char *model = small_digits();
    cr_expect_eq(RUN("check", model, "--device", "cuda", "--precision", "fp16")->status, 0);
    plant(FAULT_IN_FIRST_ALGORITHM);
    const struct outcome *outcome = RUN("check", model, "--device", "cuda", "--no-self-check");
    cr_expect_eq(outcome->status, 1);
    expect_contains(outcome->output, "FAILED");
    cr_expect_eq(RUN("check", model, "--device", "cuda")->status, 0);
}

Test(serving, with_no_gpu_auto_says_why_and_cuda_fails)
{
    setenv("STAND_IN_DEVICE_COUNT", "0", true);
    expect_cpu_or_refusal("CUDA_VISIBLE_DEVICES");
}

Test(serving, with_no_module_auto_says_why_and_cuda_fails)
{
    setenv("BRINE_CUDA_MODULE", scratch_path("absent.so").text, true);
    expect_cpu_or_refusal("is missing: build Brine where the CUDA toolkit");
}

Test(serving, the_real_module_loads_and_names_its_libraries)
{
    unsetenv("BRINE_CUDA_MODULE");
    expect_contains(RUN("--version")->output, "cuDNN 9.");
}

/* Sets a variable to the number of the nth call to a function after the server is ready. */
static void aim_past_the_load(const char *variable, const char *function, long nth)
{
    setenv("STAND_IN_TENSOR_CORE_SPEEDUP", "1", true); /* real timings would make the count vary */
    SERVE("--device", "cuda", "--kernel-cache", scratch_path("other cache").text, small_digits());
    server_stop();
    char *report = read_file(scratch_path("report").text, NULL);
    char number[32];
    snprintf(number, sizeof number, "%ld",
             strtol(strstr(report, function) + strlen(function), NULL, 10) + nth);
    setenv(variable, number, true);
    free(report);
}

Test(serving, a_failed_call_is_the_designs_error_and_the_server_goes_on)
{
    aim_past_the_load("STAND_IN_FAIL_CALL", "cudaGraphLaunch", 1);
    setenv("STAND_IN_FAIL_FUNCTION", "cudaGraphLaunch", true);
    SERVE("--device", "cuda:1", small_digits());
    const struct response *response = post_digit();
    expect_error(response, 503, "allocation_failed", "launch a graph");
    cr_expect_str_eq(text_at(response->json, "device"), "cuda");
    expect_json(json_object_get(response->json, "id"), "1");
    cr_expect_str_eq(text_at(json_object_get(response->json, "source"), "code"), "cuda_error");
    cr_expect_str_eq(text_at(json_object_get(response->json, "location"), "file"),
                     "engine/backend/cuda/replay.c");
    expect_digits(post_digit(), 1);
    cr_expect_eq(FETCH(.path = "/v2/health/live")->status, 200);
    server_stop();
    expect_in_report("live 0\n");
}

Test(serving, after_a_sticky_error_it_answers_fails_liveness_and_exits)
{
    aim_past_the_load("STAND_IN_STICKY_AT_SYNC", "cudaStreamSynchronize", 2);
    SERVE("--device", "cuda", small_digits());
    expect_digits(post_digit(), 1);

    /* A request that has begun keeps the server from exiting until it is answered. */
    int in_flight = connection_begin_post(DIGITS_INFER, DIGIT_BYTES, RAW_REQUEST);
    connection_await_delivery(in_flight);

    expect_error(post_digit(), 500, "cuda_error", "illegal");
    expect_error(FETCH(.path = "/v2/health/live"), 503, "invalid_state", "restarted");
    connection_send(in_flight, digit_pixels(1), DIGIT_BYTES);
    expect_contains(connection_finish(in_flight, 503), "invalid_state");
    cr_expect_eq(server_await_status(), 1);
    expect_contains(server.seen, "the device has failed");
}

/* Returns whether it compiled anything. */
static bool serve_exported_model(const char *flag)
{
    struct path model = source_path("tests/data/models/served/exported_types");
    SERVE("--device", "cuda", model.text, flag);
    server_stop();
    expect_in_report("live 0\n");
    char *report = read_file(scratch_path("report").text, NULL);
    bool has_compiled = strstr(report, "nvrtcCompileProgram") != NULL;
    free(report);
    return has_compiled;
}

Test(serving, generated_kernels_are_kept_where_the_flag_or_the_environment_says)
{
    setenv("STAND_IN_SKIP_COMPILATION", "1", true);
    unsetenv("BRINE_KERNEL_CACHE");
    unsetenv("XDG_CACHE_HOME");
    unsetenv("HOME");
    cr_expect(serve_exported_model(NULL));
    expect_contains(server.seen, "--kernel-cache should keep: no folder is named");

    setenv("HOME", scratch_path("home").text, true);
    cr_expect(serve_exported_model(NULL));
    cr_expect_null(strstr(server.seen, "--kernel-cache"));

    setenv("HOME", scratch_path("elsewhere").text, true);
    setenv("XDG_CACHE_HOME", scratch_path("home/.cache").text, true);
    cr_expect_not(serve_exported_model(NULL));

    char flag[PATH_MAX + sizeof "--kernel-cache="];
    snprintf(flag, sizeof flag, "--kernel-cache=%s",
             scratch_path("home/.cache/brine/kernels").text);
    unsetenv("XDG_CACHE_HOME");
    cr_expect_not(serve_exported_model(flag));
}
