/* One request on its way through the scheduler. */
#pragma once

#include "engine/core/bundle.h"
#include "engine/model/model_definition.h"
#include "engine/serving/statistics.h"

#include <stdatomic.h>

enum {
    DEFAULT_PRIORITY = 2
};

/* The submitter owns this and its inputs, and leaves them alone until on_done is called. */
struct inference {
    struct model *model; /* the submitter holds a reference until on_done */
    /* In the signature's order, row-major, in the signature's dtypes. An absent optional input has
     * a NULL buffer. Shapes have passed signature_check_shape(); the scheduler checks values. */
    struct tensor inputs[MAX_MODEL_INPUTS];
    const struct pixel_table *pixel_table; /* unless NULL, the first input is 8-bit pixels */
    uint64_t unwanted_outputs;             /* a bit for each; those may come with no buffer */
    int64_t unpooled_token_count;          /* a prompt's tokens, at the start of each row */
    uint64_t priority;                     /* 1 is the most urgent; 0 means DEFAULT_PRIORITY */
    uint64_t timeout_us; /* after which it neither waits nor runs; 0 for no limit */
    uint64_t waited_ns;  /* how much of that had passed when it was submitted */
    /* May be NULL. Once this is set it leaves the queue as overloaded, unless it has begun. */
    const atomic_bool *is_displaced;

    /* Called once, usually on a thread of the scheduler, so it should only pass the result on. */
    void (*on_done)(struct inference *inference);
    /* Asked now and then during a long wait or run, at times under the scheduler's lock. May be
     * NULL. */
    bool (*is_abandoned)(const struct inference *inference);
    void *context;

    struct bundle *outputs; /* in the signature's order, for the submitter to release */
    struct error error;     /* why `outputs` is NULL */
    struct inference_times times;
    uint64_t device_ns; /* the estimated cost of its work, as time on all the devices at once */
    enum failure_reason failure_reason; /* goes with `error`, and with a refusal to submit */

    /* The scheduler's. */
    bool must_run_whole; /* its parts did not fit together */
    struct inference *previous;
    struct inference *next;
    uint64_t submitted_ns;
    uint64_t checked_ns; /* when is_abandoned was last asked */
    size_t size_bytes;
    int64_t row_count;           /* the length of axis 0, or 1 if that is not a batch */
    int64_t token_count;         /* that a text model will run; otherwise 0 */
    int64_t longest_token_count; /* the most of those in one sequence */

    /* If it runs in parts. */
    int64_t part_row_count; /* the rows of the part that is running; 0 for a whole run */
    int64_t done_row_count;
    struct bundle *done_rows; /* the outputs so far, with room for every row */
};

static inline bool inference_wants(const struct inference *inference, size_t output)
{
    return !(inference->unwanted_outputs >> output & 1);
}

/* The unit in which costs are estimated: tokens for a text model, and otherwise bytes of input. An
 * 8-bit pixel counts as the float that it becomes. */
static inline double inference_work(const struct inference *inference)
{
    size_t size_bytes = inference->size_bytes * (inference->pixel_table ? sizeof(float) : 1);
    return inference->token_count ? (double)inference->token_count : (double)size_bytes;
}
