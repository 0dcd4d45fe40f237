/* A call after its body: which thread takes each step, and how the call ends. */
#include "api/wire/error_body.h"
#include "engine/core/system/host.h"
#include "engine/json/json_memory.h"
#include "server/call/call_internal.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    INTERNAL_ERROR_STATUS = 500,
    SUCCESS_STATUS = 200,
};

static bool end_body(struct call *call, struct error *error)
{
    if (call->has_failed) {
        return false;
    }
    const struct handler *handler = call->route->handler;
    call->state = CALL_ANSWERING;
    return (!handler->check_body || handler->check_body(call, error)) &&
           (handler->answer || call_note_body(call, error));
}

static bool answer(struct call *call, struct error *error)
{
    call->state = CALL_FINISHING;
    return call->route->handler->answer(call, error);
}

static call_step *const steps[] = {
    [CALL_RECEIVING] = end_body,
    [CALL_ANSWERING] = answer,
    [CALL_READING] = call_read_inputs,
    [CALL_QUEUING] = call_queue_inputs,
    [CALL_RUNNING] = call_collect_run,
    [CALL_WRITING] = call_write_outputs,
    [CALL_COMPRESSING] = call_compress_reply,
};

/* Quick steps stay with the transport, so a small request changes threads only to be run. */
static enum call_thread thread_for_step(const struct call *call)
{
    if (call->state == CALL_FINISHING) {
        return THREAD_TRANSPORT;
    }
    const struct handler *handler = call->route->handler;
    switch (call->state) {
    case CALL_ANSWERING:
        return handler->answer_thread;
    case CALL_READING:
        return call_is_quick_to_read(call) ? THREAD_TRANSPORT : THREAD_POOL;
    case CALL_QUEUING:
        return call->thread;
    case CALL_RUNNING:
        return THREAD_SCHEDULER;
    case CALL_WRITING:
        return handler->is_quick_to_write && handler->is_quick_to_write(call) ? THREAD_TRANSPORT
                                                                              : THREAD_POOL;
    default:
        return THREAD_POOL;
    }
}

static void fail(struct call *call)
{
    call->has_failed = true;
    call->state = CALL_FINISHING;
}

static void continue_in_pool(void *call)
{
    call_continue(call);
}

static void continue_after_run(struct inference *inference)
{
    call_continue(inference->context);
}

static bool is_abandoned(const struct inference *inference)
{
    const struct call *call = inference->context;
    return call->transport->has_gone(call);
}

static void give_to_scheduler(struct call *call)
{
    struct inference *inference = &call->inference;
    inference->on_done = continue_after_run;
    inference->is_abandoned = is_abandoned;
    inference->context = call;
    if (!scheduler_submit(call->service->scheduler, inference)) {
        continue_after_run(inference);
    }
}

static void give_to_pool(struct call *call, struct thread_pool *pool)
{
    call->task = (struct pool_task){.run = continue_in_pool, .context = call};
    if (call->state == CALL_READING) {
        /* Each model's bodies are a group of their own, so no model can take the whole pool. */
        const void *traffic = call->progress.ticket.traffic;
        call->task.group = traffic ? traffic : call->route;
    }
    thread_pool_submit(pool, &call->task);
}

/* Passes the call to the thread of its next step. False if this thread keeps it. */
static bool hand_over(struct call *call)
{
    enum call_thread next = thread_for_step(call);
    if (next == call->thread) {
        return false;
    }
    if (call->thread == THREAD_TRANSPORT && !call_suspend(call, &call->error)) {
        fail(call);
        return false;
    }
    call->thread = next;
    if (next == THREAD_TRANSPORT) {
        call_resume(call);
    } else if (next == THREAD_SCHEDULER) {
        give_to_scheduler(call);
    } else {
        give_to_pool(call, next == THREAD_POOL ? call->service->pool : call->service->manager);
    }
    return true;
}

static bool finish(struct call *call)
{
    call_settle(call);
    if (!call->has_failed && call->transport->send_reply(call, &call->error)) {
        call->record.status = SUCCESS_STATUS;
        return true;
    }
    call->has_failed = true;
    reply_body_release(&call->reply.body);
    error_attribute(&call->error, call->device);
    unsigned status = error_http_status(call->error.code);
    if (status == INTERNAL_ERROR_STATUS) {
        log_error(&call->error, call->request_id);
    }
    bool is_sent = call->transport->send_error(call);
    call->record.status = is_sent ? status : 0;
    return is_sent;
}

/* Every thread that is handed the call comes here too. */
bool call_continue(struct call *call)
{
    do {
        if (call->state == CALL_FINISHING) {
            return finish(call);
        }
        if (!steps[call->state](call, &call->error)) {
            fail(call);
        }
    } while (!hand_over(call));
    return true;
}

bool call_suspend(struct call *call, struct error *error)
{
    if (!in_flight_suspend(&call->service->in_flight)) {
        return FAIL(error, ERROR_INVALID_STATE, "the server has stopped");
    }
    call->transport->suspend(call);
    return true;
}

void call_resume(void *context)
{
    struct call *call = context;
    struct in_flight *in_flight = &call->service->in_flight;
    call->transport->resume(call);
    in_flight_resume(in_flight);
}

void call_end(struct call *call)
{
    if (call->service->options->logs_access) {
        struct access_record *record = &call->record;
        record->request_id = call->request_id;
        record->code = call->has_failed ? call->error.code : ERROR_NONE;
        record->version = call->model_version[0] ? call->model_version : NULL;
        record->account = call->progress.body_end_ns ? &call->progress.account : NULL;
        record->body_bytes = call->received_bytes;
        record->duration_ns = host_monotonic_ns() - call->arrival_ns;
        log_access(record);
    }
    /* The call is still uncounted only if its client has left early. */
    call->has_failed = true;
    call->inference.failure_reason = FAILURE_CANCELED;
    call_settle(call);
    free(call->reply.owned_text);
    reply_body_release(&call->reply.body);
    if (call->is_in_flight) {
        in_flight_finish(&call->service->in_flight);
    }
}

static char *write_timing(char *end, const char *name, uint64_t duration_ns)
{
    return number_write_milliseconds(stpcpy(stpcpy(end, name), ";dur="), duration_ns);
}

void call_format_timing(const struct call *call, char text[TIMING_TEXT_BYTES])
{
    char *end = text;
    for (int phase = 0; call->progress.body_end_ns && phase < PHASE_COUNT; phase++) {
        end = write_timing(end, phase_names[phase], call->progress.account.phase_ns[phase]);
        end = stpcpy(end, ", ");
    }
    *write_timing(end, "total", host_monotonic_ns() - call->arrival_ns) = '\0';
}

const char *call_header(const struct call *call, const char *name)
{
    return call->transport->header(call, name);
}

bool call_read_query(const struct call *call, json_t **options, struct error *error)
{
    return !call->transport->read_query || call->transport->read_query(call, options, error);
}

bool call_reply_json(struct call *call, json_t *document, struct error *error)
{
    if (call->transport->encode_document) {
        return call->transport->encode_document(call, document, error);
    }
    call->reply.text = call->reply.owned_text = json_print(document, JSON_COMPACT);
    call->reply.media_type = JSON_MEDIA_TYPE;
    json_decref(document);
    return JSON_CHECK(call->reply.text, error);
}

void call_add_header(struct call *call, const char *name, const char *format, ...)
{
    assert(call->reply.header_count < MAX_REPLY_HEADERS);
    struct reply_header *header = &call->reply.headers[call->reply.header_count++];
    header->name = name;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(header->value, sizeof header->value, format, arguments);
    va_end(arguments);
}
