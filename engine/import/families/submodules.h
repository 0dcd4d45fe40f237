/* A saved state_dict() has a _metadata that names every submodule, those without weights too. One
 * that the family lacks gives away a model that only looks like it. */
#pragma once

#include "engine/import/files/candidates.h"

/* The submodules that the model's state dict lists. The model's own begin with `prefix`. */
struct submodules {
    const struct object *names; /* the keys of a dict; NULL if the file does not list them */
    const char *prefix;
};

struct submodules find_submodules(const struct importer *importer,
                                  const struct candidate *candidate);

bool has_submodule(const struct submodules *submodules, const char *name);

/* True for the name of one that serves training, or does nothing after eval(). */
bool submodule_is_idle(const char *name);

/* Call it while importer->weights are the model's. */
void refuse_unknown_submodules(struct importer *importer);
