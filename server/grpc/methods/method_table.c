/* Every gRPC method. Each is declared in api/grpc/protos/. */
#include "engine/core/allocate.h"
#include "server/grpc/methods/grpc_handlers.h"

#include <health.pb-c.h>
#include <inference.pb-c.h>
#include <reflection.pb-c.h>

extern const struct handler server_metadata_handler, model_metadata_handler, model_config_handler,
    model_stats_handler, load_handler, unload_handler;

#define ROUTE(name, ...) .route = {.handler = &(name), .methods = "POST", .path = __VA_ARGS__}
#define PROBE .access = ACCESS_ANYONE, .is_probe = true
#define TYPES(stem) \
    .request_type = &stem##_request__descriptor, .reply_type = &stem##_response__descriptor
#define INFERENCE "/inference.GRPCInferenceService/"

static const struct grpc_method methods[] = {
    {ROUTE(grpc_infer_handler, INFERENCE "ModelInfer"), TYPES(inference__model_infer),
     .preview = grpc_preview_inference},
    {ROUTE(grpc_infer_handler, INFERENCE "ModelStreamInfer"), TYPES(inference__model_infer),
     .preview = grpc_preview_inference, .kind = METHOD_STREAM},

    {ROUTE(grpc_live_handler, INFERENCE "ServerLive", PROBE), TYPES(inference__server_live)},
    {ROUTE(grpc_ready_handler, INFERENCE "ServerReady", PROBE), TYPES(inference__server_ready)},
    {ROUTE(grpc_model_ready_handler, INFERENCE "ModelReady"), TYPES(inference__model_ready)},
    {ROUTE(grpc_shared_handler, INFERENCE "ServerMetadata"), TYPES(inference__server_metadata),
     .shared_handler = &server_metadata_handler},
    {ROUTE(grpc_shared_handler, INFERENCE "ModelMetadata"), TYPES(inference__model_metadata),
     .shared_handler = &model_metadata_handler},
    {ROUTE(grpc_shared_handler, INFERENCE "ModelConfig"), TYPES(inference__model_config),
     .shared_handler = &model_config_handler, .reply_key = "config"},
    {ROUTE(grpc_shared_handler, INFERENCE "ModelStatistics"), TYPES(inference__model_statistics),
     .shared_handler = &model_stats_handler},

    {ROUTE(grpc_index_handler, INFERENCE "RepositoryIndex"), TYPES(inference__repository_index),
     .reply_key = "models"},
    {ROUTE(grpc_change_handler, INFERENCE "RepositoryModelLoad", .access = ACCESS_MANAGERS),
     TYPES(inference__repository_model_load), .shared_handler = &load_handler},
    {ROUTE(grpc_change_handler, INFERENCE "RepositoryModelUnload", .access = ACCESS_MANAGERS),
     TYPES(inference__repository_model_unload), .shared_handler = &unload_handler},

    {ROUTE(grpc_health_handler, "/grpc.health.v1.Health/Check", PROBE),
     TYPES(grpc__health__v1__health_check)},
    {ROUTE(grpc_health_handler, "/grpc.health.v1.Health/Watch", PROBE),
     TYPES(grpc__health__v1__health_check), .kind = METHOD_WATCH},

    {ROUTE(grpc_reflection_handler, "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"),
     TYPES(grpc__reflection__v1__server_reflection), .kind = METHOD_STREAM},
    {ROUTE(grpc_reflection_handler,
           "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"),
     TYPES(grpc__reflection__v1__server_reflection), .kind = METHOD_STREAM},
};

const struct grpc_method *grpc_method_find(const char *path)
{
    static const struct grpc_method unknown = {ROUTE(grpc_unknown_handler, "")};
    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        if (strcmp(path, methods[i].route.path) == 0) {
            return &methods[i];
        }
    }
    return &unknown;
}
