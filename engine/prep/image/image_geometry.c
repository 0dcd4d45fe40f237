#include "engine/prep/image/image_geometry.h"

#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

/* rint() rounds a half to the even number, as Python does. */
static struct extent divided(struct extent image, double ratio)
{
    return (struct extent){
        .height = (int64_t)fmax(rint((double)image.height / ratio), 1),
        .width = (int64_t)fmax(rint((double)image.width / ratio), 1),
    };
}

/* A side that the library would round down to nothing keeps one pixel, or one multiple. */
static int64_t round_down(double side, int64_t multiple)
{
    multiple = MAX(multiple, 1);
    return MAX((int64_t)side / multiple, 1) * multiple;
}

/* The operations are in the library's order, as their rounding decides the last pixel. */
static struct extent within_edges(const struct image_recipe *recipe, struct extent image)
{
    double short_side = (double)MIN(image.height, image.width);
    double long_side = (double)MAX(image.height, image.width);
    double target = (double)recipe->size.height;
    if (long_side / short_side * target > (double)recipe->longest_edge) {
        target = (double)recipe->longest_edge * short_side / long_side;
    }
    bool is_upright = image.width < image.height;
    /* YOLOS, which has a multiple, scales an upright picture even if its width is right. */
    if (short_side != rint(target) || (is_upright && recipe->side_multiple)) {
        long_side = target * long_side / short_side;
    }
    int64_t shorter = round_down(rint(target), recipe->side_multiple);
    int64_t longer = round_down(long_side, recipe->side_multiple);
    return is_upright ? (struct extent){longer, shorter} : (struct extent){shorter, longer};
}

static struct extent within_size(struct extent size, struct extent image)
{
    double scale =
        fmin((double)size.height / (double)image.height, (double)size.width / (double)image.width);
    return (struct extent){round_down((double)image.height * scale, 1),
                           round_down((double)image.width * scale, 1)};
}

static struct extent resized_extent(const struct image_recipe *recipe, struct extent image)
{
    struct extent size = recipe->size;
    if (recipe->rule == RESIZE_NONE) {
        return image;
    }
    if (recipe->rule == RESIZE_EXACTLY) {
        return size;
    }
    if (recipe->rule == RESIZE_WITHIN_EDGES) {
        return within_edges(recipe, image);
    }
    if (recipe->rule == RESIZE_WITHIN_SIZE) {
        return within_size(size, image);
    }
    if (recipe->rule == RESIZE_SHORT_SIDE) {
        int64_t short_side = image.height < image.width ? image.height : image.width;
        return (struct extent){size.height * image.height / short_side,
                               size.width * image.width / short_side};
    }
    double height_ratio = (double)image.height / (double)size.height;
    double width_ratio = (double)image.width / (double)size.width;
    return divided(image, recipe->rule == RESIZE_TO_COVER ? fmin(height_ratio, width_ratio)
                                                          : fmax(height_ratio, width_ratio));
}

/* The offset is negative when the crop is larger than the image. */
static int64_t crop_offset(enum centring centring, int64_t spare_length)
{
    double half = (double)spare_length / 2;
    if (centring == CENTRE_AS_TRANSFORMERS) {
        return (int64_t)floor(half);
    }
    return (int64_t)(half < 0 ? trunc(half) : rint(half));
}

static struct placement place(enum centring centring, int64_t resized_length, int64_t crop_length)
{
    int64_t length = crop_length ? crop_length : resized_length;
    int64_t offset = crop_offset(centring, resized_length - length);
    if (length > resized_length) {
        return (struct placement){length, -offset, {resized_length, 0, resized_length}};
    }
    return (struct placement){length, 0, {resized_length, offset, length}};
}

bool image_geometry_of(const struct image_recipe *recipe, struct extent image,
                       struct geometry *geometry, struct error *error)
{
    struct extent resized = resized_extent(recipe, image);
    if (resized.height > INT32_MAX || resized.width > INT32_MAX) {
        return FAIL(error, ERROR_TOO_LARGE,
                    "the image is so thin that it would be %" PRId64 " pixels wide and %" PRId64
                    " high when resized: crop it",
                    resized.width, resized.height);
    }
    geometry->rows = place(recipe->centring, resized.height, recipe->crop.height);
    geometry->columns = place(recipe->centring, resized.width, recipe->crop.width);
    if (geometry->rows.length > MAX_RECIPE_SIDE || geometry->columns.length > MAX_RECIPE_SIDE) {
        return FAIL(error, ERROR_TOO_LARGE,
                    "the model's recipe has no crop, so this image would be %" PRId64
                    " pixels wide and %" PRId64 " high, and the limit is %d on a side: crop it",
                    resized.width, resized.height, MAX_RECIPE_SIDE);
    }
    return true;
}

static struct stretch find_stretch(enum centring centring, int64_t own_length,
                                   int64_t resized_length, int64_t crop_length)
{
    struct placement placement = place(centring, resized_length, crop_length);
    return (struct stretch){(double)((placement.kept.first - placement.margin) * own_length) /
                                (double)resized_length,
                            (double)(placement.length * own_length) / (double)resized_length};
}

struct field_of_view image_recipe_field_of_view(const struct image_recipe *recipe,
                                                struct extent own_size)
{
    if (recipe->centring == CENTRE_AS_TRANSFORMERS) {
        return (struct field_of_view){{0, (double)own_size.height}, {0, (double)own_size.width}};
    }
    struct extent resized = resized_extent(recipe, own_size);
    return (struct field_of_view){
        find_stretch(recipe->centring, own_size.height, resized.height, recipe->crop.height),
        find_stretch(recipe->centring, own_size.width, resized.width, recipe->crop.width)};
}
