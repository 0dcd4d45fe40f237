/* Calls over gRPC. A loop is a thread with many connections, a connection has many streams, and
 * each message that comes on a stream is one call. A stream answers its calls in the order they
 * came.
 *
 * All of it belongs to the loop's thread, but for a suspended call and what is marked otherwise. */
#pragma once

#include "api/grpc/proto_message.h"
#include "server/call/transport.h"
#include "server/net/channel.h"

#include <nghttp2/nghttp2.h>
#include <sys/queue.h>

enum grpc_method_kind {
    METHOD_UNARY,
    METHOD_WATCH,  /* one request, which is answered again whenever readiness changes */
    METHOD_STREAM, /* a reply for each of many requests */
};

struct grpc_call;

struct grpc_method {
    struct route route;
    enum grpc_method_kind kind;
    const ProtobufCMessageDescriptor *request_type;
    const ProtobufCMessageDescriptor *reply_type;
    const struct handler *shared_handler; /* an HTTP route's, whose JSON becomes the reply */
    const char *reply_key;                /* the field that holds that JSON; NULL for all fields */
    /* Looks at the start of an uncompressed message, before its call begins. May be NULL. */
    void (*preview)(struct grpc_call *call, struct span start);
};

/* For a path that no method has, this is one that fails. */
const struct grpc_method *grpc_method_find(const char *path);

enum {
    PREFIX_BYTES = 5, /* a message's flag of compression, and its length */
    PREVIEW_BYTES = 512,
};

struct grpc_call {
    struct call call;
    struct grpc_stream *stream;
    TAILQ_ENTRY(grpc_call) link;
    struct grpc_call *next_resumed; /* under the loop's lock */
    bool is_compressed;
    bool is_suspended;
    bool is_answered;
    bool ends_stream; /* with its error, and no message */

    /* For its handler. */
    struct region region;
    const ProtobufCMessage *request; /* unless it holds tensors */
    json_t *id;                      /* a string, for the reply to a failure on a stream; or NULL */
    struct span packed;              /* the reply, if that is the call's owned_text */

    size_t sent_bytes; /* of the reply, with its prefix */
};

enum grpc_header {
    HEADER_METHOD,
    HEADER_PATH,
    HEADER_CONTENT_TYPE,
    HEADER_TIMEOUT,
    HEADER_ENCODING,
    HEADER_ACCEPT_ENCODING,
    HEADER_ERRORS_END_STREAM,
    HEADER_AUTHORIZATION,
    HEADER_REQUEST_ID,
    HEADER_TRACEPARENT,
    HEADER_COUNT,
};

/* It outlives its connection for as long as one of its calls is suspended. */
struct grpc_stream {
    struct grpc_loop *loop;
    struct grpc_connection *connection; /* NULL once HTTP/2 has closed the stream */
    LIST_ENTRY(grpc_stream) link;
    int32_t id;

    /* Fixed before the first call, so any thread may read them. */
    nghttp2_rcbuf *headers[HEADER_COUNT];
    const char *oversized_header; /* its name, or NULL */
    const struct grpc_method *method;
    uint64_t deadline_ns; /* 0 for none */

    atomic_bool is_over; /* no more is read or sent; any thread may read this */
    TAILQ_HEAD(, grpc_call) calls;
    size_t call_count;
    size_t
        call_limit; /* follows how fast they are answered, so that a stream never floods a model */

    /* The message that is arriving. */
    char start[PREFIX_BYTES + PREVIEW_BYTES];
    size_t start_bytes;
    size_t left_bytes;           /* after its start */
    struct grpc_call *receiving; /* NULL if the rest is thrown away */
    struct byte_builder held;    /* what no call can take yet; the stream's window bounds it */
    size_t held_offset_bytes;
    bool has_had_message;
    bool has_client_finished;

    /* Since when the client has kept a message, or a reply, waiting; or 0. */
    uint64_t intake_start_ns;
    uint64_t reply_start_ns;
    bool has_sent_headers;

    bool watches_readiness;
    bool was_ready;
};

struct grpc_connection {
    struct grpc_loop *loop;
    LIST_ENTRY(grpc_connection) link;
    struct grpc_connection *next_flushed;
    bool awaits_flush;
    struct channel channel;
    struct connection *slot;
    struct sockaddr_storage client;
    nghttp2_session *session;
    LIST_HEAD(, grpc_stream) streams;
    size_t stream_count;

    bool has_read;
    bool awaits_room; /* in the socket */
    bool has_failed;
    uint64_t opened_ns;
    uint64_t idle_start_ns;       /* when it last had a stream */
    uint64_t congestion_start_ns; /* when all was last sent, or 0 if all is */
    uint64_t closing_ns;          /* when it is closed at the latest; 0 until it begins to leave */
};

struct grpc_loop {
    struct service *service;
    struct connections *slots;
    const struct tls_identity *identity;
    int epoll;
    int wake_event;
    LIST_HEAD(, grpc_connection) connections;

    pthread_mutex_t lock;
    struct grpc_call *resumed; /* under the lock, newest first */
};

/* Any thread may call this. */
void grpc_loop_resume(struct grpc_loop *loop, struct grpc_call *call);

/* grpc_connection.c */

/* Takes over the descriptor. NULL for lack of memory. */
struct grpc_connection *grpc_connection_open(struct grpc_loop *loop, int descriptor,
                                             const struct sockaddr_storage *client);
void grpc_connection_close(struct grpc_connection *connection);

/* `buffer` is scratch space. */
void grpc_connection_read(struct grpc_connection *connection, char *buffer, size_t capacity_bytes);

/* Applies deadlines and timeouts. With `should_leave`, it ends all streams and says goodbye. */
void grpc_connection_review(struct grpc_connection *connection, bool should_leave, uint64_t now_ns);

/* Sends what any of the above has left to send. False if the connection should be closed. */
bool grpc_connection_flush(struct grpc_connection *connection);

/* grpc_stream.c */

/* NULL for lack of memory. */
struct grpc_stream *grpc_stream_open(struct grpc_connection *connection, int32_t id);
void grpc_stream_add_header(struct grpc_stream *stream, nghttp2_rcbuf *name, nghttp2_rcbuf *value);
void grpc_stream_end_headers(struct grpc_stream *stream);
void grpc_stream_receive(struct grpc_stream *stream, struct span bytes);

/* Takes what is held, and offers what is answered. Call it after anything else has changed. */
void grpc_stream_advance(struct grpc_stream *stream);

/* Ends the first call, whose reply has gone out, and goes on. */
void grpc_stream_note_sent(struct grpc_stream *stream);
void grpc_stream_review(struct grpc_stream *stream, uint64_t now_ns);

/* Each may free the stream. */
void grpc_stream_resume(struct grpc_call *call);
void grpc_stream_close(struct grpc_stream *stream);

/* grpc_call.c */

/* NULL if the request has no such header. */
const char *grpc_stream_header(const struct grpc_stream *stream, enum grpc_header header);

/* The coding of the stream's replies, where they are large enough to be compressed. */
enum content_coding grpc_stream_reply_coding(const struct grpc_stream *stream);

bool grpc_stream_has_grpc_type(const struct grpc_stream *stream);

/* Checks the headers, and sets the deadline. */
bool grpc_stream_read_headers(struct grpc_stream *stream, struct error *error);

/* Queues and begins the call for a message of which `start` has come, after its prefix. `refusal`
 * may be NULL. Without the memory for a call, it ends the stream and returns NULL. */
struct grpc_call *grpc_call_begin(struct grpc_stream *stream, uint8_t flag, size_t size_bytes,
                                  struct span start, const struct error *refusal);
void grpc_call_end(struct grpc_call *call);

/* Makes the bytes the reply, and takes them over. Fails if they are NULL. */
bool grpc_call_reply_packed(struct call *call, char *bytes, size_t size_bytes);

/* Marks the stream as over, and ends those of its calls that are not suspended. */
void grpc_stream_drop_calls(struct grpc_stream *stream);

/* grpc_reply.c */

/* `call` is the only one that the stream will answer, or NULL. */
void grpc_reply_begin(struct grpc_stream *stream, const struct grpc_call *call);

/* Has nghttp2 send the first call's answer, if there is one. */
void grpc_reply_offer(struct grpc_stream *stream);

/* Sends the status, which is OK if `error` is NULL, and drops the calls. */
void grpc_reply_end(struct grpc_stream *stream, const struct error *error);

int grpc_reply_send_data(nghttp2_session *session, nghttp2_frame *frame,
                         const uint8_t *frame_header, size_t size_bytes,
                         nghttp2_data_source *source, void *context);
