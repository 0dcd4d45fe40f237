/* What a TorchServe archive adds to its weights: a handler, a class and batch settings. */
#pragma once

#include "engine/import/torchserve/manifest.h"

struct importer;
struct model_files;

/* TorchServe's own handlers whose work Brine does. */
enum handler_kind {
    HANDLER_OTHER,
    HANDLER_IMAGE_CLASSIFIER,
    HANDLER_IMAGE_SEGMENTER,
};

struct torchserve_model {
    struct manifest manifest;
    enum handler_kind handler;
    bool has_own_handler; /* its Python is in the archive */

    /* From the manifest's config file. The numbers are 0 if it does not have them. */
    int64_t batch_size;
    int64_t batch_delay_ms;
    const char *passed_keys; /* the others, with commas; or NULL */
};

/* Sets files->torchserve if there is a manifest, and `weights_file` unless it is set already. */
bool torchserve_read(struct model_files *files, const char **weights_file, struct error *error);

/* HANDLER_OTHER for a model with no manifest too. */
enum handler_kind torchserve_handler_of(const struct model_files *files);

/* Fills in the limits that no other file has set. */
void torchserve_adopt_batching(struct importer *importer);

/* Accounts for the Python that TorchServe would run. Call it once the model's kind is known. */
void torchserve_check_code(struct importer *importer);

/* If the handler shows that no remedy would help the model, `error` says so instead. */
void torchserve_explain_refusal(const struct model_files *files, struct error *error);
