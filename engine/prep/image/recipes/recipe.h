/* The inside of image.h's recipe, for this folder and its tests. */
#pragma once

#include "engine/prep/image/bitmap.h"
#include "engine/prep/image/image.h"
#include "engine/prep/image/taps.h"

enum {
    MAX_CHANNELS = 3,
    IMAGENET_SIDE = 224,
    /* The limit on any size in a recipe, and on the sides of the model's input. */
    MAX_RECIPE_SIDE = 4096
};

enum resize_rule {
    RESIZE_NONE,
    RESIZE_EXACTLY,
    RESIZE_SHORT_SIDE, /* `size` is square; the long side is rounded down */
    RESIZE_TO_COVER,   /* timm's: keeps the proportions, and rounds to the nearest */
    RESIZE_TO_FIT,     /* timm's too, and rounded in the same way */
    /* These two are DETR's, which round down. */
    RESIZE_WITHIN_EDGES, /* `size` is square, and the short side unless `longest_edge` binds */
    RESIZE_WITHIN_SIZE,
};

/* Where the crop goes when its two margins cannot be equal. */
enum centring {
    CENTRE_AS_TORCHVISION,
    CENTRE_AS_TRANSFORMERS,
};

struct image_recipe {
    bool ignores_orientation; /* the pixels are taken as they are stored, whatever EXIF says */
    int channel_count;        /* 3, or 1 for grey */
    enum resize_rule rule;
    struct extent size;
    int64_t longest_edge;
    int64_t side_multiple; /* to which RESIZE_WITHIN_EDGES rounds each side down; or 0 */
    enum filter filter;
    struct extent crop; /* zeros for none */
    enum centring centring;
    uint8_t padding[MAX_CHANNELS]; /* the colour of any part of the crop that lies outside the
                                      picture */
    /* A pixel's value of 0 to 255 becomes (value * scale - mean) / std. */
    double scale;
    double mean[MAX_CHANNELS];
    double std[MAX_CHANNELS];
    struct pixel_table pixel_table; /* holds that for every value */
    enum box_scoring box_scoring;
};

/* Fills in the recipe's pixel table. */
void image_recipe_tabulate(struct image_recipe *recipe);

/* What timm and torchvision normalise by, for an initialiser. */
#define IMAGENET_STATISTICS .mean = {0.485, 0.456, 0.406}, .std = {0.229, 0.224, 0.225}
#define UNIT_SCALE (1.0 / UINT8_MAX)
#define USUAL_CROP_FRACTION 0.875
