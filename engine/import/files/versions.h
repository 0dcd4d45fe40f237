/* Which of a model's version folders are served, and which get the requests that name none. */
#pragma once

#include "engine/import/files/folder.h"

struct model_files;

struct version {
    const char *name; /* its folder's */
    double traffic_percent;
    bool is_named; /* by default_version or traffic in brine.json */
    bool is_served;
};

struct versions {
    struct version *items; /* the oldest first */
    size_t count;
    bool is_routed;         /* brine.json names versions */
    uint64_t settings_hash; /* of the rest of that file */
};

/* As in Triton, a version is digits, of which the first is not 0. */
bool is_version_name(const char *folder_name);

bool has_version_folders(const struct folder *folder);

/* Finds the versions that config.pbtxt's policy chooses, or else the highest, and those that
 * brine.json names. Finds none for a folder without versions. If brine.json is at fault, `chosen`
 * still lists them all. */
bool choose_versions(const struct folder *folder, struct versions *chosen, struct region *region,
                     struct error *error);

/* Fails if the model's settings name versions from a place where choose_versions() does not look.
 */
bool check_routing_was_read(const struct model_files *files, struct error *error);
