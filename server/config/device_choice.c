#include "server/config/device_choice.h"

#include "api/wire/number_text.h"
#include "engine/backend/cpu/kernel_check.h"
#include "engine/backend/cuda_module.h"
#include "engine/core/allocate.h"
#include "server/log/log.h"
#include "server/log/profile_log.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct gpu_list {
    int indices[MAX_BACKENDS];
    size_t count;
};

static bool add_gpu(struct gpu_list *gpus, int index, struct error *error)
{
    for (size_t i = 0; i < gpus->count; i++) {
        if (gpus->indices[i] == index) {
            return FAIL(error, ERROR_INVALID_ARGUMENT, "the device cuda:%d is named twice", index);
        }
    }
    if (gpus->count == MAX_BACKENDS) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "one server takes at most %d devices",
                    MAX_BACKENDS);
    }
    gpus->indices[gpus->count++] = index;
    return true;
}

/* Reads "cuda" or "cuda:N[,cuda:M]...". */
static bool parse_gpus(const char *text, struct gpu_list *gpus, struct error *error)
{
    static const char prefix[] = "cuda:";
    if (strcmp(text, "cuda") == 0) {
        return add_gpu(gpus, 0, error);
    }
    const char *end = text + strlen(text);
    for (const char *item = text; strncmp(item, prefix, strlen(prefix)) == 0;) {
        uint64_t index;
        const char *after = number_read_unsigned(item + strlen(prefix), end, &index);
        if (!after || index > INT16_MAX || (after != end && *after != ',')) {
            break;
        }
        if (!add_gpu(gpus, (int)index, error)) {
            return false;
        }
        if (after == end) {
            return true;
        }
        item = after + 1 + strspn(after + 1, " ");
    }
    return FAIL(error, ERROR_INVALID_ARGUMENT,
                "the device must be auto, cpu, cuda or cuda:N[,cuda:M], not '%s'", text);
}

static void add_backend(const struct options *options, struct backend *backend,
                        struct backend_set *backends)
{
    if (options->logs_profile) {
        backend->on_profile = log_profile;
        backend->single_core_worker_count = 0; /* each would log a table of its own */
    }
    backends->items[backends->count++] = backend;
}

static bool open_cpu(const struct options *options, enum precision precision,
                     struct backend_set *backends, struct error *error)
{
    struct backend *backend = cpu_backend_create(options->thread_count, error);
    bool stays_plain = precision == PRECISION_FP32 && options->avoids_split_products;
    if (!backend || (!stays_plain && !cpu_backend_set_precision(backend, precision, error))) {
        backend_destroy(backend);
        return false;
    }
    add_backend(options, backend, backends);
    if (cpu_fallback_note(backend)) {
        log_info("cpu:0: %s", cpu_fallback_note(backend));
    }
    log_info("cpu:0: %s, %s, threads %d, memory limit %s", backend->description,
             precision_name(precision), options->thread_count,
             size_text(backend->memory->limit_bytes).text);
    return true;
}

static void log_slow_path(const struct error *cause)
{
    log_info("cuda:%d: going on with slower kernels: %s", cause->device.index, cause->message);
}

static void log_kernel_cache_trouble(const struct error *cause)
{
    log_info("cuda:%d: repeating work that --kernel-cache should keep: %s", cause->device.index,
             cause->message);
}

/* The result may point into `buffer`. It is NULL if the process has no home folder. */
static const char *find_kernel_cache(const struct options *options, char buffer[PATH_MAX])
{
    const char *caches = getenv("XDG_CACHE_HOME");
    const char *home = getenv("HOME");
    if (options->kernel_cache_folder && *options->kernel_cache_folder) {
        return options->kernel_cache_folder;
    }
    if (caches && *caches == '/') {
        snprintf(buffer, PATH_MAX, "%s/brine/kernels", caches);
    } else if (home && *home) {
        snprintf(buffer, PATH_MAX, "%s/.cache/brine/kernels", home);
    } else {
        return NULL;
    }
    return buffer;
}

static bool open_gpu(const struct options *options, enum precision precision, int index,
                     struct backend_set *backends, struct error *error)
{
    struct cuda_options cuda = cuda_default_options();
    cuda.device_index = index;
    cuda.precision = precision;
    if (options->memory_limit_bytes) {
        cuda.memory_limit_bytes = options->memory_limit_bytes;
    }
    cuda.pinned_limit_bytes = host_memory()->limit_bytes;
    cuda.workspace_limit_bytes = options->workspace_limit_bytes;
    cuda.captures_graphs = !options->avoids_cuda_graphs;
    cuda.fuses_attention = !options->avoids_fused_attention;
    cuda.splits_products = !options->avoids_split_products;
    cuda.on_slow_path = log_slow_path;
    char folder[PATH_MAX];
    cuda.kernel_cache_folder = find_kernel_cache(options, folder);
    cuda.on_kernel_cache_trouble = log_kernel_cache_trouble;

    struct backend *backend = cuda_backend_create(&cuda, error);
    if (!backend) {
        error_add_context(error, "cannot use cuda:%d", index);
        return false;
    }
    add_backend(options, backend, backends);
    log_info("cuda:%d: %s, memory limit %s", index, backend->description,
             size_text(backend->memory->limit_bytes).text);
    return true;
}

static bool open_best(const struct options *options, enum precision precision,
                      struct backend_set *backends, struct error *error)
{
    if (open_gpu(options, precision, 0, backends, error)) {
        log_info("device auto: chose cuda:0, the first GPU");
        return true;
    }
    log_info("device auto: chose the CPU, because it %s", error->message);
    return open_cpu(options, precision, backends, error);
}

bool devices_open(const struct options *options, struct backend_set *backends, struct error *error)
{
    enum precision precision;
    if (!precision_parse(options->precision, &precision, error)) {
        return false;
    }
    if (strcmp(options->device, "cpu") == 0) {
        return open_cpu(options, precision, backends, error);
    }
    if (strcmp(options->device, "auto") == 0) {
        return open_best(options, precision, backends, error);
    }
    struct gpu_list gpus = {0};
    bool ok = parse_gpus(options->device, &gpus, error);
    for (size_t i = 0; ok && i < gpus.count; i++) {
        ok = open_gpu(options, precision, gpus.indices[i], backends, error);
    }
    return ok;
}

struct preparation devices_preparation(const struct options *options)
{
    return (struct preparation){true, !options->avoids_self_check, options->thread_count};
}

void devices_close(struct backend_set *backends)
{
    while (backends->count > 0) {
        backend_destroy(backends->items[--backends->count]);
    }
}

bool devices_print_backends(struct error *error)
{
    struct backend *cpu = cpu_backend_create(1, error);
    if (!cpu) {
        return false;
    }
    printf("cpu back end: %s\n", cpu->description);
    backend_destroy(cpu);

    char versions[160];
    struct error reason;
    if (cuda_describe(versions, sizeof versions, &reason)) {
        printf("cuda back end: %s\n", versions);
    } else {
        printf("cuda back end: none; %s\n", reason.message);
    }
    return true;
}
