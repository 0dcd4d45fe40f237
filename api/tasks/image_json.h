/* Images in JSON, as base64 or as data: URLs. They are decoded where they lie in the body, since
 * jansson would be slow to copy them, and its memory is not counted against the limit. */
#pragma once

#include "engine/core/buffer.h"
#include "engine/core/text/span.h"

enum {
    MAX_IMAGE_COUNT = 256 /* in one request */
};

struct encoded_images {
    struct span strings[MAX_IMAGE_COUNT]; /* without their quotes, and still escaped */
    size_t count;
};

/* Finds the string, or the strings of the list, that are the whole body or the first of its members
 * to have one of `keys`, which end with NULL. Faults of syntax are left for the parser to find. */
bool image_json_find(struct span body, const char *const *keys, struct encoded_images *images,
                     struct error *error);

/* Sets `file` to a part of the result, which the caller releases. NULL on failure. */
struct buffer *image_json_decode(struct span string, struct span *file, struct error *error);
