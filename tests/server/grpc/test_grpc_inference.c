#include "api/grpc/grpc_status.h"
#include "tests/server/grpc/rpc.h"
#include "tests/server/harness/digits.h"
#include "tests/server/harness/metrics.h"

#include <criterion/criterion.h>
#include <string.h>

TestSuite(inference, .fini = scratch_remove);

#define INFER INFERENCE "ModelInfer"
#define STREAM INFERENCE "ModelStreamInfer"
#define LITERAL(text) ((struct bytes){(text), sizeof(text) - 1})

static struct rpc *infer(const Inference__ModelInferRequest *request)
{
    return rpc_call(INFER, &request->base, NULL);
}

static struct rpc *infer_bytes(struct bytes bytes, const char *const *headers)
{
    struct rpc *rpc = rpc_open(INFER, headers);
    rpc_send_bytes(rpc, bytes);
    rpc_finish_sending(rpc);
    return rpc;
}

static Inference__ModelStreamInferResponse *next_reply(struct rpc *rpc)
{
    return rpc_receive(rpc, &inference__model_stream_infer_response__descriptor);
}

Test(inference, raw_tensors_of_any_size_get_pytorchs_answer)
{
    SERVE_GRPC(DIGITS_FOLDER, "--access-log");
    Inference__ModelInferRequest *request = digits_message(1);
    request->id = "é1";
    struct rpc *rpc = rpc_call(INFER, &request->base, ARGUMENTS("x-request-id", "mine"));
    const Inference__ModelInferResponse *reply =
        rpc_receive(rpc, &inference__model_infer_response__descriptor);
    expect_digits_message(reply, 1);
    cr_expect_str_eq(reply->id, "é1");
    cr_expect_str_eq(reply->model_name, "digits");
    cr_expect_str_eq(reply->model_version, "1");
    expect_status(rpc, GRPC_OK,
                  "brine-model-version: 1\nx-request-id: mine\nserver-timing: upload;");
    expect_contains(server_await_log(INFER), "mine");

    /* The first is past the stream's window, and moves to larger buffers while the other passes. */
    struct rpc *large = infer(digits_message(40000));
    expect_digits_call(infer(digits_message(3)), 3);
    expect_digits_call(large, 40000);
    cr_expect_eq(metric("nv_inference_count" DIGITS_LABELS "}"), 40004);
    server_stop();
}

Test(inference, a_message_may_be_cut_anywhere_and_in_any_order)
{
    SERVE_GRPC(DIGITS_FOLDER, "other=" SOURCE_DIR "/examples/digits");
    struct bytes message = framed(pack(&digits_message(3)->base), 0);
    struct rpc *rpc = rpc_open(INFER, NULL);
    for (size_t i = 0; i < message.size_bytes; i++) {
        rpc_send_bytes(rpc, (struct bytes){message.data + i, 1});
    }
    rpc_finish_sending(rpc);
    expect_digits_call(rpc, 3);

    /* The last name counts. Field 15 is unknown. */
    struct bytes plain = pack(&digits_message(3)->base);
    rpc = infer_bytes(framed(joined(plain, LITERAL("\x78\x01\x0a\x05other")), 0), NULL);
    const Inference__ModelInferResponse *reply =
        rpc_receive(rpc, &inference__model_infer_response__descriptor);
    cr_expect_str_eq(reply->model_name, "other");
    rpc = infer_bytes(framed(joined(plain, LITERAL("\x12\x01\x37")), 0), NULL);
    expect_status(rpc, GRPC_NOT_FOUND, "is served at version");
    cr_expect_eq(metric("nv_inference_request_success" DIGITS_LABELS "}"), 1);
    cr_expect_eq(metric(FAILURES("OTHER")), 0);
    server_stop();
}

Test(inference, typed_contents_are_converted_or_refused_by_value)
{
    SERVE_GRPC(DIGITS_FOLDER);
    Inference__ModelInferRequest *request = digits_message(1);
    float floats[DIGIT_PIXEL_COUNT];
    double doubles[DIGIT_PIXEL_COUNT];
    int32_t integers[DIGIT_PIXEL_COUNT];
    memcpy(floats, digit_pixels(1), sizeof floats);
    for (int i = 0; i < DIGIT_PIXEL_COUNT; i++) {
        doubles[i] = floats[i];
        integers[i] = (int32_t)floats[i];
    }
    Inference__InferTensorContents contents = INFERENCE__INFER_TENSOR_CONTENTS__INIT;
    contents.fp32_contents = floats;
    contents.fp64_contents = doubles;
    contents.int_contents = integers;
    contents.n_fp32_contents = DIGIT_PIXEL_COUNT;
    request->inputs[0]->contents = &contents;
    expect_status(infer(request), GRPC_INVALID_ARGUMENT, "either 'contents' or");
    request->n_raw_input_contents = 0;
    expect_digits_call(infer(request), 1);

    request->inputs[0]->datatype = "FP64";
    expect_status(infer(request), GRPC_INVALID_ARGUMENT, "belong in 'fp64_contents'");
    contents.n_fp32_contents = 0;
    contents.n_fp64_contents = DIGIT_PIXEL_COUNT;
    expect_digits_call(infer(request), 1);

    request->inputs[0]->datatype = "INT8";
    contents.n_fp64_contents = 0;
    contents.n_int_contents = DIGIT_PIXEL_COUNT;
    expect_digits_call(infer(request), 1);
    integers[5] = -129;
    expect_status(infer(request), GRPC_INVALID_ARGUMENT, "element 5 is -129, which INT8 cannot");
    contents.n_int_contents = 2;
    expect_status(infer(request), GRPC_INVALID_ARGUMENT, "\"expected\":64,\"actual\":2");
    request->inputs[0]->datatype = "FP16";
    expect_status(infer(request), GRPC_INVALID_ARGUMENT, "use 'raw_input_contents'");
    server_stop();
}

Test(inference, parameters_are_honoured_or_refused_as_on_http)
{
    SERVE_GRPC(DIGITS_FOLDER);
    Inference__InferParameter two = INFERENCE__INFER_PARAMETER__INIT;
    two.parameter_choice_case = INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_INT64_PARAM;
    two.int64_param = 2;
    Inference__ModelInferRequest__InferRequestedOutputTensor__ParametersEntry classes =
        INFERENCE__MODEL_INFER_REQUEST__INFER_REQUESTED_OUTPUT_TENSOR__PARAMETERS_ENTRY__INIT;
    classes.key = "classification";
    classes.value = &two;
    Inference__ModelInferRequest__InferRequestedOutputTensor output =
        INFERENCE__MODEL_INFER_REQUEST__INFER_REQUESTED_OUTPUT_TENSOR__INIT;
    output.name = "output";
    output.n_parameters = 1;
    output.parameters = (void *)(void *[]){&classes};
    Inference__ModelInferRequest *request = digits_message(1);
    request->n_outputs = 1;
    request->outputs = (void *)(void *[]){&output};
    const Inference__ModelInferResponse *reply =
        rpc_receive(infer(request), &inference__model_infer_response__descriptor);
    cr_expect_str_eq(reply->outputs[0]->datatype, "BYTES");
    const char expected[] = "\x10\0\0\0000.997237:7:seven\x0e\0\0\0000.002026:2:two";
    cr_assert_eq(reply->raw_output_contents[0].len, sizeof expected - 1);
    cr_expect_arr_eq(reply->raw_output_contents[0].data, expected, sizeof expected - 1);

    classes.key = "shared_memory_region";
    expect_status(infer(request), GRPC_UNIMPLEMENTED, "'shared_memory_region' is not supported");
    output.name = "dogs";
    expect_status(infer(request), GRPC_INVALID_ARGUMENT, "\"code\":\"invalid_output\"");

    Inference__ModelInferRequest__ParametersEntry entry =
        INFERENCE__MODEL_INFER_REQUEST__PARAMETERS_ENTRY__INIT;
    entry.key = "sequence_id";
    entry.value = &two;
    request->n_outputs = 0;
    request->n_parameters = 1;
    request->parameters = (void *)(void *[]){&entry};
    expect_status(infer(request), GRPC_UNIMPLEMENTED, "'sequence_id' is not supported");
    entry.key = "triton_enable_empty_final_response";
    expect_digits_call(infer(request), 1);
    server_stop();
}

Test(inference, bad_messages_name_their_fault_and_leave_the_connection_usable)
{
    SERVE_GRPC(DIGITS_FOLDER, "--max-body-size=64K");
    Inference__ModelInferRequest *request = digits_message(1);
    struct bytes whole = framed(pack(&request->base), 0);
    expect_status(infer(digits_message(20000)), GRPC_RESOURCE_EXHAUSTED,
                  "--max-body-size of 64 KiB");
    expect_status(infer_bytes((struct bytes){whole.data, 3}, NULL), GRPC_INVALID_ARGUMENT, "whole");
    expect_status(infer_bytes(LITERAL(""), NULL), GRPC_INVALID_ARGUMENT, "whole message");
    expect_status(infer_bytes(joined(whole, whole), NULL), GRPC_INVALID_ARGUMENT, "one message");
    expect_status(infer_bytes(framed(LITERAL(""), 0), NULL), GRPC_INVALID_ARGUMENT, "'model_name'");
    expect_status(infer_bytes(framed(LITERAL("{}"), 0), NULL), GRPC_INVALID_ARGUMENT,
                  "not a valid ModelInferRequest");
    expect_status(infer_bytes(framed(LITERAL("{}"), 1), NULL), GRPC_INVALID_ARGUMENT,
                  "begins with 1");
    expect_status(infer_bytes(whole, ARGUMENTS("grpc-timeout", "soon")), GRPC_INVALID_ARGUMENT,
                  "250m");
    expect_status(infer_bytes(whole, ARGUMENTS("content-type", "application/json")),
                  GRPC_INVALID_ARGUMENT, ":status: 415");

    request->raw_input_contents[0].len = 8;
    expect_status(infer(request), GRPC_INVALID_ARGUMENT,
                  "\"code\":\"buffer_too_small\",\"device\":\"cpu\",\"id\":0");
    request->inputs[0]->shape[0] = -1;
    expect_status(infer(request), GRPC_INVALID_ARGUMENT, "\"code\":\"invalid_dimension\"");
    request->model_name = "100%\né😀";
    struct rpc *rpc = infer(request);
    expect_status(rpc, GRPC_NOT_FOUND, "named '100%25%0A%C3%A9%F0%9F%98%80'");
    expect_contains(rpc->headers, "\\u00E9\\uD83D\\uDE00'");
    expect_digits_call(infer_bytes(whole, NULL), 1);
    server_stop();
}

Test(inference, a_client_that_compresses_is_answered_in_kind)
{
    SERVE_GRPC(DIGITS_FOLDER, "--max-body-size=64K");
    const char *const *headers =
        ARGUMENTS("grpc-encoding", "gzip", "grpc-accept-encoding", "identity, deflate, gzip");
    struct rpc *rpc = infer_bytes(framed(gzipped(pack(&digits_message(100)->base)), 1), headers);
    expect_digits_call(rpc, 100);
    cr_expect(rpc->was_compressed);
    expect_contains(rpc->headers, "grpc-encoding: gzip");

    rpc = infer_bytes(framed(pack(&digits_message(100)->base), 0), headers + 2);
    expect_digits_call(rpc, 100);
    cr_expect(!rpc->was_compressed);

    expect_status(infer_bytes(framed(gzipped(pack(&digits_message(300)->base)), 1), headers),
                  GRPC_RESOURCE_EXHAUSTED, "inflates to more than");
    expect_status(infer_bytes(framed(LITERAL("x"), 1), ARGUMENTS("grpc-encoding", "snappy")),
                  GRPC_UNIMPLEMENTED, "grpc-encoding 'snappy'");
    server_stop();
}

Test(inference, a_stream_is_held_back_instead_of_filling_the_queue)
{
    enum {
        COUNT = 40,
        ROW_COUNT = 50
    };
    SERVE_GRPC(DIGITS_FOLDER, "--max-queue-requests=3");
    struct rpc *rpc = rpc_open(STREAM, NULL);
    for (int i = 0; i < COUNT; i++) {
        rpc_send(rpc, &digits_message(ROW_COUNT)->base);
    }
    for (int i = 0; i < COUNT; i++) {
        const Inference__ModelStreamInferResponse *reply = next_reply(rpc);
        cr_assert_str_empty(reply->error_message, "%s", reply->error_message);
        expect_digits_message(reply->infer_response, ROW_COUNT);
    }
    server_stop();
}

Test(inference, a_stream_answers_in_order_and_outlives_a_failure)
{
    enum {
        COUNT = 700, /* more than a stream has under way at once */
        FAILING = 3
    };
    SERVE_GRPC(DIGITS_FOLDER);
    struct rpc *rpc = rpc_open(STREAM, NULL);
    struct bytes tail = LITERAL("");
    for (int i = 0; i < COUNT; i++) {
        Inference__ModelInferRequest *request = digits_message(i == 0 ? 3000 : 1);
        char id[16];
        snprintf(id, sizeof id, "%d", i);
        request->id = id;
        request->model_name = i == FAILING ? "cats" : "digits";
        struct bytes message = framed(pack(&request->base), 0);
        if (i == 0) {
            rpc_send_bytes(rpc, message);
        } else {
            tail = joined(tail, message);
        }
    }
    rpc_send_bytes(rpc, tail);
    rpc_finish_sending(rpc);
    for (int i = 0; i < COUNT; i++) {
        const Inference__ModelStreamInferResponse *reply = next_reply(rpc);
        cr_assert_eq(strtol(reply->infer_response->id, NULL, 10), i);
        cr_assert_str_eq(reply->infer_response->parameters[0]->key, "triton_final_response");
        if (i == FAILING) {
            expect_contains(reply->error_message, "no model named 'cats'");
            expect_contains(reply->infer_response->parameters[1]->value->string_param,
                            "\"code\":\"not_found\"");
        } else {
            cr_assert_str_empty(reply->error_message);
            expect_digits_message(reply->infer_response, i == 0 ? 3000 : 1);
        }
    }
    expect_status(rpc, GRPC_OK, NULL);

    rpc = rpc_open(STREAM, ARGUMENTS("triton_grpc_error", "true"));
    rpc_send_bytes(rpc, tail);
    for (int i = 1; i < FAILING; i++) {
        expect_digits_message(next_reply(rpc)->infer_response, 1);
    }
    expect_status(rpc, GRPC_NOT_FOUND, "cats");
    server_stop();
}
