/* An Open Inference Protocol request, checked against a model's signature. */
#pragma once

#include "engine/model/model_definition.h"

#include <jansson.h>

/* The header that says where a body's JSON ends and its binary tensors begin. */
#define JSON_LENGTH_HEADER "Inference-Header-Content-Length"

struct infer_body {
    const char *bytes;
    size_t size_bytes;
    size_t json_bytes; /* binary tensors follow; 0 for a raw request, which is one bare tensor */
    struct buffer *buffer; /* holds the bytes, and tensors may share it; or NULL */
};

struct requested_output {
    size_t index; /* in the signature */
    bool is_binary;
    uint64_t class_count; /* how many of the largest values to name instead; 0 for the tensor */
};

/* A v1 reply mirrors its request. */
enum reply_form {
    REPLY_V2,
    REPLY_PREDICTIONS, /* answers "instances" */
    REPLY_OUTPUTS,     /* answers "inputs" */
};

struct infer_request {
    json_t *id;                             /* a string to echo, or NULL */
    struct tensor inputs[MAX_MODEL_INPUTS]; /* as `struct inference` wants them */
    struct requested_output outputs[MAX_MODEL_OUTPUTS];
    size_t output_count;
    bool wants_all_outputs; /* it named none, so it gets those that its inputs give */
    uint64_t timeout_us;    /* these two as in `struct inference` */
    uint64_t priority;

    enum reply_form reply_form;
    int64_t instance_count;
    struct tensor token_counts; /* INT64: each row's length, if rows were padded; or no buffer */
};

/* `json_length` is the value of JSON_LENGTH_HEADER, or NULL. Borrows the bytes. */
bool infer_body_frame(struct infer_body *body, const char *bytes, size_t size_bytes,
                      const char *json_length, struct error *error);

/* How far past an aligned address to put a body, so that its binary tensors are aligned. */
size_t infer_body_lead_bytes(const char *json_length);

/* `request` starts zeroed, and outlives the body. Release it after a failure too. */
bool infer_request_parse(struct infer_request *request, const struct infer_body *body,
                         const struct model_signature *signature, struct error *error);

/* The steps that v1 and gRPC requests share. */
bool infer_request_find_tensor(const struct model_signature *signature, bool is_output,
                               const char *name, size_t *index, struct error *error);
void infer_request_want_all_outputs(struct infer_request *request,
                                    const struct model_signature *signature, bool is_binary);
bool infer_request_add_output(struct infer_request *request,
                              const struct model_signature *signature,
                              struct requested_output output, struct error *error);
/* Puts the input's name before the message. Returns false. */
bool infer_request_blame_input(const struct tensor_signature *input, struct error *error);
/* Checks that no input is missing, and leaves out the outputs that need absent optional ones. */
bool infer_request_check_complete(struct infer_request *request,
                                  const struct model_signature *signature, struct error *error);

void infer_request_release(struct infer_request *request);
