#include "engine/checkpoint/contents.h"

#include "engine/checkpoint/bounds.h"
#include "engine/checkpoint/named.h"
#include "engine/core/allocate.h"
#include "engine/core/system/host.h"

#include <jansson.h>
#include <search.h>
#include <string.h>
#include <sys/param.h>

static const char storage_purpose[] = "the checkpoint's tensors";

void contents_begin_file(struct contents *contents)
{
    tree_release(contents->file_storages_by_key);
    contents->file_storages_by_key = NULL;
    contents->file_storages = NULL;
    contents->first_file_tensor = contents->checkpoint.tensor_count;
}

void contents_release(struct contents *contents)
{
    tree_release(contents->file_storages_by_key);
    for (struct storage *storage = contents->first_storage; storage; storage = storage->next) {
        buffer_release(storage->buffer);
    }
    json_decref(contents->checkpoint.program);
    region_release(&contents->region);
}

bool contents_check_size(const struct contents *contents, struct error *error)
{
    if (contents->region.used_bytes > MAX_STRUCTURE_BYTES) {
        return FAIL(error, ERROR_INVALID_CHECKPOINT,
                    "the checkpoint holds too many objects: they pass the limit of %d MiB; save "
                    "the state dict alone",
                    MAX_STRUCTURE_BYTES / MEBIBYTE);
    }
    return true;
}

struct storage *contents_add_storage(struct contents *contents, const char *key,
                                     uint64_t size_bytes, struct error *error)
{
    struct storage *storage = REGION_NEW(&contents->region, struct storage, 1, error);
    if (!storage) {
        return NULL;
    }
    *storage = (struct storage){.key = key, .path = key, .size_bytes = size_bytes};
    if (!tsearch(storage, &contents->file_storages_by_key, compare_named)) {
        raise_allocation_failure(error, HERE, host_memory()->device, sizeof *storage,
                                 "bookkeeping");
        return NULL;
    }
    if (contents->last_storage) {
        contents->last_storage->next = storage;
    } else {
        contents->first_storage = storage;
    }
    contents->last_storage = storage;
    if (!contents->file_storages) {
        contents->file_storages = storage;
    }
    return storage;
}

struct storage *contents_find_storage(const struct contents *contents, const char *key)
{
    struct storage **found = tfind(&key, &contents->file_storages_by_key, compare_named);
    return found ? *found : NULL;
}

struct storage_view *contents_add_view(struct contents *contents, struct storage *storage,
                                       struct tensor layout, struct error *error)
{
    struct storage_view *view = REGION_NEW(&contents->region, struct storage_view, 1, error);
    if (view) {
        *view = (struct storage_view){layout, storage, storage->newest_view};
        storage->newest_view = view;
    }
    return view;
}

uint64_t contents_file_storage_bytes(const struct contents *contents)
{
    uint64_t total_bytes = 0;
    for (struct storage *storage = contents->file_storages; storage; storage = storage->next) {
        if (__builtin_add_overflow(total_bytes, storage->size_bytes, &total_bytes)) {
            return UINT64_MAX;
        }
    }
    return total_bytes;
}

/* Linux grants more memory than it has, and kills the process that then fills it. */
bool contents_check_fits(const struct contents *contents, size_t needed_bytes, struct error *error)
{
    size_t machine_bytes = host_memory_bytes();
    if (needed_bytes <= machine_bytes &&
        contents->checkpoint.storage_bytes <= machine_bytes - needed_bytes) {
        return true;
    }
    raise_allocation_failure(error, HERE, host_memory()->device, needed_bytes, storage_purpose);
    error_append(error, " (this machine has %s)", size_text(machine_bytes).text);
    return false;
}

bool contents_allocate_storages(struct contents *contents, struct error *error)
{
    if (!contents_check_fits(contents, contents_file_storage_bytes(contents), error)) {
        return false;
    }
    for (struct storage *storage = contents->file_storages; storage; storage = storage->next) {
        storage->buffer = BUFFER_CREATE(host_memory(), storage->size_bytes, storage_purpose, error);
        if (!storage->buffer) {
            return false;
        }
        contents->checkpoint.storage_bytes += storage->size_bytes;
        for (struct storage_view *view = storage->newest_view; view; view = view->older) {
            view->tensor.buffer = storage->buffer;
        }
    }
    struct checkpoint_tensor *tensors = contents->checkpoint.tensors;
    for (size_t i = contents->first_file_tensor; i < contents->checkpoint.tensor_count; i++) {
        tensors[i].tensor.buffer = tensors[i].storage->buffer;
    }
    return true;
}

void storage_swap_bytes(const struct storage *storage)
{
    /* Only its tensors say how wide an untyped storage's elements are. */
    size_t element_bytes = 1;
    for (const struct storage_view *view = storage->newest_view; view; view = view->older) {
        element_bytes = MAX(element_bytes, dtype_size_bytes(view->tensor.dtype));
    }
    char *element = storage->buffer->data;
    for (size_t left = storage->size_bytes / element_bytes; left > 0; left--) {
        for (size_t low = 0, high = element_bytes - 1; low < high; low++, high--) {
            char kept = element[low];
            element[low] = element[high];
            element[high] = kept;
        }
        element += element_bytes;
    }
}

bool contents_add_tensor(struct contents *contents, const char *name,
                         const struct storage_view *view, struct error *error)
{
    struct checkpoint *checkpoint = &contents->checkpoint;
    if (checkpoint->tensor_count == MAX_TENSOR_COUNT) {
        return FAIL(error, ERROR_INVALID_CHECKPOINT,
                    "the checkpoint lists more tensors than the limit of %d", MAX_TENSOR_COUNT);
    }
    if (strlen(name) > MAX_NAME_BYTES) {
        return FAIL(error, ERROR_INVALID_CHECKPOINT,
                    "the tensor name \"%.60s...\" is longer than the limit of %d bytes", name,
                    MAX_NAME_BYTES);
    }
    const char *kept_name = region_format(&contents->region, error, "%s", name);
    if (!kept_name ||
        !REGION_GROW(&contents->region, checkpoint->tensors, checkpoint->tensor_count, error)) {
        return false;
    }
    checkpoint->tensors[checkpoint->tensor_count++] = (struct checkpoint_tensor){
        .name = kept_name,
        .storage_path = view->storage->path,
        .storage_element_count =
            (int64_t)(view->storage->size_bytes / dtype_size_bytes(view->tensor.dtype)),
        .saved_dtype = view->tensor.dtype,
        .tensor = view->tensor,
        .storage = view->storage,
    };
    return contents_check_size(contents, error);
}

struct storage *contents_add_lone_tensor(struct contents *contents, const char *name,
                                         const char *path, struct tensor layout,
                                         struct error *error)
{
    const char *key = region_format(&contents->region, error, "%s", name);
    struct storage *storage =
        key ? contents_add_storage(contents, key, tensor_size_bytes(&layout), error) : NULL;
    if (!storage) {
        return NULL;
    }
    storage->path = path;
    const struct storage_view *view = contents_add_view(contents, storage, layout, error);
    return view && contents_add_tensor(contents, name, view, error) ? storage : NULL;
}
