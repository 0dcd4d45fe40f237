/* Zero-shot classification of a text, as transformers' pipeline does it: a model for natural
 * language inference says how far the text entails a sentence about each label. */
#include "api/tasks/answers/answer_format.h"
#include "api/tasks/answers/candidate_labels.h"
#include "api/tasks/text_json.h"
#include "api/wire/request_options.h"

#include <strings.h>
#include <sys/param.h>

struct entailment_settings {
    struct candidates candidates;
    size_t top_count;
    bool scores_labels_apart;
    size_t entailment_class;
};

/* The pipeline takes the last class if it finds no such label, which is a guess. */
static bool find_entailment(const struct prep *prep, size_t *index, struct error *error)
{
    const struct model_definition *definition = prep->definition;
    if (prep->score_function == SCORE_PROBABILITY || prep->score_function == SCORE_EXPONENTIAL) {
        return FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                    "'candidate_labels' needs a model that gives logits, not probabilities");
    }
    for (*index = 0; prep->width > 1 && *index < definition->label_count; ++*index) {
        if (strncasecmp(definition->labels[*index], "entail", strlen("entail")) == 0) {
            return true;
        }
    }
    return FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                "'candidate_labels' needs a model for natural language inference, and this one has "
                "no class named entailment. If it is one, name its classes in config.json's "
                "id2label");
}

static bool read_options(struct answer_request *request, struct json_field options)
{
    struct entailment_settings *settings = request->settings;
    struct prediction *prediction = request->prediction;
    if (prediction->prompt.chat_layout) {
        return JSON_FAIL(options, ERROR_UNSUPPORTED_OPERATION,
                         "'candidate_labels' cannot go into the model's chat template");
    }
    settings->top_count = request_options_as_count(json_get(options, "top_k"), MAX_TEXT_COUNT);
    bool is_multi_label = request_options_as_flag(json_get(options, "multi_label"), false);
    if (!json_is_sound(options) ||
        !find_entailment(prediction->prep, &settings->entailment_class, options.source.error) ||
        !candidates_read(&settings->candidates, options, "This example is {}.",
                         &prediction->region)) {
        return false;
    }
    settings->scores_labels_apart = is_multi_label || settings->candidates.count == 1;
    return true;
}

static bool add_pairs(struct answer_request *request, const struct task_input *input,
                      struct error *error)
{
    const struct entailment_settings *settings = request->settings;
    const struct candidates *candidates = &settings->candidates;
    size_t size_bytes = 0;
    for (size_t i = 0; i < candidates->count; i++) {
        size_bytes += input->content.size_bytes + candidates->hypotheses[i].size_bytes;
    }
    if (!answer_count_texts(request, size_bytes, candidates->count, error)) {
        return false;
    }
    for (size_t i = 0; i < candidates->count; i++) {
        if (!prediction_add_premise(request->prediction, input->content, candidates->hypotheses[i],
                                    error)) {
            error_add_context(error, "with label %zu", i);
            return false;
        }
    }
    return true;
}

static void score_labels(const struct entailment_settings *settings, size_t class_count,
                         const struct prediction_item *pairs, float *scores)
{
    size_t contradiction_class = settings->entailment_class == 0 ? class_count - 1 : 0;
    for (size_t i = 0; i < settings->candidates.count; i++) {
        const float *logits = item_floats(&pairs[i], 0);
        scores[i] = logits[settings->entailment_class] -
                    (settings->scores_labels_apart ? logits[contradiction_class] : 0);
    }
    scores_apply(settings->scores_labels_apart ? SCORE_SIGMOID : SCORE_SOFTMAX, scores,
                 settings->candidates.count);
}

static void write_ranking(const struct answer_request *request, const struct task_input *input,
                          const struct prediction_item *pairs, struct json_writer *json)
{
    const struct entailment_settings *settings = request->settings;
    float scores[MAX_TEXT_COUNT];
    size_t order[MAX_TEXT_COUNT];
    score_labels(settings, (size_t)request->prediction->prep->width, pairs, scores);
    size_t count = scores_rank(scores, settings->candidates.count, order,
                               MIN(settings->top_count, MAX_TEXT_COUNT));
    json_put(json, "{\"sequence\":");
    json_put_span(json, input->content);
    for (size_t i = 0; i < count; i++) {
        json_put(json, i > 0 ? "," : ",\"labels\":[");
        json_put_span(json, settings->candidates.labels[order[i]]);
    }
    for (size_t i = 0; i < count; i++) {
        json_put(json, i > 0 ? "," : "],\"scores\":[");
        json_put_float(json, scores[order[i]]);
    }
    json_put(json, "]}");
}

const struct answer_format entailment_answer = {
    .output = GIVES_LABELS,
    .chosen_by = "candidate_labels",
    .only_for = TAKES_TEXT,
    .option_names = (const char *const[]){"candidate_labels", "hypothesis_template", "multi_label",
                                          "top_k", NULL},
    .settings_bytes = sizeof(struct entailment_settings),
    .read_options = read_options,
    .add_input = add_pairs,
    .write = write_ranking,
};
