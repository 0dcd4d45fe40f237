/* The classes that a client proposes for zero-shot classification, and a sentence about each. */
#pragma once

#include "engine/core/region.h"
#include "engine/json/json_reader.h"

struct candidates {
    struct span *labels;
    struct span *hypotheses; /* the template, with each label in its place */
    size_t count;            /* from 1 to MAX_TEXT_COUNT */
};

/* Reads the options "candidate_labels" and "hypothesis_template". The labels are a list, or a
 * string that holds a JSON list or has commas between them. The result lives in `region`. */
bool candidates_read(struct candidates *candidates, struct json_field options,
                     const char *usual_template, struct region *region);
