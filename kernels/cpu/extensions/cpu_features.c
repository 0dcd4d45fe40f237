#include "kernels/cpu/extensions/cpu_features.h"

#include <errno.h>

#ifdef __x86_64__

#include <cpuid.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The registers that the operating system saves, as bits of XCR0. */
enum {
    TILE_DATA_COMPONENT = 18,
    SAVES_AVX = 0x6,
    SAVES_AVX512 = 0xe6,
    SAVES_TILES = 1 << 17 | 1 << TILE_DATA_COMPONENT,
};

/* The compilers' cpuid.h differ in their names for these, or lack them. */
enum {
    LEAF_7_EDX_AMX_BF16 = 1 << 22,
    LEAF_7_EDX_AMX_TILE = 1 << 24,
    LEAF_7_EDX_AMX_INT8 = 1 << 25,
    LEAF_7_1_EAX_AVX_VNNI = 1 << 4,
    LEAF_7_1_EAX_AVX512_BF16 = 1 << 5,
};

struct leaf {
    unsigned eax;
    unsigned ebx;
    unsigned ecx;
    unsigned edx;
};

/* Zeros, if the processor has no such leaf. */
static struct leaf read_leaf(unsigned number, unsigned subleaf)
{
    struct leaf leaf = {0};
    __get_cpuid_count(number, subleaf, &leaf.eax, &leaf.ebx, &leaf.ecx, &leaf.edx);
    return leaf;
}

static bool has_all(unsigned bits, unsigned wanted)
{
    return (bits & wanted) == wanted;
}

/* The kernels use palette 1, with 8 tiles of 16 rows of 64 bytes. */
static bool has_full_tiles(void)
{
    struct leaf palette = read_leaf(0x1d, 1);
    return palette.ebx >> 16 >= 8 && (palette.ebx & 0xffff) >= 64 && (palette.ecx & 0xffff) >= 16;
}

static unsigned detected;

static void detect(void)
{
    if (!has_all(read_leaf(1, 0).ecx, bit_OSXSAVE | bit_AVX | bit_FMA)) {
        return;
    }
    unsigned saved;
    __asm__ volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");
    struct leaf first = read_leaf(7, 0);
    struct leaf second = first.eax >= 1 ? read_leaf(7, 1) : (struct leaf){0};
    if (!has_all(saved, SAVES_AVX) || !(first.ebx & bit_AVX2)) {
        return;
    }
    detected = CPU_AVX2 | (second.eax & LEAF_7_1_EAX_AVX_VNNI ? CPU_AVX_VNNI : 0);
    if (!has_all(saved, SAVES_AVX512) ||
        !has_all(first.ebx, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL)) {
        return;
    }
    detected |= CPU_AVX512 | (first.ecx & bit_AVX512VNNI ? CPU_AVX512_VNNI : 0) |
                (second.eax & LEAF_7_1_EAX_AVX512_BF16 ? CPU_AVX512_BF16 : 0);
    if (has_all(detected, CPU_AVX512_VNNI | CPU_AVX512_BF16) && has_all(saved, SAVES_TILES) &&
        (first.edx & LEAF_7_EDX_AMX_TILE) && has_full_tiles()) {
        detected |= (first.edx & LEAF_7_EDX_AMX_BF16 ? CPU_AMX_BF16 : 0) |
                    (first.edx & LEAF_7_EDX_AMX_INT8 ? CPU_AMX_INT8 : 0);
    }
}

unsigned cpu_features(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT; /* a hypervisor traps each CPUID */
    pthread_once(&once, detect);
    return detected;
}

/* Tiles add 8 KiB to a signal's frame, so Linux refuses if any thread has a signal stack too small
 * for that. Brine sets up none: its handlers run on the threads' own stacks. */
bool cpu_request_amx(void)
{
    const int request_permission = 0x1023; /* ARCH_REQ_XCOMP_PERM, from Linux 5.16 */
    return syscall(SYS_arch_prctl, request_permission, (unsigned long)TILE_DATA_COMPONENT) == 0;
}

#else

#include <sys/auxv.h>

unsigned cpu_features(void)
{
#ifdef __aarch64__
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? CPU_NEON_DOT : 0;
#else
    return 0;
#endif
}

bool cpu_request_amx(void)
{
    errno = ENOTSUP;
    return false;
}

#endif
