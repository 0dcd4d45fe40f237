/* The gRPC port, over nghttp2. */
#pragma once

#include "server/call/service.h"
#include "server/net/tls.h"

struct grpc_server;

/* Listens where the service's options say, and logs the address. Borrows the rest: its connections
 * take the same slots as HTTP's. */
struct grpc_server *grpc_server_start(struct service *service, struct connections *slots,
                                      const struct tls_identity *identity, struct error *error);

/* Refuses new requests, finishes the accepted ones, and frees the server. Accepts NULL. */
void grpc_server_stop(struct grpc_server *server);
