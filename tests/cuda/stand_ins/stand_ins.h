/* Controls the CPU stand-ins for the CUDA runtime, cuBLASLt, cuDNN and NVRTC. Linking
 * brine_cuda_stand_ins in place of cudart is enough to use them. They are strict: a breach of a
 * rule is described on standard error, is counted, and returns the status that the real library
 * would.
 *
 * Every function here may be called from any thread. A name in brackets is an environment variable
 * that sets the same thing when the program or module is loaded; a flag's value is 0 or 1. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    STAND_IN_MAX_DEVICES = 8
};

/* Where a fault is planted. */
enum fault_site {
    FAULT_NOWHERE,
    FAULT_IN_FIRST_ALGORITHM, /* the one that cuBLASLt ranks first */
    FAULT_IN_FUSED_MATMUL,    /* one with an epilogue or a residual */
    FAULT_IN_SPLIT_MATMUL,    /* from bf16 to fp32 */
    FAULT_IN_EVERY_MATMUL,
    FAULT_IN_FIRST_ENGINE, /* the one that cuDNN ranks first for a convolution */
    FAULT_IN_FUSED_CONVOLUTION,
    FAULT_IN_EVERY_CONVOLUTION,
    FAULT_IN_FUSED_ATTENTION,
    FAULT_IN_REPLAY,                /* a graph leaves out its last launch, whatever the kind */
    FAULT_IN_OWN_KERNEL,            /* layer norm does nothing, whatever the kind */
    FAULT_IN_TENSOR_CORE_ATTENTION, /* Brine's own does nothing, whatever the kind */
};

/* What it does to the output. */
enum fault_kind {
    FAULT_SCALES,      /* all of it is too large by fault_size */
    FAULT_MIXES_ROWS,  /* the first row repeats the second */
    FAULT_SKIPS_ROW,   /* the first row keeps what the memory held */
    FAULT_REFUSES_RUN, /* the launch fails */
};

struct stand_in_settings {
    int device_count;       /* 2; 0 gives cudaErrorNoDevice [STAND_IN_DEVICE_COUNT] */
    bool has_no_driver;     /* [STAND_IN_NO_DRIVER] */
    int compute_capability; /* 90 (H100), 89 (L4), 86, 80 (A100), 75 (T4) [STAND_IN_CAPABILITY] */
    size_t device_memory_bytes; /* of each device; 80 GiB [STAND_IN_MEMORY_BYTES] */

    /* Calls are checked, but nothing is computed and device memory is neither filled nor copied:
     * what is copied back to the host is zeros. [STAND_IN_CHECKS_ONLY] */
    bool checks_only;

    /* cuBLASLt finds no algorithm unless the epilogue is the default. [STAND_IN_NO_EPILOGUES] */
    bool refuses_fused_epilogues;
    size_t
        matmul_workspace_bytes; /* that every algorithm needs [STAND_IN_MATMUL_WORKSPACE_BYTES] */

    /* cuDNN's heuristics leave out engines compiled at run time, and so all fused attention.
     * [STAND_IN_HIDE_COMPILED_ENGINES] */
    bool hides_compiled_engines;

    /* A plan for such an engine is taken on the word of cuDNN's heuristics, which saves a second,
     * and NVRTC is not run on generated source. Otherwise each distinct plan or source is compiled
     * once in a process. [STAND_IN_SKIP_COMPILATION] */
    bool skips_compilation;

    /* A fused ReLU turns a NaN into zero: cuBLASLt's, and cuDNN's even when told to keep it. */
    bool relu_loses_nan;

    bool has_newer_nvrtc; /* it gives the next minor version as its own */

    enum fault_site fault_site; /* [STAND_IN_FAULT_SITE, by its number] */
    enum fault_kind fault_kind;
    float fault_size; /* 0.25 */

    /* Unless this is 0, events read a clock that runs by each launch's arithmetic, which tensor
     * cores do this many times as fast. [STAND_IN_TENSOR_CORE_SPEEDUP] */
    double tensor_core_speedup;
    int fastest_engine_rank; /* on that clock, it takes half the time of the other engines */
};

/* Change a copy of the settings, then apply it. */
struct stand_in_settings stand_in_settings(void);
void stand_in_configure(struct stand_in_settings settings);

/* Changes one setting: CONFIGURE(device_count, 1). */
#define CONFIGURE(field, value)                                 \
    do {                                                        \
        struct stand_in_settings changed = stand_in_settings(); \
        changed.field = (value);                                \
        stand_in_configure(changed);                            \
    } while (0)

/* Calls that can fail, which is all but cudaGetLastError and those that name errors. A function is
 * named as in its header, such as "cudaMalloc"; a kernel launch is "cudaLaunchKernel". */
int64_t stand_in_call_count(void);
int64_t stand_in_calls_to(const char *function);

/* Makes the nth call from now fail, once, with a status that is not sticky: 1 is the next and 0
 * cancels. A call that releases something still releases it. [STAND_IN_FAIL_CALL] */
void stand_in_fail_call(int64_t nth);

/* The same, counting only calls to one function. [STAND_IN_FAIL_CALL with STAND_IN_FAIL_FUNCTION]
 */
void stand_in_fail_call_to(const char *function, int64_t nth);

/* The function that has been made to fail since the last of those two requests, or NULL. */
const char *stand_in_failed_function(void);

/* The nth cudaStreamSynchronize from now finds cudaErrorIllegalAddress, as does every later call on
 * that device. Calls that release something still release it. [STAND_IN_STICKY_AT_SYNC] */
void stand_in_raise_sticky_error(int64_t nth_synchronisation);

/* What a restart of the process would do for the devices. */
void stand_in_clear_sticky_errors(void);

/* While held, finalising a plan for fused attention blocks. [STAND_IN_HOLD_ATTENTION_FILE names a
 * file, and plans are held for as long as it exists] */
void stand_in_hold_attention_plans(bool is_held);
int stand_in_waiting_attention_plans(void);

/* What has been created and not yet released, on all devices. */
struct stand_in_resources {
    int64_t device_allocations;
    int64_t device_bytes;
    int64_t pinned_allocations;
    int64_t pinned_bytes;
    int64_t streams;
    int64_t events;
    int64_t graphs;      /* captured and instantiated */
    int64_t handles;     /* cuBLASLt's and cuDNN's */
    int64_t descriptors; /* likewise */
};

struct stand_in_resources stand_in_live_resources(void);

/* All of those but the bytes, and modules and NVRTC's programs, added up. */
int64_t stand_in_live_count(void);

/* Work that devices have run, whether directly or in a graph. It counts in checks_only too. */
struct stand_in_work_done {
    int64_t kernels;
    int64_t matmuls;
    int64_t convolutions;
    int64_t fused_attentions;
    int64_t split_matmuls;      /* these three are among those */
    int64_t fast_operations;    /* by the engine of fastest_engine_rank */
    int64_t spoiled_operations; /* by a planted fault */
};

struct stand_in_work_done stand_in_work_done(void);

/* The copies that have been enqueued between the host and the devices. */
struct stand_in_transfers {
    int64_t uploads;
    int64_t uploaded_bytes;
    int64_t pageable_bytes; /* of those: the driver would first copy them once more */
    int64_t downloaded_bytes;
};

struct stand_in_transfers stand_in_transfers(void);

/* [STAND_IN_ABORT_ON_VIOLATION makes the first one end the process] */
int64_t stand_in_violation_count(void);

/* Whether the description of the latest violation contains the text. */
bool stand_in_last_violation_has(const char *text);

/* [STAND_IN_REPORT_FILE names a file that is written at exit or unloading, with a "name count" line
 * for `violations`, `live`, `calls`, each field of stand_in_work_done and each function called] */
