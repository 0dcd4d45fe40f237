#include "engine/serving/repository/repository_state.h"

#include "engine/core/allocate.h"
#include "engine/serving/model.h"

#include <stdlib.h>
#include <string.h>

struct entry *repository_find_entry(const struct repository *repository, const char *name)
{
    struct entry *entry = repository->entries;
    while (entry && strcmp(entry->name, name) != 0) {
        entry = entry->next;
    }
    return entry;
}

void repository_raise_unknown(const struct repository *repository, const char *name,
                              struct error *error)
{
    RAISE(error, ERROR_NOT_FOUND, "there is no model named '%.200s'; this server has%s", name,
          repository->entries ? "" : " none");
    for (const struct entry *entry = repository->entries; entry; entry = entry->next) {
        error_append(error, "%s '%s'", entry == repository->entries ? "" : ",", entry->name);
    }
}

struct entry *repository_find_ready(const struct repository *repository, const char *name,
                                    struct error *error)
{
    name = repository_short_name(repository, name);
    struct entry *entry = repository_find_entry(repository, name);
    if (!entry) {
        repository_raise_unknown(repository, name, error);
        return NULL;
    }
    if (entry->state == MODEL_READY) {
        return entry;
    }
    if (entry->state == MODEL_LOADING) {
        RAISE(error, ERROR_INVALID_STATE, "the model '%s' is still loading", name);
    } else {
        RAISE(error, ERROR_INVALID_STATE, "the model '%s' is not loaded: %s", name, entry->reason);
    }
    error->device = backend_device(scheduler_backends(repository->scheduler)->items[0]);
    return NULL;
}

struct model *entry_default_version(const struct entry *entry)
{
    struct model *chosen = NULL;
    for (size_t i = 0; i < entry->versions.count; i++) {
        struct model *model = entry->versions.items[i];
        chosen = !chosen || model->traffic_percent >= chosen->traffic_percent ? model : chosen;
    }
    return chosen;
}

/* TorchServe's clients write 1.0 for the version that a folder calls 1. */
static struct span without_final_zeros(const char *version)
{
    struct span text = span_of(version);
    while (text.size_bytes > 2 && memcmp(span_end(text) - 2, ".0", 2) == 0) {
        text.size_bytes -= 2;
    }
    return text;
}

struct model *entry_find_version(const struct entry *entry, const char *version,
                                 struct error *error)
{
    const struct model_list *versions = &entry->versions;
    struct model *model =
        version ? model_list_find(versions, version) : entry_default_version(entry);
    for (size_t i = 0; version && !model && i < versions->count; i++) {
        if (span_equals(without_final_zeros(version),
                        without_final_zeros(versions->items[i]->version))) {
            model = versions->items[i];
        }
    }
    if (model) {
        return model;
    }
    RAISE(error, ERROR_NOT_FOUND, "model '%s' is served at version", entry->name);
    for (size_t i = 0; i < versions->count; i++) {
        error_append(error, " %s,", versions->items[i]->version);
    }
    error_append(error, " not '%s'", version);
    return NULL;
}

struct model *repository_acquire(struct repository *repository, const char *name,
                                 const char *version, struct error *error)
{
    pthread_mutex_lock(&repository->lock);
    const struct entry *entry = repository_find_ready(repository, name, error);
    struct model *model = entry ? entry_find_version(entry, version, error) : NULL;
    if (model) {
        model_retain(model);
    }
    pthread_mutex_unlock(&repository->lock);
    return model;
}

/* Steps of the golden ratio cover the range more evenly than random draws, so a few requests are
 * enough to meet the shares. Unlike taking turns, they fall into step with no client's pattern. */
static uint64_t next_draw(struct entry *entry)
{
    return entry->last_draw += UINT64_C(0x9e3779b97f4a7c15);
}

static struct model *find_drawn(const struct entry *entry, uint64_t draw)
{
    double left_percent = (double)draw * (100 / 0x1p64);
    struct model *drawn = NULL;
    for (size_t i = 0; left_percent >= 0 && i < entry->versions.count; i++) {
        struct model *model = entry->versions.items[i];
        drawn = model->traffic_percent > 0 ? model : drawn;
        left_percent -= model->traffic_percent;
    }
    return drawn;
}

struct model *repository_route(struct repository *repository, const char *name, uint64_t *draw,
                               struct error *error)
{
    pthread_mutex_lock(&repository->lock);
    struct entry *entry = repository_find_ready(repository, name, error);
    struct model *model = NULL;
    if (entry) {
        *draw = *draw ? *draw : next_draw(entry);
        model = model_retain(find_drawn(entry, *draw));
    }
    pthread_mutex_unlock(&repository->lock);
    return model;
}

bool repository_check_registered(struct repository *repository, const char *name,
                                 struct error *error)
{
    pthread_mutex_lock(&repository->lock);
    const struct entry *entry =
        repository_find_entry(repository, repository_short_name(repository, name));
    bool is_registered =
        (entry && entry->state == MODEL_LOADING) || repository_find_ready(repository, name, error);
    pthread_mutex_unlock(&repository->lock);
    if (!is_registered) {
        error->code = ERROR_NOT_FOUND;
    }
    return is_registered;
}

const char *repository_short_name(const struct repository *repository, const char *name)
{
    const char *found = name;
    size_t count = 0;
    for (size_t i = 0; strchr(name, '/') && i < repository->options.source_count; i++) {
        const struct source *source = &repository->options.sources[i];
        if (source->full_name && strcmp(source->full_name, name) == 0) {
            return source->name;
        }
        if (source->origin.id && strcmp(source->origin.id, name) == 0) {
            found = source->name;
            count++;
        }
    }
    return count == 1 ? found : name;
}

const struct source *repository_named_source(const struct repository *repository, const char *name)
{
    for (size_t i = 0; i < repository->options.source_count; i++) {
        const struct source *source = &repository->options.sources[i];
        if (source->name && strcmp(source->name, name) == 0) {
            return source;
        }
    }
    return NULL;
}

const char *repository_full_name(const struct repository *repository, const char *name)
{
    const struct source *source = repository_named_source(repository, name);
    return source && source->full_name ? source->full_name : name;
}

/* Takes a reference to each version of the entries from `first` up to, but not including, `end`. */
static bool retain_versions(const struct entry *first, const struct entry *end,
                            struct model_list *list, struct error *error)
{
    size_t count = 0;
    for (const struct entry *entry = first; entry != end; entry = entry->next) {
        count += entry->versions.count;
    }
    *list = (struct model_list){ALLOCATE(struct model *, count, error), 0};
    for (const struct entry *entry = first; list->items && entry != end; entry = entry->next) {
        for (size_t i = 0; i < entry->versions.count; i++) {
            list->items[list->count++] = model_retain(entry->versions.items[i]);
        }
    }
    return list->items != NULL;
}

bool repository_acquire_all(struct repository *repository, const char *name,
                            struct model_list *list, struct error *error)
{
    pthread_mutex_lock(&repository->lock);
    bool ok;
    if (name) {
        const struct entry *entry = repository_find_ready(repository, name, error);
        ok = entry && retain_versions(entry, entry->next, list, error);
    } else {
        ok = retain_versions(repository->entries, NULL, list, error);
    }
    pthread_mutex_unlock(&repository->lock);
    return ok;
}

bool repository_acquire_defaults(struct repository *repository, struct model_list *list,
                                 struct error *error)
{
    pthread_mutex_lock(&repository->lock);
    size_t count = 0;
    for (const struct entry *entry = repository->entries; entry; entry = entry->next) {
        count++;
    }
    *list = (struct model_list){ALLOCATE(struct model *, count, error), 0};
    for (const struct entry *entry = repository->entries; list->items && entry;
         entry = entry->next) {
        if (entry->versions.count > 0) {
            list->items[list->count++] = model_retain(entry_default_version(entry));
        }
    }
    pthread_mutex_unlock(&repository->lock);
    return list->items != NULL;
}

void model_list_release(struct model_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        model_release(list->items[i]);
    }
    free(list->items);
    *list = (struct model_list){0};
}

/* Copies the strings. */
static bool add_row(struct model_index *index, struct index_row row, struct error *error)
{
    struct region *region = &index->region;
    struct index_row copy = row;
    if (!(copy.name = region_format(region, error, "%s", row.name)) ||
        !(copy.reason = region_format(region, error, "%s", row.reason)) ||
        (row.version && !(copy.version = region_format(region, error, "%s", row.version))) ||
        !REGION_GROW(region, index->rows, index->count, error)) {
        return false;
    }
    index->rows[index->count++] = copy;
    return true;
}

static bool add_entry_rows(struct model_index *index, const struct entry *entry,
                           struct error *error)
{
    struct index_row row = {entry->name,
                            NULL,
                            entry->state,
                            entry->reason,
                            .failed_load_count = entry->failed_load_count,
                            .has_failed_last_load = entry->has_failed_last_load};
    bool ok = entry->versions.count > 0 || add_row(index, row, error);
    for (size_t i = 0; ok && i < entry->versions.count; i++) {
        row.version = entry->versions.items[i]->version;
        row.traffic_percent = entry->versions.items[i]->traffic_percent;
        ok = add_row(index, row, error);
    }
    return ok;
}

static bool add_known_rows(const struct repository *repository, struct model_index *index,
                           struct error *error)
{
    bool ok = true;
    for (const struct entry *entry = repository->entries; ok && entry; entry = entry->next) {
        ok = add_entry_rows(index, entry, error);
    }
    return ok;
}

bool repository_index_known(struct repository *repository, struct model_index *index,
                            struct error *error)
{
    pthread_mutex_lock(&repository->lock);
    bool ok = add_known_rows(repository, index, error);
    pthread_mutex_unlock(&repository->lock);
    return ok;
}

bool repository_index(struct repository *repository, struct model_index *index, struct error *error)
{
    struct scan scan = {0};
    sources_scan(repository->options.sources, repository->options.source_count, false, &scan);
    bool ok = scan.failure.code != ERROR_ALLOCATION_FAILED;
    if (!ok) {
        *error = scan.failure;
    }
    pthread_mutex_lock(&repository->lock);
    ok = ok && add_known_rows(repository, index, error);
    for (size_t i = 0; ok && i < scan.model_count; i++) {
        const char *name = scan.models[i].versions->name;
        ok = repository_find_entry(repository, name) ||
             add_row(index, (struct index_row){name, .state = MODEL_UNAVAILABLE, .reason = ""},
                     error);
    }
    pthread_mutex_unlock(&repository->lock);
    scan_release(&scan);
    return ok;
}
