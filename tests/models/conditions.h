/* What exported programs demand of a request's values and shapes, on any back end. */
#pragma once

#include "engine/backend/backend.h"

/* Fails the test unless each request is answered, or refused for its cause, as by PyTorch. */
void conditions_check(struct backend *backend);
