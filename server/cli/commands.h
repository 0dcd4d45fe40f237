/* One function for each command. When one fails, main() reports the error and exits with 1. */
#pragma once

#include "engine/import/files/discover.h"
#include "server/config/command_line.h"

/* Lists the versions of the one model that inspect or check was given. `found` starts zeroed.
 * Release its region after a failure too. */
bool discover_one_model(const struct options *options, struct model_locations *found,
                        struct error *error);

/* Returns after SIGTERM or SIGINT, once accepted requests are answered. */
bool serve_command(const struct options *options, struct error *error);

bool inspect_command(const struct options *options, struct error *error);

/* Sets `has_passed` if it could compare, and has printed the outcome. */
bool check_command(const struct options *options, bool *has_passed, struct error *error);

/* Sets `has_passed` if every input got a result. Fails only if some got no line at all. */
bool predict_command(const struct options *options, bool *has_passed, struct error *error);

/* Fails unless the server is ready. */
bool health_command(const struct options *options, struct error *error);
