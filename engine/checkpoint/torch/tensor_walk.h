/* Finds and names the tensors in what was pickled. */
#pragma once

#include "engine/checkpoint/contents.h"

/* Lists the tensors in dicts, lists, tuples and modules, under every name that reaches them. The
 * attributes of other classes are not searched. */
bool torch_list_tensors(struct contents *contents, const struct object *root, struct error *error);

/* Lists the tensors of TorchScript's constants.pkl by the names that its code gives them. */
bool torch_list_script_constants(struct contents *contents, const struct object *constants,
                                 struct error *error);
