/* A health check need not see the server's flags, so it tries plain HTTP and then TLS.
 * It sends nothing secret and names the server by address, so any certificate will do. */
#include "engine/checkpoint/io/byte_range.h"
#include "server/cli/commands.h"
#include "server/net/sockets.h"

#include <errno.h>
#include <gnutls/gnutls.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static const char request[] = "GET /v2/health/ready HTTP/1.0\r\n\r\n";

enum {
    STATUS_LINE_BYTES = sizeof "HTTP/1.1 200" - 1,
    HANDSHAKE_TIMEOUT_MS = 5000,
    MAX_ARGUMENT_BYTES = 64 * 1024,
};

/* Sends the request, and reads the start of the reply. */
typedef bool status_reader(int descriptor, char *status_line);

static bool ask_plainly(int descriptor, char *status_line)
{
    return send(descriptor, request, strlen(request), 0) > 0 &&
           recv(descriptor, status_line, STATUS_LINE_BYTES, MSG_WAITALL) == STATUS_LINE_BYTES;
}

static bool ask_over_tls(int descriptor, char *status_line)
{
    gnutls_certificate_credentials_t credentials = NULL;
    gnutls_session_t session = NULL;
    bool has_answered = false;
    if (gnutls_certificate_allocate_credentials(&credentials) == 0 &&
        gnutls_init(&session, GNUTLS_CLIENT) == 0 && gnutls_set_default_priority(session) == 0 &&
        gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, credentials) == 0) {
        gnutls_transport_set_int(session, descriptor);
        gnutls_handshake_set_timeout(session, HANDSHAKE_TIMEOUT_MS);
        has_answered =
            gnutls_handshake(session) == 0 &&
            gnutls_record_send(session, request, strlen(request)) > 0 &&
            gnutls_record_recv(session, status_line, STATUS_LINE_BYTES) == STATUS_LINE_BYTES;
    }
    gnutls_deinit(session);
    if (credentials) {
        gnutls_certificate_free_credentials(credentials);
    }
    return has_answered;
}

static bool ask(const struct options *options, status_reader *read_status, char *status_line,
                struct error *error)
{
    int descriptor = socket_connect(options->host, options->port, error);
    if (descriptor < 0) {
        return false;
    }
    bool has_answered =
        read_status(descriptor, status_line) && strncmp(status_line, "HTTP/", strlen("HTTP/")) == 0;
    close(descriptor);
    return has_answered || FAIL(error, ERROR_IO, "no HTTP reply came from port %d", options->port);
}

static bool check_ready(const struct options *options, struct error *error)
{
    signal(SIGPIPE, SIG_IGN);
    char status_line[STATUS_LINE_BYTES + 1] = "";
    if (!ask(options, ask_plainly, status_line, error) &&
        !ask(options, ask_over_tls, status_line, error)) {
        return false;
    }
    const char *status = status_line + strlen("HTTP/1.1 ");
    return strcmp(status, "200") == 0 ||
           FAIL(error, ERROR_INVALID_STATE, "the server is not ready: it answered %s", status);
}

/* Parses the arguments that follow the program in the process's command line, since a container's
 * first process may be an init that starts the server. Leaves `server` alone if there are none. */
static bool read_server_options(int process, struct options *server, struct error *error)
{
    static char text[MAX_ARGUMENT_BYTES + 1];
    static char *arguments[MAX_ARGUMENT_BYTES + 1];
    snprintf(text, sizeof text, "/proc/%d/cmdline", process);
    FILE *file = fopen(text, "re");
    if (!file) {
        return FAIL(error, ERROR_IO, "cannot read %s: %s", text, strerror(errno));
    }
    size_t length = fread(text, 1, MAX_ARGUMENT_BYTES, file);
    fclose(file);
    int count = 0;
    for (char *word = text; word < text + length; word += strlen(word) + 1) {
        if (count > 0 || strcmp(last_component(word), "brine") == 0 ||
            command_line_is_peers_program(word)) {
            arguments[count++] = word;
        }
    }
    return count == 0 || command_line_parse(server, arguments, error);
}

bool health_command(const struct options *options, struct error *error)
{
    struct options server = *options;
    return (!options->server_process ||
            read_server_options(options->server_process, &server, error)) &&
           check_ready(&server, error);
}
