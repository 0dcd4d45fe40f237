/* A device that runs programs. It has one or more workers, which run at the same time and share
 * weights; only one thread at a time may use each worker. */
#pragma once

#include "engine/backend/probe.h"
#include "engine/backend/run_data.h"
#include "engine/core/cancellation.h"

#include <math.h>

/* The least exact arithmetic that a back end may use. Inputs and outputs are FP32 regardless. */
enum precision {
    PRECISION_FP32,
    PRECISION_TF32,
    PRECISION_FP16,
    PRECISION_BF16,
    PRECISION_INT8, /* for the CPU's wide linear layers and convolutions */
    PRECISION_COUNT,
    FLOAT_PRECISION_COUNT = PRECISION_INT8,
};

struct backend;
struct profile;
struct backend_weights; /* one graph's weights, as the device wants them */
struct executable;      /* one program, with its kernels chosen, for one worker */

/* One run of an executable. */
struct execution {
    struct buffer *arena;      /* from the back end's memory; holds the workspace too */
    uint64_t arena_generation; /* changes whenever the worker's arena is replaced */
    struct run_inputs inputs;
    struct run_outputs outputs; /* in the back end's output_memory */
    uint64_t compute_ns;        /* set by the run: the time of the steps, without the copies */
    uint64_t *step_ns;          /* NULL, or for the run to set each step's time in */
    bool is_single_threaded;    /* set by a run that needed no thread but its caller's */
    bool has_extreme_input;     /* set by the run, if the back end may_lose_nan */
    struct probe *probe;        /* NULL but for the self-check */
    /* Set by a run that failed only because its kernels have been chosen anew: compile again. */
    bool is_outdated;
    /* A back end whose steps run on the calling thread calls this before each step. The callback
     * may first run other batches, on the same thread and in other arenas. */
    struct cancellation between_steps;
};

struct backend_ops {
    void (*destroy)(struct backend *backend);

    /* Any thread may call this. It borrows the graph. A back end that packs weights when it
     * compiles may then release their buffers; any other has copied the GEMMs' weights when this
     * returns. */
    struct backend_weights *(*create_weights)(struct backend *backend, struct graph *graph,
                                              struct error *error);
    void (*destroy_weights)(struct backend_weights *weights);

    /* Borrows the weights and the program. `workspace_bytes` is what the kernels need beyond
     * program->arena_bytes. */
    struct executable *(*compile)(struct backend *backend, size_t worker_index,
                                  struct backend_weights *weights, const struct program *program,
                                  size_t *workspace_bytes, struct error *error);
    /* On any thread, while the executable is not running. */
    void (*destroy_executable)(struct executable *executable);

    /* Copies the inputs in, runs the steps, and copies the outputs out before it returns. */
    bool (*run)(struct backend *backend, struct executable *executable, struct execution *execution,
                struct error *error);

    /* NULL, or how many of these steps, from the first, run as one chain; 0 if it starts none. The
     * planner asks on any thread, before it has placed the arena's blocks. */
    size_t (*count_chained)(const struct backend *backend, struct step *const *steps,
                            size_t step_count);

    /* The rest are NULL for a back end that needs no self-check. Compile again after this call. */
    bool (*change_choices)(struct backend_weights *weights, const struct program *program,
                           enum probe_change change, struct error *error);
    /* These two store and load a model's verdict: its chosen kernels, and how many of its batch
     * shapes have passed the self-check. Recalling gives 0 if none is stored. A failure costs only
     * time. */
    uint64_t (*recall_verdict)(struct backend_weights *weights, const char *model_key);
    void (*record_verdict)(struct backend_weights *weights, const char *model_key,
                           uint64_t checked_count);
};

struct backend {
    const struct backend_ops *ops;
    struct memory *memory;
    struct memory *output_memory; /* host memory; release every bundle before the back end */
    enum precision precision;
    bool sums_in_place;      /* GEMMs are fastest when they write over their residual */
    bool may_lose_nan;       /* in a fused activation; so a run looks for extreme inputs */
    bool may_split_products; /* into GEMMs on tensor cores, where the self-check allows */
    bool spells_out_masks;   /* GEMMs and a softmax outrun its kernel for masked attention */
    size_t worker_count;
    /* The CPU's one worker leads a team of threads. It also has a single-threaded worker for each
     * of those, numbered from worker_count, which may run only while the team does not. The back
     * end's creator may set this to 0. */
    size_t single_core_worker_count;
    /* If its creator sets this, every step is timed, and it gets each model's figures now and then.
     * It is called on any thread. */
    void (*on_profile)(const struct backend *backend, const struct profile *profile);
    atomic_bool has_failed;      /* for good: only a new process can use the device again */
    atomic_int background_count; /* faster kernels that are still being built */
    atomic_ulong fallback_count; /* kernels that failed, and gave way to plainer ones */
    char description[160];       /* for people: "AVX2 kernels" */
    char uuid[48];               /* a GPU's, as nvidia-smi prints it */
    size_t capacity_bytes;       /* all of a GPU's memory */
};

enum {
    MAX_BACKENDS = 16
};

/* The devices of one server. Each gets a replica of every model. */
struct backend_set {
    struct backend *items[MAX_BACKENDS];
    size_t count;
};

/* `thread_count` is at least 1. */
struct backend *cpu_backend_create(int thread_count, struct error *error);

/* Call it before the back end has any weights. Fails for a precision that this processor lacks. */
bool cpu_backend_set_precision(struct backend *backend, enum precision precision,
                               struct error *error);

/* Call it before the back end has any weights. It then leaves a graph's constants for others to
 * read. */
void cpu_backend_keep_plain_weights(struct backend *backend);

/* Accepts NULL. */
void backend_destroy(struct backend *backend);

/* Fails once the device has failed for good. */
bool backend_check(const struct backend *backend, struct error *error);

/* Returns when no faster kernels are being built. For measurements and tests. */
void backend_await_kernels(const struct backend *backend);

struct device_id backend_device(const struct backend *backend);

/* As on the command line: "fp16". */
const char *precision_name(enum precision precision);

/* Reads such a name. Fails with a list of the names. */
bool precision_parse(const char *name, enum precision *precision, struct error *error);

/* The largest relative L2 error of a right answer, against fp32. */
double precision_error_bound(enum precision precision);

/* The dtype of the floating-point tensors between a program's steps. */
enum dtype precision_dtype(enum precision precision);

/* True of a value that could bring a NaN into a run: it is one, or it overflows fp16, or fp32 when
 * squared. */
static inline bool value_is_extreme(float value, enum precision precision)
{
    return !(fabsf(value) < (precision == PRECISION_FP16 ? 65504 : 1e19F));
}
