/* A model hub on loopback that publishes a scratch folder as org/tiny. Like the real one, it lists
 * files in pages, and redirects weights to a second server. */
#pragma once

#include "tests/support/files.h"

#include <stdatomic.h>
#include <stdbool.h>

#define FIRST_COMMIT "1111111111111111111111111111111111111111"
#define SECOND_COMMIT "2222222222222222222222222222222222222222"

/* A test sets these while no request is open. */
struct mock_hub {
    const char *origin; /* mock_hub_start() sets it */
    const char *commit;
    unsigned refusal_status; /* unless 0, the answer to every request */
    const char *refusal_code;
    const char *refusal_message;
    bool masks_hashes;
    const char *extra_path; /* listed, but not there */
    /* These apply to the weights. */
    atomic_int cut_count; /* so many replies end after CUT_BYTES */
    bool refuses_resuming;
    bool ignores_ranges;
    bool changes_a_byte;

    /* A line for each request: "hub URL RANGE AUTHORIZATION", or "store ...", with - for none. */
    char requests[16 * 1024];
};

enum {
    CUT_BYTES = 1000
};

extern struct mock_hub hub;

/* Starts both servers, and sets the environment for brine, with the cache in scratch. */
void mock_hub_start(bool has_tls);
void mock_hub_stop(void);

/* The URL of a port of this process that refuses connections. */
const char *closed_origin(void);

/* Paths in the published folder, and in the model's folder of the cache. */
struct path published(const char *name);
struct path cached(const char *name);

struct file_hash {
    char text[65];
};
struct file_hash published_hash(const char *name);
