/* Cuts a file into jobs as it is read, so that a file of any size takes little memory, and a line
 * from a slow pipe is answered before the next arrives. */
#pragma once

#include "engine/prep/prep.h"
#include "server/predict/job.h"

struct job_reader {
    const struct prep *prep;
    size_t max_body_bytes;
    bool (*submit)(void *context, const struct job *job); /* false stops the reading */
    void *context;
    uint64_t read_bytes; /* of the files so far */
};

/* "-" is standard input. A fault in the file is a job too, so this is false only if `submit` is. */
bool job_reader_read(struct job_reader *reader, const char *path);
