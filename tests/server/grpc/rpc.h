/* A bare gRPC client of the test's server, for tests that decide when each byte is sent. A test has
 * one connection at a time. What these functions return lasts until the test ends. */
#pragma once

#include "tests/server/harness/program.h"

#include <health.pb-c.h>
#include <inference.pb-c.h>
#include <stdbool.h>

#define INFERENCE "/inference.GRPCInferenceService/"

/* Starts the server with a gRPC port too, and connects. */
#define SERVE_GRPC(...) (SERVE("--grpc-port=0", __VA_ARGS__), rpc_connect())

int rpc_port(void);

/* Uses TLS if the server has a certificate. Leaves any earlier connection open and unread. */
void rpc_connect(void);

/* Returns when the server has said goodbye. */
void rpc_await_goodbye(void);

struct bytes {
    char *data;
    size_t size_bytes;
};

struct rpc {
    int32_t id;
    struct bytes sent;
    size_t sent_offset_bytes;
    bool has_finished_sending;
    struct bytes received;
    size_t received_offset_bytes;
    bool was_compressed; /* the latest message */
    bool is_closed;
    bool is_refused;         /* unseen, so that it may be repeated */
    char headers[16 * 1024]; /* and trailers, as lines of "name: value" */
};

/* `headers` are names and values in turn, or NULL. */
struct rpc *rpc_open(const char *path, const char *const *headers);

struct bytes pack(const ProtobufCMessage *message);
struct bytes joined(struct bytes first, struct bytes second);
struct bytes gzipped(struct bytes plain);

/* With a message's prefix. */
struct bytes framed(struct bytes message, char flag);

/* Each sends as much as flow control allows. The rest goes while the test waits for something. */
void rpc_send_bytes(struct rpc *rpc, struct bytes bytes);
void rpc_send(struct rpc *rpc, const ProtobufCMessage *message);
void rpc_finish_sending(struct rpc *rpc);
void rpc_cancel(struct rpc *rpc);

/* Opens a stream, sends the message and finishes sending. */
struct rpc *rpc_call(const char *path, const ProtobufCMessage *message, const char *const *headers);

/* Waits for the next message. */
void *rpc_receive(struct rpc *rpc, const ProtobufCMessageDescriptor *type);

void rpc_await_end(const struct rpc *rpc);

/* Waits for the end of the stream. `words` are in its headers or trailers, or NULL. */
void expect_status(struct rpc *rpc, int status, const char *words);

/* For `count` times the example model's sample, as raw contents. */
Inference__ModelInferRequest *digits_message(size_t count);

void expect_digits_message(const Inference__ModelInferResponse *reply, size_t count);

/* The same for the one reply of a call, and its status. */
void expect_digits_call(struct rpc *rpc, size_t count);
