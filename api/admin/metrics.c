#include "api/admin/metrics.h"

#include "api/wire/escape.h"
#include "engine/core/allocate.h"
#include "engine/core/system/host.h"
#include "engine/core/text/patterns.h"

#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    NS_PER_US = 1000,
    SHOWN_NAME_BYTES = ESCAPE_MAX_GROWTH * NAME_MAX + 1,
    LABELS_BYTES = 2 * SHOWN_NAME_BYTES + 2 * NAME_MAX,
};

/* One version of a model, read once so that its series agree with each other. */
struct model_row {
    char labels[LABELS_BYTES];
    struct statistics_snapshot totals;
    size_t queue_length;
};

struct page {
    FILE *stream;
    bool has_failed; /* ferror() misses the failures of a stream in memory */
    const struct model_row *rows;
    size_t row_count;
};

__attribute__((format(printf, 2, 3))) static void put(struct page *page, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    page->has_failed |= vfprintf(page->stream, format, arguments) < 0;
    va_end(arguments);
}

static void put_heading(struct page *page, const char *name, const char *type, const char *help)
{
    put(page, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

/* A name is escaped as in the log, so that two names with different invalid bytes stay apart.
 * `version` may be NULL. */
static const char *write_labels(char labels[LABELS_BYTES], const char *name, const char *version)
{
    char shown[SHOWN_NAME_BYTES];
    escape_text(shown, sizeof shown, name, ESCAPE_FOR_DISPLAY);
    char *end = stpcpy(labels, "model=\"");
    for (const char *byte = shown; *byte; byte++) {
        if (*byte == '\\' || *byte == '"') {
            *end++ = '\\';
        }
        *end++ = *byte;
    }
    snprintf(end, LABELS_BYTES - (size_t)(end - labels), "%s%s\"", version ? "\",version=\"" : "",
             version ? version : "");
    return labels;
}

static void read_model(const struct model *model, struct model_row *row)
{
    write_labels(row->labels, model->name, model->version);
    statistics_read(model->statistics, &row->totals);
    row->queue_length = model_queue_length(model);
}

#define TOTAL(field) offsetof(struct statistics_snapshot, field)

static const struct model_counter {
    const char *name;
    const char *help;
    size_t offset_bytes; /* of its uint64_t in the snapshot */
    uint64_t divisor;
} model_counters[] = {
    {"nv_inference_request_success", "Requests that succeeded.", TOTAL(successes.count), 1},
    {"nv_inference_count", "Rows that were run.", TOTAL(row_count), 1},
    {"nv_inference_exec_count", "Batches that were run.", TOTAL(run_count), 1},
    {"nv_inference_request_duration_us", "Time from arrival to reply, over successful requests.",
     TOTAL(successes.ns), NS_PER_US},
    {"nv_inference_queue_duration_us", "Time that they waited in the queue.",
     TOTAL(phase_ns[PHASE_QUEUE]), NS_PER_US},
    {"nv_inference_compute_input_duration_us", "Time to join their batches.",
     TOTAL(stages[STAGE_INPUT].ns), NS_PER_US},
    {"nv_inference_compute_infer_duration_us", "Time to run their batches.",
     TOTAL(stages[STAGE_INFER].ns), NS_PER_US},
    {"nv_inference_compute_output_duration_us", "Time to split their batches.",
     TOTAL(stages[STAGE_OUTPUT].ns), NS_PER_US},
    {"brine_input_tokens_total", "Tokens of successful requests, without padding.",
     TOTAL(token_count), 1},
    {"brine_truncated_texts_total", "Their texts that were cut to the model's length.",
     TOTAL(truncated_count), 1},
};

static void put_counter(struct page *page, const struct model_counter *counter)
{
    put_heading(page, counter->name, "counter", counter->help);
    for (size_t i = 0; i < page->row_count; i++) {
        uint64_t total;
        memcpy(&total, (const char *)&page->rows[i].totals + counter->offset_bytes, sizeof total);
        put(page, "%s{%s} %" PRIu64 "\n", counter->name, page->rows[i].labels,
            total / counter->divisor);
    }
}

static void put_failures(struct page *page)
{
    static const char name[] = "nv_inference_request_failure";
    static const char *const reasons[FAILURE_REASON_COUNT] = {
        [FAILURE_REJECTED] = "REJECTED",
        [FAILURE_CANCELED] = "CANCELED",
        [FAILURE_BACKEND] = "BACKEND",
        [FAILURE_OTHER] = "OTHER",
    };
    put_heading(page, name, "counter", "Requests that failed.");
    for (size_t i = 0; i < page->row_count; i++) {
        for (int reason = 0; reason < FAILURE_REASON_COUNT; reason++) {
            put(page, "%s{%s,reason=\"%s\"} %" PRIu64 "\n", name, page->rows[i].labels,
                reasons[reason], page->rows[i].totals.failure_counts[reason]);
        }
    }
}

static void put_phases(struct page *page)
{
    static const char name[] = "brine_request_phase_seconds_total";
    put_heading(page, name, "counter", "Time that successful requests spent in each phase.");
    for (size_t i = 0; i < page->row_count; i++) {
        for (int phase = 0; phase < PHASE_COUNT; phase++) {
            put(page, "%s{%s,phase=\"%s\"} %.15g\n", name, page->rows[i].labels, phase_names[phase],
                (double)page->rows[i].totals.phase_ns[phase] / NS_PER_SECOND);
        }
    }
}

static void put_shares(struct page *page, const struct model_index *index)
{
    static const char name[] = "brine_traffic_ratio";
    put_heading(page, name, "gauge", "The version's share of the requests that name none.");
    for (const struct index_row *row = index->rows; row < index->rows + index->count; row++) {
        char labels[LABELS_BYTES];
        if (row->version) {
            put(page, "%s{%s} %.15g\n", name, write_labels(labels, row->name, row->version),
                row->traffic_percent / 100);
        }
    }
}

static void put_loads(struct page *page, const struct model_index *index, const char *name,
                      const char *help, bool is_total)
{
    put_heading(page, name, is_total ? "counter" : "gauge", help);
    for (const struct index_row *row = index->rows; row < index->rows + index->count; row++) {
        char labels[LABELS_BYTES];
        if (row == index->rows || strcmp(row->name, row[-1].name) != 0) {
            put(page, "%s{%s} %" PRIu64 "\n", name, write_labels(labels, row->name, NULL),
                is_total ? row->failed_load_count : row->has_failed_last_load);
        }
    }
}

static void put_queue_lengths(struct page *page)
{
    static const char name[] = "nv_inference_pending_request_count";
    put_heading(page, name, "gauge", "Requests that are waiting in the queue.");
    for (size_t i = 0; i < page->row_count; i++) {
        put(page, "%s{%s} %zu\n", name, page->rows[i].labels, page->rows[i].queue_length);
    }
}

struct histogram_family {
    const char *name;
    const uint64_t *bounds;
    double divisor; /* divides the bounds and the sum */
};

static void put_histogram(struct page *page, struct histogram_family family, const char *labels,
                          const struct histogram *histogram, uint64_t sum)
{
    uint64_t count = 0;
    for (size_t i = 0; i < HISTOGRAM_BOUND_COUNT; i++) {
        count += histogram->counts[i];
        put(page, "%s_bucket{%s,le=\"%g\"} %" PRIu64 "\n", family.name, labels,
            (double)family.bounds[i] / family.divisor, count);
    }
    count += histogram->counts[HISTOGRAM_BOUND_COUNT];
    put(page, "%s_bucket{%s,le=\"+Inf\"} %" PRIu64 "\n", family.name, labels, count);
    put(page, "%s_sum{%s} %.15g\n", family.name, labels, (double)sum / family.divisor);
    put(page, "%s_count{%s} %" PRIu64 "\n", family.name, labels, count);
}

static void put_histograms(struct page *page)
{
    const struct histogram_family latency = {"brine_request_duration_seconds", latency_bounds_ns,
                                             NS_PER_SECOND};
    put_heading(page, latency.name, "histogram", "Successful requests, from arrival to reply.");
    for (size_t i = 0; i < page->row_count; i++) {
        const struct model_row *row = &page->rows[i];
        put_histogram(page, latency, row->labels, &row->totals.latencies, row->totals.successes.ns);
    }
    const struct histogram_family size = {"brine_batch_size", batch_size_bounds, 1};
    put_heading(page, size.name, "histogram", "Rows in each batch that was run.");
    for (size_t i = 0; i < page->row_count; i++) {
        const struct model_row *row = &page->rows[i];
        put_histogram(page, size, row->labels, &row->totals.batch_sizes, row->totals.row_count);
    }
}

static void put_memory(struct page *page, const char *name, const struct memory *memory,
                       bool is_limit)
{
    put(page, "%s{device=\"%s:%d\"} %zu\n", name, device_kind_name(memory->device.kind),
        memory->device.index, is_limit ? memory->limit_bytes : atomic_load(&memory->used_bytes));
}

static void put_memories(struct page *page, const struct backend_set *backends, const char *name,
                         const char *help, bool is_limit)
{
    put_heading(page, name, "gauge", help);
    put_memory(page, name, host_memory(), is_limit);
    for (size_t i = 0; i < backends->count; i++) {
        if (backends->items[i]->memory != host_memory()) {
            put_memory(page, name, backends->items[i]->memory, is_limit);
        }
    }
}

static void put_gpus(struct page *page, const struct backend_set *backends, const char *name,
                     const char *help, bool is_total)
{
    put_heading(page, name, "gauge", help);
    for (size_t i = 0; i < backends->count; i++) {
        const struct backend *backend = backends->items[i];
        if (backend->uuid[0]) {
            put(page, "%s{gpu_uuid=\"%s\"} %zu\n", name, backend->uuid,
                is_total ? backend->capacity_bytes : atomic_load(&backend->memory->used_bytes));
        }
    }
}

static void put_fallbacks(struct page *page, const struct backend_set *backends)
{
    const char *name = "brine_kernel_fallbacks_total";
    put_heading(page, name, "counter",
                "GPU kernels that were refused or wrong, and were replaced.");
    for (size_t i = 0; i < backends->count; i++) {
        struct device_id device = backend_device(backends->items[i]);
        if (device.kind == DEVICE_CUDA) {
            put(page, "%s{device=\"cuda:%d\"} %lu\n", name, device.index,
                atomic_load(&backends->items[i]->fallback_count));
        }
    }
}

static void put_plain_metric(struct page *page, const struct plain_metric *metric)
{
    put_heading(page, metric->name, ends_with(metric->name, "_total") ? "counter" : "gauge",
                metric->help);
    put(page, "%s %" PRIu64 "\n", metric->name, metric->value);
}

static void put_page(struct page *page, const struct metrics_subjects *subjects)
{
    for (size_t i = 0; i < COUNT_OF(model_counters); i++) {
        put_counter(page, &model_counters[i]);
    }
    put_failures(page);
    put_queue_lengths(page);
    put_phases(page);
    put_histograms(page);
    put_shares(page, subjects->index);
    put_loads(page, subjects->index, "brine_load_failures_total", "Loads and reloads that failed.",
              true);
    put_loads(page, subjects->index, "brine_last_load_failed", "1 if the latest load failed.",
              false);

    const struct backend_set *backends = subjects->backends;
    put_memories(page, backends, "brine_memory_used_bytes", "Memory counted against the limit.",
                 false);
    put_memories(page, backends, "brine_memory_limit_bytes", "The device's memory limit.", true);
    put_gpus(page, backends, "nv_gpu_memory_used_bytes", "GPU memory that Brine has allocated.",
             false);
    put_gpus(page, backends, "nv_gpu_memory_total_bytes", "All of the GPU's memory.", true);
    put_fallbacks(page, backends);
    for (size_t i = 0; i < subjects->plain_metric_count; i++) {
        put_plain_metric(page, &subjects->plain_metrics[i]);
    }
}

char *metrics_format(const struct metrics_subjects *subjects, struct error *error)
{
    const struct model_list *models = subjects->models;
    struct model_row *rows = ALLOCATE(struct model_row, models->count, error);
    if (!rows) {
        return NULL;
    }
    for (size_t i = 0; i < models->count; i++) {
        read_model(models->items[i], &rows[i]);
    }
    char *text = NULL;
    size_t length = 0;
    struct page page = {open_memstream(&text, &length), false, rows, models->count};
    if (page.stream) {
        put_page(&page, subjects);
        page.has_failed |= fclose(page.stream) != 0;
    }
    free(rows);
    if (page.has_failed || !text) {
        free(text);
        raise_allocation_failure(error, HERE, host_memory()->device, length + BUFSIZ,
                                 "the metrics");
        return NULL;
    }
    return text;
}
