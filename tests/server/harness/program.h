/* Runs the real brine program. Each function fails the test instead of returning an error. A test
 * has one server at a time, and it ends with the test. */
#pragma once

#include "tests/support/files.h"

#include <stdio.h>
#include <sys/types.h>

#define ARGUMENTS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define DIGITS_FOLDER (SOURCE_DIR "/examples/digits")

struct outcome {
    int status;
    char *output;
    char *errors;
};

/* Runs brine to its end. The result lasts until the next call. */
#define RUN(...) program_run(ARGUMENTS(__VA_ARGS__))
const struct outcome *program_run(const char *const *arguments);

/* Starts brine with this process's standard input, and takes over both descriptors. */
pid_t program_start(const char *const *arguments, int output, int errors);

/* The exit status, or 128 and the number of a signal. */
int program_await_status(pid_t process);

struct server {
    pid_t process;
    int port;
    char origin[64];         /* where fetch() goes, such as "http://127.0.0.1:8000" */
    struct path certificate; /* that fetch() trusts, or "" */
    FILE *log;               /* a pipe of one page, so little that is unread fills it */
    char seen[64 * 1024];    /* what has been read from it */
};

extern struct server server;

/* `brine serve --port 0 --threads 1 ARGUMENTS`. Returns at once. */
void server_launch(const char *const *arguments);

/* The same, but returns when the server listens. */
void server_spawn(const char *const *arguments);

/* The same, but returns when the server is ready. */
#define SERVE(...) (server_spawn(ARGUMENTS(__VA_ARGS__)), server_await_log(" info ready"))

/* Reads the log up to a line with these words, and returns what follows them. */
const char *server_await_log(const char *words);

/* Reads the rest of the log, and returns the exit status. */
int server_await_status(void);

/* Checks that the server exits with 0, which under a sanitizer also means that it did not leak. */
void server_await_exit(void);

/* Sends SIGTERM first. */
void server_stop(void);

/* The exit status of `brine health`. */
int server_health_status(void);

void expect_contains(const char *text, const char *words);
