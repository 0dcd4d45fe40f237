/* Shared by repository.c, which changes the models, and the files that help it or read them. */
#pragma once

#include "engine/serving/repository/repository.h"

#include <pthread.h>

/* One model's name, and the versions that are loaded under it. */
struct entry {
    struct entry *next;
    enum model_state state;
    struct model_list versions; /* the oldest first; the entry holds a reference to each */
    char reason[sizeof((struct error *)NULL)->message];
    uint64_t failed_load_count;
    bool has_failed_last_load;
    uint64_t last_draw; /* under `lock` alone */

    /* Under change_lock alone. */
    bool is_unloaded_on_request;
    bool awaits_start;

    char name[];
};

struct repository {
    struct scheduler *scheduler;
    struct repository_options options;
    atomic_bool has_started;
    struct scan first_scan; /* kept until the start-up models have loaded */

    /* Held through a whole load or unload. Its holder may read the entries without `lock`. */
    pthread_mutex_t change_lock;
    pthread_mutex_t lock; /* held briefly, to read or write the entries */
    struct entry *entries;
};

/* Under either lock. NULL if there is none. */
struct entry *repository_find_entry(const struct repository *repository, const char *name);

/* Under either lock. Raises ERROR_NOT_FOUND. */
void repository_raise_unknown(const struct repository *repository, const char *name,
                              struct error *error);

/* Under either lock. NULL if no version is loaded. */
struct model *entry_default_version(const struct entry *entry);

/* Under change_lock. True if the entry has just these versions, from the same files and with the
 * same shares. */
bool entry_is_up_to_date(const struct entry *entry, const struct found_model *found);

/* NULL if there is none. */
struct model *model_list_find(const struct model_list *list, const char *version);

/* One load of a model, under change_lock. Its owner sets the first four, and zeroes the rest. */
struct load {
    const struct repository *repository;
    const struct entry *entry;
    const struct found_model *found;
    bool keeps_unchanged;

    /* The oldest first, after a failure too. It holds a reference only to those that are new. */
    struct model_list versions;
    const struct model *default_model;
    const struct model *last_warmed;
    bool has_dropped_model;        /* whose warm-up may have grown the arenas */
    struct error optional_failure; /* ERROR_NONE, or why a version was left as it was */
};

/* Changes nothing in the entry. */
bool load_versions(struct load *load, struct error *error);

/* Fails, saying why, if `next` would refuse the requests that `old` takes: its images or text, or
 * where it takes neither, its tensors. */
bool repository_check_successor(const struct model *old, const struct model *next,
                                struct error *error);

/* The same for a version that is to share the requests of the default one. */
bool repository_check_companion(const struct model *usual, const struct model *other,
                                struct error *error);
