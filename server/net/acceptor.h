/* A thread that accepts a port's clients and hands each one on. */
#pragma once

#include "server/net/connections.h"

#include <sys/socket.h>

struct acceptor_settings {
    int listener;
    /* While this many connections are open, clients stay in the listener's queue. */
    int most_open;
    const struct connection_counts *counts;
    /* Takes over the descriptor, which does not block. */
    void (*hand_on)(void *context, int descriptor, const struct sockaddr *client, socklen_t length);
    void *context;
};

struct acceptor;

/* Takes over the listener, even if it fails. */
struct acceptor *acceptor_start(struct acceptor_settings settings, struct error *error);

/* Accepts NULL. */
void acceptor_stop(struct acceptor *acceptor);
