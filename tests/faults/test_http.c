/* Allocations fail in the real server, which has the injector preloaded. */
#include "tests/faults/subject.h"
#include "tests/faults/sweep.h"
#include "tests/server/grpc/rpc.h"
#include "tests/server/harness/digits.h"
#include "tests/server/harness/program.h"
#include "tests/server/harness/tasks.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#define INFER "/v2/models/m/infer"

static const struct subject *subject;
static struct injector *injector;

static struct request request;
static const struct response *response;
static void (*expect_success)(void);
static char *usual_body; /* of the reply when nothing fails */

static void preload_injector(void)
{
    subject = subject_put(DIGITS);
    struct path path = scratch_path("injector");
    write_file(path.text, &(struct injector){0}, sizeof *injector);
    int file = open(path.text, O_RDWR | O_CLOEXEC);
    injector = mmap(NULL, sizeof *injector, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    cr_assert_neq(injector, MAP_FAILED);
    close(file);

    setenv(INJECTOR_FILE_VARIABLE, path.text, 1);
    setenv("LD_PRELOAD", INJECTOR_MODULE, 1);
    setenv("ASAN_OPTIONS", "verify_asan_link_order=0", 1);
}

static void start(void)
{
    preload_injector();
    SERVE(scratch_path("models").text, "--model-control");
}

TestSuite(http, .init = start, .fini = scratch_remove, .timeout = SWEEP_HANG_SECONDS);

/* Returns false. */
static bool read_failure(const char *text, bool has_right_status, struct error *error)
{
    json_t *body = json_loads(text, JSON_DISABLE_EOF_CHECK, NULL);
    bool is_right = has_right_status && !strcmp(text_at(body, "code"), "allocation_failed");
    RAISE(error, is_right ? ERROR_ALLOCATION_FAILED : ERROR_LOGIC, "%s", text);
    error->device.kind = strcmp(text_at(body, "device"), "cpu") == 0 ? DEVICE_CPU : DEVICE_NONE;
    static char function[64];
    snprintf(function, sizeof function, "%s",
             text_at(json_object_get(body, "location"), "function"));
    error->location.function = function;
    if (json_is_integer(json_object_get(body, "size"))) {
        error->size_bytes = json_integer_value(json_object_get(body, "size"));
    }
    json_decref(body);
    return false;
}

static bool send_request(struct error *error)
{
    response = fetch(request);
    return response->status == 200 || read_failure(response->body, response->status == 503, error);
}

static void expect_answer(void)
{
    cr_assert_eq(response->status, 200, "%s: %s", sweep_round(), response->body);
    expect_subject_reply(subject, response->body, response->body_bytes);
}

/* So that the server never stalls on a full pipe. */
static void discard_log(void)
{
    char text[4096];
    struct pollfd log = {fileno(server.log), .events = POLLIN};
    while (poll(&log, 1, 0) > 0 && read(log.fd, text, sizeof text) > 0) {
    }
}

static void check_request(bool has_succeeded)
{
    if (has_succeeded) {
        expect_success();
    }
    response = FETCH(.path = INFER, .body = subject->request);
    expect_answer();
    discard_log();
}

static void expect_usual_body(void)
{
    usual_body = usual_body ? usual_body : strdup(response->body);
    cr_expect_str_eq(response->body, usual_body, "%s: %s", sweep_round(), response->body);
}

#define SWEEP(expectation, ...) sweep_request((expectation), (struct request){__VA_ARGS__})

static void sweep_request(void (*expectation)(void), struct request swept)
{
    request = swept;
    expect_success = expectation;
    sweep_run((struct sweep){injector, false, send_request, check_request});
    free(usual_body);
    usual_body = NULL;
}

Test(http, infer)
{
    SWEEP(expect_answer, .path = INFER, .body = subject->request);
    server_stop();
}

enum {
    LARGE_BATCH_SIZE = 4200 /* over a mebibyte: mapped memory, and the worker threads */
};

static void expect_large_batch(void)
{
    expect_digits(response, LARGE_BATCH_SIZE);
}

Test(http, infer_a_large_binary_batch)
{
    SWEEP(expect_large_batch, .path = INFER, .body = digit_pixels(LARGE_BATCH_SIZE),
          .body_bytes = LARGE_BATCH_SIZE * DIGIT_BYTES, .headers = {RAW_REQUEST});
    server_stop();
}

enum {
    COMPRESSED_BATCH_SIZE = 32
};

static void expect_compressed_batch(void)
{
    expect_digits(response, COMPRESSED_BATCH_SIZE);
}

Test(http, infer_with_compression)
{
    char *text = digit_batch_request(COMPRESSED_BATCH_SIZE);
    unsigned char body[4096];
    uLongf body_bytes = sizeof body;
    cr_assert_eq(compress(body, &body_bytes, (const Bytef *)text, strlen(text)), Z_OK);
    free(text);
    SWEEP(expect_compressed_batch, .path = INFER, .body = body, .body_bytes = body_bytes,
          .headers = {"Content-Encoding: deflate"}, .accepted_codings = "gzip");
    server_stop();
}

Test(http, classify)
{
    json_t *changed = json_loads(subject->request, 0, NULL);
    json_object_set_new(
        changed, "outputs",
        json_pack("[{s:s, s:{s:i}}]", "name", "output", "parameters", "classification", 3));
    char *body = json_dumps(changed, 0);
    SWEEP(expect_usual_body, .path = INFER, .body = body);
    free(body);
    json_decref(changed);
    server_stop();
}

static void expect_prediction(void)
{
    expect_subject_answer(subject,
                          json_array_get(json_object_get(response->json, "predictions"), 0));
}

Test(http, predict)
{
    char body[2048] = "{\"instances\": [{\"input\": [[[";
    const float *pixels = digit_pixels(1);
    for (size_t i = 0; i < DIGIT_PIXEL_COUNT; i++) {
        const char *after = i + 1 == DIGIT_PIXEL_COUNT ? "]]]}]}" : i % 8 == 7 ? "], [" : ", ";
        snprintf(body + strlen(body), sizeof body - strlen(body), "%g%s", pixels[i], after);
    }
    SWEEP(expect_prediction, .path = "/v1/models/m:predict", .body = body);
    server_stop();
}

Test(http, reload)
{
    SWEEP(expect_usual_body, .path = "/v2/repository/models/m/load", .body = "{}");
    server_stop();
}

Test(http, rows)
{
    server_stop();
    SERVE(scratch_path("models").text, source_path("tests/data/rows/models/embeddings").text);
    SWEEP(expect_usual_body, .path = "/predictions/embeddings",
          .body = "city,plan,spend €/month\n\"The \"\"Hub\"\"\",pro,80\n,basic,90\n");
    SWEEP(expect_usual_body, .path = "/predictions/embeddings",
          .body =
              "{\"inputs\": {\"city\": \"Krak\\u00f3w\", \"plan\": null, \"spend €/month\": 80}}");
    server_stop();
}

Test(http, documents)
{
    const char *const paths[] = {"/v2", "/v2/health/ready", "/v2/models/m", "/v2/models/m/config",
                                 "/v1/models"};
    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
        SWEEP(expect_usual_body, .path = paths[i]);
    }
    server_stop();
}

Test(http, index)
{
    SWEEP(expect_usual_body, .path = "/v2/repository/index", .body = "{\"ready\": true}");
    server_stop();
}

/* For replies whose numbers change from one round to the next. */
static void expect_usual_words(void)
{
    char *kept = response->body;
    for (const char *at = response->body; *at; at++) {
        if (!strchr("0123456789.e+-", *at)) {
            *kept++ = *at;
        }
    }
    *kept = '\0';
    expect_usual_body();
}

Test(http, statistics_and_metrics)
{
    FETCH(.path = INFER, .body = subject->request);
    SWEEP(expect_usual_words, .path = "/v2/models/m/stats");
    SWEEP(expect_usual_words, .path = "/metrics");
    server_stop();
}

TestSuite(http_tasks, .init = preload_injector, .fini = scratch_remove,
          .timeout = SWEEP_HANG_SECONDS);

static const json_t *recorded;

static void expect_recorded(void)
{
    expect_recorded_reply(response, recorded);
}

static void sweep_recorded(const char *path)
{
    recorded = task_case(path);
    sweep_request(expect_recorded, task_request_of(recorded));
}

Test(http_tasks, predictions)
{
    SERVE(scratch_path("models").text, TASK_MODEL("birds"), TASK_MODEL("tagger"),
          TASK_MODEL("unmasked"));
    sweep_recorded("/predictions/birds");
    sweep_recorded("/predictions/tagger");
    SWEEP(expect_usual_body, .path = "/predictions/unmasked", .headers = {JSON_TYPE},
          .body = "{\"inputs\": [\"it\", \"runs in two parts\"]}");
    SWEEP(expect_usual_body, .path = "/predictions/unmasked?top_k=2", .body = "[1, not JSON]");
    SWEEP(expect_usual_body, .path = "/v2/models/tagger/task");
    SWEEP(expect_usual_body, .path = "/openapi.json");
    server_stop();
}

Test(http_tasks, embeddings_and_rerank)
{
    SERVE(scratch_path("models").text, TASK_MODEL("embedder"), TASK_MODEL("ranker"));
    sweep_recorded("/v1/embeddings");
    sweep_recorded("/rerank");
    SWEEP(expect_usual_body, .path = "/v1/embeddings",
          .body = "{\"input\": [[2, 7, 3]], \"encoding_format\": \"base64\"}");
    server_stop();
}

#define ANSWER_MODEL(name) (SOURCE_DIR "/tests/data/answers/models/" name)

Test(http_tasks, questions_labels_and_sparse_vectors)
{
    SERVE(scratch_path("models").text, ANSWER_MODEL("reader"), ANSWER_MODEL("inference"),
          ANSWER_MODEL("older_splade"));
    SWEEP(expect_usual_body, .path = "/predictions/reader?question=it&max_seq_len=6&doc_stride=1",
          .body = "a b c");
    SWEEP(expect_usual_body, .path = "/predictions/inference?candidate_labels=a&candidate_labels=b",
          .body = "it");
    SWEEP(expect_usual_body, .path = "/embed_sparse", .body = "{\"inputs\": \"it\"}");
    server_stop();
}

Test(http_tasks, boxes_and_masks)
{
    SERVE(scratch_path("models").text, source_path("tests/data/regions/models").text);
    struct request picture = task_request_of(task_case("/predictions/birds"));
    picture.path = "/predictions/detector";
    sweep_request(expect_usual_body, picture);
    picture.path = "/predictions/panoptic?subtask=semantic";
    sweep_request(expect_usual_body, picture);
    server_stop();
}

static void expect_embedder_to_answer(void)
{
    recorded = task_case("/v1/embeddings");
    expect_recorded_reply(fetch(task_request_of(recorded)), recorded);
}

Test(http_tasks, reload_with_a_tokenizer)
{
    SERVE(scratch_path("models").text, TASK_MODEL("embedder"), "--model-control");
    SWEEP(expect_embedder_to_answer, .path = "/v2/repository/models/embedder/load", .body = "{}");
    server_stop();
}

static void expect_chat_to_answer(void)
{
    cr_assert_eq(FETCH(.path = "/predictions/chat_embedder", .body = "it")->status, 200);
}

Test(http_tasks, reload_with_a_chat_template)
{
    SERVE(scratch_path("models").text, ANSWER_MODEL("chat_embedder"), "--model-control");
    SWEEP(expect_chat_to_answer, .path = "/v2/repository/models/chat_embedder/load", .body = "{}");
    server_stop();
}

TestSuite(grpc, .init = preload_injector, .fini = scratch_remove, .timeout = SWEEP_HANG_SECONDS);

static const char *method;
static struct bytes message;
static struct rpc *rpc;

static bool call_method(struct error *error)
{
    do {
        rpc = rpc_open(method, ARGUMENTS("grpc-encoding", "gzip"));
        rpc_send_bytes(rpc, message);
        rpc_finish_sending(rpc);
        rpc_await_end(rpc);
    } while (rpc->is_refused);
    const char *details = strstr(rpc->headers, "brine-error: ");
    return !details ||
           read_failure(strchr(details, '{'), strstr(rpc->headers, "grpc-status: 8\n"), error);
}

static void check_call(bool has_succeeded)
{
    static struct bytes usual;
    if (has_succeeded && !strcmp(method, INFERENCE "ModelInfer")) {
        expect_digits_call(rpc, COMPRESSED_BATCH_SIZE);
    } else if (has_succeeded) {
        usual = usual.data ? usual : rpc->received;
        cr_assert_eq(rpc->received.size_bytes, usual.size_bytes, "%s", sweep_round());
        cr_expect_arr_eq(rpc->received.data, usual.data, usual.size_bytes, "%s", sweep_round());
    }
    discard_log();
}

Test(grpc, infer_and_config)
{
    SERVE_GRPC(DIGITS_FOLDER);
    Inference__ModelInferRequest__ParametersEntry entry =
        INFERENCE__MODEL_INFER_REQUEST__PARAMETERS_ENTRY__INIT;
    entry.key = "mine";
    Inference__ModelInferRequest *inference = digits_message(COMPRESSED_BATCH_SIZE);
    inference->id = "a";
    inference->n_parameters = 1;
    inference->parameters = (void *)(void *[]){&entry};
    method = INFERENCE "ModelInfer";
    message = framed(gzipped(pack(&inference->base)), 1);
    sweep_run((struct sweep){injector, false, call_method, check_call});

    Inference__ModelConfigRequest config = INFERENCE__MODEL_CONFIG_REQUEST__INIT;
    config.name = "digits";
    method = INFERENCE "ModelConfig";
    message = framed(pack(&config.base), 0);
    sweep_run((struct sweep){injector, false, call_method, check_call});
    server_stop();
}
