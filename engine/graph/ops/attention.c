#include "engine/graph/ops/attention.h"

#include "engine/core/allocate.h"
#include "engine/graph/axes.h"
#include "engine/graph/ops/reference.h"
#include "engine/graph/ops/shape_rules.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static int64_t head_count_of(const struct attention_args *args, int input)
{
    return input != ATTENTION_QUERY && args->key_head_count ? args->key_head_count
                                                            : args->head_count;
}

static struct tensor split_heads(const struct tensor *x, int64_t head_count)
{
    int last = x->shape.rank - 1;
    if (last == 3) {
        return *x;
    }
    int64_t width = x->shape.dims[last] / head_count;
    struct tensor heads = *x;
    heads.shape =
        SHAPE(last == 2 ? x->shape.dims[0] : 1, head_count, x->shape.dims[last - 1], width);
    heads.strides[0] = last == 2 ? x->strides[0] : 0;
    heads.strides[1] = width * x->strides[last];
    heads.strides[2] = x->strides[last - 1];
    heads.strides[3] = x->strides[last];
    return heads;
}

static struct tensor input_heads(const struct op_call *call, int input)
{
    return split_heads(call->inputs[input], head_count_of(&call->args->attention, input));
}

static struct shape scores_shape(const struct op_call *call)
{
    struct shape shape = input_heads(call, ATTENTION_QUERY).shape;
    shape.dims[3] = input_heads(call, ATTENTION_KEY).shape.dims[2];
    return shape;
}

struct attention_heads attention_heads_of(const struct op_call *call)
{
    const struct attention_args *args = &call->args->attention;
    struct attention_heads heads = {
        input_heads(call, ATTENTION_QUERY), input_heads(call, ATTENTION_KEY),
        input_heads(call, ATTENTION_VALUE), split_heads(call->output, args->head_count),
        .scale = args->scale};
    if (heads.scale == 0) {
        heads.scale = (float)(1 / sqrt(fmax(1, (double)heads.query.shape.dims[3])));
    }
    struct shape scores = scores_shape(call);
    for (int m = 0; m < ATTENTION_MAX_MASKS && args->masks[m].kind != MASK_NONE; m++) {
        heads.masks[m] = broadcast_view(call->inputs[ATTENTION_MASKS + m], &scores);
    }
    return heads;
}

static bool check_heads(const struct op_call *call, struct error *error)
{
    int rank = call->inputs[ATTENTION_OFFSETS] ? 2 : call->args->attention.head_count ? 3 : 4;
    for (int input = ATTENTION_QUERY; input <= ATTENTION_VALUE; input++) {
        const struct shape *shape = &call->inputs[input]->shape;
        int64_t count = head_count_of(&call->args->attention, input);
        if (shape->rank != rank || (rank < 4 && (count < 1 || shape->dims[rank - 1] % count))) {
            return FAIL(error, ERROR_INVALID_DIMENSION, "cannot divide %s among %" PRId64 " heads",
                        shape_text(shape).text, count);
        }
    }
    struct shape query = input_heads(call, ATTENTION_QUERY).shape;
    struct tensor key = input_heads(call, ATTENTION_KEY);
    struct tensor value = input_heads(call, ATTENTION_VALUE);
    int64_t key_heads = key.shape.dims[1];
    int64_t key_count = rank == 2 ? query.dims[2] : key.shape.dims[2];
    if (key_heads == 0 ? query.dims[1] != 0 : query.dims[1] % key_heads != 0) {
        return FAIL(error, ERROR_INVALID_DIMENSION,
                    "%" PRId64 " heads cannot share the keys of %" PRId64, query.dims[1],
                    key_heads);
    }
    return require_shape("keys", &key, SHAPE(query.dims[0], key_heads, key_count, query.dims[3]),
                         error) &&
           require_shape("values", &value,
                         SHAPE(query.dims[0], key_heads, key_count, value.shape.dims[3]), error);
}

static bool is_integer_vector(const struct tensor *x, int64_t length)
{
    return x && x->dtype == DTYPE_INT64 && x->shape.rank == 1 && x->shape.dims[0] == length;
}

static bool check_packing(const struct op_call *call, struct error *error)
{
    const struct tensor *offsets = call->inputs[ATTENTION_OFFSETS];
    const struct tensor *positions = call->inputs[ATTENTION_POSITIONS];
    const struct tensor *bias = call->inputs[ATTENTION_DISTANCE_BIAS];
    if (offsets &&
        !(is_integer_vector(offsets, offsets->shape.dims[0]) &&
          is_integer_vector(call->inputs[ATTENTION_KEY_COUNTS], offsets->shape.dims[0] - 1))) {
        return FAIL(error, ERROR_INVALID_DIMENSION,
                    "offsets and key counts must be INT64 vectors, with one more offset");
    }
    if ((positions || bias) &&
        !(offsets && is_integer_vector(positions, call->inputs[ATTENTION_QUERY]->shape.dims[0]))) {
        return FAIL(error, ERROR_INVALID_DIMENSION,
                    "a bias by distance needs packed sequences and an INT64 position for each row");
    }
    const struct tensor *buckets = call->inputs[ATTENTION_BUCKETS];
    if (buckets && !(bias && is_integer_vector(buckets, buckets->shape.dims[0] | 1))) {
        return FAIL(error, ERROR_INVALID_DIMENSION,
                    "buckets need a bias, and must be an INT64 vector of an odd length");
    }
    int64_t head_count = call->args->attention.head_count;
    return !bias || ((bias->dtype == DTYPE_FP32 ||
                      FAIL(error, ERROR_INVALID_DIMENSION, "a bias must be FP32")) &&
                     require_shape("a bias", bias,
                                   buckets ? SHAPE(2 * head_count, positions->shape.dims[0],
                                                   bias->shape.dims[2])
                                           : SHAPE(head_count, bias->shape.dims[1] | 1),
                                   error));
}

static bool check_masks(const struct op_call *call, struct error *error)
{
    struct shape scores = scores_shape(call);
    bool may_follow = !call->inputs[ATTENTION_OFFSETS];
    for (int m = 0; m < ATTENTION_MAX_MASKS; m++) {
        const struct tensor *mask = call->inputs[ATTENTION_MASKS + m];
        enum mask_kind kind = call->args->attention.masks[m].kind;
        struct shape joined;
        if (!mask != (kind == MASK_NONE) ||
            (mask && (!may_follow || mask->dtype != (kind == MASK_ADDS ? DTYPE_FP32 : DTYPE_BOOL) ||
                      !broadcast_shapes(&mask->shape, &scores, &joined, error) ||
                      !shape_equal(&joined, &scores)))) {
            return FAIL(error, ERROR_INVALID_DIMENSION, "mask %d does not fit scores of shape %s",
                        m, shape_text(&scores).text);
        }
        may_follow &= mask != NULL;
    }
    return true;
}

static bool infer_attention(const struct op_call *call, struct error *error)
{
    if (!require_fp32(call, 3, error) || !check_heads(call, error) || !check_packing(call, error) ||
        !check_masks(call, error)) {
        return false;
    }
    struct shape shape = call->inputs[ATTENTION_QUERY]->shape;
    shape.dims[shape.rank - 1] = input_heads(call, ATTENTION_VALUE).shape.dims[3] *
                                 (shape.rank < 4 ? call->args->attention.head_count : 1);
    return set_output(call, DTYPE_FP32, shape, error);
}

/* How far the key in one row is after the query in another. */
static int64_t distance_between(const struct op_call *call, int64_t query, int64_t key)
{
    const struct tensor *positions = call->inputs[ATTENTION_POSITIONS];
    return positions ? integer_at(positions, &key) - integer_at(positions, &query) : key - query;
}

/* `place` is [sequence, head, query]. */
static bool sees_key(const struct op_call *call, const int64_t *place, int64_t key)
{
    const struct attention_args *args = &call->args->attention;
    const struct tensor *offsets = call->inputs[ATTENTION_OFFSETS];
    bool is_own = !offsets;
    for (int64_t s = 0; offsets && s + 1 < offsets->shape.dims[0]; s++) {
        int64_t first = integer_at(offsets, &s);
        is_own |= place[2] >= first && place[2] < integer_at(offsets, INDEX(s + 1)) &&
                  key >= first && key < first + integer_at(call->inputs[ATTENTION_KEY_COUNTS], &s);
    }
    int64_t distance = distance_between(call, place[2], key);
    return is_own && !(args->is_causal && distance > 0) &&
           !(args->window && llabs(distance) >= args->window);
}

static double bias_by_distance(const struct op_call *call, int64_t head, int64_t query, int64_t key)
{
    const struct tensor *bias = call->inputs[ATTENTION_DISTANCE_BIAS];
    const struct tensor *buckets = call->inputs[ATTENTION_BUCKETS];
    int64_t reach = (buckets ? buckets->shape.dims[0] : bias->shape.dims[1]) / 2;
    int64_t distance = distance_between(call, query, key);
    int64_t place = reach + (llabs(distance) <= reach ? distance : distance < 0 ? -reach : reach);
    if (!buckets) {
        return element_at(bias, INDEX(head, place));
    }
    int64_t bucket = integer_at(buckets, &place);
    return element_at(bias, INDEX(head, query, bucket)) +
           element_at(bias, INDEX(call->args->attention.head_count + head, key, bucket));
}

static double score_key(const struct op_call *call, const struct attention_heads *heads,
                        const int64_t *place, int64_t key_head, int64_t key)
{
    double score = 0;
    for (int64_t i = 0; i < heads->query.shape.dims[3]; i++) {
        score += element_at(&heads->query, INDEX(place[0], place[1], place[2], i)) *
                 element_at(&heads->key, INDEX(place[0], key_head, key, i));
    }
    score *= heads->scale;
    if (call->inputs[ATTENTION_DISTANCE_BIAS]) {
        score += bias_by_distance(call, place[1], place[2], key);
    }
    const int64_t *index = INDEX(place[0], place[1], place[2], key);
    for (int m = 0; m < ATTENTION_MAX_MASKS && call->inputs[ATTENTION_MASKS + m]; m++) {
        struct mask_rule rule = call->args->attention.masks[m];
        if (rule.kind == MASK_ADDS) {
            /* The sum is rounded to fp32, because in PyTorch a huge bias absorbs the score. */
            score = (float)(score + element_at(&heads->masks[m], index) * rule.number);
        } else if (*(const bool *)tensor_element(&heads->masks[m], index) ==
                   (rule.kind == MASK_HIDES)) {
            score = rule.number;
        }
    }
    return score;
}

struct weighted_key {
    int64_t row;
    double score;
};

static void attend(const struct op_call *call, const struct attention_heads *heads,
                   const int64_t *place, struct weighted_key *keys)
{
    int64_t key_head = place[1] * heads->key.shape.dims[1] / heads->query.shape.dims[1];
    int64_t count = 0;
    double largest = -INFINITY;
    for (int64_t row = 0; row < heads->key.shape.dims[2]; row++) {
        if (sees_key(call, place, row)) {
            keys[count] = (struct weighted_key){row, score_key(call, heads, place, key_head, row)};
            largest = fmax(largest, keys[count++].score);
        }
    }
    double total = 0;
    for (int64_t k = 0; k < count; k++) {
        keys[k].score = exp(keys[k].score - (largest == -INFINITY ? 0 : largest));
        total += keys[k].score;
    }
    total = total == 0 && !call->args->attention.keeps_nan ? 1 : total;
    for (int64_t i = 0; i < heads->value.shape.dims[3]; i++) {
        double sum = 0;
        for (int64_t k = 0; k < count; k++) {
            sum += keys[k].score / total *
                   element_at(&heads->value, INDEX(place[0], key_head, keys[k].row, i));
        }
        *(float *)tensor_element(&heads->output, INDEX(place[0], place[1], place[2], i)) =
            (float)sum;
    }
}

static bool reference_attention(const struct op_call *call, struct error *error)
{
    struct attention_heads heads = attention_heads_of(call);
    struct weighted_key *keys = ALLOCATE(struct weighted_key, heads.key.shape.dims[2] + 1, error);
    if (!keys) {
        return false;
    }
    struct shape places = heads.query.shape;
    places.rank--;
    int64_t place[MAX_RANK] = {0};
    do {
        attend(call, &heads, place, keys);
    } while (shape_next_index(&places, place));
    free(keys);
    return true;
}

static int axis_after_attention(const struct op_call *call, size_t input, int axis)
{
    int rank = call->inputs[input]->shape.rank;
    return axis == 0 && rank >= (input < ATTENTION_MASKS ? 3 : 4) ? 0 : NO_AXIS;
}

/* Packed sequences are taken to be of equal lengths. */
static double count_attention_operations(const struct op_call *call)
{
    struct attention_heads heads = attention_heads_of(call);
    const struct tensor *key_counts = call->inputs[ATTENTION_KEY_COUNTS];
    double key_count = (double)heads.key.shape.dims[2] /
                       (key_counts ? fmax(1, (double)key_counts->shape.dims[0]) : 1);
    int64_t window = call->args->attention.window;
    return 2 * (window ? fmin(key_count, 2 * (double)window) : key_count) *
           (double)(shape_element_count(&heads.query.shape) +
                    shape_element_count(&heads.output.shape));
}

/* softmax(masked(scale * query . key + bias)) . value, for each head. The query, key and value come
 * in one of three forms, and the output in the same:
 *   [batch, heads, tokens, width]   as in PyTorch, when head_count is 0
 *   [batch, tokens, heads * width]
 *   [rows, heads * width]           packed sequences
 * Keys and values may have fewer heads than queries, and values another width. Unless they are
 * packed, they may have another length too.
 *
 * Packed sequences have offsets: INT64 [sequences + 1], and key_counts: INT64 [sequences]. Sequence
 * s is rows offsets[s] to offsets[s + 1], which attend to its first key_counts[s] rows. They may
 * have positions: INT64 [rows], rising among each sequence's keys, from which distances are then
 * taken; and a distance_bias: [heads, 2 * reach + 1], whose element reach + distance, within its
 * ends, is added to each scaled score. Or else that element of buckets: INT64 [2 * reach + 1] picks
 * a column of the distance_bias, which is then [2 * heads, rows, buckets]. The score gains the
 * query's row of it in the first half of axis 0, and the key's row in the second.
 *
 * The other forms may have masks, which broadcast to [batch, heads, queries, keys] and apply in
 * order. A key mask is [batch, 1, 1, keys].
 *
 * A query in no sequence, or one that sees no key, gives zeros. */
const struct op_info op_attention = {
    .name = "attention",
    .input_counts = {3, ATTENTION_INPUT_COUNT},
    .layout = LAYOUT_DENSE_ROWS,
    .infer = infer_attention,
    .reference = reference_attention,
    .carried_axis = axis_after_attention,
    .count_operations = count_attention_operations,
};
