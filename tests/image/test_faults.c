/* Fails each allocation in turn, the decoders' included. */
#include "engine/core/allocate.h"
#include "tests/faults/sweep.h"
#include "tests/image/samples.h"

#include <criterion/criterion.h>

TestSuite(image_faults, .fini = scratch_remove, .timeout = SWEEP_HANG_SECONDS);

static struct span file;
static struct tensor pixels;
static struct tensor usual_pixels;

static bool prepare(struct error *error)
{
    return image_prepare(&plain_recipe, file.bytes, file.size_bytes, (struct cancellation){0},
                         &pixels, NULL, error);
}

static void check_pixels(bool has_succeeded)
{
    if (has_succeeded) {
        cr_assert(shape_equal(&pixels.shape, &usual_pixels.shape), "%s", sweep_round());
        cr_assert_arr_eq(tensor_data(&pixels), tensor_data(&usual_pixels),
                         tensor_size_bytes(&pixels), "%s", sweep_round());
        tensor_release(&pixels);
    }
}

Test(image_faults, preparing)
{
    static const char *const names[] = {
        "files/progressive.jpg",     "files/palette_4_interlaced.png",
        "files/turned_deflated.png", "files/few_rows.png",
        "files/lossless.webp",
    };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct error error;
        file = read_sample(names[i]);
        cr_assert(prepare(&error), "%s", error.message);
        usual_pixels = pixels;
        sweep_run((struct sweep){own_injector(), .attempt = prepare, .check = check_pixels});
        sweep_run((struct sweep){own_injector(), true, prepare, check_pixels});
        tensor_release(&usual_pixels);
        release_sample(file);
    }
}

static struct model_files *files;
static struct model_signature signature;
static struct image_recipe *recipe;

static bool create_recipe(struct error *error)
{
    struct model_definition definition = {.kind.takes = TAKES_IMAGE, .signature = signature};
    recipe = image_recipe_create(files, &definition, error);
    region_release(&definition.region);
    return recipe != NULL;
}

static void check_recipe(bool has_succeeded)
{
    cr_assert(!has_succeeded || recipe->crop.height == 123, "%s", sweep_round());
    image_recipe_destroy(recipe);
}

Test(image_faults, reading_a_recipe)
{
    struct path folder = copy_fixture("resnet_transformers");
    update_json(folder, "preprocessor_config.json", "{'size': {'shortest_edge': 123}}");
    struct model_definition *definition = must_import(folder);
    signature = definition->signature;
    files = must_open_files(folder);
    sweep_run((struct sweep){own_injector(), .attempt = create_recipe, .check = check_recipe});
    model_files_destroy(files);
    model_definition_destroy(definition);
}
