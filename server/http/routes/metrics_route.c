#include "api/admin/metrics.h"
#include "engine/core/allocate.h"
#include "server/call/route.h"
#include "server/log/log_writer.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* 0 if it cannot be read. */
static uint64_t resident_bytes(void)
{
    char text[128] = ""; /* "SIZE RESIDENT ...", in pages */
    int file = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    if (file < 0) {
        return 0;
    }
    const char *space = read(file, text, sizeof text - 1) > 0 ? strchr(text, ' ') : NULL;
    close(file);
    return space ? strtoull(space, NULL, 10) * (uint64_t)sysconf(_SC_PAGESIZE) : 0;
}

static bool answer_metrics(struct call *call, struct error *error)
{
    const struct service *service = call->service;
    const struct connection_counts *connections = &service->connections;
    const struct plain_metric plain_metrics[] = {
        {"process_resident_memory_bytes", "The process's resident memory.", resident_bytes()},
        {"brine_open_connections", "Connections to the main and gRPC ports.", connections->open},
        {"brine_refused_requests_total", "Requests on connections past the limit.",
         connections->refused},
        {"brine_slow_connections_total", "Connections closed for sending or reading too slowly.",
         connections->slow},
        {"brine_unauthorized_requests_total", "Requests without the right key.",
         connections->unauthorized},
        {"brine_dropped_log_lines_total", "Lines that the log's reader did not take in time.",
         log_writer_dropped_count()},
        {"brine_rescan_failures_total", "Rescans that could not read a path of models.",
         service->failed_rescan_count},
    };
    struct model_list models = {0};
    struct model_index index = {0};
    if (repository_acquire_all(service->repository, NULL, &models, error) &&
        repository_index_known(service->repository, &index, error)) {
        struct metrics_subjects subjects = {&models, &index, scheduler_backends(service->scheduler),
                                            plain_metrics, COUNT_OF(plain_metrics)};
        call->reply.text = call->reply.owned_text = metrics_format(&subjects, error);
        call->reply.media_type = METRICS_MEDIA_TYPE;
    }
    region_release(&index.region);
    model_list_release(&models);
    return call->reply.text != NULL;
}

const struct handler metrics_handler = {.answer = answer_metrics};
