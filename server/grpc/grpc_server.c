/* The loops' threads. Only one loop waits for the next client, and it passes that turn on. */
#include "server/grpc/grpc_server.h"

#include "engine/core/allocate.h"
#include "engine/core/system/host.h"
#include "server/grpc/grpc_transport.h"
#include "server/net/sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    READ_BYTES = 256 * 1024,
    MAX_EVENT_COUNT = 64,
    REVIEW_INTERVAL_MS = 100,
    LEAVING_INTERVAL_MS = 5,
    NS_PER_MS = 1000 * 1000,
    /* Clients stay in the listener's queue while a loop has its share of this many connections
     * without a slot. */
    MAX_OVERFLOW_COUNT = 32,
};

struct loop_thread {
    struct grpc_loop loop;
    struct grpc_server *server;
    struct loop_thread *next; /* in a ring */
    pthread_t thread;
    bool has_started;
    bool owes_turn;        /* it could not accept, and passes the turn on at its next review */
    size_t overflow_count; /* at its last review, and those since */
    char buffer[READ_BYTES];
};

struct grpc_server {
    struct service *service;
    int listener;
    atomic_bool is_stopped;
    struct loop_thread *threads;
    size_t thread_count;
};

static void wake(const struct grpc_loop *loop)
{
    eventfd_write(loop->wake_event, 1);
}

void grpc_loop_resume(struct grpc_loop *loop, struct grpc_call *call)
{
    pthread_mutex_lock(&loop->lock);
    bool is_first = !loop->resumed;
    call->next_resumed = loop->resumed;
    loop->resumed = call;
    pthread_mutex_unlock(&loop->lock);
    if (is_first) {
        wake(loop);
    }
}

/* An event's `source` is a connection, the server for its listener, or NULL for a wake. */
static bool watch(const struct grpc_loop *loop, int operation, int descriptor, uint32_t events,
                  void *source)
{
    struct epoll_event event = {events, {.ptr = source}};
    return epoll_ctl(loop->epoll, operation, descriptor, &event) == 0;
}

static void give_turn(const struct loop_thread *thread)
{
    struct grpc_server *server = thread->server;
    watch(&thread->loop, EPOLL_CTL_MOD, server->listener, EPOLLIN | EPOLLONESHOT, server);
}

static bool is_overflowing(const struct loop_thread *thread)
{
    return thread->overflow_count * thread->server->thread_count >= MAX_OVERFLOW_COUNT;
}

static void accept_client(struct loop_thread *thread)
{
    struct sockaddr_storage client;
    socklen_t length = sizeof client;
    int descriptor = accept4(thread->server->listener, (struct sockaddr *)&client, &length,
                             SOCK_NONBLOCK | SOCK_CLOEXEC);
    bool has_no_room = descriptor < 0 && errno != EAGAIN && errno != ECONNABORTED;
    struct grpc_connection *connection =
        descriptor >= 0 ? grpc_connection_open(&thread->loop, descriptor, &client) : NULL;
    if (connection && !watch(&thread->loop, EPOLL_CTL_ADD, descriptor, EPOLLIN, connection)) {
        grpc_connection_close(connection);
    } else if (connection) {
        thread->overflow_count += !connection_take_slot(connection->slot);
    }
    thread->owes_turn = has_no_room || is_overflowing(thread);
    if (!thread->owes_turn) {
        give_turn(thread->next);
    }
}

/* Returns false if it has closed the connection. */
static bool flush(struct grpc_connection *connection)
{
    bool awaited_room = connection->awaits_room;
    if (grpc_connection_flush(connection) &&
        (connection->awaits_room == awaited_room ||
         watch(connection->loop, EPOLL_CTL_MOD, connection->channel.descriptor,
               awaited_room ? EPOLLIN : EPOLLIN | EPOLLOUT, connection))) {
        return true;
    }
    grpc_connection_close(connection);
    return false;
}

/* A batch's replies to one connection go out in one write. */
static void resume_calls(struct grpc_loop *loop)
{
    pthread_mutex_lock(&loop->lock);
    struct grpc_call *call = loop->resumed;
    loop->resumed = NULL;
    pthread_mutex_unlock(&loop->lock);

    struct grpc_connection *flushed = NULL;
    for (struct grpc_call *next; call; call = next) {
        next = call->next_resumed;
        struct grpc_connection *connection = call->stream->connection;
        grpc_stream_resume(call);
        if (connection && !connection->awaits_flush) {
            connection->awaits_flush = true;
            connection->next_flushed = flushed;
            flushed = connection;
        }
    }
    for (struct grpc_connection *next; flushed; flushed = next) {
        next = flushed->next_flushed;
        flushed->awaits_flush = false;
        flush(flushed);
    }
}

static void review(struct loop_thread *thread, bool should_leave, uint64_t now_ns)
{
    thread->overflow_count = 0;
    struct grpc_connection *connection = LIST_FIRST(&thread->loop.connections);
    for (struct grpc_connection *next; connection; connection = next) {
        next = LIST_NEXT(connection, link);
        grpc_connection_review(connection, should_leave, now_ns);
        thread->overflow_count += flush(connection) && !connection_take_slot(connection->slot);
    }
    if (thread->owes_turn && !is_overflowing(thread)) {
        thread->owes_turn = false;
        give_turn(thread->next);
    }
}

static void handle_events(struct loop_thread *thread, bool is_stopped, int timeout_ms)
{
    struct epoll_event events[MAX_EVENT_COUNT];
    int count = epoll_wait(thread->loop.epoll, events, MAX_EVENT_COUNT, timeout_ms);
    for (int i = 0; i < count; i++) {
        void *source = events[i].data.ptr;
        if (source == thread->server) {
            if (!is_stopped) {
                accept_client(thread);
            }
        } else if (source) {
            if (events[i].events != EPOLLOUT) {
                grpc_connection_read(source, thread->buffer, sizeof thread->buffer);
            }
            flush(source);
        }
    }
    /* This comes last, as it may close a connection that has an event above. */
    resume_calls(&thread->loop);
}

static void *run_loop(void *argument)
{
    struct loop_thread *thread = argument;
    pthread_setname_np(pthread_self(), "brine-grpc");
    uint64_t review_ns = 0;
    while (!thread->server->is_stopped) {
        bool is_idle = LIST_EMPTY(&thread->loop.connections) && !thread->owes_turn;
        handle_events(thread, false, is_idle ? -1 : REVIEW_INTERVAL_MS);
        uint64_t now_ns = host_monotonic_ns();
        if (now_ns >= review_ns) {
            review(thread, false, now_ns);
            review_ns = now_ns + (uint64_t)REVIEW_INTERVAL_MS * NS_PER_MS;
        }
    }
    /* The drain is over, so each suspended call has been resumed, and no other can be suspended. */
    for (int timeout_ms = 0; timeout_ms == 0 || !LIST_EMPTY(&thread->loop.connections);
         timeout_ms = LEAVING_INTERVAL_MS) {
        handle_events(thread, true, timeout_ms);
        review(thread, true, host_monotonic_ns());
    }
    return NULL;
}

static bool open_loop(struct loop_thread *thread, struct error *error)
{
    struct grpc_loop *loop = &thread->loop;
    loop->epoll = epoll_create1(EPOLL_CLOEXEC);
    loop->wake_event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    /* Each write to an eventfd is an edge, so it need never be read. */
    if (loop->epoll < 0 || loop->wake_event < 0 ||
        !watch(loop, EPOLL_CTL_ADD, loop->wake_event, EPOLLIN | EPOLLET, NULL) ||
        !watch(loop, EPOLL_CTL_ADD, thread->server->listener, EPOLLONESHOT, thread->server)) {
        return FAIL(error, ERROR_IO, "cannot wait for gRPC's clients: %s", strerror(errno));
    }
    return true;
}

static bool start_loops(struct grpc_server *server, struct grpc_loop pattern, struct error *error)
{
    size_t count = (size_t)server->service->options->http_thread_count;
    server->threads = ALLOCATE(struct loop_thread, count, error);
    for (size_t i = 0; server->threads && i < count; i++) {
        struct loop_thread *thread = &server->threads[server->thread_count++];
        thread->loop = pattern;
        thread->server = server;
        thread->next = &server->threads[(i + 1) % count];
        if (!open_loop(thread, error)) {
            return false;
        }
    }
    /* Only now, as each passes the turn to the next. */
    for (size_t i = 0; i < server->thread_count; i++) {
        struct loop_thread *thread = &server->threads[i];
        thread->has_started = host_start_thread(&thread->thread, run_loop, thread, error);
        if (!thread->has_started) {
            return false;
        }
    }
    return server->threads != NULL;
}

struct grpc_server *grpc_server_start(struct service *service, struct connections *slots,
                                      const struct tls_identity *identity, struct error *error)
{
    struct grpc_server *server = ALLOCATE(struct grpc_server, 1, error);
    if (!server) {
        return NULL;
    }
    server->service = service;
    int port = service->options->grpc_port;
    server->listener = socket_listen(service->options->grpc_host, &port, error);
    struct grpc_loop pattern = {.service = service,
                                .slots = slots,
                                .identity = identity,
                                .lock = PTHREAD_MUTEX_INITIALIZER};
    if (server->listener < 0 || !start_loops(server, pattern, error)) {
        error_add_context(error, "--grpc-port");
        grpc_server_stop(server);
        return NULL;
    }
    fcntl(server->listener, F_SETFL, O_NONBLOCK);
    give_turn(&server->threads[0]);
    log_info("gRPC%s on %s", identity->key ? " with TLS" : "",
             address_text(service->options->grpc_host, port).text);
    return server;
}

void grpc_server_stop(struct grpc_server *server)
{
    if (!server) {
        return;
    }
    service_drain(server->service);
    server->is_stopped = true;
    for (size_t i = 0; i < server->thread_count; i++) {
        wake(&server->threads[i].loop);
    }
    for (size_t i = 0; i < server->thread_count && server->threads[i].has_started; i++) {
        pthread_join(server->threads[i].thread, NULL);
    }
    for (size_t i = 0; i < server->thread_count; i++) {
        close(server->threads[i].loop.epoll);
        close(server->threads[i].loop.wake_event);
    }
    if (server->listener >= 0) {
        close(server->listener);
    }
    free(server->threads);
    free(server);
}
