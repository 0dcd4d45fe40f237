#include "engine/serving/repository/repository_state.h"

#include "engine/core/allocate.h"
#include "engine/serving/model.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void report(const struct repository *repository, enum repository_event event,
                   const char *name, const struct model *model, const struct error *error)
{
    if (repository->options.on_event) {
        repository->options.on_event(event, name, model, error);
    }
}

static struct entry *add_entry(struct repository *repository, const char *name, struct error *error)
{
    size_t name_bytes = strlen(name) + 1;
    struct entry *entry = allocate_at(1, sizeof *entry + name_bytes, HERE, error);
    if (!entry) {
        return NULL;
    }
    memcpy(entry->name, name, name_bytes);
    entry->state = MODEL_LOADING;
    struct entry **link = &repository->entries;
    while (*link) {
        link = &(*link)->next;
    }
    pthread_mutex_lock(&repository->lock);
    *link = entry;
    pthread_mutex_unlock(&repository->lock);
    return entry;
}

/* Frees the list, and each of its models that is not among `kept`. */
static void retire_versions(struct scheduler *scheduler, struct model_list versions,
                            struct model_list kept)
{
    size_t count = 0;
    for (size_t i = 0; i < versions.count; i++) {
        struct model *model = versions.items[i];
        if (model_list_find(&kept, model->version) != model) {
            versions.items[count++] = model;
            scheduler_hurry(scheduler, model);
        }
    }
    for (size_t i = 0; i < count; i++) {
        model_retire(versions.items[i]);
    }
    free(versions.items);
    malloc_trim(0); /* a model is thousands of small blocks, which malloc would keep resident */
}

/* Under both locks. */
static void set_state(struct entry *entry, enum model_state state, const char *reason)
{
    entry->state = state;
    snprintf(entry->reason, sizeof entry->reason, "%s", reason);
}

static void update_entry(struct repository *repository, struct entry *entry, enum model_state state,
                         const char *reason)
{
    pthread_mutex_lock(&repository->lock);
    set_state(entry, state, reason);
    pthread_mutex_unlock(&repository->lock);
}

static void note_failure(struct repository *repository, struct entry *entry,
                         const struct error *error)
{
    pthread_mutex_lock(&repository->lock);
    set_state(entry, entry->versions.count > 0 ? MODEL_READY : MODEL_UNAVAILABLE, error->message);
    entry->failed_load_count++;
    entry->has_failed_last_load = true;
    pthread_mutex_unlock(&repository->lock);
}

/* Gives the entry the load's versions and their shares at once, and returns those that it had. */
static struct model_list swap_versions(struct repository *repository, struct entry *entry,
                                       const struct load *load)
{
    pthread_mutex_lock(&repository->lock);
    struct model_list old = entry->versions;
    entry->versions = load->versions;
    for (size_t i = 0; i < load->found->version_count; i++) {
        const struct model_location *location = &load->found->versions[i];
        struct model *model = model_list_find(&entry->versions, location->version);
        if (model) {
            model->traffic_percent = location->traffic_percent;
        }
    }
    set_state(entry, MODEL_READY, "");
    entry->has_failed_last_load = load->optional_failure.code != ERROR_NONE;
    pthread_mutex_unlock(&repository->lock);
    return old;
}

/* A GPU's captured graphs point into the worker's arena, which all models share. A load or an
 * unload may move that arena, so the other models capture theirs again. */
static void warm_again(const struct repository *repository, const struct model *just_warmed)
{
    for (int pass = just_warmed ? 1 : 0; pass < 2; pass++) {
        for (const struct entry *entry = repository->entries; entry; entry = entry->next) {
            for (size_t i = 0; i < entry->versions.count; i++) {
                if (entry->versions.items[i] != just_warmed) {
                    model_warm_again(repository->scheduler, entry->versions.items[i]);
                }
            }
        }
    }
}

static void release_arenas(const struct repository *repository)
{
    scheduler_release_arenas(repository->scheduler);
    warm_again(repository, NULL);
}

static struct entry *next_to_start(const struct repository *repository)
{
    struct entry *entry = repository->entries;
    while (entry && !entry->awaits_start) {
        entry = entry->next;
    }
    return entry;
}

static void report_versions(const struct repository *repository, const struct entry *entry,
                            const struct model_list *old)
{
    const struct model_list *versions = &entry->versions;
    size_t new_count = 0;
    for (size_t i = 0; i < versions->count; i++) {
        if (model_list_find(old, versions->items[i]->version) != versions->items[i]) {
            report(repository, EVENT_LOADED, entry->name, versions->items[i], NULL);
            new_count++;
        }
    }
    for (size_t i = 0; (versions->count > 1 || new_count == 0) && i < versions->count; i++) {
        report(repository, EVENT_ROUTED, entry->name, versions->items[i], NULL);
    }
}

static bool load_entry(struct repository *repository, struct entry *entry,
                       const struct found_model *found, bool keeps_unchanged, struct error *error)
{
    report(repository, EVENT_LOADING, entry->name, NULL, NULL);
    if (entry->state != MODEL_READY) {
        update_entry(repository, entry, MODEL_LOADING, "");
    }
    struct load load = {repository, entry, found, .keeps_unchanged = keeps_unchanged};
    bool is_loaded = load_versions(&load, error);
    struct model_list unused = load.versions;
    if (is_loaded) {
        entry->is_unloaded_on_request = false;
        entry->awaits_start = false;
        unused = swap_versions(repository, entry, &load);
        report_versions(repository, entry, &unused);
    } else {
        note_failure(repository, entry, error);
    }
    if (is_loaded && load.optional_failure.code != ERROR_NONE) {
        note_failure(repository, entry, &load.optional_failure);
        report(repository, EVENT_LOAD_FAILED, entry->name, NULL, &load.optional_failure);
    }
    retire_versions(repository->scheduler, unused, entry->versions);
    if (load.has_dropped_model || (!is_loaded && load.last_warmed)) {
        release_arenas(repository); /* the wasted warm-up may have grown them */
    } else if (load.last_warmed && !next_to_start(repository)) {
        warm_again(repository, load.last_warmed);
    }
    return is_loaded;
}

bool repository_load_found(struct repository *repository, const struct found_model *found,
                           bool keeps_unchanged, struct error *error)
{
    const char *name = found->versions->name;
    struct entry *entry = repository_find_entry(repository, name);
    if (!entry) {
        entry = add_entry(repository, name, error);
    }
    if (entry && load_entry(repository, entry, found, keeps_unchanged, error)) {
        return true;
    }
    report(repository, EVENT_LOAD_FAILED, name, NULL, error);
    return false;
}

static void forget_choices(struct entry *entry)
{
    region_release(&entry->choices.region);
    entry->choices = (struct version_choices){0};
}

void repository_unload_entry(struct repository *repository, struct entry *entry)
{
    forget_choices(entry);
    pthread_mutex_lock(&repository->lock);
    struct model_list versions = entry->versions;
    entry->versions = (struct model_list){0};
    entry->has_failed_last_load = false;
    set_state(entry, MODEL_UNLOADING, "unloaded");
    pthread_mutex_unlock(&repository->lock);
    retire_versions(repository->scheduler, versions, entry->versions);
    entry->awaits_start = false;
    update_entry(repository, entry, MODEL_UNAVAILABLE, "unloaded");
    if (versions.count > 0) {
        release_arenas(repository);
        report(repository, EVENT_UNLOADED, entry->name, NULL, NULL);
    }
}

struct repository *repository_create(struct scheduler *scheduler,
                                     const struct repository_options *options, struct error *error)
{
    struct repository *repository = ALLOCATE(struct repository, 1, error);
    if (!repository) {
        return NULL;
    }
    repository->scheduler = scheduler;
    repository->options = *options;
    pthread_mutex_init(&repository->change_lock, NULL);
    pthread_mutex_init(&repository->lock, NULL);

    struct scan *scan = &repository->first_scan;
    sources_scan(options->sources, options->source_count, !options->may_be_empty, scan);
    bool ok = scan->failure.code == ERROR_NONE;
    if (!ok) {
        *error = scan->failure;
    }
    if (options->serves_only_default_version) {
        scan_keep_default_versions(scan);
    }
    for (size_t i = 0; ok && i < scan->model_count; i++) {
        if (found_model_waits(&scan->models[i])) {
            continue;
        }
        struct entry *entry = add_entry(repository, scan->models[i].versions->name, error);
        ok = entry != NULL;
        if (entry) {
            entry->awaits_start = true;
            entry_apply_choices(entry, scan);
        }
    }
    if (!ok) {
        repository_destroy(repository);
        return NULL;
    }
    return repository;
}

void repository_destroy(struct repository *repository)
{
    if (!repository) {
        return;
    }
    while (repository->entries) {
        struct entry *entry = repository->entries;
        repository->entries = entry->next;
        retire_versions(repository->scheduler, entry->versions, (struct model_list){0});
        region_release(&entry->choices.region);
        free(entry);
    }
    aliases_forget_unused(repository);
    scan_release(&repository->first_scan);
    free(repository);
}

bool repository_start_next(struct repository *repository, struct error *error)
{
    pthread_mutex_lock(&repository->change_lock);
    struct entry *entry = next_to_start(repository);
    const struct found_model *found =
        entry ? scan_find(&repository->first_scan, entry->name) : NULL;
    bool ok = !entry || load_entry(repository, entry, found, true, error);
    if (!ok && (repository->options.starts_without_failed_models ||
                (found->version_count == 1 && found->versions->is_optional))) {
        report(repository, EVENT_LOAD_FAILED, entry->name, NULL, error);
        entry->awaits_start = false;
        ok = true;
    } else if (!ok) {
        error_add_context(error, "%s", entry->name);
    }
    if (!next_to_start(repository)) {
        scan_release(&repository->first_scan);
        atomic_store(&repository->has_started, true);
    }
    pthread_mutex_unlock(&repository->change_lock);
    return ok;
}

bool repository_has_started(const struct repository *repository)
{
    return atomic_load(&repository->has_started);
}

void repository_begin_change(struct repository *repository, struct scan *scan)
{
    pthread_mutex_lock(&repository->change_lock);
    aliases_forget_unused(repository);
    repository_scan(repository, scan);
}

void repository_end_change(struct repository *repository, struct scan *scan)
{
    scan_release(scan);
    pthread_mutex_unlock(&repository->change_lock);
}

static bool fail_to_find(const struct repository *repository, const struct scan *scan,
                         const char *name, struct error *error)
{
    if (scan->failure.code != ERROR_NONE) {
        *error = scan->failure;
    } else if (repository_find_entry(repository, name)) {
        RAISE(error, ERROR_NOT_FOUND, "the files of the model '%s' are gone", name);
    } else {
        repository_raise_unknown(repository, name, error);
    }
    return false;
}

bool repository_load(struct repository *repository, const char *name, struct error *error)
{
    name = repository_short_name(repository, name);
    struct scan scan;
    repository_begin_change(repository, &scan);
    const struct found_model *found = scan_find(&scan, name);
    struct entry *entry = repository_find_entry(repository, name);
    /* If nothing seems to have changed, the caller may know of a change that no file here shows. */
    bool ok = found ? repository_load_found(repository, found,
                                            entry && !entry_is_up_to_date(entry, found), error)
                    : fail_to_find(repository, &scan, name, error);
    if (!found && entry) {
        note_failure(repository, entry, error);
    }
    if (ok && entry) {
        forget_choices(entry);
    }
    repository_end_change(repository, &scan);
    return ok;
}

bool repository_unload(struct repository *repository, const char *name, struct error *error)
{
    name = repository_short_name(repository, name);
    struct scan scan;
    repository_begin_change(repository, &scan);
    struct entry *entry = repository_find_entry(repository, name);
    if (!entry && (scan_find(&scan, name) || fail_to_find(repository, &scan, name, error))) {
        entry = add_entry(repository, name, error); /* so that a rescan leaves it alone */
    }
    if (entry) {
        entry->is_unloaded_on_request = true;
        repository_unload_entry(repository, entry);
    }
    repository_end_change(repository, &scan);
    return entry != NULL;
}

static bool needs_loading(const struct repository *repository, const struct found_model *found)
{
    const struct entry *entry = repository_find_entry(repository, found->versions->name);
    if (!entry || entry->state != MODEL_READY) {
        return !found_model_waits(found) && (!entry || !entry->is_unloaded_on_request);
    }
    return entry->has_failed_last_load || !entry_is_up_to_date(entry, found);
}

static void remove_missing(struct repository *repository, const struct scan *scan)
{
    struct entry **link = &repository->entries;
    while (*link) {
        struct entry *entry = *link;
        if (scan_find(scan, entry->name)) {
            link = &entry->next;
            continue;
        }
        repository_unload_entry(repository, entry);
        pthread_mutex_lock(&repository->lock);
        *link = entry->next;
        pthread_mutex_unlock(&repository->lock);
        free(entry);
    }
}

bool repository_rescan(struct repository *repository, struct error *error)
{
    struct scan scan;
    repository_begin_change(repository, &scan);
    /* A model may only seem to be gone because its source could not be read. */
    bool is_complete = scan.failure.code == ERROR_NONE;
    if (is_complete) {
        remove_missing(repository, &scan);
    }
    for (const struct entry *entry = repository->entries; entry; entry = entry->next) {
        entry_apply_choices(entry, &scan);
    }
    for (size_t i = 0; i < scan.model_count; i++) {
        if (needs_loading(repository, &scan.models[i])) {
            repository_load_found(repository, &scan.models[i], true, error);
        }
    }
    if (!is_complete) {
        *error = scan.failure;
    }
    repository_end_change(repository, &scan);
    return is_complete;
}
