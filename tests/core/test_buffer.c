#include "engine/core/allocate.h"
#include "engine/core/buffer.h"

#include <criterion/criterion.h>
#include <limits.h>
#include <string.h>

Test(buffer, the_memory_limit_refuses_and_then_recovers)
{
    struct error error;
    struct memory *memory = host_memory();
    memory->limit_bytes = 3 << 20;
    struct buffer *first = BUFFER_CREATE(memory, 2 << 20, "a test", &error);
    cr_assert_not_null(first);

    cr_assert_null(BUFFER_CREATE(memory, 2 << 20, "a test", &error));
    cr_assert_eq(error.code, ERROR_ALLOCATION_FAILED);
    cr_assert_eq(error.size_bytes, 2 << 20);
    cr_assert_eq(error.device.kind, DEVICE_CPU);
    cr_assert_str_eq(error.location.file, "tests/core/test_buffer.c");
    cr_assert_not_null(strstr(error.message, "cannot allocate 2 MiB on cpu:0 for a test"));

    buffer_release(first);
    struct buffer *second = BUFFER_CREATE(memory, 3 << 20, "a test", &error);
    cr_assert_not_null(second);
    buffer_release(second);
    cr_assert_eq(memory->used_bytes, 0);
}

/* The sizes cross several stretches of addresses, and the last needs one of its own. */
Test(buffer, those_on_huge_pages_stay_apart_and_are_counted)
{
    const size_t sizes_bytes[] = {100, 70001, 40 << 20, 65536, (30 << 20) + 1, 99999, 70 << 20};
    struct buffer *buffers[COUNT_OF(sizes_bytes)];
    struct error error;
    size_t total_bytes = 0;
    for (size_t i = 0; i < COUNT_OF(buffers); i++) {
        buffers[i] = buffer_create_on_huge_pages(sizes_bytes[i], "a test", HERE, &error);
        char *data = buffers[i]->data;
        data[0] = data[sizes_bytes[i] - 1] = (char)(i + 1);
        total_bytes += sizes_bytes[i];
    }
    cr_assert_eq(host_memory()->used_bytes, total_bytes);
    for (size_t i = 0; i < COUNT_OF(buffers); i++) {
        const char *data = buffers[i]->data;
        cr_expect(data[0] == (char)(i + 1) && data[sizes_bytes[i] - 1] == (char)(i + 1));
        buffer_release(buffers[i]);
    }
    cr_assert_eq(host_memory()->used_bytes, 0);
}

static void *refuse(struct memory *memory, size_t size_bytes, struct error_source *cause)
{
    (void)memory;
    (void)size_bytes;
    *cause = (struct error_source){ERROR_CUDA, 2, "out of memory"};
    return NULL;
}

Test(buffer, a_device_failure_keeps_its_cause)
{
    struct memory memory = {.device = {DEVICE_CUDA, 1}, .limit_bytes = 100, .allocate = refuse};
    struct error error;
    cr_assert_null(BUFFER_CREATE(&memory, 64, "a test", &error));
    cr_assert_eq(error.device.index, 1);
    cr_assert_eq(error.source.status, 2);
    cr_assert_eq(memory.used_bytes, 0);
}

Test(buffer, a_reference_count_never_wraps)
{
    struct error error;
    struct buffer *buffer = BUFFER_CREATE(host_memory(), 8, "a test", &error);
    buffer->references = UINT_MAX;
    cr_assert_not(buffer_retain(buffer, &error));
    cr_assert_eq(error.code, ERROR_REFCOUNT_OVERFLOW);
    cr_assert_eq(buffer->references, UINT_MAX);
    buffer->references = 1;
    buffer_release(buffer);
}
