/* A ModelInferRequest, read in place, so that a tensor can share the memory that it arrived in. */
#pragma once

#include "api/oip/infer_request.h"
#include "engine/core/text/span.h"

/* What a request says before its tensors. Each span is empty if the request leaves it out. */
struct infer_envelope {
    struct span model_name;
    struct span model_version;
    struct span id;
    size_t raw_offset_bytes; /* of its first raw tensor; 0 if none has been seen */
};

/* Guesses from the start of a message, as encoders write fields in the order of their numbers. The
 * model's name is empty unless the start holds both that and all of any version. */
struct infer_envelope infer_message_preview(struct span start);

/* Checks the outermost fields of a whole message. Leaves raw_offset_bytes at 0. */
bool infer_message_open(struct span message, struct infer_envelope *envelope, struct error *error);

/* For a message that has been opened. `holder` has its bytes, or is NULL. `request` starts zeroed;
 * release it after a failure too. */
bool infer_message_read(struct infer_request *request, struct span message, struct buffer *holder,
                        const struct model_signature *signature, struct error *error);
