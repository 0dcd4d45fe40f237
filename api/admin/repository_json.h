/* The bodies of Triton's repository routes. A request's body may be empty. */
#pragma once

#include "api/wire/byte_builder.h"
#include "engine/serving/repository/repository.h"

#include <jansson.h>

bool repository_json_read_index_request(const struct byte_builder *body, bool *wants_ready_only,
                                        struct error *error);

/* Refuses a load or an unload that brings files or a configuration. */
bool repository_json_check_change(const struct byte_builder *body, struct error *error);

/* The same, for one of its parameters. */
bool repository_check_parameter(const char *key, struct error *error);

/* The result is as in json_value.h. */
json_t *repository_json_of_index(const struct model_index *index, bool wants_ready_only);
