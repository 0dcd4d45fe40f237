#include "server/predict/job_queue.h"

#include "api/wire/csv.h"
#include "api/wire/request_options.h"
#include "engine/core/allocate.h"
#include "engine/core/system/host.h"
#include "engine/json/json_memory.h"
#include "server/call/transport.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    LEAST_JOBS_PER_CPU = 4,
    MOST_ROWS_PER_DEVICE = 1024,
    MOST_HELD_BYTES = 128 * 1024 * 1024,
    MEMORY_LIMIT_DIVISOR = 16, /* the jobs hold no more than this part of the limit */
};

struct job_call {
    struct call call;
    struct job_queue *queue;
    struct job job; /* its path and spans lie in `bytes`, the content right after the header */
    struct job_call *next;
    size_t held_bytes; /* of the body and, once there is one, of the reply */
    bool is_suspended; /* it must be continued once it is no longer running */
    bool is_running;
    char bytes[];
};

struct job_queue {
    struct job_target target;
    size_t least_job_count; /* this many may be in the queue whatever the window is */
    size_t most_row_count;
    size_t most_held_bytes;
    pthread_t printer;
    atomic_bool has_failed;

    pthread_mutex_t
        lock; /* guards what follows, and each call's `next`, `held_bytes` and `is_running` */
    pthread_cond_t has_room;
    pthread_cond_t has_news;        /* for the printer */
    const struct job_call *awaited; /* by the printer */
    struct job_call *first;
    struct job_call *last;
    size_t job_count;
    size_t row_count; /* a job that is not CSV counts as one */
    size_t window_row_count;
    size_t held_bytes;
    bool is_paused;   /* a job that lacked memory is running alone */
    bool is_starting; /* a call is under way that is not yet in the list */
    bool is_closed;
    struct error failure;
};

static struct job_queue *queue_of(const struct call *call)
{
    return ((const struct job_call *)call)->queue;
}

static const char *find_header(const struct call *call, const char *name)
{
    return strcmp(name, "Content-Type") == 0 ? ((const struct job_call *)call)->job.content_type
                                             : NULL;
}

static bool read_query(const struct call *call, json_t **options, struct error *error)
{
    const char *key;
    json_t *value;
    json_object_foreach(queue_of(call)->target.parameters, key, value)
    {
        json_t *copy = json_deep_copy(value); /* calls on other threads count references too */
        bool is_added = JSON_CHECK(copy, error) && request_options_add(options, key, copy, error);
        json_decref(copy);
        if (!is_added) {
            return false;
        }
    }
    return true;
}

static void suspend(struct call *call)
{
    ((struct job_call *)call)->is_suspended = true;
}

static void note_end(struct job_call *own)
{
    struct job_queue *queue = own->queue;
    size_t reply_bytes = reply_body_size_bytes(&own->call.reply.body);
    bool was_quick = host_monotonic_ns() - own->call.arrival_ns < NS_PER_SECOND;
    pthread_mutex_lock(&queue->lock);
    size_t window_row_count = was_quick ? queue->window_row_count + 1 : queue->window_row_count - 1;
    queue->window_row_count = MAX(MIN(window_row_count, queue->most_row_count), 1);
    queue->held_bytes += reply_bytes;
    own->held_bytes += reply_bytes;
    own->is_running = false;
    if (queue->awaited == own) {
        pthread_cond_signal(&queue->has_news);
    }
    pthread_mutex_unlock(&queue->lock);
}

/* The route reads and writes in the pool, so a call comes back only to be finished. */
static void resume(struct call *call)
{
    note_end((struct job_call *)call);
}

static bool has_gone(const struct call *call)
{
    return queue_of(call)->has_failed;
}

/* The reply, or the error, stays in the call until its turn. */
static bool keep_reply(struct call *call, struct error *error)
{
    (void)call;
    (void)error;
    return true;
}

static bool keep_error(struct call *call)
{
    (void)call;
    return true;
}

static const struct transport job_transport = {
    .header = find_header,
    .read_query = read_query,
    .suspend = suspend,
    .resume = resume,
    .has_gone = has_gone,
    .send_reply = keep_reply,
    .send_error = keep_error,
};

static void fail_queue(struct job_queue *queue, const struct error *failure)
{
    pthread_mutex_lock(&queue->lock);
    if (!queue->has_failed) {
        queue->failure = *failure;
        queue->has_failed = true;
    }
    pthread_mutex_unlock(&queue->lock);
}

static char *copy_span(struct span *span, char *target)
{
    if (span->size_bytes > 0) {
        memcpy(target, span->bytes, span->size_bytes);
    }
    span->bytes = target;
    return target + span->size_bytes;
}

/* Copies the job, and hands it to the pool. NULL if the queue has failed. */
static struct job_call *start_call(struct job_queue *queue, const struct job *job)
{
    size_t body_bytes = job->header.size_bytes + job->content.size_bytes;
    size_t path_bytes = strlen(job->path) + 1;
    struct error error;
    struct job_call *own = allocate_at(1, sizeof *own + body_bytes + path_bytes, HERE, &error);
    if (!own) {
        fail_queue(queue, &error);
        return NULL;
    }
    own->queue = queue;
    own->job = *job;
    own->job.path = memcpy(copy_span(&own->job.content, copy_span(&own->job.header, own->bytes)),
                           job->path, path_bytes);
    own->held_bytes = body_bytes;
    own->is_running = true;
    pthread_mutex_lock(&queue->lock);
    queue->held_bytes += body_bytes;
    pthread_mutex_unlock(&queue->lock);

    struct call *call = &own->call;
    call->service = queue->target.service;
    call->transport = &job_transport;
    call->route = queue->target.route;
    snprintf(call->path_model.name, sizeof call->path_model.name, "%s", queue->target.model_name);
    if (job->fault) {
        call->has_failed = true;
        call->error = *job->fault;
        own->job.fault = &call->error;
        own->is_running = false;
        return own;
    }
    call_begin(call, &(struct request_line){"POST", call->route->path, NULL, body_bytes});
    call_receive(call, own->bytes, body_bytes); /* a body in one piece is never paused */
    call_continue(call);
    if (!own->is_suspended) {
        note_end(own);
    }
    return own;
}

static void flush_lines(struct job_queue *queue)
{
    if (fflush(stdout) != 0 || ferror(stdout)) {
        struct error error;
        RAISE(&error, ERROR_IO, "cannot write to standard output");
        fail_queue(queue, &error);
    }
}

/* The caller holds the lock. Nothing that is printed stays in the buffer meanwhile. */
static void await_news(struct job_queue *queue, bool *has_flushed)
{
    if (*has_flushed) {
        pthread_cond_wait(&queue->has_news, &queue->lock);
        return;
    }
    pthread_mutex_unlock(&queue->lock);
    flush_lines(queue);
    *has_flushed = true;
    pthread_mutex_lock(&queue->lock);
}

static void finish_call(struct job_call *own)
{
    struct job_queue *queue = own->queue;
    pthread_mutex_lock(&queue->lock);
    queue->awaited = own;
    for (bool has_flushed = false; own->is_running;) {
        await_news(queue, &has_flushed);
    }
    pthread_mutex_unlock(&queue->lock);
    if (own->is_suspended) {
        own->is_suspended = false;
        call_continue(&own->call);
    }
}

static void end_call(struct job_call *own)
{
    struct job_queue *queue = own->queue;
    call_end(&own->call);
    pthread_mutex_lock(&queue->lock);
    queue->held_bytes -= own->held_bytes;
    pthread_mutex_unlock(&queue->lock);
    free(own);
}

/* Stops new calls, and finishes those behind the first. */
static void pause_queue(struct job_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->is_paused = true;
    while (queue->is_starting) {
        pthread_cond_wait(&queue->has_news, &queue->lock);
    }
    for (struct job_call *own = queue->first->next; own; own = own->next) {
        pthread_mutex_unlock(&queue->lock);
        finish_call(own);
        pthread_mutex_lock(&queue->lock);
    }
    queue->window_row_count = queue->least_job_count = 1;
    pthread_mutex_unlock(&queue->lock);
}

static void print_answer(struct job_call *own, bool is_alone);

static void run_again(struct job_queue *queue, const struct job *job, bool is_alone)
{
    struct job_call *own = queue->has_failed ? NULL : start_call(queue, job);
    if (own) {
        print_answer(own, is_alone);
        end_call(own);
    }
}

/* One bad row fails its whole call. Halving finds it, and answers the others. */
static void run_halves(struct job_queue *queue, const struct job *job, bool is_alone)
{
    struct csv_reader rows = {job->content, job->separator, job->line};
    struct job half = *job;
    half.row_count = job->row_count / 2;
    for (size_t i = 0; i < half.row_count; i++) {
        csv_skip_record(&rows);
        csv_find_record(&rows);
    }
    half.content = span_between(job->content.bytes, rows.rest.bytes);
    run_again(queue, &half, is_alone);
    half.row_count = job->row_count - half.row_count;
    half.content = rows.rest;
    half.line = rows.line;
    run_again(queue, &half, is_alone);
}

static void print_answer(struct job_call *own, bool is_alone)
{
    struct job_queue *queue = own->queue;
    const struct call *call = &own->call;
    finish_call(own);
    struct error failure;
    if (call->has_failed && !scheduler_check_devices(call->service->scheduler, &failure)) {
        fail_queue(queue, &failure);
    }
    if (queue->has_failed) {
        return;
    }
    if (!call->has_failed) {
        answer_lines_print_reply(queue->target.lines, &own->job,
                                 byte_builder_span(&call->reply.body.json));
    } else if (call->error.code == ERROR_ALLOCATION_FAILED && !is_alone && !own->job.fault) {
        pause_queue(queue);
        run_again(queue, &own->job, true);
    } else if (own->job.row_count > 1) {
        run_halves(queue, &own->job, is_alone);
    } else {
        answer_lines_print_error(queue->target.lines, &own->job, &call->error);
    }
    if (ferror(stdout)) {
        flush_lines(queue);
    }
}

static void *print_answers(void *context)
{
    struct job_queue *queue = context;
    pthread_setname_np(pthread_self(), "brine-print");
    pthread_mutex_lock(&queue->lock);
    for (bool has_flushed = false; queue->first || !queue->is_closed;) {
        struct job_call *own = queue->first;
        if (!own) {
            await_news(queue, &has_flushed);
            continue;
        }
        pthread_mutex_unlock(&queue->lock);
        print_answer(own, false);
        has_flushed = false;
        pthread_mutex_lock(&queue->lock);
        queue->first = own->next;
        queue->job_count--;
        queue->row_count -= MAX(own->job.row_count, 1);
        queue->is_paused = false;
        pthread_mutex_unlock(&queue->lock);
        end_call(own);
        pthread_cond_signal(&queue->has_room);
        pthread_mutex_lock(&queue->lock);
    }
    pthread_mutex_unlock(&queue->lock);
    flush_lines(queue);
    return NULL;
}

struct job_queue *job_queue_create(const struct job_target *target, struct error *error)
{
    struct job_queue *queue = ALLOCATE(struct job_queue, 1, error);
    if (!queue) {
        return NULL;
    }
    size_t least_job_count = LEAST_JOBS_PER_CPU * (size_t)host_cpu_count();
    *queue = (struct job_queue){
        .target = *target,
        .least_job_count = least_job_count,
        .most_row_count =
            MOST_ROWS_PER_DEVICE * scheduler_backends(target->service->scheduler)->count,
        .most_held_bytes = MIN(MOST_HELD_BYTES, host_memory()->limit_bytes / MEMORY_LIMIT_DIVISOR),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .has_room = PTHREAD_COND_INITIALIZER,
        .has_news = PTHREAD_COND_INITIALIZER,
        .window_row_count = least_job_count,
    };
    if (!host_start_thread(&queue->printer, print_answers, queue, error)) {
        free(queue);
        return NULL;
    }
    return queue;
}

static bool has_room(const struct job_queue *queue)
{
    return queue->job_count == 0 ||
           (!queue->is_paused && queue->held_bytes < queue->most_held_bytes &&
            (queue->job_count < queue->least_job_count ||
             queue->row_count < queue->window_row_count));
}

bool job_queue_submit(struct job_queue *queue, const struct job *job)
{
    pthread_mutex_lock(&queue->lock);
    while (!has_room(queue)) {
        pthread_cond_wait(&queue->has_room, &queue->lock);
    }
    queue->is_starting = true;
    pthread_mutex_unlock(&queue->lock);
    struct job_call *own = queue->has_failed ? NULL : start_call(queue, job);
    pthread_mutex_lock(&queue->lock);
    queue->is_starting = false;
    if (!queue->first || queue->is_paused) {
        pthread_cond_signal(&queue->has_news);
    }
    if (own) {
        *(queue->first ? &queue->last->next : &queue->first) = own;
        queue->last = own;
        queue->job_count++;
        queue->row_count += MAX(job->row_count, 1);
    }
    pthread_mutex_unlock(&queue->lock);
    return own != NULL;
}

bool job_queue_finish(struct job_queue *queue, struct error *error)
{
    pthread_mutex_lock(&queue->lock);
    queue->is_closed = true;
    pthread_cond_signal(&queue->has_news);
    pthread_mutex_unlock(&queue->lock);
    pthread_join(queue->printer, NULL);
    bool has_failed = queue->has_failed;
    if (has_failed) {
        *error = queue->failure;
    }
    free(queue);
    return !has_failed;
}
