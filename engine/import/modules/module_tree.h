/* Builds the graph of a module that was pickled whole. A pickle holds attributes but no code, so
 * only classes whose forward() is known can be run. */
#pragma once

#include "engine/import/importer.h"

bool module_class_is_known(const struct object *module);
bool module_is_sequential(const struct object *module);

/* The names of the module's weights begin with `prefix`. */
void build_pickled_module(struct importer *importer, const struct object *module,
                          const char *prefix);
