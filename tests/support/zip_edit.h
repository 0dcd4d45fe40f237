/* New zip archives, and changed copies. Each function fails the test instead of returning an error.
 */
#pragma once

#include "tests/support/files.h"

#include <stdbool.h>

struct zip_edit {
    const char *member;   /* how its name ends; NULL to change none */
    const char *old_text; /* every occurrence, with ' for " and ` for '; NULL for all of it */
    const char *new_text; /* likewise; NULL removes the member */
    const char *new_name; /* or NULL */
    bool deflates;        /* every member */
    struct path source;
};

/* Writes a scratch file named model.pt2, and returns its path. */
#define EDIT_ZIP(path, ...) edit_zip((struct zip_edit){__VA_ARGS__, .source = (path)})
struct path edit_zip(struct zip_edit edit);

/* Moves these files of a folder, whose names end with NULL, into model.mar there. Its manifest's
 * "model" has these members, with ' for ". */
void pack_archive(struct path folder, const char *const *names, const char *members);
