/* From a model's files to its definition, in two steps so that the tensors can be listed even when
 * no model can be made of them. */
#pragma once

#include "engine/checkpoint/checkpoint.h"
#include "engine/import/files/discover.h"
#include "engine/model/model_definition.h"

/* A model's weights, config.json, brine.json and labels, in memory. */
struct model_files;

/* Borrows the location's strings. This and import_model() give a refusal its `advice`. */
struct model_files *model_files_open(const struct model_location *location, struct error *error);

/* Sets `address` to the hf:// address of an adapter's base that is not on this machine, or else to
 * NULL. It lives in `region`. Fails only for lack of memory, as the load reports any other fault.
 */
bool model_find_absent_base(const struct model_location *location, const char **address,
                            struct region *region, struct error *error);

/* Accepts NULL. */
void model_files_destroy(struct model_files *files);

const struct checkpoint *model_files_checkpoint(const struct model_files *files);

/* These return config.json, and a value in brine.json, or NULL if there is none. */
const struct json_t *model_files_config(const struct model_files *files);
const struct json_t *model_files_setting(const struct model_files *files, const char *key);

/* Looks for a file beside the weights as config.json is looked for. The path lives in `region`, and
 * is NULL when there is no such file. */
bool model_files_find(const struct model_files *files, const char *name, struct region *region,
                      const char **path, struct error *error);

/* Sets `name` to that of the first file there is that holds a tokenizer's vocabulary, or to NULL.
 */
bool model_files_find_tokenizer(const struct model_files *files, struct region *region,
                                const char **name, struct error *error);

/* Whether both files exist, and `name` outranks `other` by its place, as a version's does. */
bool model_files_is_nearer(const struct model_files *files, const char *name, const char *other,
                           bool *is_nearer, struct error *error);

/* Sets `document` to the JSON object in that file, for json_decref(), or to NULL if there is none.
 */
bool model_files_read_json(const struct model_files *files, const char *name, size_t jansson_flags,
                           struct json_t **document, struct error *error);

/* The definition does not depend on `files`: destroy those to free the weights it does not use. */
struct model_definition *import_model(const struct model_files *files, struct error *error);
