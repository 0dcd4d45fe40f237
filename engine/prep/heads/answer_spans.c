#include "engine/prep/heads/answer_spans.h"

#include "engine/core/text/utf8.h"
#include "engine/prep/stages.h"
#include "engine/prep/text/unicode/character_classes.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    START_LOGITS,
    END_LOGITS,
};

enum {
    /* Several spans of tokens may be one span of words, so the pipeline takes this many more. */
    SPARE_SPAN_COUNT = 10,
    /* Longer answers are the same only if they are in one place, which bounds the comparing. */
    MAX_COMPARED_CODE_POINTS = 1024,
};

static const char *load_answers(struct prep *prep, struct prep_source source, struct error *error)
{
    (void)source;
    if (tokenizer_traits(prep->text.tokenizer)->pads_left) {
        RAISE(error, ERROR_UNSUPPORTED_OPERATION,
              "its tokenizer's padding_side is left, so it was trained with the context before the "
              "question, which Brine does not follow");
        return NULL;
    }
    return "answers to questions";
}

const struct head answers_head = {
    .name = "answers",
    .output_names = (const char *const[]){"start_logits", "end_logits", NULL},
    .is_per_token = true,
    .load = load_answers,
};

/* Only the context and the cls token, which stands for no answer, share the probability. */
static float *to_probabilities(const struct prep *prep, const struct prediction_item *window,
                               size_t output)
{
    const struct encoding *encoding = &window->encoding;
    struct token_range context = encoding->texts[1];
    int32_t cls_id = tokenizer_traits(prep->text.tokenizer)->role_ids[ROLE_CLS];
    float *scores = item_floats(window, output);
    for (size_t i = 0; i < encoding->token_count; i++) {
        bool is_context = i >= context.start && i < context.start + context.count;
        scores[i] = is_context || encoding->tokens[i].id == cls_id ? scores[i] : -INFINITY;
    }
    scores_apply(SCORE_SOFTMAX, scores, encoding->token_count);
    return scores;
}

struct candidate {
    struct answer_span span; /* at first its start and end are its first and last token */
    size_t order;
};

/* Fills `best` in order, and returns how many it holds. */
static size_t find_best_spans(struct token_range context, const float *starts, const float *ends,
                              size_t max_token_count, struct candidate *best, size_t capacity)
{
    size_t count = 0;
    size_t context_end = context.start + context.count;
    for (size_t first = MAX(context.start, 1); first < context_end; first++) {
        for (size_t last = first; last < context_end && last - first < max_token_count; last++) {
            float score = starts[first] * ends[last];
            if (!(score > (count == capacity ? best[count - 1].span.score : 0))) {
                continue;
            }
            count += count < capacity;
            size_t place = count - 1;
            for (; place > 0 && score > best[place - 1].span.score; place--) {
                best[place] = best[place - 1];
            }
            best[place].span = (struct answer_span){score, (int32_t)first, .end = (int32_t)last};
        }
    }
    return count;
}

static void place_in_text(struct answer_span *span, const struct prediction_item *window,
                          bool aligns_to_words, const uint32_t *offsets_bytes)
{
    const struct token *context = window->encoding.tokens + window->encoding.texts[1].start;
    const struct token *context_last = context + window->encoding.texts[1].count - 1;
    const struct token *first = window->encoding.tokens + span->start;
    const struct token *last = window->encoding.tokens + span->end;
    while (aligns_to_words && first > context && first[-1].word == first->word) {
        first--;
    }
    while (aligns_to_words && last < context_last && last[1].word == last->word) {
        last++;
    }
    span->start = first->start;
    span->end = last->end;
    span->text = span_between(window->text.bytes + offsets_bytes[span->start],
                              window->text.bytes + offsets_bytes[MAX(span->start, span->end)]);
}

/* Each code point's offset in the text, and then the text's size. */
static struct buffer *index_code_points(struct span text, struct error *error)
{
    struct buffer *index = BUFFER_CREATE(host_memory(), (utf8_count(text) + 1) * sizeof(uint32_t),
                                         "the places in a context", error);
    uint32_t *next = index ? index->data : NULL;
    for (size_t i = 0; index && i <= text.size_bytes; i++) {
        if (i == text.size_bytes || !utf8_is_continuation(text.bytes[i])) {
            *next++ = (uint32_t)i;
        }
    }
    return index;
}

/* 0 for answers that differ at most in their place and letter case. */
static int compare_texts(const struct answer_span *left, const struct answer_span *right)
{
    int32_t length = left->end - left->start;
    if (length != right->end - right->start) {
        return length - (right->end - right->start);
    }
    if (length > MAX_COMPARED_CODE_POINTS || left->start == right->start) {
        return left->start - right->start;
    }
    struct span one = left->text;
    struct span other = right->text;
    int difference = 0;
    while (difference == 0 && one.size_bytes > 0) {
        difference =
            character_lower_case(utf8_take(&one)) - character_lower_case(utf8_take(&other));
    }
    return difference;
}

static int compare_orders(const struct candidate *left, const struct candidate *right)
{
    return (left->order > right->order) - (left->order < right->order);
}

static int sort_by_text(const void *left_place, const void *right_place)
{
    const struct candidate *left = left_place;
    const struct candidate *right = right_place;
    int difference = compare_texts(&left->span, &right->span);
    return difference ? difference : compare_orders(left, right);
}

static int sort_by_score(const void *left_place, const void *right_place)
{
    const struct candidate *left = left_place;
    const struct candidate *right = right_place;
    int difference =
        (left->span.score < right->span.score) - (left->span.score > right->span.score);
    return difference ? difference : compare_orders(left, right);
}

/* The first of equal answers takes the sum of their scores. Returns how many are left. */
static size_t merge_equals(struct candidate *candidates, size_t count)
{
    qsort(candidates, count, sizeof *candidates, sort_by_text);
    size_t kept_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (kept_count > 0 &&
            !compare_texts(&candidates[kept_count - 1].span, &candidates[i].span)) {
            candidates[kept_count - 1].span.score += candidates[i].span.score;
        } else {
            candidates[kept_count++] = candidates[i];
        }
    }
    return kept_count;
}

static size_t spans_per_window(struct answer_rules rules)
{
    return rules.aligns_to_words ? 2 * rules.top_count + SPARE_SPAN_COUNT : rules.top_count;
}

static size_t rank_candidates(const struct prep *prep, const struct prediction_item *windows,
                              size_t window_count, struct answer_rules rules,
                              const uint32_t *offsets_bytes, struct candidate *candidates)
{
    size_t count = 0;
    float no_answer_score = 1;
    for (const struct prediction_item *window = windows; window < windows + window_count;
         window++) {
        const float *starts = to_probabilities(prep, window, START_LOGITS);
        const float *ends = to_probabilities(prep, window, END_LOGITS);
        no_answer_score = fminf(no_answer_score, starts[0] * ends[0]);
        size_t end =
            count + find_best_spans(window->encoding.texts[1], starts, ends, rules.max_token_count,
                                    candidates + count, spans_per_window(rules));
        for (; count < end; count++) {
            candidates[count].order = count;
            place_in_text(&candidates[count].span, window, rules.aligns_to_words, offsets_bytes);
        }
    }
    count = merge_equals(candidates, count);
    if (rules.allows_no_answer) {
        candidates[count++] =
            (struct candidate){{.score = no_answer_score, .text = SPAN("")}, SIZE_MAX};
    }
    qsort(candidates, count, sizeof *candidates, sort_by_score);
    return count;
}

bool answer_spans_find(const struct prep *prep, const struct prediction_item *windows,
                       size_t window_count, struct answer_rules rules,
                       struct answer_span answers[MAX_ANSWER_COUNT], size_t *count,
                       struct error *error)
{
    size_t size_bytes = (window_count * spans_per_window(rules) + 1) * sizeof(struct candidate);
    struct buffer *index = index_code_points(windows->text, error);
    struct buffer *list =
        index ? BUFFER_CREATE(host_memory(), size_bytes, "possible answers", error) : NULL;
    if (list) {
        struct candidate *candidates = list->data;
        *count = rank_candidates(prep, windows, window_count, rules, index->data, candidates);
        *count = MIN(*count, rules.top_count);
        for (size_t i = 0; i < *count; i++) {
            answers[i] = candidates[i].span;
        }
    }
    buffer_release(index);
    buffer_release(list);
    return list != NULL;
}
