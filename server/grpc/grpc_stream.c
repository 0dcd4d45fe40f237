/* Cuts a stream's bytes into messages, and gives each to a call of its own. */
#include "engine/core/system/host.h"
#include "server/grpc/grpc_transport.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    /* A connection's streams share these. Each can always have one. */
    MAX_OPEN_CALL_COUNT = 256,
    LEAST_CALL_LIMIT = 2,
    FIRST_CALL_LIMIT = 4,
};

struct grpc_stream *grpc_stream_open(struct grpc_connection *connection, int32_t id)
{
    struct grpc_stream *stream = calloc(1, sizeof *stream);
    if (stream) {
        stream->loop = connection->loop;
        stream->connection = connection;
        stream->id = id;
        stream->call_limit = FIRST_CALL_LIMIT;
        stream->held.purpose = "a request's body";
        stream->intake_start_ns = connection->idle_start_ns = host_monotonic_ns();
        TAILQ_INIT(&stream->calls);
        LIST_INSERT_HEAD(&connection->streams, stream, link);
        connection->stream_count++;
    }
    return stream;
}

static void free_if_unused(struct grpc_stream *stream)
{
    if (stream->connection || stream->call_count > 0) {
        return;
    }
    for (int header = 0; header < HEADER_COUNT; header++) {
        nghttp2_rcbuf_decref(stream->headers[header]);
    }
    byte_builder_release(&stream->held);
    free(stream);
}

void grpc_stream_close(struct grpc_stream *stream)
{
    grpc_stream_drop_calls(stream);
    LIST_REMOVE(stream, link);
    stream->connection->stream_count--;
    stream->connection = NULL;
    free_if_unused(stream);
}

static void continue_call(struct grpc_call *call)
{
    call_continue(&call->call);
}

/* A call for which no message has come. */
static void call_at_once(struct grpc_stream *stream, const struct error *refusal)
{
    struct grpc_call *call = grpc_call_begin(stream, 0, 0, SPAN(""), refusal);
    if (call) {
        continue_call(call);
        grpc_reply_offer(stream);
    }
}

void grpc_stream_end_headers(struct grpc_stream *stream)
{
    const char *path = grpc_stream_header(stream, HEADER_PATH);
    const struct grpc_method *method = stream->method = grpc_method_find(path ? path : "");
    struct error error;
    if (!grpc_stream_read_headers(stream, &error)) {
        call_at_once(stream, &error);
    } else if (!method->request_type ||
               (method->kind == METHOD_STREAM &&
                !keys_check(&stream->loop->service->keys, method->route.access,
                            grpc_stream_header(stream, HEADER_AUTHORIZATION), &error))) {
        call_at_once(stream, NULL); /* which is refused, counted and logged as any other */
    } else if (method->kind == METHOD_STREAM) {
        stream->intake_start_ns = 0;
        grpc_reply_begin(stream, NULL);
    }
}

/* Goes on with the call once it has all of its message, or has been refused. */
static void end_piece(struct grpc_stream *stream)
{
    struct grpc_call *call = stream->receiving;
    if (stream->left_bytes == 0) {
        stream->intake_start_ns = 0;
    }
    if (call && (stream->left_bytes == 0 || call->call.has_failed)) {
        stream->receiving = NULL;
        continue_call(call);
        grpc_reply_offer(stream);
    }
}

static size_t promised_bytes(const struct grpc_stream *stream)
{
    uint32_t length;
    memcpy(&length, stream->start + 1, sizeof length);
    return ntohl(length);
}

static size_t wanted_start_bytes(const struct grpc_stream *stream)
{
    return PREFIX_BYTES +
           (stream->start_bytes < PREFIX_BYTES ? 0 : MIN(promised_bytes(stream), PREVIEW_BYTES));
}

static void begin_message(struct grpc_stream *stream)
{
    struct span start = span_after(span_at(stream->start, stream->start_bytes), PREFIX_BYTES);
    stream->start_bytes = 0;
    stream->has_had_message = true;
    stream->left_bytes = promised_bytes(stream) - start.size_bytes;
    stream->receiving =
        grpc_call_begin(stream, (uint8_t)stream->start[0], promised_bytes(stream), start, NULL);
    /* A call is never suspended for its first piece. */
    if (stream->receiving && start.size_bytes > 0) {
        call_receive(&stream->receiving->call, start.bytes, start.size_bytes);
    }
    end_piece(stream);
}

static void take_start(struct grpc_stream *stream, struct span *rest)
{
    if (stream->has_had_message && stream->method->kind != METHOD_STREAM) {
        struct error error;
        RAISE(&error, ERROR_INVALID_ARGUMENT, "this method takes one message, and more came");
        grpc_reply_end(stream, &error);
        return;
    }
    if (!stream->intake_start_ns) {
        stream->intake_start_ns = host_monotonic_ns();
    }
    struct span piece = span_first(*rest, wanted_start_bytes(stream) - stream->start_bytes);
    memcpy(stream->start + stream->start_bytes, piece.bytes, piece.size_bytes);
    stream->start_bytes += piece.size_bytes;
    *rest = span_after(*rest, piece.size_bytes);
    if (stream->start_bytes == wanted_start_bytes(stream)) {
        begin_message(stream);
    }
}

static void take_piece(struct grpc_stream *stream, struct span *rest)
{
    struct span piece = span_first(*rest, stream->left_bytes);
    if (!stream->receiving ||
        call_receive(&stream->receiving->call, piece.bytes, piece.size_bytes)) {
        stream->left_bytes -= piece.size_bytes;
        *rest = span_after(*rest, piece.size_bytes);
        end_piece(stream);
    }
}

static bool can_take(const struct grpc_stream *stream)
{
    if (stream->is_over || stream->left_bytes > 0) {
        return !stream->is_over && !(stream->receiving && stream->receiving->is_suspended);
    }
    size_t count = stream->call_count;
    return stream->start_bytes > 0 || stream->method->kind != METHOD_STREAM ||
           (count < stream->call_limit &&
            count < (size_t)stream->loop->service->options->max_queue_request_count &&
            count * stream->connection->stream_count < MAX_OPEN_CALL_COUNT);
}

/* Returns what could not be taken. The client may send as much again as was. */
static struct span take(struct grpc_stream *stream, struct span bytes)
{
    struct span rest = bytes;
    while (rest.size_bytes > 0 && can_take(stream)) {
        (stream->left_bytes > 0 ? take_piece : take_start)(stream, &rest);
    }
    struct grpc_connection *connection = stream->connection;
    connection->has_failed = connection->has_failed || nghttp2_session_consume_stream(
                                                           connection->session, stream->id,
                                                           bytes.size_bytes - rest.size_bytes) != 0;
    return rest;
}

void grpc_stream_receive(struct grpc_stream *stream, struct span bytes)
{
    struct span rest = stream->held.length > 0 ? bytes : take(stream, bytes);
    struct error error;
    if (rest.size_bytes > 0 && !stream->is_over &&
        !byte_builder_append(&stream->held, rest.bytes, rest.size_bytes, &error)) {
        grpc_reply_end(stream, &error);
    }
}

static void take_held(struct grpc_stream *stream)
{
    struct byte_builder *held = &stream->held;
    struct span rest = take(stream, span_after(byte_builder_span(held), stream->held_offset_bytes));
    stream->held_offset_bytes = held->length - rest.size_bytes;
    if (stream->held_offset_bytes >= rest.size_bytes) {
        memmove(held->buffer->data, rest.bytes, rest.size_bytes);
        held->length = rest.size_bytes;
        stream->held_offset_bytes = 0;
    }
    if (held->length == 0) {
        byte_builder_release(held);
    }
}

/* For when all that the client will send has been taken. */
static void end_intake(struct grpc_stream *stream)
{
    struct error error;
    bool is_stream = stream->method->kind == METHOD_STREAM;
    if (stream->start_bytes > 0 || stream->left_bytes > 0 ||
        !(is_stream || stream->has_had_message)) {
        RAISE(&error, ERROR_INVALID_ARGUMENT, "the request ended before a whole message had come");
        grpc_reply_end(stream, &error);
    } else if (is_stream && stream->call_count == 0) {
        grpc_reply_end(stream, NULL);
    }
}

void grpc_stream_advance(struct grpc_stream *stream)
{
    if (!stream->is_over && stream->held.length > 0) {
        take_held(stream);
    }
    if (!stream->is_over && stream->has_client_finished && stream->held.length == 0) {
        end_intake(stream);
    }
    grpc_reply_offer(stream);
}

/* The limit doubles with each round of quick answers, so waits may reach twice what counts as
 * quick. That is still well short of what admission refuses. */
static void adapt_call_limit(struct grpc_stream *stream, const struct call *answered)
{
    uint64_t quick_ns = answered->service->options->max_queue_wait_seconds * NS_PER_SECOND / 4;
    bool is_quick = host_monotonic_ns() - answered->arrival_ns < quick_ns;
    if (!is_quick || (answered->has_failed && answered->error.code == ERROR_OVERLOADED)) {
        stream->call_limit = MAX(stream->call_limit - 1, LEAST_CALL_LIMIT);
    } else if (stream->call_count >= stream->call_limit && !answered->has_failed) {
        stream->call_limit++;
    }
}

void grpc_stream_note_sent(struct grpc_stream *stream)
{
    struct grpc_call *call = TAILQ_FIRST(&stream->calls);
    adapt_call_limit(stream, &call->call);
    grpc_call_end(call);
    stream->reply_start_ns = 0;
    if (stream->method->kind == METHOD_UNARY) {
        grpc_reply_end(stream, NULL);
    } else {
        grpc_stream_advance(stream);
    }
}

void grpc_stream_resume(struct grpc_call *call)
{
    struct grpc_stream *stream = call->stream;
    call->is_suspended = false;
    if (stream->is_over) {
        grpc_call_end(call);
        free_if_unused(stream);
        return;
    }
    if (call != stream->receiving) {
        continue_call(call);
    } else if (call->call.state == CALL_PAUSED) {
        stream->intake_start_ns = host_monotonic_ns();
    }
    grpc_stream_advance(stream);
}

static bool check_on_time(const struct grpc_stream *stream, uint64_t now_ns, struct error *error)
{
    if (stream->deadline_ns && now_ns >= stream->deadline_ns) {
        return FAIL(error, ERROR_DEADLINE_EXCEEDED, "the call's deadline has passed");
    }
    struct service *service = stream->loop->service;
    int timeout_seconds = service->options->client_timeout_seconds;
    uint64_t timeout_ns = timeout_seconds * NS_PER_SECOND;
    bool is_sending =
        stream->intake_start_ns && !(stream->receiving && stream->receiving->is_suspended);
    bool is_slow_to_send = is_sending && now_ns >= stream->intake_start_ns + timeout_ns;
    if (!is_slow_to_send &&
        !(stream->reply_start_ns && now_ns >= stream->reply_start_ns + timeout_ns)) {
        return true;
    }
    service->connections.slow++;
    return FAIL(error, ERROR_DEADLINE_EXCEEDED,
                "the client took over the server's --client-timeout of %d s to %s a message",
                timeout_seconds, is_slow_to_send ? "send" : "read");
}

void grpc_stream_review(struct grpc_stream *stream, uint64_t now_ns)
{
    struct error error;
    if (stream->is_over) {
        return;
    }
    if (!check_on_time(stream, now_ns, &error)) {
        grpc_reply_end(stream, &error);
    } else if (stream->watches_readiness && stream->call_count == 0 &&
               stream->was_ready != service_check_ready(stream->loop->service, &error)) {
        call_at_once(stream, NULL);
    }
}
