/* Starting with TorchServe's and Triton's own command lines. */
#include "engine/core/allocate.h"
#include "server/config/peers/java_properties.h"
#include "server/config/peers/peer.h"
#include "tests/server/harness/digits.h"
#include "tests/server/harness/program.h"
#include "tests/server/peers/peer_cases.h"

#include <criterion/criterion.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define STORE_TEXT SOURCE_DIR "/tests/data/torchserve/store"
#define STORE (STORE_TEXT)
#define FREE_PORTS "--management-port=0", "--metrics-port=0"
#define FREE_TRITON_PORTS "--grpc-port=0", "--metrics-port=0"

TestSuite(peer_commands, .fini = scratch_remove);

#define EXPECT_UNPARSED(words, ...)                                            \
    do {                                                                       \
        struct options options;                                                \
        struct error error;                                                    \
        char *arguments[] = {"brine", __VA_ARGS__, NULL};                      \
        cr_assert_not(command_line_parse(&options, arguments, &error), words); \
        expect_contains(error.message, words);                                 \
    } while (0)

/* Sends the later requests to the port that the log has given this purpose. */
static void turn_to(const char *purpose)
{
    const char *url = strstr(strstr(server.seen, purpose), "http://");
    snprintf(server.origin, sizeof server.origin, "%.*s", (int)strcspn(url, "\n"), url);
}

static void expect_versions(const char *name, const char *expected)
{
    char path[100];
    snprintf(path, sizeof path, "/v2/models/%s", name);
    expect_json(json_object_get(FETCH(.path = path)->json, "versions"), expected);
}

static void expect_default(const char *name, const char *version)
{
    char path[100];
    snprintf(path, sizeof path, "/models/%s", name);
    cr_expect_str_eq(text_at(json_array_get(FETCH(.path = path)->json, 0), "modelVersion"),
                     version);
}

/* The expected values are those of java.util.Properties. */
Test(peer_commands, properties_are_read_as_java_reads_them)
{
    static const char *const expected[][2] = {
        {"a", "2"}, {"b", "x:y "}, {"c d", "\xc3\xa9\t"}, {"e", "{12}"}, {"f", ""}, {"g", "= h"},
    };
    struct region region = {0};
    struct properties properties = {0};
    struct error error;
    cr_assert(properties_parse(&properties,
                               "a=1\r\n # no\\\n  b : x\\:y \n! no\nc\\ d \\u00e9\\t\n"
                               "e={1\\\r\n    2}\nf\n\ng == h\na=2\\",
                               &region, &error));
    cr_expect_eq(properties.count, COUNT_OF(expected));
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        cr_expect_str_eq(properties_find(&properties, expected[i][0]), expected[i][1]);
    }
    cr_expect_not(properties_parse(&properties, "a=\\u00g9", &region, &error));
    region_release(&region);
}

static char *write_config(const char *text)
{
    static struct path path;
    path = scratch_path("ts.properties");
    write_text(path.text, text);
    return path.text;
}

Test(peer_commands, torchserves_addresses_are_kept_apart)
{
    setenv("BRINE_HOST", "192.0.2.1", true);
    struct options options = PARSE("torchserve", "--start", "--model-store", STORE);
    cr_expect(options.port == 8080 && options.management_port == 8081 &&
              options.metrics_port == 8082);
    cr_expect_str_eq(options.management_host, "192.0.2.1");

    setenv("INFERENCE_PORT", "8443", true);
    char *config =
        write_config("model_store=" STORE_TEXT "\ncertificate_file=/c\nprivate_key_file=/k\n"
                     "inference_address=https\\://[::1]:$$INFERENCE_PORT$$\n"
                     "enable_metrics_api=false\njob_queue_size=7\nmax_request_size=99\n");
    options = PARSE("torchserve", "--ts-config", config, "--max-body-size=1K");
    cr_expect(options.port == 8443 && options.metrics_port == NO_PORT);
    cr_expect_str_eq(options.host, "[::1]");
    cr_expect_str_eq(options.management_host, "127.0.0.1");
    cr_expect_str_eq(options.tls_key_path, "/k");
    cr_expect(!options.has_plain_main_port && options.has_plain_management_port);
    cr_expect(options.max_queue_request_count == 7 && options.max_body_bytes == 1024);

    config = write_config("inference_address=http://localhost:8085\n"
                          "management_address=http://localhost:8085\n");
    options = PARSE("torchserve", "--ts-config", config, "--model-store", STORE);
    cr_expect(options.port == 8085 && options.management_port == NO_PORT);

    config = write_config("inference_address=http://192.0.2.1:8085\n"
                          "management_address=http://127.0.0.1:8085\n");
    options = PARSE("torchserve", "--ts-config", config, "--model-store", STORE);
    cr_expect(options.port == 8085 && options.management_port == 8085);
    cr_expect_str_eq(options.management_host, "127.0.0.1");
}

Test(peer_commands, a_file_that_asks_for_tokens_is_not_served_to_anyone)
{
    char *config = write_config("model_store=" STORE_TEXT);
    cr_expect_not(PARSE("serve", "--ts-config", config).peer.needs_keys);
    write_config("model_store=" STORE_TEXT "\ndisable_token_authorization=false");
    cr_expect(PARSE("serve", "--ts-config", config).peer.needs_keys);
    cr_expect_not(PARSE("serve", "--ts-config", config, "--disable-token-auth").peer.needs_keys);
}

Test(peer_commands, torchserves_variables_count_only_if_its_file_says_so)
{
    setenv("TS_JOB_QUEUE_SIZE", "5", true);
    setenv("TS_CONFIG_FILE", write_config("model_store=" STORE_TEXT "\njob_queue_size=7"), true);
    cr_expect_eq(PARSE("serve").max_queue_request_count, 7);
    write_config("model_store=" STORE_TEXT "\njob_queue_size=7\nenable_envvars_config=true");
    cr_expect_eq(PARSE("torchserve", "--ts-config", "outranked").max_queue_request_count, 5);
    cr_expect_null(PARSE("serve", "folder").peer.server);
}

Test(peer_commands, the_images_home_stands_for_torchserves)
{
    struct path store = scratch_path("home/model-server/model-store");
    struct path config = scratch_path("home/model-server/config.properties");
    setenv("BRINE_DEFAULT_PATHS", store.text, true);
    cr_expect_null(PARSE("serve").peer.server);
    copy_file(STORE_TEXT "/scripted.mar", scratch_path("home/model-server/model-store/a.mar").text);
    struct options options = PARSE("serve");
    cr_expect(options.port == 8080 && options.management_port == 8081 && !options.peer.needs_keys);
    cr_expect_str_eq(options.peer.sources[0].path, store.text);

    options = PARSE("torchserve", "--ts-config", config.text, "--model-store", "model-store",
                    "--models", "b=model-store/a.mar");
    cr_expect(options.peer.needs_keys && options.peer.source_count == 1);
    cr_expect_str_eq(options.peer.sources[0].name, "b");
    cr_expect(access(options.peer.sources[0].path, R_OK) == 0);
    write_text(config.text, "inference_address=http://127.0.0.1:9090");
    cr_expect_eq(PARSE("serve").port, 9090);
}

Test(peer_commands, what_torchserve_has_and_brine_lacks_is_refused_by_name)
{
    static const char *const cases[][2] = {
        {"inference_address=unix:/tmp/a", "inference_address: Brine listens on"},
        {"inference_address=https://localhost", "needs certificate_file"},
        {"metrics_address=https://localhost:1", "has no TLS"},
        {"keystore=a.p12", "keystore: Brine reads PEM"},
        {"service_envelope=kservev2", "not kservev2"},
        {"default_service_handler=a.py", "default_service_handler: "},
        {"job_queue_size=$$NO_SUCH_VARIABLE$$", "NO_SUCH_VARIABLE is not set"},
        {"load_models=https://example.com/a.mar", "put a.mar in the store"},
        {"load_models=scripted.mar,a.mar", "has no a.mar"},
        {"model_snapshot={\"models\": {\"a\": {\"1.0\": {}}}}", "marName"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct outcome *outcome =
            RUN("torchserve", "--model-store", STORE, "--ts-config", write_config(cases[i][0]));
        cr_expect_eq(outcome->status, 2);
        expect_contains(outcome->errors, cases[i][1]);
    }
    EXPECT_UNPARSED("needs --model-store", "torchserve", "--start");
    EXPECT_UNPARSED("cannot read absent", "torchserve", "--ts-config", "absent");
    EXPECT_UNPARSED("--stop: ", "torchserve", "--stop");
    EXPECT_UNPARSED("only after --models", "torchserve", STORE);
    expect_contains(RUN("torchserve", "--model-store", STORE, "--port=0", FREE_PORTS)->errors,
                    "pass --disable-token-auth");
}

Test(peer_commands, torchserve_loads_what_is_listed_and_registers_the_rest)
{
    SERVE("--start", "--ncs", "--model-store", STORE, "--models", "animals-old.mar",
          "cats=scripted.mar", "--enable-model-api", "--log-config", "log4j2.xml", FREE_PORTS);
    expect_contains(server.seen, "torchserve: --log-config has no effect");
    expect_json(FETCH(.path = "/models")->json,
                "{'models': [{'modelName': 'animals', 'modelUrl': 'animals-old.mar'},"
                "{'modelName': 'cats', 'modelUrl': 'scripted.mar'}]}");
    cr_assert_eq(kill(server.process, SIGHUP), 0);
    server_await_log("rescanned the models");
    expect_versions("animals", "['2.0']");
    cr_expect_eq(FETCH(.path = "/models/segmenter")->status, 404);
    expect_error(FETCH(.method = "POST", "/models?url=segmenter.mar"), 404, "not_found",
                 "only the management port");

    turn_to("management on");
    cr_expect_eq(FETCH(.method = "POST", "/models?url=segmenter.mar")->status, 200);
    cr_expect_eq(FETCH(.method = "POST", "/models?url=animals-new.mar")->status, 200);
    expect_versions("animals", "['2.0', '10.0']");
    expect_default("animals", "2.0");
    cr_expect_eq(FETCH(.method = "DELETE", "/models/animals/10.0")->status, 200);
    cr_expect_eq(FETCH(.method = "DELETE", "/models/animals/2.0")->status, 200);
    cr_expect_eq(FETCH(.method = "POST", "/models?url=animals-old.mar")->status, 200);
    expect_versions("animals", "['2.0']");
    server_stop();
}

Test(peer_commands, a_registration_may_name_its_model)
{
    SERVE("--model-store", STORE, "--enable-model-api", FREE_PORTS);
    turn_to("management on");
    cr_expect_eq(FETCH(.method = "POST", "/models?url=animals-old.mar&model_name=pets")->status,
                 200);
    cr_expect_eq(FETCH(.method = "POST", "/models?url=animals-new.mar&model_name=pets")->status,
                 200);
    cr_expect_eq(FETCH(.method = "POST", "/models?url=scripted.mar&model_name=custom")->status,
                 200);
    expect_error(FETCH(.method = "POST", "/models?url=segmenter.mar&model_name=custom"), 400,
                 "invalid_argument", "two models are named");
    cr_assert_eq(kill(server.process, SIGHUP), 0);
    server_await_log("rescanned the models");
    expect_json(FETCH(.path = "/models")->json,
                "{'models': [{'modelName': 'custom', 'modelUrl': 'scripted.mar'},"
                "{'modelName': 'pets', 'modelUrl': 'animals-old.mar'}]}");
    expect_versions("pets", "['2.0', '10.0']");

    cr_expect_eq(FETCH(.method = "DELETE", "/models/custom")->status, 200);
    cr_expect_eq(FETCH(.method = "POST", "/models?url=segmenter.mar&model_name=custom")->status,
                 200);
    cr_expect_str_eq(text_at(json_array_get(FETCH(.path = "/models/custom")->json, 0), "modelUrl"),
                     "segmenter.mar");
    cr_expect_eq(FETCH(.method = "POST", "/models?url=animals-old.mar")->status, 200);
    expect_versions("animals", "['2.0']");
    server_stop();
}

Test(peer_commands, the_default_version_is_the_first_listed_or_the_snapshots)
{
    SERVE("--model-store", STORE, "--models", "animals-old.mar", "animals-new.mar", FREE_PORTS);
    expect_versions("animals", "['2.0', '10.0']");
    expect_default("animals", "2.0");
    server_stop();

    SERVE(
        "--ts-config",
        write_config("model_store=" STORE_TEXT "\nload_models=all\nnumber_of_netty_threads=4\n"
                     "model_snapshot={\"name\": \"startup.cfg\", \"models\": {\"pets\": {\\\n"
                     "\"10.0\": {\"defaultVersion\": false, \"marName\": \"animals-new.mar\"},\\\n"
                     "\"2.0\": {\"defaultVersion\": true, \"marName\": \"animals-old.mar\"}}}}"),
        FREE_PORTS);
    expect_contains(server.seen, "number_of_netty_threads has no effect");
    expect_json(json_object_get(FETCH(.path = "/v1/models")->json, "models"), "['pets']");
    expect_default("pets", "2.0");
    server_stop();
}

Test(peer_commands, tritons_flags_set_ports_and_addresses)
{
    struct options options = PARSE("/opt/tritonserver/bin/tritonserver", "--model-repo=/models");
    cr_expect(options.port == 8000 && options.grpc_port == 8001 && options.metrics_port == 8002);
    cr_expect(!options.allows_model_control && options.poll_seconds == 0);

    setenv("BRINE_HOST", "192.0.2.1", true);
    options = parse_arguments((char *[]){
        "/usr/bin/tritonserver", "--model-store", "/a", "--model-store=/b", "--http-port=1",
        "--http-address", "::1", "--allow-metrics", "OFF", "--grpc-use-ssl=1",
        "--grpc-server-cert=c", "--grpc-server-key=k", "--model-control-mode=poll", "--log-format",
        "ISO8601", "--model-namespacing=false", NULL});
    cr_expect(options.port == 1 && options.metrics_port == NO_PORT && options.poll_seconds == 15);
    cr_expect_str_eq(options.host, "::1");
    cr_expect_str_eq(options.grpc_host, "192.0.2.1");
    cr_expect(options.tls_key_path && options.has_plain_main_port);
    cr_expect(options.peer.source_count == 2 && options.peer.idle_settings.count == 2);

    options = PARSE("--model-repository=/a", "--allow-http=false");
    cr_expect_str_eq(options.host, "127.0.0.1");
    cr_expect_str_eq(options.metrics_host, "192.0.2.1");
}

Test(peer_commands, what_triton_has_and_brine_lacks_is_refused_by_name)
{
    EXPECT_UNPARSED("--model-repository=FOLDER", "tritonserver");
    EXPECT_UNPARSED("no cloud storage", "tritonserver", "--model-repository=s3://a/b");
    EXPECT_UNPARSED("--grpc-use-ssl-mutual: ", "tritonserver", "--grpc-use-ssl-mutual=true");
    EXPECT_UNPARSED("--http-restricted-api: ", "tritonserver", "--http-restricted-api=a:b=c");
    EXPECT_UNPARSED("tritonserver has no flag --model", "tritonserver", "--model=a");
    EXPECT_UNPARSED("needs --grpc-server-cert", "--model-repository=a", "--grpc-use-ssl=true");
    EXPECT_UNPARSED("'some' is not", "--model-repository=a", "--model-control-mode=some");
    EXPECT_UNPARSED("folder named 'b'", "--model-repository=a", "--model-control-mode=explicit",
                    "--load-model=b");
}

static void put_digits(const char *name)
{
    copy_file(source_path("examples/digits/model.pt").text,
              scratch_path("new/%s/1/model.pt", name).text);
    copy_file(source_path("examples/digits/brine.json").text,
              scratch_path("new/%s/brine.json", name).text);
    cr_assert_eq(rename(scratch_path("new/%s", name).text, scratch_path("models/%s", name).text),
                 0);
}

static struct path repository_with_an_onnx_model(void)
{
    put_digits("digits");
    put_digits("later");
    write_text(scratch_path("models/foreign/config.pbtxt").text, "backend: 'onnxruntime'");
    write_text(scratch_path("models/foreign/1/model.onnx").text, "");
    return scratch_path("models");
}

Test(peer_commands, tritons_explicit_mode_loads_only_what_is_asked_for)
{
    SERVE("--model-repository", repository_with_an_onnx_model().text, "--model-control-mode",
          "explicit", "--load-model=digits", "--log-verbose=1", FREE_TRITON_PORTS);
    expect_contains(server.seen, "tritonserver: --log-verbose has no effect");
    expect_digits(FETCH(.path = "/v2/models/digits/infer", digit_request()), 1);
    cr_expect_neq(FETCH(.path = "/v2/models/later/ready")->status, 200);
    cr_expect_eq(json_array_size(FETCH(.path = "/v2/repository/index", "")->json), 3);
    cr_expect_eq(FETCH(.path = "/v2/repository/models/later/load", "")->status, 200);
    cr_expect_eq(FETCH(.path = "/v2/models/later/ready")->status, 200);
    server_stop();
}

Test(peer_commands, triton_may_poll_and_go_on_past_a_failure)
{
    struct path repository = repository_with_an_onnx_model();
    server_launch(ARGUMENTS("--model-repository", repository.text, FREE_TRITON_PORTS));
    cr_expect_eq(server_await_status(), 1);

    SERVE("--model-repository", repository.text, "--exit-on-error=false",
          "--model-control-mode=poll", "--repository-poll-secs=1", FREE_TRITON_PORTS);
    expect_contains(server.seen, "onnxruntime");
    put_digits("newest");
    server_await_log("at /v2/models/newest/infer");
    server_stop();
}
