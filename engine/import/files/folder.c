#include "engine/import/files/folder.h"

#include "engine/checkpoint/io/packed_path.h"
#include "engine/core/text/patterns.h"
#include "engine/import/importer.h"
#include "engine/import/torchserve/manifest.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

const char *const first_module_folders[] = {"0_Transformer", "0_CLIPModel", "0_StaticEmbedding",
                                            NULL};

/* DeBERTa-v3 is published with the generator that pre-trained it. */
static const char *const clutter_stems[] = {
    "training_args",
    "optimizer",
    "scheduler",
    "scaler",
    "rng_state*",
    "openvino_*",
    "adapter_model",
    "*.adapter_model",
    "pytorch_model.generator",
    NULL,
};

static const char *const clutter_folders[] = {
    "checkpoint-[0-9]*", "onnx", "openvino", "coreml", "lost+found", "__*", NULL,
};

static const char *const generic_stems[] = {
    "model", "pytorch_model", "best", "last", "checkpoint", NULL,
};

static const char *const shard_stems[] = {"*-[0-9]*-of-[0-9]*", NULL};
static const char *const descriptions[] = {"config.json", "brine.json", "config.pbtxt",
                                           "adapter_config.json", NULL};

const char *const vocabulary_files[] = {
    "tokenizer.json",          "vocab.txt",    "vocab.json",
    "tokenizer.model",         "spiece.model", "spm.model",
    "sentencepiece.bpe.model", "tekken.json",  NULL,
};

size_t stem_length(const char *file_name)
{
    size_t length;
    if (file_format_by_name(file_name, &length)) {
        return length;
    }
    const char *dot = strrchr(file_name, '.');
    return dot && dot != file_name ? (size_t)(dot - file_name) : strlen(file_name);
}

const char *stem_of(const char *file_name, struct region *region, struct error *error)
{
    return region_format(region, error, "%.*s", (int)stem_length(file_name), file_name);
}

bool have_one_stem(const char *file_name, const char *other)
{
    size_t length = stem_length(file_name);
    return length == stem_length(other) && strncmp(file_name, other, length) == 0;
}

bool stem_is_generic(const char *stem)
{
    return matches_any(stem, generic_stems);
}

struct span recorded_name(const char *path)
{
    struct span whole = span_trim(span_of(path), "/\\");
    size_t start = whole.size_bytes;
    while (start > 0 && !strchr("/\\", whole.bytes[start - 1])) {
        start--;
    }
    return span_at(whole.bytes + start, whole.size_bytes - start);
}

bool path_exists(const char *path)
{
    struct stat status;
    return path_is_packed(path) ? packed_path_kind(path) != PACKED_NOTHING
                                : lstat(path, &status) == 0;
}

bool is_folder(const char *path)
{
    struct stat status;
    return path_is_packed(path) ? packed_path_kind(path) == PACKED_FOLDER
                                : stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool is_file(const char *path)
{
    struct stat status;
    return path_is_packed(path) ? packed_path_kind(path) == PACKED_FILE
                                : stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

bool is_same_file(const char *path, const char *other_path)
{
    struct stat status;
    struct stat other;
    return stat(path, &status) == 0 && stat(other_path, &other) == 0 &&
           status.st_dev == other.st_dev && status.st_ino == other.st_ino;
}

bool is_usually_data(const char *file_name)
{
    const struct file_format *format = file_format_by_name(file_name, NULL);
    return format && format->is_usually_data;
}

void folder_adopt_data_files(struct folder *folder)
{
    if (folder->weights_count == 0 && !folder->has_shards) {
        folder->weights = folder->stand_ins;
        folder->weights_count = folder->stand_in_count;
    }
}

static bool is_clutter(struct weights_file file)
{
    return !file.format || file.format->is_usually_data || matches_any(file.stem, clutter_stems);
}

const struct file_format *weights_format(const char *file_name)
{
    char stem[NAME_MAX + 1];
    snprintf(stem, sizeof stem, "%.*s", (int)stem_length(file_name), file_name);
    struct weights_file file = {file_name, stem, file_format_by_name(file_name, NULL)};
    return is_clutter(file) || matches_any(stem, shard_stems) ? NULL : file.format;
}

static void add_file(struct folder *folder, struct weights_file file)
{
    folder->has_description |= matches_any(file.name, descriptions);
    folder->has_adapter |= strcmp(file.name, ADAPTER_CONFIG_FILE) == 0;
    if (file.format && file.format->is_usually_data && stem_is_generic(file.stem)) {
        folder->stand_ins[folder->stand_in_count++] = file;
    }
    if (is_clutter(file)) {
        folder->others[folder->other_count++] = file.name;
    } else if (matches_any(file.stem, shard_stems)) {
        folder->has_shards = true;
    } else {
        folder->weights[folder->weights_count++] = file;
    }
}

static bool is_checkpoint_name(const char *name)
{
    const char *step = starts_with(name, "checkpoint-") ? name + strlen("checkpoint-") : "";
    return *step && !step[strspn(step, "0123456789")];
}

/* `packed` is NULL, or the entry as its archive lists it. */
static bool add_entry(struct folder *folder, const char *name, const struct packed_name *packed,
                      struct region *region, struct error *error)
{
    const char *path = region_format(region, error, "%s/%s", folder->path, name);
    const char *stem = path ? stem_of(name, region, error) : NULL;
    if (!stem) {
        return false;
    }
    /* A dangling link counts as a file, so that opening it reports the fault. */
    if (!(packed ? packed->is_folder : is_folder(path))) {
        add_file(folder, (struct weights_file){last_component(path), stem,
                                               file_format_by_name(name, NULL)});
    } else if (is_checkpoint_name(name)) {
        folder->checkpoints[folder->checkpoint_count++] = last_component(path);
    } else if (!matches_any(name, clutter_folders)) {
        folder->has_description |=
            matches_any(name, first_module_folders) || strcmp(name, MANIFEST_FOLDER) == 0;
        folder->subfolders[folder->subfolder_count++] = last_component(path);
    }
    return true;
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static int compare_stems(const void *left, const void *right)
{
    const struct weights_file *first = left;
    const struct weights_file *second = right;
    int order = strcmp(first->stem, second->stem);
    return order ? order : strcmp(first->name, second->name);
}

static int compare_steps(const void *left, const void *right)
{
    return strverscmp(*(const char *const *)left, *(const char *const *)right);
}

/* Gives each list room for every entry. */
static bool reserve_lists(struct folder *folder, size_t room, struct region *region,
                          struct error *error)
{
    folder->weights = REGION_NEW(region, struct weights_file, room, error);
    folder->stand_ins = REGION_NEW(region, struct weights_file, room, error);
    folder->others = REGION_NEW(region, const char *, room, error);
    folder->subfolders = REGION_NEW(region, const char *, room, error);
    folder->checkpoints = REGION_NEW(region, const char *, room, error);
    return folder->weights && folder->stand_ins && folder->others && folder->subfolders &&
           folder->checkpoints;
}

static bool add_packed_entries(struct folder *folder, struct region *region, struct error *error)
{
    struct packed_name *entries;
    size_t count;
    bool succeeded = packed_path_list(folder->path, &entries, &count, region, error) &&
                     reserve_lists(folder, count, region, error);
    for (size_t i = 0; succeeded && i < count; i++) {
        succeeded = add_entry(folder, entries[i].name, &entries[i], region, error);
    }
    return succeeded;
}

static bool add_entries(struct folder *folder, struct region *region, struct error *error)
{
    struct dirent **entries;
    int entry_count = scandir(folder->path, &entries, is_visible, alphasort);
    if (entry_count < 0) {
        bool lacks_memory = errno == ENOMEM;
        RAISE(error, lacks_memory ? ERROR_ALLOCATION_FAILED : ERROR_IO,
              "cannot list the files of %s: %s", last_component(folder->path), strerror(errno));
        if (lacks_memory) {
            error_attribute(error, (struct device_id){DEVICE_CPU, 0});
        }
        return false;
    }
    bool succeeded = reserve_lists(folder, (size_t)entry_count, region, error);
    for (int i = 0; i < entry_count; i++) {
        succeeded = succeeded && add_entry(folder, entries[i]->d_name, NULL, region, error);
        free(entries[i]);
    }
    free(entries);
    return succeeded;
}

bool folder_read(struct folder *folder, const char *path, struct region *region,
                 struct error *error)
{
    *folder = (struct folder){.path = path};
    if (!(path_is_packed(path) ? add_packed_entries : add_entries)(folder, region, error)) {
        return false;
    }
    qsort(folder->checkpoints, folder->checkpoint_count, sizeof *folder->checkpoints,
          compare_steps);
    qsort(folder->weights, folder->weights_count, sizeof *folder->weights, compare_stems);
    return true;
}

bool folder_read_if_able(struct folder *folder, const char *path, struct region *region,
                         struct error *error)
{
    struct error cause;
    if (folder_read(folder, *path ? path : ".", region, &cause)) {
        return true;
    }
    *folder = (struct folder){0};
    return had_memory(&cause, error);
}

bool folder_read_child(const struct folder *parent, const char *name, struct folder *child,
                       struct region *region, struct error *error)
{
    const char *path = region_format(region, error, "%s/%s", parent->path, name);
    return path && folder_read(child, path, region, error);
}

const struct weights_file *choose_weights_file(const struct weights_file *files, size_t count,
                                               struct error *error)
{
    const struct weights_file *best = &files[0];
    bool is_tied = false;
    for (size_t i = 1; i < count; i++) {
        if (files[i].format->rank <= best->format->rank) {
            is_tied = files[i].format->rank == best->format->rank;
            best = is_tied ? best : &files[i];
        }
    }
    if (!is_tied) {
        return best;
    }
    RAISE(error, ERROR_INVALID_CHECKPOINT,
          "several files could be the model. Give the path of one, or name it in brine.json, as in "
          "{\"weights\": \"%s\"}. The candidates are: %s",
          best->name, best->name);
    for (const struct weights_file *file = best + 1; file < files + count; file++) {
        if (file->format->rank == best->format->rank) {
            error_append(error, ", %s", file->name);
        }
    }
    error->remedy = BY_ASKING_FOR("weights");
    return NULL;
}
