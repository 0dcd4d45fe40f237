#include "engine/backend/cpu/cpu_backend.h"
#include "engine/core/allocate.h"
#include "engine/plan/runner.h"
#include "tests/engine/trial.h"

#include <criterion/criterion.h>

/* Compiles the trial on the CPU and ends it. Checks its weights if that succeeds. */
static bool compile_trial(struct trial *trial, struct plan *plan)
{
    struct backend *backend = cpu_backend_create(2, &trial->error);
    const struct backend_ops *ops = backend->ops;
    struct backend_weights *weights =
        ops->create_weights(backend, trial->builder.graph, &trial->error);
    size_t workspace_bytes;
    struct executable *executable =
        ops->compile(backend, 0, weights, &plan->program, &workspace_bytes, &trial->error);
    for (size_t i = 0; executable && i < plan->program.step_count; i++) {
        const struct cpu_step *step = &executable->steps[i];
        if (op_is_gemm(step->step->op)) {
            const struct operand *weight = &step->step->inputs[GEMM_WEIGHT];
            cr_expect_not_null(step->packed_weight, "%s", shape_text(&weight->tensor.shape).text);
            cr_expect_null(weight->weight->constant.buffer, "the plain weight is still held");
        }
    }
    if (executable) {
        ops->destroy_executable(executable);
    }
    ops->destroy_weights(weights);
    backend_destroy(backend);
    plan_destroy(plan);
    trial_end(trial);
    return executable != NULL;
}

Test(cpu_backend, each_layer_of_the_served_families_holds_only_its_packed_weight)
{
    const struct {
        int64_t channels, filters, image_size, window_size, stride, groups;
    } layers[] = {
        {3, 64, 224, 7, 2, 1},   {3, 768, 224, 16, 16, 1}, {64, 64, 56, 3, 1, 1},
        {256, 512, 56, 1, 2, 1}, {128, 128, 56, 3, 1, 32}, {512, 512, 7, 3, 1, 1},
        {512, 512, 1, 3, 2, 1},  {96, 96, 14, 3, 1, 96},   {1, 16, 8, 3, 1, 1},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(layers); i++) {
        __auto_type layer = layers[i / 2];
        int64_t size = layer.window_size;
        struct trial trial;
        struct builder *builder = trial_begin(&trial);
        struct value *x = trial_input(
            &trial, SHAPE(i % 2 ? 5 : 1, layer.channels, layer.image_size, layer.image_size), 1);
        struct shape weight = SHAPE(layer.filters, layer.channels / layer.groups, size, size);
        x = emit_convolution(builder, x, trial_weight(&trial, weight, 1), NULL,
                             uniform_window(2, size, layer.stride, size % 2 ? size / 2 : 0),
                             layer.groups);
        x = emit_activation(builder, x, (struct activation){.kind = ACTIVATION_RELU});
        cr_assert(compile_trial(&trial, trial_plan(&trial, x)), "%s", trial.error.message);
    }
    for (int64_t rows = 1; rows < 5000; rows = rows * 6 + 1) {
        struct trial trial;
        struct builder *builder = trial_begin(&trial);
        struct value *x = trial_input(&trial, SHAPE(rows, 384), 1);
        struct value *y = emit_linear(builder, x, trial_weight(&trial, SHAPE(768, 384), 1), NULL);
        y = emit_activation(builder, y, (struct activation){.kind = ACTIVATION_GELU});
        y = emit_linear(builder, y, trial_weight(&trial, SHAPE(384, 768), 1), NULL);
        y = emit_linear(builder, emit_add(builder, x, y), trial_weight(&trial, SHAPE(9, 384), 1),
                        NULL);
        cr_assert(compile_trial(&trial, trial_plan(&trial, y)), "%s", trial.error.message);
    }
}

static double exact_gate(enum activation_kind kind, double x)
{
    return kind == ACTIVATION_GELU ? erfc(-x * M_SQRT1_2) / 2 : 1 / (1 + exp(-x));
}

/* An error over a whole tensor would hide a wrong coefficient of one short interval. */
Test(cpu_backend, gelu_and_swish_are_close_at_every_point)
{
    enum {
        COUNT = 4000
    };
    float inputs[COUNT] = {NAN, INFINITY, -INFINITY, 3e38F, -3e38F, 1e4F, -1e4F, 95, -95, 1e-30F};
    for (int i = 10; i < COUNT; i++) {
        inputs[i] = (float)(2 * i - COUNT) / 397;
    }
    const enum activation_kind kinds[] = {ACTIVATION_GELU, ACTIVATION_SWISH};
    struct backend *backend;
    for (size_t variant = 0; (backend = backend_variant_create(variant)); variant++) {
        for (int k = 0; k < 2; k++) {
            float outputs[COUNT];
            ((struct cpu_backend *)backend)
                ->kernels->activation((struct activation){kinds[k], 1, 0}, inputs, outputs, COUNT,
                                      1);
            for (int i = 0; i < COUNT; i++) {
                double x = inputs[i];
                double exact = x * exact_gate(kinds[k], x);
                bool is_close = isnan(exact)   ? isnan(outputs[i])
                                : isinf(exact) ? outputs[i] == exact
                                               : fabs(outputs[i] - exact) <= 3e-7 * fabs(x);
                cr_assert(is_close, "%s: kind %d of %g is %.9g, not %.9g", backend->description,
                          kinds[k], x, outputs[i], exact);
            }
        }
        backend_destroy(backend);
    }
}
