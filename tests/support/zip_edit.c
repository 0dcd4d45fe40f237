#include "tests/support/zip_edit.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zip.h>

static char *with_quotes(const char *text)
{
    char *copy = strdup(text);
    cr_assert_not_null(copy);
    for (char *byte = copy; byte && *byte; byte++) {
        *byte = *byte == '\'' ? '"' : *byte == '`' ? '\'' : *byte;
    }
    return copy;
}

static char *read_member(zip_t *zip, zip_uint64_t index)
{
    zip_stat_t status;
    cr_assert_eq(zip_stat_index(zip, index, 0, &status), 0);
    char *content = calloc(status.size + 1, 1);
    zip_file_t *file = zip_fopen_index(zip, index, 0);
    cr_assert_eq(zip_fread(file, content, status.size), (zip_int64_t)status.size);
    zip_fclose(file);
    return content;
}

static char *substitute(const char *content, const char *old_text, const char *new_text)
{
    char *result;
    size_t size_bytes;
    FILE *stream = open_memstream(&result, &size_bytes);
    cr_assert(strstr(content, old_text), "the member does not hold %s", old_text);
    for (const char *found; (found = strstr(content, old_text));
         content = found + strlen(old_text)) {
        fprintf(stream, "%.*s%s", (int)(found - content), content, new_text);
    }
    fputs(content, stream);
    fclose(stream);
    return result;
}

static void change_content(zip_t *zip, zip_uint64_t index, struct zip_edit edit)
{
    char *result = with_quotes(edit.new_text);
    if (edit.old_text) {
        char *content = read_member(zip, index);
        char *old_text = with_quotes(edit.old_text);
        char *new_text = result;
        result = substitute(content, old_text, new_text);
        free(new_text);
        free(old_text);
        free(content);
    }
    struct path staged = scratch_path("member");
    write_text(staged.text, result);
    free(result);
    zip_source_t *source = zip_source_file(zip, staged.text, 0, -1);
    cr_assert_eq(zip_file_replace(zip, index, source, 0), 0);
    zip_set_file_compression(zip, index, ZIP_CM_STORE, 0);
}

static zip_uint64_t find_member(zip_t *zip, const char *ending)
{
    for (zip_uint64_t index = 0;; index++) {
        const char *name = zip_get_name(zip, index, 0);
        cr_assert_not_null(name, "no member's name ends with %s", ending);
        size_t length = name ? strlen(name) : 0;
        if (name && length >= strlen(ending) &&
            strcmp(name + length - strlen(ending), ending) == 0) {
            return index;
        }
    }
}

struct path edit_zip(struct zip_edit edit)
{
    static int edit_count;
    struct path path = scratch_path("edit%d/model.pt2", ++edit_count);
    copy_file(edit.source.text, path.text);
    zip_t *zip = zip_open(path.text, 0, NULL);
    cr_assert_not_null(zip);
    if (edit.new_name) {
        cr_assert_eq(zip_file_rename(zip, find_member(zip, edit.member), edit.new_name, 0), 0);
    } else if (edit.new_text) {
        change_content(zip, find_member(zip, edit.member), edit);
    } else if (edit.member) {
        cr_assert_eq(zip_delete(zip, find_member(zip, edit.member)), 0);
    }
    for (zip_int64_t index = 0; edit.deflates && index < zip_get_num_entries(zip, 0); index++) {
        zip_set_file_compression(zip, (zip_uint64_t)index, ZIP_CM_DEFLATE, 0);
    }
    cr_assert_eq(zip_close(zip), 0);
    return path;
}

void pack_archive(struct path folder, const char *const *names, const char *members)
{
    char manifest[1024];
    snprintf(manifest, sizeof manifest, "{'model': {%s}}", members);
    for (char *quote = manifest; (quote = strchr(quote, '\''));) {
        *quote = '"';
    }
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/model.mar", folder.text);
    zip_t *zip = zip_open(path, ZIP_CREATE | ZIP_EXCL, NULL);
    cr_assert_not_null(zip);
    zip_source_t *source = zip_source_buffer(zip, manifest, strlen(manifest), 0);
    cr_assert_geq(zip_file_add(zip, "MAR-INF/MANIFEST.json", source, 0), 0);
    for (; *names; names++) {
        snprintf(path, sizeof path, "%s/%s", folder.text, *names);
        size_t size_bytes;
        char *content = read_file(path, &size_bytes);
        source = zip_source_buffer(zip, content, size_bytes, true);
        cr_assert_geq(zip_file_add(zip, *names, source, 0), 0);
        cr_assert_eq(remove(path), 0);
    }
    cr_assert_eq(zip_close(zip), 0);
}
