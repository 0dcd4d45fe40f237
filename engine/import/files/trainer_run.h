/* The output_dir of transformers' Trainer, whose models lie in checkpoint-N folders. */
#pragma once

#include "engine/import/files/folder.h"

struct importer;

struct run_choice {
    const char *name; /* of the checkpoint's folder; NULL if none holds a model */
    const char *note; /* which was chosen and why, for the log */
};

/* Whether the folder holds weights or an adapter, either itself or in a checkpoint-N folder. */
bool folder_holds_model(const struct folder *folder, bool *holds_model, struct region *region,
                        struct error *error);

/* Chooses the best checkpoint where the run records it, or else the last that was written whole. */
bool choose_run_checkpoint(const struct folder *folder, struct run_choice *choice,
                           struct region *region, struct error *error);

/* Whether a Trainer has saved a model under `prefix`, which ends with a slash. */
bool trainer_has_saved_in(struct importer *importer, const char *prefix);
