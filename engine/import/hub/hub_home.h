/* Where huggingface_hub keeps its files on this machine. Nothing here makes a request. */
#pragma once

#include "engine/import/hub/hub_address.h"

/* NULL if the variable is unset or empty. */
const char *variable_if_set(const char *name);

/* The second name is an older one, which huggingface_hub still reads. */
const char *either_variable(const char *name, const char *older_name);

/* The path with a leading "~/" spelled out, in `region`. NULL on failure. */
const char *expand_home(const char *path, struct region *region, struct error *error);

/* Each sets `path` to NULL if no variable names the place, and there is no home. */
bool hub_find_token_file(const char **path, struct region *region, struct error *error);
bool hub_find_cache(const char **path, struct region *region, struct error *error);

/* "models--ORG--NAME", the model's folder in the cache. NULL on failure. */
const char *hub_folder_name(const struct hub_address *address, struct region *region,
                            struct error *error);

/* Sets `commit` from the revision, or from refs/ in the cache, or to NULL if neither tells. */
bool hub_find_commit(const char *cache, const struct hub_address *address, const char **commit,
                     struct region *region, struct error *error);

/* Sets `path` to where the revision's files lie if they are cached, or to NULL if that is unknown.
 */
bool hub_find_snapshot(const struct hub_address *address, const char **path, struct region *region,
                       struct error *error);
