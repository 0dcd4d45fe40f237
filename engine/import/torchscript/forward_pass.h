/* Builds a definition's graph and signature from forward(), for one choice of sample shapes. */
#pragma once

#include "engine/import/torchscript/script_inputs.h"

/* What lasts from one attempt to the next. */
struct script_import {
    struct importer *importer;
    struct script_library library;
    const struct definition *forward;
    struct script_inputs inputs;
    size_t step_count;

    /* What the latest attempt found. See struct evaluation. */
    unsigned axes_to_fix;
    struct first_layer first_layer;
    bool is_past_limit;
    bool branches_on_batch;
    bool has_doubles;
};

/* Forgets any earlier attempt, and its failure. */
bool build_forward_pass(struct script_import *import);
