#pragma once

#include "engine/import/aten/symbols.h"

/* Lowers a graph's calls. `inputs` has a symbol, or NULL, for each of its inputs. Returns the same
 * for each of its outputs; NULL after a failure. */
struct symbol **aten_lower_calls(struct aten *aten, const struct aten_graph *graph,
                                 struct symbol *const *inputs);

/* Lowers one call, whose operator Brine must have. `aten->symbols` has room for its variables. */
void aten_lower_call(struct aten *aten, const struct aten_call *source);
