/* What transformers' Trainer really left in tests/data/training, from text to answer. */
#include "tests/import/model_folder.h"
#include "tests/server/harness/program.h"
#include "tests/server/harness/tasks.h"
#include "tests/server/hub/mock_hub.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define STATE "trainer_state.json"

static void stay_offline(void)
{
    setenv("HF_HUB_OFFLINE", "1", true);
}

TestSuite(trainer_runs, .init = stay_offline, .fini = scratch_remove);

static struct path trained(const char *name)
{
    return source_path("tests/data/training/%s", name);
}

/* The models are "full", "lora" and "search". */
static void expect_answers(const char *model, const char *path)
{
    json_t *cases = json_load_file(trained("cases.json").text, 0, NULL);
    size_t index = 0;
    while (!strstr(text_at(json_array_get(cases, index), "path"), model)) {
        index++;
    }
    struct request request = task_request_of(json_array_get(cases, index));
    request.path = path;
    expect_recorded_reply(fetch(request), json_array_get(cases, index));
    json_decref(cases);
}

static void expect_choice(struct path run, const char *words)
{
    const struct outcome *outcome = RUN("inspect", run.text);
    cr_expect_eq(outcome->status, 0, "%s", outcome->errors);
    expect_contains(outcome->output, words);
}

/* Its last checkpoint is 12, and its best is 8. */
static struct path copy_run(void)
{
    return copy_model(trained("runs/full").text, "run");
}

Test(trainer_runs, the_answers_are_those_of_the_trained_model)
{
    struct path moved = copy_run();
    write_text(scratch_path("copy1/run/runs/Jan01/events.out.tfevents.1").text, "");
    struct path versions = path_in(copy_model(trained("runs/lora").text, "sentiment/2"), "..");
    cr_assert_eq(symlink(trained("base").text, path_in(versions, "../base").text), 0);
    SERVE(moved.text, versions.text, trained("search").text);
    expect_contains(server.seen, "run: chose checkpoint-8, the best of the run");
    expect_contains(server.seen, "chose checkpoint-12, the last, as the run records no best");
    expect_answers("full", "/predictions/run");
    expect_answers("lora", "/predictions/sentiment");
    expect_answers("search", "/predictions/search");
    server_stop();
}

Test(trainer_runs, a_run_is_a_model_only_if_nothing_else_is)
{
    make_files("m/a/checkpoint-5/model.safetensors m/b/checkpoint-5/optimizer.pt "
               "m/c/checkpoint-5/model.safetensors m/c/final/model.safetensors "
               "m/d/1/model.pt m/d/2/checkpoint-5/adapter_config.json m/d/3/checkpoint-5/x");
    expect_models(scratch_path("m").text, "a:1 final:1 d:2");

    struct path run = copy_run();
    copy_file(trained("base/config.json").text, path_in(run, "config.json").text);
    expect_choice(run, "chose checkpoint-8");
    copy_file(trained("base/model.safetensors").text, path_in(run, "model.safetensors").text);
    expect_choice(run, "last_hidden_state");
}

Test(trainer_runs, a_run_does_not_keep_other_models_from_being_served)
{
    make_files("m/runs/bad/checkpoint-5/model.safetensors");
    cr_assert_eq(symlink(trained("runs/full/checkpoint-8").text, scratch_path("m/final").text), 0);
    cr_assert_eq(symlink(trained("runs/full").text, scratch_path("m/runs/final").text), 0);
    cr_assert_eq(symlink(trained("runs/full").text, scratch_path("m/runs/good").text), 0);
    expect_models(scratch_path("m").text, "final:1 bad:1 good:1");
    cr_expect_eq(RUN("serve", "--port", "0", scratch_path("m/runs").text)->status, 1);
    SERVE(scratch_path("m").text);
    expect_answers("full", "/predictions/final");
    expect_answers("full", "/predictions/good");
    cr_expect_eq(FETCH(.path = "/v2/health/ready")->status, 200);
    expect_contains(FETCH(.path = "/v2/repository/index", .body = "")->body, "UNAVAILABLE");
    server_stop();
}

Test(trainer_runs, a_half_written_checkpoint_is_passed_over)
{
    struct path run = copy_run();
    update_json(run, "checkpoint-8/" STATE, "{'best_model_checkpoint': null}");
    write_text(path_in(run, "checkpoint-12/" STATE).text, "{\"best_gl");
    expect_choice(run, "chose checkpoint-8, the last, as the run records no best one; "
                       "checkpoint-12 is unfinished");
    remove(path_in(run, "checkpoint-12/" STATE).text);
    expect_choice(run, "chose checkpoint-8, the last");
    remove(path_in(run, "checkpoint-8/" STATE).text);
    remove(path_in(run, "checkpoint-4/" STATE).text);
    expect_choice(run, "chose checkpoint-12, the last");
}

Test(trainer_runs, the_best_is_known_by_its_name_alone)
{
    struct path run = copy_run();
    update_json(run, "checkpoint-12/" STATE,
                "{'best_model_checkpoint': 'C:\\\\x\\\\checkpoint-4'}");
    expect_choice(run, "chose checkpoint-4, the best");
    remove(path_in(run, "checkpoint-4/model.safetensors").text);
    expect_choice(run,
                  "chose checkpoint-12, the last, as the run's best one, checkpoint-4, is gone");
}

Test(trainer_runs, two_runs_in_one_folder_are_refused)
{
    struct path run = copy_run();
    const struct timespec long_ago[2] = {{.tv_sec = 1000}, {.tv_sec = 1000}};
    cr_assert_eq(utimensat(AT_FDCWD, path_in(run, "checkpoint-12/" STATE).text, long_ago, 0), 0);
    remove(path_in(run, "checkpoint-4/" STATE).text);
    expect_choice(run, "chose checkpoint-8"); /* a copy has its times in any order */
    copy_file(trained("runs/lora/checkpoint-8/" STATE).text,
              path_in(run, "checkpoint-8/" STATE).text);
    expect_refusal(run, ERROR_INVALID_ARGUMENT, "checkpoint-8 was written after checkpoint-12");
}

static void publish(const char *folder, const char *const *names)
{
    for (; *names; names++) {
        copy_file(path_in(trained(folder), *names).text, published(*names).text);
    }
}

static void start_hub(void)
{
    mock_hub_start(false);
}

TestSuite(base_downloads, .init = start_hub, .fini = mock_hub_stop);

#define BASE_FILES \
    ARGUMENTS("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")

static struct path copy_adapter(const char *name)
{
    struct path run = copy_model(trained("runs/lora").text, name);
    update_json(run, "checkpoint-12/adapter_config.json",
                "{'base_model_name_or_path': 'org/tiny'}");
    return run;
}

Test(base_downloads, a_base_is_downloaded_once_when_the_command_line_names_the_model)
{
    publish("base", BASE_FILES);
    struct path run = copy_adapter("lora");
    SERVE(run.text);
    expect_answers("lora", "/predictions/lora");
    server_stop();
    hub.requests[0] = '\0';
    expect_choice(run, "snapshots/" FIRST_COMMIT);
    cr_expect_str_empty(hub.requests);
}

Test(base_downloads, nothing_else_starts_a_download)
{
    publish("base", BASE_FILES);
    struct path models = path_in(copy_model(trained("base").text, "models/plain"), "..");
    SERVE(models.text, "--model-control");
    cr_assert_eq(rename(copy_adapter("lora").text, path_in(models, "lora").text), 0);
    expect_error(FETCH(.path = "/v2/repository/models/lora/load", .body = "{}"), 422,
                 "invalid_checkpoint", "Brine downloads it only if the command line");
    server_stop();
    const struct outcome *outcome = RUN("serve", "--port=0", models.text);
    cr_expect_eq(outcome->status, 1);
    expect_contains(outcome->errors, "org/tiny is neither");
    cr_expect_str_empty(hub.requests);
}

Test(base_downloads, a_failed_download_leads_to_the_setting)
{
    hub.refusal_status = 404;
    const struct outcome *outcome = RUN("inspect", copy_adapter("lora").text);
    cr_expect_eq(outcome->status, 1);
    expect_contains(outcome->errors, "cannot get the adapter's base: hf://org/tiny");
    expect_contains(outcome->errors, "{\"base\":");
}

Test(base_downloads, an_adapter_of_the_hub_has_its_base_there_too)
{
    publish("runs/lora/checkpoint-12",
            ARGUMENTS("adapter_config.json", "adapter_model.safetensors"));
    publish("runs/lora", ARGUMENTS("config.json"));
    char changes[PATH_MAX + 64];
    snprintf(changes, sizeof changes, "{'base_model_name_or_path': '%s'}", trained("base").text);
    update_json(published(""), "adapter_config.json", changes);
    const struct outcome *outcome = RUN("inspect", "hf://org/tiny");
    cr_expect_eq(outcome->status, 1);
    expect_contains(outcome->errors, "needs its base model");

    hub.commit = SECOND_COMMIT;
    update_json(published(""), "adapter_config.json", "{'base_model_name_or_path': 'org/base'}");
    write_text(scratch_path("home/hub/models--org--base/refs/main").text, FIRST_COMMIT);
    cr_assert_eq(symlink(trained("base").text,
                         scratch_path("home/hub/models--org--base/snapshots/" FIRST_COMMIT).text),
                 0);
    SERVE("hf://org/tiny");
    expect_answers("lora", "/predictions/tiny");
    server_stop();
}
