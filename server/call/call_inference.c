/* The steps of a call that runs a model, and what admission and the statistics learn from them. */
#include "engine/core/system/host.h"
#include "server/call/call_internal.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    LEAST_COMPRESSED_BYTES = 1024,
    /* A client that has only closed its sending side looks gone, but still gets a quick answer. */
    LEAST_ABANDONED_NS = 100 * 1000 * 1000,
    CHECK_INTERVAL_NS = 10 * 1000 * 1000,
    URGENT_PRIORITY = 1,
};

/* Notes why the call fails, for the statistics. Returns false. */
static bool fail_as(struct call *call, enum failure_reason reason)
{
    call->inference.failure_reason = reason;
    return false;
}

static bool has_lost_client(const struct call *call, uint64_t now_ns)
{
    const struct call_progress *progress = &call->progress;
    return (progress->was_paused || now_ns >= progress->body_end_ns + LEAST_ABANDONED_NS) &&
           call->transport->has_gone(call);
}

bool call_check_not_displaced(struct call *call, struct error *error)
{
    if (!call->progress.ticket.is_displaced) {
        return true;
    }
    RAISE(error, ERROR_OVERLOADED, "the model is overloaded: the request gave way to newer ones");
    return fail_as(call, FAILURE_REJECTED);
}

static bool check_awaited(struct call *call, uint64_t now_ns, struct error *error)
{
    call->progress.next_check_ns = now_ns + CHECK_INTERVAL_NS;
    if (has_lost_client(call, now_ns)) {
        RAISE(error, ERROR_DEADLINE_EXCEEDED, "the request's client hung up");
        return fail_as(call, FAILURE_CANCELED);
    }
    uint64_t timeout_us = call->inference.timeout_us;
    if (timeout_us > 0 && (now_ns - call->progress.body_end_ns) / 1000 >= timeout_us) {
        RAISE(error, ERROR_DEADLINE_EXCEEDED,
              "the request's timeout of %" PRIu64 " microseconds ran out", timeout_us);
        return fail_as(call, FAILURE_REJECTED);
    }
    return true;
}

static bool check_wanted(void *context, struct error *error)
{
    struct call *call = context;
    uint64_t now_ns = host_monotonic_ns();
    return now_ns < call->progress.next_check_ns ||
           (check_awaited(call, now_ns, error) &&
            (call->progress.has_run || call_check_not_displaced(call, error)));
}

struct cancellation call_cancellation(struct call *call)
{
    return (struct cancellation){check_wanted, call};
}

void call_count_texts(struct call *call, size_t token_count, size_t truncated_count)
{
    call->progress.account.token_count = token_count;
    call->progress.account.truncated_count = truncated_count;
    call->progress.has_own_token_count = true;
}

/* Begins the next phase, and returns the time. */
static uint64_t end_phase(struct call_progress *progress, enum request_phase phase)
{
    uint64_t now_ns = host_monotonic_ns();
    progress->account.phase_ns[phase] += now_ns - progress->phase_start_ns;
    return progress->phase_start_ns = now_ns;
}

static void release_outputs(struct call *call)
{
    bundle_release(call->inference.outputs);
    call->inference.outputs = NULL;
}

static void release_model(struct call *call)
{
    model_release(call->inference.model);
    call->inference.model = NULL;
}

/* Frees all but the reply, which a slow client may keep long. */
static void release_work(struct call *call)
{
    if (call->handler_state) {
        call->route->handler->release(call->handler_state);
        call->handler_state = NULL;
    }
    tensors_release(call->inference.inputs, MAX_MODEL_INPUTS);
    release_outputs(call);
    byte_builder_release(&call->body);
    release_model(call);
}

/* Passes on `model`, which may be NULL. */
static struct model *note_model(struct call *call, struct model *model)
{
    call->model_version[0] = '\0';
    if (model) {
        call->device = model_device(model);
        strncat(call->model_version, model->version, sizeof call->model_version - 1);
    }
    if (model && call->service->options->logs_access) {
        snprintf(call->record.model, sizeof call->record.model, "%s", model->name);
    }
    return model;
}

struct model *call_acquire_model(struct call *call, struct error *error)
{
    const struct model_reference *wanted = &call->path_model;
    const char *version = wanted->version[0] ? wanted->version : NULL;
    return note_model(call,
                      repository_acquire(call->service->repository, wanted->name, version, error));
}

/* A reload may have brought another version since the statistics were last taken. */
static bool choose_model(struct call *call, const char *name, struct error *error)
{
    struct call_progress *progress = &call->progress;
    struct model *model = call->path_model.version[0]
                              ? call_acquire_model(call, error)
                              : note_model(call, repository_route(call->service->repository, name,
                                                                  &progress->version_draw, error));
    if (model) {
        call->inference.model = model;
        statistics_release(progress->statistics);
        progress->statistics = statistics_share(model->statistics);
    }
    return model != NULL;
}

static bool admit_whole_body(struct call *call, struct error *error)
{
    return admission_note_body(call->service->admission, &call->progress.ticket,
                               call->received_bytes, call->progress.body_end_ns, error) ||
           fail_as(call, FAILURE_REJECTED);
}

bool call_take_model(struct call *call, const char *name, struct error *error)
{
    if (!choose_model(call, name, error)) {
        return false;
    }
    const struct model *model = call->inference.model;
    bool is_named_by_body = call->state == CALL_READING;
    size_t body_bytes = is_named_by_body ? call->received_bytes : call->body.promised_bytes;
    if (body_bytes > call->service->options->max_body_bytes) {
        return true; /* it is about to be refused for its size */
    }
    struct admission *admission = call->service->admission;
    struct ticket *ticket = &call->progress.ticket;
    if (!admission_enter(admission, ticket, model, body_bytes, host_monotonic_ns(), error)) {
        return fail_as(call, error->code == ERROR_OVERLOADED ? FAILURE_REJECTED : FAILURE_OTHER);
    }
    if (!is_named_by_body) {
        return true;
    }
    admission_note_reading(admission, ticket, host_monotonic_ns());
    return admit_whole_body(call, error);
}

void call_drop_model(struct call *call)
{
    struct call_progress *progress = &call->progress;
    admission_leave(call->service->admission, &progress->ticket, TICKET_ANSWERED, 0,
                    host_monotonic_ns());
    memset(&progress->ticket, 0, sizeof progress->ticket);
    statistics_release(progress->statistics);
    progress->statistics = NULL;
    release_model(call);
}

bool call_admit_inference(struct call *call, struct error *error)
{
    if (call->path_model.name[0]) {
        if (!call_take_model(call, call->path_model.name, error)) {
            return false;
        }
        release_model(call); /* so that a slow upload holds up no reload */
    }
    call->progress.reply_coding = coding_for_reply(call_header(call, "Accept-Encoding"));
    return coding_of_request(call_header(call, "Content-Encoding"), &call->progress.body_coding,
                             error);
}

bool call_note_body(struct call *call, struct error *error)
{
    call->progress.phase_start_ns = call->arrival_ns;
    call->progress.body_end_ns = end_phase(&call->progress, PHASE_UPLOAD);
    if (!admit_whole_body(call, error) ||
        (call->path_model.name[0] && !choose_model(call, call->path_model.name, error))) {
        return false;
    }
    call->state = CALL_READING;
    return true;
}

bool call_is_quick_to_read(const struct call *call)
{
    const struct handler *handler = call->route->handler;
    return call->progress.body_coding == CODING_IDENTITY && handler->is_quick_to_read &&
           handler->is_quick_to_read(call);
}

/* An urgent request is never displaced, and only reading its body shows that it is one. */
static bool check_worth_reading(struct call *call, struct error *error)
{
    const struct handler *handler = call->route->handler;
    return !call->progress.ticket.is_displaced ||
           (handler->names_priority &&
            (call->progress.body_coding != CODING_IDENTITY || handler->names_priority(call))) ||
           call_check_not_displaced(call, error);
}

static bool check_room(struct call *call, struct error *error)
{
    const struct model *model = call->inference.model;
    return !model ||
           scheduler_check_room(call->service->scheduler, model, (struct queue_limits){0},
                                call->received_bytes, error) ||
           fail_as(call, FAILURE_REJECTED);
}

static bool inflate_body(struct call *call, struct error *error)
{
    struct byte_builder compressed = call->body;
    call->body = (struct byte_builder){.purpose = "a request's inflated body"};
    bool is_inflated =
        compression_inflate(call->progress.body_coding, byte_builder_span(&compressed),
                            call->service->options->max_body_bytes, &call->body, error);
    byte_builder_release(&compressed);
    call->progress.body_coding = CODING_IDENTITY;
    return is_inflated;
}

bool call_read_inputs(struct call *call, struct error *error)
{
    bool is_in_pool = call->thread == THREAD_POOL;
    uint64_t start_ns = is_in_pool ? host_monotonic_ns() : call->progress.body_end_ns;
    if (is_in_pool) {
        admission_note_reading(call->service->admission, &call->progress.ticket, start_ns);
    }
    bool is_read =
        check_awaited(call, start_ns, error) && check_worth_reading(call, error) &&
        check_room(call, error) &&
        (call->progress.body_coding == CODING_IDENTITY ||
         (inflate_body(call, error) && check_worth_reading(call, error))) &&
        call->route->handler->read(call, error) &&
        (call->inference.priority == URGENT_PRIORITY || call_check_not_displaced(call, error));
    uint64_t end_ns = end_phase(&call->progress, PHASE_DECODE);
    call->progress.pool_ns += is_in_pool ? end_ns - start_ns : 0;
    call->state = CALL_QUEUING;
    return is_read;
}

bool call_queue_inputs(struct call *call, struct error *error)
{
    struct call_progress *progress = &call->progress;
    struct inference *inference = &call->inference;
    if (call->thread == THREAD_TRANSPORT &&
        scheduler_run_inline(call->service->scheduler, inference)) {
        return call_collect_run(call, error);
    }
    uint64_t now_ns = host_monotonic_ns();
    admission_note_inputs(call->service->admission, &progress->ticket,
                          inference->priority == URGENT_PRIORITY, now_ns);
    inference->is_displaced = progress->has_run ? NULL : &progress->ticket.is_displaced;
    inference->waited_ns = now_ns - progress->body_end_ns;
    call->state = CALL_RUNNING;
    return true;
}

bool call_collect_run(struct call *call, struct error *error)
{
    struct call_progress *progress = &call->progress;
    struct inference *inference = &call->inference;
    struct request_account *account = &progress->account;
    account->phase_ns[PHASE_QUEUE] += inference->times.queue_ns;
    for (int stage = 0; stage < STAGE_COUNT; stage++) {
        account->stage_ns[stage] += inference->times.stage_ns[stage];
        account->phase_ns[PHASE_INFER] += inference->times.stage_ns[stage];
    }
    account->row_count += (uint64_t)inference->row_count;
    account->token_count += progress->has_own_token_count ? 0 : (uint64_t)inference->token_count;
    progress->phase_start_ns = host_monotonic_ns();
    progress->device_ns += inference->device_ns;
    progress->has_run = true;
    if (!inference->outputs) {
        *error = inference->error;
        return false;
    }
    call->state = CALL_WRITING;
    return true;
}

bool call_write_outputs(struct call *call, struct error *error)
{
    bool is_in_pool = call->thread == THREAD_POOL;
    uint64_t start_ns = is_in_pool ? host_monotonic_ns() : 0;
    tensors_release(call->inference.inputs, MAX_MODEL_INPUTS);
    call->has_next_run = false;
    bool is_written =
        (!is_in_pool || check_wanted(call, error)) && call->route->handler->write(call, error);
    release_outputs(call);
    uint64_t end_ns = end_phase(&call->progress, PHASE_ENCODE);
    if (!is_written) {
        return false;
    }
    call->progress.pool_ns += is_in_pool ? end_ns - start_ns : 0;
    if (call->has_next_run) {
        call->state = CALL_QUEUING;
    } else if (call->progress.reply_coding != CODING_IDENTITY &&
               reply_body_size_bytes(&call->reply.body) >= LEAST_COMPRESSED_BYTES) {
        release_work(call);
        call->state = CALL_COMPRESSING;
    } else {
        call->state = CALL_FINISHING;
    }
    return true;
}

/* Without the memory to compress it, the reply goes as it is, which every client accepts. */
bool call_compress_reply(struct call *call, struct error *error)
{
    if (!has_lost_client(call, host_monotonic_ns())) {
        reply_body_compress(&call->reply.body, call->progress.reply_coding, error);
    }
    end_phase(&call->progress, PHASE_ENCODE);
    call->state = CALL_FINISHING;
    return true;
}

static enum ticket_outcome outcome_of(const struct call *call, uint64_t now_ns)
{
    if (!call->has_failed) {
        return has_lost_client(call, now_ns) ? TICKET_GIVEN_UP : TICKET_ANSWERED;
    }
    if (call->inference.failure_reason == FAILURE_CANCELED ||
        call->error.code == ERROR_DEADLINE_EXCEEDED) {
        return TICKET_GIVEN_UP;
    }
    return call->error.code == ERROR_OVERLOADED ? TICKET_REFUSED : TICKET_ANSWERED;
}

/* The pool and the device work side by side, so a call costs the larger of its two times. */
static double cost_ns(const struct call *call)
{
    int thread_count = thread_pool_group_limit(call->service->pool);
    return fmax((double)call->progress.pool_ns / thread_count, (double)call->progress.device_ns);
}

void call_settle(struct call *call)
{
    release_work(call);
    struct call_progress *progress = &call->progress;
    if (!progress->statistics) {
        return;
    }
    uint64_t now_ns = host_monotonic_ns();
    admission_leave(call->service->admission, &progress->ticket, outcome_of(call, now_ns),
                    call->has_failed ? 0 : cost_ns(call), now_ns);
    uint64_t duration_ns = now_ns - call->arrival_ns;
    if (call->has_failed) {
        statistics_add_failure(progress->statistics, call->inference.failure_reason, duration_ns);
    } else {
        statistics_add_success(progress->statistics, &progress->account, duration_ns);
    }
    statistics_release(progress->statistics);
    progress->statistics = NULL;
}
