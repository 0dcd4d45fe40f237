#include "server/config/command_line.h"

#include "engine/backend/cuda_module.h"
#include "engine/checkpoint/io/byte_range.h"
#include "engine/core/allocate.h"
#include "engine/core/system/host.h"
#include "engine/core/text/patterns.h"
#include "server/config/peers/torchserve_settings.h"
#include "server/config/platforms.h"
#include "server/config/tei_flags.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    FOR_SERVE = 1 << COMMAND_SERVE,
    FOR_INSPECT = 1 << COMMAND_INSPECT,
    FOR_CHECK = 1 << COMMAND_CHECK,
    FOR_PREDICT = 1 << COMMAND_PREDICT,
    FOR_HEALTH = 1 << COMMAND_HEALTH,
    FOR_DEVICE = FOR_SERVE | FOR_CHECK | FOR_PREDICT,
};

enum {
    USUAL_PORT = 8000,
    TEI_PORT = 80, /* as in its images */
};

#define FIELD(name) offsetof(struct options, name)

static const struct flag flags[] = {
    {"--host", "BRINE_HOST", "ADDRESS", FOR_SERVE | FOR_HEALTH, flag_as_text, FIELD(host),
     "The server's address (127.0.0.1); 0.0.0.0 lets other machines in"},
    /* Not BRINE_PORT, which Kubernetes sets to a URL beside a Service named brine. */
    {"--port", "BRINE_HTTP_PORT", "N", FOR_SERVE | FOR_HEALTH, flag_as_port, FIELD(port),
     "The server's port (8000); with 0 it picks a free one and logs it"},
    {"--grpc-port", "BRINE_GRPC_PORT", "N", FOR_SERVE, flag_as_port, FIELD(grpc_port),
     "Serve gRPC on this port, with the same keys, TLS and limits (off)"},
    {"--pid", "BRINE_PID", "N", FOR_HEALTH, flag_as_process_id, FIELD(server_process),
     "Take the host and port from the arguments of this process, which is the server"},
    {"--default-paths", "BRINE_DEFAULT_PATHS", "A:B", FOR_SERVE, flag_as_text, FIELD(default_paths),
     "With no PATH, serve the first of these that exists"},
    {"--device", "BRINE_DEVICE", "DEVICE", FOR_DEVICE, flag_as_text, FIELD(device),
     "auto, cpu, cuda or cuda:N[,cuda:M] (auto)"},
    {"--precision", "BRINE_PRECISION", "NAME", FOR_DEVICE, flag_as_text, FIELD(precision),
     "fp32 (the default) or bf16; tf32 or fp16 on a GPU; int8 on a CPU"},
    {"--profile", "BRINE_PROFILE", NULL, FOR_SERVE, flag_as_switch, FIELD(logs_profile),
     "Log each operator's time, GFLOP/s and GB/s every five seconds while a model runs"},
    {"--threads", "BRINE_THREADS", "N", FOR_DEVICE, flag_as_thread_count, FIELD(thread_count),
     "Compute threads (one for each CPU that the process may use)"},
    {"--memory-limit", "BRINE_MEMORY_LIMIT", "SIZE", FOR_DEVICE | FOR_INSPECT, flag_as_size,
     FIELD(memory_limit_bytes),
     "For the host and for each GPU, such as 2G (80% of the host's memory; all of a GPU's)"},
    {"--workspace-limit", "BRINE_WORKSPACE_LIMIT", "SIZE", FOR_DEVICE, flag_as_size,
     FIELD(workspace_limit_bytes), "Scratch memory for the kernels of each GPU worker (1G)"},
    {"--no-cuda-graphs", "BRINE_NO_CUDA_GRAPHS", NULL, FOR_DEVICE, flag_as_switch,
     FIELD(avoids_cuda_graphs), "Launch kernels one by one instead of replaying them"},
    {"--no-fused-attention", "BRINE_NO_FUSED_ATTENTION", NULL, FOR_DEVICE, flag_as_switch,
     FIELD(avoids_fused_attention), "Run attention on Brine's own kernel instead of cuDNN's"},
    {"--no-split-products", "BRINE_NO_SPLIT_PRODUCTS", NULL, FOR_DEVICE, flag_as_switch,
     FIELD(avoids_split_products), "Keep fp32 products off a GPU's tensor cores and a CPU's AMX"},
    {"--no-self-check", "BRINE_NO_SELF_CHECK", NULL, FOR_DEVICE, flag_as_switch,
     FIELD(avoids_self_check), "Serve from a GPU without first comparing it with the CPU"},
    {"--against", "BRINE_AGAINST", "FILE", FOR_CHECK, flag_as_text, FIELD(answers_path),
     "Inputs and PyTorch's outputs for them, from torch.save"},
    {"--parameters", "BRINE_PARAMETERS", "JSON", FOR_PREDICT, flag_as_text, FIELD(parameters),
     "Options for every input, such as {\"top_k\": 1}"},
    {"--kernel-cache", "BRINE_KERNEL_CACHE", "DIR", FOR_DEVICE, flag_as_text,
     FIELD(kernel_cache_folder),
     "Keeps GPU kernels, timings and verdicts (~/.cache/brine/kernels)"},
    {"--max-body-size", "BRINE_MAX_BODY_SIZE", "SIZE", FOR_SERVE | FOR_PREDICT, flag_as_size,
     FIELD(max_body_bytes), "The largest request body (256M)"},
    {"--max-connections", "BRINE_MAX_CONNECTIONS", "N", FOR_SERVE, flag_as_count,
     FIELD(max_connection_count),
     "Past this many, all but health checks and metrics get 503 (4096)"},
    {"--http-threads", "BRINE_HTTP_THREADS", "N", FOR_SERVE, flag_as_thread_count,
     FIELD(http_thread_count),
     "Threads for HTTP, and as many for gRPC (1, and one for every 4 CPUs, up to 16)"},
    {"--client-timeout", "BRINE_CLIENT_TIMEOUT", "SECONDS", FOR_SERVE, flag_as_timeout,
     FIELD(client_timeout_seconds),
     "For a client to send its headers, to send its body, and to read the reply (120 each)"},
    {"--max-queue-wait", "BRINE_MAX_QUEUE_WAIT", "SECONDS", FOR_SERVE, flag_as_timeout,
     FIELD(max_queue_wait_seconds),
     "A request that would wait longer gets 503; in a flood, a tenth of this (10)"},
    {"--max-queue-requests", "BRINE_MAX_QUEUE_REQUESTS", "N", FOR_SERVE, flag_as_count,
     FIELD(max_queue_request_count), "The most requests that may wait for one model (1024)"},
    {"--max-queue-size", "BRINE_MAX_QUEUE_SIZE", "SIZE", FOR_SERVE, flag_as_size,
     FIELD(max_queue_bytes),
     "The most input that may wait for one model (a quarter of the memory limit)"},
    {"--grace-period", "BRINE_GRACE_PERIOD", "SECONDS", FOR_SERVE, flag_as_seconds,
     FIELD(grace_seconds), "How long to go on serving after SIGTERM, with readiness failing (0)"},
    {"--metrics-port", "BRINE_METRICS_PORT", "N", FOR_SERVE, flag_as_port, FIELD(metrics_port),
     "Serve metrics and health on this port too, with no key and no TLS"},
    {"--management-port", "BRINE_MANAGEMENT_PORT", "N", FOR_SERVE, flag_as_port,
     FIELD(management_port), "Serve HTTP on this port too, and load and unload models only there"},
    {"--api-keys-file", "BRINE_API_KEYS_FILE", "FILE", FOR_SERVE, flag_as_text,
     FIELD(api_keys_path),
     "Clients' bearer keys, one to a line; BRINE_API_KEYS may list more, with commas"},
    {"--management-keys-file", "BRINE_MANAGEMENT_KEYS_FILE", "FILE", FOR_SERVE, flag_as_text,
     FIELD(management_keys_path),
     "The keys that may load and unload; BRINE_MANAGEMENT_KEYS may list more"},
    {"--tls-cert", "BRINE_TLS_CERT", "FILE", FOR_SERVE, flag_as_text, FIELD(tls_certificate_path),
     "Serve HTTPS with this certificate chain, in PEM"},
    {"--tls-key", "BRINE_TLS_KEY", "FILE", FOR_SERVE, flag_as_text, FIELD(tls_key_path),
     "The certificate's private key, in PEM"},
    {"--cors-origin", "BRINE_CORS_ORIGIN", "A,B", FOR_SERVE, flag_as_origins, FIELD(cors_origins),
     "Let pages from these origins, or from any with *, call the server in a browser"},
    {"--log-format", "BRINE_LOG_FORMAT", "FORMAT", FOR_SERVE, flag_as_log_format, FIELD(log_format),
     "text or json (text)"},
    {"--access-log", "BRINE_ACCESS_LOG", NULL, FOR_SERVE, flag_as_switch, FIELD(logs_access),
     "Log a line for each request"},
    {"--model-control", "BRINE_MODEL_CONTROL", NULL, FOR_SERVE, flag_as_switch,
     FIELD(allows_model_control), "Let clients load and unload the models under the paths"},
    {"--hide-error-locations", "BRINE_HIDE_ERROR_LOCATIONS", NULL, FOR_SERVE, flag_as_switch,
     FIELD(hides_error_locations), "Keep source file and line out of the errors that clients get"},
    {"--json", "BRINE_JSON", NULL, FOR_INSPECT | FOR_CHECK, flag_as_switch, FIELD(prints_json),
     "Print JSON, for a failure too"},
    {"--stats", "BRINE_STATS", NULL, FOR_INSPECT, flag_as_switch, FIELD(prints_stats),
     "Add each tensor's sum, range, NaN count and first values"},
};

static const struct {
    const char *name;
    int least_path_count;
    int most_path_count;
    const char *usage;
    const char *help;
} commands[] = {
    [COMMAND_SERVE] = {"serve", 1, INT32_MAX, "serve [NAME=]PATH...",
                       "Serve model files, model folders, or folders of models"},
    [COMMAND_INSPECT] = {"inspect", 1, 1, "inspect PATH",
                         "List a model's tensors and what would be served"},
    [COMMAND_CHECK] = {"check", 1, 1, "check PATH",
                       "Compare a model's answers with the CPU's, or with PyTorch's"},
    [COMMAND_PREDICT] = {"predict", 2, INT32_MAX, "predict PATH INPUT...",
                         "Answer files, folders, JSON lines or - with no server"},
    [COMMAND_HEALTH] = {"health", 0, 0, "health", "Exit with 0 if the local server is ready"},
    [COMMAND_HELP] = {"--help", 0, 0, "--help", "Print this"},
    [COMMAND_VERSION] = {"--version", 0, 0, "--version", "Print versions and back ends"},
};

/* `origin` is the flag or variable that gave `text`. */
static bool set_flag(struct options *options, const struct flag *flag, const char *origin,
                     const char *text, struct error *error)
{
    if (!flag->parse(text, (char *)options + flag->field_offset, error)) {
        error_add_context(error, "%s", origin);
        return false;
    }
    return true;
}

static bool applies(const struct flag *flag, enum command command)
{
    return flag->commands & 1U << command;
}

/* Moves `cursor` past the command. Flags with none before them are serve's, because a container's
 * arguments replace its default command. */
static bool read_command(struct options *options, char ***cursor, struct error *error)
{
    const char *name = **cursor;
    for (enum command command = 0; command < COUNT_OF(commands); command++) {
        if (strcmp(name, commands[command].name) == 0) {
            options->command = command;
            options->peer.is_started_by_serve = command == COMMAND_SERVE;
            options->peer.server = command == COMMAND_SERVE ? peer_owning(*cursor) : NULL;
            ++*cursor;
            return true;
        }
    }
    if (name[0] == '-') {
        options->command = COMMAND_SERVE;
        options->peer.server = peer_owning(*cursor);
        return true;
    }
    return FAIL(error, ERROR_INVALID_ARGUMENT,
                "the command must be serve, inspect, check, predict or health, not '%s'", name);
}

bool command_line_is_peers_program(const char *path)
{
    return peer_named(path) || strcmp(last_component(path), "text-embeddings-router") == 0;
}

/* A peer's program may be the command, or a link to this program. */
static bool read_program(struct options *options, char ***cursor, struct error *error)
{
    char **word = *cursor;
    word += *word && word[1] && !command_line_is_peers_program(*word);
    if (*word && command_line_is_peers_program(*word)) {
        options->command = COMMAND_SERVE;
        options->peer.server = peer_named(*word);
        *cursor = word + 1;
        return true;
    }
    if (word == *cursor) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "name a command: serve, inspect, check, predict or health");
    }
    *cursor = word;
    return read_command(options, cursor, error);
}

/* What the arguments have set, which no variable then sets. */
struct given {
    bool fields[sizeof(struct options)]; /* by their offsets */
    const struct flag *tei_flag;         /* one of those among the arguments, or NULL */
};

static bool is_named(const struct flag *flag, const char *argument)
{
    return span_equals(span_of(flag->name), span_at(argument, strcspn(argument, "=")));
}

static const struct flag *find_flag(const struct options *options, const char *argument,
                                    struct given *given)
{
    enum command command = options->command;
    const struct peer *peer = options->peer.server;
    struct span name = span_at(argument, strcspn(argument, "="));
    const struct flag *peers_flag = peer ? peer_find_flag(peer, name, false) : NULL;
    if (peers_flag) {
        return peers_flag;
    }
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        if (applies(&flags[i], command) && is_named(&flags[i], argument)) {
            return &flags[i];
        }
    }
    if (peer) {
        return peer_find_flag(peer, name, true);
    }
    for (size_t i = 0; command == COMMAND_SERVE && i < TEI_FLAG_COUNT; i++) {
        if (is_named(&tei_flags[i], argument)) {
            return given->tei_flag = &tei_flags[i];
        }
    }
    return NULL;
}

static bool takes_next(const struct flag *flag, const char *next)
{
    return flag->value_name &&
           (flag->value_name[0] || (next && matches_any(next, STRINGS("true", "false"))));
}

/* Reads `--name`, `--name=value` or `--name value` from a NULL-terminated list. Leaves `cursor` at
 * the last argument that it used. */
static bool read_flag(struct options *options, char ***cursor, struct given *given,
                      struct error *error)
{
    const char *argument = **cursor;
    int name_length = (int)strcspn(argument, "=");
    const struct flag *flag = find_flag(options, argument, given);
    if (!flag) {
        const struct peer *peer = options->peer.server;
        return FAIL(error, ERROR_INVALID_ARGUMENT, "%s has no flag %.*s",
                    peer ? peer->command : commands[options->command].name, name_length, argument);
    }
    const char *value = "1";
    if (argument[name_length]) {
        value = argument + name_length + 1;
    } else if (takes_next(flag, (*cursor)[1]) && !(value = *++*cursor)) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "%.*s needs a value", name_length, argument);
    }
    if (!flag->parse) {
        return peer_pass_over(options, flag, span_at(argument, (size_t)name_length), value, error);
    }
    given->fields[flag->field_offset] = true;
    return set_flag(options, flag, flag->name, value, error);
}

/* Gathers the paths at the front of `arguments`. */
static bool read_arguments(struct options *options, char **arguments, struct given *given,
                           struct error *error)
{
    options->paths = arguments;
    bool may_be_flag = true;
    for (char **cursor = arguments; *cursor; cursor++) {
        if (!may_be_flag || **cursor != '-' || strcmp(*cursor, "-") == 0) {
            options->paths[options->path_count++] = *cursor;
        } else if (strcmp(*cursor, "--") == 0) {
            may_be_flag = false;
        } else if (!read_flag(options, &cursor, given, error)) {
            return false;
        }
    }
    return true;
}

static bool check_path_count(const struct options *options, struct error *error)
{
    if ((options->path_count < commands[options->command].least_path_count &&
         !options->default_paths && !options->tei.model_id && !options->peer.server) ||
        options->path_count > commands[options->command].most_path_count) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "usage: brine %s",
                    commands[options->command].usage);
    }
    return true;
}

static bool read_variable(struct options *options, const struct flag *flag,
                          const struct given *given, struct error *error)
{
    const char *text = getenv(flag->variable);
    return given->fields[flag->field_offset] || !text || !*text ||
           set_flag(options, flag, flag->variable, text, error);
}

static bool read_environment(struct options *options, const struct given *given,
                             struct error *error)
{
    bool ok = true;
    for (size_t i = 0; ok && i < COUNT_OF(flags); i++) {
        ok = !applies(&flags[i], options->command) ||
             read_variable(options, &flags[i], given, error);
    }
    return ok;
}

/* TEI's variables outrank Brine's, some of which the images set. */
static bool read_tei_settings(struct options *options, const struct given *given,
                              struct error *error)
{
    if (options->command != COMMAND_SERVE || options->peer.server) {
        return true;
    }
    bool ok = options->path_count > 0 || read_variable(options, tei_flags, given, error);
    if (!options->tei.model_id) {
        return !given->tei_flag ||
               FAIL(error, ERROR_INVALID_ARGUMENT,
                    "%s is one of text-embeddings-inference's flags, which need --model-id",
                    given->tei_flag->name);
    }
    for (size_t i = 1; ok && i < TEI_FLAG_COUNT; i++) {
        ok = read_variable(options, &tei_flags[i], given, error);
    }
    return ok && tei_flags_apply(options, error);
}

static bool read_peers_settings(struct options *options, const struct given *given,
                                struct error *error)
{
    struct peer_options *peer = &options->peer;
    if (!peer->server && options->command == COMMAND_SERVE && options->path_count == 0 &&
        !options->tei.model_id && torchserve_is_expected(options)) {
        peer->server = &torchserve_peer;
        peer->is_started_by_serve = true;
    }
    return !peer->server || peer->server->apply(options, given->fields, error);
}

static void fill_in_addresses(struct options *options)
{
    if (options->port == NO_PORT) {
        int own_port = options->tei.model_id ? TEI_PORT : USUAL_PORT;
        options->port = options->peer.server ? options->peer.server->usual_port : own_port;
    }
    const char **hosts[] = {&options->grpc_host, &options->metrics_host, &options->management_host};
    for (size_t i = 0; i < COUNT_OF(hosts); i++) {
        *hosts[i] = *hosts[i] ? *hosts[i] : options->host;
    }
}

static bool has_argument(char **arguments, const char *wanted)
{
    for (; *arguments && strcmp(*arguments, "--") != 0; arguments++) {
        if (strcmp(*arguments, wanted) == 0) {
            return true;
        }
    }
    return false;
}

bool command_line_parse(struct options *options, char **arguments, struct error *error)
{
    *options = (struct options){
        .command = COMMAND_HELP,
        .host = "127.0.0.1",
        .port = NO_PORT,
        .device = "auto",
        .precision = "fp32",
        .thread_count = host_cpu_count(),
        .workspace_limit_bytes = cuda_default_options().workspace_limit_bytes,
        .max_body_bytes = 256 * 1024 * 1024,
        .max_connection_count = 4096,
        .http_thread_count = MIN(1 + host_cpu_count() / 4, 16),
        .client_timeout_seconds = 120,
        .max_queue_request_count = 1024,
        .max_queue_wait_seconds = 10,
        .grpc_port = NO_PORT,
        .metrics_port = NO_PORT,
        .management_port = NO_PORT,
        .prints_json = has_argument(arguments, "--json"),
    };
    if (has_argument(arguments, "--help") || has_argument(arguments, "-h")) {
        return true;
    }
    struct given given = {0};
    char **rest = arguments;
    bool ok = read_program(options, &rest, error) && read_arguments(options, rest, &given, error) &&
              read_environment(options, &given, error) &&
              read_tei_settings(options, &given, error) &&
              read_peers_settings(options, &given, error) && platforms_apply(options, error) &&
              check_path_count(options, error);
    fill_in_addresses(options);
    return ok;
}

static void print_flags(enum command command)
{
    printf("\nFlags of %s:\n", commands[command].name);
    for (const struct flag *flag = flags; flag < flags + COUNT_OF(flags); flag++) {
        if (applies(flag, command)) {
            char usage[64];
            snprintf(usage, sizeof usage, "%s %s", flag->name,
                     flag->value_name ? flag->value_name : "");
            printf("  %-30s%s\n      %s\n", usage, flag->variable, flag->help);
        }
    }
}

void command_line_print_help(void)
{
    printf("Brine serves PyTorch models over HTTP.\n\n");
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        printf("  brine %-23s%s\n", commands[i].usage, commands[i].help);
    }
    for (enum command command = 0; command < COMMAND_HELP; command++) {
        print_flags(command);
    }
    printf(
        "\nA PATH may be hf://ORG/NAME[@REVISION], a model of the Hugging Face hub. Its download\n"
        "follows HF_TOKEN, HF_HOME, HF_HUB_CACHE, HF_ENDPOINT and HF_HUB_OFFLINE.\n");
    printf(
        "\nWith --model-id or MODEL_ID in place of a PATH, serve takes the flags and variables of\n"
        "text-embeddings-inference too, and has its defaults, such as port 80.\n");
    printf("\nAs `brine torchserve` or `brine tritonserver`, it takes that server's own command "
           "line.\n");
    printf("\nA flag that is not given is read from the environment variable beside it.\n"
           "Flags with no command before them are those of serve.\n");
}
