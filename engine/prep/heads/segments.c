#include "engine/prep/heads/segments.h"

#include "engine/prep/heads/detections.h"
#include "engine/prep/heads/pixel_owners.h"
#include "engine/prep/stages.h"

#include <math.h>
#include <png.h>
#include <string.h>

/* The outputs of a model with queries. */
enum {
    LOGITS,
    MASKS
};

static bool scores_by_softmax(const struct prep *prep)
{
    return image_recipe_box_scoring(prep->recipe) == BOX_SCORING_SOFTMAX;
}

static const char *load_segments(struct prep *prep, struct prep_source source, struct error *error)
{
    (void)source;
    return detections_count_classes(prep, error) ? "a mask for each object" : NULL;
}

const struct head segments_head = {
    .name = "masks",
    .output_names = (const char *const[]){"logits", "pred_masks", NULL},
    .applies = scores_by_softmax,
    .load = load_segments,
};

static const char *load_class_map(struct prep *prep, struct prep_source source, struct error *error)
{
    (void)error;
    prep->output_places[prep->output_count++] = 0;
    prep->width = prep->kept_width = source.definition->signature.outputs[0].shape.dims[1];
    return prep->follows_torchserve ? "each pixel's class and its probability"
                                    : "a mask for each class";
}

const struct head class_map_head = {.name = "masks", .load = load_class_map};

static size_t plane_area(const struct contest *contest)
{
    return (size_t)(contest->plane_size.height * contest->plane_size.width);
}

static bool reserve_planes(struct segmentation *found, struct contest *contest, size_t count,
                           struct error *error)
{
    contest->planes = REGION_NEW(&found->region, struct plane, count, error);
    found->segments =
        contest->planes ? REGION_NEW(&found->region, struct segment, count, error) : NULL;
    return found->segments != NULL;
}

static void add_plane(struct segmentation *found, struct contest *contest, const float *values,
                      size_t class_index, float score)
{
    size_t index = contest->plane_count++;
    contest->planes[index] = (struct plane){values, .weight = isnan(score) ? 1 : score};
    found->segments[index] = (struct segment){class_index, score, (uint16_t)index};
}

/* An object stays if it wins enough of the pixels that it claims, and a class if it wins any. */
static bool judge(struct segmentation *found, const struct contest *contest,
                  struct segment_rules rules, struct error *error)
{
    if (contest->plane_count == 0) {
        return true;
    }
    found->owners = pixel_owners_find(contest, error);
    for (size_t i = 0; found->owners && i < contest->plane_count; i++) {
        const struct plane *plane = &contest->planes[i];
        bool is_object_kept =
            plane->level_count > 0 &&
            (float)plane->owned_count / (float)plane->level_count > rules.least_owned_share;
        if (plane->owned_count > 0 && (rules.is_semantic || is_object_kept)) {
            found->segments[found->segment_count++] = found->segments[i];
        }
    }
    return found->owners != NULL;
}

static bool find_classes(struct segmentation *found, struct contest *contest, const float *map,
                         size_t class_count, struct error *error)
{
    if (!reserve_planes(found, contest, class_count, error)) {
        return false;
    }
    for (size_t i = 0; i < class_count; i++) {
        add_plane(found, contest, map + i * plane_area(contest), i, NAN);
    }
    return judge(found, contest, (struct segment_rules){.is_semantic = true}, error);
}

/* A model's probabilities for its queries, as [queries, classes + 1] and [queries, pixels]. */
struct queries {
    size_t count;
    size_t class_count;
    const float *scores;
    const float *masks;
};

static bool find_objects(struct segmentation *found, struct contest *contest,
                         struct queries queries, struct segment_rules rules, struct error *error)
{
    if (!reserve_planes(found, contest, queries.count, error)) {
        return false;
    }
    for (size_t query = 0; query < queries.count; query++) {
        const float *scores = queries.scores + query * (queries.class_count + 1);
        size_t best = 0;
        scores_rank(scores, queries.class_count + 1, &best, 1);
        if (best < queries.class_count && scores[best] > rules.least_score) {
            add_plane(found, contest, queries.masks + query * plane_area(contest), best,
                      scores[best]);
        }
    }
    return judge(found, contest, rules, error);
}

/* A class's plane is the sum of the queries' masks, each weighted by its score for the class. */
static bool find_classes_of_queries(struct segmentation *found, struct contest *contest,
                                    struct queries queries, struct error *error)
{
    size_t area = plane_area(contest);
    struct buffer *map =
        BUFFER_CREATE(host_memory(), queries.class_count * area * sizeof(float), "masks", error);
    bool ok = map != NULL;
    for (size_t c = 0; ok && c < queries.class_count; c++) {
        float *restrict plane = memset((float *)map->data + c * area, 0, area * sizeof(float));
        for (size_t query = 0; query < queries.count; query++) {
            float score = queries.scores[query * (queries.class_count + 1) + c];
            const float *mask = queries.masks + query * area;
            for (size_t i = 0; i < area; i++) {
                plane[i] += score * mask[i];
            }
        }
        ok = cancellation_allows(contest->cancellation, error);
    }
    ok = ok && find_classes(found, contest, map->data, queries.class_count, error);
    buffer_release(map);
    return ok;
}

bool segmentation_find(struct segmentation *found, const struct prediction *prediction,
                       const struct prediction_item *item, struct segment_rules rules,
                       struct error *error)
{
    const struct prep *prep = prediction->prep;
    *found = (struct segmentation){.size = item->picture_size};
    bool has_queries = prep->output == GIVES_SEGMENTS;
    const struct shape *planes = &item->outputs->outputs[has_queries ? MASKS : 0].shape;
    const struct shape *logits = &item->outputs->outputs[LOGITS].shape;
    if (planes->rank != 3 || shape_element_count(planes) == 0 ||
        !(has_queries ? shape_equal(logits, &SHAPE(planes->dims[0], prep->width + 1))
                      : planes->dims[0] == prep->width)) {
        return FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                    "the model gives masks of %s, which are not one for each %s",
                    shape_text(planes).text, has_queries ? "query" : "class");
    }
    struct contest contest = {
        .plane_size = {planes->dims[1], planes->dims[2]},
        .level = rules.mask_level,
        .picture_size = item->picture_size,
        .view = image_recipe_field_of_view(prep->recipe, item->picture_size),
        .cancellation = prediction->cancellation,
    };
    if (!has_queries) {
        return find_classes(found, &contest, item_floats(item, 0), (size_t)prep->width, error);
    }
    struct queries queries = {(size_t)planes->dims[0], (size_t)prep->width,
                              item_floats(item, LOGITS), item_floats(item, MASKS)};
    for (size_t query = 0; query < queries.count; query++) {
        scores_apply(SCORE_SOFTMAX, item_floats(item, LOGITS) + query * (queries.class_count + 1),
                     queries.class_count + 1);
    }
    scores_apply(SCORE_SIGMOID, item_floats(item, MASKS), queries.count * plane_area(&contest));
    return rules.is_semantic ? find_classes_of_queries(found, &contest, queries, error)
                             : find_objects(found, &contest, queries, rules, error);
}

struct buffer *segmentation_encode_mask(const struct segmentation *segmentation,
                                        const struct segment *segment, size_t *size_bytes,
                                        struct error *error)
{
    png_image image = {
        .version = PNG_IMAGE_VERSION,
        .width = (png_uint_32)segmentation->size.width,
        .height = (png_uint_32)segmentation->size.height,
        .format = PNG_FORMAT_GRAY,
        .flags = PNG_IMAGE_FLAG_FAST,
    };
    size_t pixel_count = (size_t)image.width * image.height;
    png_alloc_size_t file_bytes = PNG_IMAGE_PNG_SIZE_MAX(image);
    /* The pixels follow the room for the file. */
    struct buffer *file = BUFFER_CREATE(host_memory(), file_bytes + pixel_count, "a mask", error);
    if (!file) {
        return NULL;
    }
    uint8_t *restrict pixels = (uint8_t *)file->data + file_bytes;
    const uint16_t *owners = segmentation->owners->data;
    const uint16_t owner = segment->owner;
    for (size_t i = 0; i < pixel_count; i++) {
        pixels[i] = owners[i] == owner ? UINT8_MAX : 0;
    }
    if (!png_image_write_to_memory(&image, file->data, &file_bytes, false, pixels, 0, NULL)) {
        RAISE(error, ERROR_ALLOCATION_FAILED, "cannot write a mask as a PNG: %s", image.message);
        buffer_release(file);
        return NULL;
    }
    *size_bytes = file_bytes;
    return file;
}

void segmentation_release(struct segmentation *segmentation)
{
    region_release(&segmentation->region);
    buffer_release(segmentation->owners);
}
