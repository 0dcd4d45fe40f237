/* hf://ORG/NAME[@REVISION] */
#pragma once

#include "engine/core/region.h"

struct hub_address {
    const char *id;       /* "ORG/NAME", or "NAME" for one of the hub's oldest models */
    const char *name;     /* "NAME" */
    const char *revision; /* a branch, a tag or a commit; "main" if none is given */
};

bool is_hub_address(const char *text);

/* The strings live in `region`. They are safe as parts of a path. */
bool hub_address_parse(const char *text, struct hub_address *address, struct region *region,
                       struct error *error);

/* True for a relative path that stays inside its folder, and has no control characters. */
bool is_safe_path(const char *path);

/* True for exactly so many lower-case hexadecimal digits. `text` may be NULL. */
bool is_hash(const char *text, size_t digit_count);

enum {
    SHA1_DIGITS = 40, /* a commit, or a file that git stores */
    SHA256_DIGITS = 64,
};
