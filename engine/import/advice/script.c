#include "engine/import/advice/script.h"

#include "engine/checkpoint/io/byte_range.h"
#include "engine/core/text/patterns.h"
#include "engine/core/text/text_buffer.h"
#include "engine/core/text/utf8.h"
#include "engine/import/files/folder.h"

#include <ctype.h>

#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_"
#define DIGITS "0123456789"

enum {
    FIRST_ESCAPED_BYTE =
        0xDC00 /* Python reads a byte of a path that is not UTF-8 as this plus it */
};

void say(struct script *script, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text_append_list(script->text, MAX_SCRIPT_BYTES, format, arguments);
    va_end(arguments);
    script->is_cut_short |= strlen(script->text) + 1 == MAX_SCRIPT_BYTES;
}

static struct word checked(struct script *script, const struct word *word)
{
    script->is_cut_short |= strlen(word->text) + 1 == sizeof word->text;
    return *word;
}

struct word word_of(struct script *script, const char *format, ...)
{
    struct word word = {""};
    va_list arguments;
    va_start(arguments, format);
    text_append_list(word.text, sizeof word.text, format, arguments);
    va_end(arguments);
    return checked(script, &word);
}

struct word python_text(struct script *script, const char *text)
{
    struct word word = {"\""};
    for (struct span rest = span_first(span_of(text), sizeof word.text); rest.size_bytes > 0;) {
        int byte = span_unsigned(rest)[0];
        int32_t code = utf8_take(&rest);
        code = code == UTF8_INVALID ? FIRST_ESCAPED_BYTE + byte : code;
        bool is_plain = code < 0x7F && isprint(code) && !strchr("\"'\\", code);
        APPEND(word.text, is_plain ? "%c" : code <= 0xFFFF ? "\\u%04x" : "\\U%08x", code);
    }
    APPEND(word.text, "\"");
    return checked(script, &word);
}

/* Bytes past ASCII are escaped too, as some of them are a terminal's controls. */
struct word shell_word(struct script *script, const char *text)
{
    struct span rest = span_first(span_of(text), MAX_WORD_BYTES);
    if (*text && strspn(text, LETTERS DIGITS "-./=@:,+") == strlen(text)) {
        return word_of(script, "%s%s", *text == '-' ? "./" : "", text);
    }
    bool is_printable = true;
    for (size_t i = 0; i < rest.size_bytes; i++) {
        is_printable &= isprint(span_unsigned(rest)[i]) && rest.bytes[i] != '\'';
    }
    struct word word = word_of(script, "%s'%s", is_printable ? "" : "$", *text == '-' ? "./" : "");
    for (size_t i = 0; i < rest.size_bytes; i++) {
        int byte = span_unsigned(rest)[i];
        bool is_plain = is_printable || (isprint(byte) && !strchr("'\\", byte));
        APPEND(word.text, is_plain ? "%c" : "\\%03o", byte);
    }
    APPEND(word.text, "'");
    return checked(script, &word);
}

const char *as_identifier(const char *text)
{
    return text && strspn(text, LETTERS) > 0 && strspn(text, LETTERS DIGITS) == strlen(text) ? text
                                                                                             : NULL;
}

struct word folder_of(struct script *script, const char *path)
{
    int length = (int)(last_component(path) - path);
    return length == 0 ? word_of(script, ".")
                       : word_of(script, "%.*s", length - (length > 1), path);
}

struct word find_side_file(struct script *script, const char *name)
{
    struct region region = {0};
    struct error ignored;
    const char *path = NULL;
    script->is_cut_short |= !model_files_find(script->files, name, &region, &path, &ignored);
    struct word word = word_of(script, "%s", path ? path : "");
    region_release(&region);
    return word;
}

json_t *read_side_file(const struct script *script, const char *name)
{
    struct error ignored;
    json_t *document = NULL;
    model_files_read_json(script->files, name, 0, &document, &ignored);
    return document;
}

struct word in_own_copy(struct script *script, const char *path)
{
    const struct model_location *location = &script->files->location;
    return location->origin.id && starts_with(path, location->path)
               ? word_of(script, "%s-copy%s", script->name.text, path + strlen(location->path))
               : word_of(script, "%s", path);
}

void script_copy_snapshot(struct script *script)
{
    const struct model_location *location = &script->files->location;
    if (location->origin.id) {
        say(script, "cp -RL %s %s &&\n",
            shell_word(script, word_of(script, "%s/.", location->path).text).text,
            script->path.text);
    }
}

void script_serve(struct script *script, const char *path)
{
    const char *own_name = last_component(path);
    bool is_named = strcmp(own_name, script->name.text) == 0 ||
                    (file_format_by_name(own_name, NULL) &&
                     stem_length(own_name) == strlen(script->name.text) &&
                     starts_with(own_name, script->name.text));
    say(script, "brine serve %s%s%s", is_named ? "" : script->name.text, is_named ? "" : "=",
        shell_word(script, path).text);
}

void script_begin_python(struct script *script)
{
    say(script, "python3 -c '\n");
}

void script_end_python(struct script *script)
{
    say(script, "' && ");
}

void script_offer_export(struct script *script)
{
    say(script,
        "# With the wheel installed, brine.export(model, example, \"%s\") does the rest,\n"
        "# checks the result, and can save labels and preprocessing too.\n",
        script->name.text);
}

static struct word program_path(struct script *script)
{
    const char *path = script->weights_path.text;
    const char *name = last_component(path);
    return word_of(script, "%.*s.pt2", (int)(name - path) + (int)stem_length(name), path);
}

/* The program lies beside the weights, so that all the side files still apply. It outranks the
 * weights in their folder, unless a side file names those. */
void script_save_program(struct script *script)
{
    const struct model_files *files = script->files;
    struct word path = program_path(script);
    bool is_outranked = files->weights_name && !files->location.origin.id;
    say(script, "torch.export.save(program, %s)\n", python_text(script, path.text).text);
    script_end_python(script);
    script_serve(script, is_outranked ? path.text : script->path.text);
}
