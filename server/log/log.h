/* The log, on standard error. Thread-safe. Control characters are escaped, so a message may hold
 * users' text and still be one line. */
#pragma once

#include "engine/serving/statistics.h"
#include "server/log/trace_context.h"

#include <limits.h>

enum log_format {
    LOG_TEXT,
    LOG_JSON,
};

/* Call it with signals blocked, before any other thread starts, and call log_writer_flush() before
 * exiting. */
void log_start(enum log_format format);

void log_info(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* `request_id` may be NULL. */
void log_error(const struct error *error, const char *request_id);

struct access_record {
    char client[64];
    char method[16];
    char path[600];
    const char *request_id;
    struct trace_context trace;
    unsigned status; /* 0 if the client went before there was a reply */
    enum error_code code;
    size_t body_bytes;
    uint64_t duration_ns;
    char model[NAME_MAX + 1];
    const char *version;                   /* NULL if no model was found */
    const struct request_account *account; /* NULL unless a whole body came for a model */
};

void log_access(const struct access_record *record);
