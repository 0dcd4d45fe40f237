#include "tests/fuzz/models/checkpoints.h"

#include "engine/checkpoint/tensor_stats.h"
#include "engine/core/allocate.h"
#include "engine/import/files/model_files.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* A view may repeat its storage so often that adding it up would stall the fuzzer. */
enum {
    MAX_SUMMED_ELEMENT_COUNT = 16 * 1024
};

struct byte_range range_of_bytes(const uint8_t *data, size_t size_bytes)
{
    static int descriptor = -1;
    if (descriptor < 0) {
        descriptor = memfd_create("input", MFD_CLOEXEC);
    }
    REQUIRE(pwrite(descriptor, data, size_bytes, 0) == (ssize_t)size_bytes);
    REQUIRE(ftruncate(descriptor, (off_t)size_bytes) == 0);
    return (struct byte_range){.descriptor = descriptor, .size_bytes = size_bytes};
}

static void require_within_buffer(const struct tensor *tensor)
{
    int64_t last_index[MAX_RANK];
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        last_index[axis] = tensor->shape.dims[axis] - 1;
    }
    const char *start = tensor->buffer->data;
    const char *last = tensor_element(tensor, last_index);
    REQUIRE((const char *)tensor_data(tensor) >= start);
    REQUIRE(last + dtype_size_bytes(tensor->dtype) <= start + tensor->buffer->size_bytes);
}

static void read_values(const struct checkpoint *checkpoint)
{
    int64_t total_count = 0;
    for (size_t i = 0; i < checkpoint->tensor_count; i++) {
        const struct tensor *tensor = &checkpoint->tensors[i].tensor;
        REQUIRE(shape_is_valid(&tensor->shape));
        int64_t count = shape_element_count(&tensor->shape);
        if (count > 0) {
            require_within_buffer(tensor);
        }
        if (total_count <= MAX_SUMMED_ELEMENT_COUNT) {
            total_count += count;
        }
    }
    if (total_count <= MAX_SUMMED_ELEMENT_COUNT) {
        struct error error;
        struct tensor_stats *stats = checkpoint_stats(checkpoint, &error);
        REQUIRE(stats);
        free(stats);
    }
}

void use_checkpoint(struct checkpoint *checkpoint)
{
    read_values(checkpoint);

    /* A stated shape spares the search for one, which is too slow to fuzz. */
    static const char *const shapes[] = {"[2, 8]", "[2, 3, 8]", "[2, 3, 8, 8]"};
    json_t *shape = json_loads(shapes[checkpoint->tensor_count % COUNT_OF(shapes)], 0, NULL);
    struct model_files files = {.checkpoint = checkpoint};
    files.settings.values[SETTING_INPUT_SHAPE] = shape;

    struct error error = {0};
    struct model_definition *definition = import_model(&files, &error);
    if (!definition) {
        require_refusal(&error);
    }
    model_definition_destroy(definition);
    json_decref(shape);
}

void read_and_use_file(const uint8_t *data, size_t size_bytes)
{
    struct contents contents = {0};
    struct error error = {0};
    if (file_format_read(&contents, range_of_bytes(data, size_bytes), "input", NULL, &error)) {
        use_checkpoint(&contents.checkpoint);
    } else {
        require_refusal(&error);
    }
    contents_release(&contents);
    require_no_buffers();
}
