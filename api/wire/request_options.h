/* A request's options, wherever its client put them: in the query, in a form or in JSON. They are
 * kept as one JSON object, which is NULL while there are none. */
#pragma once

#include "engine/json/json_reader.h"

/* Both fail if the option is there already. The first is for the query and for forms, where
 * "candidate_labels" may be repeated to make a list. */
bool request_options_add_text(json_t **options, struct span key, struct span value,
                              struct error *error);
bool request_options_add(json_t **options, const char *key, json_t *value, struct error *error);

/* Fails, naming it, on a key that is none of `known` and is not null. `known` ends with NULL, and
 * `place` is for the message. */
bool request_options_check(const json_t *options, const char *const *known, const char *place,
                           struct error *error);

/* These read a value, or a string that spells it, as json_reader.h's typed reads do. A count is a
 * whole number from 1 up, a size one from 0 up, and a fraction any number from 0 to 1. */
size_t request_options_as_count(struct json_field option, size_t fallback);
size_t request_options_as_size(struct json_field option, size_t fallback);
double request_options_as_fraction(struct json_field option, double fallback);
bool request_options_as_flag(struct json_field option, bool fallback);
