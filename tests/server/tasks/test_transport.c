/* A transport that is not HTTP gets keys, queues, statistics, the access log and draining. */
#include "server/call/transport.h"
#include "server/config/device_choice.h"
#include "tests/server/harness/digits.h"
#include "tests/server/harness/program.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    BATCH_SIZE = 500 /* enough that the pool reads the body and writes the reply */
};

struct direct_call {
    struct call call;
    const char *authorization;
    sem_t is_resumed;
    int suspension_count;
    bool is_answered;
    struct response response;
};

static const char *find_header(const struct call *call, const char *name)
{
    const struct direct_call *direct = (const struct direct_call *)call;
    return strcmp(name, "Authorization") == 0 ? direct->authorization : NULL;
}

static void suspend(struct call *call)
{
    ((struct direct_call *)call)->suspension_count++;
}

static void resume(struct call *call)
{
    sem_post(&((struct direct_call *)call)->is_resumed);
}

static bool has_gone(const struct call *call)
{
    (void)call;
    return false;
}

static bool send_error(struct call *call)
{
    return ((struct direct_call *)call)->is_answered = true;
}

static bool send_reply(struct call *call, struct error *error)
{
    (void)error;
    struct direct_call *direct = (struct direct_call *)call;
    const struct byte_builder *json = &call->reply.body.json;
    direct->response.status = 200;
    direct->response.json = json_loadb(byte_builder_data(json), json->length, 0, NULL);
    return direct->is_answered = true;
}

static struct options options;
static struct backend_set backends;
static struct service service;
static struct direct_call direct;

static void begin(const char *authorization)
{
    extern const struct handler infer_handler;
    static const struct route route = {.handler = &infer_handler, "RUN", "infer"};
    static const struct transport transport = {
        find_header, .suspend = suspend, resume, has_gone, send_reply, send_error,
    };
    direct = (struct direct_call){{&service, &transport, &route, .path_model.name = "digits"},
                                  .authorization = authorization};
    sem_init(&direct.is_resumed, 0, 0);
    call_begin(&direct.call, &(struct request_line){.method = "RUN", .path = "infer"});
}

static enum error_code run(const char *authorization, const char *body)
{
    begin(authorization);
    cr_assert(call_receive(&direct.call, body, 10));
    cr_assert(call_receive(&direct.call, body + 10, strlen(body) - 10));
    while (call_continue(&direct.call) && !direct.is_answered) {
        sem_wait(&direct.is_resumed);
    }
    enum error_code code = direct.call.has_failed ? direct.call.error.code : ERROR_NONE;
    call_end(&direct.call);
    return code;
}

static void open_service(void)
{
    setenv("BRINE_API_KEYS", "secret", 1);
    static char *arguments[] = {"brine",        "serve",        DIGITS_FOLDER, "--threads=1",
                                "--device=cpu", "--access-log", NULL};
    struct error error;
    cr_assert(command_line_parse(&options, arguments, &error) &&
                  devices_open(&options, &backends, &error) &&
                  service_open(&service, &options, &backends, &error) &&
                  repository_start_next(service.repository, &error),
              "%s", error.message);
}

static void expect_counts(void)
{
    struct error error;
    struct model *model = repository_acquire(service.repository, "digits", NULL, &error);
    static struct statistics_snapshot counts;
    statistics_read(model->statistics, &counts);
    model_release(model);
    cr_expect_eq(counts.successes.count, 1);
    cr_expect_eq(counts.failure_counts[FAILURE_OTHER], 1);
    cr_expect_eq(counts.failure_counts[FAILURE_CANCELED], 1);
}

Test(transport, a_call_needs_no_http, .fini = scratch_remove, .timeout = 120)
{
    int usual_log = dup(STDERR_FILENO);
    dup2(creat(scratch_path("log").text, 0600), STDERR_FILENO);
    open_service();
    char *batch = digit_batch_request(BATCH_SIZE);
    cr_expect_eq(run("Bearer wrong", batch), ERROR_UNAUTHORIZED);
    cr_expect_eq(run("Bearer secret", "{\"inputs\": 17}"), ERROR_INVALID_ARGUMENT);

    cr_assert_eq(run("Bearer secret", batch), ERROR_NONE);
    expect_digits(&direct.response, BATCH_SIZE);
    json_decref(direct.response.json);
    cr_expect_eq(direct.suspension_count, 1, "the call comes back only to be sent");

    begin("Bearer secret");
    call_end(&direct.call); /* its client leaves before the body */
    expect_counts();
    service_drain(&service);
    cr_expect_eq(run("Bearer secret", batch), ERROR_INVALID_STATE);
    free(batch);
    service_close(&service);
    devices_close(&backends);

    dup2(usual_log, STDERR_FILENO);
    char *log = read_file(scratch_path("log").text, NULL);
    expect_contains(log, " access  401 ");
    expect_contains(log, " access  200 ");
    expect_contains(log, " bytes RUN infer ");
    free(log);
}
