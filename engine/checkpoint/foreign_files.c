#include "engine/checkpoint/foreign_files.h"

#include "engine/checkpoint/io/archive.h"
#include "engine/core/allocate.h"
#include "engine/core/text/utf8.h"

#include <string.h>

enum {
    /* Even a safetensors file has 8 bytes of size before its header. */
    SHORTEST_FILE_BYTES = 9
};

struct signature {
    size_t offset_bytes;
    struct span bytes;
    const char *description;
    const char *command; /* that makes a model of it, or NULL */
};

#define UNPACK_FIRST "; unpack it and give the checkpoint inside"
#define USE_PYTORCH ", not a PyTorch file; use the model's PyTorch or safetensors weights"
#define SAVE_AGAIN "; load it with PyTorch and save it again"

static const struct signature foreign_signatures[] = {
    {0, SPAN_INITIALISER("version https://git-lfs"),
     "a Git LFS pointer, not the model; run `git lfs pull` to fetch the weights", "git lfs pull"},
    {0, SPAN_INITIALISER("/annex/objects/"),
     "a git-annex pointer, not the model; run `git annex get` to fetch the weights",
     "git annex get"},
    {0, SPAN_INITIALISER("\x1f\x8b"), "compressed with gzip" UNPACK_FIRST, "gzip"},
    {0, SPAN_INITIALISER("BZh"), "compressed with bzip2" UNPACK_FIRST, "bzip2"},
    {0, SPAN_INITIALISER("\3757zXZ"), "compressed with xz" UNPACK_FIRST, "xz"},
    {0, SPAN_INITIALISER("\x28\xb5\x2f\xfd"), "compressed with Zstandard" UNPACK_FIRST, "zstd"},
    {0, SPAN_INITIALISER("7z\xbc\xaf"), "a 7-Zip archive" UNPACK_FIRST, NULL},
    {0, SPAN_INITIALISER("Rar!"), "a RAR archive" UNPACK_FIRST, NULL},
    {257, SPAN_INITIALISER("ustar"),
     "a tar archive" UNPACK_FIRST " (or, if PyTorch 0.1 wrote it, load it and save it again)",
     "tar"},
    {0, SPAN_INITIALISER("GGUF"), "a GGUF model" USE_PYTORCH, NULL},
    {0, SPAN_INITIALISER("\x89HDF"), "an HDF5 file, such as Keras writes" USE_PYTORCH, NULL},
    {4, SPAN_INITIALISER("TFL3"), "a TensorFlow Lite model" USE_PYTORCH, NULL},
    {4, SPAN_INITIALISER("ET12"), "an ExecuTorch program" USE_PYTORCH, NULL},
    {0, SPAN_INITIALISER("\x93NUMPY"),
     "a NumPy .npy array, which has no name; save all the weights with np.savez or torch.save",
     NULL},
    {0, SPAN_INITIALISER("\x89PNG"), "a PNG image, not a model", NULL},
    {0, SPAN_INITIALISER("\xff\xd8\xff"), "a JPEG image, not a model", NULL},
    {0, SPAN_INITIALISER("L119547037146038801333356L"),
     "a checkpoint in pickle protocol 0 or 1" SAVE_AGAIN, NULL},
};

static const char *describe_zip(const struct archive *zip, const char **command)
{
    if (archive_has_file(zip, "*.npy")) {
        return "a zip archive of NumPy arrays and other files; save the arrays alone, with "
               "np.savez";
    }
    if (archive_has_file(zip, "*.h5")) {
        return "a Keras model, not a PyTorch file; use the model's PyTorch weights";
    }
    for (uint64_t index = 0; index < zip->entry_count; index++) {
        if (file_format_by_name(last_component(archive_entry_name(zip, index)), NULL)) {
            *command = "unzip";
            return "a zip archive with model files inside; unzip it first";
        }
    }
    return "a zip archive with no data.pkl, so torch.save did not write it";
}

static bool is_text(struct span head)
{
    for (size_t i = 0; i < head.size_bytes; i++) {
        char byte = head.bytes[i];
        if ((unsigned char)byte < ' ' && byte != '\t' && byte != '\r' && byte != '\n') {
            return false;
        }
    }
    return true;
}

char source_file_first_character(const struct source_file *file)
{
    const char *text = is_text(file->head) ? utf8_without_bom(file->head).bytes : "";
    return text[strspn(text, " \t\r\n")];
}

/* A protocol buffer whose field 1 is a small number, the IR version, before a likely field. */
static bool is_onnx(const char *head)
{
    static const char next_fields[] = {0x12, 0x1a, 0x22, 0x28, 0x32, 0x3a, 0x42};
    return head[0] == 0x08 && head[1] > 0 && head[1] < 32 &&
           memchr(next_fields, head[2], sizeof next_fields);
}

static const char *describe(const struct source_file *file, const char **command)
{
    static const char zeros[HEAD_BYTES];
    struct span head = file->head;
    if (file->zip) {
        return describe_zip(file->zip, command);
    }
    if (head.size_bytes == 0) {
        return "empty; download or save it again";
    }
    for (size_t i = 0; i < COUNT_OF(foreign_signatures); i++) {
        if (source_file_has(file, foreign_signatures[i].offset_bytes,
                            foreign_signatures[i].bytes)) {
            *command = foreign_signatures[i].command;
            return foreign_signatures[i].description;
        }
    }
    if (head.size_bytes < SHORTEST_FILE_BYTES) {
        return "too short to be a checkpoint, perhaps truncated; download or save it again";
    }
    if (memcmp(head.bytes, zeros, sizeof zeros) == 0) {
        return "all zeros at its start, as an unfinished download leaves it; download it again";
    }
    if (is_onnx(head.bytes)) {
        return "an ONNX model" USE_PYTORCH;
    }
    if (source_file_first_character(file) == '<') {
        return strcasestr(head.bytes, "html")
                   ? "an HTML page, not the model; download it again, from the link to the raw file"
                   : "an XML or HTML document, not the model; it may hold a download's error "
                     "message";
    }
    return is_text(head)
               ? "text, not a checkpoint; if it was downloaded, it may hold the server's error"
               : "not a checkpoint: it is neither torch.save's output nor safetensors";
}

bool foreign_file_refuse(const struct source_file *file, struct error *error)
{
    const char *command = NULL;
    RAISE(error, ERROR_INVALID_CHECKPOINT, "the file is %s", describe(file, &command));
    if (command) {
        error->remedy = remedy_of(REMEDY_FILE_COMMAND, NULL, command);
    }
    return false;
}
