/* Failures as values. A function that can fail takes a `struct error *` last and returns false (or
 * NULL) after filling it. The caller owns the storage, so raising an error allocates nothing. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>

enum error_code {
    ERROR_NONE,
    ERROR_ALLOCATION_FAILED,
    ERROR_INVALID_LAYOUT,
    ERROR_REFCOUNT_OVERFLOW,
    ERROR_CUDA,
    ERROR_CUBLAS,
    ERROR_CUDNN,
    ERROR_KERNEL_COMPILATION_FAILED,
    ERROR_LAUNCH_FAILED,
    ERROR_WORKSPACE_REQUIRED,
    ERROR_SELF_CHECK_FAILED,
    ERROR_INVALID_DIMENSION,
    ERROR_BUFFER_TOO_SMALL,
    ERROR_INVALID_ARGUMENT,
    ERROR_INVALID_OUTPUT,
    ERROR_INVALID_CHECKPOINT,
    ERROR_UNSUPPORTED_OPERATION,
    ERROR_IO,
    ERROR_INVALID_STATE,
    ERROR_LOGIC,
    ERROR_NOT_FOUND,
    ERROR_METHOD_NOT_ALLOWED,
    ERROR_UNAUTHORIZED,
    ERROR_TOO_LARGE,
    ERROR_OVERLOADED,
    ERROR_DEADLINE_EXCEEDED,
    ERROR_CODE_COUNT,
};

enum device_kind {
    DEVICE_NONE,
    DEVICE_CPU,
    DEVICE_CUDA,
};

struct device_id {
    enum device_kind kind;
    int index;
};

struct code_location {
    const char *file;
    int line;
    const char *function;
};

/* The cause beneath an error, in the words of the library that reported it. */
struct error_source {
    enum error_code code; /* ERROR_NONE when there is no such cause */
    int status;
    char message[160];
};

enum {
    ERROR_SIZE_UNSET = -1
};

/* What would get a refused model served, where its files alone do not show that. */
enum remedy_kind {
    REMEDY_EXPORT,         /* by way of the library that saved it */
    REMEDY_OWN_CLASS,      /* an export, but only the user has the class */
    REMEDY_UNKNOWN_FAMILY, /* an export, and the class may be one of torchvision's */
    REMEDY_SETTING,
    REMEDY_CONFIG,  /* a config.json from transformers */
    REMEDY_MERGING, /* of an adapter */
    REMEDY_TORCHSCRIPT,
    REMEDY_DECOMPOSING,
    REMEDY_FILE_COMMAND,
    REMEDY_NONE, /* no command can help */
    REMEDY_COUNT,
};

enum {
    MAX_REMEDY_KEYS = 2
};

struct remedy {
    enum remedy_kind kind;
    const char *keys[MAX_REMEDY_KEYS]; /* of brine.json; string literals */
    char value[256]; /* the first key's, or "" if only the user knows; or the command */
};

struct error {
    enum error_code code;
    char message[1024]; /* may quote users' text, so it need not be valid UTF-8 */
    struct remedy remedy;
    /* Shell commands for a refused model, or NULL. They hold host paths, so no client may see them.
     * They are safe to print, and last until this thread has another model refused. */
    const char *advice;
    struct device_id device;
    int64_t size_bytes;     /* or ERROR_SIZE_UNSET */
    int64_t expected_bytes; /* this and actual_bytes are set only with ERROR_BUFFER_TOO_SMALL */
    int64_t actual_bytes;
    struct code_location location;
    struct error_source source;
};

#define HERE ((struct code_location){__FILE__, __LINE__, __func__})

/* Fills `error` and evaluates to false: `return FAIL(error, ERROR_IO, "cannot read %s", name);` */
#define FAIL(error, code, ...) (error_raise((error), (code), HERE, __VA_ARGS__), false)

/* The same, as a statement, for functions that do not return bool. */
#define RAISE(error, code, ...) error_raise((error), (code), HERE, __VA_ARGS__)

/* Overwrites every field of `error`. */
void error_raise(struct error *error, enum error_code code, struct code_location location,
                 const char *format, ...) __attribute__((format(printf, 4, 5)));

/* Puts "CONTEXT: " before the message and keeps everything else. */
void error_add_context(struct error *error, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Adds text to the end of the message, as far as it fits. */
void error_append(struct error *error, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void error_append_list(struct error *error, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));

/* `key` and `value` may be NULL. */
struct remedy remedy_of(enum remedy_kind kind, const char *key, const char *value);

/* Names the device, unless the error names one already. */
void error_attribute(struct error *error, struct device_id device);

void error_set_source(struct error *error, enum error_code code, int status, const char *message);

/* The name that clients see, such as "allocation_failed". */
const char *error_code_name(enum error_code code);

/* "cpu" or "cuda"; NULL for DEVICE_NONE. */
const char *device_kind_name(enum device_kind kind);
