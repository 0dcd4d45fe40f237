#include "engine/plan/planner.h"

#include "engine/core/allocate.h"

#include <stdlib.h>

bool planner_new_operand(struct planner *planner, struct tensor layout, struct operand *operand)
{
    size_t block = planner->block_count;
    if (!REGION_GROW(&planner->scratch, planner->blocks, block, planner->error) ||
        !REGION_GROW(&planner->scratch, planner->pending_reads, block, planner->error)) {
        return false;
    }
    size_t now = planner->plan->program.step_count;
    planner->blocks[block] = (struct arena_block){tensor_size_bytes(&layout), now, now, 0};
    planner->block_count++;
    *operand = (struct operand){.place = OPERAND_ARENA, .tensor = layout, .block = block};
    return true;
}

/* Keeps an operand's memory alive for the step about to be added. */
static bool note_use(struct planner *planner, const struct operand *operand)
{
    struct plan *plan = planner->plan;
    if (operand->place == OPERAND_ARENA) {
        planner->blocks[operand->block].last_step = plan->program.step_count;
    } else if (operand->place == OPERAND_CONSTANT) {
        if (!REGION_GROW(&plan->region, plan->constants, plan->constant_count, planner->error) ||
            !buffer_retain(operand->tensor.buffer, planner->error)) {
            return false;
        }
        plan->constants[plan->constant_count++] = operand->tensor.buffer;
    }
    return true;
}

bool planner_emit(struct planner *planner, const struct step *step)
{
    if (shape_element_count(&step->output.tensor.shape) == 0) {
        return true;
    }
    for (int i = 0; i < MAX_STEP_INPUTS; i++) {
        if (!note_use(planner, &step->inputs[i])) {
            return false;
        }
    }
    struct plan *plan = planner->plan;
    struct program *program = &plan->program;
    struct step *copy = REGION_NEW(&plan->region, struct step, 1, planner->error);
    if (!copy || !note_use(planner, &step->output) ||
        !REGION_GROW(&plan->region, program->steps, program->step_count, planner->error)) {
        return false;
    }
    *copy = *step;
    program->steps[program->step_count++] = copy;
    return true;
}

void planner_define(struct planner *planner, const struct value *value, struct operand operand)
{
    planner->operands[value->id] = operand;
    if (operand.place == OPERAND_ARENA) {
        planner->pending_reads[operand.block] += planner->reader_counts[value->id];
    }
}

static bool plan_inputs(struct planner *planner, const struct graph *graph)
{
    struct program *program = &planner->plan->program;
    program->inputs =
        REGION_NEW(&planner->plan->region, struct operand, graph->input_count, planner->error);
    if (!program->inputs) {
        return false;
    }
    for (size_t i = 0; i < graph->input_count; i++) {
        const struct value *input = graph->inputs[i];
        if (!planner_new_operand(planner, planner->walk.values[input->id], &program->inputs[i])) {
            return false;
        }
        planner_define(planner, input, program->inputs[i]);
        program->input_count++;
    }
    return true;
}

static void count_reads_done(struct planner *planner, const struct node *node)
{
    for (size_t i = 0; i < node->input_count; i++) {
        const struct value *input = node->inputs[i];
        if (input && planner->is_inlined[input->id]) {
            count_reads_done(planner, input->producer);
        } else if (input && planner->operands[input->id].place == OPERAND_ARENA) {
            planner->pending_reads[planner->operands[input->id].block]--;
        }
    }
}

static bool plan_nodes(struct planner *planner, const struct graph *graph)
{
    for (size_t id = 0; id < graph->value_count; id++) {
        if (planner->walk.values[id].buffer) {
            planner->operands[id] =
                (struct operand){.place = OPERAND_CONSTANT, .tensor = planner->walk.values[id]};
        }
    }
    for (size_t n = 0; n < graph->node_count; n++) {
        const struct node *node = graph->nodes[n];
        if (planner->is_inlined[node->output->id]) {
            continue;
        }
        bool is_folded = planner->operands[node->output->id].place == OPERAND_CONSTANT;
        bool is_unfit = value_is_unfit(&planner->walk.values[node->output->id]);
        if (!is_folded && !is_unfit && !lower_node(planner, node)) {
            return false;
        }
        count_reads_done(planner, node);
    }
    return true;
}

static bool plan_outputs(struct planner *planner, const struct graph *graph)
{
    struct program *program = &planner->plan->program;
    program->outputs =
        REGION_NEW(&planner->plan->region, struct operand, graph->output_count, planner->error);
    if (!program->outputs) {
        return false;
    }
    for (size_t i = 0; i < graph->output_count; i++) {
        if (!lower_output(planner, graph->outputs[i], &program->outputs[i])) {
            return false;
        }
        program->output_count++;
    }
    for (size_t i = 0; i < program->output_count; i++) {
        planner->blocks[program->outputs[i].block].last_step = program->step_count;
    }
    return true;
}

static void settle_operands(const struct planner *planner, struct operand *operands, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct tensor *tensor = &operands[i].tensor;
        if (operands[i].place == OPERAND_ARENA) {
            size_t offset_bytes = planner->blocks[operands[i].block].offset_bytes;
            tensor->offset += (int64_t)(offset_bytes / dtype_size_bytes(tensor->dtype));
        }
    }
}

static bool place_blocks(struct planner *planner)
{
    struct program *program = &planner->plan->program;
    if (!arena_place(planner->blocks, planner->block_count, program->input_count,
                     &program->arena_bytes, planner->error)) {
        return false;
    }
    settle_operands(planner, program->inputs, program->input_count);
    settle_operands(planner, program->outputs, program->output_count);
    for (size_t i = 0; i < program->step_count; i++) {
        settle_operands(planner, program->steps[i]->inputs, MAX_STEP_INPUTS);
        settle_operands(planner, &program->steps[i]->output, 1);
    }
    return true;
}

struct plan *plan_create(const struct graph *graph, const struct tensor *inputs,
                         struct plan_options options, struct error *error)
{
    struct plan *plan = ALLOCATE(struct plan, 1, error);
    if (!plan) {
        return NULL;
    }
    plan->options = options;
    plan->program.max_sequence_length = options.max_sequence_length;
    plan->program.preserves_nan = options.preserves_nan;

    struct planner planner = {.plan = plan, .error = error};
    planner.operands = REGION_NEW(&planner.scratch, struct operand, graph->value_count, error);
    struct graph matched = {0};
    if (planner.operands && shape_walk_run(&planner.walk, graph, inputs, error) &&
        attention_match(&planner, graph, &matched)) {
        planner.reader_counts = graph_count_readers(&matched, error);
    }
    bool ok = planner.reader_counts && fusion_choose(&planner, &matched) &&
              wide_values_choose(&planner, &matched) && plan_inputs(&planner, &matched) &&
              plan_nodes(&planner, &matched) && plan_outputs(&planner, &matched) &&
              chains_choose(&planner) && place_blocks(&planner);
    shape_walk_release(&planner.walk);
    free(planner.reader_counts);
    region_release(&planner.scratch);
    if (!ok) {
        plan_destroy(plan);
        return NULL;
    }
    return plan;
}

void plan_destroy(struct plan *plan)
{
    if (!plan) {
        return;
    }
    for (size_t i = 0; i < plan->constant_count; i++) {
        buffer_release(plan->constants[i]);
    }
    region_release(&plan->region);
    free(plan);
}
