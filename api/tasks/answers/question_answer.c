/* The part of a context that answers a question, with the options of transformers' pipeline. */
#include "api/tasks/answers/answer_format.h"
#include "api/tasks/text_json.h"
#include "api/wire/request_options.h"
#include "engine/prep/heads/answer_spans.h"

#include <sys/param.h>

enum {
    USUAL_WINDOW_TOKENS = 384,
    USUAL_OVERLAP_TOKENS = 128,
    USUAL_ANSWER_TOKENS = 15,
    /* Of all a request's windows. Without overlap, no request has more. */
    MAX_TOTAL_TOKENS = MAX_TEXT_BYTES,
};

struct question_settings {
    struct windowing windowing;
    struct answer_rules rules;
};

static bool read_options(struct answer_request *request, struct json_field options)
{
    struct question_settings *settings = request->settings;
    size_t most = (size_t)request->prediction->prep->text.max_token_count;
    struct json_field length = json_get(options, "max_seq_len");
    size_t token_count = request_options_as_count(length, MIN(most, USUAL_WINDOW_TOKENS));
    json_expect(length, token_count <= most, "at most the model's %zu", most);
    settings->windowing.token_count = token_count;
    settings->windowing.overlap_count = request_options_as_size(
        json_get(options, "doc_stride"), MIN(token_count / 2, USUAL_OVERLAP_TOKENS));
    settings->rules.top_count = request_options_as_count(json_get(options, "top_k"), 1);
    settings->rules.max_token_count =
        request_options_as_count(json_get(options, "max_answer_len"), USUAL_ANSWER_TOKENS);
    settings->rules.aligns_to_words =
        request_options_as_flag(json_get(options, "align_to_words"), true);
    settings->rules.allows_no_answer =
        request_options_as_flag(json_get(options, "handle_impossible_answer"), false);
    /* The pipeline takes this option too, and never cuts a question either. */
    request_options_as_count(json_get(options, "max_question_len"), 0);
    if (settings->rules.top_count > MAX_ANSWER_COUNT) {
        JSON_FAIL(options, ERROR_TOO_LARGE, "'top_k' is over %d", MAX_ANSWER_COUNT);
    }
    return json_is_sound(options);
}

static bool add_question(struct answer_request *request, const struct task_input *input,
                         struct error *error)
{
    const struct question_settings *settings = request->settings;
    struct prediction *prediction = request->prediction;
    if (!input->pair.bytes) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "the model answers questions: send a 'question' with the 'context'");
    }
    struct windowing windowing = settings->windowing;
    windowing.max_window_count =
        MIN(MAX_ITEM_COUNT - prediction->item_count,
            (MAX_TOTAL_TOKENS - prediction->token_count) / windowing.token_count);
    return answer_count_texts(request, input->content.size_bytes + input->pair.size_bytes, 1,
                              error) &&
           prediction_add_windows(prediction, input->pair, input->content, windowing, error);
}

static void write_answers(const struct answer_request *request, const struct task_input *input,
                          const struct prediction_item *windows, struct json_writer *json)
{
    const struct question_settings *settings = request->settings;
    struct answer_span answers[MAX_ANSWER_COUNT];
    size_t count = 0;
    json->has_failed =
        json->has_failed ||
        !answer_spans_find(request->prediction->prep, windows, input->item_count, settings->rules,
                           answers, &count, json->error) ||
        !(count > 0 || FAIL(json->error, ERROR_UNSUPPORTED_OPERATION,
                            "the model gives no part of the context any probability: set "
                            "'handle_impossible_answer'"));
    bool is_list = settings->rules.top_count > 1;
    json_put(json, is_list ? "[" : "");
    for (size_t i = 0; i < count; i++) {
        json_put(json, i > 0 ? ",{\"score\":" : "{\"score\":");
        json_put_float(json, (float)answers[i].score);
        json_put_format(json, ",\"start\":%d,\"end\":%d,\"answer\":", answers[i].start,
                        answers[i].end);
        json_put_span(json, answers[i].text);
        json_put(json, "}");
    }
    json_put(json, is_list ? "]" : "");
}

const struct answer_format question_answer = {
    .output = GIVES_ANSWERS,
    .text_key = "context",
    .pair_key = "question",
    .option_names = (const char *const[]){"top_k", "doc_stride", "max_answer_len", "max_seq_len",
                                          "max_question_len", "handle_impossible_answer",
                                          "align_to_words", NULL},
    .settings_bytes = sizeof(struct question_settings),
    .read_options = read_options,
    .add_input = add_question,
    .write = write_answers,
};
