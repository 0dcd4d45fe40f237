#include "server/hub/hub.h"

#include "engine/import/files/folder.h"
#include "engine/import/importer.h"
#include "server/hub/hub_repository.h"
#include "server/log/log.h"

#include <unistd.h>

/* The revision moves only once its files are there, so a failed update leaves the old copy. */
static bool update(struct hub_repository *repository, const char **weights_file,
                   struct error *error)
{
    const char *revision = repository->address.revision;
    bool is_pinned = is_hash(revision, SHA1_DIGITS);
    const char *cached_commit = repository->commit;
    if ((!is_pinned && !listing_ask_commit(repository, error)) ||
        !listing_read(repository, error) || !needed_files_fetch(repository, weights_file, error)) {
        return false;
    }
    if (cached_commit && strcmp(cached_commit, repository->commit) == 0) {
        return true;
    }
    const char *path = cache_path(repository, error, "refs/%s", revision);
    return path && cache_write_text(path, repository->commit, error);
}

static bool use_cache(struct hub_repository *repository, const char **weights_file,
                      struct error *error)
{
    *weights_file = NULL;
    const char *snapshot = repository->commit ? snapshot_path(repository, "", error) : "";
    if (!snapshot) {
        return false;
    }
    if (!is_folder(snapshot)) {
        return FAIL(error, ERROR_NOT_FOUND, "it is not in the cache at %.600s",
                    repository->settings->cache_folder);
    }
    if (!listing_read(repository, error)) {
        return false;
    }
    if (!repository->files) {
        log_info("%s: the cache has no list of its files, so Brine cannot tell if some are missing",
                 repository->address.id);
        return true;
    }
    return needed_files_fetch(repository, weights_file, error);
}

static bool update_or_use_cache(struct hub_repository *repository, const char **weights_file,
                                struct error *error)
{
    const char *cached_commit = repository->commit;
    repository->client = hub_client_create(repository->settings, error);
    bool is_updated = repository->client && update(repository, weights_file, error);
    hub_client_destroy(repository->client);
    repository->client = NULL;
    if (is_updated || repository->lacks_revision || stop_is_asked()) {
        return is_updated;
    }
    struct error ignored;
    repository->commit = cached_commit;
    if (!use_cache(repository, weights_file, &ignored)) {
        return false;
    }
    log_info("%s: using the cached copy, as it cannot be updated: %s", repository->address.id,
             error->message);
    return true;
}

static bool get_snapshot(struct hub_repository *repository, const char **weights_file,
                         struct error *error)
{
    if (!hub_find_commit(repository->settings->cache_folder, &repository->address,
                         &repository->commit, repository->region, error)) {
        return false;
    }
    if (!repository->settings->is_offline) {
        return update_or_use_cache(repository, weights_file, error);
    }
    bool is_cached = use_cache(repository, weights_file, error);
    if (!is_cached && error->code == ERROR_NOT_FOUND) {
        error_append(error, ", and HF_HUB_OFFLINE forbids a download");
    }
    return is_cached;
}

static bool describe(struct hub_repository *repository, struct source *source, struct error *error)
{
    const struct hub_address *address = &repository->address;
    if (!source->name) {
        source->name = address->name;
        source->full_name = address->id;
    }
    source->origin.id = address->id;
    source->origin.commit = repository->commit;
    source->path = cache_path(repository, error, "snapshots/%s", repository->commit);
    if (source->path) {
        log_info("%s: commit %s, in %s", address->id, repository->commit,
                 repository->settings->cache_folder);
    }
    return source->path != NULL;
}

bool hub_fetch(const char *address, bool may_show_progress, struct source *source,
               struct region *region, struct error *error)
{
    struct hub_settings settings;
    struct hub_repository repository = {.settings = &settings, .region = region};
    if (!hub_address_parse(address, &repository.address, region, error) ||
        !hub_settings_read(&settings, region, error)) {
        return false;
    }
    repository.shows_progress =
        may_show_progress && !settings.hides_progress && isatty(STDERR_FILENO);
    repository.folder_name = hub_folder_name(&repository.address, region, error);
    bool is_fetched = repository.folder_name &&
                      get_snapshot(&repository, &source->origin.weights_file, error) &&
                      describe(&repository, source, error);
    json_decref(repository.files);
    if (!is_fetched) {
        error_add_context(error, "%s", address);
    }
    return is_fetched;
}

/* A base that cannot be had is left to the load, whose refusal says how to name another. */
static bool fetch_base(const struct model_location *location, bool may_show_progress,
                       struct region *region, struct error *error)
{
    const char *address;
    if (!model_find_absent_base(location, &address, region, error)) {
        return false;
    }
    if (!address || hub_fetch(address, may_show_progress, &(struct source){0}, region, error)) {
        return true;
    }
    log_info("%s: cannot get the adapter's base: %s", location->name, error->message);
    return !stop_is_asked();
}

bool hub_fetch_bases(const struct source *source, bool may_show_progress, struct error *error)
{
    struct model_locations found = {0};
    struct error cause = {0};
    bool is_done = source_discover(source, &found, &cause) || had_memory(&cause, error);
    for (size_t i = 0; is_done && i < found.count; i++) {
        /* The models inside a folder of models have longer paths than the source's. */
        if (strlen(found.items[i].path) <= strlen(source->path)) {
            is_done = fetch_base(&found.items[i], may_show_progress, &found.region, error);
        }
    }
    region_release(&found.region);
    return is_done;
}
