/* Each setting of a text model or of a request is honoured, harmless, or refused by name. */
#include "tests/import/model_folder.h"
#include "tests/server/harness/program.h"
#include "tests/server/harness/tasks.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define MOODS "/predictions/moods"
#define RANK(more) ("{\"query\": \"it\", \"texts\": [\"a\", \"b\"], " more "}")
#define EMBED(more) ("{\"input\": \"it\", " more "}")
#define FORM_TYPE "Content-Type: multipart/form-data; boundary=edge"
#define PART(name, content) \
    "--edge\r\nContent-Disposition: form-data; name=" name "\r\n\r\n" content "\r\n"

TestSuite(text_settings, .fini = scratch_remove);

static void change_files(struct path folder, json_t *files)
{
    const char *name;
    json_t *changes;
    json_object_foreach(files, name, changes)
    {
        struct path path = path_in(folder, name);
        if (json_is_null(changes)) {
            cr_assert_eq(unlink(path.text), 0);
            continue;
        }
        json_t *content = json_load_file(path.text, 0, NULL);
        json_object_update(content, changes);
        cr_assert_eq(json_dump_file(content ? content : changes, path.text, 0), 0);
        json_decref(content);
    }
}

/* As the model "case<index>" of one repository. */
static struct path add_model(const char *path, size_t index)
{
    struct path folder = scratch_path("models/case%zu", index);
    cr_assert_eq(rename(copy_model(path, "model").text, folder.text), 0);
    return folder;
}

Test(text_settings, each_gives_the_answer_of_the_python_library)
{
    json_t *cases = json_load_file(source_path("tests/data/settings/cases.json").text, 0, NULL);
    cr_assert_gt(json_array_size(cases), 0);
    size_t i;
    json_t *item;
    json_array_foreach(cases, i, item)
    {
        struct path folder =
            add_model(source_path("tests/data/%s", text_at(item, "model")).text, i);
        change_files(folder, json_object_get(item, "files"));
    }
    SERVE(scratch_path("models").text);
    json_array_foreach(cases, i, item)
    {
        const char *route = text_at(item, "route");
        json_t *name = json_sprintf("case%zu", i);
        bool is_named_in_body = route[strlen(route) - 1] != '/';
        json_object_set_new(
            item, "path",
            json_sprintf("%s%s", route, is_named_in_body ? "" : json_string_value(name)));
        json_object_set(json_object_get(item, "json"), "model",
                        is_named_in_body ? name : json_null());
        expect_recorded_reply(fetch(task_request_of(item)), item);
        json_decref(name);
    }
    json_decref(cases);
    server_stop();
}

Test(text_settings, one_that_brine_lacks_is_named)
{
    static const char *const refusals[][3] = {
        {"sentence_bert_config.json", "{'novel': 1}", "\"novel\""},
        {"sentence_bert_config.json", "{'processing_kwargs': {'text': {'stride': 2}}}", "stride"},
        {"sentence_bert_config.json", "{'processing_kwargs': {'text': {'truncation': false}}}",
         "truncation"},
        {"sentence_bert_config.json", "{'model_args': {'load_in_8bit': true}}", "load_in_8bit"},
        {"sentence_bert_config.json", "{'tokenizer_args': {'novel': 1}}", "\"novel\""},
        {"config_sentence_transformers.json", "{'model_type': 'MultiVectorEncoder'}", "model_type"},
        {"config_sentence_transformers.json",
         "{'__version__': {'sentence_transformers': '99.0'}, 'novel': 1}", "\"novel\""},
        {"1_Pooling/config.json", "{'novel': 1}", "\"novel\""},
        {"tokenizer_config.json", "{'auto_map': {'AutoTokenizer': ['own.Own']}}", "auto_map"},
        {"special_tokens_map.json", "{'do_lower_case': true}", "do_lower_case"},
    };
    size_t count = sizeof refusals / sizeof *refusals;
    for (size_t i = 0; i < count; i++) {
        update_json(add_model(TASK_MODEL("embedder"), i), refusals[i][0], refusals[i][1]);
    }
    SERVE(scratch_path("models").text);
    for (size_t i = 0; i < count; i++) {
        char path[64];
        snprintf(path, sizeof path, "/predictions/case%zu", i);
        expect_error(FETCH(.path = path, .body = "it"), 422, "unsupported_operation",
                     refusals[i][2]);
    }
    expect_error(FETCH(.path = "/v1/embeddings", .body = "{\"input\": \"it\"}"), 404, "not_found",
                 "case0 takes tensors but no text");
}

Test(text_settings, windows_are_not_made_from_the_wrong_side)
{
    struct path folder = add_model(source_path("tests/data/answers/models/reader").text, 0);
    update_json(folder, "tokenizer_config.json", "{'truncation_side': 'left'}");
    SERVE(folder.text);
    const char *path = "/predictions/case0?question=it&max_seq_len=8&doc_stride=1";
    cr_expect_eq(FETCH(.path = path, .body = "it it it it")->status, 200);
    expect_error(FETCH(.path = path, .body = "it it it it it"), 422, "unsupported_operation",
                 "truncation_side");
}

Test(text_settings, a_template_for_pairs_is_not_dropped_in_silence)
{
    static const char *const templates[] = {
        "{{ messages[-1].content }}",
        "{{ messages | selectattr('role', 'in', ['query', \"document\"]) }}",
    };
    for (size_t i = 0; i < sizeof templates / sizeof *templates; i++) {
        write_text(path_in(add_model(TASK_MODEL("moods"), i), "chat_template.jinja").text,
                   templates[i]);
    }
    SERVE(scratch_path("models").text);
    cr_expect_eq(FETCH(.path = "/predictions/case0", .body = "it")->status, 200);
    expect_error(FETCH(.path = "/predictions/case1", .body = "it"), 422, "unsupported_operation",
                 "CrossEncoder(folder).save(folder)");
}

Test(text_settings, top_k_may_come_in_any_place)
{
    const struct request requests[] = {
        {.path = MOODS "?top_k=2&_=17", .body = "it"},
        {.path = MOODS, .body = "{\"inputs\": \"it\", \"top_k\": 2}", .headers = {JSON_TYPE}},
        {.path = MOODS,
         .body = "{\"inputs\": \"it\", \"parameters\": {\"top_k\": 2, \"other\": null}}",
         .headers = {JSON_TYPE}},
        {.path = MOODS,
         .body = PART("top_k", "2") PART("data", "it") "--edge--",
         .headers = {FORM_TYPE}},
    };
    SERVE(TASK_MODEL("moods"));
    for (size_t i = 0; i < sizeof requests / sizeof *requests; i++) {
        const struct response *response = fetch(requests[i]);
        cr_expect_eq(response->status, 200, "%s", response->body);
        cr_expect_eq(json_object_size(response->json), 2, "%s", response->body);
    }
    const struct response *listed =
        FETCH(.path = MOODS, .body = "[\"a\", \"b\", \"c\"]", .headers = {JSON_TYPE});
    cr_expect_eq(json_array_size(listed->json), 3);
    cr_expect_eq(FETCH(.path = MOODS, .body = "[CLS] it [SEP]")->status, 200);
}

Test(text_settings, no_key_of_a_request_is_passed_over)
{
    static const struct refusal refusals[] = {
        {MOODS, "[\"a\", \"b\"]", NULL, "JSON list"},
        {MOODS, " [[\"a\", \"b\"]]\n", NULL, "JSON list"},
        {MOODS, "{'inputs': 'a',}", NULL, "JSON object"},
        {MOODS, "inputs=a+b", NULL, "URL-encoded"},
        {MOODS, "it&top_k=1", NULL, "URL-encoded"},
        {MOODS "?topk=2", "it", NULL, "'topk'"},
        {MOODS "?top_k=0", "it", NULL, "from 1 up"},
        {MOODS "?top_k=2x", "it", NULL, "from 1 up"},
        {MOODS "?top_k=1", "{\"text\": \"it\", \"top_k\": 2}", JSON_TYPE, "twice"},
        {MOODS "?prompt_name=query", "it", NULL, "no prompts"},
        {MOODS, PART("data", "it") PART("limit", "2") "--edge--", FORM_TYPE, "'limit'"},
        {"/predictions/embedder?top_k=2", "it", NULL, "'top_k'"},
        {"/v1/embeddings", EMBED("\"input_type\": \"query\""), NULL, "'input_type'"},
        {"/v1/embeddings", EMBED("\"prompt_name\": \"other\""), NULL, "query, document"},
        {"/v1/embeddings?dimensions=2", EMBED("\"user\": \"me\""), NULL, "'dimensions'"},
        {"/rerank", RANK("\"return_documents\": true"), NULL, "'return_documents'"},
        {"/rerank", RANK("\"top_n\": 1, \"top_k\": 2"), NULL, "differ"},
        {"/rerank", RANK("\"top_n\": 1.5"), NULL, "from 1 up"},
        {"/v2/models/moods/infer", "{\"inputs\": [], \"parameters\": {\"top_k\": 2}}", NULL,
         "'top_k'"},
        {"/v2/models/moods/infer", "{\"inputs\": [], \"timeout\": 5}", NULL, "in 'parameters'"},
        {"/v1/models/moods:predict?top_k=2", "{\"instances\": [[2, 3]]}", NULL, "'top_k'"},
    };
    SERVE(TASK_MODEL("moods"), TASK_MODEL("embedder"), TASK_MODEL("ranker"));
    expect_refusals(refusals, sizeof refusals / sizeof *refusals);
    const struct response *welcome = FETCH(.path = "/v1/embeddings?api-version=2024-10-21",
                                           .body = EMBED("\"user\": \"me\", \"other\": null"));
    cr_expect_eq(welcome->status, 200, "%s", welcome->body);
    server_stop();
}
