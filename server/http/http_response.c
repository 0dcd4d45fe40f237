/* A call's reply or error as libmicrohttpd's response. A response is NULL for lack of memory, and
 * each function passes that on. */
#include "api/oip/infer_request.h"
#include "api/wire/error_body.h"
#include "engine/core/allocate.h"
#include "server/http/cors.h"
#include "server/http/http_transport.h"

#include <stdio.h>
#include <string.h>

static struct MHD_Response *with_header(struct MHD_Response *response, const char *name,
                                        const char *value)
{
    if (response && MHD_add_response_header(response, name, value) == MHD_NO) {
        MHD_destroy_response(response);
        return NULL;
    }
    return response;
}

static struct MHD_Response *text_response(const char *text, const char *media_type,
                                          enum MHD_ResponseMemoryMode mode)
{
    return with_header(MHD_create_response_from_buffer(strlen(text), (char *)text, mode),
                       MHD_HTTP_HEADER_CONTENT_TYPE, media_type);
}

static struct MHD_Response *body_response(const struct reply_body *body)
{
    struct span parts[MAX_REPLY_PARTS];
    struct MHD_IoVec vectors[MAX_REPLY_PARTS];
    size_t count = reply_body_list_parts(body, parts);
    for (size_t i = 0; i < count; i++) {
        vectors[i] = (struct MHD_IoVec){parts[i].bytes, parts[i].size_bytes};
    }
    struct MHD_Response *response =
        MHD_create_response_from_iovec(vectors, (unsigned)count, NULL, NULL);
    if (body->coding != CODING_IDENTITY) {
        response =
            with_header(response, MHD_HTTP_HEADER_CONTENT_ENCODING, coding_name(body->coding));
    }
    if (body->binary_offset_bytes == 0) {
        return with_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, JSON_MEDIA_TYPE);
    }
    char json_length[24];
    snprintf(json_length, sizeof json_length, "%zu", body->binary_offset_bytes);
    response = with_header(response, JSON_LENGTH_HEADER, json_length);
    return with_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, "application/octet-stream");
}

static struct MHD_Response *with_timing(struct MHD_Response *response, const struct call *call)
{
    char text[TIMING_TEXT_BYTES];
    call_format_timing(call, text);
    return with_header(response, "Server-Timing", text);
}

static struct MHD_Response *with_cors(struct MHD_Response *response, const struct call *call)
{
    const char *origin = cors_allowed_origin(call);
    if (origin) {
        response = with_header(response, MHD_HTTP_HEADER_ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        response = with_header(response, "Access-Control-Expose-Headers", "*");
        response = with_header(response, "Timing-Allow-Origin", origin);
    }
    return call->service->options->cors_origins.count > 0
               ? with_header(response, MHD_HTTP_HEADER_VARY, "Origin")
               : response;
}

/* Adds the headers that every response has. */
static bool send_response(struct call *call, unsigned status, struct MHD_Response *response)
{
    struct http_call *http = (struct http_call *)call;
    if (http->should_close || call->service->is_stopping) {
        response = with_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
    }
    if (call->model_version[0]) {
        response = with_header(response, MODEL_VERSION_HEADER, call->model_version);
    }
    response = with_timing(with_header(response, REQUEST_ID_HEADER, call->request_id), call);
    response = with_cors(response, call);
    if (!response) {
        return false;
    }
    connection_enter(http->watch, AWAITING_REPLY_READ);
    enum MHD_Result result = MHD_queue_response(http->connection, status, response);
    MHD_destroy_response(response);
    return result == MHD_YES;
}

bool http_send_reply(struct call *call, struct error *error)
{
    const struct call_reply *reply = &call->reply;
    struct MHD_Response *response =
        reply->text ? text_response(reply->text, reply->media_type, MHD_RESPMEM_PERSISTENT)
                    : body_response(&reply->body);
    for (size_t i = 0; i < reply->header_count; i++) {
        response = with_header(response, reply->headers[i].name, reply->headers[i].value);
    }
    if (send_response(call, MHD_HTTP_OK, response)) {
        return true;
    }
    raise_allocation_failure(error, HERE, host_memory()->device, sizeof *reply, "a response");
    return false;
}

/* Their User-Agent is like "OpenAI/Python 2.8.1" or "AsyncOpenAI/Python 2.8.1". */
static bool is_from_openai_client(const struct call *call)
{
    const char *agent = call_header(call, MHD_HTTP_HEADER_USER_AGENT);
    return agent && strstr(agent, "OpenAI/");
}

bool http_send_error(struct call *call)
{
    struct error_body body;
    bool hides_location = call->service->options->hides_error_locations;
    if (is_from_openai_client(call)) {
        error_body_format_for_openai(&body, &call->error, call->request_id, hides_location);
    } else {
        error_body_format(&body, &call->error, call->request_id, hides_location);
    }
    struct MHD_Response *response =
        text_response(body.text, JSON_MEDIA_TYPE, MHD_RESPMEM_MUST_COPY);
    unsigned status = error_http_status(call->error.code);
    if (status == MHD_HTTP_METHOD_NOT_ALLOWED) {
        response = with_header(response, MHD_HTTP_HEADER_ALLOW, call->route->methods);
    } else if (status == MHD_HTTP_UNAUTHORIZED) {
        response = with_header(response, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
    } else if (status == MHD_HTTP_SERVICE_UNAVAILABLE) {
        response = with_header(response, MHD_HTTP_HEADER_RETRY_AFTER, "1");
    }
    return send_response(call, status, response);
}
