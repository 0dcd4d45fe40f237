/* Writes the reply to a ModelInferRequest. */
#pragma once

#include "api/oip/infer_reply.h"

/* A ModelInferResponse, which for a stream lies in a ModelStreamInferResponse. Its tensors are raw,
 * and are not copied. `reply` starts zeroed. Release it after a failure too. */
bool infer_response_write(struct reply_body *reply, const struct infer_result *result,
                          bool is_for_stream, struct error *error);

/* The ModelStreamInferResponse for a request that has failed. `id` may be NULL, and `details` is
 * the error as JSON. The result is as from proto_pack(). */
char *infer_response_pack_failure(const char *id, const char *message, const char *details,
                                  size_t *size_bytes, struct error *error);
