/* Reference-counted blocks of one device's memory, counted against that device's limit.
 * Every function here is thread-safe. */
#pragma once

#include "engine/core/error.h"
#include "engine/core/spare.h"

#include <stdatomic.h>
#include <stddef.h>

enum {
    BUFFER_ALIGNMENT_BYTES = 64
};

/* One device's memory. `allocate` returns NULL when the device has none left. */
struct memory {
    struct device_id device;
    size_t limit_bytes; /* set before other threads start */
    atomic_size_t used_bytes;
    void *(*allocate)(struct memory *memory, size_t size_bytes, struct error_source *cause);
    void (*release)(struct memory *memory, void *data, size_t size_bytes);
    struct spares spares;
};

struct buffer {
    void *data; /* never NULL; aligned to BUFFER_ALIGNMENT_BYTES; uninitialised at first */
    size_t size_bytes;
    struct memory *memory;
    atomic_uint references;
    bool is_on_huge_pages;
};

/* The process's own memory. It has no limit until one is set. */
struct memory *host_memory(void);

/* A buffer with one reference, or NULL. `purpose` completes "cannot allocate 4 MiB on cpu:0 for".
 */
#define BUFFER_CREATE(memory, size_bytes, purpose, error) \
    buffer_create_at((memory), (size_bytes), (purpose), HERE, (error))

struct buffer *buffer_create_at(struct memory *memory, size_t size_bytes, const char *purpose,
                                struct code_location location, struct error *error);

/* The same on the host, for data that lasts and that kernels stream through in every run. */
struct buffer *buffer_create_on_huge_pages(size_t size_bytes, const char *purpose,
                                           struct code_location location, struct error *error);

bool buffer_retain(struct buffer *buffer, struct error *error);

/* Accepts NULL. */
void buffer_release(struct buffer *buffer);

/* Adds one to a reference count, or fails with ERROR_REFCOUNT_OVERFLOW and leaves it alone. */
bool reference_add(atomic_uint *references, struct device_id device, struct error *error);
