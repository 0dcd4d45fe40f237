/* The flags of `torchserve`. */
#include "server/config/peers/torchserve_settings.h"

#include "engine/core/allocate.h"
#include "engine/core/text/patterns.h"

#include <string.h>

enum {
    INFERENCE_PORT = 8080,
    MANAGEMENT_PORT = 8081,
    METRICS_PORT = 8082,
};

/* Brine always starts, stays in the foreground, and writes no snapshots. */
static bool as_usual(const char *text, void *field, struct error *error)
{
    (void)text;
    (void)field;
    (void)error;
    return true;
}

#define SETS(parser, name) .parse = (parser), .field_offset = offsetof(struct options, name)

static const struct flag flags[] = {
    {"--ts-config", .value_name = "FILE", SETS(flag_as_text, peer.config_path)},
    {"--model-store", .value_name = "FOLDER", SETS(flag_as_list_item, peer.stores)},
    {"--models", .value_name = "MODEL", SETS(flag_as_list_item, peer.models)},
    {"--enable-model-api", SETS(flag_as_switch, peer.has_model_api)},
    {"--disable-token-auth", SETS(flag_as_switch, peer.waives_keys)},
    {"--dt", SETS(flag_as_switch, peer.waives_keys)},
    {"--start", .parse = as_usual},
    {"--foreground", .parse = as_usual},
    {"--no-config-snapshots", .parse = as_usual},
    {"--ncs", .parse = as_usual},
    {"--workflow-store", .value_name = "FOLDER"},
    {"--log-config", .value_name = "FILE"},
    {"--cpp-log-config", .value_name = "FILE"},
    {"--stop", .help = "Brine stays in the foreground: send it SIGTERM"},
    {"--plugins-path", .value_name = "FOLDER", .help = "Brine runs no plugins"},
    {"--ppath", .value_name = "FOLDER", .help = "Brine runs no plugins"},
};

/* An address that a file leaves out is on 127.0.0.1. With no file, all are on Brine's --host. */
static const char *host_of(const struct stated_address *address, const struct options *options,
                           bool has_file)
{
    if (address->host) {
        return address->host;
    }
    return has_file ? "127.0.0.1" : options->host;
}

static void settle_port(int *port, const struct stated_address *address, int usual)
{
    if (*port == NO_PORT) {
        *port = address->host ? address->port : usual;
    }
}

static bool is_same_address(const struct stated_address *one, const struct stated_address *other)
{
    return one->host && other->host && strcmp(one->host, other->host) == 0 &&
           one->port == other->port;
}

static void choose_addresses(struct options *options, const bool *given, bool has_file)
{
    const struct peer_options *peer = &options->peer;
    const struct stated_address *inference = &peer->inference_address;
    const struct stated_address *management = &peer->management_address;
    options->management_host = host_of(management, options, has_file);
    options->metrics_host = host_of(&peer->metrics_address, options, has_file);
    if (!given[offsetof(struct options, host)]) {
        options->host = host_of(inference, options, has_file);
    }
    settle_port(&options->port, inference, NO_PORT); /* a platform may name it */
    if (!is_same_address(inference, management)) {
        settle_port(&options->management_port, management, MANAGEMENT_PORT);
    }
    if (!peer->closes_metrics) {
        settle_port(&options->metrics_port, &peer->metrics_address, METRICS_PORT);
    }
}

static bool choose_tls(struct options *options, struct error *error)
{
    const struct peer_options *peer = &options->peer;
    if (peer->metrics_address.is_secure && !peer->closes_metrics) {
        return FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                    "metrics_address: Brine's port for metrics has no TLS. Make it http://, or set "
                    "enable_metrics_api=false and read /metrics on the inference port");
    }
    if (options->tls_certificate_path ||
        (!peer->inference_address.is_secure && !peer->management_address.is_secure)) {
        return true;
    }
    if (!peer->certificate_path || !peer->key_path) {
        return FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                    "an https address needs certificate_file and private_key_file, as Brine signs "
                    "no certificate for itself");
    }
    options->has_plain_main_port = !peer->inference_address.is_secure;
    options->has_plain_management_port = !peer->management_address.is_secure;
    return (options->tls_certificate_path =
                torchserve_resolve(options, peer->certificate_path, error)) &&
           (options->tls_key_path = torchserve_resolve(options, peer->key_path, error));
}

static bool apply(struct options *options, const bool *given, struct error *error)
{
    struct peer_options *peer = &options->peer;
    if (options->path_count > 0 && peer->models.count == 0) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "torchserve takes '%s' only after --models or --model-store",
                    options->paths[0]);
    }
    bool ok = true;
    for (int i = 0; ok && i < options->path_count; i++) {
        ok = flag_as_list_item(options->paths[i], &peer->models, error);
    }
    options->path_count = 0;
    /* TorchServe's image turns its tokens off for the command `serve`. A key may turn them on. */
    peer->waives_keys |= peer->is_started_by_serve;
    bool has_file = false;
    if (!ok || !torchserve_read_properties(options, given, &has_file, error)) {
        return false;
    }
    options->allows_model_control |= peer->has_model_api;
    peer->needs_keys = !peer->waives_keys;
    choose_addresses(options, given, has_file);
    return choose_tls(options, error) && torchserve_choose_models(options, error);
}

const struct peer torchserve_peer = {
    "torchserve",
    STRINGS("--ts-config*", "--model-store*", "--models", "--models=*", "--start", "--foreground",
            "--enable-model-api", "--disable-token-auth", "--ncs", "--no-config-snapshots"),
    flags,
    COUNT_OF(flags),
    INFERENCE_PORT,
    apply,
};
