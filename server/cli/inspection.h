/* What `brine inspect` found, and its two ways of printing that to standard output. */
#pragma once

#include "engine/checkpoint/tensor_stats.h"
#include "engine/import/import.h"

struct inspection {
    const struct model_locations *versions; /* all that are served; the rest is of the default */
    const struct checkpoint *checkpoint;
    const struct tensor_stats *stats;          /* one for each tensor; NULL without --stats */
    const struct model_definition *definition; /* NULL if no model can be served */
    struct error refusal;                      /* why there is no definition */
};

void inspection_print_table(const struct inspection *inspection);
bool inspection_print_json(const struct inspection *inspection, struct error *error);
