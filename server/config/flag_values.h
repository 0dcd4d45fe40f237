/* A flag, and the syntax of flags' values. */
#pragma once

#include "engine/core/error.h"

#include <stddef.h>

/* Stores a flag's value in its field of `struct options`, whose type is named below. */
typedef bool flag_parser(const char *text, void *field, struct error *error);

struct flag {
    const char *name;
    const char *variable;
    const char *value_name; /* NULL for a switch; "" for one that true or false may follow */
    unsigned commands;
    flag_parser *parse;
    size_t field_offset;
    const char *help;
};

flag_parser flag_as_text;       /* const char *, borrowed */
flag_parser flag_as_switch;     /* bool */
flag_parser flag_as_log_format; /* enum log_format */

/* int */
flag_parser flag_as_port;
flag_parser flag_as_thread_count;
flag_parser flag_as_count;
flag_parser flag_as_process_id;
flag_parser flag_as_seconds;
flag_parser flag_as_timeout; /* seconds, but not 0 */

/* size_t: bytes, or a number with K, M, G or T. "i" and "B" may follow, with no effect. */
flag_parser flag_as_size;
