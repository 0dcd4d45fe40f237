/* CORS, and the W3C's traceparent. */
#include "server/log/trace_context.h"
#include "tests/server/harness/digits.h"
#include "tests/server/harness/program.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

#define ALLOWED "Access-Control-Allow-Origin: "
#define TRACE_ID "4bf92f3577b34da6a3ce929d0e0e4736"
#define SPAN_ID "00f067aa0ba902b7"

TestSuite(web_headers, .fini = scratch_remove);

static const struct response *preflight(const char *origin)
{
    return FETCH(.method = "OPTIONS", DIGITS_INFER,
                 .headers = {origin, "Access-Control-Request-Method: POST"});
}

static void expect_barred(const char *origin)
{
    const struct response *response = preflight(origin);
    expect_error(response, 401, "unauthorized", "--cors-origin");
    cr_expect_null(strstr(response->headers, "Access-Control"));
    cr_expect_null(strstr(FETCH(.path = "/ping", .headers = {origin})->headers, "Access-Control"));
}

Test(web_headers, no_other_page_may_call_by_default)
{
    SERVE(DIGITS_FOLDER);
    expect_barred("Origin: https://app.test");
    cr_expect_eq(FETCH(.method = "OPTIONS", DIGITS_INFER)->status, 405);
    server_stop();
}

Test(web_headers, a_listed_origin_gets_replies_and_errors_but_still_needs_a_key)
{
    setenv("BRINE_API_KEYS", "secret", 1);
    SERVE(DIGITS_FOLDER, "--cors-origin", "https://App.test:443/, http://localhost:3000",
          "--cors-origin=http://third.test");
    const struct response *response = preflight("Origin: https://app.test");
    cr_expect_eq(response->status, 200);
    expect_contains(response->headers, ALLOWED "https://app.test\r\n");
    expect_contains(response->headers, "Access-Control-Allow-Headers: *, Authorization\r\n");
    cr_expect_eq(preflight("Origin: http://third.test")->status, 200);

    const char *const origin = "Origin: http://localhost:3000";
    response = FETCH(.path = DIGITS_INFER, digit_request(), .headers = {origin});
    cr_expect_eq(response->status, 401);
    expect_contains(response->headers, ALLOWED "http://localhost:3000\r\n");
    response = FETCH(.path = DIGITS_INFER, digit_request(),
                     .headers = {origin, "Authorization: Bearer secret"});
    expect_digits(response, 1);
    expect_contains(response->headers, ALLOWED "http://localhost:3000\r\n");
    expect_contains(FETCH(.path = "/ping")->headers, "Vary: Origin\r\n");

    expect_barred("Origin: https://app.test.other.test");
    expect_barred("Origin: http://localhost:300");
    expect_barred("Origin: null");
    server_stop();
}

Test(web_headers, a_star_allows_any_origin_and_a_pattern_is_refused)
{
    SERVE(DIGITS_FOLDER, "--cors-origin", "*");
    expect_contains(preflight("Origin: https://app.test")->headers, ALLOWED "*\r\n");
    server_stop();
    const char *const faults[] = {"app.test", "https://*.test", "https://app.test/page", "", "*,"};
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) {
        expect_contains(RUN("serve", "--port=0", "absent", "--cors-origin", faults[i])->errors,
                        "neither * nor an origin");
    }
}

Test(web_headers, the_access_log_has_the_callers_trace)
{
    SERVE(DIGITS_FOLDER, "--access-log");
    FETCH(.path = DIGITS_INFER, digit_request(),
          .headers = {"TraceParent: 00-" TRACE_ID "-" SPAN_ID "-01"});
    expect_contains(server_await_log(" access "),
                    " trace_id=" TRACE_ID " span_id=" SPAN_ID " trace_flags=01\n");
    cr_expect_eq(FETCH(.path = "/ping", .headers = {"traceparent: model=other"})->status, 200);
    cr_expect_null(strstr(server_await_log(" access "), "="));
    server_stop();
}

Test(web_headers, only_a_valid_traceparent_is_read)
{
    cr_expect_str_eq(trace_context_read("cc-" TRACE_ID "-" SPAN_ID "-00-more").span_id, SPAN_ID);
    const char *const faults[] = {
        "",
        "ff-" TRACE_ID "-" SPAN_ID "-01",
        "00-" TRACE_ID "-" SPAN_ID "-01-more",
        "cc-" TRACE_ID "-" SPAN_ID "-01more",
        "00-" TRACE_ID "-" SPAN_ID "-1",
        "00-" TRACE_ID "-" SPAN_ID,
        "00-" TRACE_ID "0-" SPAN_ID "-01",
        "00-" TRACE_ID "-00F067AA0BA902B7-01",
        "00-" TRACE_ID "-0000000000000000-01",
        "00-00000000000000000000000000000000-" SPAN_ID "-01",
    };
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) {
        cr_expect_str_empty(trace_context_read(faults[i]).trace_id, "%s", faults[i]);
    }
}
