/* Faults planted in the libraries must be found, named and avoided before a model is ready. */
#include "engine/core/allocate.h"
#include "tests/cuda/backend/prepared.h"
#include "tests/import/model_folder.h"
#include "tests/server/harness/program.h"

#include <string.h>

static void skip_compilation(void)
{
    CONFIGURE(skips_compilation, true);
}

TestSuite(self_check, .init = skip_compilation, .fini = scratch_remove, .timeout = 300);

static void plant(enum fault_site site, enum fault_kind kind)
{
    CONFIGURE(fault_site, site);
    CONFIGURE(fault_kind, kind);
}

/* On the simulated clock they are no slower than the others. */
static void keep_first_engines(void)
{
    CONFIGURE(tensor_core_speedup, 1);
}

static bool is_noted(const char *words)
{
    return has_note(prepared.served.model->definition, words);
}

Test(self_check, a_sound_gpu_passes_with_no_fallback)
{
    const struct preparing cases[] = {
        {"bert_sequence", .precision = PRECISION_FP16},
        {"mpnet_bare", .precision = PRECISION_BF16},
        {"resnet_transformers", .precision = PRECISION_TF32},
        {"vit_timm", .precision = PRECISION_FP16},
        {"rt_detr", .precision = PRECISION_FP32},
        {"sequential_mlp", .precision = PRECISION_FP32},
        {"exported_types", .precision = PRECISION_FP32},
        {"exported_no_zeros", .precision = PRECISION_FP32},
        {"exported_ops_embeddings", .precision = PRECISION_FP16},
        {"exported_fixed", .precision = PRECISION_FP16},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        must_prepare(cases[i]);
        cr_expect(is_noted("passed at"), "%s", cases[i].name);
        cr_expect_str_empty(fallback_log);
        prepared_check();
        prepared_close();
    }
}

/* The answers are right afterwards, and no request runs a faulty kernel. */
static void expect_avoided(const char *name, enum precision precision, const char *words)
{
    PREPARE(name, .precision = precision, .avoids_splitting = true);
    expect_contains(fallback_log, words);
    cr_expect_gt(prepared.backend->fallback_count, 0);
    int64_t spoiled_count = stand_in_work_done().spoiled_operations;
    prepared_check();
    cr_expect_eq(stand_in_work_done().spoiled_operations, spoiled_count, "%s", fallback_log);
    prepared_close();
}

Test(self_check, a_wrong_algorithm_gives_way_to_the_next)
{
    keep_first_engines();
    for (enum fault_kind kind = FAULT_SCALES; kind <= FAULT_SKIPS_ROW; kind++) {
        plant(FAULT_IN_FIRST_ALGORITHM, kind);
        expect_avoided("bert_sequence", PRECISION_FP32,
                       "(fused, cuBLASLt algorithm 21): its relative error");
        cr_expect_null(strstr(fallback_log, "unfused"));
    }
}

Test(self_check, an_error_of_a_thousandth_shows_in_fp32)
{
    plant(FAULT_IN_FIRST_ALGORITHM, FAULT_SCALES);
    CONFIGURE(fault_size, 1e-3F);
    keep_first_engines();
    expect_avoided("sequential_mlp", PRECISION_FP32, "algorithm 21");
}

Test(self_check, a_wrong_fusion_is_taken_apart)
{
    keep_first_engines();
    plant(FAULT_IN_FUSED_MATMUL, FAULT_SCALES);
    expect_avoided("bert_sequence", PRECISION_FP16, "(fused, cuBLASLt algorithm 23)");
    plant(FAULT_IN_FUSED_CONVOLUTION, FAULT_SCALES);
    expect_avoided("resnet_basic", PRECISION_FP16, "(fused, cuDNN engine ");
}

Test(self_check, a_wrong_engine_is_named_with_its_layer)
{
    plant(FAULT_IN_FIRST_ENGINE, FAULT_SKIPS_ROW);
    keep_first_engines();
    expect_avoided("resnet_basic", PRECISION_FP32, "conv1 (fused, cuDNN engine ");
}

Test(self_check, our_own_kernels_are_the_last_resort)
{
    keep_first_engines();
    plant(FAULT_IN_EVERY_MATMUL, FAULT_SCALES);
    expect_avoided("bert_sequence", PRECISION_BF16, "(unfused, cuBLASLt algorithm 23)");
    plant(FAULT_IN_EVERY_CONVOLUTION, FAULT_SCALES);
    expect_avoided("sequential_conv2d", PRECISION_FP32, "(unfused, cuDNN engine ");
}

Test(self_check, wrong_fused_attention_is_dropped)
{
    for (enum fault_kind kind = FAULT_SCALES; kind <= FAULT_SKIPS_ROW; kind++) {
        plant(FAULT_IN_FUSED_ATTENTION, kind);
        expect_avoided("bert_bare", PRECISION_FP16, "attention");
    }
}

Test(self_check, wrong_attention_on_tensor_cores_gives_way_to_the_plain_kernel)
{
    plant(FAULT_IN_TENSOR_CORE_ATTENTION, FAULT_SCALES);
    expect_avoided("bert_bare", PRECISION_FP16, "(Brine's fast kernel)");
    expect_avoided("bert_bare", PRECISION_TF32, "(Brine's fast kernel)");
}

Test(self_check, a_kernel_that_is_refused_at_launch_gives_way)
{
    plant(FAULT_IN_FUSED_MATMUL, FAULT_REFUSES_RUN);
    expect_avoided("bert_sequence", PRECISION_FP16, "cannot run a matrix product");
    plant(FAULT_IN_EVERY_CONVOLUTION, FAULT_REFUSES_RUN);
    expect_avoided("sequential_conv2d", PRECISION_FP16, "cannot run a cuDNN kernel");
}

Test(self_check, a_wrong_replay_stops_graphs)
{
    plant(FAULT_IN_REPLAY, FAULT_SCALES);
    PREPARE("sequential_mlp", .precision = PRECISION_FP32);
    expect_contains(fallback_log, "CUDA graph");
    int64_t replay_count = stand_in_calls_to("cudaGraphLaunch");
    prepared_check();
    prepared_check();
    cr_expect_eq(stand_in_calls_to("cudaGraphLaunch"), replay_count);
    prepared_close();
}

Test(self_check, with_nothing_plainer_the_load_fails_and_names_the_step)
{
    plant(FAULT_IN_OWN_KERNEL, FAULT_SCALES);
    struct error error;
    cr_assert_not(
        try_to_prepare((struct preparing){"bert_bare", .precision = PRECISION_FP16}, &error));
    cr_expect_eq(error.code, ERROR_SELF_CHECK_FAILED);
    cr_expect_eq(error.device.kind, DEVICE_CUDA);
    expect_contains(error.message, "embeddings.LayerNorm (Brine's own kernel)");
    prepared_close();
}

Test(self_check, the_verdict_and_its_fallbacks_outlast_a_restart)
{
    struct path cache = scratch_path("cache");
    struct preparing preparing = {"bert_sequence", .precision = PRECISION_FP16,
                                  .kernel_cache_folder = cache.text};
    keep_first_engines();
    plant(FAULT_IN_FIRST_ALGORITHM, FAULT_SCALES);
    must_prepare(preparing);
    unsigned long fallback_count = prepared.backend->fallback_count;
    prepared_close();

    int64_t spoiled_count = stand_in_work_done().spoiled_operations;
    must_prepare(preparing);
    cr_expect(is_noted("passed before"));
    cr_expect_eq(prepared.backend->fallback_count, fallback_count);
    prepared_check();
    cr_expect_eq(stand_in_work_done().spoiled_operations, spoiled_count);
    prepared_close();
}

Test(self_check, a_verdict_holds_only_for_its_model_precision_and_gpu)
{
    struct path cache = scratch_path("cache");
    struct preparing preparing = {"sequential_mlp", .kernel_cache_folder = cache.text,
                                  .skips_self_check = true};
    must_prepare(preparing);
    cr_expect_not(is_noted("self-check"));
    prepared_close();
    preparing.skips_self_check = false;
    for (int change = 0; change < 4; change++) {
        preparing.fingerprint += change == 1;
        preparing.precision = change >= 2 ? PRECISION_FP16 : PRECISION_FP32;
        CONFIGURE(compute_capability, change == 3 ? 80 : 90);
        must_prepare(preparing);
        cr_expect(is_noted("passed at"), "change %d", change);
        prepared_close();
    }
}

static int64_t count_split_products(struct preparing preparing)
{
    must_prepare(preparing);
    int64_t before = stand_in_work_done().split_matmuls;
    prepared_check();
    int64_t count = stand_in_work_done().split_matmuls - before;
    prepared_close();
    return count;
}

Test(self_check, products_are_split_only_where_that_is_faster_and_as_exact)
{
    struct preparing preparing = {"bert_bare", .precision = PRECISION_FP32};
    CONFIGURE(tensor_core_speedup, 15);
    cr_expect_gt(count_split_products(preparing), 0);

    CONFIGURE(tensor_core_speedup, 2); /* and there are three times the multiplications */
    cr_expect_eq(count_split_products(preparing), 0);

    CONFIGURE(tensor_core_speedup, 15);
    plant(FAULT_IN_SPLIT_MATMUL, FAULT_SCALES);
    CONFIGURE(fault_size, 6e-5F); /* within the precision's bound */
    cr_expect_eq(count_split_products(preparing), 0);

    plant(FAULT_NOWHERE, FAULT_SCALES);
    preparing.skips_self_check = true;
    cr_expect_eq(count_split_products(preparing), 0);
    preparing.skips_self_check = false;
    preparing.avoids_splitting = true;
    cr_expect_eq(count_split_products(preparing), 0);
}

Test(self_check, a_layers_engines_are_timed_once_and_the_fastest_is_kept)
{
    struct path cache = scratch_path("cache");
    CONFIGURE(tensor_core_speedup, 15);
    CONFIGURE(fastest_engine_rank, 1);
    int64_t planning_counts[2];
    for (int start = 0; start < 2; start++) {
        int64_t before = stand_in_calls_to("cudnnBackendFinalize");
        PREPARE("resnet_basic", .precision = PRECISION_FP16, .skips_self_check = true,
                .kernel_cache_folder = cache.text);
        planning_counts[start] = stand_in_calls_to("cudnnBackendFinalize") - before;
        struct stand_in_work_done earlier = stand_in_work_done();
        struct inference inference = {.model = prepared.served.model};
        cr_assert(model_make_sample(inference.model, inference.inputs, &inference.error));
        cr_assert(scheduler_run(prepared.served.scheduler, 1, &inference));
        struct stand_in_work_done later = stand_in_work_done();
        cr_expect_gt(later.convolutions, earlier.convolutions);
        cr_expect_eq(later.fast_operations - earlier.fast_operations,
                     later.convolutions - earlier.convolutions + later.matmuls - earlier.matmuls);
        bundle_release(inference.outputs);
        tensor_release(inference.inputs);
        prepared_close();
    }
    cr_expect_lt(2 * planning_counts[1], planning_counts[0]);
}

Test(self_check, the_fastest_algorithm_of_a_linear_layer_is_kept)
{
    CONFIGURE(tensor_core_speedup, 15);
    CONFIGURE(fastest_engine_rank, 1);
    PREPARE("vit_timm", .precision = PRECISION_FP16, .skips_self_check = true);
    struct stand_in_work_done earlier = stand_in_work_done();
    struct inference inference = {.model = prepared.served.model};
    cr_assert(model_make_sample(inference.model, inference.inputs, &inference.error));
    cr_assert(scheduler_run(prepared.served.scheduler, 1, &inference));
    struct stand_in_work_done later = stand_in_work_done();
    cr_expect_gt(later.fast_operations - earlier.fast_operations,
                 later.convolutions - earlier.convolutions);
    bundle_release(inference.outputs);
    tensor_release(inference.inputs);
    prepared_close();
}

Test(self_check, a_fused_relu_that_loses_a_nan_gives_way)
{
    CONFIGURE(relu_loses_nan, true);
    PREPARE("exported_ops_stray_values", .skips_self_check = true);
    expect_contains(fallback_log, "the library's fused ReLU loses a NaN");
    prepared_check();
    prepared_close();
}
