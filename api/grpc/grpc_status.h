/* Errors and deadlines, as gRPC's headers spell them. Nothing here allocates. */
#pragma once

#include "api/wire/error_body.h"

enum grpc_status {
    GRPC_OK = 0,
    GRPC_INVALID_ARGUMENT = 3,
    GRPC_DEADLINE_EXCEEDED = 4,
    GRPC_NOT_FOUND = 5,
    GRPC_RESOURCE_EXHAUSTED = 8,
    GRPC_FAILED_PRECONDITION = 9,
    GRPC_UNIMPLEMENTED = 12,
    GRPC_INTERNAL = 13,
    GRPC_UNAVAILABLE = 14,
    GRPC_UNAUTHENTICATED = 16,
};

enum grpc_status error_grpc_status(enum error_code code);

enum {
    /* Clients drop a reply whose headers are over 8 KiB, so no value here is longer than this. */
    GRPC_MAX_TRAILER_BYTES = 3 * 1024
};

/* The value of grpc-message. */
void grpc_format_message(char target[GRPC_MAX_TRAILER_BYTES], const char *message);

/* error_body_format()'s JSON in ASCII alone, with its message cut short if that is needed. */
void grpc_format_details(char target[GRPC_MAX_TRAILER_BYTES], const struct error *error,
                         const char *request_id, bool hides_location);

/* Reads the value of grpc-timeout, such as "250m". */
bool grpc_read_timeout(const char *text, uint64_t *duration_ns, struct error *error);
