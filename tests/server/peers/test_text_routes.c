/* TEI's, Cohere's and OpenAI's routes. scripts/parity --clients tries them with the real clients.
 */
#include "tests/server/harness/digits.h"
#include "tests/server/harness/program.h"
#include "tests/server/peers/peer_cases.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

TestSuite(text_routes, .fini = scratch_remove);

Test(text_routes, each_answers_as_the_libraries_do)
{
    SERVE(TASK_MODEL("embedder"), TASK_MODEL("moods"), TASK_MODEL("topics"), TASK_MODEL("stars"),
          TASK_MODEL("ranker"));
    for (size_t i = 0; i < json_array_size(peer_cases()); i++) {
        const json_t *recorded = json_array_get(peer_cases(), i);
        if (!json_object_get(recorded, "path")) {
            continue;
        }
        struct request request = task_request_of(recorded);
        request.headers[1] = "X-Request-Id: asked";
        expect_recorded_reply(fetch(request), recorded);
    }
    struct request ranking = task_request_of(task_case("/rerank"));
    ranking.path = "/";
    expect_recorded_reply(fetch(ranking), task_case("/rerank"));
    const struct response *response =
        FETCH(.path = "/predict",
              "{\"model\": \"moods\", \"inputs\": \"I loved it\", \"parameters\": {\"top_k\": 1}}");
    cr_expect_eq(json_array_size(response->json), 1);
    expect_close_json(json_array_get(response->json, 0), json_array_get(peer_reply("moods"), 0));
    server_stop();
}

Test(text_routes, the_root_gives_a_sparse_models_vectors)
{
    SERVE(source_path("tests/data/answers/models/splade").text);
    json_t *expected = json_incref(FETCH(.path = "/embed_sparse", "{\"inputs\": \"it\"}")->json);
    cr_expect_gt(json_array_size(json_array_get(expected, 0)), 0);
    expect_close_json(FETCH(.path = "/", "{\"inputs\": \"it\"}")->json, expected);
    expect_json(json_object_get(FETCH(.path = "/info")->json, "model_type"),
                "{'embedding': {'pooling': 'splade'}}");
    json_decref(expected);
    server_stop();
}

Test(text_routes, a_wrong_request_is_told_its_fault)
{
    SERVE(TASK_MODEL("embedder"), TASK_MODEL("ranker"));
    const struct refusal refusals[] = {
        {"/embed", "{}", .words = "'inputs' must be"},
        {"/embed", "{\"inputs\": []}", .words = "empty list"},
        {"/embed", "{\"inputs\": \"a\", \"normalise\": false}", .words = "'normalise'"},
        {"/embed", "{\"inputs\": \"a\", \"normalize\": \"no\"}", .words = "normalize"},
        {"/embed", "{\"inputs\": \"a\", \"dimensions\": 9}", .words = "the model's 8"},
        {"/embed", "{\"inputs\": \"a\", \"parameters\": {\"normalize\": false}}",
         .words = "'parameters' has 'normalize'"},
        {"/embed", "{\"inputs\": \"a\", \"encoding_format\": \"base64\"}", .words = "base64"},
        {"/embed_all", "{\"inputs\": [\"a\", 1]}", .words = "input 1"},
        {"/predict", "{\"inputs\": [\"a\", \"b\", \"c\"]}", .words = "a batch such as"},
        {"/predict", "{\"inputs\": [[\"a\"], []]}", .words = "input 1"},
        {"/predict", "{\"inputs\": []}", .words = "expected a text"},
        {"/tokenize", "{\"inputs\": \"a\"}", .words = "one of: embedder, ranker"},
        {"/tokenize", "{\"model\": \"ranker\", \"inputs\": [\"a\", null]}",
         .words = "item 1 must be a string"},
        {"/decode", "{\"model\": \"ranker\", \"ids\": []}", .words = "one or more token ids"},
        {"/decode", "{\"model\": \"ranker\", \"ids\": [[1], 2]}", .words = "item 1"},
        {"/decode", "{\"model\": \"ranker\", \"ids\": [1, -2]}", .words = "item 1"},
        {"/", "{\"inputs\": \"a\"}", .words = "one of: embedder, ranker"},
        {"/v1/rerank", "{\"query\": \"a\", \"texts\": [\"b\"]}", .words = "documents"},
        {"/v1/rerank", "{\"query\": \"a\", \"documents\": [{\"title\": \"b\"}]}",
         .words = "document 0"},
        {"/v2/rerank", "{\"query\": \"a\", \"documents\": [\"b\"], \"relevant_spans\": {}}",
         .words = "'relevant_spans'"},
        {"/v1/embeddings", "{\"input\": [[9906, 1917]]}", .words = "makes a text [2, ..., 3]"},
        {"/v1/embeddings", "{\"input\": [[9906]]}", .words = "check_embedding_ctx_length=False"},
    };
    expect_refusals(refusals, sizeof refusals / sizeof *refusals);
    expect_error(FETCH(.path = "/v1/embeddings",
                       "{\"input\": \"a\", \"model\": \"text-embedding-ada-002\"}"),
                 404, "not_found", "model_name=");
    expect_error(FETCH(.path = "/v1/rerank", "{\"query\": \"a\", \"documents\": [\"b\"], "
                                             "\"rank_fields\": [\"title\"]}"),
                 422, "unsupported_operation", "rank_fields");
    expect_error(FETCH(.path = "/v1/rerank", "{\"query\": \"a\", \"documents\": [\"b\"], "
                                             "\"max_chunks_per_doc\": 10}"),
                 422, "unsupported_operation", "max_chunks_per_doc");
    expect_error(FETCH(.path = "/embed", "{\"inputs\": \"abcdefghijklm\", \"truncate\": false}"),
                 413, "too_large", "over 12 tokens");
    server_stop();
}

Test(text_routes, tokenizing_stops_at_its_limit)
{
    enum {
        TOKEN_COUNT = 1024 * 1024
    };
    SERVE(TASK_MODEL("moods"));
    char *body = malloc(TOKEN_COUNT + 32);
    char *text = stpcpy(body, "{\"inputs\": \"");
    stpcpy((char *)memset(text, ',', TOKEN_COUNT) + TOKEN_COUNT, "\"}");
    expect_error(FETCH(.path = "/tokenize", body), 413, "too_large", "over 1048576 tokens");
    free(body);
    server_stop();
}

Test(text_routes, info_describes_the_one_text_model_or_the_one_named)
{
    SERVE(DIGITS_FOLDER, TASK_MODEL("embedder"));
    const json_t *info = FETCH(.path = "/info")->json;
    cr_expect_str_eq(text_at(info, "model_id"), "embedder");
    cr_expect_str_eq(text_at(info, "model_dtype"), "float32");
    expect_json(json_object_get(info, "model_type"), "{'embedding': {'pooling': 'mean'}}");
    expect_json(json_object_get(info, "max_input_length"), "12");
    expect_json(json_object_get(info, "max_client_batch_size"), "2048");
    expect_json(json_object_get(info, "auto_truncate"), "true");
    cr_expect_eq(FETCH(.path = "/health")->status, 200);
    server_stop();

    SERVE(TASK_MODEL("topics"), TASK_MODEL("ranker"));
    expect_error(FETCH(.path = "/info"), 400, "invalid_argument", "one of: topics, ranker");
    expect_json(json_object_get(FETCH(.path = "/info?model=topics")->json, "model_type"),
                "{'classifier': {'id2label': {'0': 'art', '1': 'war', '2': 'law'}, "
                "'label2id': {'art': 0, 'war': 1, 'law': 2}}}");
    expect_json(json_object_get(FETCH(.path = "/info?model=ranker")->json, "model_type"),
                "{'reranker': {'id2label': {'0': 'relevance'}, 'label2id': {'relevance': 0}}}");
    server_stop();
}

Test(text_routes, a_name_may_have_a_slash)
{
    time_t start = time(NULL);
    SERVE("acme/mini=" SOURCE_DIR "/tests/data/tasks/models/embedder",
          "acme/digits=" SOURCE_DIR "/examples/digits", TASK_MODEL("ranker"), "--model-control");
    const json_t *list = FETCH(.path = "/v1/models")->json;
    expect_json(json_object_get(list, "models"), "['mini', 'digits', 'ranker']");
    cr_expect_str_eq(text_at(list, "object"), "list");
    const json_t *data = json_object_get(list, "data");
    cr_expect_str_eq(text_at(json_array_get(data, 0), "id"), "acme/mini");
    cr_expect_str_eq(text_at(json_array_get(data, 2), "id"), "ranker");
    cr_expect_geq(json_integer_value(json_object_get(json_array_get(data, 0), "created")), start);
    cr_expect_str_eq(text_at(FETCH(.path = "/v1/models/acme%2Fmini")->json, "id"), "acme/mini");

    expect_close_json(
        FETCH(.path = "/embed", "{\"inputs\": \"I loved it\", \"model\": \"acme/mini\"}")->json,
        peer_reply("one"));
    const char *const paths[] = {"/predictions/mini", "/predictions/acme/mini",
                                 "/predictions/acme/mini/1"};
    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
        expect_close_json(FETCH(.path = paths[i], "I loved it")->json,
                          json_array_get(peer_reply("one"), 0));
    }
    expect_digits(FETCH(.path = "/v2/models/acme/digits/versions/1/infer", digit_request()), 1);
    expect_error(FETCH(.path = "/v1/models/acme/ranker"), 404, "not_found", "acme/ranker");
    expect_error(FETCH(.path = "/v1/models/acme/mini/x"), 404, "not_found", "no route");
    cr_expect_eq(FETCH(.path = "/v2/repository/models/acme/mini/unload", "")->status, 200);
    cr_expect_eq(FETCH(.path = "/v1/models/mini")->status, 503);
    server_stop();
    expect_contains(RUN("inspect", "a/b/c=" SOURCE_DIR "/examples/digits")->errors, "ORG/NAME");
}
