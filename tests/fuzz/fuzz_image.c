/* A file as an image, by a recipe that its size chooses. As PNG's checksums stop most changes, the
 * same bytes are also given straight to the readers of metadata. */
#include "engine/prep/image/decode/orientation.h"
#include "engine/prep/image/recipes/recipe.h"
#include "tests/fuzz/target.h"

static int take_choice(uint32_t *choices, int count)
{
    int choice = (int)(*choices % count);
    *choices /= count;
    return choice;
}

static struct image_recipe choose_recipe(uint32_t choices)
{
    struct image_recipe recipe = {.scale = 1, .std = {1, 1, 1}};
    recipe.channel_count = take_choice(&choices, 2) ? 3 : 1;
    recipe.rule = take_choice(&choices, RESIZE_TO_FIT + 1);
    recipe.filter = take_choice(&choices, FILTER_COUNT);
    recipe.centring = take_choice(&choices, 2);
    recipe.size.height = 1 + take_choice(&choices, 40);
    recipe.size.width =
        recipe.rule == RESIZE_SHORT_SIDE ? recipe.size.height : 1 + take_choice(&choices, 40);
    recipe.crop.height = take_choice(&choices, 40);
    recipe.crop.width = recipe.crop.height ? 1 + take_choice(&choices, 40) : 0;
    return recipe;
}

static void check_pixels(const struct image_recipe *recipe, const struct tensor *pixels)
{
    REQUIRE(!recipe->crop.height || (pixels->shape.dims[2] == recipe->crop.height &&
                                     pixels->shape.dims[3] == recipe->crop.width));
    REQUIRE(pixels->dtype == DTYPE_UINT8 && pixels->shape.dims[1] == recipe->channel_count);
}

static void check_metadata(struct span content)
{
    struct error error = {0};
    int orientation = orientation_of(content, content);
    REQUIRE(orientation >= 1 && orientation <= 8);
    REQUIRE(png_orientation(content, &orientation, &error));
    REQUIRE(orientation >= 1 && orientation <= 8);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    const uint32_t scramble = 2654435761U;
    struct image_recipe recipe = choose_recipe((uint32_t)size_bytes * scramble);
    struct error error = {0};
    struct tensor pixels;
    if (image_prepare(&recipe, data, size_bytes, (struct cancellation){0}, &pixels, NULL, &error)) {
        check_pixels(&recipe, &pixels);
        tensor_release(&pixels);
    } else {
        require_refusal(&error);
    }
    check_metadata(span_at(data, size_bytes));
    require_no_buffers();
    return 0;
}
