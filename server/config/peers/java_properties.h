/* A file that java.util.Properties reads, as TorchServe's config.properties is. */
#pragma once

#include "engine/core/region.h"

struct property {
    const char *key;
    const char *value;
};

/* Starts zeroed. */
struct properties {
    struct property *items;
    size_t count;
};

/* A later line replaces an earlier one with its key. Bytes past ASCII are kept as they are. */
bool properties_parse(struct properties *properties, const char *text, struct region *region,
                      struct error *error);

/* NULL if there is no such key. */
const char *properties_find(const struct properties *properties, const char *key);
