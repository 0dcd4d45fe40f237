/* `brine serve`. The main thread starts everything, loads the models, and then handles signals. */
#include "engine/core/system/host.h"
#include "server/cli/commands.h"
#include "server/config/device_choice.h"
#include "server/config/tei_flags.h"
#include "server/grpc/grpc_server.h"
#include "server/http/http_server.h"
#include "server/hub/hub_client.h"
#include "server/log/log.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

enum {
    DEVICE_CHECK_INTERVAL_NS = 500 * 1000 * 1000,
    SIGNAL_EXIT_BASE = 128,
};

static sigset_t stop_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    return signals;
}

static sigset_t all_signals(void)
{
    sigset_t signals = stop_signals();
    sigaddset(&signals, SIGHUP);
    return signals;
}

/* False if a device fails for good first. */
static bool serve_until_stopped(struct service *service, struct error *error)
{
    const sigset_t signals = all_signals();
    const struct timespec interval = {.tv_nsec = DEVICE_CHECK_INTERVAL_NS};
    const uint64_t poll_ns = (uint64_t)service->options->poll_seconds * 1000 * 1000 * 1000;
    uint64_t scan_time_ns = host_monotonic_ns();
    int received = 0;
    while (scheduler_check_devices(service->scheduler, error)) {
        if (received == SIGTERM || received == SIGINT) {
            return true;
        }
        if (received == SIGHUP || (poll_ns > 0 && host_monotonic_ns() - scan_time_ns >= poll_ns)) {
            scan_time_ns = host_monotonic_ns();
            service_rescan(service);
        }
        received = sigtimedwait(&signals, NULL, &interval);
    }
    return false;
}

static bool check_tei_models(struct service *service, struct error *error)
{
    struct model_list models = {0};
    bool ok = repository_acquire_defaults(service->repository, &models, error);
    for (size_t i = 0; ok && i < models.count; i++) {
        if (!(ok = tei_check_model(service->options, models.items[i], error))) {
            error_add_context(error, "%s", models.items[i]->name);
        }
    }
    model_list_release(&models);
    return ok;
}

/* A signal that comes during a load takes effect when that model is done. */
static bool load_and_serve(struct service *service, struct error *error)
{
    const sigset_t signals = stop_signals();
    while (!repository_has_started(service->repository)) {
        if (sigtimedwait(&signals, NULL, &(struct timespec){0}) > 0) {
            return true;
        }
        if (!repository_start_next(service->repository, error)) {
            return false;
        }
    }
    if (service->options->tei.model_id && !check_tei_models(service, error)) {
        return false;
    }
    service->has_been_ready = true;
    log_info("ready");
    return serve_until_stopped(service, error);
}

static void exit_at_once(int signal_number)
{
    _exit(SIGNAL_EXIT_BASE + signal_number);
}

/* This needs a handler, because process 1 is spared a signal's default action. */
static void let_a_second_signal_end_the_process(void)
{
    signal(SIGTERM, exit_at_once);
    signal(SIGINT, exit_at_once);
    const sigset_t signals = stop_signals();
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
}

static bool run_service(struct service *service, struct error *error)
{
    struct http_server *server = http_server_start(service, error);
    bool wants_grpc = service->options->grpc_port != NO_PORT;
    struct grpc_server *grpc = server && wants_grpc
                                   ? grpc_server_start(service, http_server_slots(server),
                                                       http_server_identity(server), error)
                                   : NULL;
    bool is_signalled = server && (grpc || !wants_grpc) && load_and_serve(service, error);
    service->is_stopping = true;
    if (is_signalled) {
        let_a_second_signal_end_the_process();
        /* A server that was never ready has no traffic that needs time to move away. */
        int grace_seconds = service->options->grace_seconds;
        if (grace_seconds > 0 && repository_has_started(service->repository)) {
            log_info("no longer ready: serving for %d s more", grace_seconds);
            sleep(grace_seconds);
        }
        log_info("stopping: finishing the accepted requests");
    }
    grpc_server_stop(grpc);
    http_server_stop(server);
    return is_signalled;
}

static bool blames_gpu(const struct error *error)
{
    switch (error->code) {
    case ERROR_SELF_CHECK_FAILED:
    case ERROR_CUDA:
    case ERROR_CUBLAS:
    case ERROR_CUDNN:
    case ERROR_KERNEL_COMPILATION_FAILED:
    case ERROR_LAUNCH_FAILED:
        return true;
    default:
        return false;
    }
}

/* Sets `should_try_cpu` if a GPU has failed a model before the server was ready. */
static bool serve_on_devices(const struct options *options, bool *should_try_cpu,
                             struct error *error)
{
    struct service service = {0};
    struct backend_set backends = {0};
    bool is_open = devices_open(options, &backends, error) &&
                   service_open(&service, options, &backends, error);
    /* A signal ends a download, and then nothing has failed. */
    bool has_served = is_open ? run_service(&service, error) : stop_is_asked();
    *should_try_cpu = is_open && !has_served && !service.has_been_ready && blames_gpu(error);
    service_close(&service);
    devices_close(&backends);
    return has_served;
}

bool serve_command(const struct options *options, struct error *error)
{
    /* Blocked before any thread starts, so that all inherit the mask. */
    const sigset_t signals = all_signals();
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    log_start(options->log_format);

    bool should_try_cpu;
    bool has_served = serve_on_devices(options, &should_try_cpu, error);
    if (!should_try_cpu || strcmp(options->device, "auto") != 0) {
        return has_served;
    }
    log_error(error, NULL);
    log_info("device auto: chose the CPU, because the GPU failed while a model was loading");
    struct options on_cpu = *options;
    on_cpu.device = "cpu";
    return serve_on_devices(&on_cpu, &should_try_cpu, error);
}
