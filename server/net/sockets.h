/* TCP sockets by host and port. Opening one returns a descriptor, or -1 after an error. */
#pragma once

#include "engine/core/error.h"

/* If `*port` is 0, picks a free one and stores it. */
int socket_listen(const char *host, int *port, struct error *error);

/* "HOST:PORT", with brackets around an IPv6 address. Returned by value. */
struct address_text {
    char text[300];
};
struct address_text address_text(const char *host, int port);

/* Connecting, and each later read or write, gives up after a few seconds. */
int socket_connect(const char *host, int port, struct error *error);
