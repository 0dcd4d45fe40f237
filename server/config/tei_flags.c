#include "server/config/tei_flags.h"

#include "api/admin/peer_metadata.h"
#include "api/tasks/task_texts.h"
#include "engine/core/text/patterns.h"
#include "engine/import/files/folder.h"
#include "engine/serving/model.h"
#include "server/config/path_argument.h"
#include "server/hub/hub.h"

#include <arpa/inet.h>
#include <stdlib.h>

static bool as_json_output(const char *text, void *field, struct error *error)
{
    bool is_on;
    return flag_as_switch(text, &is_on, error) &&
           flag_as_log_format(is_on ? "json" : "text", field, error);
}

static bool as_opposite_switch(const char *text, void *field, struct error *error)
{
    bool is_read = flag_as_switch(text, field, error);
    *(bool *)field = !*(bool *)field;
    return is_read;
}

/* A container's HOSTNAME is its name, and TEI passes over what is not an address. */
static bool as_address(const char *text, void *field, struct error *error)
{
    struct in6_addr address;
    return (inet_pton(AF_INET, text, &address) != 1 && inet_pton(AF_INET6, text, &address) != 1) ||
           flag_as_text(text, field, error);
}

static bool as_pooling(const char *text, void *field, struct error *error)
{
    return matches_any(text, STRINGS("cls", "mean", "splade", "last-token"))
               ? flag_as_text(text, field, error)
               : FAIL(error, ERROR_INVALID_ARGUMENT, "'%s' is not cls, mean, splade or last-token",
                      text);
}

static bool refuse_tracing(const char *text, void *field, struct error *error)
{
    (void)text;
    (void)field;
    return FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                "Brine sends no spans: use --access-log, which has each request's trace id");
}

static bool refuse_dense_path(const char *text, void *field, struct error *error)
{
    (void)text;
    (void)field;
    return FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                "Brine runs the modules that modules.json lists: name the Dense module there");
}

#define SETS(parser, name) .parse = (parser), .field_offset = offsetof(struct options, name)
/* These change only how TEI goes about its work. */
#define IDLE(index) SETS(flag_as_text, tei.idle_values[index]), .help = "has no effect"

const struct flag tei_flags[] = {
    {"--model-id", "MODEL_ID", "ID", SETS(flag_as_text, tei.model_id)},
    {"--revision", "REVISION", "NAME", SETS(flag_as_text, tei.revision)},
    {"--served-model-name", "SERVED_MODEL_NAME", "NAME", SETS(flag_as_text, tei.served_name)},
    {"--dtype", "DTYPE", "TYPE", SETS(flag_as_text, tei.dtype)},
    {"--pooling", "POOLING", "MODE", SETS(as_pooling, tei.pooling)},
    {"--auto-truncate", "AUTO_TRUNCATE", "",
     SETS(as_opposite_switch, tei.defaults.refuses_long_texts)},
    {"--default-prompt-name", "DEFAULT_PROMPT_NAME", "NAME",
     SETS(flag_as_text, tei.defaults.prompt_name)},
    {"--default-prompt", "DEFAULT_PROMPT", "TEXT", SETS(flag_as_text, tei.defaults.prompt)},
    {"--hf-api-token", "HF_API_TOKEN", "TOKEN", SETS(flag_as_text, tei.hub_token)},
    {"--hf-token", "HF_TOKEN", "TOKEN", SETS(flag_as_text, tei.hub_token)},
    {"--huggingface-hub-cache", "HUGGINGFACE_HUB_CACHE", "DIR", SETS(flag_as_text, tei.hub_cache)},
    {"--hostname", "HOSTNAME", "ADDRESS", SETS(as_address, host)},
    {"-p", "PORT", "N", SETS(flag_as_port, port)},
    {"--prometheus-port", "PROMETHEUS_PORT", "N", SETS(flag_as_port, metrics_port)},
    {"--api-key", "API_KEY", "KEY", SETS(flag_as_text, tei.api_key)},
    {"--cors-allow-origin", "CORS_ALLOW_ORIGIN", "ORIGIN", SETS(flag_as_origins, cors_origins)},
    {"--payload-limit", "PAYLOAD_LIMIT", "SIZE", SETS(flag_as_size, max_body_bytes)},
    {"--max-concurrent-requests", "MAX_CONCURRENT_REQUESTS", "N",
     SETS(flag_as_count, max_queue_request_count)},
    {"--json-output", "JSON_OUTPUT", SETS(as_json_output, log_format)},
    {"--max-batch-tokens", "MAX_BATCH_TOKENS", "N", IDLE(0)},
    {"--max-batch-requests", "MAX_BATCH_REQUESTS", "N", IDLE(1)},
    {"--max-client-batch-size", "MAX_CLIENT_BATCH_SIZE", "N", IDLE(2)},
    {"--tokenization-workers", "TOKENIZATION_WORKERS", "N", IDLE(3)},
    {"--uds-path", "UDS_PATH", "PATH", IDLE(4)},
    {"--otlp-service-name", "OTLP_SERVICE_NAME", "NAME", IDLE(5)},
    {"--disable-spans", "DISABLE_SPANS", IDLE(6)},
    {"--otlp-endpoint", "OTLP_ENDPOINT", "URL", .parse = refuse_tracing},
    {"--dense-path", "DENSE_PATH", "DIR", .parse = refuse_dense_path},
};

/* The CPU computes in fp32, which is at least as exact as any that TEI offers. */
static bool apply_dtype(struct options *options, struct error *error)
{
    static const char *const names[][2] = {
        {"float32", "fp32"}, {"float16", "fp16"}, {"bfloat16", "bf16"}};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        if (strcmp(options->tei.dtype, names[i][0]) == 0) {
            options->precision = starts_with(options->device, "cuda") ? names[i][1] : "fp32";
            return true;
        }
    }
    return FAIL(error, ERROR_INVALID_ARGUMENT, "--dtype: '%s' is not float32, float16 or bfloat16",
                options->tei.dtype);
}

static bool set_variable(const char *name, const char *value, struct error *error)
{
    return !value || setenv(name, value, true) == 0 ||
           FAIL(error, ERROR_ALLOCATION_FAILED, "cannot set %s", name);
}

bool tei_flags_apply(struct options *options, struct error *error)
{
    struct tei_options *tei = &options->tei;
    tei->defaults.are_used = true;
    if (options->path_count > 0) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "--model-id names the one model to serve, so '%s' cannot be served too",
                    options->paths[0]);
    }
    if (tei->defaults.prompt && tei->defaults.prompt_name) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "give only one of --default-prompt and --default-prompt-name");
    }
    return (!tei->dtype || apply_dtype(options, error)) &&
           set_variable("HF_TOKEN", tei->hub_token, error) &&
           set_variable("HF_HUB_CACHE", tei->hub_cache, error);
}

static void log_idle_flags(const struct options *options)
{
    for (const struct flag *flag = tei_flags; flag < tei_flags + TEI_FLAG_COUNT; flag++) {
        if (flag->help && *(const char *const *)((const char *)options + flag->field_offset)) {
            log_info("%s (%s) %s", flag->name, flag->variable, flag->help);
        }
    }
    if (options->tei.dtype && !starts_with(options->device, "cuda") &&
        strcmp(options->tei.dtype, "float32") != 0) {
        log_info("--dtype %s has no effect without --device cuda", options->tei.dtype);
    }
}

bool tei_read_source(const struct options *options, struct source *source, struct region *region,
                     struct error *error)
{
    const struct tei_options *tei = &options->tei;
    log_idle_flags(options);
    *source = (struct source){.path = tei->model_id,
                              .terms = {.is_pooled_as_in_tei = true, .pooling = tei->pooling}};
    if (tei->served_name && !source_set_name(source, span_of(tei->served_name), region, error)) {
        error_add_context(error, "--served-model-name");
        return false;
    }
    if (is_folder(tei->model_id) || strchr("/.", tei->model_id[0])) {
        return true;
    }
    const char *address = region_format(region, error, "hf://%s@%s", tei->model_id,
                                        tei->revision ? tei->revision : "main");
    return address && hub_fetch(address, options->log_format == LOG_TEXT, source, region, error);
}

static bool check_pooling(const char *asked, const struct prep *prep, struct error *error)
{
    const char *own = tei_pooling_name(prep);
    /* As in TEI, the flag means nothing to a classifier. */
    return prep_classifies_text(prep) ||
           strcmp(strcmp(asked, "last-token") == 0 ? "last_token" : asked, own) == 0 ||
           FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                "--pooling is %.40s, but this model's is %s, and only a known family's can be "
                "changed: save the model with that pooling in sentence-transformers",
                asked, own);
}

bool tei_check_model(const struct options *options, const struct model *model, struct error *error)
{
    const struct tei_options *tei = &options->tei;
    const struct prep *prep = prep_for(model->prep, TAKES_TEXT);
    if (prep->input != TAKES_TEXT && prep_check(prep, error)) {
        return FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                    "--model-id names a model that takes no text");
    }
    if (!prep_check(prep, error) || (tei->pooling && !check_pooling(tei->pooling, prep, error))) {
        return false;
    }
    struct prompt prompt;
    if (!task_find_default_prompt(&tei->defaults, prep, &prompt, error)) {
        error_add_context(error,
                          tei->defaults.prompt ? "--default-prompt" : "--default-prompt-name");
        return false;
    }
    return true;
}
