/* What torch.jit.save writes: a zip of one folder. data.pkl holds the modules and their attributes,
 * constants.pkl the tensors that the code names, and code/ the source of every class and function.
 * A trace also has its example, in traced_inputs.pkl. Each pickle has a folder of storages. */
#include "engine/checkpoint/jit/script_archive.h"

#include "engine/checkpoint/bounds.h"
#include "engine/checkpoint/jit/archived_script.h"
#include "engine/checkpoint/torch/tensor_walk.h"
#include "engine/checkpoint/torch/torch_zip.h"
#include "engine/core/text/patterns.h"

#include <stdlib.h>
#include <string.h>

struct script_reader {
    struct torch_zip zip;
    struct archived_script *script;
    size_t text_bytes; /* read so far */
};

/* NULL on failure. */
static const char *read_text(struct script_reader *reader, const char *path, struct error *error)
{
    struct archive_entry entry;
    if (!archive_find(reader->zip.archive, path, &entry, error)) {
        return NULL;
    }
    if (entry.size_bytes > MAX_SCRIPT_SOURCE_BYTES - reader->text_bytes) {
        RAISE(error, ERROR_INVALID_CHECKPOINT, "the TorchScript source passes the limit of %d MiB",
              MAX_SCRIPT_SOURCE_BYTES / MEBIBYTE);
        return NULL;
    }
    reader->text_bytes += entry.size_bytes;
    char *text = REGION_NEW(&reader->zip.contents->region, char, entry.size_bytes + 1, error);
    if (!text || !archive_read(reader->zip.archive, &entry, text, error)) {
        return NULL;
    }
    if (strlen(text) != entry.size_bytes) {
        RAISE(error, ERROR_INVALID_CHECKPOINT, "the archive is damaged: %.200s is not text", path);
        return NULL;
    }
    return text;
}

static bool add_source(struct script_reader *reader, const char *path, struct error *error)
{
    struct archived_script *script = reader->script;
    struct region *region = &reader->zip.contents->region;
    struct script_source source = {
        .path = region_format(region, error, "%s", path + strlen(reader->zip.folder)),
    };
    source.text = source.path ? read_text(reader, path, error) : NULL;
    if (!source.text || !REGION_GROW(region, script->sources, script->source_count, error)) {
        return false;
    }
    script->sources[script->source_count++] = source;
    return contents_check_size(reader->zip.contents, error);
}

static bool read_entry(struct script_reader *reader, const char *path, struct error *error)
{
    if (!starts_with(path, reader->zip.folder)) {
        return true;
    }
    const char *name = path + strlen(reader->zip.folder);
    if (starts_with(name, "code/") && ends_with(name, ".py")) {
        return add_source(reader, path, error);
    }
    if (strcmp(name, "version") == 0 || strcmp(name, ".data/version") == 0) {
        const char *text = read_text(reader, path, error);
        reader->script->version = text ? strtoll(text, NULL, 10) : 0;
        return text != NULL;
    }
    return true;
}

static bool read_constants(struct script_reader *reader, struct error *error)
{
    struct contents *contents = reader->zip.contents;
    contents_begin_file(contents);
    const struct object *constants = torch_zip_read_pickle(&reader->zip, "constants", error);
    if (!constants || !torch_zip_read_storages(&reader->zip, "constants", error)) {
        return false;
    }
    reader->script->constants = constants;
    return torch_list_script_constants(contents, constants, error);
}

/* Only the example's shapes and types matter, so its elements are not read. */
static bool read_example(struct script_reader *reader, struct error *error)
{
    struct contents *contents = reader->zip.contents;
    const char *path =
        region_format(&contents->region, error, "%straced_inputs.pkl", reader->zip.folder);
    if (!path || !archive_contains(reader->zip.archive, path)) {
        return path != NULL;
    }
    contents_begin_file(contents);
    const struct object *by_method = torch_zip_read_pickle(&reader->zip, "traced_inputs", error);
    reader->script->example = object_get(by_method, "forward");
    return by_method != NULL;
}

bool script_archive_read(struct contents *contents, const struct source_file *file,
                         struct error *error)
{
    struct script_reader reader = {
        .zip = {contents, file->zip, .label = ""},
        .script = REGION_NEW(&contents->region, struct archived_script, 1, error),
    };
    contents->checkpoint.script = reader.script;
    bool ok = reader.script && torch_zip_read_data(&reader.zip, error) &&
              read_constants(&reader, error) && read_example(&reader, error);
    for (uint64_t index = 0; ok && index < file->zip->entry_count; index++) {
        ok = read_entry(&reader, archive_entry_name(file->zip, index), error);
    }
    return ok;
}
