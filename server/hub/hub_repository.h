/* One model of the hub, and its copy in huggingface_hub's cache:
 *
 *     models--ORG--NAME/blobs/HASH               a file's content
 *     models--ORG--NAME/snapshots/COMMIT/FILE    a link to its blob
 *     models--ORG--NAME/trees/COMMIT.json        the list of the commit's files
 *     models--ORG--NAME/refs/REVISION            the commit that a branch or tag had
 *     .locks/models--ORG--NAME/HASH.lock         held with flock() while a blob is written
 */
#pragma once

#include "engine/import/hub/hub_address.h"
#include "server/hub/hub_client.h"

#include <jansson.h>

struct hub_repository {
    struct hub_address address;
    const struct hub_settings *settings;
    struct hub_client *client; /* NULL while only the cache is used */
    bool shows_progress;
    struct region *region;
    const char *folder_name; /* "models--ORG--NAME" */
    const char *commit;
    /* Maps each path to its "size" and hashes, as in trees/. All the paths are safe. */
    json_t *files;
    bool lacks_revision; /* the hub said so */
};

/* hub_cache.c. A path lives in the region, and is NULL on failure. */

/* A path inside the model's folder of the cache. */
const char *cache_path(struct hub_repository *repository, struct error *error, const char *format,
                       ...) __attribute__((format(printf, 3, 4)));
const char *snapshot_path(struct hub_repository *repository, const char *file, struct error *error);

bool make_parent_folders(const char *path, struct error *error);

/* Raises an error for errno, with advice, and returns false. */
bool fail_to_write_cache(const char *path, struct error *error);

/* Readers see the old text or the new, never a part. */
bool cache_write_text(const char *path, const char *text, struct error *error);

/* hub_listing.c */

bool listing_ask_commit(struct hub_repository *repository, struct error *error);

/* Sets `files` from the cache, or else from the hub. With no client, it may stay NULL. */
bool listing_read(struct hub_repository *repository, struct error *error);

/* hub_download.c */

bool hub_file_is_cached(struct hub_repository *repository, const char *file);

/* Puts one of `files` into the snapshot, unless it is there. */
bool hub_file_fetch(struct hub_repository *repository, const char *file, struct error *error);

/* needed_files.c */

/* Fetches what Brine reads of the model. Sets `weights_file` to the name of the top folder's
 * weights, or to NULL if it has none. */
bool needed_files_fetch(struct hub_repository *repository, const char **weights_file,
                        struct error *error);
