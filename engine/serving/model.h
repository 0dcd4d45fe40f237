/* One version of a model, loaded and warm. The repository hands out references. Hold one only for
 * as long as computing takes, never while waiting for a client: unloading waits for them all. */
#pragma once

#include "engine/import/files/discover.h"
#include "engine/prep/prep.h"
#include "engine/serving/batching/buckets.h"
#include "engine/serving/scheduler/model_queue.h"

#include <time.h>

struct model {
    /* These never change once the model is ready, so any thread may read them. */
    const char *name;
    const char *version;
    uint64_t load_number; /* higher for a model that was loaded later; never 0 */
    time_t load_time;
    const char *file_name; /* as location_file_name() gives it */
    struct model_definition *definition;
    struct prep *prep;
    struct batching batching; /* with defaults; max_batch_size is 0 if axis 0 is not a batch */
    struct statistics *statistics;
    /* What has a graph, a queue and runners: the model itself, or else its two towers. A reference
     * to a tower is one to the whole model, whose name and statistics it shares. */
    struct model *towers[TOWER_COUNT];
    size_t tower_count;

    /* The rest is for engine/serving. */
    struct model *whole;    /* NULL unless this is one of two towers */
    uint64_t fingerprint;   /* of the files that it was read from */
    double traffic_percent; /* of the requests that name no version; under the repository's locks */
    atomic_uint references;
    struct region region;
    const struct backend_set *backends;
    struct runner *runners[MAX_BACKENDS]; /* a replica on each back end */
    struct bucket_list buckets;
    struct model_queue queue; /* these two are under the scheduler's lock */
    struct cost_estimate cost;
};

/* Reads the files, optimises the graph and gives each back end the weights. On any thread. The
 * model has one reference, and goes on from `statistics` unless that is NULL. */
struct model *model_create(const struct model_location *location,
                           const struct backend_set *backends, struct statistics *statistics,
                           struct error *error);

/* Returns the first device, if the model has replicas on several. */
struct device_id model_device(const struct model *model);

/* Returns the tower that has this prep: the model's own, one from prep_for(), or a view. */
struct model *model_tower_of(struct model *model, const struct prep *prep);

/* Counts the requests that wait in the model's queues. */
size_t model_queue_length(const struct model *model);

struct batching batching_with_defaults(struct batching stated);

/* What most requests will have, but for axis 0. Not for a model that packs tokens. */
struct shape model_usual_shape(const struct model *model, size_t input);

/* Fills `inputs`, which starts zeroed, with a small valid request. The caller releases them. */
bool model_make_sample(const struct model *model, struct tensor *inputs, struct error *error);

/* Frees the host's copies of weights that only back ends need. Call it after the warm-up. */
bool model_release_plain_weights(struct model *model, struct error *error);

struct model *model_retain(struct model *model);

/* Accepts NULL. */
void model_release(struct model *model);

/* Waits until the caller's reference is the last, then frees the model. Accepts NULL. */
void model_retire(struct model *model);
