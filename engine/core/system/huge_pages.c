#include "engine/core/system/huge_pages.h"

#include <pthread.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    HUGE_PAGE_BYTES = 2 * 1024 * 1024,
    LEAST_STRETCH_BYTES = 64 * 1024 * 1024, /* of addresses; only what is written takes memory */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char *unused;
static size_t unused_bytes;

/* A stretch starts on a huge page, which mmap() does not promise. */
static void begin_stretch(size_t least_bytes)
{
    size_t size_bytes = roundup(MAX(least_bytes, LEAST_STRETCH_BYTES), HUGE_PAGE_BYTES);
    char *start = mmap(NULL, size_bytes + HUGE_PAGE_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) {
        return;
    }
    size_t skipped_bytes = -(uintptr_t)start % HUGE_PAGE_BYTES;
    munmap(start, skipped_bytes);
    munmap(unused, unused_bytes);
    unused = start + skipped_bytes;
    unused_bytes = size_bytes + HUGE_PAGE_BYTES - skipped_bytes;
    madvise(unused, unused_bytes, MADV_HUGEPAGE);
}

void *huge_pages_map(size_t size_bytes)
{
    size_bytes = roundup(size_bytes, (size_t)sysconf(_SC_PAGESIZE));
    char *block = NULL;
    pthread_mutex_lock(&lock);
    if (size_bytes > unused_bytes) {
        begin_stretch(size_bytes);
    }
    if (size_bytes <= unused_bytes) {
        block = unused;
        unused += size_bytes;
        unused_bytes -= size_bytes;
    }
    pthread_mutex_unlock(&lock);
    return block;
}
