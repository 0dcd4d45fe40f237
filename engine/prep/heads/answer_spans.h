/* Finds a question's answers in its context, as transformers 4's question-answering pipeline does.
 */
#pragma once

#include "engine/prep/prediction.h"

enum {
    MAX_ANSWER_COUNT = 100
};

struct answer_rules {
    size_t top_count; /* up to MAX_ANSWER_COUNT */
    size_t max_token_count;
    bool aligns_to_words;
    bool allows_no_answer; /* which is an empty one */
};

struct answer_span {
    double score;
    int32_t start; /* in code points */
    int32_t end;
    struct span text;
};

/* `windows` are the items that prediction_add_windows() made of one context, and their outputs are
 * overwritten. Fills `answers` with the best first, and sets `count`, which may be 0. */
bool answer_spans_find(const struct prep *prep, const struct prediction_item *windows,
                       size_t window_count, struct answer_rules rules,
                       struct answer_span answers[MAX_ANSWER_COUNT], size_t *count,
                       struct error *error);
