#include "tests/image/samples.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>

const struct image_recipe plain_recipe = {.channel_count = 3, .scale = 1, .std = {1, 1, 1}};

struct span read_sample(const char *name)
{
    size_t size_bytes;
    char *content = read_file(source_path("tests/data/images/%s", name).text, &size_bytes);
    return span_at(content, size_bytes);
}

void release_sample(struct span sample)
{
    free((void *)sample.bytes);
}

struct model_files *must_open_files(struct path folder)
{
    struct error error;
    struct model_location location = {"model", "1", .path = folder.text};
    struct model_files *files = model_files_open(&location, &error);
    cr_assert_not_null(files, "%s", error.message);
    return files;
}

struct image_recipe *try_recipe(struct path folder, struct path *note, struct error *error)
{
    struct model_files *files = must_open_files(folder);
    struct model_definition *definition = import_model(files, error);
    struct image_recipe *recipe = definition ? image_recipe_create(files, definition, error) : NULL;
    if (recipe) {
        snprintf(note->text, sizeof note->text, "%s",
                 definition->notes[definition->note_count - 1]);
    }
    model_definition_destroy(definition);
    model_files_destroy(files);
    return recipe;
}

void expect_image_refusal(const struct image_recipe *recipe, struct span file, enum error_code code,
                          const char *words)
{
    struct error error;
    struct tensor pixels;
    cr_assert_not(image_prepare(recipe, file.bytes, file.size_bytes, (struct cancellation){0},
                                &pixels, NULL, &error),
                  "%zu bytes were not refused for \"%s\"", file.size_bytes, words);
    cr_expect_eq(error.code, code, "%s: %s", error_code_name(error.code), error.message);
    cr_expect(strstr(error.message, words), "\"%s\" is not in: %s", words, error.message);
    cr_expect_eq(host_memory()->used_bytes, 0);
}
