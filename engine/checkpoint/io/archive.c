#include "engine/checkpoint/io/archive.h"

#include "engine/checkpoint/bounds.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <unistd.h>
#include <zip.h>
#include <zlib.h>

#define FAIL_WITH_ZIP_ERROR(error, cause) (raise_zip_error((error), (cause), HERE), false)

/* Without this flag, newer libzips allocate to look a name up, and a failure reads as absence. */
static const zip_flags_t lookup_flags = ZIP_FL_ENC_UTF_8;

static bool lacks_directory(int status)
{
#ifdef ZIP_ER_TRUNCATED_ZIP
    return status == ZIP_ER_NOZIP || status == ZIP_ER_TRUNCATED_ZIP;
#else
    return status == ZIP_ER_NOZIP;
#endif
}

static void raise_zip_error(struct error *error, zip_error_t *cause, struct code_location location)
{
    int status = zip_error_code_zip(cause);
    const char *reason = zip_error_strerror(cause);
    if (lacks_directory(status)) {
        error_raise(error, ERROR_INVALID_CHECKPOINT, location,
                    "the file is truncated: it starts as a zip archive but lacks the directory "
                    "that ends one; download or save it again");
    } else if (status == ZIP_ER_MEMORY ||
               (status == ZIP_ER_ZLIB && zip_error_code_system(cause) == Z_MEM_ERROR)) {
        error_raise(error, ERROR_ALLOCATION_FAILED, location,
                    "cannot allocate memory on cpu:0 to read a zip archive");
        error->device = (struct device_id){DEVICE_CPU, 0};
    } else if (status == ZIP_ER_READ) {
        error_raise(error, ERROR_IO, location, "cannot read the file: %s", reason);
    } else {
        /* Newer libzips call a file inconsistent if it is cut within its last record. */
        error_raise(error, ERROR_INVALID_CHECKPOINT, location,
                    "the zip archive is damaged%s (%s); download or save it again",
                    status == ZIP_ER_INCONS ? " or truncated" : "", reason);
    }
    error_set_source(error, error->code, status, reason);
}

/* Takes `source`, which is NULL if `cause` holds a failure already. */
static bool open_source(zip_source_t *source, zip_error_t *cause, struct archive *archive,
                        struct error *error)
{
    errno = 0;
    archive->zip = source ? zip_open_from_source(source, ZIP_RDONLY, cause) : NULL;
    if (!archive->zip) {
        if (errno == ENOMEM) { /* libzip may have taken that for a missing directory */
            zip_error_set(cause, ZIP_ER_MEMORY, 0);
        }
        raise_zip_error(error, cause, HERE);
        zip_error_fini(cause);
        zip_source_free(source);
        return false;
    }
    archive->entry_count = (uint64_t)zip_get_num_entries(archive->zip, 0);
    return true;
}

/* Takes over the range's descriptor, which libzip closes. */
static bool open_range(struct byte_range range, struct archive *archive, struct error *error)
{
    FILE *file = fdopen(range.descriptor, "rb");
    if (!file) {
        raise_errno(error, "open", HERE);
        close(range.descriptor);
        return false;
    }
    *archive = (struct archive){
        .range = range,
        .packed_bytes_left = range.size_bytes,
        .unpacked_bytes_left = INFLATION_ALLOWANCE_BYTES + MAX_INFLATION_RATIO * range.size_bytes,
    };
    zip_error_t cause;
    zip_error_init(&cause);
    zip_source_t *source =
        zip_source_filep_create(file, range.start_bytes, (zip_int64_t)range.size_bytes, &cause);
    if (!source) {
        fclose(file);
    }
    return open_source(source, &cause, archive, error);
}

bool archive_open(const struct byte_range *range, struct archive *archive, struct error *error)
{
    struct byte_range own = *range;
    own.descriptor = fcntl(range->descriptor, F_DUPFD_CLOEXEC, 0);
    return own.descriptor < 0 ? FAIL_WITH_ERRNO(error, "open") : open_range(own, archive, error);
}

/* A duplicate of the descriptor would share its position, and the path may name a new file. */
bool archive_open_again(const struct archive *archive, struct archive *again)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", archive->range.descriptor);
    struct byte_range own = archive->range;
    own.descriptor = own.descriptor < 0 ? -1 : open(path, O_RDONLY | O_CLOEXEC);
    struct error ignored;
    return own.descriptor >= 0 && open_range(own, again, &ignored);
}

bool archive_open_nested(const struct buffer *bytes, struct archive *archive, struct error *error)
{
    *archive = (struct archive){
        .range.descriptor = -1,
        .packed_bytes_left = bytes->size_bytes,
        .unpacked_bytes_left = bytes->size_bytes,
    };
    zip_error_t cause;
    zip_error_init(&cause);
    zip_source_t *source = zip_source_buffer_create(bytes->data, bytes->size_bytes, 0, &cause);
    return open_source(source, &cause, archive, error);
}

void archive_close(struct archive *archive)
{
    zip_discard(archive->zip);
}

const char *archive_entry_name(const struct archive *archive, uint64_t index)
{
    const char *name = zip_get_name(archive->zip, index, 0);
    return name ? name : "";
}

bool archive_contains(const struct archive *archive, const char *name)
{
    return zip_name_locate(archive->zip, name, lookup_flags) >= 0;
}

bool archive_has_file(const struct archive *archive, const char *pattern)
{
    bool is_found = false;
    for (uint64_t index = 0; !is_found && index < archive->entry_count; index++) {
        is_found = fnmatch(pattern, last_component(archive_entry_name(archive, index)), 0) == 0;
    }
    return is_found;
}

static bool check_packing(const zip_stat_t *status, struct error *error)
{
    if (status->encryption_method != ZIP_EM_NONE) {
        return FAIL(error, ERROR_INVALID_CHECKPOINT,
                    "%s is encrypted; zip the files again without a password", status->name);
    }
    if (status->comp_method != ZIP_CM_STORE && status->comp_method != ZIP_CM_DEFLATE) {
        return FAIL(error, ERROR_INVALID_CHECKPOINT,
                    "%s uses zip compression method %d; zip the files again, stored or deflated",
                    status->name, status->comp_method);
    }
    return true;
}

static bool count_against_limits(struct archive *archive, const zip_stat_t *status,
                                 struct error *error)
{
    bool sizes_disagree = status->comp_method == ZIP_CM_STORE && status->size != status->comp_size;
    if (sizes_disagree || status->comp_size > archive->packed_bytes_left) {
        return FAIL(error, ERROR_INVALID_CHECKPOINT,
                    "the zip archive is damaged: %s claims bytes that the file does not hold",
                    status->name);
    }
    if (status->size > archive->unpacked_bytes_left) {
        return FAIL(error, ERROR_INVALID_CHECKPOINT,
                    "the zip archive would inflate past the limit of %d MiB plus %d times its "
                    "size; zip the files again without compression",
                    INFLATION_ALLOWANCE_BYTES / MEBIBYTE, MAX_INFLATION_RATIO);
    }
    archive->packed_bytes_left -= status->comp_size;
    archive->unpacked_bytes_left -= status->size;
    return true;
}

bool archive_find(struct archive *archive, const char *name, struct archive_entry *entry,
                  struct error *error)
{
    zip_stat_t status;
    if (zip_stat(archive->zip, name, lookup_flags, &status) != 0) {
        return FAIL(error, ERROR_INVALID_CHECKPOINT, "the entry %s is missing from the zip archive",
                    name);
    }
    *entry = (struct archive_entry){
        .name = status.name,
        .index = status.index,
        .size_bytes = status.size,
        .has_checksum = status.crc != 0, /* PyTorch can be told not to compute them */
    };
    return check_packing(&status, error) && count_against_limits(archive, &status, error);
}

static bool fetch_from_entry(struct stream *stream, void *data, size_t size_bytes,
                             struct error *error)
{
    for (size_t done_bytes = 0; done_bytes < size_bytes;) {
        zip_int64_t read_bytes =
            zip_fread(stream->source, (char *)data + done_bytes, size_bytes - done_bytes);
        if (read_bytes < 0) {
            return FAIL_WITH_ZIP_ERROR(error, zip_file_get_error(stream->source));
        }
        if (read_bytes == 0) {
            return FAIL(error, ERROR_INVALID_CHECKPOINT,
                        "the zip archive is damaged: the entry is shorter than it claims");
        }
        done_bytes += (size_t)read_bytes;
    }
    return true;
}

/* libzip compares the CRC when a read meets the end of the entry. */
static bool verify_end(zip_file_t *file, bool has_checksum, struct error *error)
{
    char extra;
    zip_int64_t read_bytes = zip_fread(file, &extra, 1);
    if (read_bytes > 0) {
        return FAIL(error, ERROR_INVALID_CHECKPOINT,
                    "the zip archive is damaged: the entry is longer than it claims");
    }
    zip_error_t *cause = zip_file_get_error(file);
    if (read_bytes < 0 && (has_checksum || zip_error_code_zip(cause) != ZIP_ER_CRC)) {
        return FAIL_WITH_ZIP_ERROR(error, cause);
    }
    return true;
}

bool archive_stream(const struct archive *archive, const struct archive_entry *entry,
                    archive_consumer *consume, void *context, struct error *error)
{
    zip_file_t *file = zip_fopen_index(archive->zip, entry->index, 0);
    struct stream stream = {fetch_from_entry, file, .size_bytes = entry->size_bytes};
    bool is_read = (file || FAIL_WITH_ZIP_ERROR(error, zip_get_error(archive->zip))) &&
                   consume(&stream, context, error) &&
                   stream_skip(&stream, stream_bytes_left(&stream), error) &&
                   verify_end(file, entry->has_checksum, error);
    if (file) {
        zip_fclose(file);
    }
    if (!is_read) {
        error_add_context(error, "%s", entry->name);
    }
    return is_read;
}

static bool read_everything(struct stream *stream, void *data, struct error *error)
{
    return stream_read(stream, data, stream->size_bytes, error);
}

bool archive_read(const struct archive *archive, const struct archive_entry *entry, void *data,
                  struct error *error)
{
    return archive_stream(archive, entry, read_everything, data, error);
}

struct buffer *archive_load(const struct archive *archive, const struct archive_entry *entry,
                            struct error *error)
{
    struct buffer *bytes =
        BUFFER_CREATE(host_memory(), entry->size_bytes, last_component(entry->name), error);
    if (bytes && !archive_read(archive, entry, bytes->data, error)) {
        buffer_release(bytes);
        return NULL;
    }
    return bytes;
}
