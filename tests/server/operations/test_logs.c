#include "tests/server/harness/connection.h"
#include "tests/server/harness/digits.h"
#include "tests/server/harness/metrics.h"
#include "tests/server/harness/program.h"

#include <criterion/criterion.h>
#include <microhttpd.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(logs, .fini = scratch_remove);

/* Lasts until the next call. */
static const char *header_of(const struct response *response, const char *name)
{
    static char value[256];
    const char *start = strstr(response->headers, name);
    cr_assert_not_null(start, "no %s in %s", name, response->headers);
    start += strlen(name) + strlen(": ");
    snprintf(value, sizeof value, "%.*s", (int)strcspn(start, "\r"), start);
    return value;
}

Test(logs, a_request_id_is_honoured_or_made)
{
    SERVE(DIGITS_FOLDER);
    const struct response *response = FETCH(.path = "/absent", .headers = {"x-request-id: job 7"});
    cr_expect_str_eq(header_of(response, "X-Request-Id"), "job 7");
    cr_expect_str_eq(text_at(response->json, "request_id"), "job 7");

    response = FETCH(.path = "/absent");
    char *made = strdup(header_of(response, "X-Request-Id"));
    cr_expect_eq(strlen(made), 16);
    cr_expect_str_eq(text_at(response->json, "request_id"), made);
    cr_expect_str_neq(header_of(FETCH(.path = "/v2"), "X-Request-Id"), made);
    free(made);

    char long_id[400];
    snprintf(long_id, sizeof long_id, "X-Request-Id: %0300d", 1);
    cr_expect_eq(strlen(header_of(FETCH(.path = "/v2", .headers = {long_id}), "X-Request-Id")),
                 128);
    server_stop();
}

#define ODD_PATH "/v2/models/a%0A2026%20error%20%22b%1B%FF"
#if MHD_VERSION < 0x01000000
#define ODD_BREAK "\r"
#define ODD_BREAK_ESCAPED "\\u000d"
#else /* it refuses a bare carriage return itself */
#define ODD_BREAK "\f"
#define ODD_BREAK_ESCAPED "\\u000c"
#endif
#define ODD_ID "X-Request-Id: \"id\x1b\xff" ODD_BREAK "Set-Cookie: a"

Test(logs, clients_text_stays_text)
{
    SERVE(DIGITS_FOLDER, "--access-log");
    const struct response *response = FETCH(.path = ODD_PATH, .headers = {ODD_ID});
    cr_expect_str_eq(header_of(response, "X-Request-Id"),
                     "\"id\\u001b\\xff" ODD_BREAK_ESCAPED "Set-Cookie: a");
    const char *line = server_await_log(" access ");
    expect_contains(line, "127.0.0.1 404 ");
    expect_contains(line, "GET /v2/models/a\\u000a2026 error \"b\\u001b\\xff (request \"id\\u001b");
    server_stop();
}

Test(logs, json_lines_all_parse)
{
    server_spawn(ARGUMENTS(DIGITS_FOLDER, "--access-log", "--log-format", "json"));
    server_await_log("\"message\":\"ready\"");
    FETCH(.path = ODD_PATH, .body = "12345", .method = "GET", .headers = {ODD_ID});
    server_stop();

    int access_count = 0;
    char *rest;
    for (char *line = strtok_r(server.seen, "\n", &rest); line;
         line = strtok_r(NULL, "\n", &rest)) {
        json_t *entry = json_loads(line, JSON_REJECT_DUPLICATES, NULL);
        cr_assert_not_null(entry, "%s", line);
        cr_expect_str_not_empty(text_at(entry, "time"));
        cr_expect_str_not_empty(text_at(entry, "message"));
        if (strcmp(text_at(entry, "level"), "access") == 0) {
            access_count++;
            cr_expect_str_eq(text_at(entry, "path"), "/v2/models/a\n2026 error \"b\x1b\uFFFD");
            cr_expect_str_eq(text_at(entry, "code"), "not_found");
            expect_json(json_object_get(entry, "status"), "404");
            expect_json(json_object_get(entry, "body_bytes"), "5");
        }
        json_decref(entry);
    }
    cr_expect_eq(access_count, 1);
}

Test(logs, a_failed_start_is_a_json_line_too)
{
    const struct outcome *outcome =
        RUN("serve", "--log-format=json", "--device=cpu", scratch_path("absent.pt").text);
    const char *line = strstr(outcome->errors, "\"level\":\"error\"");
    expect_contains(line, "\"location\":\"engine/");
    cr_expect_eq(outcome->status, 1);
}

Test(logs, a_failed_start_names_its_model)
{
    write_text(scratch_path("models/spam/model.pt").text, "<html>");
    const struct outcome *outcome =
        RUN("serve", "--port=0", "--device=cpu", DIGITS_FOLDER, scratch_path("models").text);
    expect_contains(outcome->errors, " error spam: model.pt");
    cr_expect_eq(outcome->status, 1);
}

Test(logs, a_client_that_leaves_early_has_status_0)
{
    SERVE(DIGITS_FOLDER, "--access-log");
    int connection = connection_begin_post(DIGITS_INFER, 100, NULL);
    connection_await_delivery(connection);
    close(connection);
    expect_contains(server_await_log(" access "), "127.0.0.1 0 ");
    server_stop();
}

Test(logs, a_pipe_that_nobody_reads_costs_only_lines)
{
    SERVE(DIGITS_FOLDER, "--access-log");
    char path[1600] = "/";
    for (size_t i = 1; i + 4 < sizeof path; i += 3) {
        memcpy(path + i, "%01", 4); /* which is logged as six bytes */
    }
    cr_expect_eq(metric("brine_dropped_log_lines_total"), 0);
    for (int i = 0; i < 300; i++) {
        cr_assert_eq(FETCH(.path = path)->status, 404);
    }
    expect_digits(FETCH(.path = DIGITS_INFER, .body = digit_request()), 1);
    cr_expect_gt(metric("brine_dropped_log_lines_total"), 0);

    int status;
    cr_assert_eq(kill(server.process, SIGTERM), 0);
    cr_assert_eq(waitpid(server.process, &status, 0), server.process);
    cr_expect_eq(status, 0);
}
