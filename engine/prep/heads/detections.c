#include "engine/prep/heads/detections.h"

#include "engine/prep/stages.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    LOGITS,
    BOXES
};

enum {
    BOX_NUMBER_COUNT = 4,
    USUAL_PAIR_COUNT = 100,
};

bool detections_count_classes(struct prep *prep, struct error *error)
{
    const struct model_definition *definition = prep->definition;
    bool has_no_object = image_recipe_box_scoring(prep->recipe) == BOX_SCORING_SOFTMAX;
    prep->width = definition->signature.outputs[prep->output_places[LOGITS]].shape.dims[2];
    prep->kept_width = prep->width -= has_no_object;
    return (prep->width > 0 &&
            (!definition->label_count || definition->label_count == (size_t)prep->width)) ||
           FAIL(error, ERROR_INVALID_ARGUMENT, "it has %zu labels for %" PRId64 " classes%s",
                definition->label_count, prep->width,
                has_no_object ? ", and a last score for no object, which takes no label" : "");
}

static bool knows_scoring(const struct prep *prep)
{
    return image_recipe_box_scoring(prep->recipe) != BOX_SCORING_UNKNOWN;
}

static const char *load_boxes(struct prep *prep, struct prep_source source, struct error *error)
{
    (void)source;
    if (!detections_count_classes(prep, error)) {
        return NULL;
    }
    return image_recipe_box_scoring(prep->recipe) == BOX_SCORING_SOFTMAX ? "boxes, after a softmax"
                                                                         : "boxes, after a sigmoid";
}

const struct head boxes_head = {
    .name = "boxes",
    .output_names = (const char *const[]){"logits", "pred_boxes", NULL},
    .applies = knows_scoring,
    .load = load_boxes,
};

static int compare_queries(const void *left_place, const void *right_place)
{
    const struct detection *left = left_place;
    const struct detection *right = right_place;
    if (left->query != right->query) {
        return left->query < right->query ? -1 : 1;
    }
    return (left->class_index > right->class_index) - (left->class_index < right->class_index);
}

static int compare_scores(const void *left_place, const void *right_place)
{
    const struct detection *left = left_place;
    const struct detection *right = right_place;
    if (left->score != right->score) {
        return left->score > right->score ? -1 : 1;
    }
    return compare_queries(left, right);
}

static int32_t to_pixel(float fraction, struct stretch stretch)
{
    float place = (float)stretch.start + fraction * (float)stretch.length;
    return (int32_t)fmin(fmax(place, INT32_MIN), INT32_MAX);
}

/* `box` is the centre's x and y, the width and the height, as fractions of the model's input. */
static void place_box(struct detection *detection, const float *box, struct field_of_view view)
{
    detection->left = to_pixel(box[0] - box[2] / 2, view.columns);
    detection->top = to_pixel(box[1] - box[3] / 2, view.rows);
    detection->right = to_pixel(box[0] + box[2] / 2, view.columns);
    detection->bottom = to_pixel(box[1] + box[3] / 2, view.rows);
}

static void add_candidates(struct detections *found, const struct prep *prep, float *scores,
                           size_t query, float threshold)
{
    size_t first = 0;
    size_t end = (size_t)prep->width;
    if (image_recipe_box_scoring(prep->recipe) == BOX_SCORING_SOFTMAX) {
        scores_apply(SCORE_SOFTMAX, scores, end + 1);
        scores_rank(scores, end, &first, 1);
        end = first + 1;
    } else {
        scores_apply(SCORE_SIGMOID, scores, end);
    }
    for (size_t i = first; i < end; i++) {
        if (scores[i] > threshold) {
            found->items[found->count++] = (struct detection){scores[i], i, .query = query};
        }
    }
}

bool detections_find(struct detections *found, const struct prep *prep,
                     const struct prediction_item *item, float threshold, size_t most_count,
                     struct error *error)
{
    *found = (struct detections){0};
    enum box_scoring scoring = image_recipe_box_scoring(prep->recipe);
    const struct shape *logits = &item->outputs->outputs[LOGITS].shape;
    const struct shape *boxes = &item->outputs->outputs[BOXES].shape;
    if (logits->rank != 2 || !shape_equal(boxes, &SHAPE(logits->dims[0], BOX_NUMBER_COUNT))) {
        return FAIL(
            error, ERROR_UNSUPPORTED_OPERATION,
            "the model gives logits of %s and boxes of %s, which are not one for each query",
            shape_text(logits).text, shape_text(boxes).text);
    }
    size_t query_count = (size_t)logits->dims[0];
    size_t capacity = query_count * (scoring == BOX_SCORING_SOFTMAX ? 1 : (size_t)prep->width);
    found->buffer = BUFFER_CREATE(host_memory(), capacity * sizeof *found->items, "boxes", error);
    if (!found->buffer) {
        return false;
    }
    found->items = found->buffer->data;
    for (size_t query = 0; query < query_count; query++) {
        add_candidates(found, prep, item_floats(item, LOGITS) + query * (size_t)logits->dims[1],
                       query, threshold);
    }
    qsort(found->items, found->count, sizeof *found->items, compare_scores);
    size_t pair_count = scoring == BOX_SCORING_SIGMOID_OF_100 ? USUAL_PAIR_COUNT : query_count;
    found->count = MIN(found->count, MIN(most_count, pair_count));
    if (scoring == BOX_SCORING_SOFTMAX) {
        qsort(found->items, found->count, sizeof *found->items, compare_queries);
    }
    struct field_of_view view = image_recipe_field_of_view(prep->recipe, item->picture_size);
    for (struct detection *next = found->items; next < found->items + found->count; next++) {
        place_box(next, item_floats(item, BOXES) + next->query * BOX_NUMBER_COUNT, view);
    }
    return true;
}
