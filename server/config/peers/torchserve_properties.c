/* TorchServe's config.properties. */
#include "server/config/peers/torchserve_settings.h"

#include "engine/checkpoint/named.h"
#include "engine/core/allocate.h"
#include "engine/core/text/patterns.h"
#include "engine/import/files/folder.h"
#include "server/config/peers/java_properties.h"
#include "server/config/secret_file.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#define CONFIG_FILE "config.properties"
#define STORE_FOLDER "model-store"

struct path_text {
    char text[PATH_MAX];
};

/* Gives "/home/model-server/" or its like if the default paths, which the images set, have the
 * store in that folder; or else "". */
static struct path_text find_home(const struct options *options, bool *is_outranked)
{
    struct path_text path;
    struct span rest = span_of(options->default_paths ? options->default_paths : "");
    for (bool has_more = true; has_more;) {
        struct span item = rest;
        has_more = span_split(&rest, SPAN(":"), &item);
        snprintf(path.text, sizeof path.text, "%.*s", (int)item.size_bytes, item.bytes);
        if (ends_with(path.text, "/model-server/" STORE_FOLDER)) {
            path.text[strlen(path.text) - strlen(STORE_FOLDER)] = '\0';
            return path;
        }
        *is_outranked |= path_exists(path.text);
    }
    return (struct path_text){""};
}

static bool home_has(const struct path_text *home, const char *name)
{
    char path[PATH_MAX + sizeof CONFIG_FILE];
    snprintf(path, sizeof path, "%s%s", home->text, name);
    return home->text[0] && path_exists(path);
}

static const char *config_variable(void)
{
    const char *path = getenv("TS_CONFIG_FILE");
    return path && *path ? path : NULL;
}

bool torchserve_is_expected(const struct options *options)
{
    bool is_outranked = false;
    struct path_text home = find_home(options, &is_outranked);
    return config_variable() ||
           (!is_outranked && (home_has(&home, STORE_FOLDER) || home_has(&home, CONFIG_FILE)));
}

const char *torchserve_resolve(const struct options *options, const char *path, struct error *error)
{
    return path[0] == '/' || path_exists(path)
               ? path
               : region_format(peer_region(), error, "%s%s", find_home(options, &(bool){0}).text,
                               path);
}

/* Java takes any other word for false. */
static bool as_truth(const char *text, void *field, struct error *error)
{
    (void)error;
    *(bool *)field = strcasecmp(text, "true") == 0;
    return true;
}

static bool as_untruth(const char *text, void *field, struct error *error)
{
    (void)error;
    *(bool *)field = strcasecmp(text, "true") != 0;
    return true;
}

static bool as_only_item(const char *text, void *field, struct error *error)
{
    ((struct text_list *)field)->count = 0;
    ((struct text_list *)field)->items = NULL;
    return flag_as_list_item(text, field, error);
}

static bool as_address(const char *text, void *field, struct error *error)
{
    struct stated_address *address = field;
    struct span rest = span_of(text);
    address->is_secure = span_skip(&rest, SPAN("https://"));
    if (!address->is_secure && !span_skip(&rest, SPAN("http://"))) {
        return FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                    "Brine listens on http://HOST:PORT or https://HOST:PORT, and not on '%.200s'",
                    text);
    }
    const char *colon = strrchr(rest.bytes, ':');
    colon = colon && !strchr(colon, ']') ? colon : NULL;
    address->host = region_format(peer_region(), error, "%.*s",
                                  (int)((colon ? colon : span_end(rest)) - rest.bytes), rest.bytes);
    const char *usual_port = address->is_secure ? "443" : "80";
    return address->host && flag_as_port(colon ? colon + 1 : usual_port, &address->port, error);
}

/* Brine takes these envelopes at any time, and answers in them. */
static bool as_envelope(const char *text, void *field, struct error *error)
{
    (void)field;
    return matches_any(text, STRINGS("json", "kserve", "kfserving")) ||
           FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                "Brine has the envelopes json and kserve, and not %.100s. Its /v2 routes give a "
                "model's own tensors, with no handler's work: remove the key if clients take those",
                text);
}

#define SETS(parser, name) .parse = (parser), .field_offset = offsetof(struct options, name)

/* Any other key has no effect. */
static const struct flag keys[] = {
    {"inference_address", "TS_INFERENCE_ADDRESS", SETS(as_address, peer.inference_address)},
    {"management_address", "TS_MANAGEMENT_ADDRESS", SETS(as_address, peer.management_address)},
    {"metrics_address", "TS_METRICS_ADDRESS", SETS(as_address, peer.metrics_address)},
    {"enable_metrics_api", "TS_ENABLE_METRICS_API", SETS(as_untruth, peer.closes_metrics)},
    {"model_store", "TS_MODEL_STORE", SETS(as_only_item, peer.stores)},
    {"load_models", "TS_LOAD_MODELS", SETS(as_only_item, peer.models)},
    {"model_snapshot", SETS(flag_as_text, peer.snapshot)},
    {"enable_model_api", "TS_ENABLE_MODEL_API", SETS(as_truth, peer.has_model_api)},
    {"disable_token_authorization", "TS_DISABLE_TOKEN_AUTHORIZATION",
     SETS(as_truth, peer.waives_keys)},
    {"certificate_file", "TS_CERTIFICATE_FILE", SETS(flag_as_text, peer.certificate_path)},
    {"private_key_file", "TS_PRIVATE_KEY_FILE", SETS(flag_as_text, peer.key_path)},
    {"cors_allowed_origin", "TS_CORS_ALLOWED_ORIGIN", SETS(flag_as_origins, cors_origins)},
    {"max_request_size", "TS_MAX_REQUEST_SIZE", SETS(flag_as_size, max_body_bytes)},
    {"job_queue_size", "TS_JOB_QUEUE_SIZE", SETS(flag_as_count, max_queue_request_count)},
    {"service_envelope", "TS_SERVICE_ENVELOPE", .parse = as_envelope},
    {"keystore", "TS_KEYSTORE",
     .help = "Brine reads PEM files: give certificate_file and private_key_file instead"},
    {"default_service_handler", "TS_DEFAULT_SERVICE_HANDLER",
     .help = "Brine runs no Python: name a stock handler in each archive instead"},
    {"plugins_path", .help = "Brine runs no plugins"},
};

/* Replaces each $$NAME$$ with that variable. NULL on failure. */
static const char *expand(const char *value, struct error *error)
{
    const char *start = strstr(value, "$$");
    const char *end = start ? strstr(start + 2, "$$") : NULL;
    if (!end) {
        return value;
    }
    char name[200];
    snprintf(name, sizeof name, "%.*s", (int)(end - start - 2), start + 2);
    const char *content = getenv(name);
    if (!content) {
        RAISE(error, ERROR_INVALID_ARGUMENT, "the variable %s is not set", name);
        return NULL;
    }
    const char *rest = expand(end + 2, error);
    return rest ? region_format(peer_region(), error, "%.*s%s%s", (int)(start - value), value,
                                content, rest)
                : NULL;
}

static bool set_key(struct options *options, const struct flag *key, const char *origin,
                    const char *value, struct error *error)
{
    if (!key->parse) {
        return peer_pass_over(options, key, span_of(origin), value, error);
    }
    struct span text = span_trim(span_of(value), ASCII_WHITESPACE);
    value = region_format(peer_region(), error, "%.*s", (int)text.size_bytes, text.bytes);
    value = value ? expand(value, error) : NULL;
    bool is_set = value && key->parse(value, (char *)options + key->field_offset, error);
    if (!is_set) {
        error_add_context(error, "%s", origin);
    }
    return is_set;
}

/* As in TorchServe, a variable outranks a flag, and that the file. */
static bool set_keys(struct options *options, const bool *given,
                     const struct properties *properties, struct error *error)
{
    const char *variables = properties_find(properties, "enable_envvars_config");
    bool reads_variables = variables && strcasecmp(variables, "true") == 0;
    bool ok = true;
    for (const struct flag *key = keys; ok && key < keys + COUNT_OF(keys); key++) {
        const char *variable = reads_variables && key->variable ? getenv(key->variable) : NULL;
        const char *value = properties_find(properties, key->name);
        if (variable && *variable) {
            ok = set_key(options, key, key->variable, variable, error);
        } else if (value && *value && !(key->field_offset && given[key->field_offset])) {
            ok = set_key(options, key, key->name, value, error);
        }
    }
    for (size_t i = 0; ok && i < properties->count; i++) {
        const char *name = properties->items[i].key;
        ok = FIND_NAMED(name, keys) || strcmp(name, "enable_envvars_config") == 0 ||
             peer_pass_over(options, NULL, span_of(name), "", error);
    }
    return ok;
}

bool torchserve_read_properties(struct options *options, const bool *given, bool *has_file,
                                struct error *error)
{
    const char *stated = config_variable() ? config_variable() : options->peer.config_path;
    const char *path = torchserve_resolve(options, stated ? stated : CONFIG_FILE, error);
    if (!path) {
        return false;
    }
    /* TorchServe's image has a file of its own in its home, which Brine's defaults stand for. */
    struct path_text home = find_home(options, &(bool){0});
    bool is_images = home.text[0] && starts_with(path, home.text) &&
                     strcmp(path + strlen(home.text), CONFIG_FILE) == 0;
    *has_file = path_exists(path) || (stated && !is_images);
    char *text = *has_file ? secret_file_read("--ts-config", path, error) : NULL;
    struct properties properties = {0};
    bool ok = !*has_file || (text && properties_parse(&properties, text, peer_region(), error) &&
                             set_keys(options, given, &properties, error));
    if (text && !ok) {
        error_add_context(error, "%s", path);
    }
    free(text);
    if (ok && options->peer.stores.count == 0 && home.text[0]) {
        const char *store = region_format(peer_region(), error, "%s" STORE_FOLDER, home.text);
        return store && flag_as_list_item(store, &options->peer.stores, error);
    }
    return ok;
}
