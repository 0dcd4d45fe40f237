#include "engine/checkpoint/io/byte_range.h"

#include "engine/checkpoint/io/packed_path.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

void raise_errno(struct error *error, const char *action, struct code_location location)
{
    int status = errno;
    char scratch[128];
    const char *reason = strerror_r(status, scratch, sizeof scratch);
    error_raise(error, status == ENOMEM ? ERROR_ALLOCATION_FAILED : ERROR_IO, location,
                "cannot %s the file: %s", action, reason);
    if (status == ENOMEM) {
        error_attribute(error, (struct device_id){DEVICE_CPU, 0});
    }
    error_set_source(error, ERROR_IO, status, reason);
}

static bool measure_regular_file(struct byte_range *range, struct error *error)
{
    struct stat status;
    if (fstat(range->descriptor, &status) != 0) {
        return FAIL_WITH_ERRNO(error, "examine");
    }
    if (S_ISDIR(status.st_mode)) {
        return FAIL(error, ERROR_INVALID_CHECKPOINT, "this is a folder, not a file of weights");
    }
    if (!S_ISREG(status.st_mode)) {
        return FAIL(error, ERROR_INVALID_CHECKPOINT,
                    "this is a pipe or a device, not a regular file; copy it to a file first");
    }
    range->size_bytes = (uint64_t)status.st_size;
    return true;
}

bool byte_range_open(const char *path, struct byte_range *range, struct error *error)
{
    if (path_is_packed(path)) {
        return packed_path_open(path, range, error);
    }
    *range = (struct byte_range){
        .descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK),
    };
    if (range->descriptor < 0 && errno == EWOULDBLOCK) {
        /* A regular file under a lease, such as a file server's, which the kernel now recalls. */
        range->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    }
    if (range->descriptor < 0) {
        return FAIL_WITH_ERRNO(error, "open");
    }
    if (!measure_regular_file(range, error)) {
        byte_range_close(range);
        return false;
    }
    return true;
}

void byte_range_close(const struct byte_range *range)
{
    close(range->descriptor);
}

bool byte_range_check_left(uint64_t needed_bytes, uint64_t left_bytes, struct error *error)
{
    if (needed_bytes <= left_bytes) {
        return true;
    }
    return FAIL(error, ERROR_INVALID_CHECKPOINT,
                "the file is truncated (bytes missing: at least %" PRIu64
                "); download or save it again",
                needed_bytes - left_bytes);
}

bool byte_range_read(const struct byte_range *range, uint64_t offset_bytes, void *data,
                     size_t size_bytes, struct error *error)
{
    if (!byte_range_check_left(offset_bytes, range->size_bytes, error) ||
        !byte_range_check_left(size_bytes, range->size_bytes - offset_bytes, error)) {
        return false;
    }
    for (size_t done_bytes = 0; done_bytes < size_bytes;) {
        ssize_t read_bytes = TEMP_FAILURE_RETRY(
            pread(range->descriptor, (char *)data + done_bytes, size_bytes - done_bytes,
                  (off_t)(range->start_bytes + offset_bytes + done_bytes)));
        if (read_bytes < 0) {
            return FAIL_WITH_ERRNO(error, "read");
        }
        if (read_bytes == 0) {
            return FAIL(error, ERROR_IO, "the file shrank while it was being read");
        }
        done_bytes += (size_t)read_bytes;
    }
    return true;
}

const char *last_component(const char *path)
{
    /* A folder's path may end with slashes, which stay with its name. */
    size_t start = strlen(path);
    while (start > 0 && path[start - 1] == '/') {
        start--;
    }
    while (start > 0 && path[start - 1] != '/') {
        start--;
    }
    return path + start;
}
