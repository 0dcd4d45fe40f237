/* Kernels that the project's tests run only on an emulation are compared with plain ones before
 * they serve, and are left out if they differ. */
#pragma once

#include "engine/backend/backend.h"
#include "kernels/cpu/cpu_kernels.h"

struct gemm_kernel {
    const struct cpu_kernels *kernels;
    enum gemm_method method;
};

/* Runs both kernels on the calling thread, on seeded numbers, with a bias and a residual. True if
 * no output differs by more than `bound` times their root mean square. In PRECISION_BF16, the
 * numbers are such as bf16 holds exactly. Without the memory to try, it is false. */
bool gemm_kernels_agree(struct gemm_kernel tried, struct gemm_kernel plain,
                        struct gemm_geometry geometry, enum precision precision, double bound);

/* The same for attention, on numbers that bf16 holds exactly. */
bool attention_kernels_agree(struct gemm_kernel tried, struct gemm_kernel plain, double bound);

/* The same for a block of a mobile network, which `plain` runs a layer at a time. */
bool chain_kernels_agree(const struct cpu_kernels *tried, const struct cpu_kernels *plain,
                         double bound);

/* A square window over an image of `side` by `side` pixels, padded by half the window. */
struct gemm_geometry sample_convolution(int64_t side, int64_t channels, int64_t filter_count,
                                        int64_t window_size, int64_t stride);

bool amx_agrees_in_int8(const struct cpu_kernels *kernels);

/* Records, for the log, why the back end goes without some kernels. */
void cpu_note_fallback(struct backend *backend, const char *kernels_name, const char *reason);

/* The last such note, or NULL. */
const char *cpu_fallback_note(const struct backend *backend);

/* Gives the back end the `plain` kernels, unless its own agree with those in each method. */
void cpu_admit_kernels(struct backend *backend, const struct cpu_kernels *plain);

/* Adds to the back end's features the AMX that its precision can use, if that passes its check. */
void cpu_admit_amx(struct backend *backend);

/* The same, once AMX is known to be there and permitted. */
void cpu_check_amx(struct backend *backend);

/* For a back end that may_split_products: true if some layer of the graph is wide enough. */
bool cpu_would_split_products(const struct backend *backend, const struct graph *graph);

/* Makes an fp32 back end that has packed nothing yet multiply as `original` does. */
void cpu_take_kernels_of(struct backend *backend, const struct backend *original);
