#pragma once

#include "engine/import/importer.h"

/* For an exported program or TorchScript: takes its first output for class scores, if it can be. */
void describe_program_outputs(struct importer *importer);

/* A model takes rows if brine.json has columns, which engine/prep reads later. */
void describe_row_task(struct importer *importer);

/* Recognises a detector or a segmenter by its tensors. It comes before the labels are read. */
void describe_image_task(struct importer *importer);

/* Completes definition->kind, once the tensors have their final names and shapes. What the front
 * end has declared stands, and the rest follows from the signature. */
void describe_model_kind(struct importer *importer);
