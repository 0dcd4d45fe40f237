/* `brine predict`: the server's /predictions, with files in place of sockets. */
#include "engine/json/json_parser.h"
#include "server/cli/commands.h"
#include "server/config/device_choice.h"
#include "server/http/route_table.h"
#include "server/predict/file_walk.h"
#include "server/predict/job_queue.h"
#include "server/predict/job_reader.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

enum {
    MOST_LISTED_NAMES = 256 * 1024,
    OUTPUT_BUFFER_BYTES = 64 * 1024,
};

struct input_size {
    uint64_t total_bytes;
    bool is_unknown;
};

static bool add_size(void *context, const char *path, const struct stat *status,
                     const struct error *fault)
{
    (void)path;
    struct input_size *size = context;
    size->total_bytes += fault ? 0 : (uint64_t)status->st_size;
    size->is_unknown = !fault && !S_ISREG(status->st_mode);
    return !size->is_unknown;
}

static bool read_file(void *context, const char *path, const struct stat *status,
                      const struct error *fault)
{
    (void)status;
    struct job_reader *reader = context;
    const struct job job = {.path = path, .fault = fault, .read_bytes = reader->read_bytes};
    return fault ? reader->submit(reader->context, &job) : job_reader_read(reader, path);
}

static bool submit_job(void *queue, const struct job *job)
{
    return job_queue_submit(queue, job);
}

static void walk_inputs(const struct options *options, struct file_walk walk)
{
    walk.most_name_count = MOST_LISTED_NAMES;
    for (int i = 1; i < options->path_count && file_walk_run(&walk, options->paths[i]); i++) {
    }
}

static struct answer_lines set_up_lines(const struct options *options)
{
    struct answer_lines lines = {.bar.is_shown = isatty(STDERR_FILENO),
                                 .shares_terminal = isatty(STDOUT_FILENO)};
    if (!lines.shares_terminal) {
        static char buffer[OUTPUT_BUFFER_BYTES];
        setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
    }
    if (lines.bar.is_shown) {
        struct input_size size = {0};
        walk_inputs(options, (struct file_walk){add_size, .context = &size});
        lines.bar.total_bytes = size.is_unknown ? 0 : size.total_bytes;
    }
    return lines;
}

static bool answer_inputs(const struct options *options, struct job_target target,
                          const struct model *model, bool *has_passed, struct error *error)
{
    const struct route *route =
        http_route_find("POST", "/predictions/NAME", NULL, &(struct model_reference){0});
    struct answer_lines lines = set_up_lines(options);
    target.route = route;
    target.model_name = model->name;
    target.lines = &lines;
    struct job_queue *queue = job_queue_create(&target, error);
    if (!queue) {
        return false;
    }
    struct job_reader reader = {model->prep, options->max_body_bytes, submit_job, .context = queue};
    walk_inputs(options, (struct file_walk){read_file, .context = &reader});
    bool is_complete = job_queue_finish(queue, error);
    progress_bar_clear(&lines.bar);
    *has_passed = lines.failed_count == 0;
    if (is_complete && !*has_passed) {
        fprintf(stderr, "brine: %zu of %zu inputs failed\n", lines.failed_count, lines.count);
    }
    return is_complete;
}

/* Returns a reference to the one model that the repository has found. */
static struct model *load_only_model(struct repository *repository, struct error *error)
{
    struct model_index index = {0};
    bool ok = repository_index(repository, &index, error);
    if (ok && index.count != 1) {
        ok = FAIL(error, ERROR_INVALID_ARGUMENT,
                  "the folder holds %zu models; name one of them:", index.count);
        for (size_t i = 0; i < index.count; i++) {
            error_append(error, "%s %s", i > 0 ? "," : "", index.rows[i].name);
        }
    }
    struct model *model = ok && repository_start_next(repository, error)
                              ? repository_acquire(repository, index.rows[0].name, NULL, error)
                              : NULL;
    region_release(&index.region);
    if (model && !prep_check(model->prep, error)) {
        error_add_context(error, "%s", model->name);
        model_release(model);
        return NULL;
    }
    return model;
}

static bool read_parameters(const char *text, json_t **parameters, struct error *error)
{
    const struct json_parse_options parsing = {
        "--parameters", ERROR_INVALID_ARGUMENT,
        .jansson_flags = JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL | JSON_DECODE_ANY};
    *parameters = json_parse(span_of(text ? text : "{}"), &parsing, error);
    return *parameters && (json_is_object(*parameters) ||
                           FAIL(error, ERROR_INVALID_ARGUMENT,
                                "--parameters must be an object, such as '{\"top_k\": 1}'"));
}

bool predict_command(const struct options *options, bool *has_passed, struct error *error)
{
    /* The job queue bounds the work that waits, so the service has no cause to refuse any. */
    struct options patient = *options;
    patient.path_count = 1;
    patient.max_queue_request_count = patient.max_queue_wait_seconds = INT_MAX;
    patient.max_queue_bytes = SIZE_MAX;

    struct service service = {0};
    struct backend_set backends = {0};
    struct job_target target = {.service = &service};
    bool is_open = read_parameters(options->parameters, &target.parameters, error) &&
                   devices_open(options, &backends, error) &&
                   service_open(&service, &patient, &backends, error);
    struct model *model = is_open ? load_only_model(service.repository, error) : NULL;
    if (model) {
        scheduler_hurry(service.scheduler, model); /* its batches fill without a delay */
    }
    bool is_complete = model && answer_inputs(options, target, model, has_passed, error);
    model_release(model);
    service_close(&service);
    devices_close(&backends);
    json_decref(target.parameters);
    return is_complete;
}
