/* Which model answers a route whose path names none. */
#pragma once

#include "api/tasks/task_format.h"
#include "server/call/route.h"

/* Sets `chosen` to `asked`, or if that is NULL, to the one loaded model that fits the format. */
bool choose_text_model(const struct call *call, const struct task_format *format, const char *asked,
                       struct model_reference *chosen, struct error *error);

/* Returns the prep by which the model takes the format's requests, or NULL with the reason. */
const struct prep *find_task_prep(const struct model *model, const struct task_format *format,
                                  struct error *error);

/* Adds to the error for an unknown model what its client is likely to have done wrong. */
void explain_unknown_model(const char *asked, struct error *error);
