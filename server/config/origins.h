/* The origins of the pages that may call the server. */
#pragma once

#include "engine/core/text/span.h"
#include "server/config/flag_values.h"

enum {
    MAX_ORIGIN_COUNT = 64
};

/* Starts zeroed. */
struct origins {
    struct span items[MAX_ORIGIN_COUNT]; /* borrowed */
    size_t count;
};

/* Adds a list with commas to a `struct origins`. */
flag_parser flag_as_origins;

/* Returns "*" if that is listed, or else `origin` if that is, or else NULL. */
const char *origins_match(const struct origins *origins, const char *origin);
