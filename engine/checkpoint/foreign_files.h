/* Says what a file is when it is of no format that Brine knows. */
#pragma once

#include "engine/checkpoint/file_formats.h"

/* Raises an error that says what the file is, and what to do about it. Returns false. */
bool foreign_file_refuse(const struct source_file *file, struct error *error);

/* The first byte that is not white space; or 0 if the file does not begin as text. */
char source_file_first_character(const struct source_file *file);
