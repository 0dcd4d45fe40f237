/* /v1/embeddings, /rerank and /similarity. Their recorded answers are checked with those of
 * /predictions, and with the text settings. */
#include "tests/server/harness/metrics.h"
#include "tests/server/harness/program.h"
#include "tests/server/harness/tasks.h"

#include <criterion/criterion.h>
#include <gnutls/gnutls.h>
#include <stdlib.h>
#include <string.h>

#define EMBEDDINGS "/v1/embeddings"
#define RERANK "/rerank"

/* Releases `document`. */
static const struct response *post(const char *path, json_t *document)
{
    char *body = json_dumps(document, 0);
    const struct response *response = FETCH(.path = path, body, .accepted_codings = "gzip");
    free(body);
    json_decref(document);
    return response;
}

static const json_t *embedding_at(const struct response *response, size_t index)
{
    return json_object_get(json_array_get(json_object_get(response->json, "data"), index),
                           "embedding");
}

Test(embeddings, base64_holds_the_same_floats)
{
    SERVE(TASK_MODEL("embedder"));
    const json_t *text = embedding_at(
        FETCH(.path = EMBEDDINGS, "{\"input\": \"I loved it\", \"encoding_format\": \"base64\"}"),
        0);
    gnutls_datum_t encoded = {(unsigned char *)json_string_value(text),
                              (unsigned)json_string_length(text)};
    gnutls_datum_t decoded;
    cr_assert_eq(gnutls_base64_decode2(&encoded, &decoded), GNUTLS_E_SUCCESS);
    json_t *vector = json_array();
    for (size_t i = 0; i < decoded.size / sizeof(float); i++) {
        json_array_append_new(vector, json_real(((const float *)decoded.data)[i]));
    }
    expect_close_json(vector, json_object_get(task_case("/predictions/embedder"), "reply"));
    json_decref(vector);
    gnutls_free(decoded.data);
    server_stop();
}

/* The embedder's recorded texts over and over. */
static const json_t *repeated_case(size_t index)
{
    const json_t *first = task_case("/predictions/embedder");
    size_t start = 0;
    while (json_array_get(task_cases(), start) != first) {
        start++;
    }
    return json_array_get(task_cases(), start + index % 4);
}

static json_t *repeated_texts(size_t count)
{
    json_t *texts = json_array();
    for (size_t i = 0; i < count; i++) {
        json_array_append(texts, json_object_get(repeated_case(i), "text"));
    }
    return texts;
}

Test(embeddings, many_texts_run_in_parts_and_keep_their_order)
{
    SERVE(TASK_MODEL("embedder"));
    const struct response *response =
        post(EMBEDDINGS, json_pack("{so}", "input", repeated_texts(2048)));
    for (size_t i = 0; i < 2048; i++) {
        expect_close_json(embedding_at(response, i), json_object_get(repeated_case(i), "reply"));
    }
    expect_contains(response->headers, "X-Truncated-Inputs: 1024\r\nX-Max-Input-Tokens: 12\r\n");
    expect_contains(response->headers, "Content-Encoding: gzip\r\n");
    cr_expect_eq(metric("nv_inference_request_success{model=\"embedder\",version=\"1\"}"), 1);
    /* Of 128 texts each, the most in a batch. */
    cr_expect_eq(metric("nv_inference_exec_count{model=\"embedder\",version=\"1\"}"), 16);

    expect_error(post(EMBEDDINGS, json_pack("{so}", "input", repeated_texts(2049))), 413,
                 "too_large", "2048 at most");
    server_stop();
}

static struct path embedder_with(const char *file_name, const char *content)
{
    const char *const names[] = {"config.json",    "model.safetensors",
                                 "tokenizer.json", "tokenizer_config.json",
                                 "modules.json",   "1_Pooling/config.json"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        copy_file(source_path("tests/data/tasks/models/embedder/%s", names[i]).text,
                  scratch_path("m/%s", names[i]).text);
    }
    write_text(scratch_path("m/%s", file_name).text, content);
    return scratch_path("m");
}

Test(embeddings, an_unsupported_pooling_is_refused_by_name, .fini = scratch_remove)
{
    SERVE(embedder_with("1_Pooling/config.json", "{\"pooling_mode\": \"median\"}").text);
    expect_error(FETCH(.path = EMBEDDINGS, "{\"model\": \"m\", \"input\": \"a\"}"), 422,
                 "unsupported_operation", "mode 'median'");
    expect_error(FETCH(.path = "/predictions/m", .body = "a"), 422, "unsupported_operation",
                 "mode 'median'");
    cr_expect_eq(FETCH(.path = "/v1/models/m:predict", "{\"instances\": [[2, 3]]}")->status, 200);
    server_stop();
}

/* A batch of 24 tokens takes the two long texts, and then all the short ones. */
Test(embeddings, short_texts_are_not_padded_to_long_ones, .fini = scratch_remove)
{
    SERVE(embedder_with("brine.json", "{\"batching\": {\"max_batch_tokens\": 24}}").text);
    const char *ten = "a b c d e f g h i j";
    json_t *request = json_pack("{s[ssssssss]}", "input", "a", ten, "b", "c", "d", "e", "f", ten);
    cr_expect_eq(post(EMBEDDINGS, request)->status, 200);
    cr_expect_eq(metric("nv_inference_exec_count{model=\"m\",version=\"1\"}"), 2);
    server_stop();
}

Test(embeddings, the_model_may_be_left_out_only_when_one_fits)
{
    SERVE(TASK_MODEL("embedder"), "twin=" SOURCE_DIR "/tests/data/tasks/models/embedder",
          TASK_MODEL("moods"));
    expect_error(FETCH(.path = EMBEDDINGS, "{\"input\": \"a\"}"), 400, "invalid_argument",
                 "one of: embedder, twin");
    expect_error(FETCH(.path = RERANK, "{}"), 404, "not_found", "no cross-encoder");
    expect_error(FETCH(.path = EMBEDDINGS, "{\"model\": \"ada\"}"), 404, "not_found", "ada");
    expect_error(FETCH(.path = EMBEDDINGS, "{\"model\": \"moods\"}"), 422, "unsupported_operation",
                 "'moods' is not a text embedding model");
    const struct response *response =
        FETCH(.path = EMBEDDINGS, "{\"model\": \"twin\", \"input\": \"\", \"user\": \"me\"}");
    cr_expect_str_eq(text_at(response->json, "model"), "twin");
    server_stop();
}

Test(embeddings, bad_requests_are_refused_with_their_cause)
{
    static const char *const refusals[][3] = {
        {EMBEDDINGS, "", "bad JSON"},
        {EMBEDDINGS, "[]", "must be a JSON object"},
        {EMBEDDINGS, "{}", "'input' must be"},
        {EMBEDDINGS, "{\"input\": []}", "empty list"},
        {EMBEDDINGS, "{\"input\": [\"a\", null]}", "input 1: expected a string"},
        {EMBEDDINGS, "{\"input\": \"\\ud800\"}", "Unicode"},
        {EMBEDDINGS, "{\"input\": [2, 1.5, 3]}", "item 1 is not a token id"},
        {EMBEDDINGS, "{\"input\": [2, 987654, 3]}", "987654"},
        {EMBEDDINGS, "{\"input\": [7, 8]}", "the model's own tokenizer"},
        {EMBEDDINGS, "{\"input\": \"a\", \"dimensions\": 9}", "from 1 to the model's 8"},
        {EMBEDDINGS, "{\"input\": \"a\", \"encoding_format\": \"hex\"}", "hex"},
        {RERANK, "{\"texts\": [\"a\"]}", "'query'"},
        {RERANK, "{\"query\": \"a\", \"texts\": [[]]}", "text 0: expected a string"},
        {RERANK, "{\"query\": \"a\", \"texts\": [\"a\"], \"raw_scores\": 1}", "boolean"},
    };
    SERVE(TASK_MODEL("embedder"), TASK_MODEL("ranker"));
    for (size_t i = 0; i < sizeof refusals / sizeof *refusals; i++) {
        expect_error(FETCH(.path = refusals[i][0], refusals[i][1]), 400, "invalid_argument",
                     refusals[i][2]);
    }
    expect_error(FETCH(.path = EMBEDDINGS, "{\"input\": [2,5,5,5,5,5,5,5,5,5,5,5,3]}"), 400,
                 "invalid_dimension", "1 to 12 token ids, got 13");
    server_stop();
}

Test(embeddings, openais_clients_get_the_message_where_they_look_for_it)
{
    SERVE(TASK_MODEL("embedder"));
    const struct response *response =
        FETCH(.path = EMBEDDINGS, "{\"input\": []}", 0, {"User-Agent: AsyncOpenAI/Python 3.0"});
    cr_expect_eq(response->status, 400);
    const json_t *nested = json_object_get(response->json, "error");
    cr_expect_str_eq(text_at(nested, "message"), "'input' is an empty list");
    cr_expect_str_eq(text_at(nested, "code"), "invalid_argument");
    cr_expect_str_eq(text_at(response->json, "device"), "cpu");
    server_stop();
}

Test(rerank, limits_are_kept)
{
    SERVE(TASK_MODEL("ranker"));
    expect_error(post(RERANK, json_pack("{ss, so, sb}", "query", "it", "texts", repeated_texts(2),
                                        "truncate", false)),
                 413, "too_large", "text 1: with the query it has over 16 tokens");
    expect_error(post(RERANK, json_pack("{ss, s[s], ss}", "query", "it", "texts", "a",
                                        "truncation_direction", "Middle")),
                 400, "invalid_argument", "Left or Right");
    char query[8192] = "";
    memset(query, 'a', sizeof query - 1);
    expect_error(post(RERANK, json_pack("{ss, so}", "query", query, "texts", repeated_texts(2048))),
                 413, "too_large", "once for each text");
    server_stop();
}

#define COMPARE(inputs, more) ("{\"inputs\": {\"source_sentence\": " inputs "}" more "}")
#define COMPARE_WITH(more) COMPARE("\"a\", \"sentences\": [\"a\", \"b c d e f g h i j k l\"]", more)

Test(similarity, each_parameter_is_honoured_or_refused)
{
    static const struct refusal refusals[] = {
        {"/similarity", "{\"inputs\": [\"a\"]}", NULL, "inputs"},
        {"/similarity", COMPARE("\"a\"", ""), NULL, "sentences"},
        {"/similarity", COMPARE("\"a\", \"sentences\": []", ""), NULL, "empty list"},
        {"/similarity", COMPARE("\"a\", \"sentences\": [\"b\", 1]", ""), NULL, "sentence 1: "},
        {"/similarity", COMPARE("\"a\", \"sentences\": [\"b\"], \"x\": 1", ""), NULL, "'x'"},
        {"/similarity", COMPARE_WITH(", \"truncate\": false"), NULL, "'truncate'"},
        {"/similarity", COMPARE_WITH(", \"parameters\": {\"top_k\": 1}"), NULL, "'top_k'"},
        {"/similarity?truncate=false", COMPARE_WITH(""), NULL, "the query"},
    };
    SERVE(TASK_MODEL("embedder"), TASK_MODEL("ranker"));
    expect_refusals(refusals, sizeof refusals / sizeof *refusals);
    expect_error(FETCH(.path = "/similarity", COMPARE_WITH(", \"model\": \"ranker\"")), 422,
                 "unsupported_operation", "not a text embedding model");
    expect_error(
        FETCH(.path = "/similarity", COMPARE_WITH(", \"parameters\": {\"truncate\": false}")), 413,
        "too_large", "sentence 1: it has over 12 tokens");
    expect_error(FETCH(.path = "/similarity",
                       COMPARE_WITH(", \"parameters\": {\"truncation_direction\": \"Both\"}")),
                 400, "invalid_argument", "Left or Right");

    const struct response *response = FETCH(.path = "/similarity", COMPARE_WITH(""));
    cr_assert_eq(json_array_size(response->json), 2, "%s", response->body);
    cr_expect_float_eq(json_number_value(json_array_get(response->json, 0)), 1, 1e-6);
    expect_contains(response->headers, "X-Truncated-Inputs: 1\r\n");
    server_stop();
}
