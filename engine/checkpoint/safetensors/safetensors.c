/* A safetensors file: the size of a JSON header in 8 bytes, the header, then the tensors' data with
 * no gaps or overlaps. Each tensor is a storage of its own. */
#include "engine/checkpoint/safetensors/safetensors.h"

#include "engine/checkpoint/io/json_range.h"
#include "engine/checkpoint/named.h"
#include "engine/checkpoint/refusals.h"
#include "engine/core/allocate.h"
#include "engine/core/text/patterns.h"
#include "engine/json/json_memory.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct header_entry {
    const char *name;
    struct tensor layout;
    json_int_t start_bytes; /* these two count from the end of the header */
    json_int_t end_bytes;
    size_t position; /* in the header */
};

struct header {
    struct header_entry *entries;
    size_t entry_count;
};

static bool parse_dtype(const char *name, enum dtype *dtype, struct error *error)
{
    static const char *const names[DTYPE_COUNT] = {
        [DTYPE_FP32] = "F32",   [DTYPE_FP16] = "F16",   [DTYPE_BF16] = "BF16",
        [DTYPE_FP64] = "F64",   [DTYPE_INT64] = "I64",  [DTYPE_INT32] = "I32",
        [DTYPE_INT16] = "I16",  [DTYPE_INT8] = "I8",    [DTYPE_UINT64] = "U64",
        [DTYPE_UINT32] = "U32", [DTYPE_UINT16] = "U16", [DTYPE_UINT8] = "U8",
        [DTYPE_BOOL] = "BOOL",
    };
    const char *const *found = FIND_NAMED(name, names);
    if (found) {
        *dtype = (enum dtype)(found - names);
        return true;
    }
    if (strcmp(name, "C64") == 0) {
        return FAIL(error, ERROR_UNSUPPORTED_OPERATION, REFUSAL_COMPLEX);
    }
    RAISE(error, ERROR_UNSUPPORTED_OPERATION, REFUSAL_DTYPE, name);
    if (starts_with(name, "F8_")) {
        error_append(error, " (it is a float8 type)");
    }
    return false;
}

static bool parse_shape(const json_t *sizes, struct shape *shape, struct error *error)
{
    size_t rank = json_array_size(sizes);
    if (rank > MAX_RANK) {
        return FAIL(error, ERROR_UNSUPPORTED_OPERATION, REFUSAL_RANK, rank, MAX_RANK);
    }
    *shape = (struct shape){.rank = (int)rank};
    bool has_integers = json_is_array(sizes);
    for (size_t axis = 0; axis < rank; axis++) {
        const json_t *size = json_array_get(sizes, axis);
        has_integers = has_integers && json_is_integer(size);
        shape->dims[axis] = json_integer_value(size);
    }
    if (!has_integers) {
        return FAIL(error, ERROR_INVALID_CHECKPOINT, "the shape is not a list of integers");
    }
    if (!shape_is_valid(shape)) {
        return FAIL(error, ERROR_INVALID_LAYOUT, "the shape %s is negative or overflows",
                    shape_text(shape).text);
    }
    return true;
}

static bool parse_entry(json_t *description, struct header_entry *entry, struct error *error)
{
    const char *dtype_text;
    json_t *sizes;
    json_error_t cause;
    json_watch_memory();
    int status =
        json_unpack_ex(description, &cause, 0, "{s:s, s:o, s:[II!]}", "dtype", &dtype_text, "shape",
                       &sizes, "data_offsets", &entry->start_bytes, &entry->end_bytes);
    if (!JSON_HAD_MEMORY(error)) {
        return false;
    }
    if (status != 0) {
        return FAIL(error, ERROR_INVALID_CHECKPOINT, "its entry in the header is damaged: %s",
                    cause.text);
    }
    enum dtype dtype;
    struct shape shape;
    if (!parse_dtype(dtype_text, &dtype, error) || !parse_shape(sizes, &shape, error)) {
        return false;
    }
    entry->layout = tensor_layout(dtype, shape);
    size_t size_bytes = tensor_size_bytes(&entry->layout);
    if (entry->start_bytes < 0 || entry->end_bytes < entry->start_bytes ||
        (size_t)(entry->end_bytes - entry->start_bytes) != size_bytes) {
        return FAIL(error, ERROR_INVALID_LAYOUT,
                    "%s %s takes %zu bytes, but its data_offsets are [%lld, %lld]",
                    dtype_name(dtype), shape_text(&shape).text, size_bytes, entry->start_bytes,
                    entry->end_bytes);
    }
    return true;
}

static int compare_places(const void *left_entry, const void *right_entry)
{
    const struct header_entry *left = left_entry;
    const struct header_entry *right = right_entry;
    if (left->start_bytes != right->start_bytes) {
        return left->start_bytes < right->start_bytes ? -1 : 1;
    }
    if (left->end_bytes != right->end_bytes) {
        return left->end_bytes < right->end_bytes ? -1 : 1;
    }
    return (left->position > right->position) - (left->position < right->position);
}

/* Leaves the entries in the order of their data. */
static bool parse_header(json_t *document, struct header *header, struct error *error)
{
    json_object_del(document, "__metadata__");
    header->entries = ALLOCATE(struct header_entry, json_object_size(document), error);
    if (!header->entries) {
        return false;
    }
    for (void *item = json_object_iter(document); item;
         item = json_object_iter_next(document, item)) {
        struct header_entry *entry = &header->entries[header->entry_count];
        entry->name = json_object_iter_key(item);
        entry->position = header->entry_count++;
        if (!parse_entry(json_object_iter_value(item), entry, error)) {
            error_add_context(error, "tensor \"%.200s\"", entry->name);
            return false;
        }
    }
    qsort(header->entries, header->entry_count, sizeof *header->entries, compare_places);
    return true;
}

static bool check_places(const struct header *header, uint64_t data_bytes, struct error *error)
{
    json_int_t end_bytes = 0;
    for (size_t i = 0; i < header->entry_count; i++) {
        const struct header_entry *entry = &header->entries[i];
        if (entry->start_bytes != end_bytes) {
            return FAIL(error, ERROR_INVALID_LAYOUT, "tensor \"%.200s\": its data %s", entry->name,
                        entry->start_bytes < end_bytes ? "overlaps another tensor's"
                                                       : "comes after a gap");
        }
        end_bytes = entry->end_bytes;
    }
    if ((uint64_t)end_bytes < data_bytes) {
        return FAIL(error, ERROR_INVALID_CHECKPOINT,
                    "the file is damaged: %" PRIu64 " bytes follow its last tensor",
                    data_bytes - (uint64_t)end_bytes);
    }
    return byte_range_check_left((uint64_t)end_bytes, data_bytes, error);
}

static bool read_tensors(struct contents *contents, const struct header *header,
                         const struct byte_range *data, const char *file_name, struct error *error)
{
    const char *path = region_format(&contents->region, error, "%s", file_name);
    bool ok = path != NULL;
    for (size_t i = 0; ok && i < header->entry_count; i++) {
        const struct header_entry *entry = &header->entries[i];
        ok = contents_add_lone_tensor(contents, entry->name, path, entry->layout, error) != NULL;
    }
    return ok && contents_read_adjacent_storages(contents, data, error);
}

/* The three highest bytes of the header's size are zero, and the header is a JSON object. */
bool safetensors_matches(const struct source_file *file)
{
    return source_file_has(file, 5, SPAN("\0\0\0{"));
}

bool safetensors_read(struct contents *contents, const struct source_file *file,
                      struct error *error)
{
    struct byte_range range = file->range;
    struct byte_range text = range;
    if (!byte_range_read(&range, 0, &text.size_bytes, sizeof text.size_bytes, error) ||
        !byte_range_check_left(text.size_bytes, range.size_bytes - sizeof text.size_bytes, error)) {
        return false;
    }
    text.start_bytes += sizeof text.size_bytes;
    struct byte_range data = {
        .descriptor = range.descriptor,
        .start_bytes = text.start_bytes + text.size_bytes,
        .size_bytes = range.size_bytes - sizeof text.size_bytes - text.size_bytes,
    };
    json_t *document = json_range_parse(&text, 0, "the safetensors header", error);
    struct header header = {0};
    bool is_read = document && parse_header(document, &header, error) &&
                   check_places(&header, data.size_bytes, error) &&
                   read_tensors(contents, &header, &data, file->name, error);
    free(header.entries);
    json_decref(document);
    return is_read;
}
