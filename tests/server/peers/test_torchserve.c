/* TorchServe's management API. */
#include "tests/server/harness/digits.h"
#include "tests/server/harness/program.h"

#include <criterion/criterion.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

TestSuite(torchserve, .fini = scratch_remove);

static void add_model(const char *folder)
{
    copy_file(source_path("examples/digits/model.pt").text,
              scratch_path("store/%s/model.pt", folder).text);
    copy_file(source_path("examples/digits/brine.json").text,
              scratch_path("store/%s/brine.json", folder).text);
}

static void expect_status(const char *method, const char *path, const char *words)
{
    const struct response *response = FETCH(.method = method, path);
    cr_assert_eq(response->status, 200, "%s", response->body);
    expect_contains(text_at(response->json, "status"), words);
}

/* `loaded` is a list such as "1 2 ". */
static void expect_versions(const char *loaded, const char *answering)
{
    char text[64] = "";
    const json_t *items = FETCH(.path = "/models/digits/all")->json;
    for (size_t i = 0; i < json_array_size(items); i++) {
        snprintf(text + strlen(text), sizeof text - strlen(text), "%s ",
                 text_at(json_array_get(items, i), "modelVersion"));
    }
    cr_expect_str_eq(text, loaded);
    const struct response *response = FETCH(.path = DIGITS_INFER, digit_request());
    expect_digits(response, 1);
    cr_expect_str_eq(text_at(response->json, "model_version"), answering);
}

static void rescan(void)
{
    cr_assert_eq(kill(server.process, SIGHUP), 0);
    server_await_log("rescanned the models");
}

Test(torchserve, models_are_listed_and_described_but_not_changed_by_default)
{
    SERVE("zebra=" SOURCE_DIR "/examples/digits", DIGITS_FOLDER);
    expect_json(
        FETCH(.path = "/models?limit=1")->json,
        "{'models': [{'modelName': 'digits', 'modelUrl': 'digits'}], 'nextPageToken': '1'}");
    expect_json(FETCH(.path = "/models/?limit=1&next_page_token=1")->json,
                "{'models': [{'modelName': 'zebra', 'modelUrl': 'digits'}]}");
    expect_json(FETCH(.path = "/models?next_page_token=18446744073709551615")->json,
                "{'models': []}");
    const json_t *item = json_array_get(FETCH(.path = "/models/zebra/1.0")->json, 0);
    cr_expect_str_eq(text_at(item, "modelName"), "zebra");
    cr_expect_str_eq(text_at(item, "modelVersion"), "1");
    cr_expect_str_eq(text_at(json_array_get(json_object_get(item, "workers"), 0), "status"),
                     "READY");
    expect_digits(FETCH(.path = "/v2/models/digits/versions/1.0/infer", digit_request()), 1);

    expect_error(FETCH(.path = "/models/digits/1.1"), 404, "not_found", "version 1, not '1.1'");
    expect_error(FETCH(.path = "/models/digits/10"), 404, "not_found", "not '10'");
    expect_error(FETCH(.path = "/models/absent/all"), 404, "not_found", "absent");
    expect_error(FETCH(.path = "/models?limit=many"), 400, "invalid_argument", "limit");
    expect_error(FETCH(.path = "/models/digits?customized=true"), 422, "unsupported_operation",
                 "customized");
    const char *const changes[][2] = {{"POST", "/models?url=digits"},
                                      {"PUT", "/models/digits?min_worker=2"},
                                      {"PUT", "/models/digits/1/set-default"},
                                      {"DELETE", "/models/digits"}};
    for (size_t i = 0; i < sizeof changes / sizeof *changes; i++) {
        expect_error(FETCH(.method = changes[i][0], changes[i][1]), 503, "invalid_state",
                     "--model-control");
    }
    server_stop();
}

Test(torchserve, only_what_lies_under_the_served_paths_is_registered)
{
    add_model("first");
    add_model("../outside");
    SERVE(scratch_path("store").text, "--model-control");
    add_model("digits");
    expect_status("POST", "/models?url=digits&model_name=digits&initial_workers=1&synchronous=true",
                  "Model \"digits\" Version: 1 registered");
    expect_versions("1 ", "1");
    expect_status("PUT", "/models/digits/1.0?min_worker=3&synchronous=true", "is ready");
    expect_status("DELETE", "/models/digits/1.0", "Model \"digits\" unregistered");
    rescan();
    cr_expect_eq(FETCH(.path = DIGITS_INFER, digit_request())->status, 503);
    expect_error(FETCH(.path = "/models/digits"), 404, "not_found", "not loaded: unloaded");
    expect_error(FETCH(.method = "DELETE", "/models/digits"), 404, "not_found", "not loaded");
    expect_contains(FETCH(.path = "/models", "{\"url\": \"digits\", \"batch_size\": 8}")->body,
                    "batch_size and max_batch_delay have no effect");
    expect_versions("1 ", "1");

    char by_path[PATH_MAX + 16];
    snprintf(by_path, sizeof by_path, "/models?url=%s", scratch_path("outside").text);
    const char *const strangers[] = {"/models?url=outside", "/models?url=../outside", by_path};
    for (size_t i = 0; i < sizeof strangers / sizeof *strangers; i++) {
        expect_error(FETCH(.path = strangers[i], ""), 404, "not_found", "under the served paths");
    }
    expect_error(FETCH(.path = "/models", ""), 400, "invalid_argument", "url");
    expect_error(FETCH(.path = "/models?url=digits&model_name=a/b", ""), 400, "invalid_argument",
                 "'model_name' must be");
    expect_error(FETCH(.path = "/models?url=digits&handler=own.py", ""), 422,
                 "unsupported_operation", "'handler'");
    expect_error(FETCH(.method = "PUT", "/models/digits?min_worker=0"), 422,
                 "unsupported_operation", "min_worker");
    server_stop();
}

Test(torchserve, a_new_version_is_registered_made_the_default_and_left_alone)
{
    add_model("digits/1");
    write_text(scratch_path("store/digits/config.pbtxt").text, "version_policy { all {} }");
    SERVE(scratch_path("store").text, "--model-control");
    add_model("digits/2");
    expect_status("POST", "/models?url=digits", "Version: 2 registered");
    expect_versions("1 2 ", "1");
    rescan();
    expect_versions("1 2 ", "1");
    expect_error(FETCH(.method = "DELETE", "/models/digits/1.0"), 400, "invalid_argument",
                 "make another the default");
    expect_error(FETCH(.method = "PUT", "/models/digits/3.0/set-default"), 404, "not_found", "3.0");
    expect_error(FETCH(.method = "PUT", "/models/digits/set-default"), 400, "invalid_argument",
                 "name a version");

    expect_status("PUT", "/models/digits/2.0/set-default", "set to \"2.0\"");
    expect_versions("1 2 ", "2");
    expect_status("PUT", "/models/digits/1/set-default", "set to \"1\"");
    expect_status("DELETE", "/models/digits/2.0", "unregistered");
    rescan();
    expect_versions("1 ", "1");
    expect_status("POST", "/models?url=digits", "Version: 2 registered");
    rescan();
    expect_versions("1 2 ", "1");

    cr_expect_eq(FETCH(.path = "/v2/repository/models/digits/load", "")->status, 200);
    rescan();
    expect_versions("1 2 ", "2");
    server_stop();
}

Test(torchserve, a_change_needs_a_management_key)
{
    setenv("BRINE_API_KEYS", "client", 1);
    setenv("BRINE_MANAGEMENT_KEYS", "manager", 1);
    SERVE(DIGITS_FOLDER, "--model-control");
    const char *const client = "Authorization: Bearer client";
    cr_expect_eq(FETCH(.path = "/models")->status, 401);
    cr_expect_eq(FETCH(.path = "/models/digits", .headers = {client})->status, 200);
    const char *const changes[][2] = {{"POST", "/models?url=digits"},
                                      {"PUT", "/models/digits"},
                                      {"PUT", "/models/digits/1/set-default"},
                                      {"DELETE", "/models/digits"}};
    for (size_t i = 0; i < sizeof changes / sizeof *changes; i++) {
        struct request request = {changes[i][0], changes[i][1], .headers = {client}};
        cr_expect_eq(fetch(request)->status, 401, "%s", request.path);
        request.headers[0] = "Authorization: Bearer manager";
        cr_expect_eq(fetch(request)->status, 200, "%s", request.path);
    }
    server_stop();
}
