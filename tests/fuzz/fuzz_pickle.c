/* A bare pickle, whose storages are all taken to exist and hold zeros. */
#include "engine/checkpoint/pickle/pickle.h"
#include "engine/checkpoint/torch/tensor_walk.h"
#include "tests/fuzz/models/checkpoints.h"

#include <string.h>

enum {
    MAX_STORAGE_BYTES = 256 * 1024
};

static bool make_storages(struct contents *contents, struct error *error)
{
    if (!byte_range_check_left(contents_file_storage_bytes(contents), MAX_STORAGE_BYTES, error) ||
        !contents_allocate_storages(contents, error)) {
        return false;
    }
    for (struct storage *storage = contents->file_storages; storage; storage = storage->next) {
        memset(storage->buffer->data, 0, storage->size_bytes);
    }
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    struct byte_range range = range_of_bytes(data, size_bytes);
    struct stream stream = stream_of_range(&range);
    struct contents contents = {0};
    struct error error = {0};
    const struct object *root = pickle_read(&contents, &stream, &error);
    if (root && make_storages(&contents, &error) && torch_list_tensors(&contents, root, &error)) {
        use_checkpoint(&contents.checkpoint);
    } else {
        require_refusal(&error);
    }
    contents_release(&contents);
    require_no_buffers();
    return 0;
}
