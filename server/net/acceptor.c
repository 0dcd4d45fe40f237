#include "server/net/acceptor.h"

#include "engine/core/allocate.h"
#include "engine/core/system/host.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    PAUSE_MS = 10
};

struct acceptor {
    struct acceptor_settings settings;
    int stop_event;
    pthread_t thread;
};

/* False if the process lacks a descriptor or memory. */
static bool accept_client(const struct acceptor_settings *settings)
{
    struct sockaddr_storage storage;
    struct sockaddr *client = (struct sockaddr *)&storage;
    socklen_t length = sizeof storage;
    int descriptor = accept4(settings->listener, client, &length, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (descriptor < 0) {
        return errno == EAGAIN || errno == ECONNABORTED;
    }
    settings->hand_on(settings->context, descriptor, client, length);
    return true;
}

/* A connection counts as open only once its own thread has taken it. So this uses up the room that
 * it has seen, and then pauses before it looks again. */
static void *accept_clients(void *argument)
{
    const struct acceptor *acceptor = argument;
    const struct acceptor_settings *settings = &acceptor->settings;
    pthread_setname_np(pthread_self(), "brine-accept");
    struct pollfd watched[] = {{acceptor->stop_event, .events = POLLIN},
                               {settings->listener, .events = POLLIN}};
    for (int64_t room = settings->most_open;;) {
        poll(watched, room > 0 ? 2 : 1, room > 0 ? -1 : PAUSE_MS);
        if (watched[0].revents) {
            return NULL;
        }
        if (room > 0) {
            room = accept_client(settings) ? room - 1 : 0;
        } else {
            room = settings->most_open - (int64_t)settings->counts->open;
        }
    }
}

struct acceptor *acceptor_start(struct acceptor_settings settings, struct error *error)
{
    fcntl(settings.listener, F_SETFL, O_NONBLOCK);
    struct acceptor *acceptor = ALLOCATE(struct acceptor, 1, error);
    if (acceptor) {
        acceptor->settings = settings;
        acceptor->stop_event = eventfd(0, EFD_CLOEXEC);
        if (acceptor->stop_event < 0) {
            RAISE(error, ERROR_IO, "cannot wait for clients: %s", strerror(errno));
        } else if (host_start_thread(&acceptor->thread, accept_clients, acceptor, error)) {
            return acceptor;
        } else {
            close(acceptor->stop_event);
        }
    }
    close(settings.listener);
    free(acceptor);
    return NULL;
}

void acceptor_stop(struct acceptor *acceptor)
{
    if (!acceptor) {
        return;
    }
    eventfd_write(acceptor->stop_event, 1);
    pthread_join(acceptor->thread, NULL);
    close(acceptor->stop_event);
    close(acceptor->settings.listener);
    free(acceptor);
}
