/* Makes a document of the files that stand in for tokenizer.json. It has a vocabulary and no steps,
 * which the class then builds. */
#include "engine/core/text/patterns.h"
#include "engine/import/files/side_file.h"
#include "engine/json/json_reader.h"
#include "engine/prep/text/files/tokenizer_files.h"

#include <string.h>

/* Ends the first line of `text`, without its trailing `blanks`, and returns the next line. */
static char *end_line(char *text, const char *blanks)
{
    size_t length = strcspn(text, "\n");
    char *next = text + length + (text[length] == '\n');
    while (length > 0 && strchr(blanks, text[length - 1])) {
        length--;
    }
    text[length] = '\0';
    return next;
}

/* Each line of vocab.txt is a token. One that is listed twice gets its later id. */
static bool describe_wordpiece(struct tokenizer_files *read, char *text, struct error *error)
{
    read->document = json_pack("{s{s{}}}", "model", "vocab");
    json_t *vocabulary = json_member(json_member(read->document, "model"), "vocab");
    bool is_added = vocabulary != NULL;
    for (json_int_t id = 0; is_added && *text; id++) {
        const char *token = text;
        text = end_line(text, " \t\r");
        is_added = json_object_set_new(vocabulary, token, json_integer(id)) == 0;
    }
    return JSON_CHECK(is_added, error);
}

/* Each line of merges.txt is two tokens of vocab.json. */
static bool describe_bpe(struct tokenizer_files *read, const char *vocabulary_path, char *text,
                         struct error *error)
{
    json_t *vocabulary = side_file_read_json(vocabulary_path, 0, error);
    if (!vocabulary) {
        return false;
    }
    read->document = json_pack("{s{so s[]}}", "model", "vocab", vocabulary, "merges");
    json_t *merges = json_member(json_member(read->document, "model"), "merges");
    bool is_added = merges != NULL;
    while (is_added && *text) {
        const char *line = text;
        text = end_line(text, "\r");
        is_added = !*line || starts_with(line, "#version") ||
                   json_array_append_new(merges, json_string(line)) == 0;
    }
    return JSON_CHECK(is_added, error);
}

static bool describe(struct tokenizer_files *read, const struct model_files *files,
                     const char *path, struct region *region, struct error *error)
{
    if (ends_with(path, ".model")) {
        struct span file;
        return side_file_read_bytes(path, region, &file, error) &&
               describe_sentencepiece(read, file, error);
    }
    if (ends_with(path, ".txt")) {
        char *text = side_file_read_text(path, region, error);
        return text && describe_wordpiece(read, text, error);
    }
    const char *merges_path = NULL;
    if (!model_files_find(files, "merges.txt", region, &merges_path, error)) {
        return false;
    }
    if (!merges_path) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "vocab.json needs merges.txt beside it");
    }
    char *text = side_file_read_text(merges_path, region, error);
    return text && describe_bpe(read, path, text, error);
}

static bool refuse_other_files(const struct tokenizer_files *read, const struct model_files *files,
                               struct region *region, struct error *error)
{
    const char *name = NULL;
    if (!model_files_find_tokenizer(files, region, &name, error)) {
        return false;
    }
    if (name && strcmp(name, "tokenizer.json") != 0) {
        return FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                    "Brine does not read %s for \"%.100s\": add tokenizer.json, or set "
                    "tokenizer_class in tokenizer_config.json",
                    name, read->class_name);
    }
    const char *own = read->class->vocabulary_file;
    if (read->class->runs_sentencepiece) {
        return FAIL(error, ERROR_NOT_FOUND, "the model has no %s, which \"%.100s\" needs", own,
                    read->class_name);
    }
    return FAIL(error, ERROR_NOT_FOUND,
                "the model has no tokenizer.json or %s: add the files that its tokenizer's "
                "save_pretrained() writes",
                own && *read->class_name ? own : "vocab.txt");
}

bool describe_vocabulary_files(struct tokenizer_files *read, const struct model_files *files,
                               struct error *error)
{
    struct region region = {0};
    const char *path = NULL;
    read->document_name = read->class->vocabulary_file;
    bool is_described = (!read->document_name ||
                         model_files_find(files, read->document_name, &region, &path, error)) &&
                        (path ? describe(read, files, path, &region, error)
                              : refuse_other_files(read, files, &region, error));
    region_release(&region);
    return is_described;
}
