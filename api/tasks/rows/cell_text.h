#pragma once

#include "engine/prep/rows/columns.h"

/* Reads numbers, booleans and the words for a missing value, as pandas' read_csv() does. */
struct cell cell_from_text(struct span text, bool takes_decimal_comma);

enum decimal_mark {
    DECIMAL_POINT = 1,
    DECIMAL_COMMA = 2
};

/* The marks that the text contains, as a set of bits. */
unsigned find_decimal_marks(struct span text);

/* True for a number such as 1.234 or -12,500, whose one mark may as well group thousands. */
bool may_group_thousands(struct span text);
