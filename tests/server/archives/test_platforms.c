/* What SageMaker, Vertex AI, Cloud Run and KServe send to a container. */
#include "engine/core/text/text_buffer.h"
#include "server/config/command_line.h"
#include "tests/server/harness/digits.h"
#include "tests/server/harness/program.h"
#include "tests/server/harness/tasks.h"

#include <criterion/criterion.h>
#include <gnutls/gnutls.h>
#include <stdlib.h>
#include <string.h>

#define FIXTURES SOURCE_DIR "/tests/data/torchserve"
#define VERTEX_HEALTH "/v1/endpoints/12/deployedModels/34"
#define VERTEX_PREDICT VERTEX_HEALTH ":predict"

TestSuite(platforms, .fini = scratch_remove);

static int chosen_port(void)
{
    struct options options;
    struct error error;
    char *arguments[] = {"brine", "serve", NULL};
    cr_assert(command_line_parse(&options, arguments, &error), "%s", error.message);
    return options.port;
}

Test(platforms, the_port_is_the_platforms_unless_brines_own_is_set)
{
    char paths[2 * PATH_MAX];
    snprintf(paths, sizeof paths, "absent:%s:digits", scratch_path("opt/ml/model").text);
    setenv("BRINE_DEFAULT_PATHS", paths, true);
    setenv("PORT", "3000", true);
    cr_expect_eq(chosen_port(), 8000);
    write_text(scratch_path("opt/ml/model/model.pt").text, "");
    cr_expect_eq(chosen_port(), 8080);
    setenv("BRINE_HOST", "0.0.0.0", true);
    cr_expect_eq(chosen_port(), 3000);
    setenv("SAGEMAKER_BIND_TO_PORT", "9001", true);
    cr_expect_eq(chosen_port(), 9001);
    setenv("AIP_HTTP_PORT", "7080", true);
    cr_expect_eq(chosen_port(), 7080);
    setenv("BRINE_HTTP_PORT", "8123", true);
    cr_expect_eq(chosen_port(), 8123);
    unsetenv("BRINE_HTTP_PORT");
    setenv("AIP_HTTP_PORT", "http", true);
    expect_contains(RUN("serve")->errors, "AIP_HTTP_PORT: ");
}

Test(platforms, vertex_artifacts_never_give_way_to_the_sample)
{
    setenv("BRINE_DEFAULT_PATHS", DIGITS_FOLDER, true);
    setenv("AIP_STORAGE_URI", "gs://bucket/model", true);
    const struct outcome *outcome = RUN("serve");
    cr_expect_neq(outcome->status, 0);
    expect_contains(outcome->errors, "AIP_STORAGE_URI is a URL");
    setenv("AIP_STORAGE_URI", FIXTURES "/store/animals-new.mar", true);
    SERVE("--device=cpu");
    cr_expect_eq(FETCH(.path = "/v2/models/animals/ready")->status, 200);
    server_stop();
}

/* `format` has an @ for the photograph in base64. If it is empty, the bare file is sent. `count` is
 * that of the instances. */
static void expect_photo_answers(const char *path, const char *format, size_t count)
{
    size_t size_bytes;
    char *photo = read_file(FIXTURES "/photo.jpg", &size_bytes);
    gnutls_datum_t encoded;
    gnutls_base64_encode2(&(gnutls_datum_t){(unsigned char *)photo, (unsigned)size_bytes},
                          &encoded);
    char body[16 * 1024] = "";
    for (const char *letter = format; *letter; letter++) {
        strncat(body, *letter == '@' ? (char *)encoded.data : letter,
                *letter == '@' ? encoded.size : 1);
    }
    json_t *answers = json_load_file(FIXTURES "/answers.json", 0, NULL);
    const struct response *response =
        *format ? FETCH(.path = path, body, .headers = {JSON_TYPE})
                : FETCH(.path = path, photo, size_bytes, {"Content-Type: application/x-image"});
    cr_assert_eq(response->status, 200, "%s", response->body);
    const json_t *predictions = json_object_get(response->json, "predictions");
    cr_expect_eq(json_array_size(predictions), count);
    for (size_t i = 0; i == 0 || i < count; i++) {
        expect_close_json(count ? json_array_get(predictions, i) : response->json,
                          json_object_get(answers, "/predictions/animals"));
    }
    json_decref(answers);
    gnutls_free(encoded.data);
    free(photo);
}

Test(platforms, images_come_bare_or_as_instances)
{
    setenv("AIP_HEALTH_ROUTE", VERTEX_HEALTH, true);
    setenv("AIP_PREDICT_ROUTE", VERTEX_PREDICT, true);
    SERVE(FIXTURES "/store/animals-new.mar");
    cr_expect_eq(FETCH(.path = VERTEX_HEALTH)->status, 200);
    expect_photo_answers("/invocations", "", 0);
    expect_photo_answers("/predictions/animals", "@\r\n", 0);
    expect_photo_answers(VERTEX_PREDICT,
                         "{\"parameters\": {\"top_k\": 5}, \"instances\": [{\"data\": {\"b64\": "
                         "\"@\"}}, {\"b64\": \"@\"}, \"@\"]}",
                         3);
    expect_photo_answers("/v1/models/animals:predict",
                         "{\"instances\": [{\"data\": \"@\", \"target\": 0}, {\"body\": \"@\"}]}",
                         2);
    expect_error(FETCH(.path = VERTEX_PREDICT, "{\"instances\": [{\"url\": \"a\"}]}"), 400,
                 "invalid_argument", "base64");
    server_stop();
}

/* The reply of `path` to the body must be that of `usual_path`. */
static void expect_same_reply(const char *path, const char *usual_path, const char *body)
{
    const struct response *response = FETCH(.path = usual_path, body, .headers = {JSON_TYPE});
    cr_assert_eq(response->status, 200, "%s", response->body);
    char *usual = strdup(response->body);
    cr_expect_str_eq(FETCH(.path = path, body, .headers = {JSON_TYPE})->body, usual);
    free(usual);
}

/* The instances must get the answers that /predictions gives to the list. */
static void expect_instances(const char *path, const char *instances, const char *list)
{
    const struct response *response = FETCH(.path = "/invocations", list, .headers = {JSON_TYPE});
    cr_assert(json_is_array(response->json), "%s", response->body);
    json_t *expected = json_pack("{sO}", "predictions", response->json);
    expect_close_json(FETCH(.path = path, instances, .headers = {JSON_TYPE})->json, expected);
    json_decref(expected);
}

Test(platforms, tensors_come_in_either_protocol)
{
    SERVE(DIGITS_FOLDER);
    expect_digits(FETCH(.path = "/invocations", digit_request()), 1);
    char body[512] = "{\"instances\": [[0";
    for (int i = 1; i < 64; i++) {
        APPEND(body, ",%d", i % 3 == 0);
    }
    APPEND(body, "]]}");
    expect_same_reply("/invocations", "/v1/models/digits:predict", body);
    cr_expect_eq(FETCH(.path = "/invocations")->status, 405);
    server_stop();
}

Test(platforms, texts_come_as_instances_even_at_teis_path)
{
    setenv("AIP_PREDICT_ROUTE", "/predict", true);
    SERVE("text=" SOURCE_DIR "/tests/data/tasks/models/moods");
    expect_same_reply("/invocations", "/predictions/text", "{\"inputs\": \"a good film\"}");
    expect_instances("/predict", "{\"instances\": [\"good\", {\"data\": \"bad\"}]}",
                     "[\"good\", \"bad\"]");
    expect_error(FETCH(.path = "/v1/models/text:predict", "{\"instances\": \"good\"}",
                       .headers = {JSON_TYPE}),
                 400, "invalid_argument", "'instances' must be a list");
    server_stop();
}

Test(platforms, teis_flags_keep_its_invocations)
{
    SERVE("--model-id", TASK_MODEL("embedder"));
    expect_same_reply("/invocations", "/embed", "{\"inputs\": \"a good film\"}");
    server_stop();
}

#define IRIS                                                                                \
    "[{\"sepal length (cm)\": 5.1, \"sepal width (cm)\": 3.5, \"petal length (cm)\": 1.4, " \
    "\"petal width (cm)\": 0.2}]"

Test(platforms, rows_never_skip_their_scaling)
{
    SERVE(SOURCE_DIR "/tests/data/rows/models/standard_scaler");
    expect_instances("/invocations", "{\"instances\": " IRIS "}", IRIS);
    cr_expect_eq(FETCH(.path = "/invocations", "{\"instances\": [[5.1, 3.5, 1.4, 0.2]]}")->status,
                 400);
    server_stop();
}

Test(platforms, no_model_is_guessed_among_several)
{
    SERVE(DIGITS_FOLDER, "other=" SOURCE_DIR "/examples/digits");
    expect_error(FETCH(.path = "/invocations", digit_request()), 404, "not_found", "2 are loaded");
    server_stop();
}
