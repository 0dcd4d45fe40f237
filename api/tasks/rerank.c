/* text-embeddings-inference's /rerank, and Cohere's /v1/rerank and /v2/rerank. */
#include "api/tasks/task_texts.h"
#include "api/wire/request_options.h"
#include "engine/core/text/patterns.h"
#include "engine/core/text/utf8.h"

#include <sys/param.h>

struct rerank_settings {
    size_t top_count;
    bool wants_raw_scores;
    bool wants_text;
};

/* Reads what both formats share. `text_key` asks for the texts back. */
static bool read_options(struct task_request *request, struct json_field root, const char *text_key)
{
    struct rerank_settings *settings = request->settings;
    const char *activation = request->prediction.prep->other_activation;
    /* The first is Cohere's name for it, and the second sentence-transformers'. */
    size_t top_n = request_options_as_count(json_get(root, "top_n"), 0);
    size_t top_k = request_options_as_count(json_get(root, "top_k"), top_n);
    if (top_n > 0 && top_n != top_k) {
        JSON_FAIL(root, ERROR_INVALID_ARGUMENT, "'top_n' and 'top_k' differ: give one of them");
    }
    settings->top_count = top_k > 0 ? top_k : MAX_TEXT_COUNT;
    settings->wants_raw_scores = json_as_flag(json_get(root, "raw_scores"), false);
    settings->wants_text = json_as_flag(json_get(root, text_key), false);
    if (activation && !settings->wants_raw_scores) {
        JSON_FAIL(root, ERROR_UNSUPPORTED_OPERATION,
                  "the model's activation_fn is %.100s, which Brine lacks: set 'raw_scores' at "
                  "/rerank, and apply it yourself",
                  activation);
    }
    return task_read_text_options(request, root);
}

/* One of Cohere's documents may be an object. */
static const json_t *text_of(const json_t *document)
{
    return json_is_object(document) ? json_object_get(document, "text") : document;
}

/* The query is tokenized with each text, so it counts each time. */
static bool check_total_size(const json_t *query, const json_t *texts, struct error *error)
{
    size_t size_bytes = 0;
    for (size_t i = 0; i < json_array_size(texts); i++) {
        size_bytes +=
            json_string_length(query) + json_string_length(text_of(json_array_get(texts, i)));
    }
    if (text_check_size(size_bytes, error)) {
        return true;
    }
    error_append(error, ", counting the query once for each text");
    return false;
}

/* Fills `order` with the best items' indices, and returns how many it holds. */
static size_t rank(const struct task_request *request, float scores[MAX_TEXT_COUNT],
                   size_t order[MAX_TEXT_COUNT])
{
    const struct rerank_settings *settings = request->settings;
    const struct prediction *prediction = &request->prediction;
    for (size_t i = 0; i < prediction->item_count; i++) {
        scores[i] = *item_floats(&prediction->items[i], 0);
    }
    size_t count = scores_rank(scores, prediction->item_count, order,
                               MIN(settings->top_count, MAX_TEXT_COUNT));

    /* transformers takes any model with one output for a regression once it has trained it. */
    enum score_function function = prediction->prep->score_function;
    if (!settings->wants_raw_scores) {
        scores_apply(function == SCORE_REGRESSION ? SCORE_SIGMOID : function, scores,
                     prediction->item_count);
    }
    return count;
}

static bool read_tei(struct task_request *request, const struct prep *prep, struct error *error)
{
    (void)prep;
    struct json_field root = JSON_REQUEST(request->root, error);
    const json_t *query = json_required(json_get(root, "query"), JSON_STRING).value;
    const json_t *texts = json_required(json_get(root, "texts"), JSON_ARRAY).value;
    return json_is_sound(root) &&
           request_options_check(root.value,
                                 STRINGS("query", "texts", "model", "raw_scores", "return_text",
                                         "truncate", "truncation_direction", "top_n", "top_k",
                                         "prompt_name"),
                                 "the body", error) &&
           read_options(request, root, "return_text") &&
           text_json_check_count(texts, "texts", error) && check_total_size(query, texts, error) &&
           text_json_add_all(&request->prediction, query, texts, "text", request->may_truncate,
                             error);
}

static void write_tei(const struct task_request *request, struct json_writer *json)
{
    const struct rerank_settings *settings = request->settings;
    const json_t *texts = json_object_get(request->root, "texts");
    float scores[MAX_TEXT_COUNT];
    size_t order[MAX_TEXT_COUNT];
    size_t count = rank(request, scores, order);
    for (size_t i = 0; i < count; i++) {
        json_put_format(json, "%s{\"index\":%zu,\"score\":", i > 0 ? "," : "[", order[i]);
        json_put_float(json, scores[order[i]]);
        if (settings->wants_text) {
            json_put(json, ",\"text\":");
            json_put_span(json, json_span(json_array_get(texts, order[i])));
        }
        json_put(json, "}");
    }
    json_put(json, "]");
}

const struct task_format rerank_format = {
    .fits = prep_can_rerank,
    .model_kind = "cross-encoder with one score",
    .settings_bytes = sizeof(struct rerank_settings),
    .read = read_tei,
    .write = write_tei,
};

/* Ends the text with the last of its first `token_count` tokens. */
static bool keep_first_tokens(const struct text_inputs *inputs, size_t token_count,
                              struct span *text, struct error *error)
{
    if (token_count >= (size_t)inputs->max_token_count) {
        return true;
    }
    struct encoding encoding = {0};
    bool ok =
        tokenizer_encode(inputs->tokenizer, *text, NULL, inputs->max_token_count, &encoding, error);
    if (ok && encoding.texts[0].count > token_count) {
        struct span rest = *text;
        for (int32_t i = encoding.tokens[encoding.texts[0].start + token_count - 1].end; i > 0;
             i--) {
            utf8_take(&rest);
        }
        text->size_bytes -= rest.size_bytes;
    }
    encoding_release(&encoding);
    return ok;
}

static bool add_document(struct task_request *request, const json_t *query, const json_t *document,
                         size_t token_count, struct error *error)
{
    struct prediction *prediction = &request->prediction;
    if (!json_is_string(text_of(document))) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "expected a string, or an object with a 'text'");
    }
    struct span text = json_span(text_of(document));
    return keep_first_tokens(&prediction->prep->text, token_count, &text, error) &&
           prediction_add_text(prediction, json_span(query), &text, error) &&
           (request->may_truncate || text_json_check_whole(prediction, "with the query ", error));
}

static bool check_cohere_options(struct json_field root)
{
    const json_t *fields = json_get(root, "rank_fields").value;
    if (fields &&
        !(json_array_size(fields) == 1 && json_is_text(json_array_get(fields, 0), "text"))) {
        JSON_FAIL(root, ERROR_UNSUPPORTED_OPERATION,
                  "'rank_fields' can only be [\"text\"]: join a document's fields into one text");
    }
    if (request_options_as_count(json_get(root, "max_chunks_per_doc"), 1) > 1) {
        JSON_FAIL(root, ERROR_UNSUPPORTED_OPERATION,
                  "'max_chunks_per_doc' can only be 1, as a long document loses its end: split it "
                  "into several");
    }
    /* "priority" only places a request in Cohere's own queue. */
    return json_is_sound(root) &&
           request_options_check(root.value,
                                 STRINGS("query", "documents", "model", "top_n", "return_documents",
                                         "max_tokens_per_doc", "max_chunks_per_doc", "rank_fields",
                                         "priority", "prompt_name"),
                                 "the body", root.source.error);
}

static bool read_cohere(struct task_request *request, const struct prep *prep, struct error *error)
{
    (void)prep;
    struct json_field root = JSON_REQUEST(request->root, error);
    const json_t *query = json_required(json_get(root, "query"), JSON_STRING).value;
    const json_t *documents = json_required(json_get(root, "documents"), JSON_ARRAY).value;
    size_t token_count = request_options_as_count(json_get(root, "max_tokens_per_doc"), SIZE_MAX);
    bool ok = check_cohere_options(root) && read_options(request, root, "return_documents") &&
              text_json_check_count(documents, "documents", error) &&
              check_total_size(query, documents, error);
    for (size_t i = 0; ok && i < json_array_size(documents); i++) {
        if (!(ok =
                  add_document(request, query, json_array_get(documents, i), token_count, error))) {
            error_add_context(error, "document %zu", i);
        }
    }
    return ok;
}

static void write_cohere(const struct task_request *request, struct json_writer *json)
{
    const struct rerank_settings *settings = request->settings;
    const json_t *documents = json_object_get(request->root, "documents");
    float scores[MAX_TEXT_COUNT];
    size_t order[MAX_TEXT_COUNT];
    size_t count = rank(request, scores, order);
    json_put(json, "{\"id\":");
    json_put_string(json, request->id);
    json_put(json, ",\"results\":");
    for (size_t i = 0; i < count; i++) {
        json_put_format(json, "%s{\"index\":%zu,\"relevance_score\":", i > 0 ? "," : "[", order[i]);
        json_put_float(json, scores[order[i]]);
        json_t *document = json_array_get(documents, order[i]);
        if (settings->wants_text) {
            json_put(json, ",\"document\":");
            json_put_value(json, json_is_object(document) ? json_incref(document)
                                                          : json_pack("{s:O}", "text", document));
        }
        json_put(json, "}");
    }
    json_put_format(json, "],\"meta\":{\"tokens\":{\"input_tokens\":%zu}}}",
                    request->prediction.token_count);
}

const struct task_format cohere_rerank_format = {
    .fits = prep_can_rerank,
    .model_kind = "cross-encoder with one score",
    .settings_bytes = sizeof(struct rerank_settings),
    .read = read_cohere,
    .write = write_cohere,
};
