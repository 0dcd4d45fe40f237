/* Paths that go on inside a TorchServe archive, such as "store/resnet.mar/index_to_name.json", so
 * that the archive is read as a folder is. Nothing is written to a disk. */
#pragma once

#include "engine/checkpoint/io/byte_range.h"
#include "engine/core/region.h"

enum packed_kind {
    PACKED_NOTHING,
    PACKED_FILE, /* also when the archive cannot be read, so that opening it reports the fault */
    PACKED_FOLDER,
};

struct packed_name {
    const char *name;
    bool is_folder;
};

/* True if the path goes through a regular file whose name ends in ".mar". The functions below are
 * for such paths only. */
bool path_is_packed(const char *path);

enum packed_kind packed_path_kind(const char *path);

/* Inflates the file into memory, which byte_range_close() frees. */
bool packed_path_open(const char *path, struct byte_range *range, struct error *error);

/* Lists a folder by name, without its dot names. The list lives in `region`. */
bool packed_path_list(const char *path, struct packed_name **names, size_t *count,
                      struct region *region, struct error *error);
