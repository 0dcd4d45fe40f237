/* From a TorchScript archive to a definition. docs/internals/architecture.md tells how. */
#pragma once

#include "engine/import/importer.h"

void torchscript_import(struct importer *importer);
