/* /predictions, and what the routes for images and text share. */
#include "tests/server/harness/program.h"
#include "tests/server/harness/tasks.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#define MOODS "/predictions/moods"
#define BIRDS "/predictions/birds"
#define FORM_TYPE "Content-Type: multipart/form-data; boundary=edge"

TestSuite(predictions, .fini = scratch_remove);

Test(predictions, every_route_answers_as_the_python_libraries_do)
{
    SERVE(TASK_MODELS);
    for (size_t i = 0; i < json_array_size(task_cases()); i++) {
        const json_t *recorded = json_array_get(task_cases(), i);
        expect_recorded_reply(fetch(task_request_of(recorded)), recorded);
    }
    server_stop();
}

Test(predictions, a_text_may_come_in_any_wrapping)
{
    unsigned char deflated[64];
    uLongf deflated_bytes = sizeof deflated;
    cr_assert_eq(compress(deflated, &deflated_bytes, (const Bytef *)"I loved it", 10), Z_OK);
    const struct request requests[] = {
        {"PUT", MOODS, .body = "I loved it"},
        {.path = MOODS "/1", .body = "I loved it"},
        {.path = MOODS, .body = "\xef\xbb\xbfI loved it\r\n"},
        {.path = MOODS, .body = "{\"text\": \"I loved it\"}", .headers = {JSON_TYPE}},
        {.path = MOODS, deflated, deflated_bytes, {"Content-Encoding: deflate"}},
        {.path = MOODS,
         .body =
             "--edge\r\nContent-Disposition: form-data; name=data\r\n\r\nI loved it\r\n--edge--",
         .headers = {FORM_TYPE}},
    };
    SERVE(TASK_MODEL("moods"));
    for (size_t i = 0; i < sizeof requests / sizeof *requests; i++) {
        expect_recorded_reply(fetch(requests[i]), task_case(MOODS));
    }
    expect_error(FETCH(.path = MOODS "/2", .body = "it"), 404, "not_found", "2");
    expect_json(FETCH(.path = "/ping")->json, "{'status': 'Healthy'}");
    server_stop();
}

Test(predictions, an_image_may_come_in_a_form)
{
    struct request request = task_request_of(task_case(BIRDS));
    char *form;
    size_t form_bytes;
    FILE *stream = open_memstream(&form, &form_bytes);
    fputs("--edge\r\nContent-Disposition: form-data; name=\"data\"; filename=\"a.png\"\r\n"
          "Content-Type: image/png\r\n\r\n",
          stream);
    fwrite(request.body, 1, request.body_bytes, stream);
    fputs("\r\n--edge--\r\n", stream);
    fclose(stream);

    SERVE(TASK_MODEL("birds"));
    expect_recorded_reply(FETCH(.path = BIRDS, form, form_bytes, {FORM_TYPE}), task_case(BIRDS));
    server_stop();
    free(form);
}

Test(predictions, truncation_is_reported_in_headers)
{
    SERVE(TASK_MODEL("moods"), TASK_MODEL("birds"));
    const struct response *response = FETCH(.path = MOODS, .body = "a b c d e f g h i j k l m n");
    expect_contains(response->headers, "X-Truncated-Inputs: 0\r\n");
    response = FETCH(.path = MOODS, .body = "a b c d e f g h i j k l m n o");
    expect_contains(response->headers, "X-Truncated-Inputs: 1\r\nX-Max-Input-Tokens: 16\r\n");
    cr_expect_null(strstr(fetch(task_request_of(task_case(BIRDS)))->headers, "X-Truncated"));
    server_stop();
}

Test(predictions, bad_input_is_refused_with_its_cause)
{
    static const struct refusal refusals[] = {
        {MOODS, "", NULL, "send a text"},
        {MOODS, "caf\xe9", NULL, "UTF-8"},
        {MOODS, "{\"inputs\": \"caf\xe9\"}", JSON_TYPE, "UTF-8"},
        {MOODS, "{\"inputs\": \"it\"}", NULL, "Content-Type: application/json"},
        {MOODS, "data=I+loved+it", NULL, "URL-encoded"},
        {MOODS, "I loved it", JSON_TYPE, "bad JSON at line 1"},
        {MOODS, "{\"text\": \"a\", \"context\": \"b\"}", JSON_TYPE, "'context'"},
        {MOODS, "{\"inputs\": [\"a\", 1]}", JSON_TYPE, "text 1: expected a string"},
        {MOODS, "{\"inputs\": []}", JSON_TYPE, "empty list"},
        {MOODS, "it", FORM_TYPE, "boundary"},
        {BIRDS, "", NULL, "JPEG, PNG or WebP"},
    };
    SERVE(TASK_MODEL("moods"), TASK_MODEL("birds"));
    expect_refusals(refusals, sizeof refusals / sizeof *refusals);
    expect_error(FETCH(.path = BIRDS, .body = "GIF89a and so on, and so on"), 422,
                 "unsupported_operation", "GIF");
    cr_expect_eq(FETCH(.path = MOODS, "{\"a\": 1}", 0, {"Content-Type: text/plain"})->status, 200);
    cr_expect_eq(FETCH(.path = MOODS, "{it} was slow")->status, 200);
    server_stop();
}

Test(predictions, too_much_text_is_refused)
{
    size_t size_bytes = 8 * 1024 * 1024 + 1;
    char *text = memset(malloc(size_bytes), 'a', size_bytes);
    SERVE(TASK_MODEL("moods"));
    expect_error(FETCH(.path = MOODS, text, size_bytes), 413, "too_large", "8 MiB of text");
    memset(text, '[', size_bytes);
    expect_error(FETCH(.path = MOODS, text, 5000, {JSON_TYPE}), 413, "too_large", "lists");
    server_stop();
    free(text);
}

Test(predictions, requests_need_the_key_and_are_counted)
{
    setenv("BRINE_API_KEYS", "secret", 1);
    SERVE(TASK_MODEL("moods"));
    const char *const paths[] = {MOODS, "/v1/embeddings", "/rerank"};
    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
        expect_error(FETCH(.path = paths[i], .body = "{}"), 401, "unauthorized", "");
    }
    cr_expect_eq(FETCH(.path = "/ping")->status, 200);
    const char *key = "Authorization: Bearer secret";
    FETCH(.path = MOODS, "it", 0, {key});
    FETCH(.path = MOODS, "\xff", 0, {key});
    FETCH(.path = "/rerank", "{\"model\": \"moods\"}", 0, {key});
    const char *page = FETCH(.path = "/metrics", .headers = {key})->body;
    expect_contains(page, "nv_inference_request_success{model=\"moods\",version=\"1\"} 1\n");
    expect_contains(page, "{model=\"moods\",version=\"1\",reason=\"OTHER\"} 2\n");
    server_stop();
}

/* With the weights and config.json of a task model, and one more file. */
static struct path folder_with(const char *model, const char *file_name, const char *content)
{
    const char *const names[] = {"config.json", "model.safetensors"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        copy_file(source_path("tests/data/tasks/models/%s/%s", model, names[i]).text,
                  scratch_path("m/%s", names[i]).text);
    }
    write_text(scratch_path("m/%s", file_name).text, content);
    return scratch_path("m");
}

Test(predictions, a_broken_tokenizer_costs_only_the_text_routes)
{
    struct path folder = folder_with("moods", "tokenizer.json", "{");
    expect_contains(RUN("inspect", folder.text)->output,
                    "takes tensors but no text: tokenizer.json");
    SERVE(folder.text);
    expect_contains(server.seen, "m: takes tensors but no text: tokenizer.json");
    expect_error(FETCH(.path = "/predictions/m", .body = "it"), 422, "unsupported_operation",
                 "tokenizer.json");
    expect_contains(text_at(FETCH(.path = "/v2/models/m/task")->json, "reason"), "tokenizer.json");
    cr_expect_eq(FETCH(.path = "/v1/models/m:predict", "{\"instances\": [[2, 3]]}")->status, 200);
    server_stop();
}

Test(predictions, a_broken_recipe_costs_only_the_image_routes)
{
    SERVE(folder_with("birds", "preprocessor_config.json", "{").text);
    expect_error(FETCH(.path = "/predictions/m", .body = "it"), 422, "unsupported_operation",
                 "takes tensors but no images: preprocessor_config.json");
    server_stop();
}

Test(predictions, wrong_preprocessing_in_brine_json_fails_the_load)
{
    struct path folder = folder_with("birds", "brine.json", "{\"preprocessing\": {\"crop\": 99}}");
    const struct outcome *outcome = RUN("serve", "--port", "0", folder.text);
    cr_expect_neq(outcome->status, 0);
    expect_contains(outcome->errors, "brine.json");
}

Test(predictions, a_model_says_what_it_takes)
{
    SERVE(TASK_MODEL("tagger"), TASK_MODEL("features"),
          SOURCE_DIR "/tests/data/models/served/sequential_mlp");
    expect_json(FETCH(.path = "/v2/models/tagger/task")->json,
                "{'name': 'tagger', 'input': 'text', 'output': 'entities', 'output_size': 6,"
                " 'max_input_tokens': 16, 'reason': null}");
    expect_json(FETCH(.path = "/v2/models/features/task")->json,
                "{'name': 'features', 'input': 'image', 'output': 'embedding', 'output_size': 8,"
                " 'max_input_tokens': null, 'reason': null}");
    expect_error(FETCH(.path = "/predictions/sequential_mlp", .body = "it"), 422,
                 "unsupported_operation", "takes tensors only");
    server_stop();
}
