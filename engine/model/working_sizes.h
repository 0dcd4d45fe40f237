/* Tells a client whose shapes an exported program cannot take which ones it can. */
#pragma once

#include "engine/model/model_definition.h"

/* What has refused the shapes. Only a thread that may plan the model may walk its graph. */
enum size_judge {
    JUDGED_BY_RULES,
    JUDGED_BY_GRAPH, /* they passed the rules */
};

/* Adds to `error` the nearby sizes that work, and how to export for others. It tries sizes one by
 * one, for a bounded amount of work. It adds nothing if the model was not exported. */
void advise_working_sizes(const struct model_definition *definition, const struct shape *shapes,
                          enum size_judge judge, struct error *error);
