#include "tests/server/harness/connection.h"
#include "tests/server/harness/digits.h"
#include "tests/server/harness/identity.h"
#include "tests/server/harness/program.h"

#include <criterion/criterion.h>
#include <string.h>

TestSuite(tls, .fini = scratch_remove);

static void serve_securely(const char *flag)
{
    server.certificate = scratch_path("certificate.pem");
    struct path key = scratch_path("key.pem");
    make_identity(server.certificate.text, key.text);
    SERVE(DIGITS_FOLDER, "--tls-cert", server.certificate.text, "--tls-key", key.text, flag);
    expect_contains(server.origin, "https://");
}

Test(tls, serves_and_passes_its_health_check)
{
    serve_securely("--max-body-size=2M");
    expect_digits(FETCH(.path = DIGITS_INFER, .body = digit_request()), 1);
    expect_digits(FETCH(.path = DIGITS_INFER, .body = digit_pixels(6000),
                        .body_bytes = 6000 * DIGIT_BYTES, .headers = {RAW_REQUEST}),
                  6000);
    expect_error(FETCH(.path = DIGITS_INFER, .body = digit_pixels(9000),
                       .body_bytes = 9000 * DIGIT_BYTES, .headers = {RAW_REQUEST}),
                 413, "too_large", "2 MiB");
    cr_expect_eq(server_health_status(), 0);
    cr_expect_null(
        strstr(connection_finish(connection_begin_post(DIGITS_INFER, 0, NULL), 0), "HTTP"));
    server_stop();
}

Test(tls, a_handshake_that_stalls_is_closed)
{
    serve_securely("--client-timeout=1");
    int connection = connection_open();
    connection_send(connection, "\x16\x03\x01", 3);
    connection_finish(connection, 0);
    cr_expect_eq(server_health_status(), 0);
    server_stop();
}

Test(tls, a_wrong_pair_stops_the_start)
{
    struct path certificate = scratch_path("certificate.pem");
    struct path key = scratch_path("key.pem");
    make_identity(certificate.text, key.text);
    make_identity(scratch_path("other.pem").text, key.text);
    const struct outcome *outcome = RUN("serve", "--port", "0", DIGITS_FOLDER, "--tls-cert",
                                        certificate.text, "--tls-key", key.text);
    cr_expect_eq(outcome->status, 1);
    expect_contains(outcome->errors, "do not match");
    expect_contains(RUN("serve", "--port", "0", DIGITS_FOLDER, "--tls-cert", key.text, "--tls-key",
                        certificate.text)
                        ->errors,
                    "a certificate and its unencrypted key");
    expect_contains(
        RUN("serve", "--port", "0", DIGITS_FOLDER, "--tls-cert", certificate.text)->errors,
        "both --tls-cert and --tls-key");
}
