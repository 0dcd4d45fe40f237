/* The paths that a server was given, and the models that lie there now. */
#pragma once

#include "engine/import/files/discover.h"

struct source {
    const char *name; /* unless NULL, renames the one model at the path */
    const char *path;
    struct hub_origin origin; /* such a source has a name */
    const char *full_name;    /* ORG/NAME, if `name` is only the end of that; or NULL */
    struct peer_terms terms;
};

/* As discover_models(), with the source's name. */
bool source_discover(const struct source *source, struct model_locations *found,
                     struct error *error);

/* The versions of one model that should be served, the oldest first. */
struct found_model {
    const struct model_location *versions;
    size_t version_count;
};

/* Starts zeroed. */
struct scan {
    struct model_locations locations; /* its region holds all that is below */
    struct found_model *models;
    size_t model_count;
    /* ERROR_NONE, or why a source could not be read. That source's models are missing. */
    struct error failure;
};

/* Goes on past a source that fails. A folder with no model in it, or two models of one name, fail
 * the scan only if `needs_models`. Otherwise a model that is broken fails only its own load. */
void sources_scan(const struct source *sources, size_t source_count, bool needs_models,
                  struct scan *scan);

const struct found_model *scan_find(const struct scan *scan, const char *name);

/* True if none of its versions is to be loaded before a client asks. */
bool found_model_waits(const struct found_model *model);

void scan_release(struct scan *scan);

/* Leaves each model only its default version, which then gets every request. */
void scan_keep_default_versions(struct scan *scan);

/* Takes one version out of a model that has others. If it had a share of the requests, the default
 * among the others gets that. */
void scan_drop_version(struct scan *scan, const struct found_model *model, const char *version);

/* Gives one version all of a model's requests. Does nothing if the model lacks it. */
void scan_pin_version(struct scan *scan, const struct found_model *model, const char *version);

/* The fingerprint changes whenever one of the version's files, or one that all versions share, is
 * added, removed, replaced or written to. It does not change with the other versions or with the
 * routing. Fails for a model that the scan found to be broken. */
bool location_fingerprint(const struct model_location *location, uint64_t *fingerprint,
                          struct error *error);
