/* Tells, by its first value, which protocol a body is in, for a path that does not say. */
#pragma once

#include "engine/core/text/span.h"

enum body_form {
    BODY_OTHER,          /* a file, a text, CSV, or JSON with neither "instances" nor "inputs" */
    BODY_STRINGS,        /* texts, or images in base64 */
    BODY_NUMBERS,        /* the v1 protocol's tensors, or rows of a table */
    BODY_OPEN_INFERENCE, /* tensors that each have a datatype */
};

/* `keys` ends with NULL, and lists the members to look under. */
enum body_form body_form_of(struct span body, const char *const *keys);
