#include "server/http/http_server.h"

#include "engine/core/allocate.h"
#include "server/http/http_transport.h"
#include "server/log/log.h"
#include "server/net/acceptor.h"
#include "server/net/sockets.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/resource.h>

enum {
    /* Connections without a slot. libmicrohttpd must accept them, so that they get a refusal. */
    MAX_OVERFLOW_COUNT = 1024,
    SIDE_SLOT_COUNT = 32, /* of the ports for metrics and for management */
    /* Descriptors for models' files, lingering sockets, the side ports and libraries. */
    SPARE_FILE_COUNT = 384,
    /* libmicrohttpd reads into half of this, and zeroes all of it after each request. */
    CONNECTION_MEMORY_BYTES = 64 * 1024,
    LINGER_THREAD_COUNT = 2,
};

struct http_server {
    struct service *service;
    struct tls_identity identity;
    struct thread_pool *linger_pool;
    struct http_port main;
    struct http_port metrics;
    struct http_port management;
    struct connection_counts side_counts;
};

struct port_settings {
    const char *purpose; /* for the log */
    const char *host;
    int number;
    int slot_count;
    int overflow_count;
    int thread_count;
    struct connection_counts *counts;
    const struct tls_identity *identity; /* NULL for plain HTTP */
};

/* Raises the limit on open files, and takes fewer connections if that is still too low. */
static bool fit_to_file_limit(struct port_settings *settings, struct error *error)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    getrlimit(RLIMIT_NOFILE, &limit);
    if (limit.rlim_cur >= (rlim_t)settings->slot_count + MAX_OVERFLOW_COUNT + SPARE_FILE_COUNT) {
        return true;
    }
    int room = (int)limit.rlim_cur - SPARE_FILE_COUNT;
    if (room < SPARE_FILE_COUNT / 4) {
        return FAIL(error, ERROR_IO, "a limit of %d open files is too low: raise `ulimit -n`",
                    (int)limit.rlim_cur);
    }
    if (settings->slot_count > room - room / 4) {
        settings->slot_count = room - room / 4;
        log_info("taking at most %d connections, as the limit on open files is %d",
                 settings->slot_count, (int)limit.rlim_cur);
    }
    settings->overflow_count = room - settings->slot_count;
    return true;
}

static int most_open(const struct port_settings *settings)
{
    return settings->slot_count + settings->overflow_count;
}

/* Left to accept for themselves, libmicrohttpd's threads would race, and the first to wake would
 * keep most of a client's pool of connections. Given them, it goes by the descriptor's number. */
static void hand_to_a_thread(void *daemon, int descriptor, const struct sockaddr *client,
                             socklen_t length)
{
    MHD_add_connection(daemon, descriptor, client, length);
}

static struct MHD_Daemon *start_daemon(struct http_port *port, int listener,
                                       const struct port_settings *settings)
{
    bool has_acceptor = settings->thread_count > 1;
    unsigned flags = MHD_USE_EPOLL_INTERNAL_THREAD | MHD_ALLOW_SUSPEND_RESUME |
                     (has_acceptor ? MHD_USE_NO_LISTEN_SOCKET : 0);
    struct MHD_OptionItem plain[] = {
        {MHD_OPTION_THREAD_POOL_SIZE, settings->thread_count, NULL},
        {MHD_OPTION_CONNECTION_LIMIT, has_acceptor ? INT_MAX : most_open(settings), NULL},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY_BYTES, NULL},
        /* Longer than Brine's own timeout, for a connection that there was no memory to watch. */
        {MHD_OPTION_CONNECTION_TIMEOUT, 2 * port->service->options->client_timeout_seconds + 2,
         NULL},
        {has_acceptor ? MHD_OPTION_END : MHD_OPTION_LISTEN_SOCKET, listener, NULL},
        {MHD_OPTION_END, 0, NULL},
    };
    struct MHD_OptionItem secure[4] = {{MHD_OPTION_END, 0, NULL}};
    if (settings->identity) {
        flags |= MHD_USE_TLS;
        secure[0] =
            (struct MHD_OptionItem){MHD_OPTION_HTTPS_MEM_CERT, 0, settings->identity->certificate};
        secure[1] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_MEM_KEY, 0, settings->identity->key};
        secure[2] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES};
    }
    return MHD_start_daemon(flags, 0, NULL, NULL, http_on_request, port, MHD_OPTION_ARRAY, plain,
                            MHD_OPTION_ARRAY, secure, MHD_OPTION_NOTIFY_COMPLETED,
                            http_on_completed, port, MHD_OPTION_NOTIFY_CONNECTION,
                            http_on_connection, port, MHD_OPTION_END);
}

static bool open_port(const struct http_server *server, struct http_port *port,
                      struct port_settings settings, struct error *error)
{
    const struct options *options = server->service->options;
    port->service = server->service;
    port->linger_pool = server->linger_pool;
    port->connections = connections_create(settings.slot_count, options->client_timeout_seconds,
                                           settings.counts, port->service->admission, error);
    int listener = port->connections ? socket_listen(settings.host, &settings.number, error) : -1;
    if (listener < 0) {
        return false;
    }
    port->daemon = start_daemon(port, listener, &settings);
    if (!port->daemon) {
        return FAIL(error, ERROR_IO, "libmicrohttpd cannot start");
    }
    if (settings.thread_count > 1) {
        port->acceptor = acceptor_start((struct acceptor_settings){listener, most_open(&settings),
                                                                   settings.counts,
                                                                   hand_to_a_thread, port->daemon},
                                        error);
        if (!port->acceptor) {
            return false;
        }
    }
    log_info("%s on %s://%s", settings.purpose, settings.identity ? "https" : "http",
             address_text(settings.host, settings.number).text);
    return true;
}

static void close_port(struct http_port *port)
{
    acceptor_stop(port->acceptor);
    if (port->daemon) {
        MHD_stop_daemon(port->daemon);
    }
    connections_destroy(port->connections);
}

static bool open_ports(struct http_server *server, struct error *error)
{
    const struct options *options = server->service->options;
    const struct tls_identity *identity = server->identity.key ? &server->identity : NULL;
    struct port_settings main_settings = {
        .purpose = "listening",
        .host = options->host,
        .number = options->port,
        .slot_count = options->max_connection_count,
        .overflow_count = MAX_OVERFLOW_COUNT,
        .thread_count = options->http_thread_count,
        .counts = &server->service->connections,
        .identity = options->has_plain_main_port ? NULL : identity,
    };
    struct port_settings metrics_settings = {
        .purpose = "metrics",
        .host = options->metrics_host,
        .number = options->metrics_port,
        .slot_count = SIDE_SLOT_COUNT,
        .overflow_count = SIDE_SLOT_COUNT,
        .thread_count = 1,
        .counts = &server->side_counts,
    };
    struct port_settings management_settings = metrics_settings;
    management_settings.purpose = "management";
    management_settings.host = options->management_host;
    management_settings.number = options->management_port;
    management_settings.identity = options->has_plain_management_port ? NULL : identity;
    server->metrics.is_for_probes = true;
    server->management.is_for_management = true;
    return fit_to_file_limit(&main_settings, error) &&
           open_port(server, &server->main, main_settings, error) &&
           (options->metrics_port == NO_PORT ||
            open_port(server, &server->metrics, metrics_settings, error)) &&
           (options->management_port == NO_PORT ||
            open_port(server, &server->management, management_settings, error));
}

struct http_server *http_server_start(struct service *service, struct error *error)
{
    struct http_server *server = ALLOCATE(struct http_server, 1, error);
    if (!server) {
        return NULL;
    }
    server->service = service;
    server->linger_pool = thread_pool_create(LINGER_THREAD_COUNT, 0, error);
    if (!server->linger_pool || !tls_identity_read(&server->identity, service->options, error) ||
        !open_ports(server, error)) {
        http_server_stop(server);
        return NULL;
    }
    return server;
}

struct connections *http_server_slots(const struct http_server *server)
{
    return server->main.connections;
}

const struct tls_identity *http_server_identity(const struct http_server *server)
{
    return &server->identity;
}

void http_server_stop(struct http_server *server)
{
    if (!server) {
        return;
    }
    service_drain(server->service);
    close_port(&server->main);
    close_port(&server->metrics);
    close_port(&server->management);
    thread_pool_destroy(server->linger_pool);
    tls_identity_release(&server->identity);
    free(server);
}

const char *http_library_version(void)
{
    return MHD_get_version();
}
