/* A route is a row in a transport's table. Its handler has all that is particular to it. */
#pragma once

#include "server/call/call.h"

typedef bool call_step(struct call *call, struct error *error);

/* A handler has either `answer`, or `read` and `write`. Its other functions may be NULL. */
struct handler {
    /* These two run on the transport's thread, before the body and after it. */
    call_step *check_headers;
    call_step *check_body;

    /* Sets the reply, without running a model. */
    call_step *answer;
    enum call_thread answer_thread;
    bool answer_needs_body; /* otherwise any body is thrown away */

    /* Turns the inflated body into the inference's inputs. If the path names no model, this calls
     * call_take_model(). */
    call_step *read;
    /* Turns the inference's outputs into the reply, or into more inputs and has_next_run. */
    call_step *write;
    /* Frees the call's handler_state, if a step has set it. */
    void (*release)(void *handler_state);

    /* A step that is quick stays on the transport's thread. Any other goes to the pool. */
    bool (*is_quick_to_read)(const struct call *call);
    bool (*is_quick_to_write)(const struct call *call);
    /* True if the start of the body leaves open that it sets a priority or a timeout. */
    bool (*may_be_urgent)(const struct call *call);
    /* A cheap look at the whole, inflated body. False if it surely sets no priority. */
    bool (*names_priority)(const struct call *call);
};

struct route {
    const struct handler *handler;
    const char *methods; /* as in an Allow header */
    const char *path;    /* '*' stands for a model: NAME or NAME/versions/V */
    /* NULL, or the one method for which this row is taken. A later row has the path's others. */
    const char *own_method;
    enum route_access access;
    bool has_bare_version; /* the model is NAME or NAME/V */
    /* Health checks and metrics are answered while the server stops, past the connection limit, and
     * on the metrics port. */
    bool is_probe;
    const void *argument; /* for a handler that serves several routes */
};
