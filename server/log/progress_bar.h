/* One line on standard error that shows how far a download or a prediction is. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct progress_bar {
    bool is_shown;        /* if false, the functions do nothing */
    uint64_t total_bytes; /* 0 if it is not known */
    uint64_t input_count; /* that are done. Unless it is 0, it is shown in place of the bytes */
    /* These start zeroed. */
    uint64_t first_bytes;
    uint64_t first_input_count;
    uint64_t first_ns;
    uint64_t drawn_ns;
};

void progress_bar_update(struct progress_bar *bar, uint64_t done_bytes);

/* Erases the line. */
void progress_bar_clear(struct progress_bar *bar);
