/* The models for which the targets read inference requests. */
#pragma once

#include "api/oip/infer_request.h"

enum {
    TEXT_MODEL = 0,
    SIGNATURE_COUNT = 3
};

extern const struct model_signature signatures[SIGNATURE_COUNT];

/* What the scheduler takes for granted. */
void require_sound(const struct infer_request *request, const struct model_signature *signature);
