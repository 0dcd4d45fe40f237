/* A stream's headers, messages and status on their way out. A message goes from its call's memory
 * to the socket. */
#include "api/grpc/grpc_status.h"
#include "engine/core/allocate.h"
#include "engine/core/system/host.h"
#include "server/grpc/grpc_transport.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <sys/param.h>

enum {
    FRAME_HEADER_BYTES = 9,
    MAX_HEADER_COUNT = 12,
};

/* It borrows the values until it is submitted. */
struct header_list {
    nghttp2_nv items[MAX_HEADER_COUNT];
    size_t count;
    char timing[TIMING_TEXT_BYTES];
};

static void add_header(struct header_list *list, const char *name, const char *value, uint8_t flags)
{
    list->items[list->count++] = (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name),
                                              strlen(value), flags | NGHTTP2_NV_FLAG_NO_COPY_NAME};
}

static void add_literal(struct header_list *list, const char *name, const char *value)
{
    add_header(list, name, value, NGHTTP2_NV_FLAG_NO_COPY_VALUE);
}

/* A value that differs each time would only push the others out of HTTP/2's table. */
static void add_unique(struct header_list *list, const char *name, const char *value)
{
    add_header(list, name, value, NGHTTP2_NV_FLAG_NO_INDEX);
}

static void add_opening(struct header_list *list, const struct grpc_stream *stream)
{
    add_literal(list, ":status", grpc_stream_has_grpc_type(stream) ? "200" : "415");
    add_literal(list, "content-type", "application/grpc");
    add_literal(list, "grpc-accept-encoding", "identity,gzip,deflate");
    enum content_coding coding = grpc_stream_reply_coding(stream);
    if (coding != CODING_IDENTITY) {
        add_literal(list, "grpc-encoding", coding_name(coding));
    }
}

static void add_account(struct header_list *list, const struct call *call)
{
    if (call->model_version[0]) {
        add_header(list, "brine-model-version", call->model_version, NGHTTP2_NV_FLAG_NONE);
    }
    add_unique(list, "x-request-id", call->request_id);
    call_format_timing(call, list->timing);
    add_unique(list, "server-timing", list->timing);
}

/* nghttp2 fails only for lack of memory, after which the client could wait for ever. */
static void check_submitted(struct grpc_stream *stream, int result)
{
    stream->connection->has_failed = stream->connection->has_failed || result != 0;
}

/* The first call, if its answer is a message. */
static struct grpc_call *find_sendable(const struct grpc_stream *stream)
{
    struct grpc_call *call = TAILQ_FIRST(&stream->calls);
    return !stream->is_over && call && call->is_answered && !call->ends_stream ? call : NULL;
}

static size_t message_bytes(const struct grpc_call *call)
{
    return call->packed.bytes ? call->packed.size_bytes
                              : reply_body_size_bytes(&call->call.reply.body);
}

/* nghttp2 declares the buffer, and with NO_COPY leaves the bytes to grpc_reply_send_data(). */
// NOLINTNEXTLINE(readability-non-const-parameter)
static ssize_t measure_data(nghttp2_session *session, int32_t id, uint8_t *buffer,
                            size_t room_bytes, uint32_t *flags, nghttp2_data_source *source,
                            void *context)
{
    (void)session;
    (void)id;
    (void)buffer;
    (void)context;
    const struct grpc_call *call = find_sendable(source->ptr);
    if (!call) {
        return NGHTTP2_ERR_DEFERRED;
    }
    *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
    size_t left_bytes = PREFIX_BYTES + message_bytes(call) - call->sent_bytes;
    return (ssize_t)MIN(room_bytes, left_bytes);
}

static void write_frame(struct channel *channel, struct span frame_header, struct grpc_call *call,
                        size_t size_bytes)
{
    const struct reply_body *body = &call->call.reply.body;
    char prefix[PREFIX_BYTES] = {(char)(body->coding != CODING_IDENTITY)};
    uint32_t length = htonl((uint32_t)message_bytes(call));
    memcpy(prefix + 1, &length, sizeof length);
    struct span parts[1 + MAX_REPLY_PARTS];
    parts[0] = span_at(prefix, sizeof prefix);
    parts[1] = call->packed;
    size_t part_count = 1 + (call->packed.bytes ? 1 : reply_body_list_parts(body, parts + 1));

    struct span pieces[CHANNEL_MAX_PIECES] = {frame_header};
    size_t count = 1;
    size_t skipped_bytes = call->sent_bytes;
    call->sent_bytes += size_bytes;
    for (size_t i = 0; i < part_count; i++) {
        if (count == CHANNEL_MAX_PIECES) {
            channel_write(channel, pieces, count);
            count = 0;
        }
        pieces[count] = span_first(span_after(parts[i], skipped_bytes), size_bytes);
        skipped_bytes -= MIN(skipped_bytes, parts[i].size_bytes);
        size_bytes -= pieces[count].size_bytes;
        count += pieces[count].size_bytes > 0;
    }
    channel_write(channel, pieces, count);
}

int grpc_reply_send_data(nghttp2_session *session, nghttp2_frame *frame,
                         const uint8_t *frame_header, size_t size_bytes,
                         nghttp2_data_source *source, void *context)
{
    (void)session;
    (void)frame;
    struct grpc_connection *connection = context;
    struct grpc_stream *stream = source->ptr;
    struct grpc_call *call = TAILQ_FIRST(&stream->calls);
    write_frame(&connection->channel, span_at(frame_header, FRAME_HEADER_BYTES), call, size_bytes);
    if (call->sent_bytes == PREFIX_BYTES + message_bytes(call)) {
        grpc_stream_note_sent(stream);
    }
    connection->awaits_room = channel_is_congested(&connection->channel);
    return connection->awaits_room ? NGHTTP2_ERR_PAUSE : 0;
}

void grpc_reply_begin(struct grpc_stream *stream, const struct grpc_call *call)
{
    struct header_list list = {.count = 0};
    add_opening(&list, stream);
    if (call) {
        add_account(&list, &call->call);
    }
    stream->has_sent_headers = true;
    nghttp2_data_provider provider = {{.ptr = stream}, measure_data};
    check_submitted(stream, nghttp2_submit_response(stream->connection->session, stream->id,
                                                    list.items, list.count, &provider));
}

static void submit_status(struct grpc_stream *stream, struct header_list *list)
{
    nghttp2_session *session = stream->connection->session;
    check_submitted(
        stream, stream->has_sent_headers
                    ? nghttp2_submit_trailer(session, stream->id, list->items, list->count)
                    : nghttp2_submit_response(session, stream->id, list->items, list->count, NULL));
}

/* `call` is the one that has failed, or NULL. */
static void submit_failure(struct grpc_stream *stream, const struct error *error,
                           const struct call *call)
{
    struct header_list list = {.count = 0};
    if (!stream->has_sent_headers) {
        add_opening(&list, stream);
    }
    if (call) {
        add_account(&list, call);
    }
    char status[8];
    char message[GRPC_MAX_TRAILER_BYTES];
    char details[GRPC_MAX_TRAILER_BYTES];
    snprintf(status, sizeof status, "%d", error_grpc_status(error->code));
    grpc_format_message(message, error->message);
    grpc_format_details(details, error, call ? call->request_id : NULL,
                        stream->loop->service->options->hides_error_locations);
    add_unique(&list, "grpc-status", status);
    add_unique(&list, "grpc-message", message);
    add_unique(&list, "brine-error", details);
    submit_status(stream, &list);
}

void grpc_reply_end(struct grpc_stream *stream, const struct error *error)
{
    if (stream->is_over) {
        return;
    }
    nghttp2_session *session = stream->connection->session;
    const struct grpc_call *first = TAILQ_FIRST(&stream->calls);
    if (first && first->sent_bytes > 0) { /* no status may follow half of a message */
        check_submitted(stream, nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, stream->id,
                                                          NGHTTP2_CANCEL));
    } else if (error) {
        submit_failure(stream, error, first && first->ends_stream ? &first->call : NULL);
    } else {
        struct header_list list = {.count = 0};
        add_literal(&list, "grpc-status", "0");
        submit_status(stream, &list);
    }
    /* Like HTTP's "Connection: close", this sends the client's next call to another replica. */
    if (stream->loop->service->is_stopping) {
        nghttp2_submit_shutdown_notice(session);
    }
    grpc_stream_drop_calls(stream);
}

void grpc_reply_offer(struct grpc_stream *stream)
{
    const struct grpc_call *call = TAILQ_FIRST(&stream->calls);
    if (stream->is_over || !call || !call->is_answered || stream->reply_start_ns) {
        return;
    }
    if (call->ends_stream) {
        grpc_reply_end(stream, &call->call.error);
        return;
    }
    stream->reply_start_ns = host_monotonic_ns();
    if (!stream->has_sent_headers) {
        grpc_reply_begin(stream, call);
    } else if (nghttp2_session_resume_data(stream->connection->session, stream->id) ==
               NGHTTP2_ERR_NOMEM) {
        stream->connection->has_failed = true;
    }
}
