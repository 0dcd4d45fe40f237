/* Lists a folder, and knows which of its entries are weights and which are clutter. */
#pragma once

#include "engine/checkpoint/file_formats.h"
#include "engine/core/text/span.h"

/* Earlier versions of sentence-transformers saved the weights and side files of a model's first
 * module in one of these subfolders. The list ends with NULL. */
extern const char *const first_module_folders[];

struct weights_file {
    const char *name;
    const char *stem;
    const struct file_format *format;
};

/* The lists are sorted: the weights by stem. Dot names and the folders of other formats are in
 * none. */
struct folder {
    const char *path;
    struct weights_file *weights;
    size_t weights_count;
    const char **others; /* the files that are not a model's weights */
    size_t other_count;
    const char **subfolders;
    size_t subfolder_count;
    const char **checkpoints; /* a Trainer's checkpoint-N folders, in the order of N */
    size_t checkpoint_count;
    /* The files among the others that may be weights after all, such as model.npz. */
    struct weights_file *stand_ins;
    size_t stand_in_count;
    bool has_description; /* a file such as config.json or brine.json, or such a subfolder */
    bool has_adapter;
    bool has_shards; /* shards are not listed in `weights`: their index stands for them */
};

/* Everything in `folder` lives in `region`. */
bool folder_read(struct folder *folder, const char *path, struct region *region,
                 struct error *error);

/* The same, but a folder that cannot be listed is empty, and "" is the current one. */
bool folder_read_if_able(struct folder *folder, const char *path, struct region *region,
                         struct error *error);

bool folder_read_child(const struct folder *parent, const char *name, struct folder *child,
                       struct region *region, struct error *error);

/* Call this for a folder that is one model. If it has no weights, its stand-ins become them. */
void folder_adopt_data_files(struct folder *folder);

/* NULL unless a file of this name is a model's weights, or the index of its shards. */
const struct file_format *weights_format(const char *file_name);

/* The files that may hold a tokenizer's vocabulary, tokenizer.json first. Ends with NULL. */
extern const char *const vocabulary_files[];

bool is_usually_data(const char *file_name);

/* The one file in the most preferred format. A tie is an error that lists the candidates. */
const struct weights_file *choose_weights_file(const struct weights_file *files, size_t count,
                                               struct error *error);

/* The length of the name without its extension, which may have several parts (".pth.tar"). */
size_t stem_length(const char *file_name);

/* That part of the name, in `region`. NULL on failure. */
const char *stem_of(const char *file_name, struct region *region, struct error *error);

bool have_one_stem(const char *file_name, const char *other);

/* True for the stems that say nothing about a model, such as "pytorch_model". */
bool stem_is_generic(const char *stem);

/* The last part of a path that some program wrote down, perhaps on Windows. */
struct span recorded_name(const char *path);

/* True for a dangling link too, so that opening it reports the fault. */
bool path_exists(const char *path);

/* These follow symbolic links. */
bool is_folder(const char *path);
bool is_file(const char *path);
bool is_same_file(const char *path, const char *other_path);
