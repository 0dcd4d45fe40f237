#pragma once

#include "engine/import/families/transformer/transformer.h"

/* The mean of each packed sequence's unmasked rows: from [rows, width] to [sequences, width]. */
struct value *sequence_means(const struct transformer *transformer, struct value *rows);
