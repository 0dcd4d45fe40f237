#include "tests/import/model_folder.h"

#include <criterion/criterion.h>
#include <dirent.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct path fixture_path(const char *name)
{
    return source_path("tests/data/models/served/%s", name);
}

struct path refused_path(const char *name)
{
    return source_path("tests/data/models/refused/%s.pt", name);
}

struct path path_in(struct path folder, const char *name)
{
    size_t length = strlen(folder.text);
    snprintf(folder.text + length, sizeof folder.text - length, "/%s", name);
    return folder;
}

/* `target` is inside the scratch folder. */
static void copy_folder(const char *path, const char *target)
{
    struct path source;
    snprintf(source.text, sizeof source.text, "%s", path);
    DIR *folder = opendir(source.text);
    cr_assert_not_null(folder, "there is no folder %s", source.text);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        char inner[PATH_MAX];
        snprintf(inner, sizeof inner, "%s/%s", target, entry->d_name);
        if (entry->d_name[0] == '.') {
            continue;
        }
        if (entry->d_type == DT_DIR) {
            copy_folder(path_in(source, entry->d_name).text, inner);
        } else {
            copy_file(path_in(source, entry->d_name).text, scratch_path("%s", inner).text);
        }
    }
    closedir(folder);
}

struct path copy_model(const char *path, const char *name)
{
    static int copy_count;
    char target[NAME_MAX];
    snprintf(target, sizeof target, "copy%d/%s", ++copy_count, name);
    copy_folder(path, target);
    return scratch_path("%s", target);
}

struct path copy_fixture(const char *name)
{
    return copy_model(fixture_path(name).text, name);
}

void update_json(struct path folder, const char *file_name, const char *changes)
{
    char text[512];
    snprintf(text, sizeof text, "%s", changes);
    for (char *quote; (quote = strchr(text, '\''));) {
        *quote = '"';
    }
    struct path path = path_in(folder, file_name);
    json_t *content = json_load_file(path.text, 0, NULL);
    content = content ? content : json_object();
    json_t *parsed = json_loads(text, 0, NULL);
    cr_assert_eq(json_object_update_recursive(content, parsed), 0, "bad JSON: %s", text);
    cr_assert_eq(json_dump_file(content, path.text, 0), 0);
    json_decref(parsed);
    json_decref(content);
}

struct path configure_fixture(const char *name, const char *config)
{
    struct path folder = copy_fixture(name);
    write_text(path_in(folder, "config.pbtxt").text, config);
    return folder;
}

void make_files(const char *names)
{
    while (*names) {
        size_t length = strcspn(names, " ");
        write_text(scratch_path("%.*s", (int)length, names).text, "");
        names += length + (names[length] == ' ');
    }
}

void expect_models(const char *path, const char *expected)
{
    struct model_locations found = {0};
    struct error error;
    cr_assert(discover_models(path, &found, &error), "%s", error.message);
    char listing[512] = "";
    for (size_t i = 0; i < found.count; i++) {
        const struct model_location *location = &found.items[i];
        size_t length = strlen(listing);
        snprintf(listing + length, sizeof listing - length, "%s%s:%s", i ? " " : "", location->name,
                 location->failure ? "broken" : location->version);
    }
    cr_expect_str_eq(listing, expected, "got %s, expected %s", listing, expected);
    region_release(&found.region);
}

struct model_definition *try_import(struct path path, struct error *error)
{
    struct model_locations found = {0};
    struct model_definition *definition = NULL;
    if (discover_models(path.text, &found, error)) {
        cr_assert_eq(found.count, 1);
        struct model_files *files = model_files_open(&found.items[0], error);
        definition = files ? import_model(files, error) : NULL;
        model_files_destroy(files);
    }
    region_release(&found.region);
    return definition;
}

struct model_definition *must_import(struct path path)
{
    struct error error;
    struct model_definition *definition = try_import(path, &error);
    cr_assert_not_null(definition, "%s: %s", path.text, error.message);
    return definition;
}

void expect_refusal(struct path path, enum error_code code, const char *words)
{
    struct error error;
    cr_assert_null(try_import(path, &error), "%s was not refused for \"%s\"", path.text, words);
    cr_expect_eq(error.code, code, "%s: %s", error_code_name(error.code), error.message);
    cr_expect(strstr(error.message, words), "\"%s\" is not in: %s", words, error.message);
    cr_expect(!strstr(error.message, "/tmp/") && !strstr(error.message, source_path("tests").text),
              "a host path is in: %s", error.message);
}

bool has_note(const struct model_definition *definition, const char *words)
{
    for (size_t i = 0; i < definition->note_count; i++) {
        if (strstr(definition->notes[i], words)) {
            return true;
        }
    }
    return false;
}

void expect_tensors(const struct tensor_signature *tensors, size_t count, const char *expected)
{
    char actual[1024] = "";
    for (size_t i = 0, length = 0; i < count; i++, length = strlen(actual)) {
        snprintf(actual + length, sizeof actual - length, "%s%s %s %s", i ? "; " : "",
                 tensors[i].name, dtype_name(tensors[i].dtype), shape_text(&tensors[i].shape).text);
    }
    cr_expect_str_eq(actual, expected, "%s", actual);
}

void expect_signature(struct path path, const char *inputs, const char *outputs, const char *note)
{
    struct model_definition *definition = must_import(path);
    const struct model_signature *signature = &definition->signature;
    expect_tensors(signature->inputs, signature->input_count, inputs);
    expect_tensors(signature->outputs, signature->output_count, outputs);
    cr_expect(!note || has_note(definition, note), "no note says %s", note);
    model_definition_destroy(definition);
}
