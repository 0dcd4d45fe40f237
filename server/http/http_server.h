/* The listening ports, over libmicrohttpd. */
#pragma once

#include "server/call/service.h"
#include "server/net/tls.h"

struct http_server;

/* Listens where the service's options say, and logs the address. Borrows the service. */
struct http_server *http_server_start(struct service *service, struct error *error);

/* What the main port shares with gRPC's. */
struct connections *http_server_slots(const struct http_server *server);
const struct tls_identity *http_server_identity(const struct http_server *server);

/* Refuses new requests, finishes the accepted ones, and frees the server. Accepts NULL. */
void http_server_stop(struct http_server *server);

const char *http_library_version(void);
