/* From a classifier's output to probabilities. */
#pragma once

#include "engine/model/model_definition.h"

enum score_function {
    SCORE_SOFTMAX,
    SCORE_SIGMOID,
    SCORE_EXPONENTIAL, /* the model gives the logarithms of probabilities */
    SCORE_PROBABILITY, /* it gives probabilities */
    SCORE_REGRESSION,  /* it gives values that are not meant to be probabilities */
};

/* Goes by the operator that makes the scores, or else by config.json's problem_type. */
enum score_function score_function_of(const struct model_definition *definition);

/* Changes the scores in place. */
void scores_apply(enum score_function function, float *scores, size_t count);

/* Fills `classes` with the indices of the largest scores, largest first, and returns how many it
 * holds. NaN ranks first, as in torch.topk, and ties keep their order. */
size_t scores_rank(const float *scores, size_t count, size_t *classes, size_t capacity);

enum {
    INDEX_TEXT_BYTES = 24
};

/* The class's label. If it has none, its index, which is written to `index_text`. */
const char *class_name(const struct model_definition *definition, size_t index,
                       char index_text[INDEX_TEXT_BYTES]);
