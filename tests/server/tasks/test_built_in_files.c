/* The page and the OpenAPI document. scripts/parity drives them with a browser and a fuzzer. */
#include "server/http/route_table.h"
#include "tests/server/harness/client.h"
#include "tests/server/harness/program.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

#define BROWSER "Accept: text/html,application/xhtml+xml,*/*;q=0.8"

Test(page, only_a_browser_gets_it_and_it_needs_no_key)
{
    setenv("BRINE_API_KEYS", "secret", 1);
    SERVE(DIGITS_FOLDER);
    expect_json(FETCH(.path = "/")->json, "{'status': 'alive'}");
    const char *const files[][3] = {
        {"/", "index.html", "Content-Type: text/html"},
        {"/page/script.js", "script.js", "Content-Type: text/javascript"},
        {"/page/style.css", "style.css", "Content-Type: text/css"},
    };
    for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
        const struct response *response = FETCH(.path = files[i][0], .headers = {BROWSER});
        char *source = read_file(source_path("server/http/page/%s", files[i][1]).text, NULL);
        cr_expect_str_eq(response->body, source);
        expect_contains(response->headers, files[i][2]);
        expect_contains(response->headers, "Content-Security-Policy: default-src 'none';");
        free(source);
    }
    server_stop();
}

/* A copy with the first `old` replaced. */
static struct path replaced(const char *text, const char *old, const char *new)
{
    struct path result;
    const char *place = strstr(text, old);
    snprintf(result.text, sizeof result.text, "%.*s%s%s",
             (int)(place ? (size_t)(place - text) : strlen(text)), text, place ? new : "",
             place ? place + strlen(old) : "");
    return result;
}

Test(openapi, every_route_in_the_table_is_described)
{
    json_t *document = json_load_file(source_path("api/openapi.json").text, 0, NULL);
    for (size_t i = 0; i < http_route_count; i++) {
        struct path path =
            replaced(http_routes[i].path, "*/set-default", "*/{version}/set-default");
        path = replaced(path.text, "*", "{name}");
        cr_expect(
            json_object_get(json_object_get(document, "paths"), path.text[0] ? path.text : "/"),
            "openapi.json lacks %s", path.text);
    }
    cr_expect_geq(http_route_count, 24);
    json_decref(document);
}

/* As the Allow header has them. */
static struct path methods_of(const json_t *item)
{
    const char *const methods[][2] = {
        {"get", "GET, HEAD"}, {"post", "POST"}, {"put", "PUT"}, {"delete", "DELETE"}};
    struct path line;
    char *end = stpcpy(line.text, "Allow:");
    for (size_t i = 0; i < sizeof methods / sizeof *methods; i++) {
        if (json_object_get(item, methods[i][0])) {
            end = stpcpy(stpcpy(end, end[-1] == ':' ? " " : ", "), methods[i][1]);
        }
    }
    stpcpy(end, "\r\n");
    return line;
}

Test(openapi, every_described_path_is_a_route_with_those_methods)
{
    SERVE(DIGITS_FOLDER);
    json_t *paths = json_incref(json_object_get(FETCH(.path = "/openapi.json")->json, "paths"));
    cr_assert_gt(json_object_size(paths), 0);
    const char *template;
    json_t *item;
    json_object_foreach(paths, template, item)
    {
        struct path path = replaced(replaced(template, "{name}", "digits").text, "{version}", "1");
        expect_contains(FETCH(.method = "PATCH", path.text)->headers, methods_of(item).text);
    }
    json_decref(paths);
    server_stop();
}
