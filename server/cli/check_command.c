/* `brine check`. The model is made ready as `serve` would, and its requests take the same paths. */
#include "api/wire/escape.h"
#include "api/wire/json_value.h"
#include "engine/core/allocate.h"
#include "engine/core/system/host.h"
#include "engine/serving/batching/batch.h"
#include "engine/serving/check/samples.h"
#include "engine/serving/model.h"
#include "engine/serving/repository/sources.h"
#include "engine/serving/signature_check.h"
#include "server/cli/check_answers.h"
#include "server/cli/commands.h"
#include "server/config/device_choice.h"
#include "server/log/log.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_TIMED_RUNS = 21,
    LEAST_TIMED_RUNS = 3,
    TIMING_NS = 2000 * 1000 * 1000,
};

struct check {
    const struct options *options;
    struct backend_set backends;
    struct scheduler *scheduler;
    struct model *model;
    uint64_t fingerprint;
    struct samples samples[TOWER_COUNT]; /* the inputs, unless --against gives saved answers */
    struct saved_answers saved;

    double output_errors[MAX_MODEL_OUTPUTS]; /* NaN for one that was not compared */
    struct shape timed_shape;
    double latency_ms;
    struct error *error;
};

static bool read_model(struct check *check)
{
    struct model_locations found = {0};
    if (discover_one_model(check->options, &found, check->error)) {
        const struct model_location *location = default_location(found.items, found.count);
        if (location_fingerprint(location, &check->fingerprint, check->error)) {
            if (location->has_version_folder) {
                log_info("%s: checking version %s", location->name, location->version);
            }
            check->model = model_create(location, &check->backends, NULL, check->error);
        }
    }
    region_release(&found.region);
    return check->model != NULL;
}

static bool answer_samples(const struct check *check, struct model *tower, struct samples *samples)
{
    struct reference reference;
    bool ok = reference_open(&reference, tower, check->options->thread_count, check->error) &&
              samples_create(samples, tower, check->error) &&
              samples_answer(samples, &reference, check->error);
    reference_close(&reference);
    return ok;
}

static bool find_right_answers(struct check *check)
{
    const struct options *options = check->options;
    if (options->answers_path) {
        return saved_answers_read(&check->saved, options->answers_path, check->model->definition,
                                  check->error);
    }
    bool ok = true;
    for (size_t i = 0; ok && i < check->model->tower_count; i++) {
        ok = answer_samples(check, check->model->towers[i], &check->samples[i]);
    }
    if (!ok && check->error->code == ERROR_INVALID_ARGUMENT) {
        error_add_context(check->error, "the model refuses seeded inputs, so use --against");
    }
    return ok;
}

static bool run_request(const struct check *check, struct inference *request)
{
    bool ok = scheduler_run(check->scheduler, 0, request);
    if (!ok) {
        *check->error = request->error;
    }
    return ok;
}

static int compare_durations(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

/* The latency is the median time from input tensors to output tensors. */
static bool time_request(struct check *check, struct inference request)
{
    double durations_ms[MOST_TIMED_RUNS];
    size_t count = 0;
    uint64_t start_ns = host_monotonic_ns();
    for (uint64_t now_ns = start_ns;
         count < MOST_TIMED_RUNS && (count < LEAST_TIMED_RUNS || now_ns - start_ns < TIMING_NS);) {
        if (!run_request(check, &request)) {
            return false;
        }
        uint64_t before_ns = now_ns;
        now_ns = host_monotonic_ns();
        durations_ms[count++] = (double)(now_ns - before_ns) / 1e6;
        bundle_release(request.outputs);
    }
    qsort(durations_ms, count, sizeof *durations_ms, compare_durations);
    check->latency_ms = durations_ms[count / 2];
    const struct tensor *first = request.inputs;
    while (!first->buffer) {
        first++;
    }
    check->timed_shape = first->shape;
    return true;
}

static bool compare_with_file(struct check *check)
{
    const struct model_definition *definition = check->model->definition;
    struct inference request = {.model = check->model};
    memcpy(request.inputs, check->saved.inputs, sizeof request.inputs);
    bool ok = run_request(check, &request);
    for (size_t i = 0; ok && i < definition->signature.output_count; i++) {
        ok = !check->saved.outputs[i].buffer ||
             saved_answers_compare(&check->saved, definition, i, &request.outputs->outputs[i],
                                   &check->output_errors[i], check->error);
    }
    bundle_release(request.outputs);
    return ok && time_request(check, request);
}

static void run_batch(void *batch, size_t backend_index, struct worker *worker)
{
    batch_run(batch, backend_index, worker, false);
}

static bool compare_batch(struct check *check, size_t tower, size_t worker_number,
                          struct batch_recipe recipe)
{
    struct samples *samples = &check->samples[tower];
    struct sample_batch batch;
    bool ok =
        sample_batch_create(&batch, samples, recipe, check->error) &&
        scheduler_call(check->scheduler, worker_number, run_batch, batch.members, check->error);
    for (size_t i = 0; ok && i < batch.count; i++) {
        ok = batch.members[i].outputs != NULL;
        if (!ok) {
            *check->error = batch.members[i].error;
        }
    }
    /* Each of two towers gives the whole model one output. */
    const struct model_definition *definition = check->model->definition;
    bool is_tower = model_has_towers(definition);
    double *errors = check->output_errors + (is_tower ? TOWER_EMBEDDINGS + tower : 0);
    for (size_t i = 0; ok && i < (is_tower ? 1 : definition->signature.output_count); i++) {
        errors[i] = fmax(errors[i], sample_batch_error(&batch, samples, i));
    }
    sample_batch_release(&batch);
    return ok;
}

static bool can_join(const struct samples *samples)
{
    const struct model *model = samples->model;
    const struct inference *first = &samples->items->request;
    return !model->batching.is_off && inferences_can_join(first, first) &&
           signature_allows_rows(model->definition, first->inputs,
                                 first->row_count * (int64_t)samples->count);
}

/* Runs each sample alone, and then all of them as one batch. */
static bool compare_tower(struct check *check, size_t tower)
{
    const struct samples *samples = &check->samples[tower];
    size_t run_count = samples->count + can_join(samples);
    bool ok = true;
    for (size_t worker = 0; worker < scheduler_worker_count(check->scheduler); worker++) {
        for (size_t run = 0; ok && run < run_count; run++) {
            ok = compare_batch(check, tower, worker,
                               (struct batch_recipe){.seed = run,
                                                     .is_lone = run < samples->count,
                                                     .sends_pixels = run % 2});
        }
    }
    return ok;
}

/* Of two towers, this times the one for images. */
static bool compare_with_samples(struct check *check)
{
    for (size_t tower = 0; tower < check->model->tower_count; tower++) {
        if (!compare_tower(check, tower)) {
            return false;
        }
    }
    const struct samples *samples = &check->samples[check->model->tower_count - 1];
    return time_request(check, samples->items[samples->count / 2].request);
}

struct outcome {
    double relative_error;
    double bound;
    bool has_passed;
};

static bool print_json(const struct check *check, struct outcome outcome)
{
    const struct model_signature *signature = &check->model->definition->signature;
    json_t *outputs = json_array();
    for (size_t i = 0; i < signature->output_count; i++) {
        if (!isnan(check->output_errors[i])) {
            outputs = json_appended(
                outputs, json_pack("{s:o, s:o}", "name", json_from_text(signature->outputs[i].name),
                                   "error", json_from_double(check->output_errors[i])));
        }
    }
    json_t *report = json_pack("{s:b, s:o, s:f, s:f, s:o}", "passed", outcome.has_passed, "error",
                               json_from_double(outcome.relative_error), "bound", outcome.bound,
                               "latency_ms", check->latency_ms, "outputs", outputs);
    if (!JSON_CHECK(report, check->error)) {
        return false;
    }
    json_dumpf(report, stdout, JSON_REAL_PRECISION(6));
    putchar('\n');
    json_decref(report);
    return true;
}

static void print_table(const struct check *check, struct outcome outcome)
{
    const struct model_signature *signature = &check->model->definition->signature;
    printf("Relative L2 error against %s:\n", check->options->answers_path
                                                  ? "the saved outputs"
                                                  : "the CPU in fp32, on seeded inputs");
    for (size_t i = 0; i < signature->output_count; i++) {
        char name[256];
        escape_text(name, sizeof name, signature->outputs[i].name, ESCAPE_FOR_DISPLAY);
        if (isnan(check->output_errors[i])) {
            printf("  %-24s %s\n", name,
                   check->options->answers_path ? "not in the file"
                                                : "follows from the embeddings");
        } else {
            printf("  %-24s %.2g\n", name, check->output_errors[i]);
        }
    }
    printf("Latency: %.3g ms for an input of %s\n", check->latency_ms,
           shape_text(&check->timed_shape).text);
    printf("%s: %.2g is %s the bound of %g for %s\n", outcome.has_passed ? "Passed" : "FAILED",
           outcome.relative_error, outcome.has_passed ? "within" : "over", outcome.bound,
           precision_name(check->backends.items[0]->precision));
}

static bool report(const struct check *check, bool *has_passed)
{
    const struct model_definition *definition = check->model->definition;
    for (size_t i = 0; i < definition->note_count; i++) {
        log_info("%s: %s", check->model->name, definition->notes[i]);
    }
    struct outcome outcome = {.bound = precision_error_bound(check->backends.items[0]->precision)};
    for (size_t i = 0; i < definition->signature.output_count; i++) {
        outcome.relative_error = fmax(outcome.relative_error, check->output_errors[i]);
    }
    *has_passed = outcome.has_passed = outcome.relative_error <= outcome.bound;
    if (check->options->prints_json) {
        return print_json(check, outcome);
    }
    print_table(check, outcome);
    return true;
}

bool check_command(const struct options *options, bool *has_passed, struct error *error)
{
    struct check *check = ALLOCATE(struct check, 1, error);
    if (!check) {
        return false;
    }
    check->options = options;
    check->error = error;
    for (size_t i = 0; i < MAX_MODEL_OUTPUTS; i++) {
        check->output_errors[i] = NAN;
    }
    if (devices_open(options, &check->backends, error)) {
        check->scheduler = scheduler_create(&check->backends, (struct queue_limits){0}, error);
    }
    bool ok = check->scheduler && read_model(check) && find_right_answers(check) &&
              model_prepare(check->scheduler, check->model, devices_preparation(options),
                            check->fingerprint, error) &&
              (options->answers_path ? compare_with_file : compare_with_samples)(check) &&
              report(check, has_passed);
    for (size_t i = 0; i < TOWER_COUNT; i++) {
        samples_release(&check->samples[i]);
    }
    saved_answers_release(&check->saved);
    model_retire(check->model);
    scheduler_destroy(check->scheduler);
    devices_close(&check->backends);
    free(check);
    return ok;
}
