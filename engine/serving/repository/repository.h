/* The models of one server. These functions are thread-safe. Those that load or unload block their
 * caller and run one at a time, while lookups and requests go on. */
#pragma once

#include "engine/serving/repository/preparation.h"
#include "engine/serving/repository/sources.h"

struct repository;

enum repository_event {
    EVENT_LOADING,
    EVENT_LOADED,      /* once for each version that was read, with its model */
    EVENT_ROUTED,      /* then once for each version, unless a lone one has just been read */
    EVENT_LOAD_FAILED, /* with the error; not if that ends the start-up, when the caller gets it */
    EVENT_UNLOADED,
};

struct repository_options {
    const struct source *sources; /* borrowed */
    size_t source_count;
    bool may_be_empty;
    /* Reports each event, for the log. May be NULL. */
    void (*on_event)(enum repository_event event, const char *name, const struct model *model,
                     const struct error *error);
    struct preparation preparation;
    bool serves_only_default_version; /* of each start-up model */
    bool starts_without_failed_models;
};

/* Borrows the scheduler, and finds the start-up models without reading their weights. */
struct repository *repository_create(struct scheduler *scheduler,
                                     const struct repository_options *options, struct error *error);

/* Drain the scheduler and release every model first. Accepts NULL. */
void repository_destroy(struct repository *repository);

/* Loads one more of the start-up models. A failure names the model. */
bool repository_start_next(struct repository *repository, struct error *error);

/* True once every start-up model has loaded, whatever later loads do. */
bool repository_has_started(const struct repository *repository);

/* Reads and warms up each of a model's versions that is new or has changed, or all of them if
 * nothing seems to have, then swaps them and their shares of requests in at once. Returns when the
 * old ones are freed. A failure changes nothing. It also fails if a new version cannot take what
 * the old one took. The name is never used as a path: it is only compared with the names found
 * under the sources. */
bool repository_load(struct repository *repository, const char *name, struct error *error);

/* Returns when the model's requests have finished and its memory is free. */
bool repository_unload(struct repository *repository, const char *name, struct error *error);

/* The next three are TorchServe's changes. What they choose outranks the model's files until
 * repository_load() or an unload. */

/* Loads the version that lies in the file or folder of this name, or else the model of this name.
 * Requests go on to the versions that had them. `wanted_name` is NULL, or renames the model.
 * Returns a reference to that version, for model_release(). */
struct model *repository_register(struct repository *repository, const char *file_name,
                                  const char *wanted_name, struct error *error);

/* Gives a loaded version all the requests that name none. */
bool repository_set_default(struct repository *repository, const char *name, const char *version,
                            struct error *error);

/* Unloads one version, or the default one if `version` is NULL. While the model has others, that
 * must be one with no share of the requests. */
bool repository_unregister(struct repository *repository, const char *name, const char *version,
                           struct error *error);

/* Loads the models that are new or whose files have changed, but for those unloaded on request,
 * and unloads those that are gone. Only a source that cannot be read fails this. */
bool repository_rescan(struct repository *repository, struct error *error);

/* Returns a reference, for model_release(). `version` may be NULL for the default one, which has
 * the largest share of requests. "1" and "1.0" are the same version. Fails with ERROR_NOT_FOUND, or
 * with ERROR_INVALID_STATE for a known model that is not loaded. */
struct model *repository_acquire(struct repository *repository, const char *name,
                                 const char *version, struct error *error);

/* The same for a request that names no version, which goes to one by their shares. The request
 * keeps `draw`, which starts at 0, and so gets the same version again unless the shares change. */
struct model *repository_route(struct repository *repository, const char *name, uint64_t *draw,
                               struct error *error);

/* Fails with ERROR_NOT_FOUND unless the model is loaded or loading. */
bool repository_check_registered(struct repository *repository, const char *name,
                                 struct error *error);

/* The name of the one model that has this ORG/NAME, by its source's name or its repository of the
 * hub, or else `name` itself. Each function that takes a model's name does this first. */
const char *repository_short_name(const struct repository *repository, const char *name);

/* NULL unless a source gives a model this name. */
const struct source *repository_named_source(const struct repository *repository, const char *name);

/* The model's ORG/NAME if it has one, or else `name` itself. */
const char *repository_full_name(const struct repository *repository, const char *name);

struct model_list {
    struct model **items;
    size_t count;
};

/* Lists every loaded version of one model, the oldest first, or of all if `name` is NULL. Fails as
 * repository_acquire() does. Call model_list_release() after a success. */
bool repository_acquire_all(struct repository *repository, const char *name,
                            struct model_list *list, struct error *error);

/* Lists the default version of each loaded model. */
bool repository_acquire_defaults(struct repository *repository, struct model_list *list,
                                 struct error *error);

void model_list_release(struct model_list *list);

enum model_state {
    MODEL_UNAVAILABLE,
    MODEL_LOADING,
    MODEL_READY, /* during a reload too */
    MODEL_UNLOADING,
};

struct index_row {
    const char *name;
    const char *version; /* NULL unless it is ready */
    enum model_state state;
    const char *reason; /* why the latest load failed, or "unloaded", or "" */
    double traffic_percent;
    /* A model's rows share these two. */
    uint64_t failed_load_count;
    bool has_failed_last_load;
};

/* Starts zeroed. Release its region afterwards. */
struct model_index {
    struct region region;
    struct index_row *rows;
    size_t count;
};

/* Lists every model that is loaded, or that a load or an unload has named. */
bool repository_index_known(struct repository *repository, struct model_index *index,
                            struct error *error);

/* Lists every model that is known or lies under the sources. Reads the disk. */
bool repository_index(struct repository *repository, struct model_index *index,
                      struct error *error);
