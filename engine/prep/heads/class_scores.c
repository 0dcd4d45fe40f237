#include "engine/prep/heads/class_scores.h"

#include "engine/core/text/patterns.h"
#include "engine/prep/stages.h"

#include <math.h>
#include <stdio.h>

static bool only_moves_elements(enum op_kind op)
{
    return op == OP_RESHAPE || op == OP_FLATTEN || op == OP_PERMUTE || op == OP_SLICE ||
           op == OP_SELECT || op == OP_COPY;
}

static bool is_activation(const struct node *node, enum activation_kind kind)
{
    return node && node->op == OP_ACTIVATION && node->args.activation.kind == kind;
}

enum score_function score_function_of(const struct model_definition *definition)
{
    const struct node *last = definition->graph->outputs[definition->kind.output_index]->producer;
    while (last && only_moves_elements(last->op)) {
        last = last->inputs[0]->producer;
    }
    if (last && last->op == OP_SOFTMAX) {
        return last->args.softmax.kind == SOFTMAX_LOG ? SCORE_EXPONENTIAL : SCORE_PROBABILITY;
    }
    if (is_activation(last, ACTIVATION_SIGMOID)) {
        return SCORE_PROBABILITY;
    }
    if (is_activation(last, ACTIVATION_LOG_SIGMOID)) {
        return SCORE_EXPONENTIAL;
    }
    static const enum score_function by_problem[] = {
        [PROBLEM_SINGLE_LABEL] = SCORE_SOFTMAX,
        [PROBLEM_MULTI_LABEL] = SCORE_SIGMOID,
        [PROBLEM_REGRESSION] = SCORE_REGRESSION,
    };
    return by_problem[definition->problem];
}

/* sentence-transformers looks in its own file first, and then in config.json. */
static const char *find_activation(const struct sentence_settings *settings, const json_t *config)
{
    const json_t *stated =
        json_object_get(json_object_get(config, "sentence_transformers"), "activation_fn");
    stated = stated ? stated : json_object_get(config, "sbert_ce_default_activation_function");
    return settings->activation_class ? settings->activation_class : json_string_value(stated);
}

static const char *load_labels(struct prep *prep, struct prep_source source, struct error *error)
{
    static const char *const usual_activations[] = {"torch.*.Sigmoid", "torch.*.Identity", NULL};
    static const char *const descriptions[] = {
        [SCORE_SOFTMAX] = "labels, after a softmax",
        [SCORE_SIGMOID] = "labels, after a sigmoid",
        [SCORE_EXPONENTIAL] = "labels, with its own probabilities",
        [SCORE_PROBABILITY] = "labels, with its own probabilities",
        [SCORE_REGRESSION] = "labels, with its own values",
    };
    prep->score_function = score_function_of(source.definition);
    if (prep->width == 1 && prep->score_function == SCORE_SOFTMAX) {
        prep->score_function = SCORE_SIGMOID;
    }
    if (prep->follows_torchserve) { /* it takes the softmax even of probabilities */
        prep->score_function = SCORE_SOFTMAX;
    }
    const struct sentence_settings *settings =
        sentence_settings_of(source.files, source.definition);
    const char *activation = find_activation(settings, model_files_config(source.files));
    /* The library applies this to whatever the last module gives, even to a sigmoid's result. */
    if (json_array_size(settings->modules) > 1 && settings->is_cross_encoder &&
        !source.definition->is_exported && prep->width == 1 &&
        (!activation || matches_any(activation, (const char *[]){"torch.*.Sigmoid", NULL}))) {
        prep->score_function = SCORE_SIGMOID;
    }
    if (activation && !matches_any(activation, usual_activations)) {
        prep->other_activation = region_format(&source.definition->region, error, "%s", activation);
        if (!prep->other_activation) {
            return NULL;
        }
    }
    return descriptions[prep->score_function];
}

/* A tabular model is as often a regressor, whose values a softmax or a sigmoid would spoil. */
static bool gives_scores(const struct prep *prep)
{
    return prep->input != TAKES_ROWS || prep->definition->label_count > 0 ||
           score_function_of(prep->definition) != SCORE_SOFTMAX;
}

const struct head labels_head = {
    .name = "labels", .reads_vectors = true, .applies = gives_scores, .load = load_labels};

static void apply_softmax(float *scores, size_t count)
{
    float largest = -INFINITY;
    for (size_t i = 0; i < count; i++) {
        largest = fmaxf(largest, scores[i]);
    }
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        scores[i] = expf(scores[i] - largest);
        sum += scores[i];
    }
    for (size_t i = 0; i < count; i++) {
        scores[i] = (float)(scores[i] / sum);
    }
}

void scores_apply(enum score_function function, float *scores, size_t count)
{
    if (function == SCORE_SOFTMAX) {
        apply_softmax(scores, count);
    }
    for (size_t i = 0; function == SCORE_SIGMOID && i < count; i++) {
        scores[i] = 1 / (1 + expf(-scores[i]));
    }
    for (size_t i = 0; function == SCORE_EXPONENTIAL && i < count; i++) {
        scores[i] = expf(scores[i]);
    }
}

static bool outranks(float score, float other)
{
    return score > other || (isnan(score) && !isnan(other));
}

size_t scores_rank(const float *scores, size_t count, size_t *classes, size_t capacity)
{
    size_t ranked_count = 0;
    for (size_t i = 0; i < count; i++) {
        size_t place = ranked_count;
        for (; place > 0 && outranks(scores[i], scores[classes[place - 1]]); place--) {
            if (place < capacity) {
                classes[place] = classes[place - 1];
            }
        }
        if (place < capacity) {
            classes[place] = i;
        }
        ranked_count += ranked_count < capacity;
    }
    return ranked_count;
}

const char *class_name(const struct model_definition *definition, size_t index,
                       char index_text[INDEX_TEXT_BYTES])
{
    if (index < definition->label_count && definition->labels[index][0]) {
        return definition->labels[index];
    }
    snprintf(index_text, INDEX_TEXT_BYTES, "%zu", index);
    return index_text;
}
