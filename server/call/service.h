/* What all calls share, on every transport. */
#pragma once

#include "engine/serving/admission/admission.h"
#include "engine/serving/repository/repository.h"
#include "server/call/in_flight.h"
#include "server/call/keys.h"
#include "server/config/command_line.h"
#include "server/net/connections.h"
#include "server/thread_pool.h"

struct service {
    const struct options *options;
    struct region region; /* holds the keys, and the names and paths of the models' sources */
    struct keys keys;
    struct repository *repository;
    struct scheduler *scheduler;
    struct admission *admission;
    struct thread_pool *pool;    /* for large bodies and replies */
    struct thread_pool *manager; /* one thread, for loads and unloads */
    struct in_flight in_flight;
    struct connection_counts connections; /* of the main port and gRPC's */
    bool has_been_ready;                  /* only the main thread uses this */
    atomic_bool is_stopping;              /* from SIGTERM on: not ready, though still serving */
    _Atomic uint64_t next_request_id;     /* starts at random, so that replicas' ids differ */

    struct pool_task rescan;
    atomic_bool is_rescan_queued;
    _Atomic uint64_t failed_rescan_count;
};

/* Finds the models, but loads none. Borrows the options and back ends. Call service_close() after a
 * failure too. */
bool service_open(struct service *service, const struct options *options,
                  const struct backend_set *backends, struct error *error);

/* Accepts a service that is all zeros. */
void service_close(struct service *service);

/* Fails, with the reason, unless the server should be sent requests. */
bool service_check_ready(const struct service *service, struct error *error);

/* Fails unless clients may load and unload models. */
bool service_check_model_control(const struct service *service, struct error *error);

/* Refuses new calls, and waits for the accepted ones. Each transport calls it before it closes. */
void service_drain(struct service *service);

/* Looks for changed models, and returns at once. The outcome goes to the log. */
void service_rescan(struct service *service);
