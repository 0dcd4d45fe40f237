/* A connected socket that never blocks, with or without TLS. Small writes are gathered, and a large
 * one goes out without a copy. One thread uses it at a time. */
#pragma once

#include "engine/core/text/span.h"
#include "server/net/tls.h"

#include <sys/types.h>

enum {
    CHANNEL_MAX_PIECES = 16
};

struct channel {
    int descriptor;
    struct gnutls_session_int *tls; /* or NULL */
    bool is_shaking_hands;
    bool has_failed;
    char *unsent;
    size_t unsent_bytes;
    size_t capacity_bytes;
};

/* Takes over the descriptor, and offers `protocol` by ALPN if the identity has a key. The channel
 * must stay in place. Close it after a failure too. */
bool channel_open(struct channel *channel, int descriptor, const struct tls_identity *identity,
                  const char *protocol);
void channel_close(struct channel *channel);

/* Returns 0 if nothing has come, and -1 at the end. The capacity must be over 16 KiB. */
ssize_t channel_read(struct channel *channel, char *target, size_t capacity_bytes);

/* Takes all of the pieces, and keeps what the socket cannot take yet. Sets has_failed on failure.
 * Write only after something has been read. */
void channel_write(struct channel *channel, const struct span *pieces, size_t count);

/* Sends what is kept, as far as the socket takes it. */
void channel_flush(struct channel *channel);

/* True if so much is kept that the writer should wait for the socket. */
bool channel_is_congested(struct channel *channel);

/* True once the other side has acknowledged all, so that closing can lose nothing. */
bool channel_is_delivered(const struct channel *channel);
