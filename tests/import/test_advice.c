/* The commands that a refusal ends with. scripts/parity --advice runs those that need PyTorch. */
#include "engine/core/text/patterns.h"
#include "tests/import/model_folder.h"
#include "tests/server/harness/client.h"
#include "tests/server/harness/program.h"
#include "tests/support/zip_edit.h"

#include <criterion/criterion.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

TestSuite(advice, .fini = scratch_remove);

static const char *advice_for(struct path path)
{
    struct error error;
    cr_assert_null(try_import(path, &error), "%s", path.text);
    cr_assert(error.advice, "%s: %s", path.text, error.message);
    return error.advice;
}

/* Runs the advice in the scratch folder, where `brine serve` only checks that it could serve. */
static int follow(const char *advice, const char *answers)
{
    write_text(scratch_path("advice.sh").text, advice);
    write_text(scratch_path("answers.txt").text, answers);
    write_text(scratch_path("tools/brine").text,
               "#!/bin/sh\n'" BRINE_PROGRAM "' inspect \"$2\" | grep -q ^Model:\n");
    cr_assert(chmod(scratch_path("tools/brine").text, 0700) == 0 &&
              chdir(scratch_path(".").text) == 0);
    /* NOLINTNEXTLINE(cert-env33-c): the advice is for a shell. */
    return system("PATH=$PWD/tools:$PATH bash advice.sh < answers.txt > /dev/null");
}

Test(advice, every_refused_fixture_gets_some)
{
    glob_t paths;
    cr_assert_eq(glob(source_path("tests/data/models/refused/*").text, 0, NULL, &paths), 0);
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        struct path path =
            source_path("tests/data/models/refused/%s", strrchr(paths.gl_pathv[i], '/') + 1);
        struct error error;
        struct model_definition *definition = try_import(path, &error);
        /* Some exports load, and are refused only for certain requests. */
        cr_expect(definition ? ends_with(path.text, ".pt2") : error.advice != NULL, "%s",
                  path.text);
        if (!definition && error.advice) {
            expect_contains(error.advice, "brine serve ");
            expect_contains(error.advice, "tests/data/models/refused/");
            cr_expect_null(strstr(error.message, SOURCE_DIR));
        }
        model_definition_destroy(definition);
    }
    globfree(&paths);
}

Test(advice, an_export_names_the_models_own_class_and_inputs)
{
    struct path text = copy_fixture("bert_token");
    update_json(text, "config.json",
                "{'model_type': 'ernie', 'architectures': ['ErnieForTokenClassification']}");
    expect_contains(advice_for(text), "transformers.ErnieForTokenClassification.from_pretrained(");
    expect_contains(advice_for(text), "token_type_ids");
    expect_contains(advice_for(text), "bert_token/model.pt2");

    update_json(text, "config.json", "{'image_size': [48, 80], 'num_channels': 1}");
    expect_contains(advice_for(text), "torch.randn(size, 1, 48, 80)");
    update_json(text, "preprocessor_config.json", "{'sampling_rate': 8000}");
    expect_contains(advice_for(text), "AutoFeatureExtractor");
    update_json(text, "config.json",
                "{'auto_map': {'AutoModel': 'own.ErnieForTokenClassification'}}");
    expect_contains(advice_for(text),
                    "only if you trust it.\nmodel, report = transformers.AutoModel.");
}

Test(advice, each_kind_of_file_is_loaded_in_its_own_way)
{
    expect_contains(advice_for(refused_path("sequential_state")), "torch.nn.Sequential()");
    expect_contains(advice_for(refused_path("custom_class")), "weights_only=False");
    cr_expect_null(strstr(advice_for(refused_path("extra_weight")), "weights_only=False"));
    /* torchvision's own ResNet would take these weights, and leave out the softmax. */
    cr_expect_null(strstr(advice_for(refused_path("softmax_after")), "list_models"));
}

Test(advice, a_files_text_cannot_become_code)
{
    struct path folder = copy_model(fixture_path("bert_token").text, "it's $(a) \"b\"\n\x1B\xFF");
    update_json(folder, "config.json",
                "{'model_type': 'other', 'architectures': ['Bert; touch x']}");
    const char *advice = advice_for(folder);
    expect_contains(advice, "it\\u0027s $(a) \\u0022b\\u0022\\u000a\\u001b\\udcff");
    expect_contains(advice, "it\\047s $(a) \"b\"\\012\\033\\377'");
    cr_expect_null(strstr(advice, "touch"));
}

Test(advice, a_setting_is_asked_for_and_joins_the_others)
{
    struct path folder = copy_model(fixture_path("bert_token").text, "100% of Zo\xC3\xAB's");
    unlink(path_in(folder, "config.json").text);
    write_text(path_in(folder, "brine.json").text,
               "{\"architecture\": \"BertForTokenClassification\"}");
    cr_expect_neq(follow(advice_for(folder), ""), 0);
    cr_expect_eq(follow(advice_for(folder), "2\n"), 0);
    char *text = read_file(path_in(folder, "brine.json").text, NULL);
    cr_expect_str_eq(
        text, "{\"architecture\": \"BertForTokenClassification\", \"num_attention_heads\": 2}\n");
    free(text);
}

Test(advice, a_head_is_written_out_and_served_once_it_has_no_blank)
{
    struct path folder = copy_fixture("head_fc");
    write_text(path_in(folder, "brine.json").text, "{\"batching\": false}");
    cr_expect_neq(follow(advice_for(folder), ""), 0);
    char *text = read_file(path_in(folder, "brine.json").text, NULL);
    cr_expect_str_eq(text,
                     "{\"batching\": false, \"head\": [\"Linear\", \"?\", \"?\", \"Linear\"]}\n");
    free(text);

    folder = copy_fixture("head_lightning");
    unlink(path_in(folder, "brine.json").text);
    cr_expect_eq(follow(advice_for(folder), ""), 0);
}

Test(advice, a_scaler_is_ignored_only_on_the_users_word)
{
    struct path folder = copy_model(DIGITS_FOLDER, "digits");
    write_text(path_in(folder, "scaler.json").text, "{}");
    cr_expect_neq(follow(advice_for(folder), "no\n"), 0);
    cr_expect_eq(follow(advice_for(folder), "yes\n"), 0);
}

Test(advice, an_archive_is_unpacked)
{
    cr_assert_eq(follow("tar -czf model.tar.gz -C '" SOURCE_DIR "/examples/digits' .", ""), 0);
    cr_expect_eq(follow(advice_for(scratch_path("model.tar.gz")), ""), 0);
}

Test(advice, the_log_has_it_and_a_reply_does_not)
{
    cr_assert_eq(symlink(DIGITS_FOLDER, scratch_path("models/digits").text), 0);
    server_spawn(ARGUMENTS("--model-control", "--log-format=json", scratch_path("models").text));
    server_await_log("\"ready\"");
    copy_file(refused_path("custom_class").text, scratch_path("models/own.pt").text);
    const struct response *response = FETCH(.path = "/v2/repository/models/own/load", .body = "{}");
    expect_error(response, 422, "unsupported_operation", "pickled");
    cr_expect_null(strstr(response->body, scratch_path("models").text));
    response = FETCH(.path = "/v2/repository/index", .body = "{}");
    cr_expect_null(strstr(response->body, scratch_path("models").text));
    expect_contains(server_await_log("\"advice\":"), scratch_path("models/own.pt").text);
    server_stop();
}
