#pragma once

#include "engine/core/error.h"
#include "engine/core/text/span.h"

/* What `brine predict` makes one call of: a file, a line of one, or some rows of CSV. It borrows
 * everything. */
struct job {
    const char *path;
    size_t line;               /* on which `content` starts; 0 for a whole file */
    const char *content_type;  /* a string literal, or NULL */
    const struct error *fault; /* unless it is NULL, this is the answer */
    struct span content;
    uint64_t read_bytes; /* of all the inputs, up to this job's end */

    /* The rest is for CSV, whose rows get a line of output each. */
    struct span header;
    char separator;
    size_t row_count;
};
