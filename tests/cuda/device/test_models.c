/* Every tiny model against PyTorch. Loading NVIDIA's libraries takes longer than most of these
 * models do, so each test takes a whole family. */
#include "engine/core/allocate.h"
#include "tests/cuda/device/gpu.h"
#include "tests/models/conditions.h"
#include "tests/models/fixture.h"

#include <string.h>

static const char *const families[] = {"exported_ops", "exported", "bert", "resne", "vit",
                                       "sequential",   "swin",     "detr", ""};

static size_t family_of(const char *name)
{
    size_t family = 0;
    while (!strstr(name, families[family])) {
        family++;
    }
    return family;
}

/* Many cases of operators round, compare or sort floats, where any error can change the result
 * altogether. Below fp32 only these groups run, which have none of those. The MobileNets are
 * deep and slow to emulate, and the EfficientNets have the same layers. TorchScript brings no
 * kernels of its own. */
static bool suits_precision(const char *name, enum precision precision)
{
    static const char *const smooth_groups[] = {
        "attention", "convolution", "embeddings", "indexing", "joining",   "norms",
        "padding",   "parts",       "pooling",    "products", "recurrent", "writes_through_views",
    };
    if (strstr(name, "mobilenet") || (strstr(name, "torchscript_") && !strstr(name, "resnet"))) {
        return precision == PRECISION_FP32;
    }
    bool suits = precision == PRECISION_FP32 || !strstr(name, "exported_ops_");
    for (size_t i = 0; !suits && i < COUNT_OF(smooth_groups); i++) {
        suits = strcmp(name + strlen("exported_ops_"), smooth_groups[i]) == 0;
    }
    return suits;
}

static void check_family(const char *example)
{
    struct cuda_options options = gpu_options();
    struct backend *backend = gpu_open(&options);
    struct criterion_test_params list = fixture_parameters();
    const struct fixture *fixtures = list.params;
    size_t checked_count = 0;
    for (size_t i = 0; i < list.length; i++) {
        if (family_of(fixtures[i].name) == family_of(example) &&
            suits_precision(fixtures[i].name, options.precision)) {
            double error = fixture_error(backend, fixtures[i].name, NULL);
            cr_expect_leq(error, model_tolerance(options.precision), "%s is off by %g in %s",
                          fixtures[i].name, error, precision_name(options.precision));
            cr_expect_eq(backend->memory->used_bytes, 0, "device memory was not released");
            checked_count++;
        }
    }
    cr_expect_gt(checked_count, 0);
    backend_destroy(backend);
}

Test(gpu_models, berts)
{
    check_family("bert");
}

Test(gpu_models, resnets)
{
    check_family("resnet");
}

Test(gpu_models, vits)
{
    check_family("vit");
}

Test(gpu_models, swins)
{
    check_family("swin");
}

Test(gpu_models, detectors)
{
    check_family("detr");
}

Test(gpu_models, sequentials)
{
    check_family("sequential");
}

Test(gpu_models, exported_programs)
{
    check_family("exported");
}

Test(gpu_models, exported_operators)
{
    check_family("exported_ops");
}

Test(gpu_models, conditions_on_a_request_are_checked)
{
    struct cuda_options options = gpu_options();
    struct backend *backend = gpu_open(&options);
    conditions_check(backend);
    backend_destroy(backend);
}

Test(gpu_models, others)
{
    check_family("checkpoint");
}
