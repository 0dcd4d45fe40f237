/* Pinning a version, trying one on a share of the requests, and rolling back. */
#include "engine/core/allocate.h"
#include "tests/import/model_folder.h"
#include "tests/server/harness/connection.h"
#include "tests/server/harness/digits.h"
#include "tests/server/harness/metrics.h"
#include "tests/server/harness/program.h"
#include "tests/server/harness/tasks.h"

#include <criterion/criterion.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define LOAD "/v2/repository/models/digits/load"
#define TRIAL "{\"traffic\": {\"1\": 75, \"2\": 25}}"
#define PIN(version) "{\"default_version\": " #version "}"

enum {
    LAST_VERSION = 3,
    CLIENT_COUNT = 8,
};

TestSuite(rollout, .fini = scratch_remove);

/* The label of the sample's class tells which version's files made an answer. */
static void add_version(int version)
{
    copy_file(source_path("examples/digits/model.pt").text,
              scratch_path("digits/%d/model.pt", version).text);
    copy_file(source_path("examples/digits/brine.json").text,
              scratch_path("digits/%d/brine.json", version).text);
    char labels[64];
    snprintf(labels, sizeof labels, "a\nb\nc\nd\ne\nf\ng\nfrom%d\ni\nj\n", version);
    write_text(scratch_path("digits/%d/labels.txt", version).text, labels);
}

static void write_routing(const char *settings)
{
    write_text(scratch_path("digits/brine.json").text, settings);
}

static void serve_two_versions(const char *settings)
{
    add_version(1);
    add_version(2);
    write_routing(settings);
    SERVE(scratch_path("digits").text, "--model-control");
}

static const struct response *reload_with(const char *settings)
{
    write_routing(settings);
    return FETCH(.path = LOAD, .body = "");
}

static void route(const char *settings)
{
    const struct response *response = reload_with(settings);
    cr_assert_eq(response->status, 200, "%s", response->body);
}

static void rescan(void)
{
    cr_assert_eq(kill(server.process, SIGHUP), 0);
    server_await_log(" the models");
}

/* 0 if there is no such header. */
static int version_in(const char *headers)
{
    static const char name[] = "\r\nBrine-Model-Version: ";
    const char *header = strstr(headers, name);
    return header ? (int)strtol(header + strlen(name), NULL, 10) : 0;
}

static int answering_version(const char *path)
{
    const struct response *response = FETCH(.path = path, .body = digit_request());
    expect_digits(response, 1);
    return version_in(response->headers);
}

/* Sends a request from each client at once, and counts the versions that answer. */
static void send_wave(int *counts)
{
    const char *body =
        digit_request_with("'outputs': [{'name': 'output', 'parameters': {'classification': 1}}]");
    int connections[CLIENT_COUNT];
    for (size_t i = 0; i < CLIENT_COUNT; i++) {
        connections[i] = connection_begin_post(DIGITS_INFER, strlen(body), NULL);
        connection_send(connections[i], body, strlen(body));
    }
    for (size_t i = 0; i < CLIENT_COUNT; i++) {
        const char *reply = connection_finish(connections[i], 200);
        int version = version_in(reply);
        cr_assert(version >= 1 && version <= LAST_VERSION, "%s", reply);
        char label[16];
        snprintf(label, sizeof label, ":7:from%d", version);
        expect_contains(reply, label);
        counts[version]++;
    }
}

static double success_count(int version)
{
    char series[96];
    snprintf(series, sizeof series, "nv_inference_request_success{model=\"digits\",version=\"%d\"}",
             version);
    return metric(series);
}

static int count_in_log(const char *words)
{
    int count = 0;
    for (const char *rest = server.seen; (rest = strstr(rest, words)); rest++) {
        count++;
    }
    return count;
}

Test(rollout, a_pinned_version_answers_and_the_highest_can_be_named)
{
    serve_two_versions("{\"default_version\": \"1\"}");
    cr_expect_eq(answering_version(DIGITS_INFER), 1);
    cr_expect_eq(answering_version("/v2/models/digits/versions/2/infer"), 2);
    const struct response *response = FETCH(.path = "/v2/models/digits");
    expect_json(json_object_get(response->json, "versions"), "['1', '2']");
    cr_expect_eq(version_in(response->headers), 1);
    cr_expect_eq(version_in(FETCH(.path = "/v2/models/digits/ready")->headers), 1);

    response = FETCH(.path = "/v1/models/digits:predict", .body = "{");
    cr_expect_eq(response->status, 400);
    cr_expect_eq(version_in(response->headers), 1);
    response = FETCH(.path = "/v2/models/digits/versions/3/infer", .body = digit_request());
    expect_error(response, 404, "not_found", "at version 1, 2, not '3'");
    cr_expect_eq(version_in(response->headers), 0);

    route("{}");
    cr_expect_eq(answering_version(DIGITS_INFER), 2);
    cr_expect_eq(FETCH(.path = "/v2/models/digits/versions/1/ready")->status, 404);
    server_stop();
}

Test(rollout, concurrent_requests_are_shared_out_as_the_file_says)
{
    add_version(3);
    serve_two_versions("{\"traffic\": {\"1\": 87.5, \"2\": 12.5, \"3\": 0}}");
    int counts[LAST_VERSION + 1] = {0};
    for (int wave = 0; wave < 400 / CLIENT_COUNT; wave++) {
        send_wave(counts);
    }
    cr_expect_leq(abs(counts[2] - 50), 2, "version 2 got %d of 400", counts[2]);
    cr_expect_eq(counts[3], 0);
    cr_expect_eq(metric("brine_traffic_ratio" DIGITS_LABELS "}"), 0.875);
    for (int version = 1; version <= LAST_VERSION; version++) {
        cr_expect_eq(success_count(version), counts[version]);
    }
    server_stop();
}

Test(rollout, clients_that_take_turns_each_get_both_versions)
{
    serve_two_versions("{\"traffic\": {\"1\": 50, \"2\": 50}}");
    int new_counts[2] = {0};
    for (int i = 0; i < 80; i++) {
        new_counts[i % 2] += answering_version(DIGITS_INFER) == 2;
    }
    cr_expect(abs(new_counts[0] - 20) <= 2 && abs(new_counts[1] - 20) <= 2);
    server_stop();
}

Test(rollout, no_request_is_lost_from_a_trial_to_a_rollback)
{
    static const struct {
        const char *settings;
        bool answers[LAST_VERSION + 1];
    } steps[] = {
        {TRIAL, {[1] = true, [2] = true}},
        {PIN(2), {[2] = true}},
        {"{\"traffic\": {\"2\": 50, \"3\": 50}}", {[2] = true, [3] = true}},
        {"{}", {[3] = true}},
        {PIN(1), {[1] = true}},
    };
    add_version(3);
    serve_two_versions(PIN(1));
    for (size_t i = 0; i < 2 * COUNT_OF(steps); i++) {
        size_t step = i % COUNT_OF(steps);
        write_routing(steps[step].settings);
        int load = connection_begin_post(LOAD, 0, NULL);
        int during[LAST_VERSION + 1] = {0};
        do {
            send_wave(during);
        } while (!connection_has_reply(load));
        connection_finish(load, 200);
        int after[LAST_VERSION + 1] = {0};
        send_wave(after);
        for (int version = 1; version <= LAST_VERSION; version++) {
            cr_expect_eq(after[version] > 0, steps[step].answers[version], "step %zu", step);
        }
    }
    server_stop();
}

Test(rollout, only_the_versions_that_changed_are_read_again)
{
    serve_two_versions(PIN(1));
    route(TRIAL);
    write_text(scratch_path("digits/brine.json~").text, TRIAL);
    write_text(scratch_path("digits/.brine.json.swp").text, TRIAL);
    write_routing(PIN(1));
    rescan();
    cr_expect_eq(count_in_log("version 2 gets 25% of the requests"), 1);
    cr_expect_eq(count_in_log(", at /v2/models/digits/infer"), 2);

    add_version(2);
    route(PIN(1));
    route("{\"default_version\": 1, \"batching\": false}"); /* a setting that both may read */
    route("{\"default_version\": 1, \"batching\": false}"); /* as asked, though nothing changed */
    server_stop();
    cr_expect_eq(count_in_log("version 1, at"), 3);
    cr_expect_eq(count_in_log("version 2, at"), 4);
}

Test(rollout, a_bad_file_changes_nothing_and_says_why)
{
    static const char *const faults[][2] = {
        {PIN(7), "names version \"7\", which has no folder with weights. The model's versions "
                 "are: 1, 2"},
        {"{\"traffic\": {\"1\": 50, \"v2\": 50}}", "\"traffic\" names version \"v2\""},
        {"{\"traffic\": {\"2\": 10}}", "add up to 10, not 100"},
        {"{\"traffic\": {\"1\": 110, \"2\": -10}}", "a percentage for each version"},
        {"{\"traffic\": {\"2\": \"100%\"}}", "a percentage for each version"},
        {"{\"traffic\": {}}", "a percentage for each version"},
        {"{\"traffic\": {\"2\": 100}, \"default_version\": 2}", "remove one"},
        {PIN(1.5), "a version folder's number"},
        {"{\"trafic\": {\"2\": 100}}", "unknown key \"trafic\""},
        {"{\"default_version\": ", "brine.json"},
        {"", "brine.json"},
    };
    serve_two_versions(PIN(1));
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        expect_error(reload_with(faults[i][0]), 400, "invalid_argument", faults[i][1]);
        cr_expect_eq(answering_version(DIGITS_INFER), 1);
    }
    write_text(scratch_path("digits/2/brine.json").text, PIN(2));
    expect_error(reload_with("{}"), 400, "invalid_argument", "beside the version folders");
    cr_expect_eq(answering_version(DIGITS_INFER), 1);
    server_stop();
}

static void expect_loads(const char *model, int failure_count, bool has_failed_last)
{
    char series[96];
    snprintf(series, sizeof series, "brine_load_failures_total{model=\"%s\"}", model);
    cr_expect_eq(metric(series), failure_count);
    snprintf(series, sizeof series, "brine_last_load_failed{model=\"%s\"}", model);
    cr_expect_eq(metric(series), has_failed_last);
}

Test(rollout, failed_loads_are_counted_and_shown_until_one_succeeds)
{
    serve_two_versions(PIN(1));
    expect_loads("digits", 0, false);
    cr_expect_eq(reload_with(PIN(7))->status, 400);
    rescan();
    expect_loads("digits", 2, true);
    write_routing(PIN(1));
    rescan();
    expect_loads("digits", 2, false);

    cr_expect_eq(FETCH(.path = "/v2/repository/models/absent/load", .body = "")->status, 404);
    cr_expect_null(strstr(scrape()->body, "absent"));
    cr_assert_eq(rename(scratch_path("digits").text, scratch_path("away").text), 0);
    rescan();
    cr_expect_eq(metric("brine_rescan_failures_total"), 1);
    cr_expect_eq(FETCH(.path = LOAD, .body = "")->status, 404);
    expect_loads("digits", 3, true);
    server_stop();
}

Test(rollout, a_broken_version_stops_neither_a_start_nor_a_rollback_that_leaves_it_out)
{
    write_text(scratch_path("digits/3/model.pt").text, "<html>");
    serve_two_versions(PIN(2));
    cr_expect_eq(count_in_log("error digits: version 3: "), 1);
    expect_loads("digits", 1, true);
    expect_error(reload_with(PIN(3)), 422, "invalid_checkpoint", "version 3: ");
    cr_expect_eq(answering_version(DIGITS_INFER), 2);
    route(PIN(1));
    cr_expect_eq(answering_version(DIGITS_INFER), 1);
    const json_t *rows = FETCH(.path = "/v2/repository/index", .body = "")->json;
    expect_contains(text_at(json_array_get(rows, 0), "reason"), "version 3: ");
    server_stop();
}

Test(rollout, a_version_gets_no_share_of_requests_that_it_cannot_take)
{
    serve_two_versions(PIN(1));
    add_version(3);
    update_json(scratch_path("digits/3"), "brine.json", "{'input_names': ['pixels']}");
    route(PIN(1));
    static const char trial[] = "{\"traffic\": {\"1\": 90, \"3\": 10}}";
    expect_error(reload_with(trial), 400, "invalid_argument", "has no input 'input'");
    server_stop();

    const struct outcome *outcome = RUN("serve", "--port=0", scratch_path("digits").text);
    cr_expect_eq(outcome->status, 1);
    expect_contains(outcome->errors,
                    "digits: version 3: it cannot share \"traffic\" with version 1");
}

Test(rollout, a_request_that_names_its_model_in_the_body_or_runs_in_parts_has_one_version)
{
    for (int version = 1; version <= 2; version++) {
        cr_assert_eq(rename(copy_model(TASK_MODEL("embedder"), "copy").text,
                            scratch_path("embedder/%d", version).text),
                     0);
    }
    write_text(scratch_path("embedder/brine.json").text,
               "{\"traffic\": {\"1\": 50, \"2\": 50}, \"batching\": {\"max_batch_size\": 1}}");
    SERVE(scratch_path("embedder").text);
    static const char *const bodies[] = {
        "{\"input\": [\"a\", \"b\", \"c\"]}",
        "{\"input\": [\"a\", \"b\", \"c\"], \"model\": \"embedder\"}"};
    int counts[LAST_VERSION + 1] = {0};
    for (size_t i = 0; i < 8; i++) {
        const struct response *response = FETCH(.path = "/v1/embeddings", .body = bodies[i % 2]);
        cr_assert_eq(response->status, 200, "%s", response->body);
        counts[version_in(response->headers)]++;
    }
    cr_expect(counts[1] == 4 && counts[2] == 4);
    cr_expect_eq(metric("nv_inference_exec_count{model=\"embedder\",version=\"1\"}"), 4 * 3);
    cr_expect_eq(metric("nv_inference_exec_count{model=\"embedder\",version=\"2\"}"), 4 * 3);
    server_stop();
}

Test(rollout, inspect_and_check_take_the_version_with_the_largest_share)
{
    add_version(1);
    write_text(scratch_path("digits/2/model.pt").text, "<html>");
    write_routing(TRIAL);
    struct path folder = scratch_path("digits");
    expect_contains(RUN("inspect", folder.text)->output,
                    "Version: 1 (75% of requests); also served: 2 (25% of requests)\n");
    expect_contains(RUN("inspect", folder.text, "--json")->output, "\"default_version\": \"1\"");
    const struct outcome *outcome = RUN("check", folder.text, "--device=cpu");
    cr_expect_eq(outcome->status, 0);
    expect_contains(outcome->errors, "checking version 1");
}
