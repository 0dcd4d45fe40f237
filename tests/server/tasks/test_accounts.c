/* What the log, Server-Timing and the metrics say that a request took. */
#include "engine/core/allocate.h"
#include "tests/server/harness/digits.h"
#include "tests/server/harness/metrics.h"
#include "tests/server/harness/program.h"
#include "tests/server/harness/tasks.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

/* Each letter is a token, and every model here adds two of its own to a text. */
#define LONG_TEXT "\"a b c d e f g h i j k l m n o p q r s t u v w x y z a b c d e f g h i j\""
#define ANSWER_MODEL(name) (SOURCE_DIR "/tests/data/answers/models/" name)

TestSuite(accounts, .fini = scratch_remove);

static double number_after(const char *text, const char *suffix, const char *name)
{
    char prefix[64];
    snprintf(prefix, sizeof prefix, "%s%s", name, suffix);
    const char *start = strstr(text, prefix);
    cr_assert_not_null(start, "%s lacks %s", text, prefix);
    return strtod(start + strlen(prefix), NULL);
}

static double model_metric(const char *name, const char *model)
{
    char series[160];
    snprintf(series, sizeof series, "%s{model=\"%s\",version=\"1\"}", name, model);
    return metric(series);
}

Test(accounts, the_header_the_log_and_the_metrics_agree_on_each_phase)
{
    static const char *const phases[] = {"upload", "decode", "queue", "infer", "encode"};
    SERVE(TASK_MODEL("birds"), "--access-log");
    char *headers = strdup(fetch(task_request_of(task_case("/predictions/birds")))->headers);
    const char *line = server_await_log(") model=birds version=1 rows=1 tokens=0 truncated=0");
    double sum_ms = 0;
    for (size_t i = 0; i < COUNT_OF(phases); i++) {
        double duration_ms = number_after(headers, ";dur=", phases[i]);
        cr_expect_gt(duration_ms, 0, "%s", phases[i]);
        cr_expect_eq(number_after(line, "_ms=", phases[i]), duration_ms, "%s", phases[i]);
        char series[128];
        snprintf(series, sizeof series,
                 "brine_request_phase_seconds_total{model=\"birds\",version=\"1\",phase=\"%s\"}",
                 phases[i]);
        cr_expect_float_eq(metric(series) * 1e3, duration_ms, 0.00051, "%s", phases[i]);
        sum_ms += duration_ms - 0.001; /* each is rounded */
    }
    cr_expect_leq(sum_ms, number_after(headers, ";dur=", "total"));
    free(headers);
    server_stop();
}

Test(accounts, a_failed_request_shows_how_far_it_came)
{
    server_spawn(ARGUMENTS(DIGITS_FOLDER, "--access-log", "--log-format=json"));
    server_await_log("\"message\":\"ready\"");
    const struct response *response = FETCH(.path = DIGITS_INFER, .body = "{\"inputs\": 7}");
    cr_expect_gt(number_after(response->headers, ";dur=", "decode"), 0);
    expect_contains(response->headers, "queue;dur=0.000, infer;dur=0.000, encode;dur=0.000, total");
    const char *line = server_await_log("\"level\":\"access\"");
    expect_contains(line, "\"model\":\"digits\",\"version\":\"1\",\"rows\":0,\"tokens\":0,");
    expect_contains(line, "\"infer_ms\":0.000,");

    expect_contains(FETCH(.path = "/v2")->headers, "Server-Timing: total;dur=");
    cr_expect_null(strstr(server_await_log("\"level\":\"access\""), "\"version\""));
    server_stop();
}

Test(accounts, every_route_counts_its_rows_tokens_and_truncated_texts)
{
    static const struct {
        const char *model;
        const char *path;
        const char *body;
        int row_count;
        int token_count;
        int truncated_count;
    } cases[] = {
        {"moods", "/predictions/moods", "[\"a b\", " LONG_TEXT "]", 2, 4 + 16, 1},
        {"moods", "/v1/models/moods:predict", "{\"instances\": [[2, 5, 3], [2, 3]]}", 2, 5, 0},
        {"fixed_length", "/predictions/fixed_length", "[\"a\"]", 1, 3, 0},
        {"embedder", "/v1/embeddings",
         "{\"model\": \"embedder\", \"input\": [\"a\", " LONG_TEXT "]}", 2, 3 + 12, 1},
        {"embedder", "/v1/embeddings", "{\"model\": \"embedder\", \"input\": [2, 5, 3]}", 1, 3, 0},
        {"embedder", "/similarity",
         "{\"model\": \"embedder\","
         " \"inputs\": {\"source_sentence\": " LONG_TEXT ", \"sentences\": [\"a\"]}}",
         2, 12 + 3, 1},
        {"ranker", "/rerank", "{\"query\": \"a\", \"texts\": [\"b\", \"b c\"]}", 2, 5 + 6, 0},
        {"splade", "/embed_sparse", "{\"inputs\": \"a b\"}", 1, 4, 0},
        {"clip", "/v2/models/clip/infer",
         "{\"inputs\": [{\"name\": \"input_ids\", \"datatype\": \"INT64\", \"shape\": [2, 2],"
         " \"data\": [1, 2, 3, 4]}]}",
         2, 4, 0},
    };
    SERVE(TASK_MODEL("moods"), TASK_MODEL("fixed_length"), TASK_MODEL("embedder"),
          TASK_MODEL("ranker"), ANSWER_MODEL("splade"),
          (SOURCE_DIR "/tests/data/towers/models/clip"), "--access-log");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *model = cases[i].model;
        double token_count = model_metric("brine_input_tokens_total", model);
        double truncated_count = model_metric("brine_truncated_texts_total", model);
        const struct response *response =
            FETCH(.path = cases[i].path, .body = cases[i].body, .headers = {JSON_TYPE});
        cr_assert_eq(response->status, 200, "%s", response->body);
        char expected[128];
        snprintf(expected, sizeof expected, "model=%s version=1 rows=%d tokens=%d truncated=%d ",
                 model, cases[i].row_count, cases[i].token_count, cases[i].truncated_count);
        expect_contains(server_await_log(" POST "), expected);
        cr_expect_eq(model_metric("brine_input_tokens_total", model) - token_count,
                     cases[i].token_count);
        cr_expect_eq(model_metric("brine_truncated_texts_total", model) - truncated_count,
                     cases[i].truncated_count);
    }
    server_stop();
}
