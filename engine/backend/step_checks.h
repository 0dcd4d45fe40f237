/* The steps that a request's values can make fail, and their errors, for every back end. */
#pragma once

#include "engine/backend/program.h"

/* True if the step reads indices, divides integers, or requires something to be true. */
bool step_checks_values(const struct step *step);

/* Raises that step's ERROR_INVALID_ARGUMENT and evaluates to false. */
#define FAIL_FOR_VALUES(error, step) (raise_bad_value((error), (step), HERE), false)

void raise_bad_value(struct error *error, const struct step *step, struct code_location location);
