/* A stream's headers, and the `struct transport` through which its calls reach it. */
#include "api/grpc/grpc_status.h"
#include "api/grpc/infer_response.h"
#include "engine/core/allocate.h"
#include "engine/core/system/host.h"
#include "engine/core/text/patterns.h"
#include "engine/json/json_memory.h"
#include "server/grpc/grpc_transport.h"

#include <stdlib.h>

enum {
    MAX_HEADER_BYTES = 8 * 1024
};

/* All other headers are passed over. */
static const struct span header_names[HEADER_COUNT] = {
    [HEADER_METHOD] = SPAN_INITIALISER(":method"),
    [HEADER_PATH] = SPAN_INITIALISER(":path"),
    [HEADER_CONTENT_TYPE] = SPAN_INITIALISER("content-type"),
    [HEADER_TIMEOUT] = SPAN_INITIALISER("grpc-timeout"),
    [HEADER_ENCODING] = SPAN_INITIALISER("grpc-encoding"),
    [HEADER_ACCEPT_ENCODING] = SPAN_INITIALISER("grpc-accept-encoding"),
    [HEADER_ERRORS_END_STREAM] = SPAN_INITIALISER("triton_grpc_error"),
    [HEADER_AUTHORIZATION] = SPAN_INITIALISER("authorization"),
    [HEADER_REQUEST_ID] = SPAN_INITIALISER("x-request-id"),
    [HEADER_TRACEPARENT] = SPAN_INITIALISER("traceparent"),
};

void grpc_stream_add_header(struct grpc_stream *stream, nghttp2_rcbuf *name, nghttp2_rcbuf *value)
{
    nghttp2_vec given = nghttp2_rcbuf_get_buf(name);
    for (int header = 0; header < HEADER_COUNT; header++) {
        if (stream->headers[header] ||
            !span_equals(span_at(given.base, given.len), header_names[header])) {
            continue;
        }
        if (nghttp2_rcbuf_get_buf(value).len > MAX_HEADER_BYTES) {
            stream->oversized_header = header_names[header].bytes;
        } else {
            nghttp2_rcbuf_incref(value);
            stream->headers[header] = value;
        }
    }
}

const char *grpc_stream_header(const struct grpc_stream *stream, enum grpc_header header)
{
    nghttp2_rcbuf *value = stream->headers[header];
    return value ? (const char *)nghttp2_rcbuf_get_buf(value).base : NULL;
}

/* Every client accepts gzip, so only one that compresses its own messages is taken to want it. */
enum content_coding grpc_stream_reply_coding(const struct grpc_stream *stream)
{
    const char *accepted = grpc_stream_header(stream, HEADER_ACCEPT_ENCODING);
    enum content_coding coding = coding_for_reply(grpc_stream_header(stream, HEADER_ENCODING));
    return accepted && strstr(accepted, coding_name(coding)) ? coding : CODING_IDENTITY;
}

bool grpc_stream_has_grpc_type(const struct grpc_stream *stream)
{
    const char *type = grpc_stream_header(stream, HEADER_CONTENT_TYPE);
    return type && (strcmp(type, "application/grpc") == 0 ||
                    matches_any(type, STRINGS("application/grpc+proto", "application/grpc;*")));
}

bool grpc_stream_read_headers(struct grpc_stream *stream, struct error *error)
{
    if (stream->oversized_header) {
        return FAIL(error, ERROR_TOO_LARGE, "the header %s is over %s", stream->oversized_header,
                    size_text(MAX_HEADER_BYTES).text);
    }
    if (!grpc_stream_has_grpc_type(stream)) {
        return FAIL(
            error, ERROR_INVALID_ARGUMENT,
            "the server's --grpc-port takes only application/grpc: send HTTP to its --port");
    }
    const char *timeout = grpc_stream_header(stream, HEADER_TIMEOUT);
    uint64_t duration_ns;
    if (timeout && !grpc_read_timeout(timeout, &duration_ns, error)) {
        return false;
    }
    stream->deadline_ns = timeout ? stream->intake_start_ns + duration_ns : 0;
    return true;
}

static const char *find_header(const struct call *call, const char *name)
{
    const struct grpc_call *grpc = (const struct grpc_call *)call;
    const struct grpc_stream *stream = grpc->stream;
    if (strcmp(name, "Content-Encoding") == 0) {
        /* A handler that runs no model inflates its small message itself. */
        bool is_inflated = grpc->is_compressed && call->route->handler->read;
        return is_inflated ? grpc_stream_header(stream, HEADER_ENCODING) : NULL;
    }
    if (strcmp(name, "Accept-Encoding") == 0) {
        enum content_coding coding = grpc_stream_reply_coding(stream);
        return coding == CODING_IDENTITY ? NULL : coding_name(coding);
    }
    for (int header = 0; header < HEADER_COUNT; header++) {
        if (strcasecmp(name, header_names[header].bytes) == 0) {
            return grpc_stream_header(stream, header);
        }
    }
    return NULL;
}

bool grpc_call_reply_packed(struct call *call, char *bytes, size_t size_bytes)
{
    free(call->reply.owned_text);
    call->reply.owned_text = bytes;
    ((struct grpc_call *)call)->packed = span_at(bytes, size_bytes);
    return bytes != NULL;
}

static bool encode_document(struct call *call, json_t *document, struct error *error)
{
    struct grpc_call *grpc = (struct grpc_call *)call;
    const struct grpc_method *method = grpc->stream->method;
    if (method->reply_key) {
        document = json_with_member(json_object(), method->reply_key, document);
    }
    const ProtobufCMessage *message =
        JSON_CHECK(document, error)
            ? proto_from_json(method->reply_type, document, &grpc->region, error)
            : NULL;
    size_t size_bytes = 0;
    char *bytes = message ? proto_pack(message, &size_bytes, error) : NULL;
    json_decref(document);
    return grpc_call_reply_packed(call, bytes, size_bytes);
}

static void suspend(struct call *call)
{
    ((struct grpc_call *)call)->is_suspended = true;
}

static void resume(struct call *call)
{
    struct grpc_call *grpc = (struct grpc_call *)call;
    grpc_loop_resume(grpc->stream->loop, grpc);
}

static bool has_gone(const struct call *call)
{
    return ((const struct grpc_call *)call)->stream->is_over;
}

static bool send_reply(struct call *call, struct error *error)
{
    (void)error;
    ((struct grpc_call *)call)->is_answered = true;
    return true;
}

/* As with Triton, a stream of inferences goes on after one has failed, unless its client asks
 * otherwise. It does end if no later request could succeed on it. */
static bool can_go_on(const struct grpc_call *grpc)
{
    const struct grpc_stream *stream = grpc->stream;
    const struct call *call = &grpc->call;
    const char *choice = grpc_stream_header(stream, HEADER_ERRORS_END_STREAM);
    return stream->method->kind == METHOD_STREAM && call->route->handler->read &&
           stream->has_sent_headers && !(choice && strcasecmp(choice, "true") == 0) &&
           (call->is_in_flight || call->service->in_flight.state == IN_FLIGHT_OPEN) &&
           connection_take_slot(stream->connection->slot);
}

static bool pack_failure(struct grpc_call *grpc)
{
    struct call *call = &grpc->call;
    char message[ESCAPE_MAX_GROWTH * sizeof call->error.message];
    escape_text(message, sizeof message, call->error.message, ESCAPE_TO_UTF8);
    struct error_body details;
    error_body_format(&details, &call->error, call->request_id,
                      call->service->options->hides_error_locations);
    struct error no_memory;
    size_t size_bytes;
    char *bytes = infer_response_pack_failure(json_string_value(grpc->id), message, details.text,
                                              &size_bytes, &no_memory);
    return grpc_call_reply_packed(call, bytes, size_bytes);
}

static bool send_error(struct call *call)
{
    struct grpc_call *grpc = (struct grpc_call *)call;
    grpc->ends_stream = !can_go_on(grpc) || !pack_failure(grpc);
    grpc->is_answered = true;
    return true;
}

static const struct transport grpc_transport = {
    .header = find_header,
    .encode_document = encode_document,
    .suspend = suspend,
    .resume = resume,
    .has_gone = has_gone,
    .send_reply = send_reply,
    .send_error = send_error,
};

static bool check_flag(const struct grpc_stream *stream, uint8_t flag, struct error *error)
{
    const char *name = grpc_stream_header(stream, HEADER_ENCODING);
    enum content_coding coding;
    if (flag == 1 && !coding_of_request(name, &coding, error)) {
        return FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                    "grpc-encoding '%.40s' is not supported: use gzip, deflate or none", name);
    }
    return flag == 0 || (flag == 1 && coding != CODING_IDENTITY) ||
           FAIL(error, ERROR_INVALID_ARGUMENT,
                "a message begins with the byte 0, or with 1 if grpc-encoding names its "
                "compression, "
                "but this one begins with %d",
                flag);
}

static bool check_slot(const struct grpc_stream *stream, struct error *error)
{
    if (connection_take_slot(stream->connection->slot) || stream->method->route.is_probe) {
        return true;
    }
    stream->loop->service->connections.refused++;
    return FAIL(error, ERROR_OVERLOADED, "the server has all the connections that it takes");
}

struct grpc_call *grpc_call_begin(struct grpc_stream *stream, uint8_t flag, size_t size_bytes,
                                  struct span start, const struct error *refusal)
{
    struct error error;
    struct grpc_call *grpc = ALLOCATE(struct grpc_call, 1, &error);
    if (!grpc) {
        grpc_reply_end(stream, &error);
        return NULL;
    }
    grpc->stream = stream;
    grpc->is_compressed = flag != 0;
    TAILQ_INSERT_TAIL(&stream->calls, grpc, link);
    stream->call_count++;

    struct call *call = &grpc->call;
    call->service = stream->loop->service;
    call->transport = &grpc_transport;
    call->route = &stream->method->route;
    if (refusal) {
        call->error = *refusal;
    }
    call->has_failed =
        refusal || !check_flag(stream, flag, &call->error) || !check_slot(stream, &call->error);
    if (stream->method->preview && !grpc->is_compressed) {
        stream->method->preview(grpc, start);
    }
    const char *method = grpc_stream_header(stream, HEADER_METHOD);
    const char *path = grpc_stream_header(stream, HEADER_PATH);
    call_begin(call,
               &(struct request_line){method ? method : "", path ? path : "",
                                      (struct sockaddr *)&stream->connection->client, size_bytes});
    return grpc;
}

void grpc_call_end(struct grpc_call *call)
{
    TAILQ_REMOVE(&call->stream->calls, call, link);
    call->stream->call_count--;
    call_end(&call->call);
    region_release(&call->region);
    json_decref(call->id);
    free(call);
}

void grpc_stream_drop_calls(struct grpc_stream *stream)
{
    stream->is_over = true;
    stream->receiving = NULL;
    struct grpc_call *call = TAILQ_FIRST(&stream->calls);
    for (struct grpc_call *next; call; call = next) {
        next = TAILQ_NEXT(call, link);
        if (!call->is_suspended) {
            grpc_call_end(call);
        }
    }
}
