/* Runs the threads of a grid on the CPU, a block at a time. */
#pragma once

#include "tests/cuda/emulator/device.h"

#include "kernels/cuda/common/grid.cuh"

#include <functional>

constexpr size_t MAX_OFFER_BYTES = 48;

struct alignas(16) lane_offer {
    char bytes[MAX_OFFER_BYTES];
};

/* From a thread: waits for its warp, and returns what each lane has offered. That lasts until the
 * thread next waits. */
const lane_offer *offer_to_warp(const void *value, size_t size_bytes, int line);

/* Calls `thread_body` once for each thread. Grids from several host threads take turns. A fault
 * stops the grid, and is described on standard error. */
cudaError_t run_grid(const char *kernel_name, grid_shape grid,
                     const std::function<void()> &thread_body);
