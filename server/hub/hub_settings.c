#include "server/hub/hub_settings.h"

#include "engine/core/text/patterns.h"
#include "engine/core/text/span.h"
#include "engine/import/files/folder.h"
#include "server/config/flag_values.h"
#include "server/config/secret_file.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

enum {
    DEFAULT_STALL_SECONDS = 30
};

const char *variable_if_set(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* The second name is an older one, which huggingface_hub still reads. */
static const char *either_variable(const char *name, const char *older_name)
{
    const char *value = variable_if_set(name);
    return value ? value : variable_if_set(older_name);
}

static bool is_true(const char *value)
{
    return value && (strcmp(value, "1") == 0 || strcasecmp(value, "on") == 0 ||
                     strcasecmp(value, "yes") == 0 || strcasecmp(value, "true") == 0);
}

/* A unit file or a Dockerfile leaves a "~" as it is. */
static const char *expand(const char *path, const char *ending, struct region *region,
                          struct error *error)
{
    const char *home = variable_if_set("HOME");
    bool is_in_home = home && starts_with(path, "~/");
    return region_format(region, error, "%s%s%s", is_in_home ? home : "", path + is_in_home,
                         ending);
}

/* Sets `path` to `named`, or else to a place in HF_HOME, or to NULL if there is no home. */
static bool find_path(const char *named, const char *name_in_home, const char **path,
                      struct region *region, struct error *error)
{
    static const char *const homes[][2] = {
        {"HF_HOME", ""}, {"XDG_CACHE_HOME", "/huggingface"}, {"HOME", "/.cache/huggingface"}};
    if (named) {
        *path = expand(named, "", region, error);
        return *path != NULL;
    }
    for (size_t i = 0; i < sizeof homes / sizeof *homes; i++) {
        if (variable_if_set(homes[i][0])) {
            const char *home = expand(variable_if_set(homes[i][0]), homes[i][1], region, error);
            *path = home ? region_format(region, error, "%s/%s", home, name_in_home) : NULL;
            return *path != NULL;
        }
    }
    *path = NULL;
    return true;
}

static bool keep_token(struct hub_settings *settings, const char *text, struct region *region,
                       struct error *error)
{
    struct span token = span_trim(span_of(text), ASCII_WHITESPACE);
    for (size_t i = 0; i < token.size_bytes; i++) {
        if (!isgraph(span_unsigned(token)[i])) {
            return FAIL(error, ERROR_INVALID_ARGUMENT,
                        "the hub's token holds a space or a character that is not ASCII: set "
                        "HF_TOKEN to the token alone");
        }
    }
    if (token.size_bytes == 0) {
        return true;
    }
    settings->token = region_format(region, error, "%.*s", (int)token.size_bytes, token.bytes);
    return settings->token != NULL;
}

static bool read_token(struct hub_settings *settings, struct region *region, struct error *error)
{
    if (is_true(getenv("HF_HUB_DISABLE_IMPLICIT_TOKEN"))) {
        return true;
    }
    const char *given = either_variable("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
    if (given) {
        return keep_token(settings, given, region, error);
    }
    const char *path;
    if (!find_path(variable_if_set("HF_TOKEN_PATH"), "token", &path, region, error)) {
        return false;
    }
    if (!path || !is_file(path)) {
        return true;
    }
    char *saved = secret_file_read("the hub's saved token", path, error);
    bool is_kept = saved && keep_token(settings, saved, region, error);
    free(saved);
    return is_kept;
}

static bool read_endpoint(struct hub_settings *settings, struct region *region, struct error *error)
{
    const char *named = variable_if_set("HF_ENDPOINT");
    struct span endpoint =
        span_trim(span_of(named ? named : "https://huggingface.co"), "/" ASCII_WHITESPACE);
    if (!span_starts_with(endpoint, SPAN("https://")) &&
        !span_starts_with(endpoint, SPAN("http://"))) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "HF_ENDPOINT must begin with https:// or http://");
    }
    settings->endpoint =
        region_format(region, error, "%.*s", (int)endpoint.size_bytes, endpoint.bytes);
    return settings->endpoint != NULL;
}

static bool read_stall_time(struct hub_settings *settings, struct error *error)
{
    const char *text = variable_if_set("HF_HUB_DOWNLOAD_TIMEOUT");
    int seconds = DEFAULT_STALL_SECONDS;
    if (text && !flag_as_count(text, &seconds, error)) {
        error_add_context(error, "HF_HUB_DOWNLOAD_TIMEOUT");
        return false;
    }
    settings->stall_seconds = seconds;
    return true;
}

bool hub_settings_read(struct hub_settings *settings, struct region *region, struct error *error)
{
    *settings = (struct hub_settings){
        .is_offline = is_true(either_variable("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE")),
        .hides_progress = is_true(getenv("HF_HUB_DISABLE_PROGRESS_BARS")),
    };
    return read_endpoint(settings, region, error) && read_stall_time(settings, error) &&
           (settings->is_offline || read_token(settings, region, error)) &&
           find_path(either_variable("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"), "hub",
                     &settings->cache_folder, region, error) &&
           (settings->cache_folder ||
            FAIL(error, ERROR_INVALID_ARGUMENT,
                 "there is no HOME to keep downloads in: set HF_HOME to a folder"));
}
