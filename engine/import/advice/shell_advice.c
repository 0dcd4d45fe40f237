/* Advice that needs no Python: a key for brine.json, or a command on the file itself. */
#include "engine/checkpoint/io/byte_range.h"
#include "engine/core/text/patterns.h"
#include "engine/import/advice/script.h"
#include "engine/import/files/neighbours.h"
#include "engine/json/json_memory.h"
#include "engine/json/json_parser.h"
#include "engine/json/json_reader.h"

#include <stdlib.h>

static const char *const string_keys[] = {"architecture", "base", "hidden_act", "weights", NULL};

static struct word find_settings_path(struct script *script)
{
    const struct side_prefixes *prefixes = &script->files->prefixes;
    struct word path = find_side_file(script, "brine.json");
    /* A plain brine.json would count for the next model that is saved beside a bare file. */
    const char *prefix = script->files->bare_name ? prefixes->own : prefixes->general;
    return in_own_copy(script,
                       *path.text ? path.text : word_of(script, "%sbrine.json", prefix).text);
}

/* The present settings, with the remedy's value if it has one, and without the keys to ask for. */
static struct word keep_settings(struct script *script)
{
    const struct remedy *remedy = script->remedy;
    json_t *root = script->files->settings.root;
    json_t *settings = root ? json_deep_copy(root) : json_object();
    if (strcmp(remedy->keys[0], "ignore") == 0) {
        json_t *names = json_incref(json_member(settings, "ignore"));
        names = json_appended(names ? names : json_array(), json_string(remedy->value));
        settings = json_with_member(settings, "ignore", names);
    } else if (strcmp(remedy->keys[0], "head") == 0) {
        struct error ignored;
        json_t *layers =
            json_parse(span_of(remedy->value), &(struct json_parse_options){0}, &ignored);
        settings = json_with_member(settings, "head", layers);
    } else if (*remedy->value) {
        settings = json_with_member(settings, remedy->keys[0], json_string(remedy->value));
    }
    for (size_t i = 0; !*remedy->value && i < MAX_REMEDY_KEYS && remedy->keys[i]; i++) {
        json_object_del(settings, remedy->keys[i]);
    }
    char *text = json_print(settings, JSON_ENSURE_ASCII);
    script->is_cut_short |= !text;
    struct word word = word_of(script, "%s", text ? text : "{}");
    free(text);
    json_decref(settings);
    return word;
}

/* Each answer goes into a variable that is named after its key. */
static void write_asked_settings(struct script *script, struct word kept)
{
    const char *const *keys = script->remedy->keys;
    size_t count = keys[1] ? 2 : 1;
    for (size_t i = 0; i < count; i++) {
        say(script, "printf 'The %s of this model: ' && read -r %s &&\n", keys[i], keys[i]);
    }
    script_copy_snapshot(script);
    bool has_others = strcmp(kept.text, "{}") != 0;
    say(script, "printf '%s", has_others ? "%s, " : "{");
    for (size_t i = 0; i < count; i++) {
        say(script, matches_any(keys[i], string_keys) ? "%s\"%s\": \"%%s\"" : "%s\"%s\": %%s",
            i > 0 ? ", " : "", keys[i]);
    }
    kept.text[strlen(kept.text) - 1] = '\0';
    say(script, "}\\n'%s%s", has_others ? " " : "",
        has_others ? shell_word(script, kept.text).text : "");
    for (size_t i = 0; i < count; i++) {
        say(script, " \"$%s\"", keys[i]);
    }
}

void advise_setting(struct script *script)
{
    const struct remedy *remedy = script->remedy;
    struct word kept = keep_settings(script);
    if (strcmp(remedy->keys[0], "ignore") == 0) {
        say(script,
            "printf 'Type yes if its answers are right without %%s: ' %s && read -r answer &&\n"
            "[ \"$answer\" = yes ] &&\n",
            shell_word(script, remedy->value).text);
    }
    if (strcmp(remedy->keys[0], "head") == 0) {
        say(script,
            strchr(remedy->value, '?')
                ? "# First replace each ? with the layer that print(model) or forward() has "
                  "there, such as ReLU.\n"
                : "# First add any function that forward() calls between or after these, "
                  "such as ReLU.\n");
    }
    if (*remedy->value) {
        script_copy_snapshot(script);
        say(script, "printf '%%s\\n' %s", shell_word(script, kept.text).text);
    } else {
        write_asked_settings(script, kept);
    }
    say(script, " > %s &&\n", shell_word(script, find_settings_path(script).text).text);
    script_serve(script, script->path.text);
}

void advise_file_command(struct script *script)
{
    const struct model_files *files = script->files;
    const char *name = files->weights_path ? last_component(files->weights_path) : NULL;
    if (!name) {
        return;
    }
    struct word file = shell_word(script, files->weights_path);
    struct word folder = word_of(script, "%s-unpacked", script->name.text);
    const char *command = script->remedy->value;
    if (starts_with(command, "git ")) {
        say(script, "(cd %s && %s) &&\n",
            shell_word(script, folder_of(script, files->weights_path).text).text, command);
        script_serve(script, files->location.path);
        return;
    }
    say(script, "mkdir %s && ", folder.text);
    if (strcmp(command, "tar") == 0) {
        say(script, "tar -xf %s -C %s &&\n", file.text, folder.text);
    } else if (strcmp(command, "unzip") == 0) {
        say(script, "unzip -q %s -d %s &&\n", file.text, folder.text);
    } else {
        /* What is compressed may be a tar archive, or one file. */
        say(script, "{ tar -xf %s -C %s 2>/dev/null || %s -dc < %s > %s/model.pt; } &&\n",
            file.text, folder.text, command, file.text, folder.text);
    }
    script_serve(script, folder.text);
}

/* Python cannot open a file inside a .mar. The folder is then refused with advice of its own. */
void advise_unzipping(struct script *script)
{
    const char *archive = script->files->prefixes.archive;
    struct word file = word_of(script, "%.*s", (int)strlen(archive) - 1, archive);
    say(script, "unzip -q %s -d %s &&\n", shell_word(script, file.text).text, script->name.text);
    script_serve(script, script->name.text);
}
