/* Finds the split whose pieces' scores have the highest sum, by Viterbi's method. */
#include "engine/prep/text/component.h"
#include "engine/prep/text/models/word_model.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    UNREACHED = -1,
    UNKNOWN_PENALTY = 10,
    MAX_EXACT_POWER_OF_TEN = 22,
};

/* The best split of the characters before one position, by its last piece. */
struct path {
    double score;
    int32_t start;
    int32_t id;
};

static void offer(const struct word_model *model, struct path *paths, size_t end, struct path path)
{
    path.score += paths[path.start].score;
    path.score = model->unigram.sums_floats ? (float)path.score : path.score;
    if (paths[end].start == UNREACHED || path.score > paths[end].score) {
        paths[end] = path;
    }
}

static void extend_paths(const struct word_model *model, struct characters word, size_t start,
                         struct path *paths)
{
    const double *scores = model->unigram.scores.items;
    int32_t node = TRIE_ROOT;
    for (size_t i = start; node != NOT_IN_TRIE && i < word.count; i++) {
        node = trie_step(&model->vocabulary, node, word.codes[i]);
        int32_t id = trie_value(&model->vocabulary, node);
        if (id != NOT_IN_TRIE && !isnan(scores[id])) {
            offer(model, paths, i + 1, (struct path){scores[id], (int32_t)start, id});
        } else if (i == start) {
            offer(model, paths, i + 1,
                  (struct path){model->unigram.unknown_score, (int32_t)start, model->unknown_id});
        }
    }
}

/* Unknown neighbours make one piece, unless together they spell a token. */
static struct piece last_piece(const struct word_model *model, struct characters word,
                               const struct path *paths, int32_t end)
{
    struct piece piece = {paths[end].id, paths[end].start, end, SPELT_AS_IN_TEXT};
    if (piece.id == model->unknown_id) {
        while (piece.start > 0 && paths[piece.start].id == model->unknown_id) {
            piece.start = paths[piece.start].start;
        }
        int32_t id = trie_find(&model->vocabulary, characters_slice(word, piece.start, end));
        piece.id = id == NOT_IN_TRIE ? piece.id : id;
    }
    return piece;
}

/* Adds the piece's bytes, last first. In the library, each of them spans the whole piece. */
static bool add_bytes(const struct word_model *model, struct characters word, struct piece piece,
                      struct array *pieces, struct error *error)
{
    for (int32_t i = piece.end - 1; i >= piece.start; i--) {
        char bytes[UTF8_MAX_BYTES];
        for (size_t count = utf8_encode(word.codes[i], bytes); count > 0; count--) {
            if (!ARRAY_ADD(pieces, error, struct piece, model->byte_ids[(uint8_t)bytes[count - 1]],
                           piece.start, piece.end, SPELT_AS_UNKNOWN)) {
                return false;
            }
        }
    }
    return true;
}

static bool add_piece(const struct word_model *model, struct characters word, struct piece piece,
                      struct array *pieces, struct error *error)
{
    if (piece.id == NOT_IN_TRIE) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "the tokenizer has no token for character %d, and no unknown token",
                    word.origins[piece.start]);
    }
    struct characters text = characters_slice(word, piece.start, piece.end);
    if (piece.id == model->unknown_id && word_model_has_bytes(model, text) &&
        trie_find(&model->vocabulary, text) == NOT_IN_TRIE) {
        return add_bytes(model, word, piece, pieces, error);
    }
    return ARRAY_ADD(pieces, error, struct piece, piece.id, piece.start, piece.end, piece.spelling);
}

static void reverse(struct piece *pieces, size_t count)
{
    for (size_t i = 0; i < count / 2; i++) {
        struct piece piece = pieces[i];
        pieces[i] = pieces[count - 1 - i];
        pieces[count - 1 - i] = piece;
    }
}

static bool split(const struct word_model *model, struct characters word,
                  struct word_scratch *scratch, struct error *error)
{
    if (!array_reserve(&scratch->nodes, word.count + 1, sizeof(struct path), error)) {
        return false;
    }
    struct path *paths = scratch->nodes.items;
    for (size_t i = 0; i <= word.count; i++) {
        paths[i] = (struct path){.start = UNREACHED};
    }
    for (size_t i = 0; i < word.count; i++) {
        extend_paths(model, word, i, paths);
    }
    for (int32_t end = (int32_t)word.count; end > 0;) {
        struct piece piece = last_piece(model, word, paths, end);
        if (!add_piece(model, word, piece, &scratch->pieces, error)) {
            return false;
        }
        end = piece.start;
    }
    reverse(scratch->pieces.items, scratch->pieces.count);
    return true;
}

/* The library's JSON parser rounds a number's digits to a double, and only then divides by the
 * power of ten. The last bit that this changes decides between splits such as "-" "--" and "--"
 * "-". */
static double round_as_library(double score)
{
    char text[32];
    snprintf(text, sizeof text, "%.15e", fabs(score));
    if (strtod(text, NULL) != fabs(score)) {
        snprintf(text, sizeof text, "%.16e", fabs(score));
    }
    uint64_t digits = (uint64_t)(text[0] - '0');
    long decimal_count = 0;
    const char *at = text + 2;
    for (; *at != 'e'; at++, decimal_count++) {
        digits = 10 * digits + (uint64_t)(*at - '0');
    }
    decimal_count -= strtol(at + 1, NULL, 10);
    bool was_written_shorter = digits % 10 == 0;
    if (was_written_shorter || decimal_count < 0 || decimal_count > MAX_EXACT_POWER_OF_TEN) {
        return score;
    }
    return copysign((double)digits / pow(10, (double)decimal_count), score);
}

bool unigram_read(struct word_model *model, struct json_field component, struct error *error)
{
    const char *source = json_as_string(json_get(component, SCORE_SOURCE_KEY), NULL);
    model->split = split;
    model->can_split_open_words = true;
    model->unigram.sums_floats = source && strcmp(source, SCORES_IN_SENTENCEPIECE) == 0;
    model->unknown_id =
        (int32_t)json_as_integer_in(json_get(component, "unk_id"), 0, INT32_MAX, NOT_IN_TRIE);
    if (!json_is_sound(component) ||
        !array_reserve(&model->unigram.scores, model->token_count, sizeof(double), error)) {
        return false;
    }
    if (model->unknown_id >= (int32_t)model->token_count) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "unk_id is %d, but there are %zu tokens",
                    model->unknown_id, model->token_count);
    }
    const json_t *vocabulary = json_get(component, "vocab").value;
    double *scores = model->unigram.scores.items;
    double lowest = INFINITY;
    for (size_t i = 0; i < model->token_count; i++) {
        const json_t *item = json_array_get(vocabulary, i);
        const json_t *score = json_array_get(item, 1);
        if (json_array_size(item) != 2 || !json_is_string(json_array_get(item, 0)) ||
            !(json_is_number(score) || (model->unigram.sums_floats && json_is_null(score)))) {
            return FAIL(error, ERROR_INVALID_ARGUMENT,
                        "item %zu of vocab is not a token and its score", i);
        }
        scores[i] = json_is_null(score) ? NAN : json_number_value(score);
        scores[i] = source ? scores[i] : round_as_library(scores[i]);
        lowest = fmin(lowest, scores[i]);
    }
    model->unigram.unknown_score = lowest - UNKNOWN_PENALTY;
    return true;
}
