/* Calls over libmicrohttpd. */
#pragma once

#include "server/call/transport.h"

#include <microhttpd.h>

/* The `context` of each callback. */
struct http_port {
    struct service *service;
    bool is_for_probes; /* the metrics port */
    bool is_for_management;
    struct connections *connections;
    struct thread_pool *linger_pool;
    struct MHD_Daemon *daemon;
    struct acceptor *acceptor; /* NULL if the daemon has one thread, which accepts for itself */
};

struct http_call {
    struct call call;
    struct MHD_Connection *connection;
    struct connection *watch; /* the connection's slot and timeout; NULL for lack of memory */
    bool should_close;        /* the connection, after the reply */
};

void http_on_connection(void *context, struct MHD_Connection *connection, void **connection_state,
                        enum MHD_ConnectionNotificationCode event);

enum MHD_Result http_on_request(void *context, struct MHD_Connection *connection, const char *path,
                                const char *method, const char *version, const char *upload,
                                size_t *upload_bytes, void **request_state);

void http_on_completed(void *context, struct MHD_Connection *connection, void **request_state,
                       enum MHD_RequestTerminationCode reason);

call_step http_send_reply;
bool http_send_error(struct call *call);
