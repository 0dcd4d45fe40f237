/* libmicrohttpd calls http_on_request() once for the headers, once for each piece of the body, once
 * when the body is whole, and once more after each resume. It takes a reply only in the first call,
 * which closes the connection, or from the end of the body on. */
#include "server/http/http_transport.h"

#include "api/wire/number_text.h"
#include "api/wire/request_options.h"
#include "engine/core/allocate.h"
#include "engine/core/text/patterns.h"
#include "server/http/cors.h"
#include "server/http/route_table.h"
#include "server/http/routes/platform_routes.h"
#include "server/net/linger.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* How far past the limit a chunked body is read, to reach the point where it can be refused. */
    MAX_DISCARDED_BYTES = 1024 * 1024 * 1024,
};

static struct MHD_Connection *connection_of(const struct call *call)
{
    return ((const struct http_call *)call)->connection;
}

static int socket_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

static const char *find_header(const struct call *call, const char *name)
{
    return MHD_lookup_connection_value(connection_of(call), MHD_HEADER_KIND, name);
}

struct query_reader {
    json_t **options;
    struct error *error;
    bool has_failed;
};

static enum MHD_Result read_argument(void *context, enum MHD_ValueKind kind, const char *key,
                                     size_t key_bytes, const char *value, size_t value_bytes)
{
    /* Azure's OpenAI client sends the first key. Scripts send the second to get past caches. */
    static const char *const harmless_keys[] = {"api-version", "_", "", NULL};
    (void)kind;
    struct query_reader *reader = context;
    value = value ? value : "";
    reader->has_failed =
        !matches_any(key, harmless_keys) &&
        !request_options_add_text(reader->options, (struct span){key, key_bytes},
                                  (struct span){value, value_bytes}, reader->error);
    return reader->has_failed ? MHD_NO : MHD_YES;
}

static bool read_query(const struct call *call, json_t **options, struct error *error)
{
    struct query_reader reader = {options, error, false};
    MHD_get_connection_values_n(connection_of(call), MHD_GET_ARGUMENT_KIND, read_argument, &reader);
    return !reader.has_failed;
}

static void suspend(struct call *call)
{
    if (call->state == CALL_PAUSED) {
        connection_enter(((struct http_call *)call)->watch, AWAITING_NOTHING);
    }
    MHD_suspend_connection(connection_of(call));
}

static void resume(struct call *call)
{
    MHD_resume_connection(connection_of(call));
}

/* A client that has only closed its sending side counts too, as TCP cannot tell the two apart. */
static bool has_gone(const struct call *call)
{
    struct pollfd watched = {.fd = socket_of(connection_of(call)), .events = POLLRDHUP};
    return poll(&watched, 1, 0) > 0;
}

static const struct transport http_transport = {
    .header = find_header,
    .read_query = read_query,
    .suspend = suspend,
    .resume = resume,
    .has_gone = has_gone,
    .send_reply = http_send_reply,
    .send_error = http_send_error,
};

/* 0 when there is none, as for a chunked body. */
static size_t content_length(const struct call *call)
{
    const char *text = find_header(call, MHD_HTTP_HEADER_CONTENT_LENGTH);
    uint64_t length;
    return text && number_read_unsigned(text, text + strlen(text), &length) ? length : 0;
}

static bool check_slot(struct http_call *http, struct error *error)
{
    http->should_close = !http->watch || !connection_take_slot(http->watch);
    if (!http->watch) {
        raise_allocation_failure(error, HERE, host_memory()->device, sizeof *http, "a connection");
        return false;
    }
    if (!http->should_close || (http->call.route && http->call.route->is_probe)) {
        return true;
    }
    http->call.service->connections.refused++;
    return FAIL(error, ERROR_OVERLOADED, "the server has all the connections that it takes");
}

static void begin_call(struct http_call *http, const struct http_port *port, const char *method,
                       const char *path)
{
    struct call *call = &http->call;
    call->service = port->service;
    call->transport = &http_transport;
    call->route = cors_preflight_route(call, method);
    if (!call->route) {
        call->route = http_route_find(method, path, port->service->repository, &call->path_model);
        call->route = platform_route(port->service->options, method, path, call->route);
    }
    call->is_on_probe_port = port->is_for_probes;
    call->is_on_management_port = port->is_for_management;
    http->watch = MHD_get_connection_info(http->connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
                      ->socket_context;
    connection_enter(http->watch, AWAITING_BODY);
    call->has_failed = call->has_failed || !check_slot(http, &call->error);
    const struct sockaddr *client =
        MHD_get_connection_info(http->connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
    call_begin(call, &(struct request_line){method, path, client, content_length(call)});
}

static enum MHD_Result continue_call(struct http_call *http)
{
    connection_enter(http->watch, AWAITING_NOTHING);
    return call_continue(&http->call) ? MHD_YES : MHD_NO;
}

static enum MHD_Result receive_headers(const struct http_port *port,
                                       struct MHD_Connection *connection, const char *method,
                                       const char *path, void **request_state)
{
    struct error error;
    struct http_call *http = *request_state = ALLOCATE(struct http_call, 1, &error);
    if (!http) {
        struct http_call refused = {{.has_failed = true, .error = error}, .connection = connection};
        begin_call(&refused, port, method, path);
        return continue_call(&refused);
    }
    http->connection = connection;
    begin_call(http, port, method, path);
    /* Reading a refused body to its end keeps the connection, and is usually worth that. */
    const struct call *call = &http->call;
    if (!call->has_failed || (call->body.promised_bytes <= port->service->options->max_body_bytes &&
                              !find_header(call, MHD_HTTP_HEADER_EXPECT))) {
        return MHD_YES;
    }
    linger_on(socket_of(connection), port->linger_pool);
    return continue_call(http);
}

/* Sets `size_bytes` to 0 if the call takes the bytes. Otherwise they are offered again. */
static enum MHD_Result receive_body(struct http_call *http, const char *bytes, size_t *size_bytes)
{
    struct call *call = &http->call;
    if (call->state == CALL_PAUSED) {
        connection_enter(http->watch, AWAITING_BODY);
    }
    if (!call_receive(call, bytes, *size_bytes)) {
        return MHD_YES;
    }
    *size_bytes = 0;
    if (call->received_bytes != call->body.promised_bytes) {
        connection_repeat_hang_up(http->watch);
    }
    size_t limit_bytes = call->service->options->max_body_bytes + MAX_DISCARDED_BYTES;
    return call->received_bytes <= limit_bytes ? MHD_YES : MHD_NO;
}

enum MHD_Result http_on_request(void *context, struct MHD_Connection *connection, const char *path,
                                const char *method, const char *version, const char *upload,
                                size_t *upload_bytes, void **request_state)
{
    (void)version;
    struct http_call *http = *request_state;
    if (!http) {
        return receive_headers(context, connection, method, path, request_state);
    }
    return *upload_bytes ? receive_body(http, upload, upload_bytes) : continue_call(http);
}

void http_on_completed(void *context, struct MHD_Connection *connection, void **request_state,
                       enum MHD_RequestTerminationCode reason)
{
    (void)context;
    (void)connection;
    (void)reason;
    struct http_call *http = *request_state;
    if (http) {
        connection_enter(http->watch, AWAITING_HEADERS);
        call_end(&http->call);
        free(http);
    }
    *request_state = NULL;
}

void http_on_connection(void *context, struct MHD_Connection *connection, void **connection_state,
                        enum MHD_ConnectionNotificationCode event)
{
    const struct http_port *port = context;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        *connection_state = connection_open(port->connections, socket_of(connection));
    } else {
        connection_close(*connection_state);
    }
}
