/* What a TorchScript archive holds besides its modules, which are the checkpoint's root. */
#pragma once

#include "engine/checkpoint/pickle/object.h"

struct script_source {
    const char *path; /* "code/__torch__/model.py" */
    const char *text;
};

struct archived_script {
    struct script_source *sources;
    size_t source_count;
    const struct object *constants; /* a sequence */
    /* The arguments that forward() was traced with, or NULL. Their tensors have no buffers. */
    const struct object *example;
    int64_t version; /* of the format, on which a few operators' meanings depend */
};
