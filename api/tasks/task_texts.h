/* What the routes that name their model in the body read alike: texts, and how to prepare them. */
#pragma once

#include "api/tasks/task_format.h"
#include "api/tasks/text_json.h"

/* Finds the prompt for a request that names none. */
bool task_find_default_prompt(const struct tei_defaults *defaults, const struct prep *prep,
                              struct prompt *prompt, struct error *error);

/* Reads "prompt_name", "truncate" and "truncation_direction". Call it before adding texts. */
bool task_read_text_options(struct task_request *request, struct json_field options);

/* Adds the body's `key`, which is a string, a list of token ids, or a list of either. */
bool task_add_inputs(struct task_request *request, const char *key, struct error *error);

/* Reads "dimensions", and returns 0 if there is none. */
size_t task_read_dimensions(struct json_field root, const struct prep *prep);
