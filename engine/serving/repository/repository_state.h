/* Shared by repository.c, which changes the models, and the files that help it or read them. */
#pragma once

#include "engine/serving/repository/repository.h"

#include <limits.h>
#include <pthread.h>

/* What clients have chosen in place of what a model's files say. Starts zeroed. */
struct version_choices {
    char pinned[NAME_MAX + 1]; /* the version that gets all requests, or "" */
    struct region region;
    const char **dropped;
    size_t dropped_count;
};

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
    struct version_choices choices;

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
    struct alias *aliases; /* under change_lock alone */
};

/* Under either lock. NULL if there is none. */
struct entry *repository_find_entry(const struct repository *repository, const char *name);

/* Under either lock. Raises ERROR_NOT_FOUND. */
void repository_raise_unknown(const struct repository *repository, const char *name,
                              struct error *error);

/* Under either lock. Fails as repository_acquire() does. */
struct entry *repository_find_ready(const struct repository *repository, const char *name,
                                    struct error *error);
struct model *entry_find_version(const struct entry *entry, const char *version,
                                 struct error *error);

/* These two take and give up change_lock. */
void repository_begin_change(struct repository *repository, struct scan *scan);
void repository_end_change(struct repository *repository, struct scan *scan);

/* The next six are for the holder of change_lock. */
bool aliases_add(struct repository *repository, const char *name, const char *path,
                 struct error *error);
void aliases_forget_unused(struct repository *repository);
void repository_scan(const struct repository *repository, struct scan *scan);
bool repository_load_found(struct repository *repository, const struct found_model *found,
                           bool keeps_unchanged, struct error *error);
void repository_unload_entry(struct repository *repository, struct entry *entry);
void entry_apply_choices(const struct entry *entry, struct scan *scan);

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
