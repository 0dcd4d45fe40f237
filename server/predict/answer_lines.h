/* What `brine predict` prints: a line of JSON for each input, and a progress bar. Only one thread
 * may use standard output meanwhile. */
#pragma once

#include "server/log/progress_bar.h"
#include "server/predict/job.h"

/* Its owner sets up the bar, and zeroes the rest. */
struct answer_lines {
    struct progress_bar bar;
    bool shares_terminal; /* with the bar */
    size_t count;
    size_t failed_count;
};

/* `reply` is the route's. For rows of CSV, it is a list with an answer for each. */
void answer_lines_print_reply(struct answer_lines *lines, const struct job *job, struct span reply);

void answer_lines_print_error(struct answer_lines *lines, const struct job *job,
                              const struct error *fault);
