/* A fiber runs one thread after another, and stays with a thread only when that has to wait. So a
 * kernel with no barrier or shuffle costs one switch for each warp. */
#include "tests/cuda/emulator/scheduler.h"

#include "tests/cuda/emulator/emulator.h"
#include "tests/cuda/emulator/fiber.h"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <mutex>
#include <vector>

grid_index threadIdx;
grid_index blockIdx;
grid_index blockDim;
grid_index gridDim;

namespace
{

enum class thread_state {
    UNSTARTED,
    AT_SHUFFLE,
    AT_BARRIER,
    FINISHED
};

struct device_thread {
    thread_state state;
    int line;       /* of the barrier or shuffle */
    fiber *carrier; /* while it waits */
};

struct running_grid {
    const char *kernel_name;
    const std::function<void()> *thread_body;
    float *shared_memory;
    cudaError_t status;
};

std::mutex device_mutex; /* guards all that follows */
warp_order chosen_order = WARPS_ALTERNATING;
bool runs_backward;
running_grid current;
device_thread threads[BLOCK_MAX_THREADS];
lane_offer open_offers[WARP_THREADS]; /* a warp runs alone, so one set serves them all */
lane_offer made_offers[WARP_THREADS];
fiber fibers[BLOCK_MAX_THREADS];
fiber *idle_fibers[BLOCK_MAX_THREADS];
unsigned idle_fiber_count;
unsigned used_fiber_count;

bool has_failed()
{
    return current.status != cudaSuccess;
}

void fail(cudaError_t status, const char *problem)
{
    fprintf(stderr, "emulator: %s, block %u, thread %u: %s\n", current.kernel_name, blockIdx.x,
            threadIdx.x, problem);
    current.status = status;
}

/* From inside a thread, which is never resumed. */
void trap(cudaError_t status, const char *problem)
{
    fail(status, problem);
    fiber::suspend();
}

/* What every fiber does: it runs the rest of the warp's unstarted threads. */
void carry_threads()
{
    for (;;) {
        (*current.thread_body)();
        device_thread &thread = threads[threadIdx.x];
        thread.state = thread_state::FINISHED;
        unsigned next = threadIdx.x + 1;
        if (next % WARP_THREADS != 0 && threads[next].state == thread_state::UNSTARTED) {
            threads[next].carrier = thread.carrier;
            threadIdx.x = next;
        } else {
            idle_fibers[idle_fiber_count++] = thread.carrier;
            fiber::suspend();
        }
    }
}

void resume_thread(unsigned index)
{
    device_thread &thread = threads[index];
    if (thread.state == thread_state::UNSTARTED) {
        thread.carrier =
            idle_fiber_count > 0 ? idle_fibers[--idle_fiber_count] : &fibers[used_fiber_count++];
    }
    threadIdx.x = index;
    thread.carrier->resume(carry_threads);
}

void wait_at(thread_state state, int line)
{
    threads[threadIdx.x].state = state;
    threads[threadIdx.x].line = line;
    fiber::suspend();
}

/* Fails unless these threads have all finished, or all wait at one place. */
void require_convergence(unsigned first, unsigned count)
{
    const device_thread &leader = threads[first];
    for (unsigned index = first + 1; index < first + count && !has_failed(); index++) {
        if (threads[index].state != leader.state ||
            (leader.state != thread_state::FINISHED && threads[index].line != leader.line)) {
            threadIdx.x = index;
            fail(cudaErrorLaunchFailure, "threads diverge at a barrier or shuffle");
        }
    }
}

/* Until it finishes or reaches a barrier. */
void run_warp(unsigned first)
{
    device_thread *lanes = &threads[first];
    for (;;) {
        /* A thread started by its neighbour's fiber has had this turn already. */
        for (unsigned index = first; index < first + WARP_THREADS && !has_failed();
             index = threadIdx.x + 1) {
            resume_thread(index);
        }
        require_convergence(first, WARP_THREADS);
        if (has_failed() || lanes[0].state != thread_state::AT_SHUFFLE) {
            return;
        }
        memcpy(made_offers, open_offers, sizeof made_offers);
    }
}

void run_block()
{
    runs_backward =
        chosen_order == WARPS_ALTERNATING ? !runs_backward : chosen_order == WARPS_BACKWARD;
    for (unsigned index = 0; index < blockDim.x; index++) {
        threads[index].state = thread_state::UNSTARTED;
    }
    do {
        for (unsigned first = 0; first < blockDim.x && !has_failed(); first += WARP_THREADS) {
            run_warp(runs_backward ? blockDim.x - WARP_THREADS - first : first);
        }
        require_convergence(0, blockDim.x);
    } while (!has_failed() && threads[0].state == thread_state::AT_BARRIER);
}

void abandon_fibers()
{
    for (unsigned index = 0; index < used_fiber_count; index++) {
        fibers[index].abandon();
    }
    idle_fiber_count = 0;
    used_fiber_count = 0;
}

} // namespace

void wait_for_block(int line)
{
    wait_at(thread_state::AT_BARRIER, line);
}

const lane_offer *offer_to_warp(const void *value, size_t size_bytes, int line)
{
    memcpy(&open_offers[threadIdx.x % WARP_THREADS], value, size_bytes);
    wait_at(thread_state::AT_SHUFFLE, line);
    return made_offers;
}

float exchange_in_warp(unsigned mask, float value, int lane_mask, int line)
{
    if (mask != UINT32_MAX || lane_mask < 0 || lane_mask >= WARP_THREADS) {
        trap(cudaErrorIllegalInstruction, "a shuffle must name the whole warp, and stay inside it");
    }
    const lane_offer *offers = offer_to_warp(&value, sizeof value, line);
    memcpy(&value, &offers[(threadIdx.x % WARP_THREADS) ^ lane_mask], sizeof value);
    return value;
}

float *shared_floats()
{
    if (!current.shared_memory) {
        trap(cudaErrorIllegalAddress, "the launch asked for no shared memory");
    }
    return current.shared_memory;
}

void report_misalignment(const void *address, size_t bytes)
{
    char problem[80];
    snprintf(problem, sizeof problem, "a misaligned access to %zu bytes at %p", bytes, address);
    trap(cudaErrorMisalignedAddress, problem);
}

void set_emulated_warp_order(warp_order order)
{
    std::lock_guard<std::mutex> lock(device_mutex);
    chosen_order = order;
}

cudaError_t run_grid(const char *kernel_name, grid_shape grid,
                     const std::function<void()> &thread_body)
{
    std::vector<float> shared_memory(grid.shared_bytes / sizeof(float));
    std::lock_guard<std::mutex> lock(device_mutex);
    current = {kernel_name, &thread_body, shared_memory.empty() ? nullptr : shared_memory.data(),
               cudaSuccess};
    gridDim.x = grid.block_count;
    blockDim.x = grid.block_threads;
    for (blockIdx.x = 0; blockIdx.x < gridDim.x && !has_failed(); blockIdx.x++) {
        std::fill(shared_memory.begin(), shared_memory.end(), NAN);
        run_block();
    }
    cudaError_t status = current.status;
    if (has_failed()) {
        abandon_fibers();
    }
    current = {};
    return status;
}
