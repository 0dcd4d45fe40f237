/* Each kind of product packs a copy of the weights in turn, and frees it before the next does. */
#include "engine/serving/check/split_check.h"

#include "engine/backend/cpu/kernel_check.h"
#include "engine/serving/check/samples.h"

#include <sys/param.h>

static bool answer_plainly(struct samples *samples, int thread_count, struct error *error)
{
    struct reference plain;
    bool ok = reference_open(&plain, samples->model, thread_count, error) &&
              samples_answer(samples, &plain, error);
    reference_close(&plain);
    bool has_signal = false;
    for (size_t o = 0; o < MAX_MODEL_OUTPUTS; o++) {
        has_signal |= samples->typical_squares[o] > 0;
    }
    return ok && (has_signal || FAIL(error, ERROR_INVALID_ARGUMENT,
                                     "the samples' answers are all zero or not finite"));
}

static bool compare_sample(struct samples *samples, size_t index, struct reference *split,
                           double *worst_error, struct error *error)
{
    struct sample_batch batch;
    bool ok = sample_batch_create(&batch, samples,
                                  (struct batch_recipe){.seed = index, .is_lone = true}, error);
    if (ok && !batch_run_trial(batch.members, split->runner, &split->worker, NULL, NULL)) {
        *error = batch.members->error;
        ok = false;
    }
    for (size_t o = 0; ok && o < batch.members->outputs->output_count; o++) {
        *worst_error = fmax(*worst_error, sample_batch_error(&batch, samples, o));
    }
    sample_batch_release(&batch);
    return ok;
}

static bool measure(struct model *model, int thread_count, double *worst_error, struct error *error)
{
    struct samples samples;
    struct reference split = {0};
    bool ok = samples_create_small(&samples, model, error) &&
              answer_plainly(&samples, thread_count, error) &&
              reference_open(&split, model, thread_count, error);
    if (ok) {
        cpu_take_kernels_of(split.backend, model->backends->items[0]);
    }
    for (size_t i = 0; ok && i < samples.count; i++) {
        ok = compare_sample(&samples, i, &split, worst_error, error);
    }
    reference_close(&split);
    samples_release(&samples);
    return ok;
}

bool split_check(struct model *model, int thread_count, struct error *error)
{
    const struct backend *backend = model->backends->items[0];
    struct model_definition *definition = model->definition;
    if (!backend->may_split_products || backend_device(backend).kind != DEVICE_CPU ||
        !cpu_would_split_products(backend, definition->graph)) {
        return true;
    }
    double worst_error = 0;
    struct error cause;
    bool is_measured = measure(model, MAX(thread_count, 1), &worst_error, &cause);
    if (is_measured && worst_error <= SPLIT_ERROR_BOUND) {
        return true;
    }
    const char *note =
        is_measured
            ? region_format(&definition->region, error,
                            "going on without split products: their relative error is %.2g, "
                            "over the bound of %.2g",
                            worst_error, SPLIT_ERROR_BOUND)
            : region_format(&definition->region, error,
                            "going on without split products, which could not be checked: %s",
                            cause.message);
    return model_definition_add_note(definition, note, error) &&
           runner_avoid_split_products(model->runners[0], error);
}
