/* Small files that ask for much memory or time. */
#include "engine/core/allocate.h"
#include "tests/image/samples.h"

#include <criterion/criterion.h>

enum {
    MEBIBYTE = 1024 * 1024
};

static void limit_memory(void)
{
    host_memory()->limit_bytes = MEBIBYTE;
}

TestSuite(limits, .init = limit_memory);

static void expect_too_large(const struct image_recipe *recipe, const char *name, const char *words)
{
    struct span file = read_sample(name);
    expect_image_refusal(recipe, file, ERROR_TOO_LARGE, words);
    release_sample(file);
}

Test(limits, pixels_are_counted_before_any_is_allocated)
{
    expect_too_large(&plain_recipe, "refused/huge.jpg", "250 million");
    expect_too_large(&plain_recipe, "refused/huge.png", "250 million");
    expect_too_large(&plain_recipe, "refused/long.png", "250 million");
    expect_too_large(&plain_recipe, "refused/huge.webp", "250 million");
}

static struct image_recipe imagenet_geometry(void)
{
    struct image_recipe recipe = plain_recipe;
    recipe.rule = RESIZE_SHORT_SIDE;
    recipe.size = (struct extent){256, 256};
    recipe.crop = (struct extent){224, 224};
    recipe.filter = FILTER_BILINEAR;
    return recipe;
}

Test(limits, scans_are_counted)
{
    struct image_recipe recipe = imagenet_geometry();
    host_memory()->limit_bytes = 100 * MEBIBYTE;
    expect_too_large(&recipe, "refused/many_scans.jpg", "more than 100 scans");
}

Test(limits, twelve_million_pixels_are_never_held)
{
    struct image_recipe recipe = imagenet_geometry();
    host_memory()->limit_bytes = 2 * MEBIBYTE;
    struct span file = read_sample("files/large.jpg");
    struct error error;
    struct tensor pixels;
    cr_assert(image_prepare(&recipe, file.bytes, file.size_bytes, (struct cancellation){0}, &pixels,
                            NULL, &error),
              "%s", error.message);
    tensor_release(&pixels);
    release_sample(file);
}

static bool allow_twice(void *context, struct error *error)
{
    int *question_count = context;
    return ++*question_count <= 2 || FAIL(error, ERROR_DEADLINE_EXCEEDED, "too late");
}

Test(limits, cancelled_work_stops_at_once)
{
    static const char *const names[] = {"files/large.jpg", "refused/many_scans.jpg",
                                        "files/blank.png", "files/blank.webp"};
    struct image_recipe recipe = imagenet_geometry();
    host_memory()->limit_bytes = 100 * MEBIBYTE;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct span file = read_sample(names[i]);
        int question_count = 0;
        struct cancellation cancellation = {allow_twice, &question_count};
        struct error error;
        struct tensor pixels;
        cr_assert_not(image_prepare(&recipe, file.bytes, file.size_bytes, cancellation, &pixels,
                                    NULL, &error));
        cr_expect_eq(error.code, ERROR_DEADLINE_EXCEEDED, "%s: %s", names[i], error.message);
        cr_expect_eq(question_count, 3);
        cr_expect_eq(host_memory()->used_bytes, 0);
        release_sample(file);
    }
}

Test(limits, a_thin_image_costs_only_what_the_crop_keeps)
{
    struct image_recipe recipe = plain_recipe;
    recipe.rule = RESIZE_SHORT_SIDE;
    recipe.size = (struct extent){256, 256};
    recipe.filter = FILTER_BICUBIC;
    expect_too_large(&recipe, "files/thread.png", "15360000 high");

    recipe.crop = (struct extent){100, 100};
    struct span file = read_sample("files/thread.png");
    struct error error;
    struct tensor pixels;
    cr_assert(image_prepare(&recipe, file.bytes, file.size_bytes, (struct cancellation){0}, &pixels,
                            NULL, &error),
              "%s", error.message);
    cr_expect_eq(*(uint8_t *)tensor_element(&pixels, (int64_t[]){0, 2, 99, 99}), 51);
    tensor_release(&pixels);
    release_sample(file);
}

Test(limits, a_progressive_files_coefficients_count_as_memory)
{
    struct image_recipe recipe = imagenet_geometry();
    struct span file = read_sample("refused/many_scans.jpg");
    expect_image_refusal(&recipe, file, ERROR_ALLOCATION_FAILED, "coefficients");
    release_sample(file);
}
