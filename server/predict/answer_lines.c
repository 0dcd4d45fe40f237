#include "server/predict/answer_lines.h"

#include "api/wire/csv.h"
#include "api/wire/error_body.h"
#include "api/wire/number_text.h"
#include "engine/json/json_scanner.h"

#include <limits.h>
#include <stdio.h>

struct input_name {
    char text[ESCAPE_MAX_GROWTH * (PATH_MAX + NAME_MAX + 2)];
};

static void begin_job(struct answer_lines *lines, const struct job *job, struct input_name *name)
{
    if (lines->shares_terminal) {
        progress_bar_clear(&lines->bar);
    }
    escape_text(name->text, sizeof name->text, job->path, ESCAPE_FOR_JSON);
}

static void begin_line(struct answer_lines *lines, const struct input_name *name, size_t line)
{
    lines->count++;
    char rest[NUMBER_TEXT_MAX_BYTES + sizeof ":\","] = ":";
    stpcpy(line > 0 ? number_write_unsigned(rest + 1, line) : rest, "\",");
    fputs_unlocked("{\"input\":\"", stdout);
    fputs_unlocked(name->text, stdout);
    fputs_unlocked(rest, stdout);
}

static void end_job(struct answer_lines *lines, const struct job *job)
{
    lines->bar.input_count = lines->count;
    progress_bar_update(&lines->bar, job->read_bytes);
}

static void print_result(struct span result)
{
    fputs_unlocked("\"result\":", stdout);
    fwrite_unlocked(result.bytes, 1, result.size_bytes, stdout);
    fputs_unlocked("}\n", stdout);
}

/* Takes the bracket or comma before an answer, and then the answer: an object or a list. */
static struct span take_answer(struct json_scanner *list)
{
    const char *start = ++list->cursor;
    list->cursor++;
    json_scan_inside(list, false);
    return span_between(start, ++list->cursor);
}

void answer_lines_print_reply(struct answer_lines *lines, const struct job *job, struct span reply)
{
    struct input_name name;
    begin_job(lines, job, &name);
    if (job->row_count == 0) {
        begin_line(lines, &name, job->line);
        print_result(reply);
    }
    struct json_scanner list = json_scan_start(reply);
    struct csv_reader rows = {job->content, job->separator, job->line};
    for (size_t i = 0; i < job->row_count; i++) {
        csv_find_record(&rows);
        begin_line(lines, &name, rows.line);
        print_result(take_answer(&list));
        csv_skip_record(&rows);
    }
    end_job(lines, job);
}

void answer_lines_print_error(struct answer_lines *lines, const struct job *job,
                              const struct error *fault)
{
    struct input_name name;
    struct error_body body;
    error_body_format(&body, fault, NULL, false);
    begin_job(lines, job, &name);
    begin_line(lines, &name, job->line);
    puts(body.text + 1); /* its members follow "input" */
    lines->failed_count++;
    end_job(lines, job);
}
