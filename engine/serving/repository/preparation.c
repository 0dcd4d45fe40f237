#include "engine/serving/repository/preparation.h"

#include "engine/serving/batching/batch.h"
#include "engine/serving/check/self_check.h"
#include "engine/serving/check/split_check.h"
#include "engine/serving/model.h"

#include <inttypes.h>
#include <stdio.h>

/* Nothing says which values an exported program takes, and a run that it refuses still warms it. */
static bool is_refused_sample(const struct model *model, const struct error *error)
{
    return model->definition->is_exported && error->code == ERROR_INVALID_ARGUMENT;
}

static bool run_one_sample(struct scheduler *scheduler, struct model *model, struct error *error)
{
    struct inference sample = {.model = model};
    bool ok = model_make_sample(model, sample.inputs, &sample.error);
    for (size_t worker = 0; ok && worker < scheduler_worker_count(scheduler); worker++) {
        ok = scheduler_run(scheduler, worker, &sample);
        bundle_release(sample.outputs);
    }
    if (!ok) {
        *error = sample.error;
    }
    tensors_release(sample.inputs, MAX_MODEL_INPUTS);
    return ok;
}

static struct trial_device device_of(struct scheduler *scheduler, struct samples *samples,
                                     size_t backend_index)
{
    struct backend *const *backends = scheduler_backends(scheduler)->items;
    struct trial_device device = {scheduler, samples, backends[backend_index], 0};
    for (size_t i = 0; i < backend_index; i++) {
        device.first_worker_number += backends[i]->worker_count;
    }
    return device;
}

/* Sets `arena_bytes` to what the bucket needs. */
static bool run_bucket(const struct trial_device *device, const struct bucket *bucket, bool tunes,
                       size_t *arena_bytes, struct error *error)
{
    for (size_t worker = 0; worker < device->backend->worker_count; worker++) {
        struct probe probe = {.path = PATH_PLAIN, .times_candidates = true};
        struct trial trial = {worker, .recipe.bucket = bucket, .probe = tunes ? &probe : NULL};
        if (!trial_run(device, &trial, error) &&
            !is_refused_sample(device->samples->model, error)) {
            return false;
        }
        *arena_bytes = trial.arena_bytes;
    }
    return true;
}

static bool is_beyond_limits(const struct error *error)
{
    return error->code == ERROR_ALLOCATION_FAILED || error->code == ERROR_WORKSPACE_REQUIRED ||
           error->code == ERROR_TOO_LARGE || error->code == ERROR_INVALID_DIMENSION;
}

/* Drops the buckets from the first that does not fit. Larger batches are planned when they come. */
static bool plan_buckets(const struct trial_device *device, struct error *error)
{
    struct bucket_list *buckets = &device->samples->model->buckets;
    size_t most_bytes = arena_most_kept_bytes(device->backend->memory);
    for (size_t i = 0; i < buckets->count; i++) {
        size_t arena_bytes = 0;
        bool has_run = run_bucket(device, &buckets->items[i], true, &arena_bytes, error);
        if (!has_run && (i == 0 || !is_beyond_limits(error))) {
            return false;
        }
        if (i > 0 && (!has_run || arena_bytes > most_bytes)) {
            buckets->count = i;
        }
    }
    backend_await_kernels(device->backend);
    return true;
}

static bool run_buckets(const struct trial_device *device, struct error *error)
{
    const struct bucket_list *buckets = &device->samples->model->buckets;
    bool ok = true;
    for (size_t i = buckets->count, arena_bytes; ok && i-- > 0;) {
        ok = run_bucket(device, &buckets->items[i], false, &arena_bytes, error);
    }
    return ok;
}

/* One model's preparation on all its GPUs. */
struct preparer {
    struct preparation options;
    struct model *model;
    struct samples samples;
    struct reference reference; /* opened when first needed */
    bool has_answers;
    char model_key[64];
    struct error *error;
};

static bool note(const struct preparer *preparer, const struct trial_device *device,
                 const char *text)
{
    struct model_definition *definition = preparer->model->definition;
    return model_definition_add_note(definition,
                                     region_format(&definition->region, preparer->error,
                                                   "self-check on cuda:%d: %s",
                                                   backend_device(device->backend).index, text),
                                     preparer->error);
}

/* Sets `checked_count` if it passes. */
static bool check_buckets(struct preparer *preparer, const struct trial_device *device,
                          uint64_t *checked_count)
{
    struct model *model = preparer->model;
    struct error *error = preparer->error;
    if (*checked_count >= model->buckets.count) {
        return note(preparer, device, "passed before, as the kernel cache records");
    }
    if (!preparer->has_answers) {
        reference_close(&preparer->reference);
        preparer->has_answers =
            reference_open(&preparer->reference, model, preparer->options.thread_count, error) &&
            samples_answer(&preparer->samples, &preparer->reference, error);
    }
    if (!preparer->has_answers) {
        return is_refused_sample(model, error) &&
               note(preparer, device,
                    "NOT RUN, as the model refuses every seeded input; use brine check --against");
    }
    struct self_check_outcome outcome;
    if (!self_check(device, &preparer->reference, &outcome, error)) {
        return false;
    }
    *checked_count = model->buckets.count;
    char text[160];
    snprintf(text, sizeof text,
             "passed at %zu batch shapes, %zu with split products; largest relative error %.2g",
             model->buckets.count, outcome.split_bucket_count, outcome.worst_error);
    return note(preparer, device, text);
}

static bool prepare_on_gpu(struct preparer *preparer, const struct trial_device *device,
                           struct runner *runner)
{
    uint64_t checked_count = runner_recall_verdict(runner, preparer->model_key);
    if (!plan_buckets(device, preparer->error) ||
        (preparer->options.checks_itself && !check_buckets(preparer, device, &checked_count))) {
        return false;
    }
    /* A plan runs step by step once before it is captured. */
    bool ok = true;
    for (int pass = 0; ok && pass < 2; pass++) {
        ok = run_buckets(device, preparer->error);
    }
    if (ok) {
        runner_record_verdict(runner, preparer->model_key, checked_count);
    }
    return ok;
}

static bool prepare_buckets(struct scheduler *scheduler, struct preparer *preparer)
{
    struct model *model = preparer->model;
    batch_list_buckets(model);
    bool ok = samples_create(&preparer->samples, model, preparer->error);
    for (size_t i = 0; ok && i < model->backends->count; i++) {
        struct trial_device device = device_of(scheduler, &preparer->samples, i);
        ok = prepare_on_gpu(preparer, &device, model->runners[i]);
    }
    samples_release(&preparer->samples);
    reference_close(&preparer->reference);
    return ok;
}

static bool prepare_tower(struct scheduler *scheduler, struct model *model,
                          struct preparation preparation, uint64_t fingerprint, struct error *error)
{
    if (preparation.warms_buckets && model_device(model).kind == DEVICE_CUDA) {
        struct preparer preparer = {preparation, model, .error = error};
        snprintf(preparer.model_key, sizeof preparer.model_key, "%016" PRIx64 " %.40s", fingerprint,
                 model->version);
        return prepare_buckets(scheduler, &preparer) && model_release_plain_weights(model, error);
    }
    if (!split_check(model, preparation.thread_count, error)) {
        return false;
    }
    return run_one_sample(scheduler, model, error) ? model_release_plain_weights(model, error)
                                                   : is_refused_sample(model, error);
}

static void warm_tower_again(struct scheduler *scheduler, struct model *model)
{
    struct samples samples = {0};
    struct error ignored;
    bool ok = model->buckets.count > 0 && samples_create(&samples, model, &ignored);
    for (size_t i = 0; ok && i < model->backends->count; i++) {
        struct trial_device device = device_of(scheduler, &samples, i);
        ok = run_buckets(&device, &ignored);
    }
    samples_release(&samples);
}

bool model_prepare(struct scheduler *scheduler, struct model *model, struct preparation preparation,
                   uint64_t fingerprint, struct error *error)
{
    for (size_t i = 0; i < model->tower_count; i++) {
        /* Each tower keeps a verdict of its own. */
        if (!prepare_tower(scheduler, model->towers[i], preparation, fingerprint + i, error)) {
            return false;
        }
    }
    if (model->tower_count > 1) {
        warm_tower_again(scheduler, model->towers[0]); /* the other may have moved the arenas */
    }
    return true;
}

void model_warm_again(struct scheduler *scheduler, struct model *model)
{
    for (size_t i = 0; i < model->tower_count; i++) {
        warm_tower_again(scheduler, model->towers[i]);
    }
}
