/* Chooses the layers that multiply in bf16. The size of the input has no say, as a weight is packed
 * once for all sizes. */
#include "engine/backend/cpu/cpu_backend.h"

#include "engine/backend/cpu/kernel_check.h"
#include "engine/graph/ops/operators.h"

/* Narrower layers stay in fp32: rounding their input would take most of the time that it saves. */
enum {
    LEAST_BF16_WIDTH = 48,
    LEAST_SPLIT_WIDTH = 128,
};

bool has_unit_steps(const struct window *window)
{
    return window->rank == 2 && window->stride[0] == 1 && window->stride[1] == 1 &&
           window->dilation[0] == 1 && window->dilation[1] == 1;
}

/* What int8 leaves alone may use bf16, whose rounding is small beside its own. */
static bool may_round(const struct cpu_backend *cpu)
{
    return cpu->base.precision == PRECISION_BF16 ||
           (cpu->base.precision == PRECISION_INT8 && cpu->features & CPU_AVX512_BF16);
}

static int64_t least_width_of(const struct cpu_backend *cpu)
{
    return cpu->rounds_narrow_layers ? 1 : may_round(cpu) ? LEAST_BF16_WIDTH : LEAST_SPLIT_WIDTH;
}

static bool is_wide(const struct cpu_backend *cpu, const struct shape *weight)
{
    return weight->dims[0] >= least_width_of(cpu) &&
           shape_product(weight, 1, weight->rank) >= least_width_of(cpu);
}

bool cpu_would_split_products(const struct backend *backend, const struct graph *graph)
{
    const struct cpu_backend *cpu = (const struct cpu_backend *)backend;
    for (size_t n = 0; n < graph->node_count; n++) {
        const struct node *node = graph->nodes[n];
        if (op_is_gemm(node->op) && node->args.gemm.groups <= 1 &&
            is_wide(cpu, &node->inputs[GEMM_WEIGHT]->constant.shape)) {
            return true;
        }
    }
    return false;
}

enum gemm_method cpu_bf16_method(const struct cpu_backend *cpu, const struct step *step,
                                 const struct gemm_geometry *geometry)
{
    const struct shape *weight = &step->inputs[GEMM_WEIGHT].tensor.shape;
    bool has_amx = cpu->features & CPU_AMX_BF16;
    if (geometry->group_count > 1 || !is_wide(cpu, weight)) {
        return geometry->method;
    }
    if (!may_round(cpu)) {
        return has_amx && cpu->base.precision == PRECISION_FP32 ? GEMM_AMX_SPLIT : geometry->method;
    }
    if (has_amx) {
        return GEMM_AMX_BF16;
    }
    bool suits_winograd = step->op == OP_CONVOLUTION && has_unit_steps(&step->args.gemm.window) &&
                          weight->dims[1] >= least_width_of(cpu) && weight->dims[2] == 3 &&
                          weight->dims[3] == 3;
    return suits_winograd ? GEMM_BF16_WINOGRAD : GEMM_BF16;
}

enum gemm_method cpu_attention_method(const struct cpu_backend *cpu)
{
    return !may_round(cpu) ? GEMM_DIRECT : cpu->features & CPU_AMX_BF16 ? GEMM_AMX_BF16 : GEMM_BF16;
}

/* The sample has blocks of each shape of tiles, two pieces of depth, and a partial step. */
static bool gemm_agrees(const struct cpu_kernels *kernels, enum gemm_method method,
                        enum precision precision)
{
    return gemm_kernels_agree((struct gemm_kernel){kernels, method},
                              (struct gemm_kernel){kernels, GEMM_DIRECT},
                              sample_convolution(6, 61, 43, 3, 1), precision, 5e-5);
}

bool amx_bf16_agrees(const struct cpu_kernels *kernels)
{
    return gemm_agrees(kernels, GEMM_AMX_BF16, PRECISION_BF16) &&
           attention_kernels_agree((struct gemm_kernel){kernels, GEMM_AMX_BF16},
                                   (struct gemm_kernel){kernels, GEMM_DIRECT}, 2e-2);
}

bool amx_split_agrees(const struct cpu_kernels *kernels)
{
    return gemm_agrees(kernels, GEMM_AMX_SPLIT, PRECISION_FP32);
}
