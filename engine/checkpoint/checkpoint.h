/* Reads a file of tensors, in any format of file_formats.c. Everything is copied into memory, so
 * the file may change or vanish afterwards. */
#pragma once

#include "engine/checkpoint/pickle/object.h"
#include "engine/core/region.h"
#include "engine/core/tensor.h"

struct checkpoint_tensor {
    const char *name; /* dict keys, list indices and module attributes, joined by "." */
    const char *storage_path;
    int64_t storage_element_count;
    enum dtype saved_dtype;  /* the tensor's own may have been widened */
    struct tensor tensor;    /* its layout has been checked; the checkpoint owns its buffer */
    struct storage *storage; /* only this folder uses it */
};

/* What makes a graph of a checkpoint. engine/import/import.c has a function for each. */
enum importer_kind {
    IMPORTER_OF_WEIGHTS, /* a family or a pickled module is recognised in them */
    IMPORTER_OF_EXPORTS,
    IMPORTER_OF_TORCHSCRIPT,
};

struct checkpoint {
    enum importer_kind importer;
    struct checkpoint_tensor *tensors; /* in file order */
    size_t tensor_count;
    /* What was pickled; NULL for the other formats. Its tensors' buffers are borrowed. */
    const struct object *root;
    /* An exported program's graph and signature, unchecked; NULL for the other formats. */
    struct json_t *program;
    const struct archived_script *script; /* NULL unless the file is TorchScript */
    size_t storage_bytes;                 /* the size of all the storages together */
};

/* Messages name the file by its last component only. Tensor names are unique, and like the
 * storage paths they need not be valid UTF-8. */
struct checkpoint *checkpoint_open(const char *path, struct error *error);

/* Makes FP32 of the 16-bit floats whose names begin with `prefix`, and of all that share their
 * storage. Each storage is freed as it is converted. */
bool checkpoint_widen(struct checkpoint *checkpoint, const char *prefix, struct error *error);

/* Accepts NULL. Tensors that were shared (tensor_share) outlive it. Each storage has a buffer of
 * its own, so dropping the last reference to one frees its memory. */
void checkpoint_destroy(struct checkpoint *checkpoint);
