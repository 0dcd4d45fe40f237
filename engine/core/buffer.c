#include "engine/core/buffer.h"

#include "engine/core/allocate.h"
#include "engine/core/system/huge_pages.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
    /* Large blocks are mapped directly: malloc would keep them resident after they are freed. */
    MAPPED_FROM_BYTES = 1024 * 1024,
    HUGE_PAGES_FROM_BYTES = 64 * 1024,
};

#ifdef __SANITIZE_ADDRESS__
static const bool may_map = false; /* AddressSanitizer guards only what malloc returns */
#else
static const bool may_map = true;
#endif

static bool is_mapped(size_t size_bytes)
{
    return may_map && size_bytes >= MAPPED_FROM_BYTES;
}

static void *host_allocate(struct memory *memory, size_t size_bytes, struct error_source *cause)
{
    (void)memory;
    (void)cause;
    void *data = NULL;
    if (!is_mapped(size_bytes)) {
        int status = posix_memalign(&data, BUFFER_ALIGNMENT_BYTES, size_bytes ? size_bytes : 1);
        return status == 0 ? data : NULL;
    }
    data = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED) {
        return NULL;
    }
    madvise(data, size_bytes, MADV_HUGEPAGE); /* a hint: fewer page faults and TLB misses */
    return data;
}

static void host_release(struct memory *memory, void *data, size_t size_bytes)
{
    (void)memory;
    if (is_mapped(size_bytes)) {
        munmap(data, size_bytes);
    } else {
        free(data);
    }
}

struct memory *host_memory(void)
{
    static struct memory memory = {
        .device = {DEVICE_CPU, 0},
        .limit_bytes = PTRDIFF_MAX,
        .allocate = host_allocate,
        .release = host_release,
    };
    return &memory;
}

static bool reserve(struct memory *memory, size_t size_bytes)
{
    size_t used_bytes = atomic_load(&memory->used_bytes);
    do {
        if (used_bytes > memory->limit_bytes || size_bytes > memory->limit_bytes - used_bytes) {
            return false;
        }
    } while (
        !atomic_compare_exchange_weak(&memory->used_bytes, &used_bytes, used_bytes + size_bytes));
    return true;
}

/* A GPU's back end allocates while it holds locks that freeing a plan needs. So spares are given up
 * here only for the host; a GPU's runner does it between two attempts. */
static bool make_room(struct memory *memory, size_t size_bytes)
{
    bool may_give_up = memory->device.kind == DEVICE_CPU && size_bytes <= memory->limit_bytes;
    bool has_room = reserve(memory, size_bytes);
    while (!has_room && may_give_up) {
        may_give_up = spares_give_up_oldest(&memory->spares);
        has_room = reserve(memory, size_bytes);
    }
    return has_room;
}

static struct buffer *create(struct memory *memory, size_t size_bytes, bool is_on_huge_pages,
                             const char *purpose, struct code_location location,
                             struct error *error)
{
    if (!make_room(memory, size_bytes)) {
        raise_allocation_failure(error, location, memory->device, size_bytes, purpose);
        error_append(error, " (%s of the memory limit of %s is in use)",
                     size_text(atomic_load(&memory->used_bytes)).text,
                     size_text(memory->limit_bytes).text);
        return NULL;
    }
    struct error_source cause = {0};
    struct buffer *buffer = malloc(sizeof *buffer);
    void *data = !buffer            ? NULL
                 : is_on_huge_pages ? huge_pages_map(size_bytes)
                                    : memory->allocate(memory, size_bytes, &cause);
    if (!data) {
        free(buffer);
        atomic_fetch_sub(&memory->used_bytes, size_bytes);
        raise_allocation_failure(error, location, memory->device, size_bytes, purpose);
        error->source = cause;
        return NULL;
    }
    buffer->data = data;
    buffer->size_bytes = size_bytes;
    buffer->memory = memory;
    buffer->is_on_huge_pages = is_on_huge_pages;
    atomic_init(&buffer->references, 1);
    return buffer;
}

struct buffer *buffer_create_at(struct memory *memory, size_t size_bytes, const char *purpose,
                                struct code_location location, struct error *error)
{
    return create(memory, size_bytes, false, purpose, location, error);
}

struct buffer *buffer_create_on_huge_pages(size_t size_bytes, const char *purpose,
                                           struct code_location location, struct error *error)
{
    return create(host_memory(), size_bytes, may_map && size_bytes >= HUGE_PAGES_FROM_BYTES,
                  purpose, location, error);
}

bool reference_add(atomic_uint *references, struct device_id device, struct error *error)
{
    unsigned count = atomic_load(references);
    do {
        if (count == UINT_MAX) {
            RAISE(error, ERROR_REFCOUNT_OVERFLOW, "a buffer already has %u references", count);
            error->device = device;
            return false;
        }
    } while (!atomic_compare_exchange_weak(references, &count, count + 1));
    return true;
}

bool buffer_retain(struct buffer *buffer, struct error *error)
{
    return reference_add(&buffer->references, buffer->memory->device, error);
}

void buffer_release(struct buffer *buffer)
{
    if (!buffer || atomic_fetch_sub(&buffer->references, 1) > 1) {
        return;
    }
    if (buffer->is_on_huge_pages) {
        munmap(buffer->data, buffer->size_bytes);
    } else {
        buffer->memory->release(buffer->memory, buffer->data, buffer->size_bytes);
    }
    atomic_fetch_sub(&buffer->memory->used_bytes, buffer->size_bytes);
    free(buffer);
}
