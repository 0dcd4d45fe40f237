#include "engine/checkpoint/io/packed_path.h"

#include "engine/checkpoint/io/archive.h"
#include "engine/checkpoint/named.h"
#include "engine/core/allocate.h"
#include "engine/core/system/host.h"
#include "engine/core/text/patterns.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define ARCHIVE_ENDING ".mar/"

enum {
    MAX_PACKED_FILE_COUNT = 10000, /* opening each file reads the whole directory */
    COPY_BYTES = 64 * 1024,
};

/* Copies the archive's own path, and returns the rest. NULL if the path is not packed. */
static const char *split(const char *path, char archive_path[PATH_MAX])
{
    for (const char *rest = path; (rest = strcasestr(rest, ARCHIVE_ENDING));) {
        rest += strlen(ARCHIVE_ENDING);
        struct stat status;
        snprintf(archive_path, PATH_MAX, "%.*s", (int)(rest - path - 1), path);
        if (stat(archive_path, &status) == 0 && S_ISREG(status.st_mode)) {
            return rest + strspn(rest, "/");
        }
    }
    return NULL;
}

bool path_is_packed(const char *path)
{
    char archive_path[PATH_MAX];
    return split(path, archive_path) != NULL;
}

/* Returns the path inside the archive, or NULL on failure. */
static const char *open_archive(const char *path, struct archive *archive, struct error *error)
{
    char archive_path[PATH_MAX];
    const char *inner = split(path, archive_path);
    struct byte_range file;
    if (!inner) {
        RAISE(error, ERROR_IO, "the archive was removed while it was being read");
        return NULL;
    }
    if (!byte_range_open(archive_path, &file, error)) {
        return NULL;
    }
    bool is_open = archive_open(&file, archive, error);
    byte_range_close(&file);
    if (is_open && archive->entry_count > MAX_PACKED_FILE_COUNT) {
        archive_close(archive);
        is_open = FAIL(error, ERROR_INVALID_CHECKPOINT,
                       "the archive holds over %d files; unzip it, and serve the folder",
                       MAX_PACKED_FILE_COUNT);
    }
    return is_open ? inner : NULL;
}

/* The rest of an entry's name if it lies in the folder, or else NULL. */
static const char *name_within(const char *name, const char *folder)
{
    size_t length = strlen(folder) - ends_with(folder, "/");
    if (length == 0) {
        return name;
    }
    return strncmp(name, folder, length) == 0 && name[length] == '/' ? name + length + 1 : NULL;
}

/* The names in the archive that was looked into last, as a load asks for dozens of side files. */
static struct {
    pthread_mutex_t lock;
    struct stat status;
    struct region region;
    const char **names; /* NULL if there is no such archive */
    uint64_t count;
} listing = {.lock = PTHREAD_MUTEX_INITIALIZER};

static bool is_listed(const struct stat *status)
{
    const struct stat *known = &listing.status;
    return listing.names && known->st_dev == status->st_dev && known->st_ino == status->st_ino &&
           known->st_size == status->st_size && known->st_ctim.tv_sec == status->st_ctim.tv_sec &&
           known->st_ctim.tv_nsec == status->st_ctim.tv_nsec;
}

static bool list_names(const char *path, const struct stat *status, struct error *error)
{
    region_release(&listing.region);
    listing.names = NULL;
    struct archive archive;
    if (!open_archive(path, &archive, error)) {
        return false;
    }
    const char **names = REGION_NEW(&listing.region, const char *, archive.entry_count + 1, error);
    for (uint64_t i = 0; names && i < archive.entry_count; i++) {
        names[i] = region_format(&listing.region, error, "%s", archive_entry_name(&archive, i));
        names = names[i] ? names : NULL;
    }
    listing.status = *status;
    listing.names = names;
    listing.count = archive.entry_count;
    archive_close(&archive);
    return names != NULL;
}

enum packed_kind packed_path_kind(const char *path)
{
    char archive_path[PATH_MAX];
    const char *inner = split(path, archive_path);
    struct stat status;
    if (!inner || stat(archive_path, &status) != 0) {
        return PACKED_FILE;
    }
    pthread_mutex_lock(&listing.lock);
    struct error cause;
    /* Opening the file reports a lasting failure. It would not meet a passing lack of memory. */
    bool is_known = is_listed(&status) || list_names(path, &status, &cause) ||
                    (cause.code == ERROR_ALLOCATION_FAILED && list_names(path, &status, &cause));
    enum packed_kind kind = is_known ? PACKED_NOTHING : PACKED_FILE;
    for (uint64_t i = 0; kind == PACKED_NOTHING && i < listing.count; i++) {
        const char *name = listing.names[i];
        if (*name && strcmp(name, inner) == 0 && !ends_with(name, "/")) {
            kind = PACKED_FILE;
        } else if (name_within(name, inner)) {
            kind = PACKED_FOLDER;
        }
    }
    pthread_mutex_unlock(&listing.lock);
    return kind;
}

static bool copy_stream(struct stream *stream, void *context, struct error *error)
{
    const struct byte_range *copy = context;
    char piece[COPY_BYTES];
    while (stream_bytes_left(stream) > 0) {
        size_t size_bytes = MIN(stream_bytes_left(stream), sizeof piece);
        if (!stream_read(stream, piece, size_bytes, error)) {
            return false;
        }
        errno = ENOMEM; /* the only cause of a short write to memory */
        if (write(copy->descriptor, piece, size_bytes) != (ssize_t)size_bytes) {
            return FAIL_WITH_ERRNO(error, "inflate");
        }
    }
    return true;
}

static bool inflate_entry(struct archive *archive, const char *name, struct byte_range *copy,
                          struct error *error)
{
    struct archive_entry entry;
    if (!archive_find(archive, name, &entry, error)) {
        return false;
    }
    /* What is read from the copy takes as much again. */
    if (entry.size_bytes > host_memory_bytes() / 2) {
        raise_allocation_failure(error, HERE, host_memory()->device, entry.size_bytes,
                                 "a file of an archive");
        error_append(error, "; unzip the archive, and serve the folder");
        return false;
    }
    *copy = (struct byte_range){memfd_create("brine", MFD_CLOEXEC), 0, entry.size_bytes};
    if (copy->descriptor < 0) {
        return FAIL_WITH_ERRNO(error, "inflate");
    }
    bool is_copied = archive_stream(archive, &entry, copy_stream, copy, error);
    if (!is_copied) {
        byte_range_close(copy);
    }
    return is_copied;
}

bool packed_path_open(const char *path, struct byte_range *range, struct error *error)
{
    struct archive archive;
    const char *inner = open_archive(path, &archive, error);
    if (!inner) {
        return false;
    }
    bool is_open = inflate_entry(&archive, inner, range, error);
    archive_close(&archive);
    return is_open;
}

static bool collect_names(const struct archive *archive, const char *folder,
                          struct packed_name *names, size_t *count, struct region *region,
                          struct error *error)
{
    for (uint64_t i = 0; i < archive->entry_count; i++) {
        const char *rest = name_within(archive_entry_name(archive, i), folder);
        size_t length = rest ? strcspn(rest, "/") : 0;
        if (length == 0 || rest[0] == '.') {
            continue;
        }
        names[*count].is_folder = rest[length] == '/';
        if (!(names[(*count)++].name = region_format(region, error, "%.*s", (int)length, rest))) {
            return false;
        }
    }
    return true;
}

/* A folder is named once for each file in it. */
static size_t drop_repeats(struct packed_name *names, size_t count)
{
    qsort(names, count, sizeof *names, compare_named);
    size_t kept_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (kept_count == 0 || strcmp(names[kept_count - 1].name, names[i].name) != 0) {
            names[kept_count++] = names[i];
        }
    }
    return kept_count;
}

bool packed_path_list(const char *path, struct packed_name **names, size_t *count,
                      struct region *region, struct error *error)
{
    struct archive archive;
    const char *inner = open_archive(path, &archive, error);
    if (!inner) {
        return false;
    }
    *count = 0;
    *names = REGION_NEW(region, struct packed_name, archive.entry_count, error);
    bool has_names = *names && collect_names(&archive, inner, *names, count, region, error);
    archive_close(&archive);
    *count = has_names ? drop_repeats(*names, *count) : 0;
    return has_names;
}
