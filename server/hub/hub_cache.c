#include "engine/import/files/folder.h"
#include "server/hub/hub_repository.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

const char *cache_path(struct hub_repository *repository, struct error *error, const char *format,
                       ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *inner = region_format_list(repository->region, error, format, arguments);
    va_end(arguments);
    return inner ? region_format(repository->region, error, "%s/%s/%s",
                                 repository->settings->cache_folder, repository->folder_name, inner)
                 : NULL;
}

const char *snapshot_path(struct hub_repository *repository, const char *file, struct error *error)
{
    return cache_path(repository, error, "snapshots/%s/%s", repository->commit, file);
}

bool fail_to_write_cache(const char *path, struct error *error)
{
    bool is_full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
    return FAIL(error, ERROR_IO, "cannot write %.600s (%s): %s", path, strerror(errno),
                is_full ? "free some space, or set HF_HOME to a folder on a larger disk"
                        : "set HF_HOME to a folder that this user may write to");
}

bool make_parent_folders(const char *path, struct error *error)
{
    for (const char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        if (!is_folder(folder) && mkdir(folder, ACCESSPERMS) != 0 && errno != EEXIST) {
            return fail_to_write_cache(folder, error);
        }
    }
    return true;
}

/* mkstemp() would hide the file from the cache's other users. */
bool cache_write_text(const char *path, const char *text, struct error *error)
{
    uint32_t suffix = 0;
    getentropy(&suffix, sizeof suffix);
    char draft_path[PATH_MAX];
    snprintf(draft_path, sizeof draft_path, "%s.%08" PRIx32 ".tmp", path, suffix);
    if (!make_parent_folders(path, error)) {
        return false;
    }
    FILE *draft = fopen(draft_path, "wxe");
    if (!draft) {
        return fail_to_write_cache(path, error);
    }
    bool is_written = fputs(text, draft) >= 0;
    is_written = fclose(draft) == 0 && is_written && rename(draft_path, path) == 0;
    if (!is_written) {
        fail_to_write_cache(path, error);
        unlink(draft_path);
    }
    return is_written;
}
