/* peft's adapters: the merge against the model as training left it, the search for the base, and
 * what is refused. */
#include "engine/import/adapters/principal_vectors.h"
#include "tests/import/model_folder.h"
#include "tests/models/fixture.h"
#include "tests/support/compare.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define UNSUPPORTED ERROR_UNSUPPORTED_OPERATION
#define CONFIG "adapter_config.json"
#define COMMIT "0123456789012345678901234567890123456789"

static struct backend *backend;

static void start(void)
{
    struct error error;
    backend = cpu_backend_create(1, &error);
    cr_assert_not_null(backend, "%s", error.message);
    setenv("HF_HUB_CACHE", scratch_path("cache").text, true);
}

static void stop(void)
{
    backend_destroy(backend);
    scratch_remove();
}

TestSuite(adapters, .init = start, .fini = stop);

static struct path tuned_path(const char *name)
{
    return source_path("tests/data/models/tuned/%s", name);
}

static double error_of(const char *name, struct path folder)
{
    char recording[64];
    snprintf(recording, sizeof recording, "lora_%s", name);
    return fixture_error(backend, recording, folder.text);
}

static void expect_match(const char *name, struct path folder)
{
    double error = error_of(name, folder);
    cr_expect_leq(error, FP32_TOLERANCE, "%s is off by %g", name, error);
}

static void expect_all_match(const char *const *names)
{
    for (; *names; names++) {
        expect_match(*names, tuned_path(*names));
    }
}

/* A copy whose base is a link beside it, so that its recorded path holds. */
static struct path copy_tuned(const char *name, const char *changes)
{
    struct path folder = copy_model(tuned_path(name).text, name);
    cr_assert_eq(symlink(fixture_path("").text, path_in(folder, "../served").text), 0);
    update_json(folder, CONFIG, changes);
    return folder;
}

/* A copy that lies far from its base, bert_pretraining. */
static struct path copy_lost(const char *changes)
{
    struct path folder = copy_model(tuned_path("biases").text, "a/b/tuned");
    update_json(folder, CONFIG, changes);
    return folder;
}

static void put_base(struct path folder, const char *place, const char *fixture)
{
    static const char *const names[] = {"config.json", "model.safetensors"};
    const char *inside = folder.text + strlen(scratch_path("%s", "").text);
    for (size_t i = 0; i < 2; i++) {
        copy_file(path_in(fixture_path(fixture), names[i]).text,
                  scratch_path("%s/%s/%s", inside, place, names[i]).text);
    }
}

static void expect_note(struct path folder, const char *words)
{
    struct model_definition *definition = must_import(folder);
    cr_expect(has_note(definition, words), "no note has \"%s\"", words);
    model_definition_destroy(definition);
}

Test(adapters, each_variant_matches_peft)
{
    expect_all_match((const char *[]){"dora", "patterns", "biases", "pissa", "olora", "mica",
                                      "velora", "new_tokens", "resized", "resized_tokens", NULL});
}

Test(adapters, the_head_is_the_one_that_was_trained)
{
    expect_all_match((const char *[]){"bare_of_classifier", "tokens_of_sequences", "answers",
                                      "sequences_of_answers", "class_with_no_task", "decoder",
                                      "old_norm_names", NULL});
}

Test(adapters, image_models_match_peft)
{
    expect_all_match(
        (const char *[]){"vit_of_bare", "swin", "convolutions", "clip_vision", "attention", NULL});
}

Test(adapters, each_setting_shows_in_the_result)
{
    static const char *const changes[][2] = {
        {"dora", "{'use_rslora': false}"},
        {"patterns", "{'alpha_pattern': {'1.*': 20}}"},
        {"pissa", "{'init_lora_weights': true}"},
        {"olora", "{'init_lora_weights': 'pissa'}"},
        {"new_tokens", "{'trainable_token_indices': [30, 5, 31]}"},
        {"attention", "{'peft_version': '0.21.0'}"},
    };
    for (size_t i = 0; i < sizeof changes / sizeof *changes; i++) {
        double error = error_of(changes[i][0], copy_tuned(changes[i][0], changes[i][1]));
        cr_expect_gt(error, 10 * FP32_TOLERANCE, "%s is off by only %g", changes[i][1], error);
    }
}

/* The matrix is a sum of products of cosines, which are orthogonal, so its singular values are
 * known. They lie close together, and it is too large for the iteration to span it. */
Test(adapters, the_principal_part_is_found_among_close_singular_values)
{
    enum {
        ROWS = 200,
        COLUMNS = 170,
        RANK = 5,
    };
    static float whole[ROWS * COLUMNS];
    static float rest[ROWS * COLUMNS];
    for (int i = 0; i < ROWS * COLUMNS; i++) {
        int row = i / COLUMNS;
        double sum = 0;
        for (int k = COLUMNS - 1; k > 0; k--) {
            rest[i] = k == RANK ? (float)sum : rest[i];
            sum += (1 - 0.005 * k) * cos(M_PI * k * (row + 0.5) / ROWS) *
                   cos(M_PI * k * (i % COLUMNS + 0.5) / COLUMNS);
        }
        whole[i] = (float)sum;
    }
    struct error error;
    cr_assert(remove_principal_part((struct plain_matrix){whole, ROWS, COLUMNS}, RANK, &error));
    cr_expect_leq(relative_l2_error(whole, rest, (size_t)ROWS * COLUMNS), 1e-5);
}

Test(adapters, what_cannot_be_merged_is_refused_by_name)
{
    static const char *const cases[][2] = {
        {"{'peft_type': 'IA3'}", "\"IA3\""},
        {"{'layer_replication': [[0, 2]]}", "\"layer_replication\""},
        {"{'alora_invocation_tokens': [3]}", "\"alora_invocation_tokens\""},
        {"{'a_later_option': 2}", "\"a_later_option\""},
        {"{'init_lora_weights': 'pissa_niter_4'}", "\"pissa_niter_4\", which changed the base"},
        {"{'init_lora_weights': 'loftq'}", "\"loftq\""},
        {"{'alpha_pattern': {'(': 1}}", "cannot match \"(\""},
        {"{'task_type': null, 'auto_mapping': {'base_model_class': 'Mine', 'parent_library': "
         "'__main__'}}",
         "the class Mine"},
        {"{'task_type': null, 'auto_mapping': {'base_model_class': 'BertForMultipleChoice', "
         "'parent_library': 'transformers.models.bert.modeling_bert'}}",
         "ForMultipleChoice"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        expect_refusal(copy_tuned("biases", cases[i][0]), UNSUPPORTED, cases[i][1]);
    }
    expect_refusal(copy_tuned("dora", "{'use_dora': false}"), UNSUPPORTED, "lora_magnitude_vector");
    expect_refusal(copy_tuned("biases", "{'use_dora': true}"), ERROR_INVALID_CHECKPOINT,
                   "only some of the tensors");
    expect_refusal(copy_tuned("new_tokens", "{'trainable_token_indices': [31, 5, 32]}"),
                   ERROR_INVALID_CHECKPOINT, "save_embedding_layers=True");
    expect_refusal(path_in(tuned_path("dora"), "adapter_model.safetensors"), ERROR_INVALID_ARGUMENT,
                   "give the path of its folder");
}

Test(adapters, a_layer_that_nothing_saved_is_refused)
{
    expect_refusal(tuned_path("lost_pooler"), ERROR_INVALID_CHECKPOINT,
                   "neither the adapter nor its base has the weight bert.pooler.dense");
}

Test(adapters, another_base_is_refused)
{
    expect_refusal(copy_tuned("biases", "{'base_model_name_or_path': 'served/roberta_bare'}"),
                   UNSUPPORTED, "fits no layer of the base");
    expect_refusal(copy_tuned("clip_vision", "{'base_model_name_or_path': 'served/clip'}"),
                   UNSUPPORTED, "fits no layer of the base");
    expect_refusal(copy_tuned("biases", "{'base_model_name_or_path': 'served/adapter_bert'}"),
                   UNSUPPORTED, "an adapter of its own");
}

Test(adapters, the_base_is_found_by_the_recorded_path)
{
    struct path folder = copy_lost("{'base_model_name_or_path': 'models/first/'}");
    put_base(folder, "../../models/first", "bert_pretraining");
    put_base(folder, "../first", "bert_bare"); /* it only has the name */
    expect_match("biases", folder);

    char changes[PATH_MAX + 64];
    snprintf(changes, sizeof changes, "{'base_model_name_or_path': '%s'}",
             fixture_path("bert_pretraining").text);
    expect_match("biases", copy_lost(changes));

    cr_assert_eq(chdir(source_path("tests/data/models").text), 0);
    expect_match("biases", copy_lost("{}"));
}

Test(adapters, a_moved_base_is_found_by_its_name)
{
    struct path folder = copy_lost("{'base_model_name_or_path': 'C:\\\\runs\\\\first'}");
    expect_refusal(folder, ERROR_INVALID_CHECKPOINT, "which ends in \"first\"");
    put_base(folder, "../first", "bert_pretraining");
    expect_match("biases", folder);
    expect_note(folder, "assumed, as it has the name");

    folder = copy_lost("{'base_model_name_or_path': '/runs/checkpoint-5'}");
    put_base(folder, "../checkpoint-5", "bert_pretraining");
    expect_refusal(folder, ERROR_INVALID_CHECKPOINT, "needs its base model");
    expect_refusal(copy_lost("{'base_model_name_or_path': null}"), ERROR_INVALID_CHECKPOINT,
                   "does not record one");
}

Test(adapters, the_base_is_found_in_the_hubs_cache_at_its_revision)
{
    struct path folder = copy_lost("{'base_model_name_or_path': 'org/first', 'revision': 'v1'}");
    put_base(scratch_path("cache"), "models--org--first/snapshots/" COMMIT, "bert_pretraining");
    write_text(scratch_path("cache/models--org--first/refs/main").text, COMMIT);
    write_text(
        scratch_path("cache/models--org--first/snapshots/" COMMIT "/model.fp16.safetensors").text,
        "");
    expect_refusal(folder, ERROR_INVALID_CHECKPOINT, "org/first is neither");
    write_text(scratch_path("cache/models--org--first/refs/v1").text, COMMIT);
    expect_match("biases", folder);

    folder = copy_lost("{}");
    update_json(folder, "brine.json", "{'base': 'hf://org/first@" COMMIT "'}");
    expect_match("biases", folder);
}

Test(adapters, brine_json_outranks_every_other_base)
{
    struct path folder = copy_lost("{}");
    put_base(folder, ".", "bert_bare");
    update_json(folder, "brine.json", "{'base': '../other'}");
    expect_refusal(folder, ERROR_INVALID_CHECKPOINT, "that \"base\" in brine.json gives");
    put_base(folder, "../other", "bert_pretraining");
    expect_match("biases", folder);

    folder = copy_fixture("bert_bare");
    update_json(folder, "brine.json", "{'base': '../other'}");
    expect_refusal(folder, ERROR_INVALID_ARGUMENT, "sets base, which does not apply");
}

Test(adapters, weights_that_hold_the_adapter_already_are_not_its_base)
{
    struct path folder = copy_model(tuned_path("saved_with_merged").text, "tuned");
    expect_refusal(folder, ERROR_INVALID_CHECKPOINT, "merged into them already");
    update_json(folder, "brine.json", "{'base': '.'}");
    cr_expect_gt(error_of("saved_with_merged", folder), 10 * FP32_TOLERANCE);
    write_text(path_in(folder, "brine.json").text, "{\"ignore\": [\"" CONFIG "\"]}");
    expect_match("saved_with_merged", folder);
}

Test(adapters, weights_that_another_run_left_do_not_pass_for_the_base)
{
    struct path folder = copy_tuned("biases", "{}");
    write_text(path_in(folder, "training_args.bin").text, "");
    expect_match("biases", folder);
    put_base(folder, ".", "bert_pretraining");
    expect_refusal(folder, ERROR_INVALID_CHECKPOINT, "they may be of two runs");
    update_json(folder, "brine.json", "{'base': '.'}");
    expect_match("biases", folder);
}

Test(adapters, a_base_may_be_a_file_with_settings_of_its_own)
{
    struct path folder = copy_model(tuned_path("attention").text, "tuned");
    copy_file(fixture_path("vit_torchvision/model.pt").text, path_in(folder, "../vit.pth").text);
    copy_file(fixture_path("vit_torchvision/brine.json").text,
              path_in(folder, "../vit.brine.json").text);
    update_json(folder, "brine.json", "{'base': '../vit.pth'}");
    expect_match("attention", folder);
}

Test(adapters, versions_share_the_base_in_the_models_folder)
{
    struct path version = copy_model(tuned_path("biases").text, "model/2");
    put_base(version, "..", "bert_pretraining");
    expect_models(path_in(version, "..").text, "model:2");
    expect_match("biases", path_in(version, ".."));
}

static size_t count_labels(struct path folder, const char *first)
{
    struct model_definition *definition = must_import(folder);
    size_t count = definition->label_count;
    cr_expect(count == 0 || strcmp(definition->labels[0], first) == 0);
    model_definition_destroy(definition);
    return count;
}

static enum problem problem_of(struct path folder)
{
    struct model_definition *definition = must_import(folder);
    enum problem problem = definition->problem;
    model_definition_destroy(definition);
    return problem;
}

Test(adapters, a_new_head_of_one_score_is_a_regression_unless_it_has_two_labels)
{
    struct path folder = copy_model(tuned_path("regressor").text, "tuned");
    put_base(folder, "../bert_bare", "bert_bare");
    expect_match("regressor", folder);
    cr_expect_eq(problem_of(folder), PROBLEM_REGRESSION);
    write_text(path_in(folder, "labels.txt").text, "no\nyes\n");
    cr_expect_eq(problem_of(folder), PROBLEM_SINGLE_LABEL);
}

Test(adapters, a_new_head_does_not_take_the_bases_labels)
{
    struct path folder = copy_model(tuned_path("tokens_of_sequences").text, "tuned");
    put_base(folder, "../roberta_sequence", "roberta_sequence");
    write_text(path_in(folder, "../roberta_sequence/labels.txt").text, "a\nb\nc\n");
    cr_expect_eq(count_labels(folder, ""), 0);
    expect_note(folder, "peft saves neither");
    write_text(path_in(folder, "labels.txt").text, "w\nx\ny\nz\n");
    cr_expect_eq(count_labels(folder, "w"), 4);

    folder = copy_model(tuned_path("attention").text, "tuned");
    copy_file(tuned_path("labelled_vit.pt").text, path_in(folder, "model.pt").text);
    copy_file(fixture_path("vit_torchvision/brine.json").text, path_in(folder, "brine.json").text);
    cr_expect_gt(count_labels(folder, "class 0"), 0);
    update_json(folder, CONFIG, "{'modules_to_save': ['heads']}");
    cr_expect_eq(count_labels(folder, ""), 0);
}
