/* SageMaker's and Vertex AI's paths, which name neither a model nor a protocol. */
#pragma once

#include "server/call/route.h"

/* The route of a path that Vertex AI's variables name, or of /invocations under --model-id, where
 * it is text-embeddings-inference's "/". For any other path it is `found`, which may be NULL. */
const struct route *platform_route(const struct options *options, const char *method,
                                   const char *path, const struct route *found);

/* True if a body for v1's :predict has texts or images as its instances, as KServe's clients of
 * TorchServe send them, and the model takes those. */
bool has_task_instances(const struct call *call);

/* Moves the call to the handler of /predictions, and has that read it. */
call_step read_as_prediction;
