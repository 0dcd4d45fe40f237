/* Finds the models that a path names: a file, a model folder, or a folder of models. */
#pragma once

#include "engine/core/region.h"

/* Zeroed, unless the model's folder is a snapshot in the hub's cache. */
struct hub_origin {
    const char *id; /* "ORG/NAME" */
    const char *commit;
    const char *weights_file; /* or NULL. Other programs may have put more weights there */
};

/* What another server's command line says of a model. Zeroed under Brine's own. */
struct peer_terms {
    bool waits_for_request; /* it is not loaded at start */
    int default_rank;       /* of a model's archives, the one with the highest is the default */
    bool is_pooled_as_in_tei;
    const char *pooling; /* text-embeddings-inference's --pooling, or NULL */
};

struct model_location {
    const char *name;
    const char *version; /* its folder's or its manifest's; or else "1" */
    const char *path;    /* the file, or the model's folder */
    bool has_version_folder;
    struct hub_origin origin;
    /* Why the model cannot be loaded, or NULL. Its versions are unknown then, so it has one. */
    const struct error *failure;

    /* discover_models() sets these only for a version folder. But a Trainer's run among other
     * models is optional too: the server starts without it. */
    double traffic_percent; /* of the requests that name no version */
    bool is_optional;       /* brine.json names only other versions, so they can do without it */
    uint64_t settings_hash; /* of the brine.json beside the version folders, but for its routing */

    bool is_archive; /* `path` is a .mar file. Those of one name are the versions of a model */
    struct peer_terms terms;
};

struct model_locations {
    struct region region; /* release this when done */
    struct model_location *items;
    size_t count;
};

/* Appends to `found`, which starts zeroed. A model's versions follow one another, the oldest first,
 * and share its name. Finding no model is ERROR_NOT_FOUND. A broken model does not
 * fail this, but is listed with its `failure`. */
bool discover_models(const char *path, struct model_locations *found, struct error *error);

/* The last part of its path, or its id on the hub: what a client may know of where it lies. */
const char *location_file_name(const struct model_location *location);

/* True if `next` is a later version of the same model. */
bool is_next_version(const struct model_location *first, const struct model_location *next);

/* Puts the archives of each name together, the oldest version first. */
void gather_archives(struct model_location *locations, size_t count);

/* Of one model's versions, the one with the largest share of requests, or the highest of those. */
const struct model_location *default_location(const struct model_location *versions, size_t count);
