/* The ways in which /predictions takes one image or several. */
#include "tests/server/harness/program.h"
#include "tests/server/harness/tasks.h"

#include <criterion/criterion.h>
#include <gnutls/gnutls.h>
#include <stdlib.h>
#include <string.h>

#define BIRDS "/predictions/birds"
#define PICTURE "tests/data/tasks/picture.png"

TestSuite(sent_images, .fini = scratch_remove);

/* Puts the picture's base64 in place of each '@', with `slash` and `plus` for those two digits. */
static const struct response *post_json(const char *pattern, const char *slash, const char *plus)
{
    size_t file_bytes;
    char *file = read_file(source_path(PICTURE).text, &file_bytes);
    gnutls_datum_t encoded;
    cr_assert_eq(
        gnutls_base64_encode2(&(gnutls_datum_t){(void *)file, (unsigned)file_bytes}, &encoded), 0);
    char *body;
    size_t body_bytes;
    FILE *stream = open_memstream(&body, &body_bytes);
    for (; *pattern; pattern++) {
        for (size_t i = 0; *pattern == '@' && i < encoded.size; i++) {
            char digit[] = {(char)encoded.data[i], '\0'};
            fputs(*digit == '/' ? slash : *digit == '+' ? plus : digit, stream);
        }
        fwrite(pattern, 1, *pattern != '@', stream);
    }
    fclose(stream);
    const struct response *response = FETCH(.path = BIRDS, body, body_bytes, {JSON_TYPE});
    free(body);
    free(file);
    gnutls_free(encoded.data);
    return response;
}

Test(sent_images, base64_may_be_spelt_as_any_library_spells_it)
{
    static const char *const bodies[][3] = {
        {"\"@\"", "/", "+"},
        {"{\"inputs\": \"@\"}", "_", "-"},
        {"{\"parameters\": {\"top_k\": 5}, \"inputs\": null, \"image\": \"@\"}", "\\/", "\\u002B"},
        {"{\"inputs\": \"data:image\\/png;base64,@\\n\"}", "/\\r\\n", "+"},
    };
    SERVE(TASK_MODEL("birds"));
    for (size_t i = 0; i < sizeof bodies / sizeof *bodies; i++) {
        expect_recorded_reply(post_json(bodies[i][0], bodies[i][1], bodies[i][2]),
                              task_case(BIRDS));
    }
    server_stop();
}

static void put_file_part(FILE *stream, const char *path)
{
    size_t size_bytes;
    char *file = read_file(source_path("%s", path).text, &size_bytes);
    fputs("--edge\r\nContent-Disposition: form-data; name=files; filename=a\r\n\r\n", stream);
    fwrite(file, 1, size_bytes, stream);
    fputs("\r\n", stream);
    free(file);
}

Test(sent_images, several_images_get_their_own_answers_in_order)
{
    static const char *const paths[] = {PICTURE, "tests/data/images/files/baseline.jpg", PICTURE};
    SERVE(TASK_MODEL("birds"));
    char *form;
    size_t form_bytes;
    FILE *stream = open_memstream(&form, &form_bytes);
    json_t *alone = json_array();
    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
        put_file_part(stream, paths[i]);
        size_t size_bytes;
        char *file = read_file(source_path("%s", paths[i]).text, &size_bytes);
        json_array_append(alone, FETCH(.path = BIRDS, file, size_bytes)->json);
        free(file);
    }
    fputs("--edge--\r\n", stream);
    fclose(stream);
    const char *type = "Content-Type: multipart/form-data; boundary=edge";
    expect_close_json(FETCH(.path = BIRDS, form, form_bytes, {type})->json, alone);

    json_array_remove(alone, 1);
    expect_close_json(post_json("{\"images\": [\"@\", \"@\"]}", "/", "+")->json, alone);
    server_stop();
    json_decref(alone);
    free(form);
}

Test(sent_images, what_is_no_image_is_refused_with_its_cause)
{
    static const struct refusal refusals[] = {
        {BIRDS, "{\"inputs\": \"a cat\"}", JSON_TYPE, "neither base64 nor"},
        {BIRDS, "{\"inputs\": \"data:image/png,abc\"}", JSON_TYPE, ";base64,"},
        {BIRDS, "{\"inputs\": [7]}", JSON_TYPE, "image 0: expected a string"},
        {BIRDS, "{\"inputs\": \"\"}", JSON_TYPE, "empty"},
        {BIRDS, "{\"picture\": \"AAAA\"}", JSON_TYPE, "under 'inputs' or 'image'"},
        {BIRDS, "{\"image\": \"AAAA\", \"inputs\": \"AAAA\"}", JSON_TYPE, "'image'"},
        {BIRDS, "{\"inputs\": \"AAAA", JSON_TYPE, "bad JSON"},
    };
    SERVE(TASK_MODEL("birds"));
    expect_refusals(refusals, sizeof refusals / sizeof *refusals);
    expect_error(post_json("[\"@\", \"https://example.invalid/cat.png\"]", "/", "+"), 422,
                 "unsupported_operation", "image 1: this is a URL");
    char many[4 * 257 + 2];
    char *end = stpcpy(many, "[\"A\"");
    for (int i = 1; i < 257; i++) {
        end = stpcpy(end, ",\"A\"");
    }
    stpcpy(end, "]");
    expect_error(post_json(many, "/", "+"), 413, "too_large", "256 images");
    server_stop();
}
