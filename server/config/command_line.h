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

/* Its strings are borrowed from the arguments and the environment. */
struct options {
    enum command command;
    int path_count;
    char **paths;

    const char *default_paths; /* or NULL */
    const char *host;
    int port;
    int grpc_port; /* these two may be NO_PORT */
    int metrics_port;
    const char *api_keys_path; /* these four may be NULL */
    const char *management_keys_path;
    const char *tls_certificate_path;
    const char *tls_key_path;
    struct origins cors_origins;
    int server_process; /* whose arguments say where the server listens; or 0 */
    struct tei_options tei;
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
    int client_timeout_seconds;
    int grace_seconds;

    enum log_format log_format;
    bool logs_access;
    bool logs_profile;
    bool allows_model_control;
    bool hides_error_locations;
    bool prints_json; /* set even when parsing fails */
    bool prints_stats;
    const char *answers_path; /* or NULL */
    const char *parameters;   /* JSON, or NULL */
};

/* Reorders `arguments`. */
bool command_line_parse(struct options *options, int argument_count, char **arguments,
                        struct error *error);

void command_line_print_help(void);
