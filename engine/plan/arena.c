#include "engine/plan/arena.h"

#include "engine/backend/program.h"
#include "engine/core/allocate.h"

#include <stdio.h>
#include <stdlib.h>

static size_t end_bytes(const struct arena_block *block)
{
    size_t end = block->offset_bytes + block->size_bytes;
    return end + -end % ARENA_ALIGNMENT_BYTES;
}

static int compare_largest_first(const void *left_item, const void *right_item)
{
    const struct arena_block *left = *(struct arena_block *const *)left_item;
    const struct arena_block *right = *(struct arena_block *const *)right_item;
    if (left->size_bytes != right->size_bytes) {
        return left->size_bytes > right->size_bytes ? -1 : 1;
    }
    return (left > right) - (left < right);
}

/* Puts order[count] in the lowest gap that is free throughout its life. The blocks before it are
 * sorted by offset, and it joins them. */
static void place_next(struct arena_block **order, size_t count)
{
    struct arena_block *block = order[count];
    block->offset_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        const struct arena_block *other = order[i];
        if (other->last_step < block->first_step || other->first_step > block->last_step) {
            continue;
        }
        if (other->offset_bytes >= end_bytes(block)) {
            break;
        }
        if (end_bytes(other) > block->offset_bytes) {
            block->offset_bytes = end_bytes(other);
        }
    }
    size_t place = count;
    while (place > 0 && order[place - 1]->offset_bytes > block->offset_bytes) {
        order[place] = order[place - 1];
        place--;
    }
    order[place] = block;
}

bool arena_place(struct arena_block *blocks, size_t block_count, size_t input_count,
                 size_t *arena_bytes, struct error *error)
{
    struct arena_block **order = ALLOCATE(struct arena_block *, block_count, error);
    if (!order) {
        return false;
    }
    for (size_t i = 0; i < block_count; i++) {
        order[i] = &blocks[i];
    }
    qsort(order + input_count, block_count - input_count, sizeof order[0], compare_largest_first);

    *arena_bytes = 0;
    for (size_t i = 0; i < block_count && *arena_bytes <= PTRDIFF_MAX; i++) {
        const struct arena_block *block = order[i];
        place_next(order, i);
        if (end_bytes(block) > *arena_bytes) {
            *arena_bytes = end_bytes(block);
        }
    }
    free(order);
    return *arena_bytes <= PTRDIFF_MAX ||
           FAIL(error, ERROR_INVALID_DIMENSION, "the total size of the activations overflows");
}

bool arena_reserve(struct arena *arena, size_t size_bytes, const char *owner, struct error *error)
{
    spare_withdraw(&arena->memory->spares, &arena->spare);
    if (arena->buffer && arena->buffer->size_bytes >= size_bytes) {
        return true;
    }
    arena_release(arena);
    arena->generation++;
    char purpose[160];
    snprintf(purpose, sizeof purpose, "the activations of %s", owner);
    arena->buffer = BUFFER_CREATE(arena->memory, size_bytes, purpose, error);
    return arena->buffer != NULL;
}

size_t arena_most_kept_bytes(const struct memory *memory)
{
    return memory->limit_bytes / 4;
}

static bool give_up_buffer(struct spare *spare)
{
    struct arena *arena = (struct arena *)spare;
    buffer_release(arena->buffer);
    arena->buffer = NULL;
    return false;
}

void arena_trim(struct arena *arena)
{
    spare_withdraw(&arena->memory->spares, &arena->spare);
    if (arena->buffer && arena->buffer->size_bytes > arena_most_kept_bytes(arena->memory)) {
        give_up_buffer(&arena->spare);
    } else if (arena->buffer) {
        arena->spare.give_up = give_up_buffer;
        spare_offer(&arena->memory->spares, &arena->spare);
    }
}

void arena_release(struct arena *arena)
{
    spare_withdraw(&arena->memory->spares, &arena->spare);
    give_up_buffer(&arena->spare);
}
