/* hf://ORG/NAME. scripts/parity --hub checks that the real huggingface_hub shares the cache. */
#include "tests/import/model_folder.h"
#include "tests/server/harness/program.h"
#include "tests/server/harness/tasks.h"
#include "tests/server/hub/mock_hub.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>

#define TINY "hf://org/tiny"
#define SNAPSHOT "snapshots/" FIRST_COMMIT "/"
#define WEIGHTS_URL "/org/tiny/resolve/" FIRST_COMMIT "/model.safetensors"

static void publish_embedder(void)
{
    static const char *const names[] = {
        "config.json",           "model.safetensors",     "modules.json",
        "tokenizer.json",        "tokenizer_config.json", "sentence_bert_config.json",
        "1_Pooling/config.json",
    };
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        copy_file(source_path("tests/data/tasks/models/embedder/%s", names[i]).text,
                  published(names[i]).text);
    }
}

static void start(void)
{
    mock_hub_start(false);
    publish_embedder();
}

TestSuite(downloads, .init = start, .fini = mock_hub_stop);
TestSuite(secure_downloads, .fini = mock_hub_stop);

/* Returns the log. */
static const char *expect_inspected(const char *address)
{
    hub.requests[0] = '\0';
    const struct outcome *outcome = RUN("inspect", address);
    cr_expect_eq(outcome->status, 0, "%s", outcome->errors);
    expect_contains(outcome->output, "sentence_embedding");
    return outcome->errors;
}

static void expect_failure(const char *address, const char *words)
{
    const struct outcome *outcome = RUN("inspect", address);
    cr_expect_eq(outcome->status, 1);
    expect_contains(outcome->errors, words);
}

static void expect_lacks(const char *text, const char *words)
{
    cr_expect_null(strstr(text, words), "\"%s\" has \"%s\"", text, words);
}

Test(downloads, teis_model_id_is_a_repository_of_the_hub)
{
    SERVE("--model-id", "org/tiny", "--revision", FIRST_COMMIT, "--hf-token", "hf_given",
          "--huggingface-hub-cache", scratch_path("data").text);
    cr_expect_eq(access(scratch_path("data/models--org--tiny/" SNAPSHOT "config.json").text, R_OK),
                 0);
    expect_contains(hub.requests, "hf_given");
    const json_t *info = FETCH(.path = "/info")->json;
    cr_expect_str_eq(text_at(info, "model_id"), "org/tiny");
    cr_expect_str_eq(text_at(info, "model_sha"), FIRST_COMMIT);
    cr_expect_str_eq(text_at(FETCH(.path = "/v1/models/org/tiny")->json, "id"), "org/tiny");
    server_stop();
}

static struct path weights_blob(const char *ending)
{
    char name[128];
    snprintf(name, sizeof name, "blobs/%s%s", published_hash("model.safetensors").text, ending);
    return cached(name);
}

static void expect_text(struct path path, const char *expected)
{
    char *text = read_file(path.text, NULL);
    cr_expect_str_eq(text, expected);
    free(text);
}

Test(downloads, a_model_is_served_by_its_name_and_by_its_id)
{
    SERVE(TINY, "--model-control");
    const json_t *recorded = task_case("/predictions/embedder");
    struct request request = task_request_of(recorded);
    request.path = "/predictions/tiny";
    expect_recorded_reply(fetch(request), recorded);
    cr_expect_eq(
        FETCH(.path = "/v1/embeddings", .body = "{\"model\": \"org/tiny\", \"input\": \"a\"}")
            ->status,
        200);

    hub.requests[0] = '\0';
    expect_error(FETCH(.path = "/v1/embeddings",
                       .body = "{\"model\": \"hf://org/other\", \"input\": \"a\"}"),
                 404, "not_found", "no model named");
    cr_expect_eq(FETCH(.path = "/v2/repository/models/tiny/load", .body = "{}")->status, 200);
    server_stop();
    cr_expect_str_empty(hub.requests);
}

Test(downloads, a_model_may_be_renamed_and_checked)
{
    SERVE("mine=" TINY "/");
    cr_expect_eq(FETCH(.path = "/v2/models/mine/ready")->status, 200);
    cr_expect_eq(
        FETCH(.path = "/v1/embeddings", .body = "{\"model\": \"org/tiny\", \"input\": \"a\"}")
            ->status,
        200);
    server_stop();
    cr_expect_eq(RUN("check", TINY, "--device=cpu", "--threads=1")->status, 0);
}

Test(downloads, only_the_needed_files_are_fetched)
{
    const char *const spares[] = {"README.md",
                                  "pytorch_model.bin",
                                  "vocab.txt",
                                  "onnx/config.json",
                                  "tf_model.h5",
                                  "training_args.bin",
                                  "model.fp16.safetensors",
                                  "generation_config.json"};
    for (size_t i = 0; i < sizeof spares / sizeof *spares; i++) {
        write_text(published(spares[i]).text, "spare");
    }
    expect_inspected(TINY);
    for (size_t i = 0; i < sizeof spares / sizeof *spares; i++) {
        expect_lacks(hub.requests, spares[i]);
    }
    /* Another program's download does not change the model. */
    write_text(cached(SNAPSHOT "model.fp16.safetensors").text, "spare");
    write_text(cached(SNAPSHOT "lora/adapter_config.json").text, "{}");
    expect_inspected(TINY);
    cr_expect_str_eq(hub.requests, "hub /api/models/org/tiny/revision/main - -\n");
}

Test(downloads, a_scaler_is_noticed_and_the_advice_leaves_the_cache_alone)
{
    copy_file(source_path("tests/data/models/refused/custom_class.pt").text,
              published("model.pt").text);
    unlink(published("model.safetensors").text);
    write_text(published("scaler.json").text, "{}");
    const char *output = RUN("inspect", TINY)->output;
    expect_contains(hub.requests, "scaler.json");
    expect_contains(output, SNAPSHOT ". tiny-copy &&");
    expect_contains(output, "brine.export(model, example, \"tiny\")");
    expect_contains(output, "torch.export.save(program, \"tiny-copy/model.pt2\")");
}

Test(downloads, the_cache_has_the_usual_layout)
{
    expect_inspected(TINY "@refs/pr/1");
    expect_text(cached("refs/refs/pr/1"), FIRST_COMMIT);
    char target[PATH_MAX] = "";
    char expected[128];
    snprintf(expected, sizeof expected, "../../../blobs/%s",
             published_hash("1_Pooling/config.json").text);
    cr_expect_gt(readlink(cached(SNAPSHOT "1_Pooling/config.json").text, target, sizeof target - 1),
                 0);
    cr_expect_str_eq(target, expected);
    cr_expect_eq(access(weights_blob("").text, R_OK), 0);

    expect_inspected(TINY "@" FIRST_COMMIT);
    cr_expect_str_empty(hub.requests);
}

Test(downloads, shards_follow_their_index)
{
    cr_assert_eq(rename(published("model.safetensors").text, published("part 1.safetensors").text),
                 0);
    json_t *map = json_object();
    json_t *listing = json_loads(RUN("inspect", "--json", TASK_MODEL("embedder"))->output, 0, NULL);
    const json_t *tensors = json_object_get(listing, "tensors");
    for (size_t i = 0; i < json_array_size(tensors); i++) {
        json_object_set_new(map, text_at(json_array_get(tensors, i), "name"),
                            json_string("part 1.safetensors"));
    }
    json_t *index = json_pack("{so}", "weight_map", map);
    json_dump_file(index, published("model.safetensors.index.json").text, 0);
    json_decref(index);
    json_decref(listing);
    expect_inspected(TINY);
}

Test(downloads, a_new_commit_reuses_the_blobs)
{
    expect_inspected(TINY);
    hub.commit = SECOND_COMMIT;
    write_text(published("tokenizer_config.json").text, "{\"model_max_length\": 11}");
    expect_inspected(TINY);
    expect_contains(hub.requests, "tokenizer_config.json");
    expect_lacks(hub.requests, "model.safetensors");
    expect_text(cached("refs/main"), SECOND_COMMIT);
}

Test(downloads, the_token_goes_only_to_the_hub)
{
    write_text(scratch_path("home/token").text, "saved\r\n");
    expect_lacks(expect_inspected(TINY), "saved");
    expect_contains(hub.requests, "hub " WEIGHTS_URL " - Bearer saved\n");
    expect_contains(hub.requests, "store " WEIGHTS_URL " - -\n");
    setenv("HF_TOKEN", " given ", true);
    expect_inspected(TINY);
    expect_contains(hub.requests, "Bearer given\n");
    setenv("HF_TOKEN", "two\nlines", true);
    expect_failure(TINY, "set HF_TOKEN to the token alone");
}

Test(downloads, a_broken_connection_is_resumed)
{
    hub.cut_count = 2;
    expect_inspected(TINY);
    expect_contains(hub.requests, "store " WEIGHTS_URL " bytes=2000- -\n");
}

Test(downloads, a_later_run_resumes_even_if_the_server_cannot)
{
    hub.cut_count = 1;
    hub.refuses_resuming = true;
    expect_failure(TINY, "model.safetensors: the hub answered 400");
    cr_expect_neq(access(cached("refs/main").text, F_OK), 0);
    hub.ignores_ranges = true;
    expect_contains(expect_inspected(TINY), "resuming model.safetensors at 1000 bytes");
}

Test(downloads, a_damaged_start_is_fetched_again)
{
    write_text(weights_blob(".incomplete").text, "damaged");
    expect_inspected(TINY);
    expect_contains(hub.requests, "store " WEIGHTS_URL " bytes=7- -\nhub " WEIGHTS_URL " - -\n");
}

Test(downloads, a_wrong_hash_leaves_the_older_copy)
{
    expect_inspected(TINY);
    hub.commit = SECOND_COMMIT;
    hub.changes_a_byte = true;
    write_text(published("model.safetensors").text, "newer");
    expect_contains(expect_inspected(TINY), "does not have the hash");
    expect_text(cached("refs/main"), FIRST_COMMIT);
    cr_expect(access(weights_blob("").text, F_OK) &&
              access(weights_blob(".incomplete").text, F_OK));
    expect_failure(TINY "@" SECOND_COMMIT, "does not have the hash");
}

Test(downloads, the_cache_serves_when_the_hub_cannot)
{
    setenv("HF_HUB_OFFLINE", "1", true);
    expect_failure(TINY, "HF_HUB_OFFLINE forbids");
    cr_expect_str_empty(hub.requests);
    unsetenv("HF_HUB_OFFLINE");
    expect_inspected(TINY);

    setenv("HF_ENDPOINT", closed_origin(), true);
    expect_contains(expect_inspected(TINY), "using the cached copy");
    expect_failure("hf://org/other", "cannot reach the hub");
    setenv("HF_HUB_OFFLINE", "True", true);
    expect_lacks(expect_inspected(TINY), "cannot");
    /* Without its modules, the model would give other vectors. */
    unlink(cached(SNAPSHOT "modules.json").text);
    expect_failure(TINY, "the cached copy lacks modules.json");
}

Test(downloads, refusals_say_what_to_do)
{
    expect_failure("hf://org/other",
                   "no such model, or it is private: check the name, or set HF_TOKEN");
    hub.masks_hashes = true;
    expect_failure(TINY, "gated: accept its terms");
    const struct {
        unsigned status;
        const char *code;
        const char *message;
        const char *words;
    } refusals[] = {
        {403, "GatedRepo", NULL, "gated: accept its terms"},
        {404, "RevisionNotFound", NULL, "no such branch, tag or commit"},
        {401, NULL, "Invalid credentials in Authorization header", "rejects the token"},
        {503, NULL, "Back \x1B[2J soon", "the hub answered 503: Back \\"},
    };
    for (size_t i = 0; i < sizeof refusals / sizeof *refusals; i++) {
        hub.refusal_status = refusals[i].status;
        hub.refusal_code = refusals[i].code;
        hub.refusal_message = refusals[i].message;
        expect_failure(TINY, refusals[i].words);
    }
}

Test(downloads, names_cannot_leave_the_cache)
{
    const char *const addresses[] = {"hf://",  "hf://../tiny", "hf://a/b/c", "hf://org/a--b",
                                     TINY "@", TINY "@../x",   TINY "?x"};
    for (size_t i = 0; i < sizeof addresses / sizeof *addresses; i++) {
        expect_failure(addresses[i], "is not of the form hf://ORG/NAME");
    }
    cr_expect_str_empty(hub.requests);
    hub.extra_path = "../../config.json";
    expect_failure(TINY, "whose name is unsafe");
    hub.extra_path = NULL;
    hub.commit = "../" FIRST_COMMIT;
    expect_failure(TINY, "not that of a model hub");
    hub.commit = FIRST_COMMIT;
    update_json(published(""), "model.safetensors.index.json", "{'weight_map': {'a': '../b'}}");
    unlink(published("model.safetensors").text);
    expect_failure(TINY, "../b, which the repository lacks");
}

Test(downloads, a_cache_that_takes_nothing_is_named)
{
    write_text(scratch_path("file").text, "");
    setenv("HF_HUB_CACHE", scratch_path("file").text, true);
    expect_failure(TINY, "set HF_HOME to a folder that this user may write to");
    unsetenv("HF_HUB_CACHE");

    static char weights[256 * 1024];
    write_file(published("model.safetensors").text, weights, sizeof weights);
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){sizeof weights / 2, limit.rlim_max});
    expect_failure(TINY, "free some space");
    setrlimit(RLIMIT_FSIZE, &limit);
}

Test(downloads, another_programs_lock_is_awaited_until_a_signal)
{
    int lock = creat(scratch_path("home/hub/.locks/models--org--tiny/%s.lock",
                                  published_hash("model.safetensors").text)
                         .text,
                     0600);
    cr_assert(fcntl(lock, F_SETFD, FD_CLOEXEC) == 0 && flock(lock, LOCK_EX) == 0);
    server_launch(ARGUMENTS(TINY));
    server_await_log("waiting for another program");
    server_stop();
    server_launch(ARGUMENTS(TINY));
    server_await_log("waiting for another program");
    close(lock);
    server_await_log(" info ready");
    server_stop();
}

Test(downloads, a_proxy_is_used)
{
    setenv("http_proxy", hub.origin, true);
    setenv("HF_ENDPOINT", closed_origin(), true);
    hub.refusal_status = 404;
    hub.refusal_message = "from the proxy";
    expect_failure(TINY, "from the proxy");
}

Test(secure_downloads, the_certificate_must_be_trusted)
{
    mock_hub_start(true);
    publish_embedder();
    expect_failure(TINY, "set SSL_CERT_FILE");
    setenv("SSL_CERT_FILE", scratch_path("certificate.pem").text, true);
    expect_inspected(TINY);
}
