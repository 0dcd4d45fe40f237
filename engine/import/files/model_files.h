/* The inside of import.h's model_files, for this layer alone. */
#pragma once

#include "engine/import/adapters/adapter.h"
#include "engine/import/import.h"
#include "engine/import/settings/sentence_settings.h"
#include "engine/import/settings/settings.h"
#include "engine/import/triton/config.h"

/* Where config.json and its like are looked for: a file's name is appended to each in turn. */
struct side_prefixes {
    const char *own;        /* "folder/stem."; NULL for a folder of weights with several stems */
    const char *checkpoint; /* "folder/checkpoint-500/", in a Trainer's output_dir; or NULL */
    const char *version;    /* "folder/2/", or that of weights_folder; NULL for a bare file */
    const char *general;    /* "folder/"; NULL for files that were made in memory */
    const char *archive; /* "folder/resnet.mar/", which is `general` too for a bare file; or NULL */
    bool uses_general;   /* the files under `general` are this model's, and no other's */
};

/* What the code that served a TorchScript file did with it. Zeroed if there is none. */
struct script_usage {
    struct shape input_shape; /* of its first input, with FREE_DIMENSION; rank 0 if unknown */
    bool calls_eval;          /* so a module that was saved in training mode ran in eval mode */
};

struct model_files {
    struct region region;
    struct model_location location; /* its strings are borrowed */
    const char *weights_path;       /* NULL if none were found */
    struct side_prefixes prefixes;
    const char *bare_name;      /* the name of a file that is served by itself; NULL for a folder */
    const char *weights_name;   /* that, or the name that a side file gives; or NULL */
    const char *weights_folder; /* a version's, a module's or a checkpoint's subfolder; or NULL */
    bool has_weights;           /* in that folder, or else in the model's */
    struct adapter adapter;
    /* An adapter's base, if it lies elsewhere. It lends side files, and has given up its tensors.
     */
    struct model_files *base;
    bool is_base;
    bool has_own_tokenizer; /* these three are set only where there is a base */
    bool has_own_modules;
    bool has_own_config;
    const char **notes; /* how the files were chosen, for the log */
    size_t note_count;
    struct checkpoint *checkpoint;
    struct settings settings;
    struct sentence_settings sentence;
    const char *weights_key; /* the part of the checkpoint that brine.json chose, or NULL */
    json_t *config;          /* config.json, or NULL */
    const struct triton_config *triton;        /* config.pbtxt, or NULL */
    const struct torchserve_model *torchserve; /* NULL unless there is a manifest */
    const char *labels_text;  /* labels.txt or config.pbtxt's label_filename, or NULL */
    json_t *class_names;      /* failing those, TorchServe's index_to_name.json, or NULL */
    const char *labels_name;  /* the name of the file that has the labels, for messages */
    bool has_doubtful_labels; /* the labels lie beside several models' weights */
    bool names_weights_twice; /* config.pbtxt names them too, but brine.json outranks it */
    struct script_usage script_usage;
    /* A fault in any file but the weights, kept for import_model() so that the tensors can still be
     * listed. Its code is ERROR_NONE when there is none. */
    struct error side_file_error;
};

/* True if "ignore" in brine.json lists this name. */
bool model_files_ignore(const struct model_files *files, const char *name);
