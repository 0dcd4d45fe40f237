/* The command line, and the environment variables that stand in for its flags. */
#pragma once

#include "api/tasks/tei/tei_defaults.h"
#include "server/config/origins.h"
#include "server/log/log.h"

#include <stddef.h>

enum {
    NO_PORT = -1
};

enum command {
    COMMAND_SERVE,
    COMMAND_INSPECT,
    COMMAND_CHECK,
    COMMAND_PREDICT,
    COMMAND_HEALTH,
    COMMAND_HELP,
    COMMAND_VERSION,
};

/* What only text-embeddings-inference's flags set. Zeroed without --model-id. */
struct tei_options {
    const char *model_id;
    const char *revision;
    const char *served_name;
    const char *dtype;
    const char *pooling;
    const char *hub_token;
    const char *hub_cache;
    const char *api_key;
    const char *idle_values[7];
    struct tei_defaults defaults;
};

struct text_list {
    const char **items;
    size_t count;
};

/* One of TorchServe's. `host` is NULL unless its settings give it. */
struct stated_address {
    const char *host;
    int port;
    bool is_secure;
};

/* What only TorchServe's and Triton's settings set. Zeroed without those. */
struct peer_options {
    const struct peer *server;
    struct source *sources;
    size_t source_count;
    struct text_list idle_settings;
    bool needs_keys;

    /* As they were given. */
    struct text_list stores;
    struct text_list models;
    const char *certificate_path;
    const char *key_path;
    bool closes_metrics;

    /* TorchServe's */
    bool is_started_by_serve;
    bool has_model_api;
    bool waives_keys;
    const char *config_path;
    const char *snapshot;
    struct stated_address inference_address;
    struct stated_address management_address;
    struct stated_address metrics_address;

    /* Triton's */
    const char *control_mode;
    const char *http_host;
    bool closes_http;
    bool closes_grpc;
    bool secures_grpc;
};

/* Its strings are borrowed from the arguments and the environment. */
struct options {
    enum command command;
    int path_count;
    char **paths;

    const char *default_paths; /* or NULL */
    const char *host;
    int port;
    int grpc_port; /* these three may be NO_PORT */
    int metrics_port;
    int management_port;
    const char *grpc_host; /* these three are `host` unless a peer's settings say otherwise */
    const char *metrics_host;
    const char *management_host;
    bool has_plain_main_port; /* these two turn TLS off for one port */
    bool has_plain_management_port;
    const char *api_keys_path; /* these four may be NULL */
    const char *management_keys_path;
    const char *tls_certificate_path;
    const char *tls_key_path;
    struct origins cors_origins;
    int server_process; /* whose arguments say where the server listens; or 0 */
    struct tei_options tei;
    struct peer_options peer;
    const char *vertex_predict_path; /* these two are NULL unless Vertex AI names them */
    const char *vertex_health_path;

    const char *device;
    const char *precision;
    size_t memory_limit_bytes; /* 0 for each device's default */
    size_t workspace_limit_bytes;
    int thread_count;
    bool avoids_cuda_graphs;
    bool avoids_fused_attention;
    bool avoids_split_products;
    bool avoids_self_check;
    const char *kernel_cache_folder; /* NULL for the default */

    size_t max_body_bytes;
    size_t max_queue_bytes; /* 0 for a quarter of the host's memory limit */
    int max_queue_request_count;
    int max_queue_wait_seconds;
    int max_connection_count;
    int http_thread_count;
    int client_timeout_seconds;
    int grace_seconds;
    int poll_seconds; /* between rescans of the models, or 0 */

    enum log_format log_format;
    bool logs_access;
    bool logs_profile;
    bool allows_model_control;
    bool starts_without_failed_models;
    bool hides_error_locations;
    bool prints_json; /* set even when parsing fails */
    bool prints_stats;
    const char *answers_path; /* or NULL */
    const char *parameters;   /* JSON, or NULL */
};

/* Reorders `arguments`, which begin with the program and end with NULL. */
bool command_line_parse(struct options *options, char **arguments, struct error *error);

/* True for the name of TorchServe's, Triton's or text-embeddings-inference's program. */
bool command_line_is_peers_program(const char *path);

void command_line_print_help(void);
