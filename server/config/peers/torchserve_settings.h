/* What TorchServe's command line and config.properties have in common. */
#pragma once

#include "server/config/peers/peer.h"

/* True if `brine serve` with no path stands where TorchServe's image would start that server: with
 * its variable set, or with its files mounted and none of the earlier default paths. */
bool torchserve_is_expected(const struct options *options);

/* TorchServe's image starts in its home, so a relative path that is not there otherwise lies in
 * that. NULL on failure. */
const char *torchserve_resolve(const struct options *options, const char *path,
                               struct error *error);

/* Finds and reads config.properties and the TS_ variables. Sets `has_file` if there is one. */
bool torchserve_read_properties(struct options *options, const bool *given, bool *has_file,
                                struct error *error);

/* Makes the sources from the store, and the list or the snapshot of models. */
bool torchserve_choose_models(struct options *options, struct error *error);
