/* Writes the shell commands that get a refused model served. They name its real files, class and
 * inputs. They ask the user for what no file tells, and never guess it. */
#pragma once

#include "engine/import/files/model_files.h"

/* Sets `error->advice`, unless no command could help, as when a file is damaged. `files` may be
 * only partly read. */
void advise(const struct model_files *files, struct error *error);
