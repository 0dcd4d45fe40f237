/* cuDNN's ranking of its engines is a guess, and a poor one for depthwise convolutions. */
#pragma once

#include "engine/backend/cuda/executable.h"

/* Times the first few engines of each convolution that the model's choices know no fastest for, and
 * records the winners there. It overwrites the arena. */
bool tune_steps(struct cuda_executable *executable, void *arena, struct error *error);
