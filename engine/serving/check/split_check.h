/* Keeps a model on the CPU off split products, unless they are exact enough for it. */
#pragma once

#include "engine/serving/model.h"

/* The most that split products may move a seeded sample's answer, on any device. */
#define SPLIT_ERROR_BOUND 2e-5

/* Call it before the model's first run. A model that is too far off, or that cannot be compared,
 * gets plain products and a note. Does nothing unless the device is a CPU that splits products. */
bool split_check(struct model *model, int thread_count, struct error *error);
