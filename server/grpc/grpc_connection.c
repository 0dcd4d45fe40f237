/* One client's HTTP/2 session, and how long it may keep the server waiting. */
#include "engine/core/allocate.h"
#include "engine/core/system/host.h"
#include "server/grpc/grpc_transport.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    MAX_STREAM_COUNT = 256,
    /* The most that a client can send of a message that no call takes yet. */
    STREAM_WINDOW_BYTES = 2 * 1024 * 1024,
    MAX_FRAME_BYTES = 1024 * 1024,
    MAX_SENT_FRAME_BYTES = 256 * 1024,
    /* Only a client that sends and never reads has more frames waiting for it. */
    MAX_UNSENT_FRAME_COUNT = 16 * MAX_STREAM_COUNT,
    OVERFLOW_SECONDS = 1,
    LEAVING_SECONDS = 2,
};

static struct grpc_stream *find_stream(nghttp2_session *session, int32_t id)
{
    struct grpc_stream *stream = id ? nghttp2_session_get_stream_user_data(session, id) : NULL;
    return stream && !stream->is_over ? stream : NULL;
}

static bool opens_stream(const nghttp2_frame *frame)
{
    return frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST;
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *connection)
{
    if (!opens_stream(frame)) {
        return 0;
    }
    struct grpc_stream *stream = grpc_stream_open(connection, frame->hd.stream_id);
    if (!stream) { /* a client repeats a call that is refused this way */
        nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, frame->hd.stream_id,
                                  NGHTTP2_REFUSED_STREAM);
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    return nghttp2_session_set_stream_user_data(session, frame->hd.stream_id, stream);
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, nghttp2_rcbuf *name,
                     nghttp2_rcbuf *value, uint8_t flags, void *connection)
{
    (void)flags;
    (void)connection;
    struct grpc_stream *stream = find_stream(session, frame->hd.stream_id);
    if (stream && opens_stream(frame)) {
        grpc_stream_add_header(stream, name, value);
    }
    return 0;
}

static bool ends_stream(const nghttp2_frame *frame)
{
    return (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
           (frame->hd.flags & NGHTTP2_FLAG_END_STREAM);
}

static int on_frame_received(nghttp2_session *session, const nghttp2_frame *frame, void *connection)
{
    (void)connection;
    struct grpc_stream *stream = find_stream(session, frame->hd.stream_id);
    if (stream && opens_stream(frame)) {
        grpc_stream_end_headers(stream);
    }
    if (stream && ends_stream(frame)) {
        stream->has_client_finished = true;
        grpc_stream_advance(stream);
    }
    return 0;
}

/* Only a stream's own window ever holds its client back, so that no stream delays another. */
static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *bytes,
                   size_t size_bytes, void *connection)
{
    (void)flags;
    (void)connection;
    struct grpc_stream *stream = find_stream(session, id);
    if (stream) {
        grpc_stream_receive(stream, span_at(bytes, size_bytes));
    }
    return nghttp2_session_consume_connection(session, size_bytes) ? NGHTTP2_ERR_CALLBACK_FAILURE
                                                                   : 0;
}

/* A client that has its status need send no more. */
static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *connection)
{
    (void)connection;
    int32_t id = frame->hd.stream_id;
    if (ends_stream(frame) && nghttp2_session_get_stream_remote_close(session, id) == 0) {
        nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, id, NGHTTP2_NO_ERROR);
    }
    return 0;
}

static int on_stream_closed(nghttp2_session *session, int32_t id, uint32_t code, void *connection)
{
    (void)code;
    (void)connection;
    struct grpc_stream *stream = nghttp2_session_get_stream_user_data(session, id);
    if (stream) {
        grpc_stream_close(stream);
    }
    return 0;
}

/* Without this, nghttp2 sends frames of 16 KiB, whatever the client takes. */
static ssize_t choose_frame_size(nghttp2_session *session, uint8_t type, int32_t id,
                                 int32_t session_window_bytes, int32_t stream_window_bytes,
                                 uint32_t max_frame_bytes, void *connection)
{
    (void)session;
    (void)type;
    (void)id;
    (void)connection;
    return MIN(MIN(session_window_bytes, stream_window_bytes),
               (int32_t)MIN(max_frame_bytes, MAX_SENT_FRAME_BYTES));
}

static void set_callbacks(nghttp2_session_callbacks *callbacks)
{
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback2(callbacks, on_header);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame_received);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
    nghttp2_session_callbacks_set_data_source_read_length_callback(callbacks, choose_frame_size);
    nghttp2_session_callbacks_set_send_data_callback(callbacks, grpc_reply_send_data);
}

static bool start_session(struct grpc_connection *connection)
{
    static const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, MAX_STREAM_COUNT},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, STREAM_WINDOW_BYTES},
        {NGHTTP2_SETTINGS_MAX_FRAME_SIZE, MAX_FRAME_BYTES},
    };
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *option = NULL;
    nghttp2_session *session = NULL;
    if (nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&option) == 0) {
        set_callbacks(callbacks);
        nghttp2_option_set_no_auto_window_update(option, true);
        nghttp2_option_set_no_closed_streams(option, true);
        if (nghttp2_session_server_new2(&session, callbacks, connection, option) == 0) {
            connection->session = session;
        }
    }
    nghttp2_option_del(option);
    nghttp2_session_callbacks_del(callbacks);
    return connection->session &&
           nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, settings, COUNT_OF(settings)) == 0 &&
           nghttp2_session_set_local_window_size(session, NGHTTP2_FLAG_NONE, 0,
                                                 MAX_STREAM_COUNT * STREAM_WINDOW_BYTES) == 0;
}

struct grpc_connection *grpc_connection_open(struct grpc_loop *loop, int descriptor,
                                             const struct sockaddr_storage *client)
{
    struct grpc_connection *connection = calloc(1, sizeof *connection);
    if (!connection) {
        close(descriptor);
        return NULL;
    }
    connection->loop = loop;
    connection->client = *client;
    connection->opened_ns = connection->idle_start_ns = host_monotonic_ns();
    LIST_INSERT_HEAD(&loop->connections, connection, link);
    connection->slot = connection_open(loop->slots, descriptor);
    /* Streams are timed one by one, in the reviews. */
    connection_enter(connection->slot, AWAITING_NOTHING);
    if (!channel_open(&connection->channel, descriptor, loop->identity, "h2") ||
        !connection->slot || !start_session(connection)) {
        grpc_connection_close(connection);
        return NULL;
    }
    return connection;
}

void grpc_connection_close(struct grpc_connection *connection)
{
    struct grpc_stream *stream = LIST_FIRST(&connection->streams);
    for (struct grpc_stream *next; stream; stream = next) {
        next = LIST_NEXT(stream, link);
        grpc_stream_close(stream);
    }
    nghttp2_session_del(connection->session);
    connection_close(connection->slot);
    channel_close(&connection->channel);
    LIST_REMOVE(connection, link);
    free(connection);
}

static void refuse_http1(struct channel *channel)
{
    static const struct span reply = SPAN_INITIALISER(
        "HTTP/1.1 400 Bad Request\r\nConnection: close\r\nContent-Type: application/json\r\n\r\n"
        "{\"error\":\"this is the server's --grpc-port: send HTTP to its --port\","
        "\"code\":\"invalid_argument\"}");
    channel_write(channel, &reply, 1);
    channel_flush(channel);
}

void grpc_connection_read(struct grpc_connection *connection, char *buffer, size_t capacity_bytes)
{
    ssize_t result = channel_read(&connection->channel, buffer, capacity_bytes);
    if (result > 0) {
        connection->has_read = true;
        result = nghttp2_session_mem_recv(connection->session, (uint8_t *)buffer, (size_t)result);
    }
    if (result == NGHTTP2_ERR_BAD_CLIENT_MAGIC) {
        refuse_http1(&connection->channel);
    }
    connection->has_failed =
        connection->has_failed || result < 0 ||
        nghttp2_session_get_outbound_queue_size(connection->session) > MAX_UNSENT_FRAME_COUNT;
}

/* The goodbye names the last stream that was seen, so the client may safely repeat any later one.
 */
static void leave(struct grpc_connection *connection, const char *reason, uint64_t now_ns)
{
    struct error error;
    RAISE(&error, ERROR_INVALID_STATE, "%s", reason);
    for (struct grpc_stream *stream = LIST_FIRST(&connection->streams); stream;
         stream = LIST_NEXT(stream, link)) {
        grpc_reply_end(stream, &error);
    }
    nghttp2_session *session = connection->session;
    nghttp2_submit_goaway(session, NGHTTP2_FLAG_NONE,
                          nghttp2_session_get_last_proc_stream_id(session), NGHTTP2_NO_ERROR, NULL,
                          0);
    connection->closing_ns = now_ns + LEAVING_SECONDS * NS_PER_SECOND;
}

void grpc_connection_review(struct grpc_connection *connection, bool should_leave, uint64_t now_ns)
{
    struct service *service = connection->loop->service;
    uint64_t timeout_ns = service->options->client_timeout_seconds * NS_PER_SECOND;
    if (connection->stream_count > 0) {
        connection->idle_start_ns = now_ns;
    }
    if (connection->closing_ns) {
        connection->has_failed = connection->has_failed || now_ns >= connection->closing_ns;
    } else if (connection->congestion_start_ns &&
               now_ns >= connection->congestion_start_ns + timeout_ns) {
        service->connections.slow++;
        connection->has_failed = true;
    } else if (should_leave) {
        leave(connection, "the server has stopped", now_ns);
    } else if (!connection_take_slot(connection->slot) &&
               now_ns >= connection->opened_ns + OVERFLOW_SECONDS * NS_PER_SECOND) {
        leave(connection, "the server has all the connections that it takes", now_ns);
    } else if (now_ns >= connection->idle_start_ns + timeout_ns) {
        leave(connection, "the connection was idle", now_ns);
    }
    for (struct grpc_stream *stream = LIST_FIRST(&connection->streams); stream;
         stream = LIST_NEXT(stream, link)) {
        grpc_stream_review(stream, now_ns);
    }
}

/* False if the socket filled up first. */
static bool write_frames(struct grpc_connection *connection)
{
    struct channel *channel = &connection->channel;
    while (!channel_is_congested(channel)) {
        const uint8_t *bytes;
        connection->awaits_room = false;
        ssize_t result = nghttp2_session_mem_send(connection->session, &bytes);
        if (result <= 0) {
            connection->has_failed = connection->has_failed || result < 0;
            return !connection->awaits_room;
        }
        channel_write(channel, &(struct span){(const char *)bytes, (size_t)result}, 1);
    }
    return false;
}

bool grpc_connection_flush(struct grpc_connection *connection)
{
    if (connection->has_failed) {
        return false;
    }
    struct channel *channel = &connection->channel;
    bool has_written_all = !connection->has_read || write_frames(connection);
    channel_flush(channel);
    connection->awaits_room = !has_written_all || channel->unsent_bytes > 0;
    if (channel->unsent_bytes == 0) {
        connection->congestion_start_ns = 0;
    } else if (!connection->congestion_start_ns) {
        connection->congestion_start_ns = host_monotonic_ns();
    }
    bool is_finished = connection->closing_ns || (!nghttp2_session_want_read(connection->session) &&
                                                  !nghttp2_session_want_write(connection->session));
    return !connection->has_failed && !channel->has_failed &&
           !(is_finished && has_written_all && channel_is_delivered(channel));
}
