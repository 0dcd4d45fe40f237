/* Protocol Buffers' fields, read in place. protobuf-c copies all that it reads, into memory that no
 * limit counts, so the messages that hold tensors are read with these. */
#pragma once

#include "engine/core/text/span.h"

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_DELIMITED = 2,
    WIRE_FIXED32 = 5,
};

struct proto_field {
    uint32_t number;
    enum wire_type type;
    /* The value as it is encoded, without any length before it. So a lone number looks like a
     * packed list of one. */
    struct span bytes;
};

/* Each takes one item off `rest`. False, and nothing changes, if that is malformed or cut short. */
bool proto_take_varint(struct span *rest, uint64_t *value);
bool proto_take_field(struct span *rest, struct proto_field *field);

/* Takes only the tag and any length. The field's bytes may reach past the end of `rest`. */
bool proto_take_lead(struct span *rest, struct proto_field *field);

/* The value of a field that is not repeated, which is the last that has its number; or empty. */
struct span proto_find(struct span message, uint32_t number);

/* Stops at the first field that is malformed. */
#define PROTO_FOR_EACH(field, message)                                  \
    for (struct span field##_rest = (message); field##_rest.size_bytes; \
         field##_rest.size_bytes = 0)                                   \
        for (struct proto_field field; proto_take_field(&field##_rest, &(field));)

enum {
    PROTO_MAX_LEAD_BYTES = 11
};

/* Writes the tag and length of a delimited field with a number under 16, and returns their size. */
size_t proto_write_lead(char target[PROTO_MAX_LEAD_BYTES], uint32_t number, size_t size_bytes);
