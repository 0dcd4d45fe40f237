/* brine.json: what a model's weights cannot tell. */
#pragma once

#include "engine/core/error.h"

#include <jansson.h>

enum setting {
    SETTING_ARCHITECTURE,
    SETTING_WEIGHTS,
    SETTING_BASE,
    SETTING_INPUT_SHAPE,
    SETTING_INPUT_NAMES,
    SETTING_OUTPUT_NAMES,
    SETTING_HEAD,
    SETTING_HEAD_COUNT,
    SETTING_ACTIVATION,
    SETTING_EPSILON,
    SETTING_BATCH_NORM_EPSILON,
    SETTING_STRIDES_FIRST_CONVOLUTION,
    SETTING_STEM_STRIDE,
    SETTING_STEM_MAX_POOL,
    SETTING_BATCHING,
    SETTING_PREPROCESSING,
    SETTING_COLUMNS,
    SETTING_IGNORE,
    SETTING_DEFAULT_VERSION,
    SETTING_TRAFFIC,
    SETTING_COUNT,
};

/* A zeroed struct stands for a model with no brine.json. */
struct settings {
    json_t *root;
    const json_t *values[SETTING_COUNT]; /* NULL where not given; their types have been checked */
};

/* An unknown key or a value of the wrong type is an error that names the key. */
bool settings_read(struct settings *settings, const char *path, struct error *error);

void settings_release(struct settings *settings);

const char *setting_key(enum setting setting);
