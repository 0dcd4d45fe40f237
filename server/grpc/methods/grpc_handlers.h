/* The handlers of gRPC's methods. Each of their calls is a `struct grpc_call`. */
#pragma once

#include "server/grpc/grpc_transport.h"

extern const struct handler grpc_infer_handler;
void grpc_preview_inference(struct grpc_call *call, struct span start);

/* Copies the two into the reference, or fails as the repository would. */
bool grpc_name_model(struct model_reference *model, struct span name, struct span version,
                     struct error *error);

extern const struct handler grpc_shared_handler;
extern const struct handler grpc_live_handler;
extern const struct handler grpc_ready_handler;
extern const struct handler grpc_model_ready_handler;
extern const struct handler grpc_index_handler;
extern const struct handler grpc_change_handler;
extern const struct handler grpc_health_handler;
extern const struct handler grpc_reflection_handler;
extern const struct handler grpc_unknown_handler;
