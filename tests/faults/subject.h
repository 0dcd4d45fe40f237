/* A model to sweep, one JSON request for it, and PyTorch's answer. They last as long as the test.
 */
#pragma once

#include <jansson.h>
#include <stddef.h>

/* Long enough that jansson's buffers have to grow for it. */
#define SUBJECT_REQUEST_ID "an-id-that-is-longer-than-the-first-few-buffers-0123456789"

/* Besides the fixtures. */
#define DIGITS "digits"
#define DEFLATED_DIGITS "digits_deflated"
#define PACKED_DIGITS "digits_for_torchserve"
#define TRITON_DIGITS "digits_for_triton"

enum {
    MAX_ANSWER_COUNT = 1024
};

struct subject {
    char *request;
    float answer[MAX_ANSWER_COUNT]; /* the first output */
    size_t answer_count;
};

/* Copies the model into the scratch folder "models", as "m". */
const struct subject *subject_put(const char *name);

/* Checks the body of a v2 reply to its request. */
void expect_subject_reply(const struct subject *subject, const char *text, size_t length);

/* Checks a flat JSON array against the answer. */
void expect_subject_answer(const struct subject *subject, const json_t *numbers);
