#include "engine/backend/cuda/device/device.h"

#include "engine/backend/cuda/device/memory.h"

#include <stdio.h>

enum {
    LEAST_COMPUTE_CAPABILITY = 75,
    BF16_COMPUTE_CAPABILITY = 80,
    LEAST_CUDNN_VERSION = 91801, /* the first whose attention takes packed rows before sm_90 */
};

static bool find_device(int index, struct error *error)
{
    int count = 0;
    cudaError_t status = cudaGetDeviceCount(&count);
    if (!CUDA_OK(status, "find a GPU", error)) {
        if (status == cudaErrorNoDevice) {
            error_append(error, "; check nvidia-smi and CUDA_VISIBLE_DEVICES");
        } else {
            error_append(
                error,
                "; install an NVIDIA driver for CUDA %d or later, and check it with nvidia-smi",
                CUDART_VERSION / 1000);
        }
        return false;
    }
    return index < count ||
           FAIL(error, ERROR_INVALID_ARGUMENT,
                "there is no such GPU: this process sees %d, numbered from 0", count);
}

static bool check_support(const struct cuda_device *device, const char *name, struct error *error)
{
    bool wants_bf16 = device->options.precision == PRECISION_BF16;
    int least = wants_bf16 ? BF16_COMPUTE_CAPABILITY : LEAST_COMPUTE_CAPABILITY;
    if (device->compute_capability < least) {
        return FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                    "the %s is sm_%d, and %s needs sm_%d or later: use %s", name,
                    device->compute_capability, wants_bf16 ? "bf16" : "Brine", least,
                    wants_bf16 ? "--precision fp16" : "--device cpu");
    }
    size_t version = cudnnGetVersion();
    return version >= LEAST_CUDNN_VERSION ||
           FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                "cuDNN %zu.%zu.%zu is too old: install 9.18.1 or later", version / 10000,
                version / 100 % 100, version % 100);
}

static void format_uuid(const cudaUUID_t *uuid, char *text)
{
    text += snprintf(text, sizeof "GPU", "GPU");
    for (size_t i = 0; i < sizeof uuid->bytes; i++) {
        bool starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        text += snprintf(text, sizeof "-00", "%s%02x", starts_group ? "-" : "",
                         (unsigned char)uuid->bytes[i]);
    }
}

static bool open_worker(struct cuda_worker *worker, struct error *error)
{
    return CUDA_OK(cudaStreamCreateWithFlags(&worker->stream, cudaStreamNonBlocking),
                   "create a stream", error) &&
           CUDA_OK(cudaEventCreateWithFlags(&worker->steps_started, cudaEventDefault),
                   "create an event", error) &&
           CUDA_OK(cudaEventCreateWithFlags(&worker->steps_ended, cudaEventDefault),
                   "create an event", error) &&
           CUBLAS_OK(cublasLtCreate(&worker->cublas), "start cuBLASLt", error) &&
           CUDNN_OK(cudnnCreate(&worker->cudnn), "start cuDNN", error) &&
           CUDNN_OK(cudnnSetStream(worker->cudnn, worker->stream), "start cuDNN", error);
}

static void close_worker(struct cuda_worker *worker)
{
    buffer_release(worker->staging);
    if (worker->cudnn) {
        cudnnDestroy(worker->cudnn);
    }
    if (worker->cublas) {
        cublasLtDestroy(worker->cublas);
    }
    if (worker->steps_ended) {
        cudaEventDestroy(worker->steps_ended);
    }
    if (worker->steps_started) {
        cudaEventDestroy(worker->steps_started);
    }
    if (worker->stream) {
        cudaStreamDestroy(worker->stream);
    }
}

bool device_open(struct cuda_device *device, struct error *error)
{
    pthread_mutex_init(&device->capture_lock, NULL);
    pthread_mutex_init(&device->pool_lock, NULL);
    const struct cuda_options *options = &device->options;
    struct cudaDeviceProp properties;
    if (!find_device(options->device_index, error) ||
        !CUDA_OK(cudaGetDeviceProperties(&properties, options->device_index),
                 "read the GPU's properties", error)) {
        return false;
    }
    device->compute_capability = properties.major * 10 + properties.minor;
    if (!check_support(device, properties.name, error) || !device_select(device, error)) {
        return false;
    }
    memory_set_up(device, properties.totalGlobalMem);
    format_uuid(&properties.uuid, device->base.uuid);
    device->base.capacity_bytes = properties.totalGlobalMem;
    device->base.memory = &device->memory;
    device->base.output_memory = &device->pinned_memory;
    device->base.precision = options->precision;
    device->base.may_lose_nan = true;
    const int least_splitting_capability = 80; /* for bf16 and TF32 */
    device->base.may_split_products = options->splits_products &&
                                      options->precision == PRECISION_FP32 &&
                                      device->compute_capability >= least_splitting_capability;
    /* Before sm_80, only the library's GEMMs reach the tensor cores. */
    device->base.spells_out_masks = options->precision == PRECISION_FP16 &&
                                    device->compute_capability < least_splitting_capability;
    device->base.worker_count = WORKERS_PER_DEVICE;
    snprintf(device->base.description, sizeof device->base.description, "%.100s (sm_%d), %s",
             properties.name, device->compute_capability, precision_name(options->precision));

    for (int i = 0; i < WORKERS_PER_DEVICE; i++) {
        device->workers[i].device = device;
        if (!open_worker(&device->workers[i], error)) {
            return false;
        }
    }
    return true;
}

void device_close(struct cuda_device *device)
{
    if (device->base.memory) {
        cudaSetDevice(device->options.device_index);
        for (int i = 0; i < WORKERS_PER_DEVICE; i++) {
            close_worker(&device->workers[i]);
        }
        memory_trim_pool(device, 0);
    }
    pthread_mutex_destroy(&device->pool_lock);
    pthread_mutex_destroy(&device->capture_lock);
}

bool device_select(const struct cuda_device *device, struct error *error)
{
    return CUDA_OK(cudaSetDevice(device->options.device_index), "select the GPU", error);
}

void device_recover(struct cuda_device *device, cudaStream_t stream)
{
    if (cudaStreamSynchronize(stream) != cudaSuccess) {
        atomic_store(&device->base.has_failed, true);
    }
    cudaGetLastError();
}

void device_report_slow_path(const struct cuda_device *device, struct error *cause)
{
    error_attribute(cause, device->memory.device);
    if (device->options.on_slow_path) {
        device->options.on_slow_path(cause);
    }
}

void device_report_fallback(struct cuda_device *device, struct error *cause)
{
    atomic_fetch_add(&device->base.fallback_count, 1);
    device_report_slow_path(device, cause);
}

enum element_type device_element_type(const struct cuda_device *device)
{
    return element_type_of(precision_dtype(device->base.precision));
}

enum element_type element_type_of(enum dtype dtype)
{
    switch (dtype) {
    case DTYPE_FP16:
        return ELEMENT_FP16;
    case DTYPE_BF16:
        return ELEMENT_BF16;
    default:
        return ELEMENT_FP32;
    }
}
