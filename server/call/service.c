#include "server/call/service.h"

#include "engine/core/system/host.h"
#include "server/config/default_path.h"
#include "server/config/device_choice.h"
#include "server/config/path_argument.h"
#include "server/config/peers/peer.h"
#include "server/config/tei_flags.h"
#include "server/log/log.h"

#include <sys/random.h>
#include <unistd.h>

enum {
    CPUS_PER_POOL_THREAD = 4,
    LEAST_POOL_THREADS = 2, /* so that one huge body does not hold up the other large ones */
    SPARE_POOL_THREADS = 1, /* so that one model's images do not hold up another's text */
};

static void log_loaded(const char *name, const struct model *model, bool has_url)
{
    const struct model_definition *definition = model->definition;
    for (size_t i = 0; i < definition->note_count; i++) {
        log_info("%s: %s", name, definition->notes[i]);
    }
    struct device_id device = model_device(model);
    log_info("%s: %s on %s:%d, version %s%s%s%s", name, definition->architecture,
             device_kind_name(device.kind), device.index, model->version,
             has_url ? ", at /v2/models/" : "", has_url ? name : "", has_url ? "/infer" : "");
}

static void log_event(enum repository_event event, const char *name, const struct model *model,
                      const struct error *error)
{
    if (event == EVENT_LOADED) {
        log_loaded(name, model, true);
    } else if (event == EVENT_ROUTED) {
        log_info("%s: version %s gets %g%% of the requests that name no version", name,
                 model->version, model->traffic_percent);
    } else if (event == EVENT_LOAD_FAILED) {
        struct error named = *error;
        error_add_context(&named, "%s", name);
        log_error(&named, NULL);
    } else {
        log_info("%s: %s", name, event == EVENT_LOADING ? "loading" : "unloaded");
    }
}

static void log_event_without_clients(enum repository_event event, const char *name,
                                      const struct model *model, const struct error *error)
{
    (void)error;
    if (event == EVENT_LOADED) {
        log_loaded(name, model, false);
    }
}

/* The sources are the options' paths, or else a peer's, --model-id or the default path. */
static bool read_sources(const struct options *options, struct repository_options *models,
                         struct region *region, struct error *error)
{
    if (options->peer.server) {
        peer_log_idle_settings(options);
        models->sources = options->peer.sources;
        models->source_count = options->peer.source_count;
        return true;
    }
    models->source_count = options->path_count ? (size_t)options->path_count : 1;
    struct source *sources = REGION_NEW(region, struct source, models->source_count, error);
    models->sources = sources;
    if (sources && options->tei.model_id) {
        return tei_read_source(options, sources, region, error);
    }
    if (sources && options->path_count == 0) {
        sources->path = default_path_choose(options->default_paths, region, error);
        return sources->path != NULL;
    }
    bool ok = sources != NULL;
    for (int i = 0; ok && i < options->path_count; i++) {
        ok = path_argument_read(options->paths[i], options, &sources[i], region, error);
    }
    return ok;
}

/* The pool decodes images, so beside GPUs it gets every core that their workers do not use. */
static int count_pool_threads(const struct backend_set *backends)
{
    int usual_count = LEAST_POOL_THREADS + host_cpu_count() / CPUS_PER_POOL_THREAD;
    int idle_count = host_cpu_count();
    for (size_t i = 0; i < backends->count; i++) {
        if (backend_device(backends->items[i]).kind == DEVICE_CPU) {
            return usual_count;
        }
        idle_count -= (int)backends->items[i]->worker_count;
    }
    return idle_count > usual_count ? idle_count : usual_count;
}

bool service_open(struct service *service, const struct options *options,
                  const struct backend_set *backends, struct error *error)
{
    uint64_t first_request_id;
    if (getentropy(&first_request_id, sizeof first_request_id) != 0) {
        first_request_id = host_monotonic_ns();
    }
    *service = (struct service){
        .options = options,
        .in_flight = IN_FLIGHT_INITIALIZER,
        .next_request_id = first_request_id,
    };
    bool has_clients = options->command == COMMAND_SERVE;
    struct repository_options models = {
        .may_be_empty = options->allows_model_control || options->poll_seconds > 0,
        .on_event = has_clients ? log_event : log_event_without_clients,
        .preparation = devices_preparation(options),
        .serves_only_default_version = !has_clients,
        .starts_without_failed_models = options->starts_without_failed_models,
    };
    if ((has_clients && !keys_read(&service->keys, options, &service->region, error)) ||
        !read_sources(options, &models, &service->region, error)) {
        return false;
    }
    struct queue_limits limits = {
        options->max_queue_request_count,
        options->max_queue_bytes ? options->max_queue_bytes : host_memory()->limit_bytes / 4,
    };
    service->scheduler = scheduler_create(backends, limits, error);
    if (!service->scheduler) {
        return false;
    }
    service->repository = repository_create(service->scheduler, &models, error);
    if (!service->repository) {
        return false;
    }
    service->admission =
        admission_create(service->scheduler, options->max_queue_wait_seconds * 1e9, error);
    service->manager = thread_pool_create(1, 0, error);
    service->pool = thread_pool_create(count_pool_threads(backends), SPARE_POOL_THREADS, error);
    return service->admission && service->manager && service->pool;
}

void service_close(struct service *service)
{
    if (service->scheduler) {
        scheduler_drain(service->scheduler);
    }
    thread_pool_destroy(service->manager);
    thread_pool_destroy(service->pool);
    repository_destroy(service->repository);
    admission_destroy(service->admission);
    scheduler_destroy(service->scheduler);
    region_release(&service->region);
}

bool service_check_ready(const struct service *service, struct error *error)
{
    if (!scheduler_check_devices(service->scheduler, error)) {
        return false;
    }
    if (service->is_stopping) {
        return FAIL(error, ERROR_INVALID_STATE, "the server is shutting down");
    }
    return repository_has_started(service->repository) ||
           FAIL(error, ERROR_INVALID_STATE, "the server is still loading its models");
}

bool service_check_model_control(const struct service *service, struct error *error)
{
    return service->options->allows_model_control ||
           FAIL(error, ERROR_INVALID_STATE,
                "models are loaded and unloaded on request only if the server is started with "
                "--model-control%s",
                service->options->peer.server == &torchserve_peer ? " or --enable-model-api" : "");
}

void service_drain(struct service *service)
{
    struct in_flight *calls = &service->in_flight;
    size_t abandoned_count = calls->state == IN_FLIGHT_OPEN ? in_flight_drain(calls) : 0;
    if (abandoned_count > 0) {
        log_info("gave up on slow clients: %zu", abandoned_count);
    }
}

static void rescan(void *context)
{
    struct service *service = context;
    service->is_rescan_queued = false;
    struct error error;
    if (!repository_rescan(service->repository, &error)) {
        service->failed_rescan_count++;
        error_add_context(&error, "cannot rescan the models");
        log_error(&error, NULL);
    } else if (service->options->poll_seconds == 0) {
        log_info("rescanned the models");
    }
}

void service_rescan(struct service *service)
{
    if (!atomic_exchange(&service->is_rescan_queued, true)) {
        service->rescan = (struct pool_task){.run = rescan, .context = service};
        thread_pool_submit(service->manager, &service->rescan);
    }
}
