#include "api/grpc/proto_wire.h"

enum {
    MAX_VARINT_BYTES = 10,
    VARINT_DIGIT_BITS = 7,
    VARINT_CONTINUES = 0x80,
    WIRE_TYPE_BITS = 3,
};

bool proto_take_varint(struct span *rest, uint64_t *value)
{
    *value = 0;
    for (size_t i = 0; i < rest->size_bytes && i < MAX_VARINT_BYTES; i++) {
        uint8_t byte = span_unsigned(*rest)[i];
        *value |= (uint64_t)(byte & ~VARINT_CONTINUES) << (VARINT_DIGIT_BITS * i);
        if (!(byte & VARINT_CONTINUES)) {
            *rest = span_after(*rest, i + 1);
            return true;
        }
    }
    return false;
}

/* Takes the length of a delimited value, and only looks at any other. */
static bool measure_value(struct span *rest, enum wire_type type, uint64_t *size_bytes)
{
    struct span after = *rest;
    uint64_t number;
    switch (type) {
    case WIRE_VARINT:
        *size_bytes = proto_take_varint(&after, &number) ? rest->size_bytes - after.size_bytes : 0;
        return *size_bytes > 0;
    case WIRE_FIXED64:
        *size_bytes = sizeof(uint64_t);
        return true;
    case WIRE_FIXED32:
        *size_bytes = sizeof(uint32_t);
        return true;
    case WIRE_DELIMITED:
        return proto_take_varint(rest, size_bytes);
    default:
        return false;
    }
}

bool proto_take_lead(struct span *rest, struct proto_field *field)
{
    struct span value = *rest;
    uint64_t tag;
    uint64_t size_bytes;
    if (!proto_take_varint(&value, &tag) || tag > UINT32_MAX) {
        return false;
    }
    field->number = (uint32_t)tag >> WIRE_TYPE_BITS;
    field->type = tag & ((1 << WIRE_TYPE_BITS) - 1);
    if (field->number == 0 || !measure_value(&value, field->type, &size_bytes)) {
        return false;
    }
    field->bytes = span_at(value.bytes, size_bytes);
    *rest = value;
    return true;
}

bool proto_take_field(struct span *rest, struct proto_field *field)
{
    struct span value = *rest;
    if (!proto_take_lead(&value, field) || field->bytes.size_bytes > value.size_bytes) {
        return false;
    }
    *rest = span_after(value, field->bytes.size_bytes);
    return true;
}

struct span proto_find(struct span message, uint32_t number)
{
    struct span found = SPAN("");
    PROTO_FOR_EACH (field, message) {
        if (field.number == number) {
            found = field.bytes;
        }
    }
    return found;
}

size_t proto_write_lead(char target[PROTO_MAX_LEAD_BYTES], uint32_t number, size_t size_bytes)
{
    size_t length = 0;
    target[length++] = (char)(number << WIRE_TYPE_BITS | WIRE_DELIMITED);
    for (; size_bytes >= VARINT_CONTINUES; size_bytes >>= VARINT_DIGIT_BITS) {
        target[length++] = (char)(size_bytes | VARINT_CONTINUES);
    }
    target[length++] = (char)size_bytes;
    return length;
}
