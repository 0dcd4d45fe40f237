#include "server/hub/hub_settings.h"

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

static bool is_true(const char *value)
{
    return value && (strcmp(value, "1") == 0 || strcasecmp(value, "on") == 0 ||
                     strcasecmp(value, "yes") == 0 || strcasecmp(value, "true") == 0);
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
    if (!hub_find_token_file(&path, region, error)) {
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
           hub_find_cache(&settings->cache_folder, region, error) &&
           (settings->cache_folder ||
            FAIL(error, ERROR_INVALID_ARGUMENT,
                 "there is no HOME to keep downloads in: set HF_HOME to a folder"));
}
