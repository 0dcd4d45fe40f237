/* The methods that run no model. */
#include "api/grpc/grpc_status.h"
#include "api/grpc/proto_wire.h"
#include "tests/server/grpc/rpc.h"
#include "tests/server/harness/digits.h"

#include <criterion/criterion.h>
#include <reflection.pb-c.h>

TestSuite(methods, .fini = scratch_remove);

static void *ask(const char *path, const ProtobufCMessage *request,
                 const ProtobufCMessageDescriptor *type)
{
    struct rpc *rpc = rpc_call(path, request, NULL);
    void *reply = rpc_receive(rpc, type);
    expect_status(rpc, GRPC_OK, NULL);
    return reply;
}

/* All requests about a model have these fields, and with neither they are empty. */
static const ProtobufCMessage *about(char *name, char *version)
{
    static Inference__ModelReadyRequest request = INFERENCE__MODEL_READY_REQUEST__INIT;
    request.name = name;
    request.version = version;
    return &request.base;
}

static bool says_yes(const char *path, char *name, char *version)
{
    const Inference__ModelReadyResponse *reply =
        ask(path, about(name, version), &inference__model_ready_response__descriptor);
    return reply->ready;
}

Test(methods, health_and_metadata_describe_the_model)
{
    SERVE_GRPC(DIGITS_FOLDER);
    cr_expect(says_yes(INFERENCE "ServerLive", "", "") &&
              says_yes(INFERENCE "ServerReady", "", ""));
    cr_expect(says_yes(INFERENCE "ModelReady", "digits", "1"));
    cr_expect(!says_yes(INFERENCE "ModelReady", "digits", "2"));
    cr_expect(!says_yes(INFERENCE "ModelReady", "cats", ""));

    const Inference__ServerMetadataResponse *about_server =
        ask(INFERENCE "ServerMetadata", about("", ""),
            &inference__server_metadata_response__descriptor);
    cr_expect_str_eq(about_server->name, "brine");
    cr_expect_str_eq(about_server->extensions[about_server->n_extensions - 1], "statistics");

    const Inference__ModelMetadataResponse *metadata =
        ask(INFERENCE "ModelMetadata", about("digits", ""),
            &inference__model_metadata_response__descriptor);
    cr_expect_str_eq(metadata->versions[0], "1");
    cr_expect_str_eq(metadata->inputs[0]->datatype, "FP32");
    cr_assert_eq(metadata->inputs[0]->n_shape, 4);
    cr_expect_arr_eq(metadata->inputs[0]->shape, ((int64_t[]){-1, 1, 8, 8}), sizeof(int64_t[4]));
    expect_status(rpc_call(INFERENCE "ModelMetadata", about("cats", ""), NULL), GRPC_NOT_FOUND,
                  "cats");

    struct rpc *rpc = rpc_open(INFERENCE "ModelConfig", ARGUMENTS("grpc-encoding", "gzip"));
    rpc_send_bytes(rpc, framed(gzipped(pack(about("digits", "1"))), 1));
    const Inference__ModelConfigResponse *reply =
        rpc_receive(rpc, &inference__model_config_response__descriptor);
    const Inference__ModelConfig *config = reply->config;
    cr_expect(config->max_batch_size > 0 && config->dynamic_batching);
    cr_expect_eq(config->input[0]->data_type, INFERENCE__DATA_TYPE__TYPE_FP32);
    cr_expect_eq(config->input[0]->format, INFERENCE__MODEL_INPUT__FORMAT__FORMAT_NCHW);
    cr_expect(config->output[0]->n_dims == 1 && config->output[0]->dims[0] == DIGIT_CLASS_COUNT);

    expect_status(rpc_open(INFERENCE "SystemSharedMemoryRegister", NULL), GRPC_UNIMPLEMENTED,
                  "not in shared memory");
    server_stop();
}

Test(methods, statistics_count_both_protocols)
{
    SERVE_GRPC(DIGITS_FOLDER);
    expect_digits(FETCH(.path = DIGITS_INFER, .body = digit_request()), 1);
    expect_digits_call(rpc_call(INFERENCE "ModelInfer", &digits_message(2)->base, NULL), 2);
    const Inference__ModelStatisticsResponse *reply =
        ask(INFERENCE "ModelStatistics", about("", ""),
            &inference__model_statistics_response__descriptor);
    cr_assert_eq(reply->n_model_stats, 1);
    const Inference__ModelStatistics *statistics = reply->model_stats[0];
    cr_expect_eq(statistics->inference_count, 3);
    cr_expect_eq(statistics->inference_stats->success->count, 2);
    cr_expect_gt(statistics->inference_stats->compute_infer->ns, 0);
    cr_expect(statistics->n_batch_stats == 2 && statistics->batch_stats[1]->batch_size == 2);
    server_stop();
}

static const char *state_of_digits(bool wants_ready_only)
{
    Inference__RepositoryIndexRequest request = INFERENCE__REPOSITORY_INDEX_REQUEST__INIT;
    request.ready = wants_ready_only;
    const Inference__RepositoryIndexResponse *reply =
        ask(INFERENCE "RepositoryIndex", &request.base,
            &inference__repository_index_response__descriptor);
    return reply->n_models ? reply->models[0]->state : "unlisted";
}

Test(methods, models_are_loaded_and_unloaded_by_name_alone)
{
    SERVE_GRPC(DIGITS_FOLDER, "--model-control");
    const ProtobufCMessageDescriptor *empty =
        &inference__repository_model_load_response__descriptor;
    Inference__RepositoryModelLoadRequest request = INFERENCE__REPOSITORY_MODEL_LOAD_REQUEST__INIT;
    request.model_name = "digits";
    ask(INFERENCE "RepositoryModelUnload", &request.base, empty);
    cr_expect_str_eq(state_of_digits(false), "UNAVAILABLE");
    cr_expect_str_eq(state_of_digits(true), "unlisted");
    expect_status(rpc_call(INFERENCE "ModelInfer", &digits_message(1)->base, NULL),
                  GRPC_UNAVAILABLE, "is not loaded");
    ask(INFERENCE "RepositoryModelLoad", &request.base, empty);
    cr_expect_str_eq(state_of_digits(true), "READY");

    Inference__RepositoryModelLoadRequest__ParametersEntry entry =
        INFERENCE__REPOSITORY_MODEL_LOAD_REQUEST__PARAMETERS_ENTRY__INIT;
    entry.key = "config";
    request.n_parameters = 1;
    request.parameters = (void *)(void *[]){&entry};
    expect_status(rpc_call(INFERENCE "RepositoryModelLoad", &request.base, NULL),
                  GRPC_UNIMPLEMENTED, "'config' is not supported");
    request.repository_name = "other";
    expect_status(rpc_call(INFERENCE "RepositoryModelLoad", &request.base, NULL),
                  GRPC_UNIMPLEMENTED, "'repository_name'");
    expect_status(rpc_call(INFERENCE "RepositoryModelLoad", &digits_message(300)->base, NULL),
                  GRPC_RESOURCE_EXHAUSTED, "no model is uploaded");
    server_stop();
}

Test(methods, reflection_finds_each_service_and_nothing_else)
{
    SERVE_GRPC(DIGITS_FOLDER);
    const ProtobufCMessageDescriptor *type =
        &grpc__reflection__v1__server_reflection_response__descriptor;
    struct rpc *rpc =
        rpc_open("/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", NULL);
    Grpc__Reflection__V1__ServerReflectionRequest request =
        GRPC__REFLECTION__V1__SERVER_REFLECTION_REQUEST__INIT;
    request.message_request_case =
        GRPC__REFLECTION__V1__SERVER_REFLECTION_REQUEST__MESSAGE_REQUEST_LIST_SERVICES;
    request.list_services = "*";
    rpc_send(rpc, &request.base);
    const Grpc__Reflection__V1__ServerReflectionResponse *reply = rpc_receive(rpc, type);
    const Grpc__Reflection__V1__ListServiceResponse *list = reply->list_services_response;
    cr_assert_eq(list->n_service, 3);

    request.message_request_case =
        GRPC__REFLECTION__V1__SERVER_REFLECTION_REQUEST__MESSAGE_REQUEST_FILE_CONTAINING_SYMBOL;
    const char *const files[] = {"health.proto", "reflection.proto", "inference.proto"};
    for (size_t i = 0; i < list->n_service; i++) {
        request.file_containing_symbol = list->service[i]->name;
        rpc_send(rpc, &request.base);
        reply = rpc_receive(rpc, type);
        ProtobufCBinaryData file = reply->file_descriptor_response->file_descriptor_proto[0];
        cr_expect(span_equals(proto_find(span_at(file.data, file.len), 1), span_of(files[i])));
    }
    request.file_containing_symbol = "inference.Cats";
    rpc_send(rpc, &request.base);
    reply = rpc_receive(rpc, type);
    cr_expect_eq(reply->error_response->error_code, GRPC_NOT_FOUND);
    rpc_finish_sending(rpc);
    expect_status(rpc, GRPC_OK, NULL);
    server_stop();
}
