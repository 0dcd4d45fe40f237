/* The flags of `tritonserver`. */
#include "server/config/peers/peer.h"

#include "engine/core/allocate.h"
#include "engine/core/text/patterns.h"
#include "engine/import/files/folder.h"

#include <strings.h>

enum {
    HTTP_PORT = 8000,
    GRPC_PORT = 8001,
    METRICS_PORT = 8002,
    POLL_SECONDS = 15,
};

static bool as_truth(const char *text, void *field, struct error *error)
{
    text = strcasecmp(text, "on") == 0 ? "1" : text;
    return flag_as_switch(strcasecmp(text, "off") == 0 ? "0" : text, field, error);
}

static bool as_untruth(const char *text, void *field, struct error *error)
{
    bool is_read = as_truth(text, field, error);
    *(bool *)field = !*(bool *)field;
    return is_read;
}

static bool as_repository(const char *text, void *field, struct error *error)
{
    return !strstr(text, "://")
               ? flag_as_list_item(text, field, error)
               : FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                      "Brine reads no cloud storage: copy or mount the files, and name the folder");
}

#define SETS(parser, name) \
    .value_name = "VALUE", .parse = (parser), .field_offset = offsetof(struct options, name)
#define IDLE .value_name = "VALUE"
#define REFUSED(reason) .value_name = "VALUE", .help = (reason)

#define USE_KEYS "Brine restricts its routes by keys: use --api-keys-file, --management-keys-file"
#define USE_PLATFORM "Brine follows the platform's variables by itself: use 'serve FOLDER'"

static const struct flag flags[] = {
    {"--model-repository", SETS(as_repository, peer.stores)},
    {"--model-store", SETS(as_repository, peer.stores)},
    {"--model-control-mode", SETS(flag_as_text, peer.control_mode)},
    {"--load-model", SETS(flag_as_list_item, peer.models)},
    {"--repository-poll-secs", SETS(flag_as_timeout, poll_seconds)},
    {"--exit-on-error", SETS(as_untruth, starts_without_failed_models)},
    {"--allow-http", SETS(as_untruth, peer.closes_http)},
    {"--http-address", SETS(flag_as_text, peer.http_host)},
    {"--http-port", SETS(flag_as_port, port)},
    {"--http-max-input-size", SETS(flag_as_size, max_body_bytes)},
    {"--allow-grpc", SETS(as_untruth, peer.closes_grpc)},
    {"--grpc-address", SETS(flag_as_text, grpc_host)},
    {"--grpc-use-ssl", SETS(as_truth, peer.secures_grpc)},
    {"--grpc-server-cert", SETS(flag_as_text, peer.certificate_path)},
    {"--grpc-server-key", SETS(flag_as_text, peer.key_path)},
    {"--allow-metrics", SETS(as_untruth, peer.closes_metrics)},
    {"--metrics-address", SETS(flag_as_text, metrics_host)},

    {"--http-restricted-api", REFUSED(USE_KEYS)},
    {"--grpc-restricted-protocol", REFUSED(USE_KEYS)},
    {"--grpc-use-ssl-mutual", REFUSED("Brine checks no client's certificate: use a proxy or keys")},
    {"--model-config-name", REFUSED("Brine reads only config.pbtxt: copy that file over it")},
    {"--model-namespacing", REFUSED("Brine needs each model to have a name of its own")},
    {"--reuse-*-port", REFUSED("Brine shares no port: run one server, which uses every core")},
    {"--allow-sagemaker", REFUSED(USE_PLATFORM)},
    {"--allow-vertex-ai", REFUSED(USE_PLATFORM)},

    {"--disable-auto-complete-config", .value_name = NULL},
    {"--strict-model-config", IDLE},
    {"--strict-readiness", IDLE},
    {"--id", IDLE},
    {"--exit-timeout-secs", IDLE},
    {"--enable-peer-access", IDLE},
    {"--model-load-*", IDLE},
    {"--*-thread-count", IDLE},
    {"--*-header-forward-pattern", IDLE},
    {"--*-pool-size", IDLE},
    {"--*-byte-size", IDLE},
    {"--*-directory", IDLE},
    {"--grpc-root-cert", IDLE},
    {"--grpc-infer-response-compression-level", IDLE},
    {"--grpc-keepalive-*", IDLE},
    {"--grpc-http2-*", IDLE},
    {"--grpc-max-connection-age*", IDLE},
    {"--log-*", IDLE},
    {"--trace-*", IDLE},
    {"--allow-?pu-metrics", IDLE},
    {"--metrics-interval-ms", IDLE},
    {"--metrics-config", IDLE},
    {"--cache-config", IDLE},
    {"--backend-config", IDLE},
    {"--rate-limit*", IDLE},
    {"--host-policy", IDLE},
    {"--cuda-virtual-address-size", IDLE},
    {"--min-supported-compute-capability", IDLE},
    {"--sagemaker-*", IDLE},
    {"--vertex-ai-*", IDLE},
};

static bool add_startup_model(struct options *options, const char *name, struct error *error)
{
    const struct text_list *stores = &options->peer.stores;
    size_t count_before = options->peer.source_count;
    for (size_t i = 0; i < stores->count; i++) {
        const char *path = region_format(peer_region(), error, "%s/%s", stores->items[i], name);
        if (!path ||
            (is_folder(path) && !peer_add_source(options, (struct source){.path = path}, error))) {
            return false;
        }
    }
    return options->peer.source_count > count_before ||
           FAIL(error, ERROR_NOT_FOUND, "--load-model: no repository has a folder named '%s'",
                name);
}

static bool choose_models(struct options *options, struct error *error)
{
    const struct peer_options *peer = &options->peer;
    const char *mode = peer->control_mode ? peer->control_mode : "none";
    bool is_explicit = strcasecmp(mode, "explicit") == 0;
    bool polls = strcasecmp(mode, "poll") == 0;
    if (!is_explicit && !polls && strcasecmp(mode, "none") != 0) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "--model-control-mode: '%s' is not none, poll or explicit", mode);
    }
    if (peer->stores.count == 0 || options->path_count > 0) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "tritonserver takes each folder of models as --model-repository=FOLDER");
    }
    options->allows_model_control |= is_explicit;
    options->poll_seconds = polls && !options->poll_seconds ? POLL_SECONDS : options->poll_seconds;
    options->poll_seconds = polls ? options->poll_seconds : 0;
    bool loads_all =
        !is_explicit || (peer->models.count == 1 && strcmp(peer->models.items[0], "*") == 0);
    bool ok = is_explicit || peer->models.count == 0 ||
              peer_pass_over(options, NULL, SPAN("--load-model"), "", error);
    for (size_t i = 0; ok && !loads_all && i < peer->models.count; i++) {
        ok = add_startup_model(options, peer->models.items[i], error);
    }
    for (size_t i = 0; ok && i < peer->stores.count; i++) {
        struct source store = {.path = peer->stores.items[i],
                               .terms.waits_for_request = !loads_all};
        ok = peer_add_source(options, store, error);
    }
    return ok;
}

static int choose_port(int stated, int usual, bool is_closed)
{
    if (is_closed) {
        return NO_PORT;
    }
    return stated == NO_PORT ? usual : stated;
}

static bool apply(struct options *options, const bool *given, struct error *error)
{
    (void)given;
    const struct peer_options *peer = &options->peer;
    options->grpc_port = choose_port(options->grpc_port, GRPC_PORT, peer->closes_grpc);
    options->metrics_port = choose_port(options->metrics_port, METRICS_PORT, peer->closes_metrics);
    options->grpc_host = options->grpc_host ? options->grpc_host : options->host;
    options->host = peer->http_host ? peer->http_host : options->host;
    options->metrics_host = options->metrics_host ? options->metrics_host : options->host;
    if (peer->closes_http) { /* the container's health check still needs it */
        options->host = "127.0.0.1";
    }
    if (peer->secures_grpc) {
        if (!peer->certificate_path || !peer->key_path) {
            return FAIL(error, ERROR_INVALID_ARGUMENT,
                        "--grpc-use-ssl needs --grpc-server-cert and --grpc-server-key");
        }
        options->has_plain_main_port = !options->tls_certificate_path;
        options->tls_certificate_path = peer->certificate_path;
        options->tls_key_path = peer->key_path;
    }
    return choose_models(options, error);
}

const struct peer triton_peer = {
    "tritonserver", STRINGS("--model-repo*"), flags, COUNT_OF(flags), HTTP_PORT, apply,
};
