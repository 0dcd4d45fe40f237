#include "tests/cuda/backend/prepared.h"

#include <stdio.h>
#include <string.h>

struct gpu_fixture prepared;
char fallback_log[16384];

static void log_fallback(const struct error *cause)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    size_t length = strlen(fallback_log);
    snprintf(fallback_log + length, sizeof fallback_log - length, "%.400s\n", cause->message);
    pthread_mutex_unlock(&lock);
}

bool try_to_prepare(struct preparing preparing, struct error *error)
{
    struct cuda_options options = options_in(preparing.precision);
    options.on_slow_path = log_fallback;
    options.kernel_cache_folder = preparing.kernel_cache_folder;
    options.splits_products = !preparing.avoids_splitting;
    fallback_log[0] = '\0';
    prepared.backend = gpu_open(&options);
    struct served_fixture *served = &prepared.served;
    fixture_open(served, &(struct backend_set){{prepared.backend}, 1}, preparing.name,
                 preparing.path);

    struct model_locations found = {0};
    cr_assert(discover_models(served->source.path, &found, error), "%s", error->message);
    served->model = model_create(found.items, scheduler_backends(served->scheduler), NULL, error);
    region_release(&found.region);
    cr_assert_not_null(served->model, "%s", error->message);
    if (!preparing.has_default_limits && !served->model->batching.is_off) {
        served->model->batching.max_batch_size = 3;
        served->model->batching.max_batch_tokens = 40;
    }
    return model_prepare(served->scheduler, served->model,
                         (struct preparation){true, !preparing.skips_self_check, 1},
                         preparing.fingerprint, error);
}

void must_prepare(struct preparing preparing)
{
    struct error error;
    cr_assert(try_to_prepare(preparing, &error), "%s: %s", preparing.name, error.message);
}

void prepared_check(void)
{
    for (int number = 0; number < fixture_request_count(&prepared.served); number++) {
        for (size_t worker = 0; worker < prepared.backend->worker_count; worker++) {
            double error = fixture_replay(&prepared.served, number, worker);
            cr_assert_leq(error, model_tolerance(prepared.backend->precision), "off by %g\n%s",
                          error, fallback_log);
        }
    }
}

void prepared_close(void)
{
    model_retire(prepared.served.model);
    prepared.served.model = NULL;
    gpu_fixture_close(&prepared);
}
