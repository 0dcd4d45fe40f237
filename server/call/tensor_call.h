/* What the handlers that take and give tensors share. Their state is a `struct infer_request`. */
#pragma once

#include "api/oip/infer_reply.h"
#include "server/call/call.h"

/* The most that counts as quick. */
enum {
    QUICK_PARSED_BYTES = 64 * 1024, /* of all but raw tensors */
    QUICK_BODY_BYTES = 1024 * 1024,
};

/* Frees the body, and gives the inference the request's inputs and wishes. */
void tensor_call_take_request(struct call *call);

struct infer_result tensor_call_result(const struct call *call);

/* These two are for a `struct handler`. */
bool tensor_call_is_quick_to_write(const struct call *call);
void tensor_call_release(void *request);
