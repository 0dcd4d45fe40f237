/* What SageMaker, Vertex AI and Cloud Run expect of a container. */
#pragma once

#include "server/config/command_line.h"

/* Fills in what no flag or variable of Brine's own has set. The port may stay NO_PORT. */
bool platforms_apply(struct options *options, struct error *error);
