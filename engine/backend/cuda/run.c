#include "engine/backend/cuda/run.h"

#include "engine/backend/cuda/timer.h"
#include "engine/backend/cuda/upload.h"

static bool enqueue_outputs(const struct cuda_executable *executable,
                            const struct execution *execution, struct error *error)
{
    const struct program *program = executable->program;
    const char *arena = execution->arena->data;
    for (size_t i = 0; i < program->output_count; i++) {
        size_t size_bytes = run_output_bytes(&execution->outputs, i);
        if (size_bytes > 0 &&
            !CUDA_OK(cudaMemcpyAsync(tensor_data(&execution->outputs.tensors[i]),
                                     arena + arena_offset_bytes(&program->outputs[i]), size_bytes,
                                     cudaMemcpyDeviceToHost, executable->worker->stream),
                     "copy an output from the GPU", error)) {
            return false;
        }
    }
    return true;
}

static bool enqueue_steps(struct cuda_executable *executable, const struct execution *execution,
                          struct error *error)
{
    void *arena = execution->arena->data;
    return timer_start(executable->worker, error) &&
           (execution->step_ns ? executable_time_steps(executable, arena, execution->step_ns, error)
                               : replay_enqueue(executable, arena, error)) &&
           timer_stop(executable->worker, error);
}

bool run_executable(struct cuda_executable *executable, struct execution *execution,
                    struct error *error)
{
    replay_update(executable, execution);
    executable_clear_flags(executable);
    return upload_inputs(executable, execution, error) &&
           enqueue_steps(executable, execution, error) &&
           enqueue_outputs(executable, execution, error) &&
           timer_await(executable->worker, &execution->compute_ns, error) &&
           executable_check_flags(executable, error);
}
