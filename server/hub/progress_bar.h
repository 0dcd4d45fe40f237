/* One line on standard error that shows how far a download is. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct progress_bar {
    bool is_shown; /* if false, the functions do nothing */
    uint64_t total_bytes;
    /* These start zeroed. */
    uint64_t first_bytes;
    uint64_t first_ns;
    uint64_t drawn_ns;
};

void progress_bar_update(struct progress_bar *bar, uint64_t done_bytes);

/* Erases the line. */
void progress_bar_clear(struct progress_bar *bar);
