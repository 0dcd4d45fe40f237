/* A transport carries calls: it fills the table below, and drives each call with the four functions
 * after it. Keys, limits, admission, queues, draining, statistics and the logs come with them. */
#pragma once

#include "api/wire/number_text.h"
#include "server/call/route.h"

#include <sys/socket.h>

/* A transport's own state is a struct that begins with the `struct call`. */
struct transport {
    /* These three run on the thread that has the call. `name` is HTTP's name for the header. */
    const char *(*header)(const struct call *call, const char *name);
    /* NULL if its requests have no query. */
    bool (*read_query)(const struct call *call, json_t **options, struct error *error);
    /* Does call_reply_json()'s work. NULL if its replies are JSON. */
    bool (*encode_document)(struct call *call, json_t *document, struct error *error);

    /* The rest run on the transport's thread, but for `resume` and `has_gone`. */
    void (*suspend)(struct call *call);
    /* Any thread may ask, once, that the transport's thread repeat what was suspended:
     * call_receive() with the same bytes, or call_continue(). */
    void (*resume)(struct call *call);
    /* Any thread may ask this while the call is suspended. */
    bool (*has_gone)(const struct call *call);

    /* May borrow from call->reply until call_end(). If it fails, its error is sent instead. */
    call_step *send_reply;
    bool (*send_error)(struct call *call);
};

struct request_line {
    const char *method;
    const char *path;
    const struct sockaddr *client; /* or NULL */
    size_t promised_bytes;         /* of the body; 0 if the length is not known */
};

/* Admits the call, or sets has_failed. A transport may refuse a call by setting that and the error
 * beforehand. A refused call throws its body away, and may be continued before the body's end. */
void call_begin(struct call *call, const struct request_line *line);

/* Offers a piece of the body. False if the call has been suspended instead of taking it. */
bool call_receive(struct call *call, const char *bytes, size_t size_bytes);

/* For the end of the body, and after each later resume. It either suspends the call or sends its
 * answer. False if not even an error could be sent. */
bool call_continue(struct call *call);

/* For when the answer has been delivered or the client has gone, but never while the call is
 * suspended. It logs the call, and frees all but the struct itself. */
void call_end(struct call *call);

enum {
    TIMING_TEXT_BYTES = (PHASE_COUNT + 1) * (sizeof "upload;dur=, " + NUMBER_TEXT_MAX_BYTES)
};

/* The value of a reply's Server-Timing header. */
void call_format_timing(const struct call *call, char text[TIMING_TEXT_BYTES]);
