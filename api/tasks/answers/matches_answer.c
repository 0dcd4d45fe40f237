/* Zero-shot classification of an image, as transformers' pipeline gives it: [{"score", "label"}],
 * the best first. The image tower embeds the image, and the text tower a sentence for each label.
 */
#include "api/tasks/answers/answer_format.h"
#include "api/tasks/answers/candidate_labels.h"
#include "api/wire/request_options.h"
#include "engine/prep/heads/embedding.h"

#include <sys/param.h>

struct matches_settings {
    struct candidates candidates;
    size_t top_count;
    float *scores; /* these two have room for every candidate */
    size_t *ranking;
};

static bool check_model(const struct answer_request *request, struct error *error)
{
    const struct prep *prep = request->prediction->prep;
    const struct model_definition *whole = prep->definition->whole;
    if (!whole || prep->input != TAKES_IMAGE) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "'candidate_labels' %s",
                    whole ? "goes with an image, and the request has a text"
                          : "needs a model that embeds both images and texts, such as a whole CLIP "
                            "or SigLIP, and this one embeds only one kind");
    }
    return prep_check(request->task->label_texts.prep, error);
}

static bool read_options(struct answer_request *request, struct json_field options)
{
    struct matches_settings *settings = request->settings;
    struct candidates *candidates = &settings->candidates;
    struct region *region = &request->prediction->region;
    struct error *error = options.source.error;
    settings->top_count = request_options_as_count(json_get(options, "top_k"), SIZE_MAX);
    if (!json_is_sound(options) || !check_model(request, error) ||
        !candidates_read(candidates, options, "This is a photo of {}.", region)) {
        return false;
    }
    for (size_t i = 0; i < candidates->count; i++) {
        if (!prediction_add_text(&request->task->label_texts, candidates->hypotheses[i], NULL,
                                 error)) {
            error_add_context(error, "candidate label %zu", i);
            return false;
        }
    }
    return (settings->scores = REGION_NEW(region, float, candidates->count, error)) &&
           (settings->ranking = REGION_NEW(region, size_t, candidates->count, error));
}

static void write_matches(const struct answer_request *request, const struct task_input *input,
                          const struct prediction_item *image, struct json_writer *json)
{
    (void)input;
    const struct matches_settings *settings = request->settings;
    const struct prediction *texts = &request->task->label_texts;
    struct match_rule rule = texts->prep->definition->whole->match_rule;
    size_t width = (size_t)image->outputs->outputs[MATCHED_EMBEDDING].shape.dims[0];
    for (size_t i = 0; i < texts->item_count; i++) {
        settings->scores[i] = match_logit(rule, item_floats(&texts->items[i], MATCHED_EMBEDDING),
                                          item_floats(image, MATCHED_EMBEDDING), width);
    }
    scores_apply(rule.judges_texts_apart ? SCORE_SIGMOID : SCORE_SOFTMAX, settings->scores,
                 texts->item_count);
    size_t count = scores_rank(settings->scores, texts->item_count, settings->ranking,
                               MIN(settings->top_count, texts->item_count));
    for (size_t i = 0; i < count; i++) {
        struct span label = settings->candidates.labels[settings->ranking[i]];
        json_put(json, i > 0 ? ",{\"score\":" : "[{\"score\":");
        json_put_float(json, settings->scores[settings->ranking[i]]);
        json_put(json, ",\"label\":");
        json_put_value(json, json_stringn(label.bytes, label.size_bytes));
        json_put(json, "}");
    }
    json_put(json, "]");
}

const struct answer_format matches_answer = {
    .output = GIVES_EMBEDDING,
    .chosen_by = "candidate_labels",
    .option_names = (const char *const[]){"candidate_labels", "hypothesis_template", "top_k", NULL},
    .settings_bytes = sizeof(struct matches_settings),
    .read_options = read_options,
    .write = write_matches,
};
