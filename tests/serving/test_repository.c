/* Loading, reloading and unloading while requests go on. */
#include "engine/core/allocate.h"
#include "tests/serving/rig.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

static struct error error;

TestSuite(repository, .fini = rig_stop, .timeout = HANG_SECONDS);

static void expect_absent(const char *name, enum error_code code)
{
    cr_assert_null(repository_acquire(rig.repository, name, NULL, &error));
    cr_expect_eq(error.code, code, "%s", error.message);
}

static void expect_state(const char *name, enum model_state state, const char *reason_words)
{
    struct model_index index = {0};
    cr_assert(repository_index(rig.repository, &index, &error));
    int match_count = 0;
    for (const struct index_row *row = index.rows; row < index.rows + index.count; row++) {
        if (strcmp(row->name, name) == 0) {
            cr_expect_eq(row->state, state);
            cr_expect(strstr(row->reason, reason_words), "%s", row->reason);
            match_count++;
        }
    }
    cr_expect_eq(match_count, 1);
    region_release(&index.region);
}

static void rescan(void)
{
    cr_assert(repository_rescan(rig.repository, &error), "%s", error.message);
}

/* Repeats a load or an unload of the model "m" on a thread of its own. */
struct manager {
    bool (*change)(struct repository *repository, const char *name, struct error *error);
    int count;
    pthread_t thread;
    atomic_int success_count;
    atomic_bool is_done;
};

static void *manage(void *argument)
{
    struct manager *manager = argument;
    for (int i = 0; i < manager->count; i++) {
        struct error own_error;
        manager->success_count += manager->change(rig.repository, "m", &own_error);
    }
    manager->is_done = true;
    return NULL;
}

static void start_manager(struct manager *manager)
{
    cr_assert_eq(pthread_create(&manager->thread, NULL, manage, manager), 0);
}

static void join_manager(struct manager *manager)
{
    pthread_join(manager->thread, NULL);
    cr_expect_eq(manager->success_count, manager->count);
}

Test(repository, reloads_under_load_fail_no_request_and_keep_the_statistics)
{
    rig_put("m", "sequential_mlp");
    RIG_START(.worker_count = 2);
    struct served_fixture clients[4];
    struct test_request *requests[COUNT_OF(clients)];
    struct checkpoint *recorded = fixture_read_recording("sequential_mlp");
    struct manager manager = {repository_load, .count = 25};
    start_manager(&manager);
    uint64_t sent_count = 0;
    do {
        for (size_t i = 0; i < COUNT_OF(clients); i++) {
            clients[i] = (struct served_fixture){recorded, .model = rig_acquire("m")};
            requests[i] = submit(request_recorded(&clients[i], 0));
            sent_count++;
        }
        for (size_t i = 0; i < COUNT_OF(clients); i++) {
            expect_recorded(requests[i], &clients[i], 0);
            model_release(clients[i].model);
        }
    } while (!manager.is_done);
    join_manager(&manager);
    checkpoint_destroy(recorded);

    struct model *model = rig_acquire("m");
    struct statistics_snapshot totals;
    statistics_read(model->statistics, &totals);
    cr_expect_eq(totals.row_count, sent_count);
    model_release(model);
}

static void check_with_a_delayed_request(struct manager *manager)
{
    rig_put("m", ECHO_FIXTURE);
    RIG_START(0);
    struct model *old = rig_acquire("m");
    rig_set_batching(old, (struct batching){.max_queue_delay_us = ENDLESS_DELAY_US});
    struct test_request *request = submit_rows(old, 1);
    rig_put("m", "sequential_mlp");
    start_manager(manager);
    expect_echo(request);
    cr_expect(!manager->is_done, "the model was freed while a request held it");
    model_release(old);
    join_manager(manager);
}

Test(repository, a_reload_lets_the_old_model_finish_without_its_delay)
{
    check_with_a_delayed_request(&(struct manager){repository_load, .count = 1});
    expect_serving("m", "sequential_mlp");
}

Test(repository, an_unload_lets_the_model_finish_without_its_delay)
{
    check_with_a_delayed_request(&(struct manager){repository_unload, .count = 1});
    expect_absent("m", ERROR_INVALID_STATE);
    expect_state("m", MODEL_UNAVAILABLE, "unloaded");
}

Test(repository, a_failed_reload_leaves_the_old_model_serving)
{
    rig_put("m", "sequential_mlp");
    RIG_START(0);
    rig_damage("m");
    cr_assert(!repository_load(rig.repository, "m", &error));
    cr_expect_eq(error.code, ERROR_INVALID_CHECKPOINT);
    expect_serving("m", "sequential_mlp");
    expect_state("m", MODEL_READY, "truncated");
    rescan();
    expect_serving("m", "sequential_mlp");
}

Test(repository, a_model_that_cannot_take_the_old_ones_tensors_does_not_replace_it)
{
    rig_put("m", "sequential_mlp");
    RIG_START(0);
    update_json(scratch_path("models/m"), "brine.json", "{'input_names': ['renamed']}");
    rescan();
    expect_state("m", MODEL_READY, "has no input 'input'");
    cr_assert_eq(remove(scratch_path("models/m/brine.json").text), 0);
    rig_put("m", "sequential_shared");
    rescan();
    expect_state("m", MODEL_READY, "expected 5 features");
    expect_serving("m", "sequential_mlp");

    cr_assert(repository_unload(rig.repository, "m", &error));
    cr_assert(repository_load(rig.repository, "m", &error));
    expect_serving("m", "sequential_shared");
}

Test(repository, a_rescan_notices_the_side_files_of_a_bare_file)
{
    copy_file(fixture_path("sequential_mlp/model.pt").text, scratch_path("models/m.pt").text);
    RIG_START(0);
    write_text(scratch_path("models/labels.txt").text, "a\nb\nc");
    rescan();
    struct model *model = rig_acquire("m");
    cr_expect_eq(model->definition->label_count, 3);
    model_release(model);
}

Test(repository, the_default_version_can_be_served_alone)
{
    rig_put("m/1", ECHO_FIXTURE);
    rig_put("m/2", ECHO_FIXTURE);
    write_text(scratch_path("models/m/brine.json").text, "{\"traffic\": {\"1\": 60, \"2\": 40}}");
    RIG_START(0);
    struct path folder = scratch_path("models");
    struct repository_options options = {&(struct source){.path = folder.text}, .source_count = 1,
                                         .serves_only_default_version = true};
    struct repository *repository = repository_create(rig.scheduler, &options, &error);
    cr_assert(repository && repository_start_next(repository, &error), "%s", error.message);
    for (int i = 0; i < 5; i++) {
        struct model *model = repository_route(repository, "m", &(uint64_t){0}, &error);
        cr_expect_str_eq(model->version, "1");
        model_release(model);
    }
    cr_expect_null(repository_acquire(repository, "m", "2", &error));
    repository_destroy(repository);
}

Test(repository, readiness_does_not_depend_on_later_loads)
{
    rig_put("first", ECHO_FIXTURE);
    RIG_START(0);
    rig_put("m", "sequential_mlp");
    gate_close();
    struct manager manager = {repository_load, .count = 1};
    start_manager(&manager);
    gate_await_runs(1);
    cr_expect(repository_has_started(rig.repository));
    expect_state("m", MODEL_LOADING, "");
    expect_absent("m", ERROR_INVALID_STATE);
    gate_open();
    join_manager(&manager);

    rig_put("broken", "sequential_mlp");
    rig_damage("broken");
    cr_expect(!repository_load(rig.repository, "broken", &error));
    expect_state("broken", MODEL_UNAVAILABLE, "truncated");
    cr_expect(repository_unload(rig.repository, "first", &error));
    cr_expect(repository_has_started(rig.repository));
}

Test(repository, only_names_in_the_folder_are_taken)
{
    rig_put("m", ECHO_FIXTURE);
    rig_put("../outside", ECHO_FIXTURE);
    RIG_START(0);
    struct path outside = scratch_path("outside");
    const char *const names[] = {"../outside", outside.text, "m/", ".", ""};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        cr_expect(!repository_load(rig.repository, names[i], &error));
        cr_expect_eq(error.code, ERROR_NOT_FOUND);
        cr_expect(!repository_unload(rig.repository, names[i], &error));
        cr_expect_eq(error.code, ERROR_NOT_FOUND);
    }
}

Test(repository, a_rescan_follows_the_folder)
{
    const char *const names[] = {"kept", "changed", "removed"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        rig_put(names[i], ECHO_FIXTURE);
    }
    RIG_START(0);
    struct model *kept = rig_acquire("kept"); /* a reload would wait for this reference for ever */
    rig_put("changed", "sequential_shared");
    rig_put("new", "resnet_basic");
    cr_assert_eq(rename(scratch_path("models/removed").text, scratch_path("removed").text), 0);
    expect_absent("new", ERROR_NOT_FOUND);
    expect_state("new", MODEL_UNAVAILABLE, "");

    rescan();
    model_release(kept);
    expect_serving("kept", ECHO_FIXTURE);
    expect_serving("changed", "sequential_shared");
    expect_serving("new", "resnet_basic");
    expect_absent("removed", ERROR_NOT_FOUND);
}

Test(repository, a_rescan_leaves_what_was_unloaded_on_request)
{
    rig_put("loaded", ECHO_FIXTURE);
    RIG_START(0);
    rig_put("never_loaded", "sequential_mlp");
    cr_assert(repository_unload(rig.repository, "loaded", &error));
    cr_assert(repository_unload(rig.repository, "never_loaded", &error));
    rescan();
    expect_absent("loaded", ERROR_INVALID_STATE);
    expect_absent("never_loaded", ERROR_INVALID_STATE);

    cr_assert(repository_load(rig.repository, "loaded", &error));
    rig_put("loaded", "sequential_shared");
    rescan();
    expect_serving("loaded", "sequential_shared");
}

Test(repository, a_rescan_that_cannot_read_the_folder_unloads_nothing)
{
    rig_put("m", "sequential_mlp");
    RIG_START(0);
    cr_assert_eq(rename(scratch_path("models").text, scratch_path("away").text), 0);
    cr_expect(!repository_rescan(rig.repository, &error));
    expect_serving("m", "sequential_mlp");
}
