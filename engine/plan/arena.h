/* One block of device memory for all the intermediate tensors of a run. */
#pragma once

#include "engine/core/buffer.h"

/* A tensor's storage, needed from step `first_step` to step `last_step`, inclusive. */
struct arena_block {
    size_t size_bytes;
    size_t first_step;
    size_t last_step;
    size_t offset_bytes; /* set by arena_place() */
};

/* Gives each block an offset such that blocks needed at the same time do not overlap. The first
 * `input_count` are all needed at step 0, and follow one another from offset 0. */
bool arena_place(struct arena_block *blocks, size_t block_count, size_t input_count,
                 size_t *arena_bytes, struct error *error);

/* A worker's arena, which all its plans share. It starts with only `memory` set. */
struct arena {
    struct spare spare;
    struct memory *memory;
    uint64_t generation; /* counts the times that the buffer has been replaced */
    struct buffer *buffer;
};

/* Grows the arena if it is smaller, losing its content. `owner` names the model in the error. */
bool arena_reserve(struct arena *arena, size_t size_bytes, const char *owner, struct error *error);

/* After a run. Frees an arena that one outsized run has left holding much of the memory limit. Any
 * other is a spare until it is next reserved. */
void arena_trim(struct arena *arena);
size_t arena_most_kept_bytes(const struct memory *memory);

void arena_release(struct arena *arena);
