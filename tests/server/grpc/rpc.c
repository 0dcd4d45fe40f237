#include "tests/server/grpc/rpc.h"

#include "api/wire/compression.h"
#include "engine/core/region.h"
#include "server/net/sockets.h"
#include "tests/server/harness/digits.h"

#include <arpa/inet.h>
#include <criterion/criterion.h>
#include <errno.h>
#include <gnutls/gnutls.h>
#include <netinet/tcp.h>
#include <nghttp2/nghttp2.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    PREFIX_BYTES = 5,
    MAX_CONNECTION_COUNT = 4,
};

static struct region kept;
static struct error error;

static struct client {
    gnutls_session_t tls;
    nghttp2_session *session;
    int descriptor;
    bool has_goodbye;
} clients[MAX_CONNECTION_COUNT], *client;

static void *keep(void *context, size_t size_bytes)
{
    (void)context;
    void *block = REGION_NEW(&kept, char, size_bytes + 1, &error);
    cr_assert(block);
    return block;
}

static void never_free(void *context, void *block)
{
    (void)context;
    (void)block;
}

static struct bytes copied(struct span span)
{
    return (struct bytes){memcpy(keep(NULL, span.size_bytes), span.bytes, span.size_bytes),
                          span.size_bytes};
}

struct bytes joined(struct bytes first, struct bytes second)
{
    struct bytes both = {keep(NULL, first.size_bytes + second.size_bytes),
                         first.size_bytes + second.size_bytes};
    memcpy(mempcpy(both.data, first.data ? first.data : "", first.size_bytes), second.data,
           second.size_bytes);
    return both;
}

struct bytes pack(const ProtobufCMessage *message)
{
    char *data = keep(NULL, protobuf_c_message_get_packed_size(message));
    return (struct bytes){data, protobuf_c_message_pack(message, (uint8_t *)data)};
}

struct bytes gzipped(struct bytes plain)
{
    struct byte_builder builder = {.purpose = "a test"};
    struct span source = span_at(plain.data, plain.size_bytes);
    cr_assert(compression_deflate(CODING_GZIP, &source, 1, &builder, &error));
    struct bytes bytes = copied(byte_builder_span(&builder));
    byte_builder_release(&builder);
    return bytes;
}

struct bytes framed(struct bytes message, char flag)
{
    char prefix[PREFIX_BYTES] = {flag};
    uint32_t length = htonl((uint32_t)message.size_bytes);
    memcpy(prefix + 1, &length, sizeof length);
    return joined((struct bytes){prefix, sizeof prefix}, message);
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_bytes, const uint8_t *value, size_t value_bytes, uint8_t flags,
                     void *context)
{
    (void)flags;
    (void)context;
    struct rpc *rpc = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    size_t length = strlen(rpc->headers);
    snprintf(rpc->headers + length, sizeof rpc->headers - length, "%.*s: %.*s\n", (int)name_bytes,
             name, (int)value_bytes, value);
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t size_bytes, void *context)
{
    (void)flags;
    (void)context;
    struct bytes *received =
        &((struct rpc *)nghttp2_session_get_stream_user_data(session, id))->received;
    received->data = realloc(received->data, received->size_bytes + size_bytes);
    cr_assert(received->data);
    memcpy(received->data + received->size_bytes, data, size_bytes);
    received->size_bytes += size_bytes;
    return 0;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    (void)session;
    (void)context;
    client->has_goodbye = client->has_goodbye || frame->hd.type == NGHTTP2_GOAWAY;
    return 0;
}

static int on_close(nghttp2_session *session, int32_t id, uint32_t code, void *context)
{
    (void)context;
    struct rpc *rpc = nghttp2_session_get_stream_user_data(session, id);
    rpc->is_closed = true;
    rpc->is_refused = code == NGHTTP2_REFUSED_STREAM;
    return 0;
}

static ssize_t give_data(nghttp2_session *session, int32_t id, uint8_t *target, size_t room_bytes,
                         uint32_t *flags, nghttp2_data_source *source, void *context)
{
    (void)session;
    (void)id;
    (void)context;
    struct rpc *rpc = source->ptr;
    size_t size_bytes = MIN(room_bytes, rpc->sent.size_bytes - rpc->sent_offset_bytes);
    if (size_bytes == 0) {
        *flags = rpc->has_finished_sending ? NGHTTP2_DATA_FLAG_EOF : NGHTTP2_DATA_FLAG_NONE;
        return rpc->has_finished_sending ? 0 : NGHTTP2_ERR_DEFERRED;
    }
    memcpy(target, rpc->sent.data + rpc->sent_offset_bytes, size_bytes);
    rpc->sent_offset_bytes += size_bytes;
    return (ssize_t)size_bytes;
}

/* A server that has closed is noticed by the next read. */
static void write_frames(void)
{
    const uint8_t *data;
    for (ssize_t size_bytes; (size_bytes = nghttp2_session_mem_send(client->session, &data)) > 0;) {
        for (ssize_t count = 1; size_bytes > 0 && count > 0; size_bytes -= count, data += count) {
            count = client->tls ? gnutls_record_send(client->tls, data, size_bytes)
                                : send(client->descriptor, data, size_bytes, MSG_NOSIGNAL);
        }
    }
}

static void exchange(void)
{
    write_frames();
    uint8_t data[16 * 1024];
    ssize_t count = client->tls ? gnutls_record_recv(client->tls, data, sizeof data)
                                : recv(client->descriptor, data, sizeof data, 0);
    if (count < 0 && (client->tls ? count == GNUTLS_E_AGAIN : errno == EAGAIN)) {
        return;
    }
    cr_assert_gt(count, 0, "the server has closed the connection");
    cr_assert_eq(nghttp2_session_mem_recv(client->session, data, count), count);
}

static void shake_hands(void)
{
    static gnutls_certificate_credentials_t credentials;
    gnutls_certificate_allocate_credentials(&credentials);
    gnutls_certificate_set_x509_trust_file(credentials, server.certificate.text,
                                           GNUTLS_X509_FMT_PEM);
    gnutls_init(&client->tls, GNUTLS_CLIENT | GNUTLS_NO_SIGNAL);
    gnutls_set_default_priority(client->tls);
    gnutls_credentials_set(client->tls, GNUTLS_CRD_CERTIFICATE, credentials);
    gnutls_session_set_verify_cert(client->tls, "127.0.0.1", 0);
    gnutls_datum_t protocol = {(unsigned char *)"h2", 2};
    gnutls_alpn_set_protocols(client->tls, &protocol, 1, 0);
    gnutls_transport_set_int(client->tls, client->descriptor);
    cr_assert_eq(gnutls_handshake(client->tls), 0);
    cr_assert_eq(gnutls_alpn_get_selected_protocol(client->tls, &protocol), 0);
}

int rpc_port(void)
{
    const char *line = strstr(server.seen, "info gRPC");
    cr_assert(line, "%s", server.seen);
    return (int)strtol(strchr(line, ':') + 1, NULL, 10);
}

void rpc_connect(void)
{
    client = client ? client + 1 : clients;
    cr_assert_lt(client - clients, MAX_CONNECTION_COUNT);
    client->descriptor = socket_connect("127.0.0.1", rpc_port(), &error);
    cr_assert_geq(client->descriptor, 0, "%s", error.message);
    setsockopt(client->descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (server.certificate.text[0]) {
        shake_hands();
    }
    nghttp2_session_callbacks *callbacks;
    cr_assert_eq(nghttp2_session_callbacks_new(&callbacks), 0);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
    cr_assert_eq(nghttp2_session_client_new(&client->session, callbacks, NULL), 0);
    nghttp2_session_callbacks_del(callbacks);
    /* Large frames go out by another path, and a small window cuts a large reply into many. */
    const nghttp2_settings_entry frame_size = {NGHTTP2_SETTINGS_MAX_FRAME_SIZE, 1024 * 1024};
    nghttp2_submit_settings(client->session, NGHTTP2_FLAG_NONE, &frame_size, 1);
    write_frames();
}

void rpc_await_goodbye(void)
{
    while (!client->has_goodbye) {
        exchange();
    }
}

static nghttp2_nv header_of(const char *name, const char *value)
{
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), 0};
}

struct rpc *rpc_open(const char *path, const char *const *headers)
{
    nghttp2_nv list[16] = {header_of(":method", "POST"), header_of(":scheme", "http"),
                           header_of(":authority", "localhost"), header_of(":path", path)};
    size_t count = 4;
    for (; headers && *headers; headers += 2) {
        list[count++] = header_of(headers[0], headers[1]);
    }
    list[count++] = header_of("content-type", "application/grpc");
    struct rpc *rpc = keep(NULL, sizeof *rpc);
    nghttp2_data_provider provider = {{.ptr = rpc}, give_data};
    rpc->id = nghttp2_submit_request(client->session, NULL, list, count, &provider, rpc);
    cr_assert_gt(rpc->id, 0);
    write_frames();
    return rpc;
}

void rpc_send_bytes(struct rpc *rpc, struct bytes bytes)
{
    rpc->sent = joined(rpc->sent, bytes);
    nghttp2_session_resume_data(client->session, rpc->id);
    write_frames();
}

void rpc_send(struct rpc *rpc, const ProtobufCMessage *message)
{
    rpc_send_bytes(rpc, framed(pack(message), 0));
}

void rpc_finish_sending(struct rpc *rpc)
{
    rpc->has_finished_sending = true;
    nghttp2_session_resume_data(client->session, rpc->id);
    write_frames();
}

void rpc_cancel(struct rpc *rpc)
{
    nghttp2_submit_rst_stream(client->session, NGHTTP2_FLAG_NONE, rpc->id, NGHTTP2_CANCEL);
    write_frames();
}

struct rpc *rpc_call(const char *path, const ProtobufCMessage *message, const char *const *headers)
{
    struct rpc *rpc = rpc_open(path, headers);
    rpc_send(rpc, message);
    rpc_finish_sending(rpc);
    return rpc;
}

static struct bytes take_received(struct rpc *rpc, size_t size_bytes)
{
    while (rpc->received.size_bytes < rpc->received_offset_bytes + size_bytes) {
        cr_assert(!rpc->is_closed, "the stream ended without a message:\n%s", rpc->headers);
        exchange();
    }
    rpc->received_offset_bytes += size_bytes;
    return copied(
        span_at(rpc->received.data + rpc->received_offset_bytes - size_bytes, size_bytes));
}

void *rpc_receive(struct rpc *rpc, const ProtobufCMessageDescriptor *type)
{
    const char *prefix = take_received(rpc, PREFIX_BYTES).data;
    uint32_t length;
    memcpy(&length, prefix + 1, sizeof length);
    struct bytes bytes = take_received(rpc, ntohl(length));
    rpc->was_compressed = prefix[0];
    if (rpc->was_compressed) {
        struct byte_builder plain = {.purpose = "a test"};
        cr_assert(compression_inflate(CODING_GZIP, span_at(bytes.data, bytes.size_bytes), SIZE_MAX,
                                      &plain, &error));
        bytes = copied(byte_builder_span(&plain));
        byte_builder_release(&plain);
    }
    ProtobufCAllocator allocator = {keep, never_free, NULL};
    void *message =
        protobuf_c_message_unpack(type, &allocator, bytes.size_bytes, (uint8_t *)bytes.data);
    cr_assert(message, "the message is not a %s", type->name);
    return message;
}

void rpc_await_end(const struct rpc *rpc)
{
    while (!rpc->is_closed) {
        exchange();
    }
}

void expect_status(struct rpc *rpc, int status, const char *words)
{
    rpc_await_end(rpc);
    char line[32];
    snprintf(line, sizeof line, "grpc-status: %d\n", status);
    expect_contains(rpc->headers, line);
    expect_contains(rpc->headers, words ? words : "");
    cr_expect_eq(rpc->received_offset_bytes, rpc->received.size_bytes, "a message is unread");
}

Inference__ModelInferRequest *digits_message(size_t count)
{
    struct {
        Inference__ModelInferRequest request;
        Inference__ModelInferRequest__InferInputTensor input, *inputs[1];
        int64_t shape[4];
        ProtobufCBinaryData raw;
    } *parts = keep(NULL, sizeof *parts);
    memcpy(parts->shape, (int64_t[]){(int64_t)count, 1, 8, 8}, sizeof parts->shape);
    struct bytes pixels = copied(span_at(digit_pixels(count), count * DIGIT_BYTES));
    parts->raw = (ProtobufCBinaryData){pixels.size_bytes, (uint8_t *)pixels.data};
    inference__model_infer_request__infer_input_tensor__init(&parts->input);
    parts->input.name = "input";
    parts->input.datatype = "FP32";
    parts->input.n_shape = 4;
    parts->input.shape = parts->shape;
    parts->inputs[0] = &parts->input;
    inference__model_infer_request__init(&parts->request);
    parts->request.model_name = "digits";
    parts->request.n_inputs = 1;
    parts->request.inputs = parts->inputs;
    parts->request.n_raw_input_contents = 1;
    parts->request.raw_input_contents = &parts->raw;
    return &parts->request;
}

void expect_digits_message(const Inference__ModelInferResponse *reply, size_t count)
{
    cr_assert(reply->n_outputs == 1 && reply->n_raw_output_contents == 1);
    const Inference__ModelInferResponse__InferOutputTensor *output = reply->outputs[0];
    cr_expect_str_eq(output->name, "output");
    cr_expect_str_eq(output->datatype, "FP32");
    cr_assert(output->n_shape == 2 && output->shape[0] == (int64_t)count &&
              output->shape[1] == DIGIT_CLASS_COUNT);
    cr_assert_eq(reply->raw_output_contents[0].len, count * DIGIT_CLASS_COUNT * sizeof(float));
    for (size_t i = 0; i < count; i++) {
        expect_digit_scores((const float *)reply->raw_output_contents[0].data +
                            i * DIGIT_CLASS_COUNT);
    }
}

void expect_digits_call(struct rpc *rpc, size_t count)
{
    expect_digits_message(rpc_receive(rpc, &inference__model_infer_response__descriptor), count);
    expect_status(rpc, 0, NULL);
}
