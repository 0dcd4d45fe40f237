#include "engine/core/error.h"

#include "engine/core/text/text_buffer.h"

#include <stdio.h>
#include <string.h>

static const char *const code_names[ERROR_CODE_COUNT] = {
    [ERROR_NONE] = "none",
    [ERROR_ALLOCATION_FAILED] = "allocation_failed",
    [ERROR_INVALID_LAYOUT] = "invalid_layout",
    [ERROR_REFCOUNT_OVERFLOW] = "refcount_overflow",
    [ERROR_CUDA] = "cuda_error",
    [ERROR_CUBLAS] = "cublas_error",
    [ERROR_CUDNN] = "cudnn_error",
    [ERROR_KERNEL_COMPILATION_FAILED] = "kernel_compilation_failed",
    [ERROR_LAUNCH_FAILED] = "launch_failed",
    [ERROR_WORKSPACE_REQUIRED] = "workspace_required",
    [ERROR_SELF_CHECK_FAILED] = "self_check_failed",
    [ERROR_INVALID_DIMENSION] = "invalid_dimension",
    [ERROR_BUFFER_TOO_SMALL] = "buffer_too_small",
    [ERROR_INVALID_ARGUMENT] = "invalid_argument",
    [ERROR_INVALID_OUTPUT] = "invalid_output",
    [ERROR_INVALID_CHECKPOINT] = "invalid_checkpoint",
    [ERROR_UNSUPPORTED_OPERATION] = "unsupported_operation",
    [ERROR_IO] = "io_error",
    [ERROR_INVALID_STATE] = "invalid_state",
    [ERROR_LOGIC] = "logic_error",
    [ERROR_NOT_FOUND] = "not_found",
    [ERROR_METHOD_NOT_ALLOWED] = "method_not_allowed",
    [ERROR_UNAUTHORIZED] = "unauthorized",
    [ERROR_TOO_LARGE] = "too_large",
    [ERROR_OVERLOADED] = "overloaded",
    [ERROR_DEADLINE_EXCEEDED] = "deadline_exceeded",
};

void error_raise(struct error *error, enum error_code code, struct code_location location,
                 const char *format, ...)
{
    /* The error is built aside, because the arguments may point into the message being replaced. */
    struct error raised = {
        .code = code,
        .size_bytes = ERROR_SIZE_UNSET,
        .expected_bytes = ERROR_SIZE_UNSET,
        .actual_bytes = ERROR_SIZE_UNSET,
        .location = location,
    };
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raised.message, sizeof raised.message, format, arguments);
    va_end(arguments);
    *error = raised;
}

void error_add_context(struct error *error, const char *format, ...)
{
    /* The context is bounded, so that a long name cannot push the cause out of the message. */
    char context[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);

    char joined[sizeof error->message] = "";
    APPEND(joined, "%s: %s", context, error->message);
    memcpy(error->message, joined, sizeof joined);
}

void error_append_list(struct error *error, const char *format, va_list arguments)
{
    text_append_list(error->message, sizeof error->message, format, arguments);
}

void error_append(struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    error_append_list(error, format, arguments);
    va_end(arguments);
}

struct remedy remedy_of(enum remedy_kind kind, const char *key, const char *value)
{
    struct remedy remedy = {kind, {key}, ""};
    snprintf(remedy.value, sizeof remedy.value, "%s", value ? value : "");
    return remedy;
}

void error_attribute(struct error *error, struct device_id device)
{
    if (error->device.kind == DEVICE_NONE) {
        error->device = device;
    }
}

void error_set_source(struct error *error, enum error_code code, int status, const char *message)
{
    error->source.code = code;
    error->source.status = status;
    snprintf(error->source.message, sizeof error->source.message, "%s", message);
}

const char *error_code_name(enum error_code code)
{
    return code_names[code];
}

const char *device_kind_name(enum device_kind kind)
{
    static const char *const names[] = {[DEVICE_CPU] = "cpu", [DEVICE_CUDA] = "cuda"};
    return names[kind];
}
