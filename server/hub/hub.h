/* Gets a model from the Hugging Face hub. Only a path on the command line leads here. */
#pragma once

#include "engine/serving/repository/sources.h"

/* Brings the cached copy of hf://ORG/NAME[@REVISION] up to date, or makes do with it if that
 * fails. Fills `source`, but keeps its name if it has one. The strings live in `region`. */
bool hub_fetch(const char *address, bool may_show_progress, struct source *source,
               struct region *region, struct error *error);

/* If the source is one model, downloads the base of each of its adapters that this machine lacks.
 */
bool hub_fetch_bases(const struct source *source, bool may_show_progress, struct error *error);
