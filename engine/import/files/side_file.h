/* Reads the small files that lie beside a model's weights. */
#pragma once

#include "engine/core/region.h"
#include "engine/json/json_reader.h"

/* The file in `region`, with a zero byte after it. */
bool side_file_read_bytes(const char *path, struct region *region, struct span *bytes,
                          struct error *error);

/* The text without its byte-order mark, in `region`. NULL on failure. */
char *side_file_read_text(const char *path, struct region *region, struct error *error);

/* The JSON object in the file, to be released with json_decref(). Every number in it is a real,
 * because Python writes integers that 64 bits cannot hold. Its NaN and Infinity become empty
 * objects, so a setting that needs the value is refused and any other does no harm. NULL on
 * failure.
 */
json_t *side_file_read_json(const char *path, size_t jansson_flags, struct error *error);

/* The same, for a file that holds a list. */
json_t *side_file_read_json_list(const char *path, struct error *error);

/* True if one of `words`, which end with NULL, is near the start of the file. That is where a
 * pickle names its classes, and Python source its imports. False if the file cannot be read. */
bool side_file_mentions(const char *path, const char *const *words);

/* True if `version` is a string such as "5.18.0" that comes after every `major`.`minor`.N. */
bool is_later_version(const json_t *version, long major, long minor);

/* True if a config.json was saved by a later transformers than Brine's lists of keys follow. */
static inline bool is_after_listed_transformers(const json_t *config)
{
    return is_later_version(json_object_get(config, "transformers_version"), 5, 17);
}
