/* Models that embed both texts and images, on every route. */
#include "engine/core/allocate.h"
#include "tests/import/model_folder.h"
#include "tests/server/harness/program.h"
#include "tests/server/harness/tasks.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

#define MODELS SOURCE_DIR "/tests/data/towers/models"
#define CLIP "/predictions/clip"
#define INFER "/v2/models/clip/infer"
#define IDS "{\"name\":\"input_ids\",\"datatype\":\"INT64\",\"shape\":[2,2],\"data\":[1,2,3,4]}"
#define NO_PIXELS \
    "{\"name\":\"pixel_values\",\"datatype\":\"FP32\",\"shape\":[0,3,8,8],\"data\":[]}"

static json_t *cases;

static void start(void)
{
    cases = json_load_file(source_path("tests/data/towers/cases.json").text, 0, NULL);
    cr_assert_not_null(cases);
}

static void stop(void)
{
    json_decref(cases);
    scratch_remove();
}

TestSuite(towers, .init = start, .fini = stop);

static const json_t *case_at(const char *path_start)
{
    for (size_t i = 0; i < json_array_size(cases); i++) {
        if (strncmp(text_at(json_array_get(cases, i), "path"), path_start, strlen(path_start)) ==
            0) {
            return json_array_get(cases, i);
        }
    }
    cr_assert_fail("no case for %s", path_start);
    return NULL;
}

Test(towers, answer_as_the_python_libraries_do)
{
    SERVE(MODELS);
    for (size_t i = 0; i < json_array_size(cases); i++) {
        const json_t *recorded = json_array_get(cases, i);
        expect_recorded_reply(fetch(task_request_of(recorded)), recorded);
    }
    server_stop();
}

Test(towers, an_image_and_its_labels_may_come_in_a_form)
{
    const json_t *recorded = case_at(CLIP "?candidate_labels");
    struct request request = task_request_of(recorded);
    char *form;
    size_t form_bytes;
    FILE *stream = open_memstream(&form, &form_bytes);
    fputs("--edge\r\nContent-Disposition: form-data; name=candidate_labels\r\n\r\n"
          "cat, the \"other\" one, dog, cat\r\n"
          "--edge\r\nContent-Disposition: form-data; name=image; filename=a\r\n\r\n",
          stream);
    fwrite(request.body, 1, request.body_bytes, stream);
    fputs("\r\n--edge--\r\n", stream);
    fclose(stream);

    SERVE(MODELS "/clip");
    const struct response *response =
        FETCH(.path = CLIP, form, form_bytes, {"Content-Type: multipart/form-data; boundary=edge"});
    expect_recorded_reply(response, recorded);
    expect_contains(response->headers, "X-Max-Input-Tokens: 32\r\n");
    server_stop();
    free(form);
}

Test(towers, what_may_be_an_image_is_never_embedded_as_a_text)
{
    SERVE(MODELS "/clip", TASK_MODEL("embedder"));
    const char *const bodies[] = {
        "<svg xmlns='a'></svg>",
        "/9j/4AAQSkZJRgABAQ",
        "{\"inputs\": \"https://example.com/cat.jpg\"}",
        "{\"inputs\": [\"a cat\", \"data:image/png;base64,iVBO\"]}",
        "{\"text\": \"a cat\", \"image\": \"AAAA\"}",
    };
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        cr_expect_geq(FETCH(.path = CLIP, bodies[i], .headers = {JSON_TYPE})->status, 400, "%s",
                      bodies[i]);
    }
    cr_expect_geq(FETCH(.path = CLIP, "GIF89a\1\0\1\0", 10)->status, 400);
    cr_expect_eq(FETCH(.path = CLIP, bodies[0], .headers = {"Content-Type: text/plain"})->status,
                 200);
    cr_expect_eq(
        FETCH(.path = CLIP, "{\"text\": \"https://example.com\"}", .headers = {JSON_TYPE})->status,
        200);
    const struct refusal refusals[] = {
        {CLIP, "", NULL, "send an image or a text"},
        {CLIP "?candidate_labels=a,b", "a cat", NULL, "goes with an image"},
        {"/predictions/embedder?candidate_labels=a,b", "a cat", NULL, "embeds only one kind"},
    };
    expect_refusals(refusals, COUNT_OF(refusals));
    server_stop();
}

static void expect_outputs(const char *body, const char *expected)
{
    const struct response *response = FETCH(.path = INFER, body);
    json_t *outputs = json_object_get(response->json, "outputs");
    cr_assert_not_null(outputs, "%s", response->body);
    json_t *shapes = json_object();
    for (size_t i = 0; i < json_array_size(outputs); i++) {
        const json_t *output = json_array_get(outputs, i);
        json_object_set(shapes, text_at(output, "name"), json_object_get(output, "shape"));
    }
    expect_json(shapes, expected);
    json_decref(shapes);
}

Test(towers, tensor_routes_give_the_outputs_that_the_inputs_allow)
{
    SERVE(MODELS "/clip");
    expect_outputs("{\"inputs\":[" IDS "]}", "{'text_embeds': [2, 6]}");
    expect_outputs("{\"inputs\":[" IDS "," NO_PIXELS "]}",
                   "{'logits_per_image': [0, 2], 'logits_per_text': [2, 0], "
                   "'text_embeds': [2, 6], 'image_embeds': [0, 6]}");
    expect_outputs("{\"inputs\":[" IDS "," NO_PIXELS "],\"outputs\":[{\"name\":\"text_embeds\"}]}",
                   "{'text_embeds': [2, 6]}");
    const json_t *rows = json_object_get(
        FETCH(.path = "/v1/models/clip:predict", "{\"instances\":[{\"input_ids\":[1,2]}]}")->json,
        "predictions");
    cr_expect_eq(json_array_size(json_object_get(json_array_get(rows, 0), "text_embeds")), 6);
    const struct refusal refusals[] = {
        {INFER, "{\"inputs\":[]}", NULL, "send 'input_ids', 'pixel_values' or both"},
        {INFER, "{\"inputs\":[" IDS "],\"outputs\":[{\"name\":\"logits_per_text\"}]}", NULL,
         "'pixel_values' is missing, which output 'logits_per_text' needs"},
        {"/v1/models/clip:predict", "{\"inputs\":{\"attention_mask\":[[1]]}}", NULL,
         "'input_ids' is missing"},
        {"/v1/models/clip:predict", "{\"inputs\":{\"input_ids\":[[9999]]}}", NULL,
         "out of the range"},
    };
    expect_refusals(refusals, COUNT_OF(refusals));
    server_stop();
}

Test(towers, are_described_and_reloaded_as_one_model)
{
    SERVE(SOURCE_DIR "/tests/data/models/served/siglip", MODELS "/clip", "--model-control");
    expect_error(FETCH(.path = "/predictions/siglip", "a cat"), 422, "unsupported_operation",
                 "takes tensors but no text");
    expect_json(FETCH(.path = "/v2/models/clip/task")->json,
                "{'name': 'clip', 'input': 'image_or_text', 'output': 'embedding', "
                "'output_size': 6, 'max_input_tokens': 32, 'reason': null}");
    cr_expect_eq(FETCH(.path = "/v1/embeddings", "{\"input\": \"a cat\"}")->status, 200);
    cr_expect_eq(FETCH(.path = "/v2/repository/models/clip/load", "{}")->status, 200);
    expect_recorded_reply(fetch(task_request_of(case_at(CLIP))), case_at(CLIP));
    server_stop();
}

Test(towers, settings_of_sentence_transformers_that_brine_lacks_are_named)
{
    struct path folder = copy_model(MODELS "/sentence_siglip", "m");
    update_json(folder, "sentence_bert_config.json",
                "{'processing_kwargs': {'text': null, 'image': {'do_resize': false}}}");
    const char *notes = RUN("inspect", folder.text)->output;
    expect_contains(notes, "no text: sentence-transformers would pad each batch to its longest");
    expect_contains(notes, "no images: sentence_bert_config.json passes settings to the image");
}

Test(towers, the_command_line_checks_and_describes_both)
{
    const struct outcome *outcome = RUN("check", MODELS "/siglip");
    cr_expect_eq(outcome->status, 0, "%s", outcome->errors);
    expect_contains(outcome->output, "text_embeds              0");
    expect_contains(outcome->output, "image_embeds             0");
    outcome = RUN("inspect", MODELS "/siglip");
    expect_contains(outcome->output, "text tower: takes text of up to 64 tokens");
    expect_contains(outcome->output, "image tower: takes images");
}
