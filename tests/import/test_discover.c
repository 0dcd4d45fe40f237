#include "tests/import/model_folder.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

TestSuite(discover, .fini = scratch_remove);

static void copy_weights(const char *fixture_file, const char *to)
{
    copy_file(fixture_path(fixture_file).text, scratch_path("%s", to).text);
}

static void expect_architecture(struct path path, const char *expected)
{
    struct model_definition *definition = must_import(path);
    cr_expect(strstr(definition->architecture, expected), "got %s", definition->architecture);
    model_definition_destroy(definition);
}

Test(discover, a_file_is_named_by_its_stem)
{
    make_files("x.pth.tar net.v2.PT big.safetensors.index.json weights.dat");
    expect_models(scratch_path("x.pth.tar").text, "x:1");
    expect_models(scratch_path("net.v2.PT").text, "net.v2:1");
    expect_models(scratch_path("big.safetensors.index.json").text, "big:1");
    expect_models(scratch_path("weights.dat").text, "weights:1");
}

Test(discover, a_folder_is_one_model_when_described_or_generic)
{
    make_files(
        "a/config.json a/x.pt a/y.pt b/brine.json b/x.pt c/best.pt c/last.pt c/optimizer.pt");
    expect_models(scratch_path("a").text, "a:1");
    expect_models(scratch_path("b//").text, "b:1");
    expect_models(scratch_path("c").text, "c:1");
    cr_assert_eq(chdir(scratch_path("c").text), 0);
    expect_models(".", "c:1");
}

Test(discover, any_other_folder_holds_models)
{
    make_files("m/b.pt m/b.safetensors m/b.brine.json m/a.ckpt m/notes.txt m/hub/config.json "
               "m/hub/model.safetensors m/vision/resnet.pth m/big-00001-of-00002.safetensors "
               "m/big-00002-of-00002.safetensors m/big.safetensors.index.json");
    expect_models(scratch_path("m").text, "a:1 b:1 big:1 hub:1 resnet:1");
}

Test(discover, a_generic_file_does_not_hide_model_folders)
{
    make_files("m/model.pt m/bert/config.json m/bert/model.safetensors");
    expect_models(scratch_path("m").text, "model:1 bert:1");
}

Test(discover, clutter_is_passed_over)
{
    make_files("m/a.pt m/training_args.bin m/optimizer.pt m/rng_state_0.pth m/._a.pt m/.git/x.pt "
               "m/checkpoint-500/model.safetensors m/onnx/model.bin m/lost+found/x.pt "
               "m/pytorch_model.generator.bin");
    expect_models(scratch_path("m").text, "a:1");
    expect_models(scratch_path("m/checkpoint-500").text, "checkpoint-500:1");
}

Test(discover, the_highest_version_with_weights_is_served)
{
    make_files("m/9/model.pt m/002/model.pt m/11/notes.txt");
    copy_weights("bert_bare/model.safetensors", "m/10/model.safetensors");
    copy_weights("bert_bare/config.json", "m/config.json");
    expect_models(scratch_path("m").text, "m:10");
    expect_architecture(scratch_path("m"), "BERT encoder");

    copy_weights("roberta_bare/config.json", "m/10/config.json");
    expect_architecture(scratch_path("m"), "RoBERTa encoder");
}

Test(discover, links_are_followed_but_not_in_circles)
{
    copy_weights("bert_bare/model.safetensors", "blobs/0a1b");
    copy_weights("bert_bare/config.json", "blobs/2c3d");
    cr_assert_eq(symlink("../../blobs/0a1b", scratch_path("snapshots/ef/model.safetensors").text),
                 0);
    cr_assert_eq(symlink("../../blobs/2c3d", scratch_path("snapshots/ef/config.json").text), 0);
    cr_assert_eq(symlink("../snapshots/ef", scratch_path("m/encoder").text), 0);
    cr_assert_eq(symlink(".", scratch_path("m/again").text), 0);
    expect_models(scratch_path("m").text, "encoder:1");
    expect_architecture(scratch_path("m"), "BERT encoder");
}

Test(discover, formats_have_an_order)
{
    copy_weights("sequential_mlp/model.pt", "m/pytorch_model.bin");
    expect_architecture(scratch_path("m"), "nn.Sequential");
    copy_weights("resnet_timm/model.safetensors", "m/model.safetensors");
    expect_architecture(scratch_path("m"), "ResNet");
    make_files("m/model.pt2");
    expect_refusal(scratch_path("m"), ERROR_INVALID_CHECKPOINT, "model.pt2");
}

Test(discover, a_tie_lists_the_candidates_until_one_is_chosen)
{
    copy_weights("sequential_mlp/model.pt", "m/best.pt");
    copy_weights("checkpoint_ema/checkpoint.pth.tar", "m/last.pt");
    struct path folder = scratch_path("m");
    expect_refusal(folder, ERROR_INVALID_CHECKPOINT, "best.pt, last.pt");
    update_json(folder, "brine.json", "{'weights': 'best.pt'}");
    expect_architecture(folder, "nn.Sequential");
    update_json(folder, "brine.json", "{'weights': 'last.pt:ema'}");
    expect_architecture(folder, "ResNet");
    update_json(folder, "brine.json", "{'weights': '../m/best.pt'}");
    expect_refusal(folder, ERROR_INVALID_ARGUMENT, "not a path");

    make_files("many/a.pt many/a.pth");
    expect_refusal(scratch_path("many"), ERROR_INVALID_CHECKPOINT, "a.pt, a.pth");
}

Test(discover, finding_nothing_is_explained)
{
    make_files("empty/readme.md bare/config.json bare/model.onnx part/model-00001-of-00002.bin");
    expect_refusal(scratch_path("absent.pt"), ERROR_NOT_FOUND, "absent.pt");
    expect_refusal(scratch_path("empty"), ERROR_NOT_FOUND, "holds no model");
    expect_refusal(scratch_path("bare"), ERROR_INVALID_CHECKPOINT, "no PyTorch weights");
    expect_refusal(scratch_path("part"), ERROR_INVALID_CHECKPOINT, "no index");
}

Test(discover, a_stray_npz_is_no_model)
{
    make_files("m/a.pt m/a.npz m/model.npz m/data/model.npz m/one/model.pt m/one/inputs.npz "
               "m/one/data/config.json m/one/data/best.npz m/two/1/model.pt m/two/2/model.npz");
    expect_models(scratch_path("m").text, "a:1 one:1 two:1");
    make_files("none/inputs.npz");
    expect_refusal(scratch_path("none"), ERROR_NOT_FOUND, "holds no model");
    update_json(scratch_path("none"), "config.json", "{}");
    expect_refusal(scratch_path("none"), ERROR_INVALID_CHECKPOINT, "if inputs.npz is the model");

    struct path folder = copy_fixture("resnet_transformers");
    write_text(path_in(folder, "model.npz").text, "");
    write_text(path_in(folder, "x-00001-of-00002.npz").text, "");
    expect_architecture(folder, "ResNet");
    cr_assert_eq(
        rename(path_in(folder, "model.safetensors").text, path_in(folder, "net.safetensors").text),
        0);
    expect_architecture(path_in(folder, "net.safetensors"), "ResNet");
}

Test(discover, an_npz_is_a_model_when_named_or_generic)
{
    copy_weights("checkpoint_npz/model.npz", "generic/model.npz");
    make_files("generic/inputs.npz");
    expect_architecture(scratch_path("generic"), "ResNet");
    make_files("generic/best.npz");
    expect_refusal(scratch_path("generic"), ERROR_INVALID_CHECKPOINT, "best.npz, model.npz");

    struct path folder = scratch_path("named");
    copy_weights("checkpoint_npz/model.npz", "named/calibrated.npz");
    expect_architecture(path_in(folder, "calibrated.npz"), "ResNet");
    update_json(folder, "brine.json", "{'weights': 'calibrated.npz'}");
    expect_architecture(folder, "ResNet");

    make_files("named/other.npz");
    update_json(folder, "brine.json", "{'weights': 'ema'}");
    expect_refusal(path_in(folder, "calibrated.npz"), ERROR_INVALID_ARGUMENT, "another model's");
}
