#include "tests/server/harness/program.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MAX_ARGUMENT_COUNT = 32,
    HANG_SECONDS = 180
};

struct server server;

/* Takes over both descriptors, which may be one. */
static pid_t spawn(const char *const *first, const char *const *rest, int output, int errors)
{
    const char *arguments[MAX_ARGUMENT_COUNT] = {0};
    size_t count = 0;
    for (; *first; first++) {
        arguments[count++] = *first;
    }
    for (; *rest && count < MAX_ARGUMENT_COUNT - 1; rest++) {
        arguments[count++] = *rest;
    }
    alarm(HANG_SECONDS);
    pid_t process = fork();
    if (process == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(output, STDOUT_FILENO);
        dup2(errors, STDERR_FILENO);
        execv(BRINE_PROGRAM, (char *const *)arguments);
        _exit(127);
    }
    cr_assert_gt(process, 0);
    close(output);
    if (errors != output) {
        close(errors);
    }
    return process;
}

pid_t program_start(const char *const *arguments, int output, int errors)
{
    return spawn(ARGUMENTS(BRINE_PROGRAM), arguments, output, errors);
}

int program_await_status(pid_t process)
{
    int status;
    cr_assert_eq(waitpid(process, &status, 0), process);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

const struct outcome *program_run(const char *const *arguments)
{
    static struct outcome outcome;
    struct path output = scratch_path("output.txt");
    struct path errors = scratch_path("errors.txt");
    pid_t process = spawn(ARGUMENTS(BRINE_PROGRAM), arguments, creat(output.text, 0600),
                          creat(errors.text, 0600));
    outcome.status = program_await_status(process);
    free(outcome.output);
    free(outcome.errors);
    outcome.output = read_file(output.text, NULL);
    outcome.errors = read_file(errors.text, NULL);
    /* A sanitizer exits with 1, as many of these runs are meant to. */
    cr_assert(!strstr(outcome.errors, "Sanitizer") && !strstr(outcome.errors, "runtime error"),
              "%s", outcome.errors);
    return &outcome;
}

/* NULL at the end of the log. */
static const char *read_log_line(void)
{
    size_t length = strlen(server.seen);
    cr_assert_lt(length + 1, sizeof server.seen, "%s", server.seen);
    return fgets(server.seen + length, (int)(sizeof server.seen - length), server.log);
}

const char *server_await_log(const char *words)
{
    const char *line;
    while ((line = read_log_line())) {
        if (strstr(line, words)) {
            return strstr(line, words) + strlen(words);
        }
    }
    cr_assert_fail("the log ended without \"%s\":\n%s", words, server.seen);
    return "";
}

void server_launch(const char *const *arguments)
{
    int ends[2];
    cr_assert_eq(pipe2(ends, O_CLOEXEC), 0);
    cr_assert_gt(fcntl(ends[0], F_SETPIPE_SZ, 4096), 0);
    server.seen[0] = '\0';
    server.log = fdopen(ends[0], "r");
    setbuf(server.log, NULL);
    server.process = spawn(ARGUMENTS(BRINE_PROGRAM, "serve", "--port", "0", "--threads", "1"),
                           arguments, ends[1], ends[1]);
}

void server_spawn(const char *const *arguments)
{
    server_launch(arguments);
    const char *url = server_await_log("listening on ");
    snprintf(server.origin, sizeof server.origin, "%.*s", (int)strcspn(url, "\"\n"), url);
    server.port = (int)strtol(strrchr(server.origin, ':') + 1, NULL, 10);
}

int server_await_status(void)
{
    while (read_log_line()) {
    }
    fclose(server.log);
    cr_assert(!strstr(server.seen, "Sanitizer") && !strstr(server.seen, "runtime error"), "%s",
              server.seen);
    return program_await_status(server.process);
}

void server_await_exit(void)
{
    cr_assert_eq(server_await_status(), 0, "%s", server.seen);
}

void server_stop(void)
{
    cr_assert_eq(kill(server.process, SIGTERM), 0);
    server_await_exit();
}

int server_health_status(void)
{
    char port[16];
    snprintf(port, sizeof port, "%d", server.port);
    return RUN("health", "--port", port)->status;
}

void expect_contains(const char *text, const char *words)
{
    cr_expect(text && strstr(text, words), "\"%s\" lacks \"%s\"", text ? text : "", words);
}
