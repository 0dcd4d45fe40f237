/* A call up to the end of its body: its id, its key, the limits, and the pace of the upload. */
#include "api/wire/escape.h"
#include "engine/core/allocate.h"
#include "engine/core/system/host.h"
#include "engine/core/text/patterns.h"
#include "server/call/call_internal.h"

#include <inttypes.h>
#include <netdb.h>
#include <stdio.h>

enum {
    INLINE_MOVE_BYTES = 1024 * 1024, /* the pool moves a larger body to a new buffer */
    LEAST_PAUSED_BYTES = 128 * 1024, /* a smaller rest would only wait in the socket instead */
};

static void choose_request_id(struct call *call)
{
    const char *given = call_header(call, REQUEST_ID_HEADER);
    if (given && *given) {
        escape_text(call->request_id, sizeof call->request_id, given, ESCAPE_FOR_DISPLAY);
    } else {
        snprintf(call->request_id, sizeof call->request_id, "%016" PRIx64,
                 call->service->next_request_id++);
    }
}

static void begin_record(struct access_record *record, const struct request_line *line)
{
    if (line->client) {
        socklen_t length = line->client->sa_family == AF_INET6 ? sizeof(struct sockaddr_in6)
                                                               : sizeof(struct sockaddr_in);
        getnameinfo(line->client, length, record->client, sizeof record->client, NULL, 0,
                    NI_NUMERICHOST);
    }
    snprintf(record->method, sizeof record->method, "%s", line->method);
    snprintf(record->path, sizeof record->path, "%s", line->path);
}

/* The one check of keys. It comes before the path is judged, so that no name can be probed. */
static bool check_access(const struct call *call, struct error *error)
{
    const struct route *route = call->route;
    if (call->is_on_probe_port) {
        return (route && route->is_probe) ||
               FAIL(error, ERROR_NOT_FOUND, "this port serves only /metrics and health");
    }
    if (route && route->access == ACCESS_MANAGERS && !call->is_on_management_port &&
        call->service->options->management_port != NO_PORT) {
        return FAIL(error, ERROR_NOT_FOUND, "only the management port loads and changes models");
    }
    if (keys_check(&call->service->keys, route ? route->access : ACCESS_CLIENTS,
                   call_header(call, "Authorization"), error)) {
        return true;
    }
    call->service->connections.unauthorized++;
    return false;
}

static bool check_uncompressed(const struct call *call, struct error *error)
{
    enum content_coding coding;
    return (coding_of_request(call_header(call, "Content-Encoding"), &coding, error) &&
            coding == CODING_IDENTITY) ||
           FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                "this route takes no Content-Encoding: send the body uncompressed");
}

static bool check_route(struct call *call, const struct request_line *line, struct error *error)
{
    if (!call->route) {
        return FAIL(error, ERROR_NOT_FOUND,
                    "there is no route %.200s; a model answers at /v2/models/NAME/infer",
                    line->path);
    }
    if (!has_list_item(call->route->methods, line->method)) {
        return FAIL(error, ERROR_METHOD_NOT_ALLOWED, "this route takes %s, not %.20s",
                    call->route->methods, line->method);
    }
    const struct handler *handler = call->route->handler;
    return (!handler->check_headers || handler->check_headers(call, error)) &&
           (!handler->answer_needs_body || check_uncompressed(call, error)) &&
           (handler->answer || call_admit_inference(call, error));
}

static bool check_not_draining(struct call *call, struct error *error)
{
    call->is_in_flight = in_flight_admit(&call->service->in_flight);
    return call->is_in_flight || call->route->is_probe ||
           FAIL(error, ERROR_INVALID_STATE, "the server is shutting down");
}

static bool check_body_size(const struct call *call, size_t size_bytes, struct error *error)
{
    size_t limit_bytes = call->service->options->max_body_bytes;
    return size_bytes <= limit_bytes ||
           FAIL(error, ERROR_TOO_LARGE, "the body is over the server's --max-body-size of %s",
                size_text(limit_bytes).text);
}

/* The call gives up its memory and its place at once, though its error waits for the body's end. */
static void refuse(struct call *call)
{
    call->has_failed = true;
    call->state = CALL_RECEIVING;
    call_settle(call);
}

void call_begin(struct call *call, const struct request_line *line)
{
    call->arrival_ns = host_monotonic_ns();
    call->body.purpose = "a request's body";
    call->body.promised_bytes = line->promised_bytes;
    call->inference.failure_reason = FAILURE_OTHER;
    choose_request_id(call);
    if (call->service->options->logs_access) {
        begin_record(&call->record, line);
        call->record.trace = trace_context_read(call_header(call, "traceparent"));
    }
    struct error *error = &call->error;
    if (call->has_failed || !check_access(call, error) || !check_route(call, line, error) ||
        !check_not_draining(call, error) || !check_body_size(call, line->promised_bytes, error)) {
        refuse(call);
    }
}

/* Admission is asked once, as soon as the start of a large body can show whether it is urgent. */
static bool should_pause(struct call *call)
{
    const struct byte_builder *body = &call->body;
    if (call->progress.has_offered_pause || body->length == 0 ||
        body->promised_bytes < body->length + LEAST_PAUSED_BYTES) {
        return false;
    }
    call->progress.has_offered_pause = true;
    const struct handler *handler = call->route->handler;
    return admission_suggests_pause(call->service->admission, &call->progress.ticket) &&
           !(handler->may_be_urgent && handler->may_be_urgent(call));
}

static bool pause_body(struct call *call, struct error *error)
{
    call->state = CALL_PAUSED;
    if (!call_suspend(call, error)) {
        return false;
    }
    call->progress.was_paused = true;
    admission_pause(call->service->admission, &call->progress.ticket, call_resume, call,
                    host_monotonic_ns());
    return true;
}

static void grow_body_and_resume(void *context)
{
    struct call *call = context;
    if (!byte_builder_reserve(&call->body, call->offered_bytes, &call->error)) {
        refuse(call);
    }
    call_resume(call);
}

static bool grow_body_in_pool(struct call *call, size_t size_bytes, struct error *error)
{
    if (!call_suspend(call, error)) {
        return false;
    }
    call->offered_bytes = size_bytes;
    call->task = (struct pool_task){.run = grow_body_and_resume, .context = call};
    thread_pool_submit(call->service->pool, &call->task);
    return true;
}

static bool keep_bytes(struct call *call, const char *bytes, size_t size_bytes, bool *is_suspended,
                       struct error *error)
{
    struct byte_builder *body = &call->body;
    if (call->state == CALL_PAUSED) {
        call->state = CALL_RECEIVING;
        if (!call_check_not_displaced(call, error)) {
            return false;
        }
    }
    if (should_pause(call)) {
        return *is_suspended = pause_body(call, error);
    }
    if (!check_body_size(call, body->length + size_bytes, error)) {
        return false;
    }
    if (body->length > INLINE_MOVE_BYTES && !byte_builder_has_room(body, size_bytes)) {
        return *is_suspended = grow_body_in_pool(call, size_bytes, error);
    }
    return byte_builder_append(body, bytes, size_bytes, error);
}

bool call_receive(struct call *call, const char *bytes, size_t size_bytes)
{
    bool is_wanted = !call->has_failed &&
                     (call->route->handler->read || call->route->handler->answer_needs_body);
    bool is_suspended = false;
    if (is_wanted && !keep_bytes(call, bytes, size_bytes, &is_suspended, &call->error)) {
        refuse(call);
    }
    if (!is_suspended) {
        call->received_bytes += size_bytes;
    }
    return !is_suspended;
}
