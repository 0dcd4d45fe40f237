/* Which of a store's archives TorchServe's settings load at start, and under what names. */
#include "server/config/peers/torchserve_settings.h"

#include "engine/checkpoint/io/byte_range.h"
#include "engine/import/files/folder.h"
#include "engine/json/json_parser.h"
#include "engine/json/json_reader.h"

#include <limits.h>
#include <strings.h>

/* TorchServe looks in the store for the last part of what it is given, and then takes that for a
 * path. */
static const char *find_archive(const char *store, const char *url, struct error *error)
{
    struct span place = span_of(url);
    if (!span_skip(&place, SPAN("file://")) && strstr(url, "://")) {
        const char *path = region_format(peer_region(), error, "%s/%s", store, last_component(url));
        if (path && !is_file(path)) {
            RAISE(error, ERROR_UNSUPPORTED_OPERATION,
                  "Brine downloads no archive: put %.200s in the store", last_component(url));
            return NULL;
        }
        return path;
    }
    const char *const names[] = {last_component(place.bytes), place.bytes};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        const char *path = region_format(peer_region(), error, "%s/%s", store, names[i]);
        if (!path || (*names[i] && path_exists(path))) {
            return path;
        }
    }
    if (!path_exists(place.bytes)) {
        RAISE(error, ERROR_NOT_FOUND, "the store %s has no %.200s", store, url);
        return NULL;
    }
    return region_format(peer_region(), error, "%s", place.bytes);
}

static bool add_archive(struct options *options, const char *store, struct span name,
                        const char *url, int default_rank, struct error *error)
{
    struct source source = {.terms.default_rank = default_rank};
    if (name.size_bytes > 0 && !(source.name = region_format(peer_region(), error, "%.*s",
                                                             (int)name.size_bytes, name.bytes))) {
        return false;
    }
    source.path = find_archive(store, url, error);
    return peer_add_source(options, source, error);
}

/* The list is [NAME=]ARCHIVE, with commas. The first of a model's versions is its default. */
static bool add_listed(struct options *options, const char *store, const char *list,
                       struct error *error)
{
    struct span rest = span_of(list);
    bool ok = true;
    for (bool has_more = true; ok && has_more;) {
        struct span item = rest;
        struct span name = {0};
        has_more = span_split(&rest, SPAN(","), &item);
        item = span_trim(item, ASCII_WHITESPACE);
        span_split(&item, SPAN("="), &name);
        char *url = region_format(peer_region(), error, "%.*s", (int)item.size_bytes, item.bytes);
        int rank = INT_MAX - (int)options->peer.source_count;
        ok = url && (!*url || add_archive(options, store, name, url, rank, error));
    }
    return ok;
}

static bool add_snapshot(struct options *options, const char *store, struct error *error)
{
    const struct json_parse_options parsing = {.subject = "model_snapshot",
                                               .code = ERROR_INVALID_ARGUMENT};
    json_t *document = json_parse(span_of(options->peer.snapshot), &parsing, error);
    if (!document) {
        return false;
    }
    struct json_field root = JSON_ROOT("model_snapshot", document, ERROR_INVALID_ARGUMENT, error);
    bool ok = true;
    JSON_FOR_EACH (model, json_required(json_get(root, "models"), JSON_OBJECT)) {
        JSON_FOR_EACH (version, json_typed(model, JSON_OBJECT)) {
            const char *url =
                json_as_string(json_required(json_get(version, "marName"), JSON_STRING), "");
            int rank = 1 + json_as_flag(json_get(version, "defaultVersion"), false);
            ok = ok && json_is_sound(root) &&
                 add_archive(options, store, span_of(model.key), url, rank, error);
        }
    }
    ok = ok && json_is_sound(root);
    json_decref(document);
    return ok;
}

bool torchserve_choose_models(struct options *options, struct error *error)
{
    struct peer_options *peer = &options->peer;
    if (peer->stores.count == 0) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "torchserve needs --model-store FOLDER");
    }
    const char *store =
        torchserve_resolve(options, peer->stores.items[peer->stores.count - 1], error);
    const char *only = peer->models.count == 1 && !peer->snapshot ? peer->models.items[0] : "";
    bool loads_all = strcasecmp(only, "all") == 0;
    bool ok = store && (!peer->snapshot || add_snapshot(options, store, error));
    if (!peer->snapshot && !loads_all && strcmp(only, "standalone") != 0) {
        for (size_t i = 0; ok && i < peer->models.count; i++) {
            ok = add_listed(options, store, peer->models.items[i], error);
        }
    }
    /* With no model and no way to register one, the server would be of no use. */
    loads_all |= peer->source_count == 0 && !peer->has_model_api;
    struct source rest = {.path = store, .terms.waits_for_request = !loads_all};
    return ok && ((!loads_all && !options->allows_model_control) ||
                  peer_add_source(options, rest, error));
}
