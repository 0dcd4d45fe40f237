#include "engine/checkpoint/file_formats.h"

#include "engine/checkpoint/foreign_files.h"
#include "engine/checkpoint/io/archive.h"
#include "engine/checkpoint/jit/script_archive.h"
#include "engine/checkpoint/numpy/npz.h"
#include "engine/checkpoint/pt2/exported_archive.h"
#include "engine/checkpoint/safetensors/safetensors.h"
#include "engine/checkpoint/torch/torch_legacy.h"
#include "engine/checkpoint/torch/torch_zip.h"
#include "engine/core/allocate.h"

#include <strings.h>
#include <sys/param.h>

/* The first row that recognises a file reads it, so the zips that may hold a data.pkl of their own
 * come before torch.save's. */
static const struct file_format formats[] = {
    {"an exported program", .matches = exported_archive_matches, .extensions = {".pt2"}, .rank = 1,
     .read = exported_archive_read, .importer = IMPORTER_OF_EXPORTS},
    {"safetensors", .matches = safetensors_matches,
     .extensions = {".safetensors", ".safetensors.index.json"}, .rank = 2,
     .read = safetensors_read},
    {"a TorchScript archive", .zip_entry = "constants.pkl", .extensions = {".torchscript"},
     .rank = 3, .read = script_archive_read, .importer = IMPORTER_OF_TORCHSCRIPT},
    {"a TorchServe archive (.mar)", .zip_entry = "MANIFEST.json", .extensions = {".mar"}, .rank = 4,
     .is_packaging = true,
     .refusal = "which is a whole model; give its own path, with a name that ends in .mar",
     .remedy = {REMEDY_FILE_COMMAND, .value = "unzip"}},
    {"a torch.package archive", .zip_entry = "extern_modules",
     .refusal = "whose code Brine does not run; load the model and export it with torch.export"},
    {"torch.save's output", .zip_entry = "data.pkl",
     .extensions = {".pt", ".pth", ".pt.tar", ".pth.tar", ".ckpt", ".bin", ".bin.index.json"},
     .rank = 3, .read = torch_zip_read},
    {"a NumPy .npz archive", .matches = npz_matches, .extensions = {".npz"}, .rank = 5,
     .is_usually_data = true, .read = npz_read},
    {"torch.save's output from before PyTorch 1.6", .matches = torch_legacy_matches,
     .read = torch_legacy_read},
    {"a plain pickle", .matches = plain_pickle_matches, .read = plain_pickle_refuse},
    {"an index of shards", .matches = shard_index_matches, .read = shard_index_read},
};

static bool is_of_format(const struct source_file *file, const struct file_format *format)
{
    return format->matches ? format->matches(file)
                           : file->zip && archive_has_file(file->zip, format->zip_entry);
}

static bool read_source(struct contents *contents, const struct source_file *file,
                        struct error *error)
{
    const struct file_format *format = formats;
    while (!is_of_format(file, format)) {
        if (++format == formats + COUNT_OF(formats)) {
            return foreign_file_refuse(file, error);
        }
    }
    if (!format->read) {
        RAISE(error, ERROR_UNSUPPORTED_OPERATION, "the file is %s, %s", format->name,
              format->refusal);
        error->remedy = format->remedy;
        return false;
    }
    if (!file->path && format->importer != IMPORTER_OF_WEIGHTS) {
        return FAIL(error, ERROR_INVALID_CHECKPOINT,
                    "a shard is %s, which is a whole model; serve that file", format->name);
    }
    contents_begin_file(contents);
    contents->checkpoint.importer = format->importer;
    return format->read(contents, file, error);
}

bool file_format_read(struct contents *contents, struct byte_range range, const char *name,
                      const char *path, struct error *error)
{
    char head[HEAD_BYTES + 1] = "";
    struct source_file file = {range, name, path,
                               .head = {head, MIN(range.size_bytes, HEAD_BYTES)}};
    if (!byte_range_read(&range, 0, head, file.head.size_bytes, error)) {
        return false;
    }
    /* A safetensors file begins with a size, which can look like any signature. */
    bool is_zip =
        (source_file_has(&file, 0, SPAN("PK\3\4")) || source_file_has(&file, 0, SPAN("PK\5\6"))) &&
        !safetensors_matches(&file);
    if (!is_zip) {
        return read_source(contents, &file, error);
    }
    struct archive zip;
    if (!archive_open(&range, &zip, error)) {
        return false;
    }
    file.zip = &zip;
    bool is_read = read_source(contents, &file, error);
    archive_close(&zip);
    return is_read;
}

bool file_format_read_path(struct contents *contents, const char *path, const char *shard_name,
                           struct error *error)
{
    struct byte_range range;
    if (!byte_range_open(path, &range, error)) {
        return false;
    }
    bool is_read = shard_name
                       ? file_format_read(contents, range, shard_name, NULL, error)
                       : file_format_read(contents, range, last_component(path), path, error);
    byte_range_close(&range);
    return is_read;
}

const struct file_format *file_format_by_name(const char *file_name, size_t *stem_length)
{
    size_t length = strlen(file_name);
    for (const struct file_format *format = formats; format < formats + COUNT_OF(formats);
         format++) {
        for (const char *const *extension = format->extensions; *extension; extension++) {
            if (length > strlen(*extension) &&
                strcasecmp(file_name + length - strlen(*extension), *extension) == 0) {
                if (stem_length) {
                    *stem_length = length - strlen(*extension);
                }
                return format;
            }
        }
    }
    return NULL;
}

void file_format_append_extensions(struct error *error)
{
    const char *pending = NULL;
    const char *separator = "";
    for (const struct file_format *format = formats; format < formats + COUNT_OF(formats);
         format++) {
        for (const char *const *extension = format->extensions; format->read && *extension;
             extension++) {
            if (format->is_usually_data || strchr(*extension + 1, '.')) {
                continue;
            }
            if (pending) {
                error_append(error, "%s%s", separator, pending);
                separator = ", ";
            }
            pending = *extension;
        }
    }
    error_append(error, " or %s", pending);
}
