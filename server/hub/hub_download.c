/* Downloads one file into blobs/HASH.incomplete, which a later run resumes, and renames it once its
 * hash is right. */
#include "engine/checkpoint/io/byte_range.h"
#include "engine/core/allocate.h"
#include "engine/core/text/text_buffer.h"
#include "server/hub/hub_repository.h"
#include "server/log/log.h"
#include "server/log/progress_bar.h"

#include <errno.h>
#include <fcntl.h>
#include <gnutls/crypto.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum {
    LEAST_ANNOUNCED_BYTES = 1024 * 1024,
    MAX_FRUITLESS_TRIES = 3,
    LOCK_POLL_US = 100 * 1000,
};

struct download {
    struct hub_repository *repository;
    const char *file;
    const char *hash;
    uint64_t size_bytes;
    const char *blob_path;
    const char *draft_path;
    int descriptor; /* of the draft */
    uint64_t written_bytes;
    struct progress_bar bar;
};

static uint64_t listed_size(const struct hub_repository *repository, const char *file)
{
    return (uint64_t)json_number_value(
        json_object_get(json_object_get(repository->files, file), "size"));
}

static bool has_size(const char *path, uint64_t size_bytes)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
           (uint64_t)status.st_size == size_bytes;
}

bool hub_file_is_cached(struct hub_repository *repository, const char *file)
{
    struct error ignored;
    const char *path = snapshot_path(repository, file, &ignored);
    return path && has_size(path, listed_size(repository, file));
}

static bool take_bytes(void *context, uint64_t offset_bytes, struct span bytes, struct error *error)
{
    struct download *download = context;
    if (offset_bytes + bytes.size_bytes > download->size_bytes) {
        return FAIL(error, ERROR_IO, "the hub sent more than the %" PRIu64 " bytes that it lists",
                    download->size_bytes);
    }
    while (bytes.size_bytes > 0) {
        ssize_t count =
            pwrite(download->descriptor, bytes.bytes, bytes.size_bytes, (off_t)offset_bytes);
        if (count < 0) {
            return fail_to_write_cache(download->draft_path, error);
        }
        bytes = span_after(bytes, (size_t)count);
        offset_bytes += (uint64_t)count;
    }
    download->written_bytes = offset_bytes;
    progress_bar_update(&download->bar, offset_bytes);
    return true;
}

/* Goes on for as long as the tries get further. */
static bool receive(struct download *download, struct error *error)
{
    struct hub_repository *repository = download->repository;
    const char *file = url_escape(download->file, "/", repository->region, error);
    struct transfer transfer = {.take = take_bytes, .context = download};
    transfer.url = file ? region_format(repository->region, error, "%s/%s/resolve/%s/%s",
                                        repository->settings->endpoint, repository->address.id,
                                        repository->commit, file)
                        : NULL;
    uint64_t furthest_bytes = download->written_bytes;
    for (unsigned fruitless_count = 0; transfer.url;) {
        transfer.offset_bytes = download->written_bytes;
        bool has_ended = download->written_bytes == download->size_bytes ||
                         hub_get(repository->client, &transfer, error);
        progress_bar_clear(&download->bar);
        download->bar.first_ns = 0; /* a pause before another try is no part of the rate */
        fruitless_count = download->written_bytes > furthest_bytes ? 0 : fruitless_count + 1;
        furthest_bytes = MAX(furthest_bytes, download->written_bytes);
        if (has_ended || !transfer.is_worth_retrying || fruitless_count == MAX_FRUITLESS_TRIES) {
            return has_ended;
        }
        log_info("%s: %s: %s; trying again", repository->address.id, download->file,
                 error->message);
        sleep(fruitless_count);
    }
    return false;
}

/* A large file is named by its SHA-256. git names any other by the SHA-1 of a header and it. */
static bool check_hash(const struct download *download, bool *is_right, struct error *error)
{
    bool is_large = strlen(download->hash) == SHA256_DIGITS;
    gnutls_hash_hd_t state;
    if (gnutls_hash_init(&state, is_large ? GNUTLS_DIG_SHA256 : GNUTLS_DIG_SHA1) < 0) {
        return FAIL(error, ERROR_IO, "GnuTLS cannot compute the file's hash");
    }
    char bytes[64 * 1024];
    int header_bytes = snprintf(bytes, sizeof bytes, "blob %" PRIu64, download->size_bytes) + 1;
    gnutls_hash(state, bytes, is_large ? 0 : (size_t)header_bytes);
    struct byte_range draft = {download->descriptor, 0, download->written_bytes};
    bool is_read = true;
    for (uint64_t at = 0; is_read && at < draft.size_bytes; at += sizeof bytes) {
        size_t size_bytes = MIN(sizeof bytes, draft.size_bytes - at);
        is_read = byte_range_read(&draft, at, bytes, size_bytes, error);
        gnutls_hash(state, bytes, size_bytes);
    }
    uint8_t digest[SHA256_DIGITS / 2];
    gnutls_hash_deinit(state, digest);
    char digits[SHA256_DIGITS + 1] = "";
    for (size_t i = 0; i < strlen(download->hash) / 2; i++) {
        APPEND(digits, "%02x", digest[i]);
    }
    *is_right = strcmp(digits, download->hash) == 0;
    return is_read;
}

static bool check_space(const struct download *download, struct error *error)
{
    struct statvfs disk;
    uint64_t needed_bytes = download->size_bytes - download->written_bytes;
    /* Some network file systems report no size at all. */
    if (fstatvfs(download->descriptor, &disk) != 0 || disk.f_blocks == 0 ||
        needed_bytes / disk.f_frsize <= disk.f_bavail) {
        return true;
    }
    return FAIL(error, ERROR_IO,
                "it needs %s, but the disk of %.600s has %s free: free some space, or set HF_HOME "
                "to a folder on a larger disk",
                size_text(needed_bytes).text, download->repository->settings->cache_folder,
                size_text(disk.f_bavail * disk.f_frsize).text);
}

static void announce(const struct download *download)
{
    const char *id = download->repository->address.id;
    struct size_text size = size_text(download->size_bytes);
    if (download->written_bytes > 0) {
        log_info("%s: resuming %s at %s of %s", id, download->file,
                 size_text(download->written_bytes).text, size.text);
    } else if (download->size_bytes >= LEAST_ANNOUNCED_BYTES) {
        log_info("%s: downloading %s (%s)", id, download->file, size.text);
    }
}

/* What an earlier run left may be damaged, so a resumed file gets a second try from its start. */
static bool complete_draft(struct download *download, struct error *error)
{
    bool was_resumed = download->written_bytes > 0;
    bool is_right = false;
    if (!check_space(download, error)) {
        return false;
    }
    announce(download);
    if (!receive(download, error) || !check_hash(download, &is_right, error)) {
        return false;
    }
    download->written_bytes = is_right ? download->size_bytes : 0;
    if (ftruncate(download->descriptor, (off_t)download->written_bytes) != 0) {
        return fail_to_write_cache(download->draft_path, error);
    }
    if (!is_right && was_resumed) {
        return complete_draft(download, error);
    }
    return is_right || FAIL(error, ERROR_IO,
                            "it does not have the hash that the hub lists: something on the way, "
                            "such as a proxy, changed it");
}

static bool write_blob(struct download *download, struct error *error)
{
    download->descriptor = open(download->draft_path, O_RDWR | O_CREAT | O_CLOEXEC, DEFFILEMODE);
    if (download->descriptor < 0) {
        return fail_to_write_cache(download->draft_path, error);
    }
    uint64_t left_bytes = (uint64_t)lseek(download->descriptor, 0, SEEK_END);
    download->written_bytes = left_bytes <= download->size_bytes ? left_bytes : 0;
    bool is_written = complete_draft(download, error) &&
                      ((fdatasync(download->descriptor) == 0 &&
                        rename(download->draft_path, download->blob_path) == 0) ||
                       fail_to_write_cache(download->blob_path, error));
    if (!is_written && download->written_bytes == 0) {
        unlink(download->draft_path);
    }
    close(download->descriptor);
    return is_written;
}

/* Returns a descriptor to close, or -1. On a file system with no locks, the hash is the guard. */
static int lock_blob(const struct download *download, struct error *error)
{
    struct hub_repository *repository = download->repository;
    const char *path =
        region_format(repository->region, error, "%s/.locks/%s/%s.lock",
                      repository->settings->cache_folder, repository->folder_name, download->hash);
    if (!path || !make_parent_folders(path, error)) {
        return -1;
    }
    int lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, DEFFILEMODE);
    if (lock < 0) {
        fail_to_write_cache(path, error);
        return -1;
    }
    for (bool is_first = true; flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
         is_first = false) {
        if (is_first) {
            log_info("%s: waiting for another program that is downloading %s",
                     repository->address.id, download->file);
        }
        if (stop_is_asked()) {
            RAISE(error, ERROR_IO, "the download was stopped");
            close(lock);
            return -1;
        }
        usleep(LOCK_POLL_US);
    }
    return lock;
}

/* The link is relative, so that the cache can be moved or mounted anywhere. */
static bool link_blob(const struct download *download, const char *path, struct error *error)
{
    char target[PATH_MAX] = "../../";
    for (const char *slash = download->file; (slash = strchr(slash, '/')); slash++) {
        APPEND(target, "../");
    }
    APPEND(target, "blobs/%s", download->hash);
    if (!make_parent_folders(path, error)) {
        return false;
    }
    if (has_size(path, download->size_bytes)) {
        return true;
    }
    unlink(path);
    return symlink(target, path) == 0 || fail_to_write_cache(path, error);
}

static bool fetch_missing(struct hub_repository *repository, const char *file, struct error *error)
{
    const json_t *listed = json_object_get(repository->files, file);
    const json_t *hash = json_object_get(listed, "lfs_sha256");
    struct download download = {
        .repository = repository,
        .file = file,
        .hash = json_string_value(hash ? hash : json_object_get(listed, "blob_id")),
        .size_bytes = listed_size(repository, file),
    };
    download.bar.total_bytes = download.size_bytes;
    download.bar.is_shown =
        repository->shows_progress && download.size_bytes >= LEAST_ANNOUNCED_BYTES;
    download.blob_path = cache_path(repository, error, "blobs/%s", download.hash);
    download.draft_path = cache_path(repository, error, "blobs/%s.incomplete", download.hash);
    const char *path = snapshot_path(repository, file, error);
    if (!download.blob_path || !download.draft_path || !path ||
        !make_parent_folders(download.blob_path, error)) {
        return false;
    }
    int lock = lock_blob(&download, error);
    if (lock < 0) {
        return false;
    }
    bool is_fetched =
        (has_size(download.blob_path, download.size_bytes) || write_blob(&download, error)) &&
        link_blob(&download, path, error);
    close(lock);
    return is_fetched;
}

bool hub_file_fetch(struct hub_repository *repository, const char *file, struct error *error)
{
    if (!json_object_get(repository->files, file)) {
        return FAIL(error, ERROR_INVALID_CHECKPOINT,
                    "its files name %.200s, which the repository lacks", file);
    }
    if (hub_file_is_cached(repository, file)) {
        return true;
    }
    if (!repository->client) {
        return FAIL(error, ERROR_NOT_FOUND, "the cached copy lacks %.200s", file);
    }
    if (!fetch_missing(repository, file, error)) {
        error_add_context(error, "%.200s", file);
        return false;
    }
    return true;
}
