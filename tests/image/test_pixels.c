/* Compares prepared images with what Pillow, torchvision, timm and transformers made of them. */
#include "tests/image/samples.h"

#include <criterion/criterion.h>
#include <jansson.h>
#include <math.h>
#include <stdio.h>

/* One step of 255 is over a hundred times this, in every case. */
#define TOLERANCE 2e-5

TestSuite(pixels, .fini = scratch_remove);

static int64_t side_in(const json_t *sample, size_t axis)
{
    return json_integer_value(json_array_get(json_object_get(sample, "size"), axis));
}

static struct tensor prepare(const struct image_recipe *recipe, const json_t *sample)
{
    char name[128];
    snprintf(name, sizeof name, "files/%s", json_string_value(json_object_get(sample, "file")));
    struct span file = read_sample(name);
    struct error error;
    struct tensor prepared;
    cr_assert(image_prepare(recipe, file.bytes, file.size_bytes, (struct cancellation){0},
                            &prepared, NULL, &error),
              "%s: %s", name, error.message);
    release_sample(file);
    struct image_recipe tabulated = *recipe;
    image_recipe_tabulate(&tabulated);
    struct tensor pixels;
    cr_assert(TENSOR_CREATE(&pixels, DTYPE_FP32, prepared.shape, "a test", &error));
    pixel_table_expand(image_recipe_pixel_table(&tabulated), &prepared, tensor_data(&pixels));
    tensor_release(&prepared);
    return pixels;
}

static struct tensor decode(const json_t *sample)
{
    return prepare(&plain_recipe, sample);
}

static struct tensor resize(const json_t *sample)
{
    struct image_recipe recipe = plain_recipe;
    recipe.rule = RESIZE_EXACTLY;
    recipe.size = (struct extent){side_in(sample, 0), side_in(sample, 1)};
    recipe.filter = (enum filter)json_integer_value(json_object_get(sample, "filter"));
    return prepare(&recipe, sample);
}

/* Gives a view of the rows and columns that were recorded. */
static struct tensor follow_side_files(const json_t *sample)
{
    struct path folder = copy_fixture(json_string_value(json_object_get(sample, "model")));
    const char *name;
    json_t *content;
    json_object_foreach(json_object_get(sample, "side_files"), name, content)
    {
        cr_assert_eq(json_dump_file(content, path_in(folder, name).text, 0), 0);
    }
    struct error error;
    struct path note;
    struct image_recipe *recipe = try_recipe(folder, &note, &error);
    cr_assert_not_null(recipe, "%s", error.message);
    struct tensor pixels = prepare(recipe, sample);
    image_recipe_destroy(recipe);

    int64_t step = json_integer_value(json_object_get(sample, "step"));
    for (int axis = 2; axis < 4; axis++) {
        cr_expect_eq(pixels.shape.dims[axis], side_in(sample, axis - 2), "%s", note.text);
        pixels.shape.dims[axis] = (pixels.shape.dims[axis] + step - 1) / step;
        pixels.strides[axis] *= step;
    }
    return pixels;
}

static const struct tensor *find_tensor(const struct checkpoint *checkpoint, const char *name)
{
    size_t i = 0;
    while (i < checkpoint->tensor_count && strcmp(checkpoint->tensors[i].name, name) != 0) {
        i++;
    }
    cr_assert_lt(i, checkpoint->tensor_count, "%s was not recorded", name);
    return &checkpoint->tensors[i].tensor;
}

static void expect_same(const struct tensor *pixels, const struct tensor *recorded,
                        const char *name)
{
    const int64_t *dims = recorded->shape.dims;
    cr_assert(shape_equal(&pixels->shape, &SHAPE(1, dims[0], dims[1], dims[2])), "%s is %s", name,
              shape_text(&pixels->shape).text);
    struct error error;
    struct tensor expected;
    cr_assert(tensor_to_dense_fp32(recorded, &expected, &error));
    const float *value = tensor_data(&expected);
    int64_t index[MAX_RANK] = {0};
    size_t wrong_count = 0;
    do {
        const float *actual = tensor_element(pixels, index);
        wrong_count += !(fabsf(*actual - *value++) <= TOLERANCE);
    } while (shape_next_index(&pixels->shape, index));
    cr_expect_eq(wrong_count, 0, "%s has %zu wrong values", name, wrong_count);
    tensor_release(&expected);
}

static void check_group(const char *group, struct tensor (*make)(const json_t *sample))
{
    struct error error;
    struct checkpoint *expected =
        checkpoint_open(source_path("tests/data/images/expected.safetensors").text, &error);
    cr_assert_not_null(expected, "%s", error.message);
    json_t *cases = json_load_file(source_path("tests/data/images/cases.json").text, 0, NULL);
    const json_t *samples = json_object_get(cases, group);
    cr_assert_gt(json_array_size(samples), 0);
    for (size_t i = 0; i < json_array_size(samples); i++) {
        char name[64];
        snprintf(name, sizeof name, "%s.%zu", group, i);
        struct tensor pixels = make(json_array_get(samples, i));
        expect_same(&pixels, find_tensor(expected, name), name);
        tensor_release(&pixels);
    }
    json_decref(cases);
    checkpoint_destroy(expected);
    cr_expect_eq(host_memory()->used_bytes, 0);
}

Test(pixels, decoding_equals_pillows)
{
    check_group("decoding", decode);
}

Test(pixels, odd_files_and_webp_equal_pillows)
{
    check_group("odd_decoding", decode);
}

Test(pixels, resizing_row_by_row_equals_pillows)
{
    check_group("streaming", resize);
}

Test(pixels, resizing_equals_pillows)
{
    check_group("resizing", resize);
}

Test(pixels, settings_and_the_default_equal_torchvisions)
{
    check_group("torchvision_recipes", follow_side_files);
}

Test(pixels, a_pretrained_cfg_equals_timms)
{
    check_group("timm_recipes", follow_side_files);
}

Test(pixels, a_preprocessor_config_equals_transformers)
{
    check_group("transformers_recipes", follow_side_files);
}
