#include "tests/server/hub/mock_hub.h"

#include "tests/server/harness/identity.h"

#include <arpa/inet.h>
#include <criterion/criterion.h>
#include <glob.h>
#include <gnutls/crypto.h>
#include <jansson.h>
#include <microhttpd.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    PAGE_FILE_COUNT = 4
};

struct mock_hub hub;

static struct mock_server {
    const char *name;
    struct MHD_Daemon *daemon;
    char origin[64];
} servers[] = {{.name = "hub"}, {.name = "store"}};

static struct path folder;
static char *certificate;
static char *key;
static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;

struct body {
    char *bytes;
    size_t start_bytes;
    size_t end_bytes; /* of what is sent before the connection ends */
};

struct path published(const char *name)
{
    return scratch_path("published/%s", name);
}

struct path cached(const char *name)
{
    return scratch_path("home/hub/models--org--tiny/%s", name);
}

static bool is_weights(const char *name)
{
    return strstr(name, ".json") == NULL && (strstr(name, ".safetensors") || strstr(name, ".bin"));
}

static char *read_published(const char *name, size_t *size_bytes)
{
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s%s", folder.text, name);
    return read_file(path, size_bytes);
}

struct file_hash published_hash(const char *name)
{
    size_t size_bytes;
    char *bytes = read_published(name, &size_bytes);
    gnutls_digest_algorithm_t algorithm = is_weights(name) ? GNUTLS_DIG_SHA256 : GNUTLS_DIG_SHA1;
    gnutls_hash_hd_t state;
    gnutls_hash_init(&state, algorithm);
    if (!is_weights(name)) {
        char header[32];
        gnutls_hash(state, header,
                    (size_t)snprintf(header, sizeof header, "blob %zu", size_bytes) + 1);
    }
    gnutls_hash(state, bytes, size_bytes);
    unsigned char digest[32];
    gnutls_hash_deinit(state, digest);
    struct file_hash hash;
    for (size_t i = 0; i < gnutls_hash_get_len(algorithm); i++) {
        snprintf(hash.text + 2 * i, 3, "%02x", digest[i]);
    }
    free(bytes);
    return hash;
}

static json_t *describe_file(const char *name)
{
    if (name[strlen(name) - 1] == '/') {
        return json_pack("{ss ss#}", "type", "directory", "path", name, (int)strlen(name) - 1);
    }
    size_t size_bytes;
    free(read_published(name, &size_bytes));
    struct file_hash hash = published_hash(name);
    json_t *large = is_weights(name)
                        ? json_pack("{ss si}", "oid", hub.masks_hashes ? "****" : hash.text, "size",
                                    (int)size_bytes)
                        : NULL;
    return json_pack("{ss ss si ss so*}", "type", "file", "path", name, "size", (int)size_bytes,
                     "oid", large ? FIRST_COMMIT : hash.text, "lfs", large);
}

/* Takes ownership of `document`. */
static struct MHD_Response *respond_with(json_t *document)
{
    char *text = json_dumps(document, 0);
    json_decref(document);
    return MHD_create_response_from_buffer(strlen(text), text, MHD_RESPMEM_MUST_FREE);
}

static struct MHD_Response *list_page(struct MHD_Connection *connection)
{
    const char *cursor = MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "cursor");
    size_t first = cursor ? strtoul(cursor, NULL, 10) : 0;
    char text[2 * PATH_MAX];
    snprintf(text, sizeof text, "%s{*,*/*}", folder.text);
    glob_t paths;
    glob(text, GLOB_BRACE | GLOB_MARK, NULL, &paths);
    json_t *items = json_array();
    for (size_t i = first; i < MIN(first + PAGE_FILE_COUNT, paths.gl_pathc); i++) {
        json_array_append_new(items, describe_file(paths.gl_pathv[i] + strlen(folder.text)));
    }
    if (hub.extra_path) {
        json_array_append_new(items, json_pack("{ss ss si ss}", "type", "file", "path",
                                               hub.extra_path, "size", 1, "oid", FIRST_COMMIT));
    }
    struct MHD_Response *response = respond_with(items);
    if (first + PAGE_FILE_COUNT < paths.gl_pathc) {
        snprintf(text, sizeof text, "<%s/api/models/org/tiny/tree/%s?cursor=%zu>; rel=\"next\"",
                 servers[0].origin, hub.commit, first + PAGE_FILE_COUNT);
        MHD_add_response_header(response, "Link", text);
    }
    globfree(&paths);
    return response;
}

static ssize_t read_body(void *context, uint64_t offset_bytes, char *target, size_t capacity_bytes)
{
    const struct body *body = context;
    size_t size_bytes = MIN(capacity_bytes, body->end_bytes - body->start_bytes - offset_bytes);
    memcpy(target, body->bytes + body->start_bytes + offset_bytes, size_bytes);
    return size_bytes > 0 ? (ssize_t)size_bytes : MHD_CONTENT_READER_END_WITH_ERROR;
}

static void free_body(void *context)
{
    free(((struct body *)context)->bytes);
    free(context);
}

static struct MHD_Response *send_file(const char *name, const char *range, unsigned *status)
{
    struct body *body = calloc(1, sizeof *body);
    size_t size_bytes;
    body->bytes = read_published(name, &size_bytes);
    body->end_bytes = size_bytes;
    if (range && !hub.ignores_ranges) {
        body->start_bytes = strtoul(range + strlen("bytes="), NULL, 10);
        *status = hub.refuses_resuming ? MHD_HTTP_BAD_REQUEST : MHD_HTTP_PARTIAL_CONTENT;
    }
    if (is_weights(name) && hub.cut_count-- > 0) {
        body->end_bytes = body->start_bytes + CUT_BYTES;
    }
    if (is_weights(name) && hub.changes_a_byte) {
        body->bytes[size_bytes - 1] ^= 1;
    }
    return MHD_create_response_from_callback(size_bytes - body->start_bytes, CUT_BYTES, read_body,
                                             body, free_body);
}

static struct MHD_Response *respond(const struct mock_server *server,
                                    struct MHD_Connection *connection, const char *url,
                                    const char *range, unsigned *status)
{
    const char *file = strstr(url, "/org/tiny/resolve/");
    file = file ? file + strlen("/org/tiny/resolve/" FIRST_COMMIT "/") : NULL;
    if (!hub.refusal_status && strstr(url, "/api/models/org/tiny/revision/")) {
        return respond_with(json_pack("{ss}", "sha", hub.commit));
    }
    if (!hub.refusal_status && strstr(url, "/api/models/org/tiny/tree/")) {
        return list_page(connection);
    }
    if (!hub.refusal_status && file && (server != servers || !is_weights(file))) {
        return send_file(file, range, status);
    }
    struct MHD_Response *response = respond_with(json_object());
    if (!hub.refusal_status && file) {
        char location[PATH_MAX];
        snprintf(location, sizeof location, "%s%s", servers[1].origin, strstr(url, "/org/"));
        MHD_add_response_header(response, "Location", location);
        *status = MHD_HTTP_FOUND;
        return response;
    }
    *status = hub.refusal_status ? hub.refusal_status : MHD_HTTP_UNAUTHORIZED;
    MHD_add_response_header(response, "x-error-code", hub.refusal_code);
    MHD_add_response_header(response, "X-Error-Message", hub.refusal_message);
    return response;
}

/* NOLINTBEGIN(readability-non-const-parameter): libmicrohttpd fixes the signature. */
static enum MHD_Result answer(void *context, struct MHD_Connection *connection, const char *url,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_bytes, void **state)
/* NOLINTEND(readability-non-const-parameter) */
{
    (void)method, (void)version, (void)upload, (void)upload_bytes, (void)state;
    const struct mock_server *server = context;
    const char *range = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Range");
    const char *token = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Authorization");
    pthread_mutex_lock(&log_lock);
    size_t length = strlen(hub.requests);
    snprintf(hub.requests + length, sizeof hub.requests - length, "%s %s %s %s\n", server->name,
             url, range ? range : "-", token ? token : "-");
    pthread_mutex_unlock(&log_lock);

    unsigned status = MHD_HTTP_OK;
    struct MHD_Response *response = respond(server, connection, url, range, &status);
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static struct sockaddr_in loopback(void)
{
    return (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

static void start_server(struct mock_server *server, bool has_tls)
{
    struct sockaddr_in address = loopback();
    server->daemon = MHD_start_daemon(MHD_USE_AUTO_INTERNAL_THREAD | (has_tls ? MHD_USE_TLS : 0), 0,
                                      NULL, NULL, answer, server, MHD_OPTION_SOCK_ADDR, &address,
                                      has_tls ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END,
                                      certificate, MHD_OPTION_HTTPS_MEM_KEY, key, MHD_OPTION_END);
    cr_assert(server->daemon);
    snprintf(server->origin, sizeof server->origin, "http%s://127.0.0.1:%d", has_tls ? "s" : "",
             MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_BIND_PORT)->port);
}

void mock_hub_start(bool has_tls)
{
    static const char *const inherited[] = {
        "HF_TOKEN",       "HUGGING_FACE_HUB_TOKEN",
        "HF_TOKEN_PATH",  "HF_HUB_DISABLE_IMPLICIT_TOKEN",
        "HF_HUB_CACHE",   "HUGGINGFACE_HUB_CACHE",
        "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE",
        "http_proxy",     "https_proxy",
        "HTTPS_PROXY",    "all_proxy",
        "ALL_PROXY",      "no_proxy",
        "NO_PROXY",       "HF_HUB_DISABLE_PROGRESS_BARS",
    };
    for (size_t i = 0; i < sizeof inherited / sizeof *inherited; i++) {
        unsetenv(inherited[i]);
    }
    hub.commit = FIRST_COMMIT;
    folder = published("");
    if (has_tls) {
        make_identity(scratch_path("certificate.pem").text, scratch_path("key.pem").text);
        certificate = read_file(scratch_path("certificate.pem").text, NULL);
        key = read_file(scratch_path("key.pem").text, NULL);
    }
    start_server(&servers[0], has_tls);
    start_server(&servers[1], has_tls);
    hub.origin = servers[0].origin;
    setenv("HF_ENDPOINT", hub.origin, true);
    setenv("HF_HOME", scratch_path("home").text, true);
}

void mock_hub_stop(void)
{
    for (size_t i = 0; i < sizeof servers / sizeof *servers && servers[i].daemon; i++) {
        MHD_stop_daemon(servers[i].daemon);
    }
    free(certificate);
    free(key);
    scratch_remove();
}

const char *closed_origin(void)
{
    static char origin[64];
    struct sockaddr_in address = loopback();
    int unheard = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    cr_assert_eq(bind(unheard, (struct sockaddr *)&address, sizeof address), 0);
    getsockname(unheard, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    snprintf(origin, sizeof origin, "http://127.0.0.1:%d", ntohs(address.sin_port));
    return origin;
}
