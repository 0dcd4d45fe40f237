/* For the targets that read checkpoints. */
#pragma once

#include "engine/checkpoint/file_formats.h"
#include "engine/import/import.h"
#include "tests/fuzz/target.h"

/* A file in memory that holds these bytes until the next call. */
struct byte_range range_of_bytes(const uint8_t *data, size_t size_bytes);

/* Reads every tensor's values, then makes a model of the checkpoint if it holds one. */
void use_checkpoint(struct checkpoint *checkpoint);

/* Reads the bytes as a file of weights, in whichever format they are, and uses it. */
void read_and_use_file(const uint8_t *data, size_t size_bytes);

/* served_files.c has these two. The second imports, optimises and plans a model, and runs it. */
bool create_zeros(struct tensor *tensor, enum dtype dtype, struct shape shape);
void serve_files(const struct model_files *files);
