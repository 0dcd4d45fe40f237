/* One request, from its headers to its reply, on any transport.
 *
 *   RECEIVING --+--> READING --> QUEUING --> RUNNING --> WRITING --+--> COMPRESSING
 *     |   ^     |                   ^                       |      |         |
 *     v   |     |                   +--- the next part -----+      v         v
 *    PAUSED     +--> ANSWERING ----------------------------------> FINISHING <+
 *
 * A call is admitted or refused as it begins. Every failure leads to FINISHING, though one that
 * comes before the end of the body waits for it.
 *
 * One thread has the call at a time, and only that thread touches it. While the thread is not the
 * transport's, the call is suspended, so the transport can neither answer it nor free it. */
#pragma once

#include "api/wire/reply_body.h"
#include "engine/core/cancellation.h"
#include "server/call/service.h"
#include "server/log/log.h"

#include <jansson.h>
#include <limits.h>

#define REQUEST_ID_HEADER "X-Request-Id"
#define MODEL_VERSION_HEADER "Brine-Model-Version"
/* It has no charset, as KServe's client reads an error only when the type is exactly this. */
#define JSON_MEDIA_TYPE "application/json"

enum call_state {
    CALL_RECEIVING,   /* the body is arriving */
    CALL_PAUSED,      /* admission leaves the rest of the body with the client for now */
    CALL_ANSWERING,   /* a handler that runs no model makes the reply */
    CALL_READING,     /* the handler turns the body into the model's inputs */
    CALL_QUEUING,     /* the inputs are ready for the scheduler */
    CALL_RUNNING,     /* the scheduler has them, in the model's queue or in a batch */
    CALL_WRITING,     /* the handler turns the outputs into the reply, or into more inputs */
    CALL_COMPRESSING, /* the reply is large, and the client has asked for a coding */
    CALL_FINISHING,   /* the call is counted, and its reply or its error goes to the transport */
};

enum call_thread {
    THREAD_TRANSPORT, /* serves many connections, so it takes only quick steps */
    THREAD_POOL,
    THREAD_MANAGER, /* loads and unloads models, one at a time */
    THREAD_SCHEDULER,
};

/* Each part is empty if the path does not give it. */
struct model_reference {
    char name[512];
    char version[32];
};

enum {
    MAX_REPLY_HEADERS = 4
};

struct reply_header {
    const char *name;
    char value[256];
};

struct call_reply {
    /* Text takes no counted memory, so health and metadata answer when that has run out. */
    const char *text; /* NULL if `body` is the reply */
    const char *media_type;
    char *owned_text; /* `text`, if the call must free it */
    struct reply_body body;
    struct reply_header headers[MAX_REPLY_HEADERS]; /* an error is sent without them */
    size_t header_count;
};

/* What a call needs only if it runs a model. */
struct call_progress {
    struct statistics *statistics; /* a reference, until the call has been counted */
    struct ticket ticket;
    uint64_t version_draw; /* for repository_route() */
    enum content_coding body_coding;
    enum content_coding reply_coding;
    uint64_t body_end_ns;    /* the request's timeout counts from here; 0 until then */
    uint64_t next_check_ns;  /* when to ask again whether the client still waits */
    uint64_t phase_start_ns; /* of the decoding or encoding that is going on */
    uint64_t pool_ns;        /* this and the next two are sums over all its runs */
    uint64_t device_ns;
    struct request_account account;
    bool has_own_token_count; /* its handler has tokenized, so the runs add no tokens */
    bool has_offered_pause;
    bool was_paused;
    bool has_run;
};

struct call {
    /* The transport sets these, and zeroes the rest. */
    struct service *service;
    const struct transport *transport;
    const struct route *route; /* NULL if no route has the path */
    struct model_reference path_model;
    bool is_on_probe_port; /* where no key is needed, and only probes are answered */
    bool is_on_management_port;

    enum call_state state;
    enum call_thread thread;
    struct pool_task task;
    bool is_in_flight; /* counted in service->in_flight */
    bool has_failed;
    struct error error;
    struct device_id device;          /* the model's, once that has been found */
    char model_version[NAME_MAX + 1]; /* likewise; until then it is empty */
    char request_id[129];
    uint64_t arrival_ns;
    struct access_record record;

    struct byte_builder body;
    size_t received_bytes; /* kept or not */
    size_t offered_bytes;  /* waiting for room in `body` */

    /* It holds its model only from the end of the body until the reply is written. */
    struct inference inference;
    struct call_progress progress;
    void *handler_state; /* for the handler's `release` */
    bool has_next_run;

    struct call_reply reply;
};

/* The rest is for handlers. */

/* NULL if the request has no such header. */
const char *call_header(const struct call *call, const char *name);

/* Adds the URL's query to `options`, as api/wire/request_options.h keeps them. Release the options
 * after a failure too. */
bool call_read_query(const struct call *call, json_t **options, struct error *error);

/* A reference to the model that the path names, for model_release(). If the path names no version,
 * this is the default one. */
struct model *call_acquire_model(struct call *call, struct error *error);

/* Chooses the version of this model that will run all of the call, and asks admission to let it.
 * From then on the call counts in that version's statistics, once, however it ends. */
bool call_take_model(struct call *call, const char *name, struct error *error);

/* Undoes that, as if the call had never named a model. It may have none. */
void call_drop_model(struct call *call);

/* Counts the tokens of all the call's runs, and the texts that were cut short to give them. */
void call_count_texts(struct call *call, size_t token_count, size_t truncated_count);

/* Stops a handler's long work once the client has gone or the timeout has passed. */
struct cancellation call_cancellation(struct call *call);

/* Makes the document the reply, and releases it. Fails if it is NULL, for lack of memory. */
bool call_reply_json(struct call *call, json_t *document, struct error *error);

/* Borrows the name. */
void call_add_header(struct call *call, const char *name, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
