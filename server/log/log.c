#include "server/log/log.h"

#include "api/wire/escape.h"
#include "engine/core/allocate.h"
#include "engine/core/text/text_buffer.h"
#include "server/log/log_writer.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

enum {
    MESSAGE_BYTES = 2048,
    NUMBER_BYTES = 32,
    LINE_BYTES = 3 * ESCAPE_MAX_GROWTH * MESSAGE_BYTES, /* more than any message and its fields */
};

/* What a JSON line has besides its message. */
struct field {
    const char *name;
    const char *text; /* NULL leaves the field out */
    bool is_number;
};

static enum log_format log_format = LOG_TEXT;

void log_start(enum log_format format)
{
    log_format = format;
    log_writer_start();
}

static void add_field(char line[LINE_BYTES], struct field field)
{
    if (field.text) {
        const char *quote = field.is_number ? "" : "\"";
        text_append(line, LINE_BYTES, ",\"%s\":%s", field.name, quote);
        escape_append(line, LINE_BYTES, field.text, ESCAPE_FOR_JSON);
        text_append(line, LINE_BYTES, "%s", quote);
    }
}

/* `advice` is NULL, or lines to follow it. */
static void write_line(const char *level, const char *message, const struct field *fields,
                       size_t field_count, const char *advice)
{
    struct timespec now;
    struct tm calendar;
    char time_text[48];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(time_text, sizeof time_text, "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &calendar));
    APPEND(time_text, ".%03ldZ", now.tv_nsec / 1000000);

    char line[LINE_BYTES];
    if (log_format == LOG_JSON) {
        snprintf(line, sizeof line, "{\"time\":\"%s\",\"level\":\"%s\"", time_text, level);
        add_field(line, (struct field){"message", .text = message});
        for (size_t i = 0; i < field_count; i++) {
            add_field(line, fields[i]);
        }
        APPEND(line, "}\n");
    } else {
        snprintf(line, sizeof line, "%s %s ", time_text, level);
        escape_append(line, sizeof line, message, ESCAPE_FOR_DISPLAY);
        APPEND(line, "\n");
    }
    if (advice) {
        APPEND(line, "\n%s\n\n", advice);
    }
    log_writer_add(line, strlen(line), strcmp(level, "access") == 0);
}

void log_info(const char *format, ...)
{
    char message[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    write_line("info", message, NULL, 0, NULL);
}

void log_error(const struct error *error, const char *request_id)
{
    /* A request's error may have come from another thread, whose advice was logged there. */
    const char *advice = request_id ? NULL : error->advice;
    bool has_source = error->source.code != ERROR_NONE;
    char location[256];
    char message[MESSAGE_BYTES];
    snprintf(location, sizeof location, "%s:%d", error->location.file, error->location.line);
    snprintf(message, sizeof message, "%s%s%s (%s at %s%s%s)", error->message,
             has_source ? ": " : "", has_source ? error->source.message : "",
             error_code_name(error->code), location, request_id ? ", request " : "",
             request_id ? request_id : "");
    const struct field fields[] = {
        {"code", .text = error_code_name(error->code)},
        {"location", .text = location},
        {"request_id", .text = request_id},
        {"advice", .text = advice},
    };
    write_line("error", message, fields, COUNT_OF(fields), log_format == LOG_TEXT ? advice : NULL);
}

void log_access(const struct access_record *record)
{
    char status[NUMBER_BYTES];
    char body_bytes[NUMBER_BYTES];
    char duration_ms[NUMBER_BYTES];
    char message[MESSAGE_BYTES];
    snprintf(status, sizeof status, "%u", record->status);
    snprintf(body_bytes, sizeof body_bytes, "%zu", record->body_bytes);
    snprintf(duration_ms, sizeof duration_ms, "%.3f", (double)record->duration_ns / 1e6);
    /* The client's own text comes last, so that it cannot pose as the rest. */
    snprintf(message, sizeof message, "%s %s %s ms %s bytes %s %s (request %s)", record->client,
             status, duration_ms, body_bytes, record->method, record->path, record->request_id);
    const struct field fields[] = {
        {"client", .text = record->client},
        {"method", .text = record->method},
        {"path", .text = record->path},
        {"status", status, .is_number = true},
        {"code", .text = record->code == ERROR_NONE ? NULL : error_code_name(record->code)},
        {"body_bytes", body_bytes, .is_number = true},
        {"duration_ms", duration_ms, .is_number = true},
        {"request_id", .text = record->request_id},
    };
    write_line("access", message, fields, COUNT_OF(fields), NULL);
}
