/* Pairs, questions, zero-shot labels, and what sentence-transformers saves. */
#include "engine/core/allocate.h"
#include "tests/import/model_folder.h"
#include "tests/server/harness/program.h"
#include "tests/server/harness/tasks.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

#define MODELS SOURCE_DIR "/tests/data/answers/models"
#define READER "/predictions/reader"
#define INFERENCE "/predictions/inference"
#define FORM_TYPE "Content-Type: multipart/form-data; boundary=edge"
#define PART(name, content) \
    "--edge\r\nContent-Disposition: form-data; name=" name "\r\n\r\n" content "\r\n"
#define ASK(more) \
    ("{\"question\": \"it?\", \"context\": \"a b c d e f g h i j k l m n o p q r s t\", " more "}")
#define CHOOSE(more) ("{\"inputs\": \"it\", \"candidate_labels\": " more "}")

TestSuite(text_tasks, .fini = scratch_remove);

static void expect_recorded_replies(const char *file_name)
{
    json_t *cases = json_load_file(source_path("tests/data/answers/%s", file_name).text, 0, NULL);
    cr_assert_gt(json_array_size(cases), 0);
    for (size_t i = 0; i < json_array_size(cases); i++) {
        const json_t *recorded = json_array_get(cases, i);
        expect_recorded_reply(fetch(task_request_of(recorded)), recorded);
    }
    json_decref(cases);
}

Test(text_tasks, each_answers_as_the_python_libraries_do)
{
    SERVE(MODELS);
    expect_recorded_replies("cases.json");
    expect_recorded_replies("questions.json");
    expect_json(FETCH(.path = "/v2/models/reader/task")->json,
                "{'name': 'reader', 'input': 'text', 'output': 'answers', 'output_size': null,"
                " 'max_input_tokens': 24, 'reason': null}");
    expect_error(
        FETCH(.path = "/embed_sparse", .body = "{\"model\": \"every_layer\", \"inputs\": \"it\"}"),
        422, "unsupported_operation", "not a sparse embedding model");
    expect_error(
        FETCH(.path = "/v1/embeddings", .body = "{\"model\": \"splade\", \"input\": \"it\"}"), 422,
        "unsupported_operation", "sparse_embedding");
    expect_error(
        FETCH(.path = "/v1/embeddings", .body = "{\"model\": \"encoder\", \"input\": \"it\"}"), 422,
        "unsupported_operation", "has no pooling");
    expect_error(FETCH(.path = "/predictions/judge", .body = "it"), 400, "invalid_argument",
                 "takes a pair");
    server_stop();
}

Test(text_tasks, a_form_gives_what_json_gives)
{
    static const char *const requests[][3] = {
        {READER, "{\"question\": \"it?\", \"context\": \"I loved it\", \"top_k\": 2}",
         PART("question", "it?") PART("context", "I loved it") PART("top_k", "2") "--edge--"},
        {INFERENCE, "[[\"a\", \"c\"], [\"b\", \"c\"]]",
         PART("text", "a") PART("text", "b") PART("text_pair", "c") "--edge--"},
        {INFERENCE, CHOOSE("[\"a, b\", \"c\"], \"multi_label\": true"),
         PART("data", "it") PART("candidate_labels", "[\"a, b\", \"c\"]")
             PART("multi_label", "True") "--edge--"},
    };
    SERVE(MODELS "/reader", MODELS "/inference");
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        const struct response *response =
            FETCH(.path = requests[i][0], requests[i][1], 0, {JSON_TYPE});
        cr_assert_eq(response->status, 200, "%s", response->body);
        json_t *expected = json_incref(response->json);
        expect_close_json(FETCH(.path = requests[i][0], requests[i][2], 0, {FORM_TYPE})->json,
                          expected);
        json_decref(expected);
    }
    const json_t *best =
        FETCH(.path = INFERENCE "?top_k=1", CHOOSE("\"a,b\""), 0, {JSON_TYPE})->json;
    cr_expect_eq(json_array_size(json_object_get(best, "scores")), 1);
    server_stop();
}

Test(text_tasks, bad_input_is_refused_with_its_cause)
{
    static const struct refusal refusals[] = {
        {READER, "I loved it", NULL, "send a 'question'"},
        {READER, "{\"question\": \"it?\"}", JSON_TYPE, "'context'"},
        {READER, "{\"inputs\": {\"question\": \"it?\"}}", JSON_TYPE, "'context' must be a string"},
        {READER, "{\"question\": \"it?\", \"context\": \" \"}", JSON_TYPE, "context has no tokens"},
        {READER, "{\"question\": \"\", \"context\": \"a\"}", JSON_TYPE, "question has no tokens"},
        {READER, "{\"question\": [\"a\"], \"context\": [\"a\", \"b\"]}", JSON_TYPE, "for 2 texts"},
        {READER, "[[\"a\", \"b\"]]", JSON_TYPE, "expected a string"},
        {READER, ASK("\"max_seq_len\": 25"), JSON_TYPE, "the model's 24"},
        {READER, ASK("\"doc_stride\": -1"), JSON_TYPE, "from 0 up"},
        {READER, ASK("\"align_to_words\": \"yes\""), JSON_TYPE, "align_to_words"},
        {READER "?question=a", "[{\"question\": \"a\", \"context\": \"b\"}]", JSON_TYPE, "twice"},
        {INFERENCE, "{\"text\": \"a\", \"text_pair\": 7}", JSON_TYPE, "must be a string"},
        {INFERENCE, "[{\"text\": \"a\", \"pair\": \"b\"}]", JSON_TYPE, "'pair'"},
        {INFERENCE, CHOOSE("[]"), JSON_TYPE, "a list of labels"},
        {INFERENCE, CHOOSE("[\"a\", 7]"), JSON_TYPE, "item 1"},
        {INFERENCE, CHOOSE("\"['a', 'b']\""), JSON_TYPE, "'candidate_labels': bad JSON"},
        {INFERENCE, CHOOSE("\"a\", \"text_pair\": \"b\""), JSON_TYPE, "'text_pair'"},
        {INFERENCE, CHOOSE("\"a\", \"hypothesis_template\": \"it\""), JSON_TYPE, "one {}"},
        {INFERENCE, CHOOSE("\"a\", \"hypothesis_template\": \"{} {}\""), JSON_TYPE, "one {}"},
        {INFERENCE, CHOOSE("\"a\", \"hypothesis_template\": \"{} {a}\""), JSON_TYPE, "one {}"},
    };
    SERVE(MODELS "/reader", MODELS "/inference", TASK_MODEL("moods"));
    expect_refusals(refusals, COUNT_OF(refusals));
    expect_error(FETCH(.path = "/predictions/moods?candidate_labels=a,b", .body = "it"), 422,
                 "unsupported_operation", "no class named entailment");
    server_stop();
}

Test(text_tasks, too_much_work_is_refused)
{
    static const char *const refusals[][3] = {
        {READER, ASK("\"doc_stride\": 19"), "leaves 19 of the 24"},
        {READER, ASK("\"max_seq_len\": 4, \"doc_stride\": 0"), "leaves 0 of the 4"},
        {READER, ASK("\"top_k\": 101"), "over 100"},
        {INFERENCE, CHOOSE("\"a b c d e f g h i j k l m n o p q\""), "no room"},
        {INFERENCE,
         "{\"inputs\": \"a b c d e f g h i j k l m n o p q r s t u v w\", \"truncation\": false}",
         "over 24 tokens"},
    };
    SERVE(MODELS "/reader", MODELS "/inference");
    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        expect_error(FETCH(.path = refusals[i][0], refusals[i][1], 0, {JSON_TYPE}), 413,
                     "too_large", refusals[i][2]);
    }
    size_t size_bytes = 3000 * 1000;
    char *text = memset(malloc(size_bytes), '.', size_bytes);
    expect_error(FETCH(.path = READER "?question=it&doc_stride=19", text, 20000), 413, "too_large",
                 "19981 windows");
    expect_error(FETCH(.path = INFERENCE "?candidate_labels=a,b,c", text, size_bytes), 413,
                 "too_large", "once for each pair");
    server_stop();
    free(text);
}

Test(text_tasks, a_setting_that_brine_lacks_is_named)
{
    static const char *const refusals[][4] = {
        {"reader", "tokenizer_config.json", "{'padding_side': 'left'}", "padding_side"},
        {"splade", "1_SpladePooling/config.json", "{'pooling_strategy': 'mean'}", "max or sum"},
        {"auto_encoder", "config_sentence_transformers.json", "{'max_active_dims': 21}",
         "from 1 to hidden_dim"},
        {"every_pooling", "sentence_bert_config.json",
         "{'transformer_task': 'fill-mask', 'modality_config': null}", "language model's logits"},
        {"every_layer", "1_Dense/config.json", "{'use_residual': false}", "not those of its Dense"},
        {"scorer", "3_Dense/config.json", "{'module_output_name': 'other'}", "a text's scores"},
        {"judge", "1_LogitScore/config.json", "{'false_token_id': 9999}", "ids of the vocabulary"},
        {"judge", "sentence_bert_config.json",
         "{'processing_kwargs': {'chat_template': {'tools': []}}}", "tools"},
        {"judge", "chat_template.jinja", "{% for message in messages %}{% endfor %}",
         "for message"},
        {"judge", "chat_template.jinja", "{{ messages[-1].content }}", "leaves out the query"},
        {"exported", "1_Pooling/config.json", "{'pooling_mode': 'median'}", "median"},
    };
    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        const char *file_name = refusals[i][1];
        struct path folder = scratch_path("models/case%zu", i);
        struct path copy = copy_model(
            path_in(source_path("tests/data/answers/models"), refusals[i][0]).text, "model");
        cr_assert_eq(rename(copy.text, folder.text), 0);
        if (strstr(file_name, ".json")) {
            update_json(folder, file_name, refusals[i][2]);
        } else {
            write_text(path_in(folder, file_name).text, refusals[i][2]);
        }
    }
    SERVE(scratch_path("models").text);
    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        char path[64];
        snprintf(path, sizeof path, "/predictions/case%zu", i);
        expect_error(FETCH(.path = path, .body = "it"), 422, "unsupported_operation",
                     refusals[i][3]);
    }
    server_stop();
}
