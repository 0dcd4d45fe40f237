/* Reads a recipe from one JSON object. The recipe's channel count is the model's, and never
 * changes. Each read leaves its target as it was when the value is absent. */
#pragma once

#include "engine/json/json_reader.h"
#include "engine/prep/image/recipes/recipe.h"

/* Each overwrites the recipe. `config` is config.json, or NULL. */
void recipe_read_timm(struct image_recipe *recipe, struct json_field object);
void recipe_read_transformers(struct image_recipe *recipe, struct json_field object,
                              const json_t *config);

/* That of the processor which config.json's model_type has by default. `config` may be NULL. */
enum box_scoring recipe_implied_box_scoring(const json_t *config);

void recipe_start(struct image_recipe *recipe, struct image_recipe defaults);

/* A size in pixels, which must be there. */
int64_t recipe_read_side(struct json_field side);

/* One side for both, or [height, width]. */
void recipe_read_extent(struct json_field field, struct extent *extent);

double recipe_read_positive(struct json_field field, double fallback);

/* Reads "interpolation", which names a filter. */
void recipe_read_filter(struct image_recipe *recipe, struct json_field object);

/* The mean and the std are each one number, or one for each channel. */
void recipe_read_statistics(struct image_recipe *recipe, struct json_field object,
                            const char *mean_key, const char *std_key);

/* What to resize to so that a crop of `side` keeps `fraction` of it, rounded down. `object` is
 * blamed if that is out of range. */
int64_t recipe_side_before_crop(struct json_field object, int64_t side, double fraction);
