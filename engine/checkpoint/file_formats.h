/* The formats that hold weights. A new one needs its reader and a row of the table in
 * file_formats.c. A file's content decides how it is read. Its name decides only whether it is
 * found in a folder. */
#pragma once

#include "engine/checkpoint/contents.h"
#include "engine/core/text/span.h"

enum {
    HEAD_BYTES = 1024
};

/* An open file that is being recognised or read. */
struct source_file {
    struct byte_range range;
    const char *name;    /* for messages, and for the paths of storages */
    const char *path;    /* NULL for a shard */
    struct span head;    /* its first bytes, which zeros follow to HEAD_BYTES + 1 */
    struct archive *zip; /* NULL unless it is a zip archive */
};

typedef bool format_test(const struct source_file *file);

/* Adds the file's tensors to `contents`. The caller names the file in an error. */
typedef bool format_reader(struct contents *contents, const struct source_file *file,
                           struct error *error);

struct file_format {
    const char *name; /* follows "the file is" */

    /* It is recognised by one of these two. */
    const char *zip_entry; /* a pattern for the last component of any entry's name */
    format_test *matches;

    const char *extensions[8]; /* ends with NULL */
    int rank;          /* when a model is there in several formats, the lowest rank is read */
    bool is_packaging; /* such a file beside other weights is not a second model */
    bool
        is_usually_data; /* such a file is a model only if it is named, or is a folder's stand-in */

    format_reader *read;
    enum importer_kind importer;

    /* A format with no reader is refused with its name and this. */
    const char *refusal;
    struct remedy remedy;
};

/* Recognises the file and reads it. `path` is NULL for a shard, which must be a file of weights. */
bool file_format_read(struct contents *contents, struct byte_range range, const char *name,
                      const char *path, struct error *error);

/* The same for a whole file. `shard_name` is NULL unless an index of shards names it. */
bool file_format_read_path(struct contents *contents, const char *path, const char *shard_name,
                           struct error *error);

/* The format that a file's extension promises, or NULL. Sets `stem_length`, unless that is NULL, to
 * the length of the name without its extension, which may have several parts (".pth.tar"). */
const struct file_format *file_format_by_name(const char *file_name, size_t *stem_length);

/* Ends a message with ".pt2, .safetensors, ... or .bin". */
void file_format_append_extensions(struct error *error);

/* Whether the head has these bytes at this offset. */
static inline bool source_file_has(const struct source_file *file, size_t offset_bytes,
                                   struct span bytes)
{
    return span_starts_with(span_after(file->head, offset_bytes), bytes);
}
