/* A JSON body with images in base64. */
#include "api/tasks/image_json.h"
#include "tests/fuzz/target.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    uint8_t *copy = exact_copy(data, size_bytes);
    struct span rest = span_at(copy, size_bytes);
    struct encoded_images images;
    struct error error = {0};
    bool is_found =
        image_json_find(rest, (const char *[]){"inputs", "image", NULL}, &images, &error);
    for (size_t i = 0; is_found && i < images.count; i++) {
        /* The parser needs the strings to lie in the body, in order. */
        struct span string = images.strings[i];
        REQUIRE(string.bytes >= rest.bytes && span_end(string) <= span_end(rest));
        rest = span_between(span_end(string), span_end(rest));
        struct span file;
        struct buffer *buffer = image_json_decode(string, &file, &error);
        if (buffer) {
            REQUIRE(file.size_bytes <= buffer->size_bytes);
        } else {
            require_refusal(&error);
        }
        buffer_release(buffer);
    }
    require_no_buffers();
    free(copy);
    return 0;
}
