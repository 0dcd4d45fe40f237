#pragma once

#include "engine/backend/backend.h"

/* A test may set this to PRECISION_INT8. A level whose VNNI this processor lacks stays in fp32:
 * tests/extensions/test_int8.c has its kernel. */
extern enum precision cpu_variant_precision;

/* A test may set this, to give the first variant an emulated AMX. */
extern bool cpu_variant_has_amx;
