/* Fills a file's storages, on a few threads if they are large. Faulting pages in, copying and
 * checksums take a load's time, more than a disk does. */
#include "engine/checkpoint/bounds.h"
#include "engine/checkpoint/contents.h"
#include "engine/core/system/host.h"

#include <stdatomic.h>
#include <sys/param.h>

enum {
    MOST_THREADS = 4, /* a later load takes these CPUs from the models that are being served */
    BYTES_PER_THREAD = 8 * MEBIBYTE,
};

struct reading {
    const struct archive *archive; /* NULL if the storages lie in `range` */
    const struct byte_range *range;
    struct storage *_Atomic next;
};

static bool fill(const struct archive *archive, const struct byte_range *range,
                 struct storage *storage, struct error *error)
{
    void *data = storage->buffer->data;
    storage->is_filled =
        archive ? archive_read(archive, &storage->entry, data, error)
                : byte_range_read(range, storage->offset_bytes, data, storage->size_bytes, error);
    return storage->is_filled;
}

/* A failure stops all the threads. The storage is then read again, for the error. */
static void fill_in_turns(struct reading *reading, const struct archive *archive)
{
    struct error ignored;
    for (struct storage *storage = reading->next; storage;) {
        if (atomic_compare_exchange_weak(&reading->next, &storage, storage->next)) {
            if (!fill(archive, reading->range, storage, &ignored)) {
                reading->next = NULL;
            }
            storage = reading->next;
        }
    }
}

static void *help_to_fill(void *argument)
{
    struct reading *reading = argument;
    struct archive own;
    if (!reading->archive) {
        fill_in_turns(reading, NULL);
    } else if (archive_open_again(reading->archive, &own)) {
        fill_in_turns(reading, &own);
        archive_close(&own);
    }
    return NULL;
}

static bool fill_storages(struct contents *contents, struct reading reading, struct error *error)
{
    if (!contents_allocate_storages(contents, error)) {
        return false;
    }
    uint64_t wanted_count =
        MIN(MOST_THREADS, contents_file_storage_bytes(contents) / BYTES_PER_THREAD);
    if (wanted_count > 1) {
        int thread_count = MIN((int)wanted_count, host_cpu_count());
        reading.next = contents->file_storages;
        pthread_t helpers[MOST_THREADS];
        int helper_count = 0;
        while (helper_count + 1 < thread_count &&
               pthread_create(&helpers[helper_count], NULL, help_to_fill, &reading) == 0) {
            helper_count++;
        }
        fill_in_turns(&reading, reading.archive);
        while (helper_count > 0) {
            pthread_join(helpers[--helper_count], NULL);
        }
    }
    bool ok = true;
    for (struct storage *each = contents->file_storages; ok && each; each = each->next) {
        ok = each->is_filled || fill(reading.archive, reading.range, each, error);
    }
    return ok;
}

bool contents_read_storages(struct contents *contents, const struct archive *archive,
                            struct error *error)
{
    return fill_storages(contents, (struct reading){.archive = archive}, error);
}

bool contents_read_adjacent_storages(struct contents *contents, const struct byte_range *range,
                                     struct error *error)
{
    uint64_t offset_bytes = 0;
    for (struct storage *each = contents->file_storages; each; each = each->next) {
        each->offset_bytes = offset_bytes;
        offset_bytes += each->size_bytes;
    }
    return fill_storages(contents, (struct reading){.range = range}, error);
}
