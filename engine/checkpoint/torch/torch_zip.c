/* What torch.save has written since PyTorch 1.6: a zip of one folder, which holds data.pkl and
 * data/KEY for each storage. The folder may have any name. */
#include "engine/checkpoint/torch/torch_zip.h"

#include "engine/checkpoint/pickle/pickle.h"
#include "engine/checkpoint/torch/tensor_walk.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

static const char pickle_name[] = "data.pkl";

static bool find_folder(struct torch_zip *file, struct error *error)
{
    const struct archive *archive = file->archive;
    for (uint64_t index = 0; index < archive->entry_count; index++) {
        const char *path = archive_entry_name(archive, index);
        const char *name = last_component(path);
        if (strcmp(name, pickle_name) != 0) {
            continue;
        }
        if (file->folder) {
            return FAIL(error, ERROR_INVALID_CHECKPOINT,
                        "the zip archive holds more than one checkpoint (%.200s%s and %.200s); zip "
                        "each folder on its own",
                        file->folder, pickle_name, path);
        }
        file->folder =
            region_format(&file->contents->region, error, "%.*s", (int)(name - path), path);
        if (!file->folder) {
            return false;
        }
    }
    return file->folder ||
           FAIL(error, ERROR_INVALID_CHECKPOINT,
                "the file is a zip archive with no data.pkl, so torch.save did not write it");
}

static bool consume_byte_order(struct stream *stream, void *context, struct error *error)
{
    bool *is_big_endian = context;
    char order[sizeof "little" + 1] = "";
    if (!stream_read(stream, order, MIN(stream->size_bytes, sizeof order - 1), error)) {
        return false;
    }
    *is_big_endian = strcmp(order, "big") == 0;
    if (!*is_big_endian && strcmp(order, "little") != 0) {
        return FAIL(error, ERROR_INVALID_CHECKPOINT, "the byte order is neither little nor big");
    }
    return true;
}

static bool consume_pickle(struct stream *stream, void *context, struct error *error)
{
    struct torch_zip *file = context;
    file->root = pickle_read(file->contents, stream, error);
    return file->root != NULL;
}

bool torch_zip_read_byte_order(struct contents *contents, struct archive *archive,
                               const char *folder, bool *is_big_endian, struct error *error)
{
    *is_big_endian = false; /* releases before 2.1 do not record it */
    const char *path = region_format(&contents->region, error, "%sbyteorder", folder);
    struct archive_entry entry;
    return path && (!archive_contains(archive, path) ||
                    (archive_find(archive, path, &entry, error) &&
                     archive_stream(archive, &entry, consume_byte_order, is_big_endian, error)));
}

const struct object *torch_zip_read_pickle(struct torch_zip *file, const char *stem,
                                           struct error *error)
{
    const char *path =
        region_format(&file->contents->region, error, "%s%s.pkl", file->folder, stem);
    struct archive_entry entry;
    bool is_read = path && archive_find(file->archive, path, &entry, error) &&
                   archive_stream(file->archive, &entry, consume_pickle, file, error);
    return is_read ? file->root : NULL;
}

static bool find_storage(struct torch_zip *file, const char *stem, struct storage *storage,
                         struct error *error)
{
    struct archive_entry *entry = &storage->entry;
    storage->path = region_format(&file->contents->region, error, "%s%s%s/%s", file->label,
                                  file->folder, stem, storage->key);
    if (!storage->path ||
        !archive_find(file->archive, storage->path + strlen(file->label), entry, error)) {
        return false;
    }
    if (entry->size_bytes != storage->size_bytes) {
        return FAIL(error, ERROR_INVALID_CHECKPOINT,
                    "the checkpoint is damaged: the storage %.200s holds %" PRIu64
                    " bytes, but the pickle says %" PRIu64,
                    storage->path, entry->size_bytes, storage->size_bytes);
    }
    return true;
}

bool torch_zip_read_storages(struct torch_zip *file, const char *stem, struct error *error)
{
    struct storage *first = file->contents->file_storages;
    bool ok = true;
    for (struct storage *storage = first; ok && storage; storage = storage->next) {
        ok = find_storage(file, stem, storage, error);
    }
    ok = ok && contents_read_storages(file->contents, file->archive, error);
    for (struct storage *each = first; ok && file->is_big_endian && each; each = each->next) {
        storage_swap_bytes(each);
    }
    return ok;
}

bool torch_zip_read_data(struct torch_zip *file, struct error *error)
{
    return find_folder(file, error) &&
           torch_zip_read_byte_order(file->contents, file->archive, file->folder,
                                     &file->is_big_endian, error) &&
           torch_zip_read_pickle(file, "data", error) &&
           torch_zip_read_storages(file, "data", error) &&
           torch_list_tensors(file->contents, file->root, error);
}

bool torch_zip_read_nested(struct contents *contents, struct archive *archive, const char *label,
                           struct error *error)
{
    struct torch_zip file = {contents, archive, .label = label};
    return torch_zip_read_data(&file, error);
}

bool torch_zip_read(struct contents *contents, const struct source_file *file, struct error *error)
{
    return torch_zip_read_nested(contents, file->zip, "", error);
}
