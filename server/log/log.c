#include "server/log/log.h"

#include "api/wire/escape.h"
#include "api/wire/number_text.h"
#include "engine/core/allocate.h"
#include "engine/core/text/text_buffer.h"
#include "server/log/log_writer.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

enum {
    MESSAGE_BYTES = 2048,
    NUMBER_BYTES = 32,
    MAX_ACCESS_FIELDS = 24,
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

/* The fields of an access line, with room for the text of those that are numbers. */
struct access_fields {
    struct field items[MAX_ACCESS_FIELDS];
    char numbers[MAX_ACCESS_FIELDS][NUMBER_BYTES];
    size_t count;
};

static void add_text(struct access_fields *fields, const char *name, const char *text)
{
    fields->items[fields->count++] = (struct field){name, .text = text};
}

/* This function and the next return the number's text. */
static const char *add_count(struct access_fields *fields, const char *name, uint64_t count)
{
    char *text = fields->numbers[fields->count];
    snprintf(text, NUMBER_BYTES, "%" PRIu64, count);
    fields->items[fields->count++] = (struct field){name, text, .is_number = true};
    return text;
}

static const char *add_duration(struct access_fields *fields, const char *name,
                                uint64_t duration_ns)
{
    char *text = fields->numbers[fields->count];
    *number_write_milliseconds(text, duration_ns) = '\0';
    fields->items[fields->count++] = (struct field){name, text, .is_number = true};
    return text;
}

static void add_account(struct access_fields *fields, const struct request_account *account)
{
    static const char *const names[PHASE_COUNT] = {
        [PHASE_UPLOAD] = "upload_ms", [PHASE_DECODE] = "decode_ms", [PHASE_QUEUE] = "queue_ms",
        [PHASE_INFER] = "infer_ms",   [PHASE_ENCODE] = "encode_ms",
    };
    add_count(fields, "rows", account->row_count);
    add_count(fields, "tokens", account->token_count);
    add_count(fields, "truncated", account->truncated_count);
    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        add_duration(fields, names[phase], account->phase_ns[phase]);
    }
}

void log_access(const struct access_record *record)
{
    struct access_fields fields = {0};
    add_text(&fields, "client", record->client);
    add_text(&fields, "method", record->method);
    add_text(&fields, "path", record->path);
    const char *status = add_count(&fields, "status", record->status);
    add_text(&fields, "code", record->code == ERROR_NONE ? NULL : error_code_name(record->code));
    const char *body_bytes = add_count(&fields, "body_bytes", record->body_bytes);
    const char *duration_ms = add_duration(&fields, "duration_ms", record->duration_ns);
    add_text(&fields, "request_id", record->request_id);

    /* The client's own text has a fixed place from the start, and the last bracket ends it, so it
     * cannot pose as the rest. */
    char message[MESSAGE_BYTES];
    snprintf(message, sizeof message, "%s %s %s ms %s bytes %s %s (request %s)", record->client,
             status, duration_ms, body_bytes, record->method, record->path, record->request_id);
    size_t first_pair = fields.count;
    if (record->version) {
        add_text(&fields, "model", record->model);
        add_text(&fields, "version", record->version);
    }
    if (record->account) {
        add_account(&fields, record->account);
    }
    if (record->trace.trace_id[0]) {
        add_text(&fields, "trace_id", record->trace.trace_id);
        add_text(&fields, "span_id", record->trace.span_id);
        add_text(&fields, "trace_flags", record->trace.flags);
    }
    for (size_t i = first_pair; log_format == LOG_TEXT && i < fields.count; i++) {
        APPEND(message, " %s=%s", fields.items[i].name, fields.items[i].text);
    }
    write_line("access", message, fields.items, fields.count, NULL);
}
