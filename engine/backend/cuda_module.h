/* The CUDA back end is a module, loaded on first use, so that one program runs everywhere and a
 * host with no GPU needs none of NVIDIA's libraries. */
#pragma once

#include "engine/backend/backend.h"

struct cuda_options {
    int device_index;
    enum precision precision;
    size_t memory_limit_bytes;    /* on the device */
    size_t pinned_limit_bytes;    /* for staging and outputs, on the host */
    size_t workspace_limit_bytes; /* for each worker's kernels */
    bool captures_graphs;
    bool fuses_attention;
    bool splits_products; /* in fp32, where the self-check finds that faster and as exact */
    /* Told, on any thread, of failures that cost only speed. May be NULL. */
    void (*on_slow_path)(const struct error *cause);
    const char *kernel_cache_folder; /* for generated kernels; copied, and may be NULL */
    /* Told, on any thread, of the first failure to use that folder. May be NULL. */
    void (*on_kernel_cache_trouble)(const struct error *cause);
};

/* No memory limits, the default workspace, and every fast path. */
struct cuda_options cuda_default_options(void);

/* Loads the module that BRINE_CUDA_MODULE names, or else libbrine_cuda.so beside the program or
 * in ../lib/brine, and opens one GPU. A failure names the cause and the remedy. */
struct backend *cuda_backend_create(const struct cuda_options *options, struct error *error);

/* The versions of the module's libraries, for people. Needs no GPU. */
bool cuda_describe(char *text, size_t size_bytes, struct error *error);

/* What the module exports, under the name CUDA_MODULE_SYMBOL. */
struct cuda_module {
    const char *version; /* Brine's, which must be the program's */
    struct backend *(*create)(const struct cuda_options *options, struct error *error);
    void (*describe)(char *text, size_t size_bytes);
};

#define CUDA_MODULE_SYMBOL "brine_cuda_module"
