#pragma once

#include "engine/checkpoint/file_formats.h"

format_reader torch_zip_read;

/* The caller sets the first three. */
struct torch_zip {
    struct contents *contents;
    struct archive *archive;
    const char *label;
    const char *folder;        /* empty, or ends with a slash */
    const struct object *root; /* of the latest pickle */
    bool is_big_endian;
};

/* Finds the folder, reads its data.pkl with the storages, and lists the tensors. */
bool torch_zip_read_data(struct torch_zip *file, struct error *error);

/* After that, these read STEM.pkl, and the storages of the latest pickle from the folder STEM. */
const struct object *torch_zip_read_pickle(struct torch_zip *file, const char *stem,
                                           struct error *error);
bool torch_zip_read_storages(struct torch_zip *file, const char *stem, struct error *error);

/* Reads a checkpoint that lay inside another archive. `label` goes before the paths of its
 * storages. */
bool torch_zip_read_nested(struct contents *contents, struct archive *archive, const char *label,
                           struct error *error);

/* Reads the "byteorder" entry of `folder`, which may be absent. */
bool torch_zip_read_byte_order(struct contents *contents, struct archive *archive,
                               const char *folder, bool *is_big_endian, struct error *error);
