/* What the writers of advice share. A model's files are untrusted, so each of their texts goes into
 * a script through one of the quoting functions. */
#pragma once

#include "engine/import/files/model_files.h"

#include <string.h>

enum {
    MAX_SCRIPT_BYTES = 8 * 1024,
    MAX_WORD_BYTES = 2 * 1024,
    USUAL_IMAGE_SIDE = 224,
};

/* Returned by value: `python_text(script, path).text`. */
struct word {
    char text[MAX_WORD_BYTES];
};

struct script {
    const struct model_files *files;
    const struct remedy *remedy;
    char *text;        /* has room for MAX_SCRIPT_BYTES */
    bool is_cut_short; /* something did not fit, so the script must not be shown */
    struct word name;  /* the model's, with only the characters that need no quotes */
    /* The model's file or folder, and its weights. For a snapshot of the hub, which must not be
     * changed, these are in the copy that script_copy_snapshot() makes. */
    struct word path;
    struct word weights_path;
};

void say(struct script *script, const char *format, ...) __attribute__((format(printf, 2, 3)));

struct word word_of(struct script *script, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* A string literal. It holds no single quote, so it may stand inside the shell's. */
struct word python_text(struct script *script, const char *text);

struct word shell_word(struct script *script, const char *text);

/* `text` if it is a Python identifier, and else NULL. Accepts NULL. */
const char *as_identifier(const char *text);

/* The folder that holds a file: "." for a bare name. */
struct word folder_of(struct script *script, const char *path);

/* The path of one of the model's side files, or "" if it has no such file. */
struct word find_side_file(struct script *script, const char *name);

/* The JSON object in that file, for json_decref(), or NULL. */
json_t *read_side_file(const struct script *script, const char *name);

/* Where a path of the model will be once script_copy_snapshot() has run. */
struct word in_own_copy(struct script *script, const char *path);

/* Begins a chain of commands. It writes nothing unless the model is a snapshot of the hub. */
void script_copy_snapshot(struct script *script);

/* Ends the chain. `path` is served under the model's name. */
void script_serve(struct script *script, const char *path);

/* Python goes between these two. It is an argument, which leaves standard input for questions. */
void script_begin_python(struct script *script);
void script_end_python(struct script *script);

/* A comment for those who have the wheel. It goes where `model` and `example` are ready. */
void script_offer_export(struct script *script);

/* Ends the Python by saving `program`, and serves that. */
void script_save_program(struct script *script);

/* Each of these writes a whole script, or nothing if it does not apply. */

/* shell_advice.c */
void advise_setting(struct script *script);
void advise_file_command(struct script *script);
void advise_unzipping(struct script *script);

/* library_advice.c */
void advise_config(struct script *script);
void advise_adapter(struct script *script);
void advise_transformers(struct script *script);
void advise_timm(struct script *script);

/* checkpoint_advice.c */
void advise_torchscript(struct script *script);
void advise_program(struct script *script);
void advise_checkpoint(struct script *script);

/* Writes the lines that set `state` to the model's state dict. */
void script_load_state(struct script *script);

/* Ends the Python by exporting `model` for `example`, with a free batch size. */
void script_export_batches(struct script *script);
