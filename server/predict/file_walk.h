/* Visits the files under a path, in the order of their names' bytes. */
#pragma once

#include "engine/core/error.h"

#include <stddef.h>
#include <sys/stat.h>

struct file_walk {
    /* Gets a file's `status`, or else the `fault` that keeps a file or folder from being read.
     * False ends the walk. */
    bool (*visit)(void *context, const char *path, const struct stat *status,
                  const struct error *fault);
    void *context;
    /* A folder with more names is listed several times, so that memory stays bounded. */
    size_t most_name_count;
};

/* Follows links. Inside a folder it passes over dot names, pipes and devices, and the file that
 * standard output goes to. "-" is standard input. False if the visitor has ended the walk. */
bool file_walk_run(const struct file_walk *walk, const char *path);
