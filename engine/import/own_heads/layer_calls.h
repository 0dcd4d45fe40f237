/* Reads a layer as Python builds or prints it, such as "nn.LeakyReLU(0.2)" or "(fc1): Linear". The
 * result has the attributes that a pickle would hold, so modules/ builds it like any other. */
#pragma once

#include "engine/import/modules/standard_layers.h"
#include "engine/json/json_reader.h"

struct layer_call {
    const char *submodule;  /* the name before the colon, or "" */
    const char *class_name; /* without its package */
    const struct layer_class *layer_class;
    const struct object *attributes;
};

/* Refuses the model if `entry` is no layer that a head may have. */
struct layer_call read_layer_call(struct importer *importer, struct json_field entry);
