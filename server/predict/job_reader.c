#include "server/predict/job_reader.h"

#include "api/tasks/rows/csv_rows.h"
#include "api/tasks/text_json.h"
#include "engine/core/allocate.h"
#include "engine/core/text/utf8.h"
#include "engine/json/json_scanner.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#define JSON_TYPE "application/json"

enum {
    FIRST_CAPACITY_BYTES = 256 * 1024,
    MAX_RECORD_BYTES = 8 * 1024 * 1024, /* of CSV. An open quote would swallow the whole file */
    MAX_JOB_ROWS = 1024,
};

struct stream {
    struct job_reader *reader;
    const char *path;
    int descriptor;
    char *buffer;
    size_t capacity_bytes;
    struct span rest; /* read, and in no job yet */
    bool is_at_end;
    bool has_failed; /* it is then at its end, and `rest` is empty */
    struct error fault;
};

static void fail_stream(struct stream *stream, int status)
{
    RAISE(&stream->fault, ERROR_IO, "cannot read it: %s", strerror(status));
    stream->has_failed = stream->is_at_end = true;
    stream->rest.size_bytes = 0;
}

/* Waits for more bytes. False at the end. */
static bool read_more(struct stream *stream)
{
    size_t kept_bytes = stream->rest.size_bytes;
    if (stream->is_at_end) {
        return false;
    }
    if (kept_bytes > 0 && stream->rest.bytes != stream->buffer) {
        memmove(stream->buffer, stream->rest.bytes, kept_bytes);
    }
    if (kept_bytes == stream->capacity_bytes) {
        size_t capacity_bytes = MAX(2 * kept_bytes, FIRST_CAPACITY_BYTES);
        char *grown = realloc(stream->buffer, capacity_bytes);
        if (!grown) {
            fail_stream(stream, ENOMEM);
            return false;
        }
        stream->buffer = grown;
        stream->capacity_bytes = capacity_bytes;
    }
    ssize_t size_bytes = TEMP_FAILURE_RETRY(
        read(stream->descriptor, stream->buffer + kept_bytes, stream->capacity_bytes - kept_bytes));
    if (size_bytes < 0) {
        fail_stream(stream, errno);
        return false;
    }
    stream->rest = span_at(stream->buffer, kept_bytes + (size_t)size_bytes);
    stream->reader->read_bytes += (size_t)size_bytes;
    stream->is_at_end = size_bytes == 0;
    return size_bytes > 0;
}

static bool submit(const struct stream *stream, struct job job)
{
    job.path = stream->path;
    job.read_bytes = stream->reader->read_bytes - stream->rest.size_bytes;
    return stream->reader->submit(stream->reader->context, &job);
}

static bool submit_too_large(const struct stream *stream, size_t line)
{
    struct error fault;
    RAISE(&fault, ERROR_TOO_LARGE, "it is over the --max-body-size of %s",
          size_text(stream->reader->max_body_bytes).text);
    return submit(stream, (struct job){.line = line, .fault = &fault});
}

/* Reads on until `rest` has an LF past `seen_bytes`, or more than a body may. Returns all up to and
 * including that LF. */
static struct span peek_line(struct stream *stream, size_t seen_bytes)
{
    do {
        struct span fresh = span_after(stream->rest, seen_bytes);
        const char *end = memchr(fresh.bytes, '\n', fresh.size_bytes);
        if (end) {
            return span_between(stream->rest.bytes, end + 1);
        }
        seen_bytes = stream->rest.size_bytes;
    } while (seen_bytes <= stream->reader->max_body_bytes && read_more(stream));
    return stream->rest;
}

static struct span take_line(struct stream *stream)
{
    struct span line = peek_line(stream, 0);
    stream->rest = span_after(stream->rest, line.size_bytes);
    return line;
}

static bool read_json_lines(struct stream *stream)
{
    bool goes_on = true;
    struct span line;
    for (size_t number = 1; goes_on && (line = take_line(stream)).size_bytes > 0; number++) {
        if (line.size_bytes > stream->reader->max_body_bytes) {
            while (line.size_bytes > 0 && span_end(line)[-1] != '\n') {
                line = take_line(stream);
            }
            goes_on = submit_too_large(stream, number);
        } else if (span_trim(utf8_without_bom(line), ASCII_WHITESPACE).size_bytes > 0) {
            goes_on = submit(
                stream, (struct job){.line = number, .content_type = JSON_TYPE, .content = line});
        }
    }
    return goes_on;
}

static bool read_whole(struct stream *stream, const char *content_type)
{
    while (stream->rest.size_bytes <= stream->reader->max_body_bytes && read_more(stream)) {
    }
    struct span content = stream->rest;
    stream->rest.size_bytes = 0;
    if (content.size_bytes > stream->reader->max_body_bytes) {
        return submit_too_large(stream, 0);
    }
    return stream->has_failed ||
           submit(stream, (struct job){.content_type = content_type, .content = content});
}

/* A CR may be half of a line break, so it waits for the byte after it. */
static struct span settled_text(const struct stream *stream)
{
    struct span text = stream->rest;
    text.size_bytes -= !stream->is_at_end && text.size_bytes > 0 && span_end(text)[-1] == '\r';
    return text;
}

/* Takes the whole records that have arrived, up to a job's worth. */
static struct job take_records(struct stream *stream, struct csv_reader *csv, struct job job)
{
    csv->rest = settled_text(stream);
    csv_find_record(csv);
    job.line = csv->line;
    job.content = span_first(csv->rest, 0);
    size_t most_bytes = MIN(stream->reader->max_body_bytes / 2, FIRST_CAPACITY_BYTES);
    for (struct csv_reader next = *csv; job.row_count < MAX_JOB_ROWS && csv_find_record(&next) &&
                                        job.content.size_bytes <= most_bytes;) {
        enum csv_ending ending = csv_skip_record(&next);
        if (ending != CSV_LINE_BREAK && !(ending == CSV_END && stream->is_at_end)) {
            break;
        }
        *csv = next;
        job.row_count++;
        job.content = span_between(job.content.bytes, csv->rest.bytes);
    }
    stream->rest = span_between(csv->rest.bytes, span_end(stream->rest));
    return job;
}

/* The rows after it are likely to be sound, so they are read as if it had ended with its line. */
static bool refuse_endless_record(struct stream *stream, struct csv_reader *csv)
{
    struct error fault;
    RAISE(&fault, ERROR_INVALID_ARGUMENT, "the row has a quote that is not closed, or is over %s",
          size_text(MAX_RECORD_BYTES).text);
    size_t line = csv->line;
    bool has_ended;
    do {
        csv->rest = settled_text(stream);
        has_ended = csv_skip_line(csv) || stream->is_at_end;
        stream->rest = span_between(csv->rest.bytes, span_end(stream->rest));
    } while (!has_ended && (read_more(stream) || stream->rest.size_bytes > 0));
    return submit(stream, (struct job){.line = line, .fault = &fault});
}

static bool read_records(struct stream *stream, const struct csv_header *header, struct span names)
{
    struct csv_reader csv = header->rows;
    const struct job empty = {.header = names, .separator = csv.separator};
    unsigned decimal_marks = 0;
    bool goes_on = true;
    while (goes_on) {
        struct job job = take_records(stream, &csv, empty);
        if (job.row_count > 0) {
            decimal_marks |= csv_find_decimal_marks(header, job.content);
            job.content_type = csv_content_type(decimal_marks);
            goes_on = submit(stream, job);
        } else if (!stream->is_at_end && stream->rest.size_bytes <= MAX_RECORD_BYTES) {
            read_more(stream);
        } else if (csv_find_record(&csv) || !stream->is_at_end) {
            goes_on = refuse_endless_record(stream, &csv);
        } else {
            break;
        }
    }
    return goes_on;
}

static bool read_csv(struct stream *stream)
{
    struct region region = {0};
    struct csv_header header;
    struct error fault;
    bool is_sound;
    bool has_more;
    do {
        region_release(&region);
        is_sound = csv_header_read(settled_text(stream), stream->reader->prep->columns, &region,
                                   &header, &fault);
        has_more = header.ending != CSV_LINE_BREAK && !stream->is_at_end &&
                   stream->rest.size_bytes <= MAX_RECORD_BYTES;
    } while (has_more && (read_more(stream) || !stream->has_failed));
    if (stream->has_failed) {
        region_release(&region);
        return true;
    }
    struct span names = span_between(stream->rest.bytes, header.rows.rest.bytes);
    char *copy = is_sound ? REGION_NEW(&region, char, names.size_bytes, &fault) : NULL;
    stream->rest = span_after(stream->rest, names.size_bytes);
    bool goes_on =
        copy ? read_records(stream, &header,
                            span_at(memcpy(copy, names.bytes, names.size_bytes), names.size_bytes))
             : submit(stream, (struct job){.fault = &fault});
    region_release(&region);
    return goes_on;
}

static bool is_json_value(struct span text)
{
    struct error ignored;
    json_t *value = text_json_parse(text, &ignored);
    json_decref(value);
    return value != NULL;
}

static bool opens_list_of_inputs(struct span text)
{
    struct json_scanner scanner = json_scan_start(text);
    json_scan_take(&scanner, '[');
    char first = json_scan_next(&scanner);
    return first == '"' || first == '{' || first == '[' || first == '\0';
}

/* For a pipe, or a file whose name does not say what it holds. Text may begin as JSON does, as in
 * "[sic] ...". */
static bool read_by_content(struct stream *stream)
{
    struct json_scanner scanner;
    do {
        scanner = json_scan_start(stream->rest);
    } while ((json_scan_next(&scanner), scanner.cursor == scanner.end) &&
             stream->rest.size_bytes < FIRST_CAPACITY_BYTES && read_more(stream));
    scanner = json_scan_start(stream->rest);
    char first = json_scan_next(&scanner);
    bool takes_rows = stream->reader->prep->input == TAKES_ROWS;
    if (first != '{' && first != '[' && (first != '"' || takes_rows)) {
        return takes_rows && first ? read_csv(stream) : read_whole(stream, NULL);
    }
    struct span line = peek_line(stream, (size_t)(scanner.cursor - stream->rest.bytes));
    line = span_trim(utf8_without_bom(line), ASCII_WHITESPACE);
    char last = line.size_bytes > 1 ? span_end(line)[-1] : '\0';
    if (first == '{' ? last == '}' : is_json_value(line)) {
        return read_json_lines(stream);
    }
    bool opens_json = first == '{' || (first == '[' && opens_list_of_inputs(stream->rest));
    return read_whole(stream, opens_json ? JSON_TYPE : NULL);
}

static bool has_extension(const char *path, const char *extension)
{
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot + 1, extension) == 0;
}

static bool read_stream(struct stream *stream)
{
    const char *path = stream->path;
    bool takes_rows = stream->reader->prep->input == TAKES_ROWS;
    if (has_extension(path, "jsonl") || has_extension(path, "ndjson")) {
        return read_json_lines(stream);
    }
    if (has_extension(path, "json")) {
        return read_whole(stream, JSON_TYPE);
    }
    if (has_extension(path, "txt") && !takes_rows) {
        return read_whole(stream, "text/plain");
    }
    if (!has_extension(path, "csv") && !has_extension(path, "tsv")) {
        return read_by_content(stream);
    }
    if (takes_rows) {
        return read_csv(stream);
    }
    struct error fault;
    RAISE(
        &fault, ERROR_INVALID_ARGUMENT,
        "only a model with columns takes a table: write one request on each line of a .jsonl file");
    return submit(stream, (struct job){.fault = &fault});
}

bool job_reader_read(struct job_reader *reader, const char *path)
{
    bool is_standard_input = strcmp(path, "-") == 0;
    struct stream stream = {reader, path,
                            is_standard_input ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC),
                            .rest = SPAN("")};
    if (stream.descriptor < 0) {
        fail_stream(&stream, errno);
    }
    bool goes_on = (stream.has_failed || read_stream(&stream)) &&
                   (!stream.has_failed || submit(&stream, (struct job){.fault = &stream.fault}));
    if (!is_standard_input && stream.descriptor >= 0) {
        close(stream.descriptor);
    }
    free(stream.buffer);
    return goes_on;
}
