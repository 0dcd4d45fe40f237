/* Where a recipe comes from, and which are refused. */
#include "tests/image/samples.h"

#include <criterion/criterion.h>

#define PROCESSOR "preprocessor_config.json"
#define NESTING "processor_config.json"
#define VIT "'image_processor_type': 'ViTImageProcessor'"
#define CONVNEXT "'image_processor_type': 'ConvNextImageProcessor'"
#define PLAIN "'mean': 0, 'std': 1"
#define GREY_MODEL "sequential_windows_in_padding"

TestSuite(recipes, .fini = scratch_remove);

static void expect_note(struct path folder, const char *words)
{
    struct error error;
    struct path note;
    struct image_recipe *recipe = try_recipe(folder, &note, &error);
    cr_assert_not_null(recipe, "%s", error.message);
    cr_expect(strstr(note.text, words), "\"%s\" is not in: %s", words, note.text);
    image_recipe_destroy(recipe);
}

static void expect_no_recipe(struct path folder, enum error_code code, const char *words)
{
    struct error error;
    struct path note;
    cr_assert_null(try_recipe(folder, &note, &error), "not refused for \"%s\"", words);
    cr_expect_eq(error.code, code, "%s: %s", error_code_name(error.code), error.message);
    cr_expect(strstr(error.message, words), "\"%s\" is not in: %s", words, error.message);
}

static struct path with_file(const char *fixture, const char *file_name, const char *changes)
{
    struct path folder = copy_fixture(fixture);
    update_json(folder, file_name, changes);
    return folder;
}

static void expect_wrong(const char *file_name, const char *changes, const char *words)
{
    expect_no_recipe(with_file("resnet_basic", file_name, changes), ERROR_INVALID_ARGUMENT, words);
}

static void expect_lacking(const char *file_name, const char *changes, const char *words)
{
    expect_no_recipe(with_file("resnet_basic", file_name, changes), ERROR_UNSUPPORTED_OPERATION,
                     words);
}

Test(recipes, each_source_outranks_the_last_and_is_noted)
{
    struct path folder = copy_fixture("resnet_basic");
    expect_note(folder, "torchvision's ImageNet recipe (assumed");
    expect_note(folder, "short side to 256 (bilinear), crop 224x224, divide by 255, mean [0.485, ");
    update_json(folder, PROCESSOR, "{" VIT "}");
    update_json(folder, NESTING, "{'image_processor': null}");
    expect_note(folder, PROCESSOR ": resize to 224x224 (bilinear), no crop");
    update_json(folder, NESTING, "{'image_processor': {" VIT ", 'size': 32}}");
    expect_note(folder, "follow " NESTING ": resize to 32x32");
    update_json(folder, "config.json", "{'pretrained_cfg': {'crop_pct': 0.95}}");
    expect_note(folder, "follow config.json: resize the short side to 235 (bicubic)");
    update_json(folder, "brine.json", "{'preprocessing': {'size': [8, 9], " PLAIN "}}");
    expect_note(folder, "brine.json: resize to 8x9 (bilinear), no crop");
    update_json(folder, "brine.json", "{'preprocessing': {'size': false, 'crop': 8, " PLAIN "}}");
    expect_note(folder, "brine.json: no resizing, crop 8x8");
}

Test(recipes, a_scaled_default_says_so)
{
    expect_note(with_file("resnet_basic", "brine.json", "{'input_shape': [3, 288, 288]}"),
                "scaled to the model's size");
}

Test(recipes, nothing_is_assumed_for_an_unusual_model)
{
    const char *key = "\"preprocessing\" in brine.json";
    expect_no_recipe(source_path("examples/digits"), ERROR_UNSUPPORTED_OPERATION, key);
    expect_no_recipe(fixture_path("vit_torchvision"), ERROR_UNSUPPORTED_OPERATION, key);
    expect_no_recipe(fixture_path("resnet_cifar"), ERROR_UNSUPPORTED_OPERATION, key);
    expect_lacking("brine.json", "{'input_shape': [3, 224, 160]}", key);
    expect_lacking("brine.json", "{'input_shape': [3, 384, 384]}", key);
}

Test(recipes, imagenets_is_assumed_only_for_torchvisions_classifiers)
{
    expect_note(fixture_path("resnet_pickled"), "ImageNet recipe (assumed");
    expect_note(fixture_path("exported_torchvision"), "ImageNet recipe (assumed");
    const char *const others[] = {"resnet_timm_bare", "resnet_timm_pickled", "resnet_transformers",
                                  "resnet_pickled_trunk"};
    for (size_t i = 0; i < sizeof others / sizeof *others; i++) {
        struct path folder = copy_fixture(others[i]);
        expect_no_recipe(folder, ERROR_UNSUPPORTED_OPERATION, "{\"preprocessing\": \"imagenet\"}");
        update_json(folder, "brine.json", "{'preprocessing': 'imagenet'}");
        expect_note(folder,
                    "short side to 256 (bilinear), crop 224x224, divide by 255, mean [0.485, ");
    }
    expect_no_recipe(with_file(GREY_MODEL, "brine.json", "{'preprocessing': 'imagenet'}"),
                     ERROR_INVALID_ARGUMENT, "is for 3 channels");
}

Test(recipes, a_null_switch_is_off)
{
    expect_note(
        with_file(
            "resnet_basic", PROCESSOR,
            "{'image_processor_type': 'DeiTImageProcessor', 'size': 9, 'default_to_square': null, "
            "'do_center_crop': null, 'do_rescale': null, 'do_normalize': null}"),
        "short side to 9 (bicubic), no crop, divide by 1, mean [0, 0, 0], std [1, 1, 1]");
}

Test(recipes, other_models_have_none)
{
    expect_no_recipe(fixture_path("bert_bare"), ERROR_NOT_FOUND, "not an image");
    expect_no_recipe(fixture_path("sequential_mlp"), ERROR_NOT_FOUND, "not an image");
    expect_refusal(
        with_file("bert_bare", "brine.json", "{'preprocessing': {'size': 8, " PLAIN "}}"),
        ERROR_INVALID_ARGUMENT, "does not apply");
}

Test(recipes, one_that_contradicts_the_model_is_refused)
{
    expect_no_recipe(fixture_path("vit_timm"), ERROR_INVALID_ARGUMENT,
                     "makes images of [1, 3, 224, 224], but the model takes [-1, 3, 12, 12]");
    expect_no_recipe(
        with_file("vit_timm", "brine.json", "{'preprocessing': {'size': 12, " PLAIN "}}"),
        ERROR_INVALID_ARGUMENT, "makes images of [1, 3, -1, -1]");
    expect_no_recipe(with_file(GREY_MODEL, PROCESSOR, "{" VIT ", 'image_mean': [0, 0, 0]}"),
                     ERROR_INVALID_ARGUMENT, "is for 3 channels, but the model takes 1");
    expect_no_recipe(with_file(GREY_MODEL, PROCESSOR, "{" VIT ", 'do_convert_rgb': true}"),
                     ERROR_INVALID_ARGUMENT, "makes 3 channels");
    expect_no_recipe(with_file(GREY_MODEL, "config.json", "{'pretrained_cfg': {}}"),
                     ERROR_INVALID_ARGUMENT, "not for one channel");
    expect_wrong("config.json", "{'pretrained_cfg': {'input_size': [1, 8, 8]}}", "model takes 3");
}

Test(recipes, a_bad_setting_is_named)
{
    const char *file = "brine.json";
    expect_wrong(file, "{'preprocessing': 224}", "\"preprocessing\" must be an object");
    expect_wrong(file, "{'preprocessing': {'resize': 8}}", "unknown key \"resize\"");
    expect_wrong(file, "{'preprocessing': {'size': 8}}", "needs \"size\", \"mean\" and \"std\"");
    expect_wrong(file, "{'preprocessing': {'size': [3, 8, 8], " PLAIN "}}", "\"size\" must");
    expect_wrong(file, "{'preprocessing': {'size': 5000, " PLAIN "}}", "from 1 to 4096");
    expect_wrong(file, "{'preprocessing': {'size': 8, 'mean': 0, 'std': [1, 0, 1]}}", "\"std\"");
    expect_wrong(file, "{'preprocessing': {'size': 8, 'interpolation': 'area', " PLAIN "}}",
                 "\"interpolation\" must be bilinear");
}

Test(recipes, a_bad_value_in_a_librarys_file_is_named)
{
    expect_wrong(PROCESSOR, "{" VIT ", 'resample': 6}", PROCESSOR ": \"resample\"");
    expect_wrong(PROCESSOR, "{" VIT ", 'do_resize': 'no'}", "\"do_resize\"");
    expect_wrong(PROCESSOR, "{" VIT ", 'size': '224'}", "\"size\"");
    expect_wrong(PROCESSOR, "{" VIT ", 'do_center_crop': true}", "needs \"crop_size\"");
    expect_wrong(PROCESSOR, "{" CONVNEXT ", 'size': [8, 8]}", "shortest_edge");
    expect_wrong(PROCESSOR, "{" CONVNEXT ", 'size': 8, 'crop_pct': 1e-300}", "\"crop_pct\"");
    expect_wrong("config.json", "{'pretrained_cfg': {'input_size': 224}}", "\"input_size\"");

    struct path folder = copy_fixture("resnet_basic");
    write_text(path_in(folder, PROCESSOR).text, "{");
    expect_no_recipe(folder, ERROR_INVALID_ARGUMENT, PROCESSOR " is not valid JSON");
}

Test(recipes, what_brine_lacks_is_refused)
{
    expect_lacking(PROCESSOR, "{'image_processor_type': 'ViTMatteImageProcessor'}", "ViTMatte");
    expect_lacking(PROCESSOR, "{'size': 224}", "no \"image_processor_type\"");
    expect_lacking(PROCESSOR, "{" VIT ", 'do_pad': true}", "\"do_pad\"");
    expect_lacking(PROCESSOR, "{" VIT ", 'crop_pct': 0.9}", "\"crop_pct\"");
    expect_lacking(PROCESSOR, "{" VIT ", 'data_format': 'channels_last'}", "\"data_format\"");
    expect_lacking(PROCESSOR, "{" VIT ", 'size': {'shortest_edge': 8, 'longest_edge': 9}}",
                   "form of \"size\"");
    expect_lacking(PROCESSOR, "{" CONVNEXT ", 'size': 9, 'do_center_crop': true, 'crop_size': 8}",
                   "own crop");
    expect_lacking("config.json", "{'pretrained_cfg': {'sharpen': 1}}", "\"sharpen\"");
    expect_lacking("config.json", "{'pretrained_cfg': {'crop_mode': 'rrc'}}", "\"rrc\"");
}
