#include "server/net/sockets.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* Returns false with errno set. */
typedef bool socket_setup(int descriptor, const struct addrinfo *address);

static bool start_listening(int descriptor, const struct addrinfo *address)
{
    const int on = 1;
    const int off = 0;
    if (address->ai_family == AF_INET6) {
        /* So that "::" takes IPv4 too, whatever the system's default. */
        setsockopt(descriptor, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
    }
    return setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
           bind(descriptor, address->ai_addr, address->ai_addrlen) == 0 &&
           listen(descriptor, SOMAXCONN) == 0;
}

static bool connect_with_timeout(int descriptor, const struct addrinfo *address)
{
    const struct timeval timeout = {.tv_sec = 5};
    return setsockopt(descriptor, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) == 0 &&
           setsockopt(descriptor, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0 &&
           connect(descriptor, address->ai_addr, address->ai_addrlen) == 0;
}

/* Tries each of the host's addresses. `action` completes "cannot ... HOST". */
static int open_socket(const char *host, int port, socket_setup *set_up, const char *action,
                       struct error *error)
{
    char service[16];
    snprintf(service, sizeof service, "%d", port);
    char bare_host[NI_MAXHOST]; /* an IPv6 address may be bracketed, as in a URL */
    const char *start = host + (host[0] == '[');
    snprintf(bare_host, sizeof bare_host, "%.*s", (int)strcspn(start, "]"), start);
    struct addrinfo *addresses;
    int status =
        getaddrinfo(bare_host, service, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses);
    if (status != 0) {
        RAISE(error, ERROR_INVALID_ARGUMENT, "cannot %s %s: %s", action, host,
              gai_strerror(status));
        return -1;
    }
    int descriptor = -1;
    for (struct addrinfo *address = addresses; address; address = address->ai_next) {
        descriptor = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (descriptor >= 0 && set_up(descriptor, address)) {
            break;
        }
        int reason = errno;
        RAISE(error, ERROR_IO, "cannot %s %s port %d: %s", action, host, port, strerror(reason));
        if (descriptor >= 0) {
            close(descriptor);
        }
        descriptor = -1;
        if (reason == EADDRINUSE) {
            break; /* taking the host's other address would split clients with that server */
        }
    }
    freeaddrinfo(addresses);
    return descriptor;
}

int socket_listen(const char *host, int *port, struct error *error)
{
    int descriptor = open_socket(host, *port, start_listening, "listen on", error);
    struct sockaddr_storage storage = {0};
    struct sockaddr *address = (struct sockaddr *)&storage;
    socklen_t length = sizeof storage;
    char service[NI_MAXSERV];
    if (descriptor >= 0 && getsockname(descriptor, address, &length) == 0 &&
        getnameinfo(address, length, NULL, 0, service, sizeof service, NI_NUMERICSERV) == 0) {
        *port = (int)strtol(service, NULL, 10);
    }
    return descriptor;
}

struct address_text address_text(const char *host, int port)
{
    struct address_text address;
    bool needs_brackets = strchr(host, ':') && host[0] != '[';
    snprintf(address.text, sizeof address.text, needs_brackets ? "[%s]:%d" : "%s:%d", host, port);
    return address;
}

int socket_connect(const char *host, int port, struct error *error)
{
    return open_socket(host, port, connect_with_timeout, "connect to", error);
}
