/* What must hold across several HTTP threads. scripts/test-threads runs the other tests so too. */
#include "tests/server/harness/connection.h"
#include "tests/server/harness/digits.h"
#include "tests/server/harness/metrics.h"
#include "tests/server/harness/program.h"

#include <criterion/criterion.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

enum {
    THREAD_COUNT = 4,
    CLIENT_COUNT = 24,
};

TestSuite(http_threads, .fini = scratch_remove);

static void begin_requests(int clients[CLIENT_COUNT])
{
    for (int i = 0; i < CLIENT_COUNT; i++) {
        clients[i] = connection_begin_post(DIGITS_INFER, DIGIT_BYTES, RAW_REQUEST);
    }
    for (int i = 0; i < CLIENT_COUNT; i++) {
        connection_await_delivery(clients[i]);
    }
}

static void finish_requests(const int clients[CLIENT_COUNT])
{
    for (int i = 0; i < CLIENT_COUNT; i++) {
        connection_send(clients[i], digit_pixels(1), DIGIT_BYTES);
    }
    for (int i = 0; i < CLIENT_COUNT; i++) {
        connection_finish(clients[i], 200);
    }
}

/* Each thread has an epoll descriptor, for which the kernel lists what it watches. */
static int count_threads_watching(int least_count)
{
    int thread_count = 0;
    for (int descriptor = 0; descriptor < 100; descriptor++) {
        char line[256];
        snprintf(line, sizeof line, "/proc/%d/fdinfo/%d", server.process, descriptor);
        FILE *listing = fopen(line, "r");
        int watched_count = 0;
        while (listing && fgets(line, sizeof line, listing)) {
            watched_count += strncmp(line, "tfd:", strlen("tfd:")) == 0;
        }
        thread_count += watched_count >= least_count;
        if (listing) {
            fclose(listing);
        }
    }
    return thread_count;
}

Test(http_threads, share_out_a_burst_of_connections_under_one_limit)
{
    SERVE(DIGITS_FOLDER, "--http-threads=4", "--max-connections=24");
    int clients[CLIENT_COUNT];
    begin_requests(clients);
    cr_expect_eq(count_threads_watching(CLIENT_COUNT / THREAD_COUNT), THREAD_COUNT);
    expect_error(FETCH(.path = DIGITS_INFER, .body = digit_request()), 503, "overloaded",
                 "connections");
    cr_expect_eq(server_health_status(), 0);
    finish_requests(clients);
    server_stop();
}

Test(http_threads, count_each_request_once_and_finish_them_all_at_the_end)
{
    SERVE(DIGITS_FOLDER, "--http-threads=4", "--threads=2");
    int clients[CLIENT_COUNT];
    for (int round = 1; round <= 5; round++) {
        begin_requests(clients);
        finish_requests(clients);
        await_metric("nv_inference_request_success" DIGITS_LABELS "}", round * CLIENT_COUNT);
    }
    begin_requests(clients);
    for (int i = 0; i < CLIENT_COUNT; i++) {
        connection_send(clients[i], digit_pixels(1), 1); /* read only once it has been admitted */
        connection_await_delivery(clients[i]);
    }
    kill(server.process, SIGTERM);
    server_await_log("stopping");
    for (int i = 0; i < CLIENT_COUNT; i++) {
        connection_send(clients[i], (const char *)digit_pixels(1) + 1, DIGIT_BYTES - 1);
        connection_finish(clients[i], 200);
    }
    server_await_exit();
}
