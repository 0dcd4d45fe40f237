/* Small messages, by way of protobuf-c. */
#pragma once

#include "engine/core/region.h"
#include "engine/core/text/span.h"

#include <jansson.h>
#include <protobuf-c/protobuf-c.h>

enum {
    /* Limits all but tensors, as protobuf-c's memory is not counted against --memory-limit. */
    PROTO_MAX_UNPACKED_BYTES = 64 * 1024
};

/* Returns the generated struct of that type, which lives in the region; or NULL. */
void *proto_unpack(const ProtobufCMessageDescriptor *type, struct span bytes, struct region *region,
                   struct error *error);

/* Release the bytes with free(). NULL on failure. */
char *proto_pack(const ProtobufCMessage *message, size_t *size_bytes, struct error *error);

/* The message whose fields are the object's members of the same names. It lives in the region, and
 * borrows the object's strings. NULL on failure. */
ProtobufCMessage *proto_from_json(const ProtobufCMessageDescriptor *type, const json_t *object,
                                  struct region *region, struct error *error);
