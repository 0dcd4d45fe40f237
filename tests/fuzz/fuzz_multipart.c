/* A Content-Type on the first line, and then a multipart body. */
#include "api/wire/multipart.h"
#include "tests/fuzz/target.h"

#include <stdlib.h>
#include <string.h>

static struct span copy_of(const uint8_t *data, size_t size_bytes)
{
    const char *copy = (const char *)exact_copy(data, size_bytes);
    return (struct span){copy, size_bytes};
}

static bool lies_within(struct span inner, struct span outer)
{
    return outer.bytes <= inner.bytes && inner.size_bytes <= outer.size_bytes &&
           span_end(inner) <= span_end(outer);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    const uint8_t *line_end = memchr(data, '\n', size_bytes);
    if (!line_end) {
        return 0;
    }
    size_t type_bytes = (size_t)(line_end - data);
    struct upload form = {copy_of(line_end + 1, size_bytes - type_bytes - 1),
                          copy_of(data, type_bytes)};
    struct upload inputs[MAX_FORM_INPUT_COUNT];
    struct error error = {0};
    json_t *options = NULL;
    size_t count =
        multipart_find_inputs(&form, (const char *[]){"text", NULL}, inputs, &options, &error);
    json_decref(options);
    for (size_t i = 0; i < count; i++) {
        struct upload input = inputs[i];
        REQUIRE(lies_within(input.content, form.content));
        REQUIRE(lies_within(input.content_type, form.content));
        REQUIRE(!upload_has_type(&input, "text/plain") || !upload_has_type(&input, "image/png"));
    }
    if (count == 0) {
        require_refusal(&error);
    }
    free((char *)form.content.bytes);
    free((char *)form.content_type.bytes);
    return 0;
}
