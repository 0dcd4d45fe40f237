/* TorchScript declares no shapes. This finds a sample that the code runs on, and which of its sizes
 * a request may change. */
#pragma once

#include "engine/import/torchscript/forward_pass.h"

/* Leaves the definition built for the shapes that it has found, and notes how it found them. */
void build_for_found_shapes(struct script_import *import);
