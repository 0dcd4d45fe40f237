/* Archives from torch-model-archiver, against the answers of TorchServe's own handlers. */
#include "engine/core/allocate.h"
#include "tests/import/model_folder.h"
#include "tests/server/harness/program.h"
#include "tests/server/harness/tasks.h"
#include "tests/support/zip_edit.h"

#include <criterion/criterion.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zip.h>

#define FIXTURES SOURCE_DIR "/tests/data/torchserve"
#define STORE FIXTURES "/store"
#define MANIFEST "MAR-INF/MANIFEST.json"
#define ANIMALS "/predictions/animals"

TestSuite(archives, .fini = scratch_remove);

static const struct response *send_photo(const char *path)
{
    size_t size_bytes;
    char *photo = read_file(FIXTURES "/photo.jpg", &size_bytes);
    const struct response *response = FETCH(.path = path, photo, size_bytes);
    free(photo);
    return response;
}

static void expect_answer(const char *path, const char *recorded_path)
{
    json_t *answers = json_load_file(FIXTURES "/answers.json", 0, NULL);
    const struct response *response = send_photo(path);
    cr_assert_eq(response->status, 200, "%s: %s", path, response->body);
    expect_close_json(response->json, json_object_get(answers, recorded_path));
    json_decref(answers);
}

/* A copy of the newer animals, in which this file has other text, or is absent if that is NULL. */
static struct path altered(const char *name, const char *text)
{
    struct path path = scratch_path("store/copy.mar");
    copy_file(STORE "/animals-new.mar", path.text);
    zip_t *zip = zip_open(path.text, 0, NULL);
    if (text) {
        zip_source_t *source = zip_source_buffer(zip, text, strlen(text), 0);
        cr_assert_geq(zip_file_add(zip, name, source, ZIP_FL_OVERWRITE), 0);
    } else {
        cr_assert_eq(zip_delete(zip, (zip_uint64_t)zip_name_locate(zip, name, 0)), 0);
    }
    cr_assert_eq(zip_close(zip), 0);
    return path;
}

Test(archives, a_store_answers_as_torchserves_handlers_do)
{
    SERVE(STORE);
    const char *const *paths = ARGUMENTS(ANIMALS, "/predictions/animals/2.0",
                                         "/predictions/scripted", "/predictions/segmenter");
    for (; *paths; paths++) {
        expect_answer(*paths, *paths);
    }
    expect_answer(ANIMALS "/10.0", ANIMALS);
    expect_contains(server.seen, "net.py is not run: its class is taken to be");
    expect_contains(server.seen, "no effect in Brine: minWorkers, handler");

    expect_contains(server.seen, "custom: takes tensors but no images: own_handler.py");
    expect_error(send_photo("/predictions/custom"), 422, "unsupported_operation",
                 "{\"ignore\": [\"own_handler.py\"]} in custom.brine.json");
    expect_error(send_photo("/predictions/detector"), 422, "unsupported_operation",
                 "its handler is object_detector");
    cr_expect_eq(FETCH(.path = "/v2/models/custom/ready")->status, 200);
    server_stop();
}

Test(archives, versions_are_registered_and_chosen_by_their_manifests)
{
    copy_file(STORE "/animals-old.mar", scratch_path("store/z.mar").text);
    SERVE(scratch_path("store").text, "--model-control");
    copy_file(STORE "/animals-new.mar", scratch_path("store/a.mar").text);
    cr_expect_eq(FETCH(.method = "POST", "/models?url=a.mar")->status, 200);
    expect_answer(ANIMALS, ANIMALS "/2.0");
    cr_expect_eq(FETCH(.method = "PUT", "/models/animals/10.0/set-default")->status, 200);
    expect_answer(ANIMALS, ANIMALS);
    cr_expect_eq(FETCH(.method = "DELETE", "/models/animals/2.0")->status, 200);
    cr_expect_eq(send_photo(ANIMALS "/2.0")->status, 404);
    server_stop();
}

Test(archives, versions_may_be_given_in_any_order_and_renamed)
{
    copy_file(STORE "/animals-old.mar", scratch_path("model-store/model.mar").text);
    copy_file(STORE "/animals-new.mar", scratch_path("model-store/best.mar").text);
    expect_models(scratch_path("model-store").text, "animals:2.0 animals:10.0");
    cr_assert_eq(chdir(scratch_path(".").text), 0);
    SERVE(STORE "/animals-new.mar", "pets=model-store", STORE "/animals-old.mar");
    expect_answer(ANIMALS, ANIMALS);
    expect_answer("/predictions/pets", ANIMALS);
    expect_answer("/predictions/pets/2.0", ANIMALS "/2.0");
    server_stop();
}

Test(archives, an_archive_may_be_a_folders_weights_or_be_unzipped)
{
    copy_file(STORE "/animals-new.mar", scratch_path("store/packed/3/model.mar").text);
    zip_t *zip = zip_open(STORE "/animals-new.mar", ZIP_RDONLY, NULL);
    for (zip_int64_t i = 0; i < zip_get_num_entries(zip, 0); i++) {
        const char *name = zip_get_name(zip, (zip_uint64_t)i, 0);
        static char content[64 * 1024];
        zip_file_t *file = zip_fopen(zip, name, 0);
        write_file(scratch_path("store/unzipped/%s", name).text, content,
                   (size_t)zip_fread(file, content, sizeof content));
        zip_fclose(file);
    }
    zip_discard(zip);
    write_text(scratch_path("store/unzipped/other.pth").text, "");
    expect_models(scratch_path("store").text, "packed:3 unzipped:10.0");
    SERVE(scratch_path("store").text);
    expect_answer("/predictions/packed", ANIMALS);
    expect_answer("/predictions/unzipped", ANIMALS);
    server_stop();
}

Test(archives, an_export_in_an_archive_answers_as_it_does_outside)
{
    const char *body = "{\"inputs\": {\"x\": [[1, 2, 3]], \"y\": [[4, 5, 7]]}}";
    struct path folder = copy_fixture("exported_fixed");
    pack_archive(folder, ARGUMENTS("model.pt2"),
                 "'modelName': 'packed', 'modelVersion': '1.0', 'serializedFile': 'model.pt2'");
    SERVE(path_in(folder, "model.mar").text, fixture_path("exported_fixed").text);
    const struct response *response = FETCH(.path = "/v1/models/exported_fixed:predict", body);
    cr_assert_eq(response->status, 200, "%s", response->body);
    json_t *expected = json_incref(response->json);
    expect_close_json(FETCH(.path = "/v1/models/packed:predict", body)->json, expected);
    json_decref(expected);
    server_stop();
}

static void expect_batching(struct path path, int64_t size, int64_t delay_us)
{
    struct model_definition *definition = must_import(path);
    cr_expect_eq(definition->batching.max_batch_size, size);
    cr_expect_eq(definition->batching.max_queue_delay_us, delay_us);
    model_definition_destroy(definition);
}

Test(archives, batch_settings_are_read_and_brine_json_outranks_them)
{
    const char *name = "model-config.yaml";
    expect_batching(source_path("tests/data/torchserve/store/animals-new.mar"), 3, 2000);
    expect_batching(altered(name, "\xef\xbb\xbf---\r\n\"batchSize\": 8\r\n"), 8, 0);
    expect_batching(altered(name, "maxBatchDelay: 100\n"), 0, 0);
    expect_batching(altered(name, "# nothing\n"), 0, 0);
    expect_refusal(altered(name, "batchSize: many"), ERROR_INVALID_ARGUMENT,
                   "model-config.yaml: line 1: batchSize must be a whole number");
    expect_refusal(altered(name, "a: 1\n  b: 2"), ERROR_INVALID_ARGUMENT, "bad YAML at line 2");
    expect_refusal(altered(name, NULL), ERROR_INVALID_ARGUMENT, "which is not in the archive");

    update_json(scratch_path("store"), "copy.brine.json",
                "{'batching': {'max_queue_delay_us': 0}}");
    expect_batching(altered("notes.txt", ""), 3, 0);
}

Test(archives, python_that_could_change_the_answer_is_never_passed_over)
{
    struct path inverted = scratch_path("store/inverted.mar");
    copy_file(FIXTURES "/inverted.mar", inverted.text);
    expect_refusal(inverted, ERROR_UNSUPPORTED_OPERATION, "net.py has \"def forward\"");
    expect_contains(RUN("serve", inverted.text)->errors, "unzip -q");
    update_json(scratch_path("store"), "inverted.brine.json", "{'ignore': ['net.py']}");
    model_definition_destroy(must_import(inverted));

    /* TorchServe imports the archive's module before its own. */
    SERVE(altered("image_classifier.py", "").text);
    expect_error(send_photo(ANIMALS), 422, "unsupported_operation", "Python code of its own");
    server_stop();
}

Test(archives, a_class_may_replace_only_layers_that_its_weights_describe)
{
    static const char *const cases[][2] = {
        {"self.maxpool = nn.Identity()", "has \"Identity\""},
        {"self.relu = torch.nn.LeakyReLU(0.1)", "has \"LeakyReLU\""},
        {"self.conv1 = nn.Conv2d(3, 4, 7, 1, 3, bias=False)", "has \"Conv2d\""},
        {"self.conv1 = nn.Conv2d(3, 4, kernel_size=7, stride=2)", "has \"Conv2d\""},
        {"super().__init__(BasicBlock, [1] * 4, norm_layer=Frozen)", "has \"norm_layer\""},
        {"from torch.nn import AdaptiveMaxPool2d", "has \"torch.nn import\""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        expect_refusal(altered("net.py", cases[i][0]), ERROR_UNSUPPORTED_OPERATION, cases[i][1]);
    }
    model_definition_destroy(must_import(
        altered("net.py", "self.conv1 = nn.Conv2d(1, 4, (7, 7), stride=(2, 2), padding=(3, 3))\n"
                          "self.fc = nn.Linear(8, 7)")));
}

Test(archives, a_detector_is_told_why_nothing_would_help)
{
    struct path folder = scratch_path("detector");
    copy_file(source_path("tests/data/models/refused/exported_state.pt2").text,
              scratch_path("detector/model.pt2").text);
    pack_archive(folder, ARGUMENTS("model.pt2"), "'handler': 'object_detector'");
    expect_refusal(folder, ERROR_UNSUPPORTED_OPERATION, "depend on the picture");
    expect_refusal(folder, ERROR_UNSUPPORTED_OPERATION, "updates its own state");
}

Test(archives, only_a_label_that_a_reply_repeats_gets_its_index)
{
    SERVE(altered("index_to_name.json", "{\"object_type_names\": [\"a\", \"crane\", \"maillot\", "
                                        "\"maillot\", \"e\", \"crane\", \"g\"]}")
              .text);
    const json_t *reply = send_photo(ANIMALS)->json; /* classes 1, 5, 3, 6 and 0 */
    cr_expect(json_object_get(reply, "crane") && json_object_get(reply, "crane (5)") &&
              json_object_get(reply, "maillot"));
    server_stop();
}

Test(archives, a_damaged_archive_is_refused_with_the_cause)
{
    static const char *const manifests[][2] = {
        {"{", "MANIFEST.json"},
        {"{}", "no object named \"model\""},
        {"{\"model\": {\"modelName\": \"../a\"}}", "modelName must be"},
        {"{\"model\": {\"modelVersion\": 1.0}}", "modelVersion must be a string"},
        {"{\"model\": {\"serializedFile\": \"../a.pt\"}}", "not a path"},
    };
    for (size_t i = 0; i < sizeof manifests / sizeof *manifests; i++) {
        expect_refusal(altered(MANIFEST, manifests[i][0]), ERROR_INVALID_ARGUMENT, manifests[i][1]);
    }
    expect_refusal(altered(MANIFEST, NULL), ERROR_INVALID_CHECKPOINT, MANIFEST " is missing");
    expect_refusal(altered("resnet-f37072fd.pth", NULL), ERROR_INVALID_CHECKPOINT,
                   "resnet-f37072fd.pth is missing");

    size_t size_bytes;
    char *bytes = read_file(STORE "/animals-old.mar", &size_bytes);
    struct path path = scratch_path("damaged.mar");
    write_file(path.text, bytes, size_bytes / 2);
    expect_refusal(path, ERROR_INVALID_CHECKPOINT, "truncated");
    bytes[size_bytes / 2] ^= 1;
    write_file(path.text, bytes, size_bytes);
    expect_refusal(path, ERROR_INVALID_CHECKPOINT, "damaged");
    free(bytes);
    write_text(path.text, "version https://git-lfs.github.com/spec/v1\n");
    expect_refusal(path, ERROR_INVALID_CHECKPOINT, "Git LFS pointer");
}

Test(archives, a_broken_archive_leaves_the_others_to_a_rescan)
{
    copy_file(STORE "/animals-old.mar", scratch_path("store/old.mar").text);
    SERVE(scratch_path("store").text);
    altered(MANIFEST, "{");
    copy_file(STORE "/animals-new.mar", scratch_path("store/new.mar").text);
    cr_assert_eq(kill(server.process, SIGHUP), 0);
    server_await_log("rescanned the models");
    expect_answer(ANIMALS, ANIMALS);
    server_stop();
}
