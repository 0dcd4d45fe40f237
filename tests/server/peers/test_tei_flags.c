/* Starting with text-embeddings-inference's flags and variables. */
#include "server/net/sockets.h"
#include "tests/import/model_folder.h"
#include "tests/server/harness/program.h"
#include "tests/server/peers/peer_cases.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EMBEDDER TASK_MODEL("embedder")
#define LONG_TEXT "\"abcdefghijklm\""

TestSuite(tei_flags, .fini = scratch_remove);

Test(tei_flags, the_port_is_80_unless_something_says_otherwise)
{
    unsetenv("BRINE_HTTP_PORT");
    unsetenv("PORT");
    cr_expect_eq(PARSE("serve", "m").port, 8000);
    cr_expect_eq(PARSE("--model-id", "org/m").port, 80);
    setenv("BRINE_HTTP_PORT", "1", 1);
    cr_expect_eq(PARSE("--model-id", "org/m").port, 1);
    setenv("PORT", "2", 1);
    cr_expect_eq(PARSE("--model-id", "org/m").port, 2);
    cr_expect_eq(PARSE("--model-id", "org/m", "--port", "3").port, 3);
    cr_expect_eq(PARSE("--model-id=org/m", "-p", "4").port, 4);
}

Test(tei_flags, its_variables_count_only_for_its_model)
{
    setenv("MODEL_ID", "org/m", 1);
    setenv("PAYLOAD_LIMIT", "2000000", 1);
    setenv("HOSTNAME", "3f2a9c1b", 1);
    setenv("DTYPE", "float16", 1);
    setenv("JSON_OUTPUT", "true", 1);
    struct options options = PARSE("serve");
    cr_expect_str_eq(options.tei.model_id, "org/m");
    cr_expect_eq(options.max_body_bytes, 2000000);
    cr_expect_str_eq(options.host, "127.0.0.1");
    cr_expect_str_eq(options.precision, "fp32");
    cr_expect_eq(options.log_format, LOG_JSON);
    options = PARSE("--device", "cuda", "--hostname", "::1", "--auto-truncate", "--revision", "v2");
    cr_expect_str_eq(options.precision, "fp16");
    cr_expect_str_eq(options.host, "::1");
    cr_expect_str_eq(options.tei.revision, "v2");
    cr_expect_not(options.tei.defaults.refuses_long_texts);

    options = PARSE("serve", "folder");
    cr_expect_null(options.tei.model_id);
    cr_expect_eq(options.max_body_bytes, 256 * 1024 * 1024);
}

/* The embedder with no Normalize module, and with a default prompt. */
static struct path plain_embedder(void)
{
    const char *const names[] = {"config.json",           "model.safetensors",
                                 "tokenizer.json",        "tokenizer_config.json",
                                 "1_Pooling/config.json", "sentence_bert_config.json"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        copy_file(source_path("tests/data/tasks/models/embedder/%s", names[i]).text,
                  scratch_path("m/%s", names[i]).text);
    }
    write_text(scratch_path("m/modules.json").text,
               "[{\"path\": \"\", \"type\": \"sentence_transformers.models.Transformer\"},"
               " {\"path\": \"1_Pooling\", \"type\": \"sentence_transformers.models.Pooling\"}]");
    write_text(scratch_path("m/config_sentence_transformers.json").text,
               "{\"prompts\": {\"own\": \"I was \", \"fond\": \"I loved \"}, "
               "\"default_prompt_name\": \"own\"}");
    return scratch_path("m");
}

enum {
    I_LOVED_IT = 0,
    IT = 3,
    I_WAS_IT = 4
};

static void expect_vector(const char *path, const char *body, const char *name, size_t text)
{
    const struct response *response = FETCH(.path = path, body);
    const json_t *data = json_object_get(response->json, "data");
    cr_assert_eq(response->status, 200, "%s", response->body);
    expect_close_json(data ? json_object_get(json_array_get(data, 0), "embedding")
                           : json_array_get(response->json, 0),
                      json_array_get(peer_reply(name), text));
}

Test(tei_flags, the_routes_then_have_its_defaults)
{
    SERVE(plain_embedder().text);
    expect_vector("/embed", "{\"inputs\": \"it\"}", "unit", I_WAS_IT);
    expect_vector("/embed", "{\"inputs\": \"it\", \"normalize\": false}", "pooled", I_WAS_IT);
    expect_vector("/v1/embeddings", "{\"input\": \"it\"}", "pooled", I_WAS_IT);
    server_stop();

    SERVE("--model-id", scratch_path("m").text, "--pooling", "mean", "--max-batch-tokens", "9");
    expect_contains(server.seen, "--max-batch-tokens (MAX_BATCH_TOKENS) has no effect");
    expect_vector("/embed", "{\"inputs\": \"it\"}", "unit", IT);
    expect_vector("/v1/embeddings", "{\"input\": \"it\", \"model\": \"tei\"}", "unit", IT);
    expect_vector("/embeddings", "{\"input\": \"it\"}", "unit", IT);
    cr_expect_eq(FETCH(.path = "/embed", "{\"inputs\": " LONG_TEXT "}")->status, 200);
    server_stop();

    SERVE("--model-id", scratch_path("m").text, "--default-prompt-name", "fond");
    expect_vector("/embed", "{\"inputs\": \"it\"}", "unit", I_LOVED_IT);
    expect_vector("/embed", "{\"inputs\": \"it\", \"prompt_name\": \"own\"}", "unit", I_WAS_IT);
    server_stop();

    SERVE("--model-id", scratch_path("m").text, "--default-prompt", "I ", "--auto-truncate",
          "false", "--served-model-name", "acme/mini");
    expect_vector("/", "{\"inputs\": \"loved it\"}", "unit", I_LOVED_IT);
    expect_json(
        FETCH(.path = "/tokenize", "{\"inputs\": \"it\", \"add_special_tokens\": false}")->json,
        "[[{'id': 28, 'text': 'I', 'special': false, 'start': 0, 'stop': 1}, "
        "{'id': 7, 'text': 'it', 'special': false, 'start': 2, 'stop': 4}]]");
    cr_expect_eq(FETCH(.path = "/embed", "{\"inputs\": " LONG_TEXT "}")->status, 413);
    cr_expect_eq(FETCH(.path = "/embed", "{\"inputs\": " LONG_TEXT ", \"truncate\": true}")->status,
                 200);
    cr_expect_str_eq(text_at(FETCH(.path = "/info")->json, "served_model_name"), "acme/mini");
    server_stop();
}

static void expect_cut(const char *direction, const char *name)
{
    json_t *request = json_deep_copy(json_object_get(json_array_get(peer_cases(), 0), "json"));
    json_object_set_new(request, "truncation_direction",
                        direction ? json_string(direction) : json_null());
    char *body = json_dumps(request, 0);
    expect_close_json(FETCH(.path = "/embed", body)->json, peer_reply(name));
    free(body);
    json_decref(request);
}

Test(tei_flags, the_saved_truncation_side_yields_to_it_and_to_a_request)
{
    struct path folder = copy_model(EMBEDDER, "m");
    update_json(folder, "tokenizer_config.json", "{'truncation_side': 'left'}");
    SERVE(folder.text);
    expect_cut(NULL, "ends");
    expect_cut("Right", "unit");
    server_stop();
    SERVE("--model-id", folder.text);
    expect_cut(NULL, "unit");
    server_stop();
}

/* A copy of a model with none of sentence-transformers' files. */
static struct path bare_copy(const char *folder)
{
    const char *const names[] = {"config.json", "model.safetensors", "tokenizer.json",
                                 "tokenizer_config.json"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        copy_file(source_path("tests/data/%s/%s", folder, names[i]).text,
                  scratch_path("m/%s", names[i]).text);
    }
    return scratch_path("m");
}

static void expect_pooled(const json_t *expected)
{
    const char *body = "{\"inputs\": \"i loved it\", \"normalize\": false}";
    expect_close_json(json_array_get(FETCH(.path = "/embed", body)->json, 0), expected);
    server_stop();
}

Test(tei_flags, the_pooling_is_the_flags_or_the_files_or_the_first_token)
{
    const json_t *tokens = json_array_get(peer_reply("token_vectors"), I_LOVED_IT);
    const json_t *mean = json_array_get(peer_reply("pooled"), I_LOVED_IT);
    SERVE("--model-id", EMBEDDER, "--pooling", "last-token");
    expect_pooled(json_array_get(tokens, json_array_size(tokens) - 1));

    struct path bare = bare_copy("tasks/models/embedder");
    SERVE("--model-id", bare.text);
    expect_contains(server.seen, "the pooling is cls");
    expect_pooled(json_array_get(tokens, 0));
    SERVE("--model-id", bare.text, "--pooling", "mean");
    expect_pooled(mean);
    copy_file(source_path("tests/data/tasks/models/embedder/1_Pooling/config.json").text,
              scratch_path("m/1_Pooling/config.json").text);
    SERVE("--model-id", bare.text);
    expect_pooled(mean);
}

Test(tei_flags, splade_pools_a_bare_language_model)
{
    SERVE("--model-id", bare_copy("answers/models/splade").text, "--pooling", "splade");
    expect_close_json(FETCH(.path = "/embed_sparse", "{\"inputs\": \"I loved it\"}")->json,
                      peer_reply("bare_splade"));
    server_stop();
}

Test(tei_flags, its_key_guards_all_but_health)
{
    setenv("MODEL_ID", EMBEDDER, 1);
    setenv("API_KEY", "secret", 1);
    SERVE("--access-log");
    cr_expect_eq(FETCH(.path = "/", "{\"inputs\": \"it\"}")->status, 401);
    cr_expect_eq(FETCH(.path = "/info")->status, 401);
    cr_expect_eq(FETCH(.path = "/health")->status, 200);
    const struct response *response =
        FETCH(.path = "/info", .headers = {"Authorization: Bearer secret"});
    cr_expect_eq(response->status, 200);
    cr_expect_null(strstr(response->body, SOURCE_DIR));
    server_stop();
}

#define EXPECT_REFUSED(expected_status, words, ...)                                  \
    do {                                                                             \
        const struct outcome *outcome = RUN("--port=0", "--threads=1", __VA_ARGS__); \
        cr_expect_eq(outcome->status, expected_status, "%s", outcome->errors);       \
        expect_contains(outcome->errors, words);                                     \
    } while (0)

Test(tei_flags, what_cannot_be_honoured_is_refused_by_name)
{
    EXPECT_REFUSED(2, "--dtype is one of", EMBEDDER, "--dtype", "float32");
    EXPECT_REFUSED(2, "cannot be served too", "--model-id", EMBEDDER, DIGITS_FOLDER);
    EXPECT_REFUSED(2, "--dtype: 'half'", "--model-id", EMBEDDER, "--dtype", "half");
    EXPECT_REFUSED(2, "--dense-path", "--model-id", EMBEDDER, "--dense-path", "2_Dense");
    EXPECT_REFUSED(2, "--otlp-endpoint", "--model-id", EMBEDDER, "--otlp-endpoint", "collector");
    EXPECT_REFUSED(2, "only one of", "--model-id", EMBEDDER, "--default-prompt=a",
                   "--default-prompt-name=b");
    EXPECT_REFUSED(2, "--pooling: 'max'", "--model-id", EMBEDDER, "--pooling", "max");
    EXPECT_REFUSED(1, "embedder: ", "--model-id", EMBEDDER, "--pooling", "splade");
    EXPECT_REFUSED(1, "--default-prompt-name", "--model-id", EMBEDDER, "--default-prompt-name=b");
    EXPECT_REFUSED(1, "takes no text", "--model-id", TASK_MODEL("birds"));
    EXPECT_REFUSED(1, "cannot open absent", "--model-id", scratch_path("absent").text);
}

Test(tei_flags, a_health_check_finds_the_port_in_the_servers_arguments)
{
    int port = 0;
    struct error error;
    int listener = socket_listen("127.0.0.1", &port, &error);
    cr_assert_geq(listener, 0);
    close(listener);
    char text[16];
    snprintf(text, sizeof text, "%d", port);
    SERVE("--model-id", EMBEDDER, "-p", text);
    snprintf(text, sizeof text, "%d", server.process);
    cr_expect_eq(RUN("health", "--port=0", "--pid", text)->status, 0);
    server_stop();
    expect_contains(RUN("health", "--port=0", "--pid", text)->errors, "cannot read /proc/");
}
