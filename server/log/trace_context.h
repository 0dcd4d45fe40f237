/* The W3C's traceparent header, by which a line of the log is found from a caller's trace. */
#pragma once

/* Each part is lower-case hexadecimal digits. */
struct trace_context {
    char trace_id[33];
    char span_id[17]; /* the caller's */
    char flags[3];
};

/* Zeroed if `header` is NULL or not valid, as the standard has a receiver ignore it then. */
struct trace_context trace_context_read(const char *header);
