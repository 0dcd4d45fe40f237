/* Makes the versions that are to replace an entry's, and keeps those whose files have not changed.
 */
#include "engine/serving/repository/repository_state.h"

#include "engine/core/allocate.h"
#include "engine/serving/model.h"

#include <string.h>

struct model *model_list_find(const struct model_list *list, const char *version)
{
    for (size_t i = 0; i < list->count; i++) {
        if (list->items[i] && strcmp(list->items[i]->version, version) == 0) {
            return list->items[i];
        }
    }
    return NULL;
}

bool entry_is_up_to_date(const struct entry *entry, const struct found_model *found)
{
    bool is_same = entry->versions.count == found->version_count;
    for (size_t i = 0; is_same && i < found->version_count; i++) {
        const struct model_location *location = &found->versions[i];
        const struct model *model = entry->versions.items[i];
        uint64_t fingerprint;
        struct error ignored; /* the load would meet it again, and report it */
        is_same = location_fingerprint(location, &fingerprint, &ignored) &&
                  fingerprint == model->fingerprint &&
                  location->traffic_percent == model->traffic_percent;
    }
    return is_same;
}

/* A model takes over the requests that name its version. If it has a share of the others, it must
 * take what the default version takes: the one that was, and the one that will be. */
static bool check_can_take_over(const struct load *load, const struct model_location *location,
                                const struct model *model, struct error *error)
{
    const struct model *namesake = model_list_find(&load->entry->versions, model->version);
    if (namesake && namesake != model && !repository_check_successor(namesake, model, error)) {
        return false;
    }
    if (location->traffic_percent == 0) {
        return true;
    }
    /* A version that has a share already may always get more, so a trial can always be ended. */
    const struct model *old = entry_default_version(load->entry);
    bool had_share = namesake && namesake->traffic_percent > 0;
    return (!old || had_share || repository_check_successor(old, model, error)) &&
           (!load->default_model || repository_check_companion(load->default_model, model, error));
}

static struct model *make_version(struct load *load, const struct model_location *location,
                                  struct error *error)
{
    /* Taken first, so that a file that changes during the load is noticed next time. */
    uint64_t fingerprint;
    if (!location_fingerprint(location, &fingerprint, error)) {
        return NULL;
    }
    struct model *namesake = model_list_find(&load->entry->versions, location->version);
    if (namesake && load->keeps_unchanged && namesake->fingerprint == fingerprint) {
        return check_can_take_over(load, location, namesake, error) ? namesake : NULL;
    }
    struct scheduler *scheduler = load->repository->scheduler;
    struct model *model = model_create(location, scheduler_backends(scheduler),
                                       namesake ? namesake->statistics : NULL, error);
    if (!model) {
        return NULL;
    }
    model->fingerprint = fingerprint;
    if (check_can_take_over(load, location, model, error) &&
        model_prepare(scheduler, model, load->repository->options.preparation, fingerprint,
                      error)) {
        load->last_warmed = model;
        return model;
    }
    model_retire(model);
    load->has_dropped_model = true;
    return NULL;
}

static bool load_version(struct load *load, const struct model_location *location,
                         struct error *error)
{
    const struct found_model *found = load->found;
    struct model **place = &load->versions.items[location - found->versions];
    if ((*place = make_version(load, location, error))) {
        return true;
    }
    if (!location->failure && (found->version_count > 1 || strcmp(location->version, "1") != 0)) {
        error_add_context(error, "version %s", location->version);
    }
    if (!location->is_optional || found->version_count == 1) {
        return false;
    }
    *place = model_list_find(&load->entry->versions, location->version);
    load->optional_failure = *error;
    return true;
}

bool load_versions(struct load *load, struct error *error)
{
    const struct found_model *found = load->found;
    struct model_list *versions = &load->versions;
    if (!(versions->items = ALLOCATE(struct model *, found->version_count, error))) {
        return false;
    }
    versions->count = found->version_count;
    /* The optional versions come last, so that they take no memory from the others. */
    const struct model_location *first = default_location(found->versions, found->version_count);
    bool ok = load_version(load, first, error);
    load->default_model = versions->items[first - found->versions];
    for (int is_optional = 0; is_optional <= 1; is_optional++) {
        for (size_t i = 0; ok && i < found->version_count; i++) {
            const struct model_location *location = &found->versions[i];
            if (location != first && location->is_optional == is_optional) {
                ok = load_version(load, location, error);
            }
        }
    }
    versions->count = 0;
    for (size_t i = 0; i < found->version_count; i++) {
        if (versions->items[i]) {
            versions->items[versions->count++] = versions->items[i];
        }
    }
    return ok;
}
