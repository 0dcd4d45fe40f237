/* The transport of `brine predict`. Its owner's thread starts a call for each job, and a thread of
 * its own prints their answers in the same order. About a second of work is under way at a time:
 * that fills the batches, and makes the reader wait where a server would refuse. */
#pragma once

#include "server/call/route.h"
#include "server/predict/answer_lines.h"

struct job_queue;

/* Where the jobs go. The queue borrows all of it. */
struct job_target {
    struct service *service;
    const struct route *route;
    const char *model_name;
    json_t *parameters; /* the options of every request, or NULL */
    struct answer_lines *lines;
};

struct job_queue *job_queue_create(const struct job_target *target, struct error *error);

/* Copies the job, once there is room for it. False if the queue has failed. */
bool job_queue_submit(struct job_queue *queue, const struct job *job);

/* Waits for the answers to be printed, and frees the queue. Fails if some could not be. */
bool job_queue_finish(struct job_queue *queue, struct error *error);
