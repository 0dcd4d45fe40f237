/* Finds the runs of steps that the back end does as one. A chain's steps overlap in time, so all
 * their operands are kept apart, and what only passes between them needs no memory. */
#include "engine/plan/planner.h"

#include "engine/backend/backend.h"

static bool lies_in(const struct operand *operand, size_t block)
{
    return operand->place == OPERAND_ARENA && operand->block == block;
}

static bool is_read_by(struct step *const *steps, size_t step_count, size_t block)
{
    for (size_t i = 0; i < step_count; i++) {
        for (int input = 0; input < MAX_STEP_INPUTS; input++) {
            if (lies_in(&steps[i]->inputs[input], block)) {
                return true;
            }
        }
    }
    return false;
}

static void move_operands(struct operand *operands, size_t count, size_t from, size_t to)
{
    for (size_t i = 0; i < count; i++) {
        operands[i].block = lies_in(&operands[i], from) ? to : operands[i].block;
    }
}

/* Gives a GEMM that would write over its residual a block of its own. */
static bool stop_summing_in_place(struct planner *planner, size_t index)
{
    struct program *program = &planner->plan->program;
    struct operand *output = &program->steps[index]->output;
    size_t old = output->block;
    struct operand added;
    if (!planner_new_operand(planner, output->tensor, &added)) {
        return false;
    }
    planner->blocks[added.block] = planner->blocks[old];
    planner->blocks[added.block].first_step = index;
    planner->blocks[old].last_step = index;
    output->block = added.block;
    for (size_t i = index + 1; i < program->step_count; i++) {
        move_operands(program->steps[i]->inputs, MAX_STEP_INPUTS, old, added.block);
        move_operands(&program->steps[i]->output, 1, old, added.block);
    }
    move_operands(program->outputs, program->output_count, old, added.block);
    return true;
}

static void keep_throughout(struct planner *planner, const struct operand *operand, size_t first,
                            size_t last)
{
    if (operand->place == OPERAND_ARENA) {
        struct arena_block *block = &planner->blocks[operand->block];
        block->first_step = block->first_step < first ? block->first_step : first;
        block->last_step = block->last_step > last ? block->last_step : last;
    }
}

static bool arrange_chain(struct planner *planner, size_t first, size_t last)
{
    struct step **steps = planner->plan->program.steps;
    if (is_read_by(steps + first, last - first, steps[last]->output.block) &&
        !stop_summing_in_place(planner, last)) {
        return false;
    }
    for (size_t i = first; i <= last; i++) {
        for (int input = 0; input < MAX_STEP_INPUTS; input++) {
            keep_throughout(planner, &steps[i]->inputs[input], first, last);
        }
        keep_throughout(planner, &steps[i]->output, first, last);
        if (i < last && steps[i]->feeds_only_next) {
            planner->blocks[steps[i]->output.block].size_bytes = 0;
        }
    }
    return true;
}

bool chains_choose(struct planner *planner)
{
    const struct backend *backend = planner->plan->options.backend;
    const struct program *program = &planner->plan->program;
    if (!backend || !backend->ops->count_chained) {
        return true;
    }
    for (size_t i = 0; i + 1 < program->step_count; i++) {
        size_t index = program->steps[i]->output.block;
        const struct arena_block *block = &planner->blocks[index];
        program->steps[i]->feeds_only_next =
            index >= program->input_count && block->first_step == i && block->last_step == i + 1;
    }
    for (size_t first = 0; first < program->step_count;) {
        size_t count = backend->ops->count_chained(backend, program->steps + first,
                                                   program->step_count - first);
        program->steps[first]->chain_length = count;
        if (count > 1 && !arrange_chain(planner, first, first + count - 1)) {
            return false;
        }
        first += count ? count : 1;
    }
    return true;
}
