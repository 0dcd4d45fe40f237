/* Scratch copies of the fixtures in tests/data/models, for tests to alter and import. */
#pragma once

#include "engine/import/import.h"
#include "tests/support/files.h"

/* served/NAME and refused/NAME.pt, in place. */
struct path fixture_path(const char *name);
struct path refused_path(const char *name);

/* A fresh copy of any model's folder, under this name. */
struct path copy_model(const char *path, const char *name);

/* A fresh copy of served/NAME. */
struct path copy_fixture(const char *name);

struct path path_in(struct path folder, const char *name);

/* Sets keys of a JSON file, which is made if need be. In `changes`, ' stands for ". */
void update_json(struct path folder, const char *file_name, const char *changes);

/* A fresh copy of served/NAME with this config.pbtxt. */
struct path configure_fixture(const char *name, const char *config);

/* Makes empty scratch files from a list of names with spaces between. */
void make_files(const char *names);

/* `expected` lists NAME:VERSION, or NAME:broken, with spaces between. */
void expect_models(const char *path, const char *expected);

/* Discovers, opens and imports the one model at `path`. NULL, with `error`, if any step fails. */
struct model_definition *try_import(struct path path, struct error *error);

/* The same, failing the test instead. */
struct model_definition *must_import(struct path path);

/* Expects a refusal with this code, whose message has `words` and no host path. */
void expect_refusal(struct path path, enum error_code code, const char *words);

bool has_note(const struct model_definition *definition, const char *words);

/* `expected` is such as "x FP32 [-1, 3]; y INT64 [2]". */
void expect_tensors(const struct tensor_signature *tensors, size_t count, const char *expected);

/* The same for a model's inputs and outputs. `note` may be NULL. */
void expect_signature(struct path path, const char *inputs, const char *outputs, const char *note);
