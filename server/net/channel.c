#include "server/net/channel.h"

#include <errno.h>
#include <gnutls/gnutls.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    LEAST_UNCOPIED_BYTES = 32 * 1024, /* for less, a copy is cheaper than a system call */
    CONGESTED_BYTES = 128 * 1024,
    KEPT_CAPACITY_BYTES = 16 * 1024,
    MAX_RECORD_BYTES = 16 * 1024,
};

static void keep(struct channel *channel, struct span bytes)
{
    size_t needed_bytes = channel->unsent_bytes + bytes.size_bytes;
    if (needed_bytes > channel->capacity_bytes) {
        size_t capacity_bytes = MAX(2 * needed_bytes, KEPT_CAPACITY_BYTES);
        char *grown = realloc(channel->unsent, capacity_bytes);
        if (!grown) {
            channel->has_failed = true;
            return;
        }
        channel->unsent = grown;
        channel->capacity_bytes = capacity_bytes;
    }
    if (bytes.size_bytes > 0) {
        memcpy(channel->unsent + channel->unsent_bytes, bytes.bytes, bytes.size_bytes);
        channel->unsent_bytes = needed_bytes;
    }
}

/* Sends what is kept and then the pieces, and keeps the rest. */
static void send_now(struct channel *channel, const struct span *pieces, size_t count)
{
    struct iovec vectors[1 + CHANNEL_MAX_PIECES] = {{channel->unsent, channel->unsent_bytes}};
    for (size_t i = 0; i < count; i++) {
        vectors[1 + i] = (struct iovec){(char *)pieces[i].bytes, pieces[i].size_bytes};
    }
    struct msghdr message = {.msg_iov = vectors, .msg_iovlen = 1 + count};
    ssize_t result = sendmsg(channel->descriptor, &message, MSG_NOSIGNAL);
    channel->has_failed = channel->has_failed || (result < 0 && errno != EAGAIN && errno != EINTR);
    size_t sent_bytes = (size_t)MAX(result, 0);

    size_t old_bytes = MIN(sent_bytes, channel->unsent_bytes);
    channel->unsent_bytes -= old_bytes;
    if (old_bytes > 0) {
        memmove(channel->unsent, channel->unsent + old_bytes, channel->unsent_bytes);
    }
    sent_bytes -= old_bytes;
    for (size_t i = 0; i < count; i++) {
        keep(channel, span_after(pieces[i], sent_bytes));
        sent_bytes -= MIN(sent_bytes, pieces[i].size_bytes);
    }
}

static ssize_t keep_record(gnutls_transport_ptr_t context, const void *bytes, size_t size_bytes)
{
    keep(context, span_at(bytes, size_bytes));
    return (ssize_t)size_bytes;
}

static ssize_t receive(gnutls_transport_ptr_t context, void *target, size_t capacity_bytes)
{
    const struct channel *channel = context;
    return recv(channel->descriptor, target, capacity_bytes, 0);
}

static bool start_tls(struct channel *channel, const struct tls_identity *identity,
                      const char *protocol)
{
    if (gnutls_init(&channel->tls, GNUTLS_SERVER | GNUTLS_NONBLOCK) < 0) {
        channel->tls = NULL;
        return false;
    }
    channel->is_shaking_hands = true;
    gnutls_transport_set_ptr(channel->tls, channel);
    gnutls_transport_set_push_function(channel->tls, keep_record);
    gnutls_transport_set_pull_function(channel->tls, receive);
    gnutls_datum_t name = {(unsigned char *)protocol, (unsigned)strlen(protocol)};
    return gnutls_priority_set_direct(channel->tls, TLS_PRIORITIES, NULL) >= 0 &&
           gnutls_credentials_set(channel->tls, GNUTLS_CRD_CERTIFICATE, identity->credentials) >=
               0 &&
           gnutls_alpn_set_protocols(channel->tls, &name, 1, 0) >= 0;
}

bool channel_open(struct channel *channel, int descriptor, const struct tls_identity *identity,
                  const char *protocol)
{
    *channel = (struct channel){.descriptor = descriptor};
    const int on = 1;
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    setsockopt(descriptor, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
    return !identity->key || start_tls(channel, identity, protocol);
}

void channel_close(struct channel *channel)
{
    if (channel->tls) {
        gnutls_deinit(channel->tls);
    }
    close(channel->descriptor);
    free(channel->unsent);
}

/* Reads only whole records, so that GnuTLS holds back nothing that epoll would not report. */
static ssize_t read_records(struct channel *channel, char *target, size_t capacity_bytes)
{
    ssize_t result = channel->is_shaking_hands ? gnutls_handshake(channel->tls) : 0;
    channel->is_shaking_hands = result < 0;
    size_t size_bytes = 0;
    while (result >= 0 && capacity_bytes - size_bytes >= MAX_RECORD_BYTES) {
        result = gnutls_record_recv(channel->tls, target + size_bytes, capacity_bytes - size_bytes);
        result = result == 0 ? GNUTLS_E_PREMATURE_TERMINATION : result;
        size_bytes += (size_t)MAX(result, 0);
    }
    bool has_ended = result < 0 && result != GNUTLS_E_AGAIN && result != GNUTLS_E_INTERRUPTED;
    return has_ended ? -1 : (ssize_t)size_bytes;
}

ssize_t channel_read(struct channel *channel, char *target, size_t capacity_bytes)
{
    if (channel->tls) {
        return read_records(channel, target, capacity_bytes);
    }
    ssize_t result = receive(channel, target, capacity_bytes);
    if (result > 0) {
        return result;
    }
    return result < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : -1;
}

/* Turns what has been written into records. */
static void seal(struct channel *channel)
{
    if (channel->tls && gnutls_record_check_corked(channel->tls) > 0 &&
        gnutls_record_uncork(channel->tls, GNUTLS_RECORD_WAIT) < 0) {
        channel->has_failed = true;
    }
}

static void write_records(struct channel *channel, struct span bytes)
{
    while (bytes.size_bytes > 0 && !channel->has_failed) {
        size_t room_bytes = MAX_RECORD_BYTES - gnutls_record_check_corked(channel->tls);
        struct span part = span_first(bytes, room_bytes);
        gnutls_record_cork(channel->tls);
        channel->has_failed = gnutls_record_send(channel->tls, part.bytes, part.size_bytes) < 0;
        if (part.size_bytes == room_bytes) {
            seal(channel);
        }
        bytes = span_after(bytes, part.size_bytes);
    }
}

void channel_write(struct channel *channel, const struct span *pieces, size_t count)
{
    size_t size_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        size_bytes += pieces[i].size_bytes;
    }
    if (!channel->tls && size_bytes >= LEAST_UNCOPIED_BYTES) {
        send_now(channel, pieces, count);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        (channel->tls ? write_records : keep)(channel, pieces[i]);
    }
}

void channel_flush(struct channel *channel)
{
    seal(channel);
    if (channel->unsent_bytes > 0 && !channel->has_failed) {
        send_now(channel, NULL, 0);
    }
    if (channel->unsent_bytes == 0 && channel->capacity_bytes > KEPT_CAPACITY_BYTES) {
        free(channel->unsent);
        channel->unsent = NULL;
        channel->capacity_bytes = 0;
    }
}

bool channel_is_congested(struct channel *channel)
{
    if (channel->unsent_bytes >= CONGESTED_BYTES && !channel->has_failed) {
        send_now(channel, NULL, 0);
    }
    return channel->unsent_bytes >= CONGESTED_BYTES || channel->has_failed;
}

bool channel_is_delivered(const struct channel *channel)
{
    int queued_bytes = 0;
    ioctl(channel->descriptor, SIOCOUTQ, &queued_bytes);
    return channel->unsent_bytes == 0 && queued_bytes == 0;
}
