#include "server/hub/hub_client.h"

#include "engine/core/allocate.h"
#include "engine/core/text/patterns.h"
#include "engine/core/text/text_buffer.h"

#include <ctype.h>
#include <curl/curl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

enum {
    CONNECT_SECONDS = 10,
    MAX_REDIRECTS = 10,
    READ_BYTES = 512 * 1024,
    MAX_TOKEN_HEADER_BYTES = 8192,
};

enum {
    STATUS_OK = 200,
    STATUS_PARTIAL = 206,
    STATUS_UNAUTHORIZED = 401,
    STATUS_FORBIDDEN = 403,
    STATUS_NOT_FOUND = 404,
    STATUS_TOO_MANY_REQUESTS = 429,
    STATUS_SERVER_ERROR = 500,
};

struct hub_client {
    const struct hub_settings *settings;
    CURL *curl;
    struct curl_slist *authorization; /* or NULL */
    char failure[CURL_ERROR_SIZE];
};

struct reply {
    struct hub_client *client;
    struct transfer *transfer;
    uint64_t taken_bytes;
    bool has_sink_failed;
    char code[64];     /* X-Error-Code */
    char message[200]; /* X-Error-Message, or else the start of an error's body */
    struct error *error;
};

bool stop_is_asked(void)
{
    sigset_t pending;
    return sigpending(&pending) == 0 &&
           (sigismember(&pending, SIGINT) == 1 || sigismember(&pending, SIGTERM) == 1);
}

const char *download_library_version(void)
{
    return curl_version_info(CURLVERSION_NOW)->version;
}

const char *url_escape(const char *text, const char *kept, struct region *region,
                       struct error *error)
{
    char *escaped = REGION_NEW(region, char, strlen("%00") * strlen(text) + 1, error);
    for (char *end = escaped; escaped && *text; text++) {
        unsigned char byte = (unsigned char)*text;
        bool is_plain = isalnum(byte) || strchr("-._~", byte) || strchr(kept, byte);
        end += snprintf(end, sizeof "%00", is_plain ? "%c" : "%%%02X", byte);
    }
    return escaped;
}

static long reply_status(const struct reply *reply)
{
    long status = 0;
    curl_easy_getinfo(reply->client->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static bool skip_header_name(struct span *line, const char *name)
{
    bool is_there =
        line->size_bytes >= strlen(name) && !strncasecmp(line->bytes, name, strlen(name));
    *line = is_there ? span_trim(span_after(*line, strlen(name)), ASCII_WHITESPACE) : *line;
    return is_there;
}

/* The header is a list of `<URL>; rel="next"` and the like. */
static void find_next_page(struct span links, struct transfer *transfer)
{
    struct span url;
    while (span_split(&links, SPAN("<"), NULL) && span_split(&links, SPAN(">"), &url)) {
        struct span parameters = links;
        span_split(&(struct span){links.bytes, links.size_bytes}, SPAN("<"), &parameters);
        if (span_contains(parameters, SPAN("rel=\"next\"")) ||
            span_contains(parameters, SPAN("rel=next"))) {
            APPEND(transfer->next_url, "%.*s", (int)url.size_bytes, url.bytes);
            return;
        }
    }
}

static size_t take_header(char *bytes, size_t unit_bytes, size_t count, void *context)
{
    struct reply *reply = context;
    struct span line = span_at(bytes, unit_bytes * count);
    if (skip_header_name(&line, "HTTP/")) {
        reply->code[0] = reply->message[0] = reply->transfer->next_url[0] = '\0';
    } else if (skip_header_name(&line, "X-Error-Code:")) {
        APPEND(reply->code, "%.*s", (int)line.size_bytes, line.bytes);
    } else if (skip_header_name(&line, "X-Error-Message:")) {
        APPEND(reply->message, "%.*s", (int)line.size_bytes, line.bytes);
    } else if (skip_header_name(&line, "Link:") && !reply->transfer->next_url[0]) {
        find_next_page(line, reply->transfer);
    }
    return unit_bytes * count;
}

/* Taking nothing ends the transfer. */
static size_t take_body(char *bytes, size_t unit_bytes, size_t count, void *context)
{
    struct reply *reply = context;
    struct transfer *transfer = reply->transfer;
    struct span piece = span_at(bytes, unit_bytes * count);
    long status = reply_status(reply);
    if (status != STATUS_OK && status != STATUS_PARTIAL) {
        piece = span_trim(piece, ASCII_WHITESPACE);
        if (!reply->message[0] && !span_starts_with(piece, SPAN("<"))) {
            APPEND(reply->message, "%.*s", (int)piece.size_bytes, piece.bytes);
        }
        return 0;
    }
    uint64_t start_bytes = status == STATUS_PARTIAL ? transfer->offset_bytes : 0;
    reply->has_sink_failed =
        !transfer->take(transfer->context, start_bytes + reply->taken_bytes, piece, reply->error);
    reply->taken_bytes += piece.size_bytes;
    return reply->has_sink_failed ? 0 : piece.size_bytes;
}

static int end_if_asked(void *context, curl_off_t expected_bytes, curl_off_t received_bytes,
                        curl_off_t upload_bytes, curl_off_t sent_bytes)
{
    (void)context, (void)expected_bytes, (void)received_bytes, (void)upload_bytes, (void)sent_bytes;
    return stop_is_asked();
}

/* An endpoint with TLS may not lead to a host without it. */
static CURLcode limit_protocols(CURL *curl, bool needs_tls)
{
#if CURL_AT_LEAST_VERSION(7, 85, 0)
    return curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, needs_tls ? "https" : "http,https");
#else
    return curl_easy_setopt(curl, CURLOPT_PROTOCOLS,
                            (long)(CURLPROTO_HTTPS | (needs_tls ? 0 : CURLPROTO_HTTP)));
#endif
}

/* libcurl reads the proxy variables by itself. These options fail only for lack of memory. */
static bool configure(struct hub_client *client)
{
    CURL *curl = client->curl;
    const struct hub_settings *settings = client->settings;
    const char *certificates = variable_if_set("SSL_CERT_FILE");
    const char *certificate_folder = variable_if_set("SSL_CERT_DIR");
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, client->failure);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, (long)MAX_REDIRECTS);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, settings->stall_seconds);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)READ_BYTES);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, end_if_asked);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    return !limit_protocols(curl, starts_with(settings->endpoint, "https:")) &&
           !curl_easy_setopt(curl, CURLOPT_USERAGENT, "brine/" BRINE_VERSION) &&
           !(certificates && (curl_easy_setopt(curl, CURLOPT_CAINFO, certificates) ||
                              curl_easy_setopt(curl, CURLOPT_PROXY_CAINFO, certificates))) &&
           !(certificate_folder &&
             curl_easy_setopt(curl, CURLOPT_CAPATH, certificate_folder) == CURLE_OUT_OF_MEMORY);
}

struct hub_client *hub_client_create(const struct hub_settings *settings, struct error *error)
{
    struct hub_client *client = ALLOCATE(struct hub_client, 1, error);
    if (!client) {
        return NULL;
    }
    client->settings = settings;
    client->curl = curl_easy_init();
    if (settings->token) {
        char header[MAX_TOKEN_HEADER_BYTES];
        snprintf(header, sizeof header, "Authorization: Bearer %s", settings->token);
        client->authorization = curl_slist_append(NULL, header);
    }
    if (!client->curl || (settings->token && !client->authorization) || !configure(client)) {
        RAISE(error, ERROR_IO, "libcurl cannot start");
        hub_client_destroy(client);
        return NULL;
    }
    return client;
}

void hub_client_destroy(struct hub_client *client)
{
    if (client) {
        curl_easy_cleanup(client->curl);
        curl_slist_free_all(client->authorization);
        free(client);
    }
}

bool refuse_gated_model(const struct hub_settings *settings, struct error *error)
{
    return FAIL(error, ERROR_UNAUTHORIZED,
                "the model is gated: accept its terms on its page of the hub, %s",
                settings->token ? "with the account that the token belongs to"
                                : "and set HF_TOKEN to a token of that account");
}

static void raise_for_status(const struct reply *reply, long status, struct error *error)
{
    const struct hub_settings *settings = reply->client->settings;
    reply->transfer->lacks_revision = strcmp(reply->code, "RevisionNotFound") == 0;
    reply->transfer->is_worth_retrying =
        status == STATUS_TOO_MANY_REQUESTS || status >= STATUS_SERVER_ERROR;
    if (reply->transfer->lacks_revision) {
        RAISE(error, ERROR_NOT_FOUND, "the model has no such branch, tag or commit");
    } else if (strcmp(reply->code, "GatedRepo") == 0) {
        refuse_gated_model(settings, error);
    } else if (status == STATUS_UNAUTHORIZED && strstr(reply->message, "Invalid credentials")) {
        RAISE(error, ERROR_UNAUTHORIZED,
              "the hub rejects the token: set HF_TOKEN to a valid one, or run `hf auth login`");
    } else if (strcmp(reply->code, "RepoNotFound") == 0 || status == STATUS_UNAUTHORIZED) {
        /* The hub does not tell a stranger whether a private model exists. */
        RAISE(error, ERROR_NOT_FOUND,
              "the hub has no such model, or it is private: check the name, %s",
              settings->token ? "and that the token may read it" : "or set HF_TOKEN");
    } else {
        RAISE(error,
              status == STATUS_NOT_FOUND   ? ERROR_NOT_FOUND
              : status == STATUS_FORBIDDEN ? ERROR_UNAUTHORIZED
                                           : ERROR_IO,
              "the hub answered %ld%s%s", status, reply->message[0] ? ": " : "", reply->message);
    }
}

static void raise_for_result(const struct reply *reply, CURLcode result, struct error *error)
{
    const char *failure = reply->client->failure;
    bool doubts_certificate =
        result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE;
    reply->transfer->is_worth_retrying = !doubts_certificate && !stop_is_asked();
    RAISE(error, ERROR_IO, "cannot reach the hub (%s): %s",
          *failure ? failure : curl_easy_strerror(result),
          doubts_certificate ? "set SSL_CERT_FILE to a file of the certificates to trust"
                             : "check the network, HTTPS_PROXY and HF_ENDPOINT");
}

/* libcurl drops the header when a redirect leads to another host, port or scheme. */
bool hub_get(struct hub_client *client, struct transfer *transfer, struct error *error)
{
    CURL *curl = client->curl;
    const char *endpoint = client->settings->endpoint;
    bool is_at_endpoint =
        starts_with(transfer->url, endpoint) && transfer->url[strlen(endpoint)] == '/';
    char range[32];
    snprintf(range, sizeof range, "%" PRIu64 "-", transfer->offset_bytes);
    struct reply reply = {client, transfer, .error = error};
    transfer->is_worth_retrying = transfer->lacks_revision = false;
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, is_at_endpoint ? client->authorization : NULL);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, &reply);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &reply);
    CURLcode result = curl_easy_setopt(curl, CURLOPT_URL, transfer->url);
    result = result ? result
                    : curl_easy_setopt(curl, CURLOPT_RANGE, transfer->offset_bytes ? range : NULL);
    result = result ? result : curl_easy_perform(curl);

    long status = reply_status(&reply);
    bool has_ended = result == CURLE_OK || result == CURLE_WRITE_ERROR;
    if (reply.has_sink_failed) {
        return false;
    }
    if (has_ended && status != STATUS_OK && status != STATUS_PARTIAL) {
        raise_for_status(&reply, status, error);
        return false;
    }
    if (result != CURLE_OK) {
        raise_for_result(&reply, result, error);
    }
    return result == CURLE_OK;
}
