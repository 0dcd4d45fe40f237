/* Turns a checkpoint's 16-bit floats into FP32 a storage at a time, so that both forms of a model
 * are never in memory together. */
#include "engine/checkpoint/contents.h"

#include "engine/core/text/patterns.h"

/* True if every view of the storage has this type of 16-bit floats. */
static bool holds_only(const struct storage *storage, enum dtype dtype)
{
    bool is_uniform = dtype == DTYPE_FP16 || dtype == DTYPE_BF16;
    for (const struct storage_view *view = storage->newest_view; view; view = view->older) {
        is_uniform &= view->tensor.dtype == dtype;
    }
    return is_uniform;
}

static bool widen_storage(struct storage *storage, struct error *error)
{
    enum dtype dtype = storage->newest_view->tensor.dtype;
    struct tensor narrow =
        tensor_layout(dtype, SHAPE((int64_t)(storage->size_bytes / dtype_size_bytes(dtype))));
    narrow.buffer = storage->buffer;
    struct tensor wide;
    if (!tensor_to_dense_fp32(&narrow, &wide, error)) {
        return false;
    }
    buffer_release(storage->buffer);
    storage->buffer = wide.buffer;
    for (struct storage_view *view = storage->newest_view; view; view = view->older) {
        view->tensor.buffer = wide.buffer;
        view->tensor.dtype = DTYPE_FP32;
    }
    return true;
}

bool checkpoint_widen(struct checkpoint *checkpoint, const char *prefix, struct error *error)
{
    size_t growth_bytes = 0;
    for (size_t i = 0; i < checkpoint->tensor_count; i++) {
        struct checkpoint_tensor *named = &checkpoint->tensors[i];
        struct storage *storage = named->storage;
        if (!storage->is_considered && starts_with(named->name, prefix)) {
            storage->is_considered = true;
            storage->is_narrow = holds_only(storage, named->tensor.dtype);
            growth_bytes += storage->is_narrow ? storage->size_bytes : 0;
        }
    }
    bool ok = contents_check_fits((struct contents *)checkpoint, growth_bytes, error);
    for (size_t i = 0; i < checkpoint->tensor_count; i++) {
        struct checkpoint_tensor *named = &checkpoint->tensors[i];
        struct storage *storage = named->storage;
        if (ok && storage->is_narrow && storage->newest_view->tensor.dtype != DTYPE_FP32) {
            ok = widen_storage(storage, error);
        }
        if (storage->is_narrow && storage->newest_view->tensor.dtype == DTYPE_FP32) {
            named->tensor.buffer = storage->buffer;
            named->tensor.dtype = DTYPE_FP32;
        }
    }
    return ok;
}
