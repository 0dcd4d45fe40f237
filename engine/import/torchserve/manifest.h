/* What a TorchServe archive says of its model, in MAR-INF/MANIFEST.json. The archive may have been
 * unzipped. */
#pragma once

#include "engine/core/region.h"

#define MANIFEST_FOLDER "MAR-INF"
#define MANIFEST_FILE MANIFEST_FOLDER "/MANIFEST.json"

/* Each is NULL if the manifest does not have it. */
struct manifest {
    const char *name;
    const char *version;
    const char *handler;
    const char *weights_file;
    const char *class_file; /* Python with the class of a state dict */
    const char *config_file;
};

/* The strings live in `region`. */
bool manifest_read(struct manifest *manifest, const char *path, struct region *region,
                   struct error *error);

/* torch-model-archiver's rule for names, which keeps one fit for a URL. */
bool manifest_check_name(const char *subject, const char *name, size_t most_bytes,
                         struct error *error);

/* True for a zip archive that is named as one. A .mar that is something else, such as a failed
 * download, is left to the reader of checkpoints, which says what it is. */
bool is_torchserve_archive(const char *path);
