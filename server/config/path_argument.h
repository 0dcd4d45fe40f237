/* A PATH on the command line. */
#pragma once

#include "engine/serving/repository/sources.h"
#include "server/config/command_line.h"

/* Reads [NAME=]PATH, and downloads the model if PATH is hf://ORG/NAME. `source` borrows from the
 * argument and from `region`. */
bool path_argument_read(const char *argument, const struct options *options, struct source *source,
                        struct region *region, struct error *error);

/* `name` is NAME, or ORG/NAME for a model that answers to both. It is copied into `region`. */
bool source_set_name(struct source *source, struct span name, struct region *region,
                     struct error *error);
