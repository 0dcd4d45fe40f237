#include "engine/serving/check/self_check.h"

#include "engine/serving/check/split_check.h"
#include "engine/serving/model.h"

#include <sys/param.h>

enum {
    TIMED_RUN_COUNT = 3,
    /* The errors of a model's steps add up, so each gets only a fraction of the bound. */
    STEPS_PER_BOUND = 4,
};

static const double split_winning_ratio = 0.97;

struct checker {
    const struct trial_device *device;
    const struct bucket_list *buckets;
    struct reference *reference;
    double bound;
    uint64_t run_count;
    double worst_error; /* since it was last cleared */
    struct error *error;
};

/* One run, which can be repeated with another probe. */
struct checked_run {
    struct trial trial;
    enum run_path path;
};

/* A wrong kernel may also make an index that is out of range. */
static bool measure(const struct checker *checker, struct trial *trial, struct probe *probe)
{
    trial->probe = probe;
    bool has_run = trial_run(checker->device, trial, checker->error);
    trial->probe = NULL;
    trial->relative_error = has_run ? trial->relative_error : INFINITY;
    return has_run || checker->error->code == ERROR_INVALID_ARGUMENT;
}

static bool fail_for_drift(const struct checker *checker, double relative_error)
{
    const struct backend *backend = checker->device->backend;
    RAISE(checker->error, ERROR_SELF_CHECK_FAILED,
          "no step is wrong alone, but in %s their rounding adds up to a relative error of %.2g, "
          "over the bound of %.2g: choose a more exact --precision, or accept that with "
          "--no-self-check",
          precision_name(backend->precision), relative_error, checker->bound);
    error_attribute(checker->error, backend_device(backend));
    return false;
}

/* Sets `has_changed` if the model now runs with other kernels. */
static bool repair(struct checker *checker, struct checked_run wrong, bool *has_changed)
{
    double relative_error = wrong.trial.relative_error;
    if (wrong.path == PATH_REPLAYED) {
        wrong.path = PATH_FUSED;
        if (!measure(checker, &wrong.trial, &(struct probe){.path = wrong.path})) {
            return false;
        }
        if (wrong.trial.relative_error <= checker->bound) {
            *has_changed = true;
            return measure(checker, &wrong.trial, &(struct probe){.change = PROBE_STOPS_REPLAY});
        }
    }
    struct probe walk = {
        .path = wrong.path,
        .judge_step = reference_judge_step,
        .judge = checker->reference,
        .host_memory = host_memory(),
    };
    wrong.trial.probe = &walk;
    if (!trial_run(checker->device, &wrong.trial, checker->error)) {
        error_add_context(checker->error, "the self-check failed");
        return false;
    }
    *has_changed = walk.has_demoted;
    return walk.has_demoted || checker->reference->has_met_choice ||
           fail_for_drift(checker, relative_error);
}

/* Stops, and sets `has_stopped`, when a run's error is too large. With `repairs` it first tries
 * plainer kernels, and stops only if it has changed some. */
static bool check_bucket(struct checker *checker, const struct bucket *bucket, bool repairs,
                         bool *has_stopped)
{
    const struct backend *backend = checker->device->backend;
    *has_stopped = false;
    for (size_t worker = 0; worker < backend->worker_count; worker++) {
        struct probe probe = {0};
        for (enum run_path path = PATH_PLAIN; path <= PATH_REPLAYED && !*has_stopped; path++) {
            if (path == PATH_FUSED && !probe.has_fused_kernels) {
                continue;
            }
            struct batch_recipe recipe = {
                .bucket = bucket,
                .seed = checker->run_count++,
                .is_lone = bucket == checker->buckets->items && worker == 0,
                .sends_pixels = path == PATH_REPLAYED,
            };
            struct checked_run run = {{worker, recipe, .is_compared = true}, path};
            probe = (struct probe){.path = path, .times_candidates = path == PATH_PLAIN};
            if (!measure(checker, &run.trial, &probe)) {
                return false;
            }
            *has_stopped =
                run.trial.relative_error > (repairs ? checker->bound : SPLIT_ERROR_BOUND);
            if (*has_stopped && repairs && !repair(checker, run, has_stopped)) {
                return false;
            }
            checker->worst_error = fmax(checker->worst_error, run.trial.relative_error);
        }
    }
    return true;
}

static bool check_buckets(struct checker *checker)
{
    /* Every change moves a layer to a plainer kernel, or stops replay. This is only a backstop
     * against a device whose faults come and go. */
    const int most_changes = 1000;
    int change_count = 0;
    for (size_t i = 0; i < checker->buckets->count;) {
        bool has_changed;
        if (!check_bucket(checker, &checker->buckets->items[i], true, &has_changed)) {
            return false;
        }
        if (has_changed && ++change_count > most_changes) {
            return FAIL(checker->error, ERROR_SELF_CHECK_FAILED,
                        "the self-check failed: the GPU's answers vary from run to run");
        }
        /* A demotion holds at every shape, so those that have passed run other kernels now. */
        i = has_changed ? 0 : i + 1;
        checker->worst_error = has_changed ? 0 : checker->worst_error;
    }
    return true;
}

static bool time_bucket(const struct checker *checker, const struct bucket *bucket,
                        uint64_t *duration_ns)
{
    *duration_ns = UINT64_MAX;
    for (int i = 0; i < TIMED_RUN_COUNT; i++) {
        struct trial trial = {.recipe.bucket = bucket};
        if (!trial_run(checker->device, &trial, checker->error)) {
            return false;
        }
        *duration_ns = MIN(*duration_ns, trial.compute_ns);
    }
    return true;
}

static bool split_is_better(struct checker *checker, const struct bucket *bucket, uint64_t whole_ns)
{
    struct probe probe = {.change = PROBE_SPLITS_PRODUCTS, .times_candidates = true};
    struct trial trial = {.recipe.bucket = bucket, .probe = &probe};
    uint64_t split_ns;
    bool is_inexact;
    return trial_run(checker->device, &trial, checker->error) && probe.has_split_products &&
           trial.arena_bytes <= arena_most_kept_bytes(checker->device->backend->memory) &&
           time_bucket(checker, bucket, &split_ns) &&
           (double)split_ns < split_winning_ratio * (double)whole_ns &&
           check_bucket(checker, bucket, false, &is_inexact) && !is_inexact;
}

static bool try_splitting(struct checker *checker, const struct bucket *bucket,
                          struct self_check_outcome *outcome)
{
    uint64_t whole_ns;
    if (!time_bucket(checker, bucket, &whole_ns)) {
        return false;
    }
    checker->worst_error = outcome->worst_error;
    if (split_is_better(checker, bucket, whole_ns)) {
        outcome->worst_error = checker->worst_error;
        outcome->split_bucket_count++;
        return true;
    }
    struct trial trial = {.recipe.bucket = bucket};
    return measure(checker, &trial, &(struct probe){.change = PROBE_UNSPLITS_PRODUCTS});
}

bool self_check(const struct trial_device *device, struct reference *reference,
                struct self_check_outcome *outcome, struct error *error)
{
    const struct backend *backend = device->backend;
    struct checker checker = {device, &device->samples->model->buckets, reference,
                              precision_error_bound(backend->precision), .error = error};
    reference->step_bound = checker.bound / STEPS_PER_BOUND;
    bool ok = check_buckets(&checker);
    *outcome = (struct self_check_outcome){.worst_error = checker.worst_error};
    for (size_t i = 0; ok && backend->may_split_products && i < checker.buckets->count; i++) {
        ok = try_splitting(&checker, &checker.buckets->items[i], outcome);
    }
    return ok;
}
