#include "api/grpc/proto_message.h"

#include "engine/core/allocate.h"

struct region_allocator {
    struct region *region;
    struct error *error;
    bool has_failed;
};

static void *allocate_in_region(void *context, size_t size_bytes)
{
    struct region_allocator *allocator = context;
    void *block = REGION_NEW(allocator->region, char, size_bytes, allocator->error);
    allocator->has_failed = allocator->has_failed || !block;
    return block;
}

static void leave_in_region(void *context, void *block)
{
    (void)context;
    (void)block;
}

void *proto_unpack(const ProtobufCMessageDescriptor *type, struct span bytes, struct region *region,
                   struct error *error)
{
    if (bytes.size_bytes > PROTO_MAX_UNPACKED_BYTES) {
        RAISE(error, ERROR_TOO_LARGE, "the %s is over %s", type->short_name,
              size_text(PROTO_MAX_UNPACKED_BYTES).text);
        return NULL;
    }
    struct region_allocator state = {region, error, false};
    ProtobufCAllocator allocator = {allocate_in_region, leave_in_region, &state};
    void *message =
        protobuf_c_message_unpack(type, &allocator, bytes.size_bytes, span_unsigned(bytes));
    if (!message && !state.has_failed) {
        RAISE(error, ERROR_INVALID_ARGUMENT, "the message is not a valid %s", type->name);
    }
    return message;
}

char *proto_pack(const ProtobufCMessage *message, size_t *size_bytes, struct error *error)
{
    *size_bytes = protobuf_c_message_get_packed_size(message);
    char *bytes = ALLOCATE(char, *size_bytes, error);
    if (bytes) {
        protobuf_c_message_pack(message, (uint8_t *)bytes);
    }
    return bytes;
}

static bool store_value(const ProtobufCFieldDescriptor *field, const json_t *value, void *target,
                        struct region *region, struct error *error)
{
    const ProtobufCEnumValue *named;
    switch (field->type) {
    case PROTOBUF_C_TYPE_BOOL:
        *(protobuf_c_boolean *)target = json_is_true(value);
        return true;
    case PROTOBUF_C_TYPE_INT32:
        *(int32_t *)target =
            json_integer_value(value) < INT32_MAX ? (int32_t)json_integer_value(value) : INT32_MAX;
        return true;
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_UINT64:
        *(int64_t *)target = json_integer_value(value);
        return true;
    case PROTOBUF_C_TYPE_STRING:
        *(const char **)target = json_string_value(value);
        return true;
    case PROTOBUF_C_TYPE_ENUM:
        named = protobuf_c_enum_descriptor_get_value_by_name(field->descriptor,
                                                             json_string_value(value));
        *(int *)target = named ? named->value : 0;
        return true;
    case PROTOBUF_C_TYPE_MESSAGE:
        *(ProtobufCMessage **)target = proto_from_json(field->descriptor, value, region, error);
        return *(ProtobufCMessage **)target != NULL;
    default:
        return FAIL(error, ERROR_LOGIC, "the field '%s' cannot be set from JSON", field->name);
    }
}

static bool store_list(const ProtobufCFieldDescriptor *field, const json_t *array, char *message,
                       struct region *region, struct error *error)
{
    /* The protocol's lists are of 64-bit integers, strings and messages. */
    _Static_assert(sizeof(void *) == sizeof(int64_t), "all three must be of one size");
    size_t count = json_array_size(array);
    int64_t *items = REGION_NEW(region, int64_t, count, error);
    for (size_t i = 0; items && i < count; i++) {
        if (!store_value(field, json_array_get(array, i), &items[i], region, error)) {
            return false;
        }
    }
    *(size_t *)(message + field->quantifier_offset) = count;
    *(void **)(message + field->offset) = items;
    return items != NULL;
}

ProtobufCMessage *proto_from_json(const ProtobufCMessageDescriptor *type, const json_t *object,
                                  struct region *region, struct error *error)
{
    char *message = REGION_NEW(region, char, type->sizeof_message, error);
    if (!message) {
        return NULL;
    }
    protobuf_c_message_init(type, message);
    for (unsigned i = 0; i < type->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &type->fields[i];
        const json_t *value = json_object_get(object, field->name);
        if (value && !(field->label == PROTOBUF_C_LABEL_REPEATED
                           ? store_list(field, value, message, region, error)
                           : store_value(field, value, message + field->offset, region, error))) {
            return NULL;
        }
    }
    return (ProtobufCMessage *)message;
}
