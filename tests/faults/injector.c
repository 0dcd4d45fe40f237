#include "tests/faults/injector.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* The real allocator is AddressSanitizer's if that is there, and otherwise the C library's. */
/* NOLINTBEGIN(clang-diagnostic-reserved-*, readability-inconsistent-declaration-parameter-name) */
void *__libc_malloc(size_t size_bytes);
void *__libc_calloc(size_t count, size_t item_bytes);
void *__libc_realloc(void *block, size_t size_bytes);
void *__libc_memalign(size_t alignment_bytes, size_t size_bytes);
void __libc_free(void *block);
__attribute__((weak)) __typeof__(__libc_malloc) __interceptor_malloc;
__attribute__((weak)) __typeof__(__libc_calloc) __interceptor_calloc;
__attribute__((weak)) __typeof__(__libc_realloc) __interceptor_realloc;
__attribute__((weak)) __typeof__(__libc_memalign) __interceptor_memalign;
__attribute__((weak)) __typeof__(__libc_free) __interceptor_free;

#define REAL(name) (__interceptor_##name ? __interceptor_##name : __libc_##name)
#define SHOULD_FAIL() should_fail((uintptr_t)__builtin_return_address(0))

struct code_range {
    uintptr_t start;
    uintptr_t end;
};

static struct code_range caller_code[CALLER_COUNT];
static struct injector private_injector;
static struct injector *injector = &private_injector;

struct injector *own_injector(void)
{
    return injector;
}

static struct code_range code_of(const struct dl_phdr_info *object)
{
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X)) {
            return (struct code_range){start, start + segment->p_memsz};
        }
    }
    return (struct code_range){0};
}

static bool is_within(struct code_range code, uintptr_t address)
{
    return address >= code.start && address < code.end;
}

static int note_code(struct dl_phdr_info *object, size_t size_bytes, void *context)
{
    (void)size_bytes;
    (void)context;
    static const char *const libraries[CALLER_COUNT] = {
        [CALLER_JANSSON] = "/libjansson.so", [CALLER_LIBZIP] = "/libzip.so",
        [CALLER_ZLIB] = "/libz.so",          [CALLER_LIBJPEG] = "/libjpeg.so",
        [CALLER_LIBC] = "/libc.so",          [CALLER_MICROHTTPD] = "/libmicrohttpd.so",
    };
    for (int caller = 0; caller < CALLER_COUNT; caller++) {
        bool is_match = libraries[caller] ? strstr(object->dlpi_name, libraries[caller]) != NULL
                                          : !object->dlpi_name[0];
        if (is_match) {
            caller_code[caller] = code_of(object);
        }
    }
    return 0;
}

__attribute__((constructor)) static void start_injector(void)
{
    dl_iterate_phdr(note_code, NULL);
    const char *path = getenv(INJECTOR_FILE_VARIABLE);
    if (path) {
        int file = open(path, O_RDWR | O_CLOEXEC);
        void *shared = mmap(NULL, sizeof *injector, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        if (shared == MAP_FAILED) {
            abort();
        }
        close(file);
        injector = shared;
    }
}

static bool should_fail(uintptr_t return_address)
{
    for (int caller = 0; injector->is_armed && caller < CALLER_COUNT; caller++) {
        if (!is_within(caller_code[caller], return_address)) {
            continue;
        }
        long calls_left = injector->calls_left--;
        if (calls_left == 0) {
            injector->failed_caller = caller;
        }
        if (calls_left == 0 || (calls_left < 0 && injector->keeps_failing)) {
            errno = ENOMEM;
            return true;
        }
    }
    return false;
}

static void *counted(void *block)
{
    injector->block_count += block != NULL;
    return block;
}

void *malloc(size_t size_bytes)
{
    return SHOULD_FAIL() ? NULL : counted(REAL(malloc)(size_bytes));
}

void *calloc(size_t count, size_t item_bytes)
{
    return SHOULD_FAIL() ? NULL : counted(REAL(calloc)(count, item_bytes));
}

void *realloc(void *block, size_t size_bytes)
{
    if (SHOULD_FAIL()) {
        return NULL;
    }
    void *moved = REAL(realloc)(block, size_bytes);
    injector->block_count -= (moved || size_bytes == 0) && block != NULL;
    return counted(moved);
}

void *memalign(size_t alignment_bytes, size_t size_bytes)
{
    return SHOULD_FAIL() ? NULL : counted(REAL(memalign)(alignment_bytes, size_bytes));
}

void *aligned_alloc(size_t alignment_bytes, size_t size_bytes) __attribute__((alias("memalign")));

int posix_memalign(void **block, size_t alignment_bytes, size_t size_bytes)
{
    *block = SHOULD_FAIL() ? NULL : counted(REAL(memalign)(alignment_bytes, size_bytes));
    return *block ? 0 : ENOMEM;
}

/* AddressSanitizer's own versions of these two would go round malloc. */
static char *copy_text(const char *text, size_t length)
{
    char *copy = counted(REAL(calloc)(length + 1, 1));
    return copy ? memcpy(copy, text, length) : NULL;
}

char *strdup(const char *text)
{
    return SHOULD_FAIL() ? NULL : copy_text(text, strlen(text));
}

char *strndup(const char *text, size_t max_length)
{
    return SHOULD_FAIL() ? NULL : copy_text(text, strnlen(text, max_length));
}

void free(void *block)
{
    injector->block_count -= block != NULL;
    REAL(free)(block);
}

void *mmap(void *address, size_t size_bytes, int protection, int flags, int file, off_t offset)
{
    return SHOULD_FAIL() ? MAP_FAILED
                         : mmap64(address, size_bytes, protection, flags, file, offset);
}

/* For the leak that sweep.c describes. The count of blocks still shows any other. */
const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void)
{
    return "leak:libzip.so";
}
/* NOLINTEND(clang-diagnostic-reserved-*, readability-inconsistent-declaration-parameter-name) */
