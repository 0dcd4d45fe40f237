/* What gRPC shares with HTTP: keys, TLS, limits, queues and the shutdown. */
#include "api/grpc/grpc_status.h"
#include "server/net/sockets.h"
#include "tests/server/grpc/rpc.h"
#include "tests/server/harness/digits.h"
#include "tests/server/harness/identity.h"
#include "tests/server/harness/metrics.h"

#include <criterion/criterion.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

TestSuite(operations, .fini = scratch_remove);

#define INFER INFERENCE "ModelInfer"
#define STREAM INFERENCE "ModelStreamInfer"
#define CHECK "/grpc.health.v1.Health/Check"
#define WATCH "/grpc.health.v1.Health/Watch"
#define STATUS(name) GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__SERVING_STATUS__##name

static struct rpc *infer_one(const char *const *headers)
{
    return rpc_call(INFER, &digits_message(1)->base, headers);
}

static struct rpc *ask_health(const char *path, char *service)
{
    Grpc__Health__V1__HealthCheckRequest request = GRPC__HEALTH__V1__HEALTH_CHECK_REQUEST__INIT;
    request.service = service;
    return rpc_call(path, &request.base, NULL);
}

static int next_health(struct rpc *rpc)
{
    const Grpc__Health__V1__HealthCheckResponse *reply =
        rpc_receive(rpc, &grpc__health__v1__health_check_response__descriptor);
    return (int)reply->status;
}

/* A delay of most of an hour holds a request in the queue until a second one fills its batch. */
static void serve_in_pairs(const char *flag)
{
    copy_file(source_path("examples/digits/model.pt").text, scratch_path("digits/model.pt").text);
    write_text(scratch_path("digits/brine.json").text,
               "{\"input_shape\": [-1, 1, 8, 8],"
               " \"batching\": {\"max_batch_size\": 2, \"max_queue_delay_us\": 3000000000}}");
    SERVE_GRPC(scratch_path("digits").text, flag);
}

Test(operations, the_port_is_closed_by_default_and_tells_http_where_to_go)
{
    SERVE(DIGITS_FOLDER);
    cr_expect_null(strstr(server.seen, "gRPC"));
    char taken[16];
    snprintf(taken, sizeof taken, "%d", server.port);
    const struct outcome *outcome = RUN("serve", "--port=0", "--grpc-port", taken, DIGITS_FOLDER);
    cr_expect_eq(outcome->status, 1);
    expect_contains(outcome->errors, "--grpc-port: cannot listen");
    server_stop();

    SERVE_GRPC(DIGITS_FOLDER);
    snprintf(server.origin, sizeof server.origin, "http://127.0.0.1:%d", rpc_port());
    expect_contains(FETCH(.path = "/v2")->body, "send HTTP to its --port");
    server_stop();
}

Test(operations, every_method_but_health_needs_a_key)
{
    setenv("BRINE_API_KEYS", "first-key", 1);
    setenv("BRINE_MANAGEMENT_KEYS", "master-key", 1);
    SERVE_GRPC(DIGITS_FOLDER, "--model-control");
    const char *const *key = ARGUMENTS("authorization", "Bearer first-key");
    expect_status(infer_one(NULL), GRPC_UNAUTHENTICATED, "\"code\":\"unauthorized\"");
    expect_status(infer_one(ARGUMENTS("authorization", "Bearer first")), GRPC_UNAUTHENTICATED,
                  NULL);
    expect_status(rpc_open(STREAM, NULL), GRPC_UNAUTHENTICATED, NULL);
    expect_status(rpc_open("/no.such/Method", NULL), GRPC_UNAUTHENTICATED, NULL);
    expect_status(rpc_open("/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", NULL),
                  GRPC_UNAUTHENTICATED, NULL);
    expect_status(ask_health(INFERENCE "ModelReady", "digits"), GRPC_UNAUTHENTICATED, NULL);
    Inference__RepositoryModelLoadRequest load = INFERENCE__REPOSITORY_MODEL_LOAD_REQUEST__INIT;
    load.model_name = "digits";
    expect_status(rpc_call(INFERENCE "RepositoryModelUnload", &load.base, key),
                  GRPC_UNAUTHENTICATED, NULL);
    cr_expect_eq(next_health(ask_health(CHECK, "")), STATUS(SERVING));
    expect_digits_call(infer_one(key), 1);
    server_stop();
}

Test(operations, tls_carries_small_and_large_messages)
{
    server.certificate = scratch_path("certificate.pem");
    struct path key = scratch_path("key.pem");
    make_identity(server.certificate.text, key.text);
    SERVE_GRPC(DIGITS_FOLDER, "--tls-cert", server.certificate.text, "--tls-key", key.text);
    expect_digits_call(infer_one(NULL), 1);
    expect_digits_call(rpc_call(INFER, &digits_message(6000)->base, NULL), 6000);
    server_stop();
}

Test(operations, a_deadline_or_a_cancellation_takes_a_request_out_of_its_queue)
{
    serve_in_pairs("--max-queue-requests=1");
    struct rpc *waiting = infer_one(ARGUMENTS("grpc-timeout", "99999999H"));
    await_metric(QUEUE_LENGTH, 1);
    /* The refusal comes before the tensors. */
    struct rpc *refused = rpc_open(INFER, NULL);
    rpc_send_bytes(refused, (struct bytes){framed(pack(&digits_message(100)->base), 0).data, 600});
    expect_status(refused, GRPC_UNAVAILABLE, "\"code\":\"overloaded\"");
    rpc_cancel(waiting);
    await_metric(FAILURES("CANCELED"), 1);
    cr_expect_eq(metric(QUEUE_LENGTH), 0);

    expect_status(infer_one(ARGUMENTS("grpc-timeout", "20m")), GRPC_DEADLINE_EXCEEDED, NULL);
    while (metric(QUEUE_LENGTH) > 0) {
    }
    expect_status(rpc_open(STREAM, ARGUMENTS("grpc-timeout", "1n")), GRPC_DEADLINE_EXCEEDED,
                  "deadline has passed");
    cr_expect_eq(metric("nv_inference_exec_count" DIGITS_LABELS "}"), 0);
    server_stop();
}

Test(operations, the_two_protocols_and_a_streams_requests_share_batches)
{
    serve_in_pairs(NULL);
    struct rpc *waiting = infer_one(NULL);
    await_metric(QUEUE_LENGTH, 1);
    expect_digits(FETCH(.path = DIGITS_INFER, .body = digit_request()), 1);
    expect_digits_call(waiting, 1);

    struct rpc *stream = rpc_open(STREAM, NULL);
    rpc_send(stream, &digits_message(1)->base);
    rpc_send(stream, &digits_message(1)->base);
    rpc_receive(stream, &inference__model_stream_infer_response__descriptor);
    cr_expect_eq(metric("nv_inference_exec_count" DIGITS_LABELS "}"), 2);
    server_stop();
}

Test(operations, a_shutdown_is_announced_and_accepted_requests_finish)
{
    SERVE_GRPC(DIGITS_FOLDER, "--grace-period=1");
    expect_status(ask_health(CHECK, "cats"), GRPC_NOT_FOUND, "no service 'cats'");
    cr_expect_eq(next_health(ask_health(WATCH, "cats")), STATUS(SERVICE_UNKNOWN));
    struct rpc *watch = ask_health(WATCH, "inference.GRPCInferenceService");
    struct rpc *stream = rpc_open(STREAM, NULL);
    struct rpc *accepted = rpc_open(INFER, NULL);
    struct bytes message = framed(pack(&digits_message(10)->base), 0);
    rpc_send_bytes(accepted, (struct bytes){message.data, 1000});
    cr_expect_eq(next_health(ask_health(CHECK, "")), STATUS(SERVING));
    cr_expect_eq(next_health(watch), STATUS(SERVING));

    cr_assert_eq(kill(server.process, SIGTERM), 0);
    cr_expect_eq(next_health(watch), STATUS(NOT_SERVING));
    server_await_log("stopping");
    while (FETCH(.path = "/v2")->status == 200) {
    }
    rpc_send(stream, &digits_message(1)->base);
    expect_status(stream, GRPC_UNAVAILABLE, "shutting down");
    rpc_await_goodbye();
    rpc_send_bytes(accepted, (struct bytes){message.data + 1000, message.size_bytes - 1000});
    expect_digits_call(accepted, 10);
    expect_status(watch, GRPC_UNAVAILABLE, "has stopped");
    server_await_exit();
}

Test(operations, slow_and_idle_clients_are_let_go_but_an_open_stream_is_not)
{
    SERVE_GRPC(DIGITS_FOLDER, "--client-timeout=1");
    struct rpc *stream = rpc_open(STREAM, NULL);
    struct rpc *stalled = rpc_open(INFER, NULL);
    rpc_send_bytes(stalled, (struct bytes){framed(pack(&digits_message(10)->base), 0).data, 1000});
    expect_status(stalled, GRPC_DEADLINE_EXCEEDED, "--client-timeout of 1 s to send");
    cr_expect_eq(metric("brine_slow_connections_total"), 1);
    rpc_finish_sending(stream);
    expect_status(stream, GRPC_OK, NULL);
    rpc_await_goodbye();
    server_stop();
}

/* Otherwise they would use up the room that HTTP keeps for health checks. */
Test(operations, more_threads_hold_no_more_connections_without_a_slot)
{
    SERVE("--grpc-port=0", DIGITS_FOLDER, "--max-connections=1", "--http-threads=8");
    int clients[100];
    struct error error;
    for (size_t i = 0; i < sizeof clients / sizeof *clients; i++) {
        clients[i] = socket_connect("127.0.0.1", rpc_port(), &error);
        cr_assert_geq(clients[i], 0, "%s", error.message);
    }
    for (int i = 0; i < 20; i++) {
        cr_assert_leq(metric("brine_open_connections"), 60);
    }
    for (size_t i = 0; i < sizeof clients / sizeof *clients; i++) {
        close(clients[i]);
    }
    server_stop();
}

Test(operations, connections_of_both_protocols_share_one_limit)
{
    SERVE("--grpc-port=0", DIGITS_FOLDER, "--max-connections=1");
    cr_expect_eq(FETCH(.path = "/v2")->status, 200);
    rpc_connect();
    struct rpc *refused = infer_one(NULL);
    cr_expect_eq(next_health(ask_health(CHECK, "")), STATUS(SERVING));
    expect_status(refused, GRPC_UNAVAILABLE, "all the connections");
    rpc_await_goodbye();
    server_stop();
}
