/* Writes an Open Inference Protocol reply. */
#pragma once

#include "api/oip/infer_request.h"
#include "api/wire/reply_body.h"
#include "engine/core/bundle.h"

/* What a reply is made from. */
struct infer_result {
    const char *model_name;
    const char *model_version;
    const struct model_signature *signature;
    const struct infer_request *request;
    struct bundle *outputs;    /* in the signature's order */
    bool is_batched;           /* axis 0 of each output is the batch */
    const char *const *labels; /* name the first output's classes */
    size_t label_count;
};

/* How many numbers the reply would print or rank, which is what makes one slow to write. */
int64_t infer_result_printed_count(const struct infer_result *result);

struct output_description {
    const char *name;
    const char *datatype;
    struct shape shape;
};

/* Appends an output, or its classes, to the reply's binary outputs. */
bool infer_reply_add_binary(struct reply_body *reply, const struct infer_result *result,
                            struct requested_output output, struct output_description *description,
                            struct error *error);

/* `reply` starts zeroed. Release it after a failure too. */
bool infer_reply_write(struct reply_body *reply, const struct infer_result *result,
                       struct error *error);
