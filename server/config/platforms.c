#include "server/config/platforms.h"

#include "engine/core/text/patterns.h"
#include "engine/import/files/folder.h"
#include "server/config/flag_values.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    PLATFORM_PORT = 8080
};

static const char *variable(const char *name)
{
    const char *text = getenv(name);
    return text && *text ? text : NULL;
}

/* SageMaker may name no port, and then shows itself only by where the model is. */
static bool has_platforms_folder(const char *default_paths)
{
    struct span rest = span_of(default_paths);
    for (bool has_more = true; has_more;) {
        struct span item = rest;
        has_more = span_split(&rest, SPAN(":"), &item);
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%.*s", (int)item.size_bytes, item.bytes);
        if (ends_with(path, "/opt/ml/model") && is_folder(path)) {
            return true;
        }
    }
    return false;
}

static bool choose_port(struct options *options, struct error *error)
{
    /* A shell may have PORT for some other program, but a platform cannot reach this address. */
    bool is_local = strcmp(options->host, "127.0.0.1") == 0;
    const char *const names[] = {"AIP_HTTP_PORT", "SAGEMAKER_BIND_TO_PORT",
                                 is_local ? NULL : "PORT", NULL};
    for (const char *const *name = names; *name; name++) {
        if (!variable(*name)) {
            continue;
        }
        bool is_read = flag_as_port(variable(*name), &options->port, error);
        if (!is_read) {
            error_add_context(error, "%s", *name);
        }
        return is_read;
    }
    if (options->path_count == 0 && options->default_paths &&
        has_platforms_folder(options->default_paths)) {
        options->port = PLATFORM_PORT;
    }
    return true;
}

/* Without this, an image would answer for the wrong model: its own sample. */
static bool adopt_vertex_storage(struct options *options, struct error *error)
{
    const char *place = variable("AIP_STORAGE_URI");
    if (!place || options->command != COMMAND_SERVE || options->path_count > 0 ||
        options->tei.model_id || options->peer.server) {
        return true;
    }
    options->default_paths = place;
    return !strchr(place, ':') ||
           FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                "AIP_STORAGE_URI is a URL, which Brine does not download: copy the model into the "
                "image, and give the container its path, as in 'serve /models'");
}

bool platforms_apply(struct options *options, struct error *error)
{
    if (options->command != COMMAND_SERVE && options->command != COMMAND_HEALTH) {
        return true;
    }
    options->vertex_predict_path = variable("AIP_PREDICT_ROUTE");
    options->vertex_health_path = variable("AIP_HEALTH_ROUTE");
    if (options->port == NO_PORT && !choose_port(options, error)) {
        return false;
    }
    return adopt_vertex_storage(options, error);
}
