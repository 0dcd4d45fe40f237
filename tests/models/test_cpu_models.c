#include "tests/import/model_folder.h"
#include "tests/models/conditions.h"
#include "tests/models/fixture.h"
#include "tests/support/compare.h"

#include <criterion/criterion.h>
#include <string.h>

static struct backend *backend;

static void start_backend(void)
{
    struct error error;
    backend = cpu_backend_create(2, &error);
    cr_assert_not_null(backend, "%s", error.message);
}

static void stop_backend(void)
{
    backend_destroy(backend);
    scratch_remove();
}

TestSuite(cpu_models, .init = start_backend, .fini = stop_backend);

ParameterizedTestParameters(cpu_models, match_pytorch)
{
    return fixture_parameters();
}

ParameterizedTest(struct fixture *fixture, cpu_models, match_pytorch)
{
    fixture_check(backend, fixture->name, FP32_TOLERANCE);
}

Test(cpu_models, conditions_on_a_request_are_checked)
{
    conditions_check(backend);
}

/* Shows both that the setting is honoured and that the fixture would expose a wrong one. */
static void expect_mismatch(const char *name, const char *file_name, const char *changes)
{
    struct path folder = copy_fixture(name);
    update_json(folder, file_name, changes);
    double error = fixture_error(backend, name, folder.text);
    cr_expect_gt(error, FP32_TOLERANCE, "%s with %s is off by only %g", name, changes, error);
}

Test(cpu_models, a_wrong_head_count_shows)
{
    expect_mismatch("bert_sequence", "brine.json", "{'num_attention_heads': 4}");
    expect_mismatch("distilbert_token", "config.json", "{'n_heads': 1}");
    expect_mismatch("vit_torchvision", "brine.json", "{'num_attention_heads': 1}");
    expect_mismatch("vit_timm", "brine.json", "{'architecture': 'vit_small_patch16_224'}");
}

Test(cpu_models, a_wrong_epsilon_shows)
{
    expect_mismatch("bert_bare", "config.json", "{'layer_norm_eps': 1e-6}");
    expect_mismatch("roberta_state_dict", "brine.json", "{'layer_norm_eps': 1e-12}");
    expect_mismatch("vit_timm_clip", "brine.json", "{'layer_norm_eps': 1e-6}");
    expect_mismatch("vit_transformers", "config.json", "{'layer_norm_eps': 1e-6}");
}

Test(cpu_models, a_wrong_activation_shows)
{
    expect_mismatch("bert_bare", "config.json", "{'hidden_act': 'quick_gelu'}");
    expect_mismatch("vit_timm_clip", "brine.json", "{'hidden_act': 'gelu'}");
    expect_mismatch("resnet_transformers_v1", "config.json", "{'hidden_act': 'relu'}");
}

Test(cpu_models, a_wrong_layer_in_a_head_shows)
{
    expect_mismatch("head_fc", "brine.json", "{'head': ['Linear', 'ELU', 'Dropout', 'Linear']}");
    expect_mismatch("head_own_pool", "brine.json",
                    "{'head': ['ReLU', 'AdaptiveMaxPool2d', 'Flatten', 'BatchNorm1d', 'Linear']}");
    expect_mismatch("head_first_token", "brine.json", "{'head': ['pooler_output', 'Linear']}");
}

Test(cpu_models, a_wrong_stride_shows)
{
    expect_mismatch("resnet_bottleneck", "brine.json", "{'downsample_in_bottleneck': true}");
    expect_mismatch("resnet_transformers_v1", "config.json", "{'downsample_in_bottleneck': false}");
    expect_mismatch("resnet_cifar", "brine.json", "{'stem_stride': 2}");
}

Test(cpu_models, wrong_rotations_and_windows_show)
{
    expect_mismatch("modernbert_masked", "config.json", "{'local_rope_theta': 50}");
    expect_mismatch("modernbert_masked", "config.json", "{'local_attention': 6}");
    expect_mismatch("llama_causal", "config.json", "{'rope_scaling': null}");
    expect_mismatch("qwen2_answers", "config.json", "{'use_sliding_window': false}");
    expect_mismatch("gemma3_both_ways", "config.json", "{'sliding_window': 6}");
    expect_mismatch("gte_sequence", "config.json", "{'rope_scaling': null}");
    expect_mismatch("deberta_masked", "config.json", "{'max_relative_positions': 30}");
}

Test(cpu_models, deberta_classifies_no_text_that_is_padded_on_the_left)
{
    struct served_fixture fixture;
    fixture_open(&fixture, &(struct backend_set){{backend}, 1}, "deberta_sequence",
                 fixture_path("deberta_sequence").text);
    struct error error;
    cr_assert(fixture_load(&fixture, &error), "%s", error.message);
    struct inference inference = {.model = fixture.model};
    for (int input = TEXT_INPUT_IDS; input <= TEXT_ATTENTION_MASK; input++) {
        struct tensor *tensor = &inference.inputs[input];
        cr_assert(TENSOR_CREATE(tensor, DTYPE_INT64, SHAPE(2, 2), "a text", &inference.error));
        memcpy(tensor_data(tensor), (int64_t[]){1, 0, 0, 1}, tensor_size_bytes(tensor));
    }
    cr_expect_not(scheduler_run(fixture.scheduler, 0, &inference));
    cr_expect(strstr(inference.error.message, "pad on the right"), "%s", inference.error.message);
    tensors_release(inference.inputs, MAX_MODEL_INPUTS);
    fixture_close(&fixture);
}

static size_t bytes_to_run(const struct served_fixture *fixture, int64_t token_count)
{
    struct inference inference = {.model = fixture->model};
    struct tensor *ids = &inference.inputs[TEXT_INPUT_IDS];
    cr_assert(TENSOR_CREATE(ids, DTYPE_INT64, SHAPE(1, token_count), "a text", &inference.error));
    memset(tensor_data(ids), 0, tensor_size_bytes(ids));
    cr_assert(scheduler_run(fixture->scheduler, 0, &inference), "%s", inference.error.message);
    size_t used_bytes = host_memory()->used_bytes; /* with the arena, which the lane keeps */
    bundle_release(inference.outputs);
    tensor_release(ids);
    return used_bytes;
}

Test(cpu_models, a_long_text_takes_memory_in_proportion)
{
    struct served_fixture fixture;
    struct error error;
    fixture_open(&fixture, &(struct backend_set){{backend}, 1}, "modernbert_masked",
                 fixture_path("modernbert_masked").text);
    cr_assert(fixture_load(&fixture, &error), "%s", error.message);
    double short_bytes = (double)bytes_to_run(&fixture, 512);
    double middle_bytes = (double)bytes_to_run(&fixture, 1024);
    double long_bytes = (double)bytes_to_run(&fixture, 2048);
    /* Differences leave out what any length takes. Memory for every score would give 4. */
    double growth = (long_bytes - middle_bytes) / (middle_bytes - short_bytes);
    cr_expect(growth > 1.5 && growth < 2.2, "%.0f, %.0f and %.0f", short_bytes, middle_bytes,
              long_bytes);
    fixture_close(&fixture);
}

Test(cpu_models, wrong_positions_show)
{
    expect_mismatch("roberta_bare", "brine.json", "{'architecture': 'bert'}");
    expect_mismatch("xlm_roberta_padding", "config.json", "{'pad_token_id': 1}");
}

Test(cpu_models, a_wrong_window_shows)
{
    expect_mismatch("swin_timm_v2", "brine.json", "{'architecture': 'swinv2_base_window8_256'}");
    expect_mismatch("swin_transformers_v2", "config.json", "{'image_size': 8}");
}

Test(cpu_models, wrong_settings_of_a_detector_show)
{
    expect_mismatch("detr", "config.json", "{'auxiliary_loss': false}");
    expect_mismatch("detr", "config.json", "{'decoder_attention_heads': 2}");
    expect_mismatch("rt_detr_v2", "config.json", "{'eval_size': 32}");
    expect_mismatch("rt_detr_v2", "config.json", "{'decoder_method': 'discrete'}");
    expect_mismatch("rt_detr_v2", "config.json", "{'decoder_offset_scale': 0.5}");
    expect_mismatch("rt_detr_v2", "config.json", "{'positional_encoding_temperature': 10000}");
}

Test(cpu_models, the_other_candidate_shows)
{
    expect_mismatch("checkpoint_ema", "brine.json", "{'weights': 'model'}");
}
