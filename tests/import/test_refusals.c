/* Models that would run and answer wrongly, or not run at all. */
#include "tests/import/model_folder.h"

#include <criterion/criterion.h>
#include <stdio.h>

#define DAMAGED ERROR_INVALID_CHECKPOINT
#define UNSUPPORTED ERROR_UNSUPPORTED_OPERATION

TestSuite(refusals, .fini = scratch_remove);

static void expect_config_refusal(const char *fixture, const char *changes, enum error_code code,
                                  const char *words)
{
    struct path folder = copy_fixture(fixture);
    update_json(folder, "config.json", changes);
    expect_refusal(folder, code, words);
}

static void expect_refusal_without(const char *fixture, const char *file_name, const char *words)
{
    struct path folder = copy_fixture(fixture);
    cr_assert_eq(remove(path_in(folder, file_name).text), 0);
    expect_refusal(folder, DAMAGED, words);
}

static void expect_refusal_with(const char *name, const char *file_name, const char *content,
                                const char *words)
{
    copy_file(refused_path(name).text, scratch_path("%s/model.pt", name).text);
    struct path folder = scratch_path("%s", name);
    update_json(folder, file_name, content);
    expect_refusal(folder, UNSUPPORTED, words);
}

Test(refusals, distilled_vits)
{
    const char *heads = "{'num_attention_heads': 3}";
    expect_refusal_with("timm_deit", "brine.json", heads, "distillation token");
    expect_refusal_with("transformers_deit", "brine.json", heads, "distillation token");
    expect_refusal_with("transformers_deit", "config.json", "{'model_type': 'deit'}",
                        "model_type to \"deit\"");
}

Test(refusals, weights_that_do_not_fit_the_family)
{
    expect_refusal(refused_path("extra_weight"), UNSUPPORTED, "layer1.0.se.fc1.weight");
    expect_refusal(refused_path("missing_weight"), DAMAGED, "layer2.0.bn2.bias is missing");
    expect_refusal(refused_path("wrong_rank"), DAMAGED, "layer1.1.conv1.weight has shape [4]");
    expect_refusal(refused_path("wrong_width"), DAMAGED, "fc: expected 7 features");
    expect_refusal(refused_path("integer_weight"), UNSUPPORTED, "fc.weight is INT8");
    expect_refusal(refused_path("expanded_weight"), DAMAGED, "placeholder");
    expect_refusal(refused_path("sequential_state"), UNSUPPORTED, "torch.save(model, path)");
}

Test(refusals, weights_beside_the_model)
{
    expect_refusal(refused_path("wrapper_buffer"), UNSUPPORTED, "and also mean");
    expect_refusal(refused_path("separate_head"), UNSUPPORTED, "{\"weights\": \"backbone\"}");
}

Test(refusals, several_models_or_none)
{
    expect_refusal_without("checkpoint_ema", "brine.json", "\"ema.module\", \"model\"");
    struct path folder = copy_fixture("checkpoint_ema");
    update_json(folder, "brine.json", "{'weights': 'teacher'}");
    expect_refusal(folder, DAMAGED, "\"teacher\"");
}

Test(refusals, what_weights_cannot_tell)
{
    expect_refusal_without("bert_bare", "config.json", "{\"architecture\": \"bert\"}");
    expect_refusal_without("roberta_bare", "config.json", "{\"architecture\": \"roberta\"}");
    expect_refusal_without("electra_bare", "config.json", "{\"architecture\": \"electra\"}");
    expect_refusal_without("bert_state_dict", "brine.json", "num_attention_heads");
    expect_refusal_without("vit_torchvision", "brine.json", "num_attention_heads");
    expect_refusal_without("resnet_cifar", "brine.json", "stem_stride");
    expect_refusal_without("sequential_stated_shape", "brine.json", "input_shape");
    expect_refusal(refused_path("clip_state"), DAMAGED, "vit_base_patch16_clip_224");
}

Test(refusals, an_electra_is_not_run_as_a_bert)
{
    const char *fixtures[] = {"electra_bare", "electra_state_dict"};
    const char *causes[] = {"the weights have 8", "classifier.weight is missing"};
    for (size_t i = 0; i < 2; i++) {
        struct path folder = copy_fixture(fixtures[i]);
        update_json(folder, "brine.json", "{'architecture': 'bert'}");
        expect_refusal(folder, DAMAGED, causes[i]);
    }
}

Test(refusals, transformers_settings_that_change_the_result)
{
    expect_config_refusal("bert_bare", "{'is_decoder': true}", UNSUPPORTED, "is_decoder");
    expect_config_refusal("vit_transformers", "{'is_causal': true}", UNSUPPORTED, "is_causal");
    expect_config_refusal("bert_bare", "{'position_embedding_type': 'relative_key'}", UNSUPPORTED,
                          "\"relative_key\"");
    expect_config_refusal("bert_bare", "{'hidden_act': 'relu2'}", UNSUPPORTED, "\"relu2\"");
    expect_config_refusal("bert_bare", "{'pruned_heads': {'0': [1]}}", UNSUPPORTED, "pruned_heads");
    expect_config_refusal("vit_transformers", "{'pruned_heads': {'0': [1]}}", UNSUPPORTED,
                          "pruned_heads");
    expect_refusal_with("pruned_heads", "brine.json", "{'num_attention_heads': 2}",
                        "after pruning");
    expect_config_refusal("bert_bare", "{'quantization_config': {'bits': 8}}", UNSUPPORTED,
                          "quantization_config");
    expect_config_refusal("vit_transformers", "{'qkv_bias': false}", UNSUPPORTED, "key.bias");
    expect_config_refusal("bert_sequence", "{'problem_type': 'multi_label'}",
                          ERROR_INVALID_ARGUMENT, "problem_type");
    expect_config_refusal("bert_bare", "{'auto_map': {'AutoModel': 'own.Model'}}", UNSUPPORTED,
                          "auto_map");
    expect_config_refusal("bert_bare", "{'model_type': 'ernie'}", UNSUPPORTED, "\"ernie\"");
    expect_config_refusal("vit_transformers", "{'model_type': 'vit_mae'}", UNSUPPORTED, "vit_mae");
    expect_config_refusal("bert_sequence", "{'architectures': ['BertForMultipleChoice']}",
                          UNSUPPORTED, "BertForMultipleChoice");
}

Test(refusals, timm_variants_with_the_same_weights)
{
    expect_config_refusal("resnet_timm", "{'architecture': 'resnetblur18'}", UNSUPPORTED, "blur");
    expect_config_refusal("resnet_timm_d", "{'architecture': 'resnetaa50d'}", UNSUPPORTED, "aa50d");
    expect_config_refusal("resnet_timm", "{'model_args': {'replace_stem_pool': true}}", UNSUPPORTED,
                          "replace_stem_pool to true");
    expect_config_refusal("resnet_timm", "{'model_args': {'aa_layer': 'blur'}}", UNSUPPORTED,
                          "aa_layer");
    expect_config_refusal("resnet_timm", "{'pretrained_cfg': {'label_offset': 1}}", UNSUPPORTED,
                          "label_offset");
    expect_config_refusal("resnet_timm_d", "{'global_pool': 'avgmax'}", UNSUPPORTED, "avgmax");
    expect_config_refusal("vit_timm", "{'architecture': 'vit_base_patch16_rpn_224'}", UNSUPPORTED,
                          "rpn");
    expect_config_refusal("vit_timm", "{'model_args': {'norm_layer': 'rmsnorm'}}", UNSUPPORTED,
                          "norm_layer");
}

Test(refusals, a_state_dict_that_lists_other_submodules)
{
    expect_refusal(refused_path("blurred"), UNSUPPORTED, "submodule \"maxpool.0\"");
    expect_refusal(refused_path("anti_aliased"), UNSUPPORTED, "anti-aliased");
    expect_refusal(refused_path("normalising"), UNSUPPORTED, "submodule \"normalize\"");
    expect_refusal_with("normalising_checkpoint", "brine.json", "{'weights': 'state_dict'}",
                        "\"normalize\"");
    expect_refusal(refused_path("softmax_after"), UNSUPPORTED, "submodule \"1\"");
    expect_refusal_with("blurred", "config.json", "{'architecture': 'resnet18'}", "maxpool.0");

    struct path folder = scratch_path("blurred");
    update_json(folder, "brine.json", "{'architecture': 'resnet18'}");
    model_definition_destroy(must_import(folder));
}

Test(refusals, an_unknown_key_counts_only_from_a_later_transformers)
{
    struct path folder = copy_fixture("bert_bare");
    update_json(folder, "config.json", "{'sharpness': 2, 'transformers_version': '5.17.9'}");
    model_definition_destroy(must_import(folder));
    update_json(folder, "config.json", "{'transformers_version': '5.100.0'}");
    expect_refusal(folder, UNSUPPORTED, "\"sharpness\"");
    update_json(folder, "config.json", "{'sharpness': null, 'output_past': true}");
    model_definition_destroy(must_import(folder));
}

Test(refusals, a_config_that_is_not_the_models)
{
    expect_config_refusal("bert_bare", "{'num_hidden_layers': 1}", DAMAGED, "the weights have 2");
    expect_config_refusal("distilbert_bare", "{'dim': 32}", DAMAGED, "the weights have 16");
    expect_config_refusal("resnet_transformers", "{'depths': [1, 1, 1]}", DAMAGED, "depths");
    expect_config_refusal("vit_transformers", "{'image_size': 16}", DAMAGED, "input_shape");
    expect_config_refusal("roberta_bare", "{'pad_token_id': 23}", DAMAGED, "pad_token_id");
    expect_config_refusal("bert_bare", "{'architectures': ['BertForTokenClassification']}", DAMAGED,
                          "classifier.weight is missing");
    expect_config_refusal("bert_bare", "{'layer_norm_eps': '1e-12'}", ERROR_INVALID_ARGUMENT,
                          "layer_norm_eps");
    expect_config_refusal("bert_bare", "{'num_attention_heads': 0}", ERROR_INVALID_ARGUMENT,
                          "num_attention_heads to 0");
}

Test(refusals, pickled_modules_with_code_of_their_own)
{
    expect_refusal(refused_path("custom_class"), UNSUPPORTED, "checkpoints.Wrapper");
    expect_refusal(refused_path("wrapped_resnet"), UNSUPPORTED, "those of ResNet");
    expect_refusal(refused_path("subclass"), UNSUPPORTED, "layer 1 (Residual)");
    expect_refusal(refused_path("unknown_layer"), UNSUPPORTED, "layer 1 (GRU)");
    expect_refusal(refused_path("hook"), UNSUPPORTED, "forward hook");
}

Test(refusals, pickled_modules_that_cannot_be_served)
{
    expect_refusal(refused_path("batch_statistics"), UNSUPPORTED, "track_running_stats");
    expect_refusal(refused_path("pool_indices"), UNSUPPORTED, "return_indices");
    expect_refusal(refused_path("zero_stride"), DAMAGED, "the stride of layer 0 (Conv1d)");
    expect_refusal(refused_path("mismatched_layers"), DAMAGED, "expected 4 features");
    expect_refusal(refused_path("too_many_layers"), DAMAGED, "more than 10000 layers");
    expect_refusal(refused_path("endless"), DAMAGED, "32 deep");
}

Test(refusals, a_detector_needs_a_backbone_that_is_known_to_be_plain)
{
    struct path folder = copy_fixture("detr_timm_state_dict");
    update_json(folder, "config.json", "{'backbone_kwargs': {'out_indices': [4]}}");
    expect_refusal(folder, UNSUPPORTED, "output_stride");
    update_json(folder, "config.json", "{'backbone_kwargs': {'act_layer': 'gelu'}}");
    expect_refusal(folder, UNSUPPORTED, "act_layer");
    update_json(folder, "config.json", "{'backbone_kwargs': null, 'backbone': 'resnetaa50'}");
    expect_refusal(folder, UNSUPPORTED, "resnetaa50");
    cr_assert_eq(remove(path_in(folder, "config.json").text), 0);
    expect_refusal(folder, DAMAGED, "config.json");
}

Test(refusals, the_windows_of_a_swin_v2_are_never_guessed)
{
    struct path folder = copy_fixture("swin_timm_v2");
    cr_assert_eq(remove(path_in(folder, "config.json").text), 0);
    expect_refusal(folder, DAMAGED, "architecture");
    folder = copy_fixture("swin_transformers_v2");
    update_json(folder, "config.json", "{'image_size': 4000, 'window_size': 1000}");
    expect_refusal(folder, UNSUPPORTED, "sides from 1 to 48");
}

Test(refusals, a_swin_for_an_absurd_size_is_refused_at_once)
{
    expect_config_refusal("swin_timm", "{'model_args': {'img_size': [16, 1000000000]}}",
                          ERROR_INVALID_ARGUMENT, "65536 on a side");
}
