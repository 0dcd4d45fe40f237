#include "tests/cuda/stand_ins/runtime/work.h"

#include "tests/cuda/stand_ins/runtime/device.h"
#include "tests/cuda/stand_ins/runtime/memory.h"

#include <stdlib.h>
#include <string.h>

static int64_t done_counts[WORK_KIND_COUNT];
static struct stand_in_work_done done;
static double clock_ms;

struct stand_in_work_done stand_in_work_done(void)
{
    HOLD_STATE_LOCK();
    done.kernels = done_counts[WORK_KERNEL];
    done.matmuls = done_counts[WORK_MATMUL];
    done.convolutions = done_counts[WORK_CONVOLUTION];
    done.fused_attentions = done_counts[WORK_FUSED_ATTENTION];
    return done;
}

double virtual_clock_ms(void)
{
    return clock_ms;
}

static void count_work(const struct work *work)
{
    done_counts[work->kind]++;
    done.split_matmuls += work->is_split;
    done.fast_operations += work->is_by_fastest_engine;
    done.spoiled_operations += work->spoilage.output != NULL;

    const double multiplication_ms = 1e-7;
    double speedup = stand_in_settings().tensor_core_speedup;
    clock_ms += work->multiplication_count * multiplication_ms /
                (work->uses_tensor_cores && speedup > 0 ? speedup : 1) /
                (work->is_by_fastest_engine ? 2 : 1);
}

struct work *work_create(struct work fields)
{
    fields.reference_count = 1;
    return must_duplicate(&fields, sizeof fields);
}

void work_release(struct work *work)
{
    if (--work->reference_count > 0) {
        return;
    }
    for (size_t i = 0; i < work->need_count; i++) {
        resource_release(work->needs[i]);
    }
    work->destroy(work->state);
    free(work->needs);
    free(work);
}

void work_needs(struct work *work, struct resource *resource)
{
    work->needs = must_grow(work->needs, work->need_count, sizeof *work->needs);
    work->needs[work->need_count++] = resource_retain(resource);
}

bool work_needs_range(struct work *work, int device, const char *role, const void *start,
                      size_t size_bytes)
{
    struct allocation *allocation = require_device_range(device, role, start, size_bytes);
    if (allocation) {
        work_needs(work, &allocation->resource);
    }
    return allocation != NULL;
}

bool work_needs_argument(struct work *work, int device, const void *pointer)
{
    struct resource *pinned = resource_find(RESOURCE_PINNED_MEMORY, pointer);
    if (pinned) {
        work_needs(work, pinned);
    }
    return pinned || work_needs_range(work, device, work->name, pointer, 1);
}

void work_list_append(struct work_list *list, struct work *work)
{
    list->items = must_grow(list->items, list->count, sizeof *list->items);
    list->items[list->count++] = work;
    work->reference_count++;
}

void work_list_extend(struct work_list *list, const struct work_list *more)
{
    for (size_t i = 0; i < more->count; i++) {
        work_list_append(list, more->items[i]);
    }
}

bool work_list_needs(const struct work_list *list, const struct resource *resource)
{
    for (size_t i = 0; i < list->count; i++) {
        for (size_t j = 0; j < list->items[i]->need_count; j++) {
            if (list->items[i]->needs[j] == resource) {
                return true;
            }
        }
    }
    return false;
}

void work_list_clear(struct work_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        work_release(list->items[i]);
    }
    free(list->items);
    *list = (struct work_list){0};
}

static cudaError_t run_work(const struct work *work, bool computes)
{
    for (size_t i = 0; i < work->need_count; i++) {
        struct resource *need = work->needs[i];
        if (!REQUIRE(need->is_live, "a graph replayed %s after its %s was released", work->name,
                     resource_kind_name(need->kind))) {
            return cudaErrorIllegalAddress;
        }
    }
    count_work(work);
    enum fault_site site = stand_in_settings().fault_site;
    bool is_skipped =
        (site == FAULT_IN_OWN_KERNEL && strstr(work->name, "normalise_rows")) ||
        (site == FAULT_IN_TENSOR_CORE_ATTENTION && strstr(work->name, "attend_on_tensor_cores"));
    if (is_skipped || (!computes && work->kind != WORK_SEEN_BY_HOST)) {
        return cudaSuccess;
    }
    int64_t earlier_violations = stand_in_violation_count();
    cudaError_t status = work->spoilage.output
                             ? run_and_spoil(work->run, work->state, work->spoilage)
                             : work->run(work->state);
    if (status != cudaSuccess && stand_in_violation_count() == earlier_violations) {
        violation("%s faulted: %s", work->name, cudaGetErrorName(status));
    }
    return status;
}

void work_list_run(struct work_list *list, int device)
{
    bool computes = list->count > 0 && !stand_in_settings().checks_only;
    if (computes) {
        set_device_memory_open(device, true);
    }
    for (size_t i = 0; i < list->count && device_health(device) == cudaSuccess; i++) {
        raise_device_fault(device, run_work(list->items[i], computes));
    }
    if (computes) {
        set_device_memory_open(device, false);
    }
    work_list_clear(list);
}
