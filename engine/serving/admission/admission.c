#include "engine/serving/admission/admission.h"

#include "engine/core/allocate.h"
#include "engine/serving/admission/backlog.h"
#include "engine/serving/admission/flood.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* A slower upload does not count again until it is whole, or idle clients could fill a queue. */
static const uint64_t longest_counted_upload_ns = UINT64_C(1000) * 1000 * 1000;

/* Displacing may waste work that has begun, so it starts well over the wait that is admitted, and
 * goes on until it will not soon be needed again. */
static const double displacing_from_factor = 1.5;
static const double displacing_to_factor = 0.75;

TAILQ_HEAD(ticket_list, ticket); /* the oldest first */

struct lane {
    struct lane *next;
    size_t ticket_count;
    struct ticket_list uploading;
    struct ticket_list displaceable;
    struct queue_limits ahead_of_queue;
    struct backlog backlog;
    struct flood flood;
    char name[];
};

struct admission {
    struct scheduler *scheduler;
    double most_wait_ns;
    pthread_mutex_t lock; /* guards the lanes and their tickets */
    struct lane *lanes;
};

struct admission *admission_create(struct scheduler *scheduler, double most_wait_ns,
                                   struct error *error)
{
    struct admission *admission = ALLOCATE(struct admission, 1, error);
    if (admission) {
        *admission = (struct admission){scheduler, most_wait_ns, .lock = PTHREAD_MUTEX_INITIALIZER};
    }
    return admission;
}

void admission_destroy(struct admission *admission)
{
    while (admission && admission->lanes) {
        struct lane *lane = admission->lanes;
        admission->lanes = lane->next;
        free(lane);
    }
    free(admission);
}

static struct lane *find_lane(struct admission *admission, const char *name, struct error *error)
{
    struct lane *lane = admission->lanes;
    while (lane && strcmp(lane->name, name) != 0) {
        lane = lane->next;
    }
    if (!lane && (lane = allocate_at(1, sizeof *lane + strlen(name) + 1, HERE, error))) {
        memcpy(lane->name, name, strlen(name) + 1);
        TAILQ_INIT(&lane->uploading);
        TAILQ_INIT(&lane->displaceable);
        lane->next = admission->lanes;
        admission->lanes = lane;
    }
    return lane;
}

static void unlist(struct ticket *ticket)
{
    if (ticket->list) {
        TAILQ_REMOVE(ticket->list, ticket, link);
        ticket->list = NULL;
    }
}

static void stop_counting_ahead(struct ticket *ticket)
{
    if (ticket->is_ahead_of_queue) {
        ticket->lane->ahead_of_queue.request_count--;
        ticket->lane->ahead_of_queue.size_bytes -= ticket->held_bytes;
        ticket->is_ahead_of_queue = false;
    }
}

static void stop_counting(struct ticket *ticket)
{
    unlist(ticket);
    stop_counting_ahead(ticket);
    if (ticket->is_in_backlog) {
        backlog_remove(&ticket->lane->backlog, ticket->body_bytes);
        ticket->is_in_backlog = false;
    }
}

static void start_counting(struct ticket *ticket, struct ticket_list *list, size_t body_bytes,
                           uint64_t now_ns)
{
    struct lane *lane = ticket->lane;
    ticket->body_bytes = body_bytes;
    ticket->listed_ns = now_ns;
    ticket->list = list;
    TAILQ_INSERT_TAIL(list, ticket, link);
    ticket->is_ahead_of_queue = true;
    lane->ahead_of_queue.request_count++;
    ticket->held_bytes = list == &lane->uploading ? 0 : body_bytes;
    lane->ahead_of_queue.size_bytes += ticket->held_bytes;
    ticket->is_in_backlog = true;
    backlog_add(&lane->backlog, body_bytes);
}

/* Threads read the clock before they take the lock, so times may come out of order. */
static double age_ns(const struct ticket *ticket, uint64_t now_ns)
{
    return (double)(int64_t)(now_ns - ticket->listed_ns);
}

static void forget_slow_uploads(struct lane *lane, uint64_t now_ns)
{
    struct ticket *oldest;
    while ((oldest = TAILQ_FIRST(&lane->uploading)) &&
           age_ns(oldest, now_ns) > (double)longest_counted_upload_ns) {
        stop_counting(oldest);
    }
}

/* Models that are waiting get equal shares of the time. */
static double shared_wait_ns(const struct admission *admission, const struct lane *own,
                             double own_ns)
{
    double wait_ns = own_ns;
    for (const struct lane *lane = admission->lanes; lane && own_ns > 0; lane = lane->next) {
        wait_ns += lane == own ? 0 : fmin(own_ns, lane->backlog.short_ns + lane->backlog.long_ns);
    }
    return wait_ns;
}

static double next_wait_ns(const struct admission *admission, const struct lane *lane,
                           size_t body_bytes)
{
    return shared_wait_ns(admission, lane, backlog_wait_ns(&lane->backlog, body_bytes));
}

/* It has waited too long, or those behind it would. */
static bool should_give_way(const struct admission *admission, const struct ticket *oldest,
                            double most_ns, uint64_t now_ns)
{
    const struct backlog *backlog = &oldest->lane->backlog;
    double behind_ns =
        backlog_wait_ns(backlog, oldest->body_bytes) - backlog_cost_ns(backlog, oldest->body_bytes);
    return age_ns(oldest, now_ns) > most_ns ||
           shared_wait_ns(admission, oldest->lane, behind_ns) > most_ns;
}

static void displace_oldest(const struct admission *admission, struct lane *lane, double most_ns,
                            uint64_t now_ns)
{
    double factor = displacing_from_factor;
    bool has_displaced = false;
    struct ticket *oldest;
    while ((oldest = TAILQ_FIRST(&lane->displaceable)) &&
           should_give_way(admission, oldest, factor * most_ns, now_ns)) {
        stop_counting(oldest);
        oldest->is_displaced = true;
        has_displaced = true;
        factor = displacing_to_factor;
    }
    if (has_displaced) {
        scheduler_review(admission->scheduler);
    }
}

static bool check_wait(const struct admission *admission, struct lane *lane, size_t body_bytes,
                       uint64_t now_ns, struct error *error)
{
    forget_slow_uploads(lane, now_ns);
    double wait_ns = next_wait_ns(admission, lane, body_bytes);
    flood_note_arrival(&lane->flood, lane->ticket_count == 0, wait_ns / admission->most_wait_ns,
                       now_ns);
    double most_ns = flood_most_wait_ns(&lane->flood, admission->most_wait_ns, now_ns);
    bool is_flooded = flood_is_on(&lane->flood, now_ns);
    if (is_flooded) {
        displace_oldest(admission, lane, most_ns, now_ns);
        wait_ns = next_wait_ns(admission, lane, body_bytes);
    }
    return wait_ns <= most_ns ||
           FAIL(error, ERROR_OVERLOADED, "'%s' is overloaded: the request would wait %.1f s, %s",
                lane->name, wait_ns / 1e9,
                is_flooded ? "and more keep coming than can be answered"
                           : "which is over the server's --max-queue-wait");
}

bool admission_enter(struct admission *admission, struct ticket *ticket, const struct model *model,
                     size_t body_bytes, uint64_t now_ns, struct error *error)
{
    pthread_mutex_lock(&admission->lock);
    struct lane *lane = find_lane(admission, model_name(model), error);
    bool is_admitted =
        lane && check_wait(admission, lane, body_bytes, now_ns, error) &&
        scheduler_check_room(admission->scheduler, model, lane->ahead_of_queue, error);
    if (is_admitted) {
        ticket->lane = lane;
        ticket->arrival_ns = now_ns;
        lane->ticket_count++;
        start_counting(ticket, &lane->uploading, body_bytes, now_ns);
    } else if (lane) {
        flood_note_refusal(&lane->flood, now_ns);
    }
    pthread_mutex_unlock(&admission->lock);
    return is_admitted;
}

void admission_note_body(struct admission *admission, struct ticket *ticket, size_t body_bytes,
                         uint64_t now_ns)
{
    if (ticket->lane) {
        pthread_mutex_lock(&admission->lock);
        stop_counting(ticket);
        start_counting(ticket, &ticket->lane->displaceable, body_bytes, now_ns);
        pthread_mutex_unlock(&admission->lock);
    }
}

void admission_note_inputs(struct admission *admission, struct ticket *ticket, bool is_urgent)
{
    if (ticket->lane) {
        pthread_mutex_lock(&admission->lock);
        stop_counting_ahead(ticket);
        if (is_urgent) {
            unlist(ticket);
            ticket->is_displaced = false;
        }
        pthread_mutex_unlock(&admission->lock);
    }
}

void admission_leave(struct admission *admission, struct ticket *ticket,
                     enum ticket_outcome outcome, double cost_ns, uint64_t now_ns)
{
    struct lane *lane = ticket->lane;
    if (!lane) {
        return;
    }
    pthread_mutex_lock(&admission->lock);
    stop_counting(ticket);
    if (cost_ns > 0) {
        backlog_learn(&lane->backlog, ticket->body_bytes, cost_ns);
    }
    if (outcome == TICKET_ANSWERED) {
        flood_note_answer(&lane->flood);
    } else if (outcome == TICKET_GIVEN_UP) {
        flood_note_give_up(&lane->flood, now_ns - ticket->arrival_ns);
    } else {
        flood_note_refusal(&lane->flood, now_ns);
    }
    lane->ticket_count--;
    ticket->lane = NULL;
    pthread_mutex_unlock(&admission->lock);
}
