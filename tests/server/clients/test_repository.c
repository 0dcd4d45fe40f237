/* The routes that list, load and unload models. */
#include "tests/server/harness/connection.h"
#include "tests/server/harness/digits.h"
#include "tests/server/harness/program.h"
#include "tests/server/harness/tasks.h"

#include <criterion/criterion.h>
#include <string.h>

TestSuite(repository, .fini = scratch_remove);

static void add_digits(const char *name, int version)
{
    copy_file(source_path("examples/digits/model.pt").text,
              scratch_path("models/%s/%d/model.pt", name, version).text);
    copy_file(source_path("examples/digits/brine.json").text,
              scratch_path("models/%s/%d/brine.json", name, version).text);
}

static void serve_with_control(void)
{
    add_digits("digits", 1);
    SERVE(scratch_path("models").text, "--model-control");
}

/* `action` is "NAME/load" or "NAME/unload". */
static const struct response *change(const char *action, const char *body)
{
    char path[256];
    snprintf(path, sizeof path, "/v2/repository/models/%s", action);
    return FETCH(.path = path, .body = body);
}

static void expect_changed(const char *action, const char *body)
{
    const struct response *response = change(action, body);
    cr_assert_eq(response->status, 200, "%s", response->body);
    cr_expect_eq(response->body_bytes, 0);
}

static const struct response *list(const char *body)
{
    return FETCH(.path = "/v2/repository/index", .body = body);
}

Test(repository, only_the_index_answers_without_model_control)
{
    SERVE(DIGITS_FOLDER);
    expect_json(list("")->json,
                "[{'name': 'digits', 'version': '1', 'state': 'READY', 'reason': ''}]");
    expect_error(list("{\"ready\": 1}"), 400, "invalid_argument", "'ready' must be a boolean");
    expect_error(list("[]"), 400, "invalid_argument", "a JSON object");
    expect_error(change("digits/load", ""), 503, "invalid_state", "--model-control");
    expect_error(change("digits/unload", ""), 503, "invalid_state", "--model-control");
    expect_digits(FETCH(.path = DIGITS_INFER, .body = digit_request()), 1);
    server_stop();
}

Test(repository, loads_and_unloads_by_name)
{
    serve_with_control();
    add_digits("late", 3);
    expect_changed("digits/unload", "{\"parameters\": {\"unload_dependents\": false}}");
    expect_json(list("{}")->json,
                "[{'name': 'digits', 'state': 'UNAVAILABLE', 'reason': 'unloaded'},"
                " {'name': 'late', 'state': 'UNAVAILABLE', 'reason': ''}]");
    expect_error(FETCH(.path = DIGITS_INFER, .body = digit_request()), 503, "invalid_state",
                 "unloaded");
    cr_expect_eq(FETCH(.path = "/v2/health/ready")->status, 200);

    expect_changed("late/load", "");
    expect_json(list("{\"ready\": true}")->json,
                "[{'name': 'late', 'version': '3', 'state': 'READY', 'reason': ''}]");
    expect_json(json_object_get(FETCH(.path = "/v1/models")->json, "models"), "['late']");
    expect_digits(FETCH(.path = "/v2/models/late/infer", .body = digit_request()), 1);
    server_stop();
}

Test(repository, takes_no_path_upload_or_configuration)
{
    serve_with_control();
    expect_error(change("%2e%2e/load", ""), 404, "not_found", "..");
    expect_error(change("..%2fmodels%2fdigits/load", ""), 404, "not_found", "no route");
    expect_error(change("digits/versions/1/load", ""), 400, "invalid_argument", "together");
    expect_error(change("digits/load", "{\"parameters\": {\"config\": \"{}\"}}"), 422,
                 "unsupported_operation", "'config'");
    expect_error(change("digits/load", "{\"parameters\": {\"file:1/model.pt\": \"AA==\"}}"), 422,
                 "unsupported_operation", "'file:1/model.pt'");
    static char upload[100 * 1000];
    memset(upload, 'A', sizeof upload - 1);
    expect_error(change("digits/load", upload), 413, "too_large", "never uploaded");
    server_stop();
}

static void expect_no_host_path(const struct response *response)
{
    cr_expect_null(strstr(response->body, scratch_path("models").text), "%s", response->body);
}

Test(repository, a_failed_reload_leaves_the_old_model_and_shows_no_path)
{
    serve_with_control();
    write_text(scratch_path("models/digits/1/model.pt").text, "<html>");
    const struct response *response = change("digits/load", "");
    expect_error(response, 422, "invalid_checkpoint", "model.pt");
    expect_no_host_path(response);
    response = list("");
    cr_expect_str_eq(text_at(json_array_get(response->json, 0), "state"), "READY");
    expect_contains(text_at(json_array_get(response->json, 0), "reason"), "model.pt");
    expect_no_host_path(response);

    cr_assert_eq(rename(scratch_path("models").text, scratch_path("gone").text), 0);
    response = change("digits/load", "");
    cr_expect_neq(response->status, 200);
    expect_no_host_path(response);
    expect_digits(FETCH(.path = DIGITS_INFER, .body = digit_request()), 1);
    server_stop();
}

static void add_task_file(const char *name, int version, const char *file_name)
{
    copy_file(source_path("tests/data/tasks/models/%s/%s", name, file_name).text,
              scratch_path("models/%s/%d/%s", name, version, file_name).text);
}

static void add_weights(const char *name, int version)
{
    add_task_file(name, version, "config.json");
    add_task_file(name, version, "model.safetensors");
}

static void expect_version_1_stays(const char *name, size_t row, const char *words)
{
    char text[64];
    snprintf(text, sizeof text, "%s/load", name);
    expect_error(change(text, ""), 400, "invalid_argument", words);
    const json_t *listed = json_array_get(list("")->json, row);
    cr_expect_str_eq(text_at(listed, "version"), "1");
    expect_contains(text_at(listed, "reason"), words);
    snprintf(text, sizeof text, "/predictions/%s", name);
    const json_t *recorded = task_case(text);
    expect_recorded_reply(fetch(task_request_of(recorded)), recorded);
}

Test(repository, a_version_that_takes_no_text_or_images_does_not_replace_one_that_does)
{
    add_weights("birds", 1);
    add_task_file("birds", 1, "preprocessor_config.json");
    add_weights("moods", 1);
    add_task_file("moods", 1, "tokenizer.json");
    add_task_file("moods", 1, "tokenizer_config.json");
    SERVE(scratch_path("models").text, "--model-control");
    add_weights("birds", 2);
    add_weights("moods", 2);
    expect_version_1_stays("birds", 0, "no file says how to prepare an image");
    expect_version_1_stays("moods", 1, "tokenizer");

    add_task_file("birds", 2, "preprocessor_config.json");
    write_text(scratch_path("models/birds/2/handler.py").text, "");
    expect_version_1_stays("birds", 0, "handler.py");
    cr_assert_eq(remove(scratch_path("models/birds/2/handler.py").text), 0);
    expect_changed("birds/load", "");
    server_stop();
}

Test(repository, a_half_sent_request_neither_delays_a_reload_nor_fails_by_it)
{
    serve_with_control();
    const char *body = digit_request();
    int connection = connection_begin_post(DIGITS_INFER, strlen(body), NULL);
    connection_send(connection, body, 1);
    connection_await_delivery(connection);
    add_digits("digits", 2);
    expect_changed("digits/load", "");
    connection_send(connection, body + 1, strlen(body) - 1);
    expect_contains(connection_finish(connection, 200), "\"model_version\":\"2\"");
    expect_contains(FETCH(.path = "/v2/models/digits/versions/2/stats")->body,
                    "\"success\":{\"count\":1,");
    server_stop();
}

Test(repository, every_loaded_version_is_listed)
{
    add_digits("digits", 2);
    add_digits("digits", 10);
    write_text(scratch_path("models/digits/config.pbtxt").text, "version_policy: { all {} }");
    SERVE(scratch_path("models").text);
    const json_t *metadata = FETCH(.path = "/v2/models/digits/versions/2")->json;
    expect_json(json_object_get(metadata, "versions"), "['2', '10']");
    expect_json(json_object_get(FETCH(.path = "/v1/models")->json, "models"), "['digits']");
    const json_t *stats = FETCH(.path = "/v2/models/digits/stats")->json;
    cr_expect_eq(json_array_size(json_object_get(stats, "model_stats")), 2);
    stats = FETCH(.path = "/v2/models/digits/versions/2/stats")->json;
    cr_expect_eq(json_array_size(json_object_get(stats, "model_stats")), 1);
    server_stop();
}

Test(repository, describes_models_as_tritons_configuration)
{
    SERVE(DIGITS_FOLDER, "bert=" SOURCE_DIR "/tests/data/models/served/bert_sequence");
    expect_json(
        FETCH(.path = "/v2/models/digits/versions/1/config")->json,
        "{'name': 'digits', 'platform': 'pytorch', 'backend': 'brine', 'max_batch_size': 128,"
        " 'input': [{'name': 'input', 'data_type': 'TYPE_FP32', 'dims': [1, 8, 8],"
        "            'format': 'FORMAT_NCHW', 'optional': false}],"
        " 'output': [{'name': 'output', 'data_type': 'TYPE_FP32', 'dims': [10]}],"
        " 'dynamic_batching': {'max_queue_delay_microseconds': 0}}");
    const json_t *inputs = json_object_get(FETCH(.path = "/v2/models/bert/config")->json, "input");
    expect_json(json_array_get(inputs, 1),
                "{'name': 'attention_mask', 'data_type': 'TYPE_INT64',"
                " 'dims': [-1], 'format': 'FORMAT_NONE', 'optional': true}");
    server_stop();
}
