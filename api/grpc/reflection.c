#include "api/grpc/reflection.h"

#include "api/grpc/grpc_status.h"
#include "api/grpc/proto_wire.h"
#include "engine/core/allocate.h"

#include <health.pb-c.h>
#include <inference.pb-c.h>
#include <reflection.pb-c.h>

/* protoc's FileDescriptorSet of protos/. No file there imports another. */
extern const unsigned char embedded_descriptors_bin[];
extern const size_t embedded_descriptors_bin_size_bytes;

/* The numbers of a FileDescriptorProto's fields. Each declaration has its name first, too. */
enum {
    NAME = 1,
    FILE_PACKAGE = 2,
    FILE_MESSAGES = 4,
    FILE_ENUMS = 5,
    FILE_SERVICES = 6,
};

static const ProtobufCServiceDescriptor *const services[] = {
    &grpc__health__v1__health__descriptor,
    &grpc__reflection__v1__server_reflection__descriptor,
    &inference__grpcinference_service__descriptor,
};

static bool has_name(struct span file, struct span name)
{
    return span_equals(proto_find(file, NAME), name);
}

/* True for a message, enum or service of the file, and for any name within one of those. */
static bool has_symbol(struct span file, struct span symbol)
{
    if (!span_skip(&symbol, proto_find(file, FILE_PACKAGE)) || !span_skip(&symbol, SPAN("."))) {
        return false;
    }
    struct span outermost = symbol;
    span_split(&symbol, SPAN("."), &outermost);
    PROTO_FOR_EACH (field, file) {
        if (field.number >= FILE_MESSAGES && field.number <= FILE_SERVICES &&
            has_name(field.bytes, outermost)) {
            return true;
        }
    }
    return false;
}

/* Empty if no file matches. */
static ProtobufCBinaryData find_file(bool (*matches)(struct span, struct span), const char *text)
{
    PROTO_FOR_EACH (file, span_at(embedded_descriptors_bin, embedded_descriptors_bin_size_bytes)) {
        if (matches(file.bytes, span_of(text))) {
            return (ProtobufCBinaryData){file.bytes.size_bytes, (uint8_t *)file.bytes.bytes};
        }
    }
    return (ProtobufCBinaryData){0};
}

#define ASKS_FOR(name) GRPC__REFLECTION__V1__SERVER_REFLECTION_REQUEST__MESSAGE_REQUEST_##name
#define GIVES(name) GRPC__REFLECTION__V1__SERVER_REFLECTION_RESPONSE__MESSAGE_RESPONSE_##name

static char *pack_services(Grpc__Reflection__V1__ServerReflectionResponse response,
                           size_t *size_bytes, struct error *error)
{
    Grpc__Reflection__V1__ServiceResponse names[COUNT_OF(services)];
    Grpc__Reflection__V1__ServiceResponse *items[COUNT_OF(services)];
    for (size_t i = 0; i < COUNT_OF(services); i++) {
        grpc__reflection__v1__service_response__init(&names[i]);
        names[i].name = (char *)services[i]->name;
        items[i] = &names[i];
    }
    Grpc__Reflection__V1__ListServiceResponse list =
        GRPC__REFLECTION__V1__LIST_SERVICE_RESPONSE__INIT;
    list.n_service = COUNT_OF(services);
    list.service = items;
    response.message_response_case = GIVES(LIST_SERVICES_RESPONSE);
    response.list_services_response = &list;
    return proto_pack(&response.base, size_bytes, error);
}

/* No type here has any. */
static char *pack_extensions(Grpc__Reflection__V1__ServerReflectionResponse response,
                             size_t *size_bytes, struct error *error)
{
    Grpc__Reflection__V1__ExtensionNumberResponse numbers =
        GRPC__REFLECTION__V1__EXTENSION_NUMBER_RESPONSE__INIT;
    numbers.base_type_name = response.original_request->all_extension_numbers_of_type;
    response.message_response_case = GIVES(ALL_EXTENSION_NUMBERS_RESPONSE);
    response.all_extension_numbers_response = &numbers;
    return proto_pack(&response.base, size_bytes, error);
}

static char *pack_file(Grpc__Reflection__V1__ServerReflectionResponse response,
                       ProtobufCBinaryData file, size_t *size_bytes, struct error *error)
{
    Grpc__Reflection__V1__FileDescriptorResponse found =
        GRPC__REFLECTION__V1__FILE_DESCRIPTOR_RESPONSE__INIT;
    Grpc__Reflection__V1__ErrorResponse missing = GRPC__REFLECTION__V1__ERROR_RESPONSE__INIT;
    if (file.len > 0) {
        found.n_file_descriptor_proto = 1;
        found.file_descriptor_proto = &file;
        response.message_response_case = GIVES(FILE_DESCRIPTOR_RESPONSE);
        response.file_descriptor_response = &found;
    } else {
        missing.error_code = GRPC_NOT_FOUND;
        missing.error_message = "this server declares no such thing";
        response.message_response_case = GIVES(ERROR_RESPONSE);
        response.error_response = &missing;
    }
    return proto_pack(&response.base, size_bytes, error);
}

char *reflection_answer(const ProtobufCMessage *request, size_t *size_bytes, struct error *error)
{
    Grpc__Reflection__V1__ServerReflectionRequest *asked = (void *)request;
    Grpc__Reflection__V1__ServerReflectionResponse response =
        GRPC__REFLECTION__V1__SERVER_REFLECTION_RESPONSE__INIT;
    response.valid_host = asked->host;
    response.original_request = asked;
    ProtobufCBinaryData file = {0};
    switch (asked->message_request_case) {
    case ASKS_FOR(LIST_SERVICES):
        return pack_services(response, size_bytes, error);
    case ASKS_FOR(ALL_EXTENSION_NUMBERS_OF_TYPE):
        if (find_file(has_symbol, asked->all_extension_numbers_of_type).len > 0) {
            return pack_extensions(response, size_bytes, error);
        }
        break;
    case ASKS_FOR(FILE_BY_FILENAME):
        file = find_file(has_name, asked->file_by_filename);
        break;
    case ASKS_FOR(FILE_CONTAINING_SYMBOL):
        file = find_file(has_symbol, asked->file_containing_symbol);
        break;
    default:
        break;
    }
    return pack_file(response, file, size_bytes, error);
}
