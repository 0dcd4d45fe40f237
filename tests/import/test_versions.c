/* Version folders, and broken models among sound ones. */
#include "engine/serving/repository/sources.h"
#include "tests/import/model_folder.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>

TestSuite(versions, .fini = scratch_remove);

static void expect_policy(const char *policy, const char *expected)
{
    char config[128];
    snprintf(config, sizeof config, "version_policy { %s }", policy);
    write_text(scratch_path("m/config.pbtxt").text, config);
    expect_models(scratch_path("m").text, expected);
}

Test(versions, the_policy_chooses_in_numeric_order)
{
    make_files("m/2/model.pt m/10/model.pt m/9/model.pt m/011/model.pt m/0/model.pt "
               "m/12b/model.pt");
    expect_models(scratch_path("m").text, "m:10");
    expect_policy("", "m:10");
    expect_policy("latest { num_versions: 2 }", "m:9 m:10");
    expect_policy("latest { num_versions: 50 }", "m:2 m:9 m:10");
    expect_policy("all {}", "m:2 m:9 m:10");
    expect_policy("specific { versions: [10, 2, 10] }", "m:2 m:10");
    expect_policy("specific { versions: [2, 11] }", "m:broken");
    expect_refusal(scratch_path("m"), ERROR_INVALID_ARGUMENT, "version 11, which has no folder");
}

Test(versions, those_that_brine_json_names_are_served_beside_the_policy_s)
{
    make_files("m/1/model.pt m/2/model.pt m/20270101120000/model.pt m/20270102120000/model.pt");
    write_text(scratch_path("m/brine.json").text, "{\"default_version\": 20270101120000}");
    expect_models(scratch_path("m").text, "m:20270101120000 m:20270102120000");
    write_text(scratch_path("m/brine.json").text,
               "\xef\xbb\xbf{\"traffic\": {\"2\": 0, \"20270101120000\": 100}}\r\n");
    expect_policy("specific { versions: 1 }", "m:1 m:2 m:20270101120000");
}

Test(versions, a_model_without_version_folders_can_name_only_version_1)
{
    struct path folder = copy_fixture("sequential_mlp");
    update_json(folder, "brine.json", "{'default_version': 1}");
    model_definition_destroy(must_import(folder));
    update_json(folder, "brine.json", "{'default_version': 2}");
    expect_refusal(folder, ERROR_INVALID_ARGUMENT, "names version \"2\", which has no folder");
}

Test(versions, with_a_config_an_empty_version_is_not_passed_over)
{
    struct path folder = configure_fixture("sequential_mlp", "");
    expect_models(folder.text, "sequential_mlp:1");
    make_files("copy1/sequential_mlp/1/model.pt copy1/sequential_mlp/2/notes.txt");
    expect_refusal(folder, ERROR_INVALID_CHECKPOINT, "the folder 2 holds no PyTorch weights");

    make_files("padded/config.pbtxt padded/001/model.pt");
    expect_refusal(scratch_path("padded"), ERROR_INVALID_CHECKPOINT, "no leading 0");
}

Test(versions, a_broken_model_leaves_the_others_listed)
{
    make_files("r/a/1/model.pt r/b/1/model.pt r/c/3/model.pt r/tie.pt r/tie.pth r/whole.pt");
    write_text(scratch_path("r/b/config.pbtxt").text, "input [");
    expect_models(scratch_path("r").text, "tie:broken whole:1 a:1 b:broken c:3");
    expect_refusal(scratch_path("r/b"), ERROR_INVALID_ARGUMENT, "config.pbtxt: line 1, column 8");
}

Test(versions, a_torchserve_archive_is_found_unless_its_weights_are_beside_it)
{
    make_files("store/a.mar store/b.mar store/b.pt one/model.pt one/packed.mar");
    expect_models(scratch_path("store").text, "a:1 b:1");
    expect_models(scratch_path("one").text, "one:1");
}

/* Rescans the scratch folder "r", and takes the fingerprint of one model in it. */
static bool take_fingerprint(const char *name, uint64_t *fingerprint, struct error *error)
{
    struct path path = scratch_path("r");
    struct scan scan = {0};
    sources_scan(&(struct source){.path = path.text}, 1, false, &scan);
    cr_assert_eq(scan.failure.code, ERROR_NONE, "%s", scan.failure.message);
    const struct found_model *model = scan_find(&scan, name);
    cr_assert_not_null(model);
    bool is_taken = location_fingerprint(model->versions, fingerprint, error);
    scan_release(&scan);
    return is_taken;
}

Test(versions, a_rescan_fails_only_the_broken_models)
{
    make_files("r/twin.pt r/twin/2/model.pt r/sound/1/model.pt r/bad/1/model.pt");
    write_text(scratch_path("r/bad/config.pbtxt").text, "name = 1");
    uint64_t fingerprint;
    struct error error;
    cr_expect(take_fingerprint("sound", &fingerprint, &error));
    cr_assert_not(take_fingerprint("twin", &fingerprint, &error));
    cr_expect(strstr(error.message, "two models are named 'twin'"));
    cr_assert_not(take_fingerprint("bad", &fingerprint, &error));
    cr_expect(strstr(error.message, "expected a colon"));
}

static bool has_changed(const char *name, uint64_t *fingerprint)
{
    uint64_t before = *fingerprint;
    struct error error;
    cr_assert(take_fingerprint(name, fingerprint, &error), "%s", error.message);
    return *fingerprint != before;
}

Test(versions, a_rescan_sees_a_renamed_version_and_a_bare_file_s_labels)
{
    make_files("r/m/1/model.pt r/bare.pt");
    uint64_t fingerprint = 0;
    has_changed("m", &fingerprint);
    cr_expect_not(has_changed("m", &fingerprint));
    cr_assert_eq(rename(scratch_path("r/m/1").text, scratch_path("r/m/2").text), 0);
    cr_expect(has_changed("m", &fingerprint));

    has_changed("bare", &fingerprint);
    make_files("r/bare.labels.txt");
    cr_expect(has_changed("bare", &fingerprint));
}
