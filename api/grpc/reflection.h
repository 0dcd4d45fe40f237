/* gRPC's reflection, by which a client such as grpcurl learns the declarations in protos/. */
#pragma once

#include "api/grpc/proto_message.h"

/* Answers a ServerReflectionRequest that has been unpacked. The result is as from proto_pack(). */
char *reflection_answer(const ProtobufCMessage *request, size_t *size_bytes, struct error *error);
