#pragma once

#include "engine/prep/rows/columns.h"

/* Reads numbers, booleans and the words for a missing value, as pandas' read_csv() does. */
struct cell cell_from_text(struct span text, bool takes_decimal_comma);
