/* Convolutional models whose weights do not tell what they compute. */
#include "tests/import/model_folder.h"

#include <criterion/criterion.h>
#include <stdio.h>

#define DAMAGED ERROR_INVALID_CHECKPOINT
#define UNSUPPORTED ERROR_UNSUPPORTED_OPERATION

TestSuite(convolutional, .fini = scratch_remove);

static struct path without(const char *fixture, const char *file_name)
{
    struct path folder = copy_fixture(fixture);
    cr_assert_eq(remove(path_in(folder, file_name).text), 0);
    return folder;
}

static struct path with(const char *fixture, const char *file_name, const char *changes)
{
    struct path folder = copy_fixture(fixture);
    update_json(folder, file_name, changes);
    return folder;
}

Test(convolutional, lookalikes_are_listed_and_must_be_told_apart)
{
    struct path bare = refused_path("efficientnet_b0_sizes");
    expect_refusal(bare, DAMAGED, "efficientnet_b0, tf_efficientnet_b0, efficientnet_blur_b0");
    expect_refusal(bare, DAMAGED, "{\"architecture\": \"efficientnet_b0\"}");

    copy_file(bare.text, scratch_path("named/model.pt").text);
    struct path folder = scratch_path("named");
    update_json(folder, "brine.json", "{'architecture': 'mobilenetv2_100'}");
    expect_refusal(folder, DAMAGED, "the weights are those of efficientnet_b0");
    update_json(folder, "brine.json", "{'architecture': 'efficientnet_blur_b0'}");
    expect_refusal(folder, UNSUPPORTED, "no such variant");
}

Test(convolutional, a_resized_model_needs_its_name)
{
    const char *advice = "{\"architecture\": \"";
    expect_refusal(without("efficientnet_timm_tf", "config.json"), UNSUPPORTED, advice);
    expect_refusal(without("convnext_timm", "config.json"), UNSUPPORTED, advice);
    expect_refusal(without("densenet_timm_blur", "config.json"), UNSUPPORTED, advice);
    expect_refusal(without("efficientnet_v2", "brine.json"), UNSUPPORTED, advice);
    expect_refusal(without("vgg", "brine.json"), UNSUPPORTED, "{\"architecture\": \"vgg11_bn\"}");
    expect_refusal(without("efficientnet_transformers", "config.json"), DAMAGED,
                   "depthwise_padding");
    expect_refusal(without("mobilenet_transformers_segments", "config.json"), DAMAGED,
                   "output_stride");
}

Test(convolutional, a_name_may_have_a_tag_old_or_new)
{
    const char *names[] = {"{'architecture': 'tf_efficientnet_b0.ns_jft_in1k'}",
                           "{'architecture': 'tf_efficientnet_b0_ns'}"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        model_definition_destroy(must_import(with("efficientnet_timm_tf", "brine.json", names[i])));
    }
}

Test(convolutional, other_variants_and_arguments_are_refused_by_name)
{
    static const struct {
        const char *fixture;
        const char *changes;
        const char *words;
    } cases[] = {
        {"efficientnet_timm_tf", "{'architecture': 'mixnet_s'}", "mixnet_s"},
        {"efficientnet_timm_tf", "{'model_args': {'aa_layer': 'avg'}}", "aa_layer"},
        {"efficientnet_timm_tf", "{'model_args': {'pad_type': 'valid'}}", "pad_type"},
        {"convnext_timm", "{'architecture': 'convnext_atto_rms'}", "convnext_atto_rms"},
        {"convnext_timm", "{'model_args': {'output_stride': 16}}", "output_stride"},
        {"regnet_timm_z", "{'architecture': 'regnety_040_sgn'}", "regnety_040_sgn"},
        {"regnet_timm_z", "{'model_args': {'linear_out': false}}", "linear_out"},
        {"regnet_transformers", "{'model_type': 'resnet'}", "resnet"},
        {"vgg", "{'pretrained_cfg': {'crop_pct': 1}}", "pools differently"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        expect_refusal(with(cases[i].fixture, "config.json", cases[i].changes), UNSUPPORTED,
                       cases[i].words);
    }
    expect_refusal(with("regnet_timm_z", "config.json", "{'architecture': 'regnety_040'}"), DAMAGED,
                   "the weights are those of regnetz");
}

Test(convolutional, a_users_own_head_or_stem_is_not_guessed)
{
    expect_refusal(refused_path("softmax_in_classifier"), UNSUPPORTED, "several layers");
    expect_refusal(refused_path("deeper_classifier"), UNSUPPORTED, "several layers");
    expect_refusal(refused_path("borrowed_features"), UNSUPPORTED, "no submodule \"avgpool\"");
    expect_refusal(refused_path("densenet_small_stem"), DAMAGED, "stem_max_pool");

    copy_file(refused_path("vgg_without_last_pool").text, scratch_path("vgg/model.pt").text);
    update_json(scratch_path("vgg"), "brine.json", "{'architecture': 'vgg11'}");
    expect_refusal(scratch_path("vgg"), UNSUPPORTED, "the pool \"features.20\"");
}

Test(convolutional, what_is_assumed_is_noted)
{
    struct model_definition *definition = must_import(fixture_path("mobilenet_v2"));
    cr_expect_str_eq(definition->architecture, "MobileNetV2 (torchvision)");
    cr_expect(has_note(definition, "assumed what weights do not record"));
    model_definition_destroy(definition);

    definition = must_import(without("regnet_transformers", "config.json"));
    cr_expect_str_eq(definition->architecture, "RegNet (transformers)");
    cr_expect(has_note(definition, "downsample_in_first_stage"));
    model_definition_destroy(definition);
}
