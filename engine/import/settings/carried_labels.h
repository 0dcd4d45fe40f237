/* The names of classes that a training script saved in its checkpoint, such as class_to_idx. */
#pragma once

#include "engine/import/importer.h"

struct carried_labels {
    const char **names; /* by class number, in the scratch region; NULL if there are none */
    size_t count;
    bool are_numbers;
    struct name key; /* where they were, such as "hyper_parameters.classes" */
};

/* Looks for labels for `class_count` classes, or for two if that is 1. Refuses the model if its
 * checkpoint has labels that are for other classes or that contradict each other. */
struct carried_labels find_carried_labels(struct importer *importer, size_t class_count);
