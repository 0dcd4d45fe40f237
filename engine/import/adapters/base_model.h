/* The model that an adapter was trained from, when it does not lie in the adapter's own folder. */
#pragma once

#include "engine/import/files/model_files.h"

struct base_place {
    const char *path;    /* NULL if the base is not on this machine */
    const char *address; /* hf://ORG/NAME@REVISION, or NULL if its name cannot be the hub's */
    const char *note;    /* where it was found, for the log */
};

/* Looks on this machine for the base that brine.json or else the adapter names. The strings live in
 * the files' region. */
bool base_model_find(struct model_files *files, struct base_place *place, struct error *error);

/* Raises the error for a base that was not found. */
void base_model_raise_missing(const struct model_files *files, const struct base_place *place,
                              struct error *error);

/* Sets `name` to the file in the folder that transformers would load, or to NULL. */
bool base_model_choose_weights(const char *path, const char **name, struct region *region,
                               struct error *error);

/* Gives `files` the settings of its base that describe the model, unless it has its own. */
bool base_model_lend_settings(struct model_files *files, struct error *error);

/* Whether the base's file of this name stands in for one that the adapter's folder lacks. */
bool base_model_lends(const struct model_files *files, const char *name);
