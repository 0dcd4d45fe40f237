/* Rows as JSON objects. They are scanned in place, as jansson would take many times their size. */
#pragma once

#include "engine/prep/rows/table.h"

struct json_rows {
    bool is_list;
    bool are_instances; /* they lie under "instances", which counts as "inputs" does */
    struct span inside; /* of the rows' brackets, if they lie under "inputs"; else zeroed */
};

/* Takes an object, a list of objects, or one object after another, alone or under "inputs". The
 * caller parses what surrounds `inside`. No row may have a key in `option_names`, which ends with
 * NULL, unless that is a column. */
bool json_rows_add(struct prediction *prediction, struct span body, const char *const *option_names,
                   struct json_rows *rows, struct error *error);
