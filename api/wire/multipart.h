/* Reads a multipart/form-data body (RFC 7578) that is whole in memory, with no copy. */
#pragma once

#include "engine/json/json_reader.h"

/* A body, or one part of a form. */
struct upload {
    struct span content;
    struct span content_type; /* the header's value; empty if there is none */
};

/* Ignores the type's parameters and its letter case. */
bool upload_has_type(const struct upload *upload, const char *media_type);

/* The value of one of the type's parameters, without its quotes. Empty if there is none. */
struct span upload_parameter(const struct upload *upload, const char *name);

enum {
    MAX_FORM_INPUT_COUNT = 256
};

/* Fills `inputs` with the parts named "data" or "body", as TorchServe's clients send them. If there
 * are none, it takes those with one of `other_names`, which end with NULL; or else the files; or
 * else the only part. The others are added to `options`, as api/wire/request_options.h keeps them.
 * Returns the count of inputs, or 0 on failure. */
size_t multipart_find_inputs(const struct upload *form, const char *const *other_names,
                             struct upload inputs[MAX_FORM_INPUT_COUNT], json_t **options,
                             struct error *error);
