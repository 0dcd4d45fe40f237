#include "server/log/progress_bar.h"

#include "engine/core/allocate.h"
#include "engine/core/system/host.h"
#include "engine/core/text/text_buffer.h"
#include "server/log/log_writer.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#define ERASE_LINE "\r\033[K"

enum {
    REDRAW_NS = 100 * 1000 * 1000,
    BAR_COLUMNS = 24,
    USUAL_COLUMNS = 80,
};

static int terminal_columns(void)
{
    struct winsize size = {0};
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col
                                                                       : USUAL_COLUMNS;
}

void progress_bar_update(struct progress_bar *bar, uint64_t done_bytes)
{
    uint64_t now_ns = bar->is_shown ? host_monotonic_ns() : 0;
    if (!bar->is_shown || (bar->drawn_ns && now_ns - bar->drawn_ns < REDRAW_NS)) {
        return;
    }
    if (!bar->drawn_ns) {
        log_writer_flush();
    }
    if (!bar->first_ns || done_bytes < bar->first_bytes) {
        bar->first_bytes = done_bytes;
        bar->first_input_count = bar->input_count;
        bar->first_ns = now_ns;
    }
    bar->drawn_ns = now_ns;
    char line[2 * USUAL_COLUMNS] = "";
    if (bar->total_bytes > 0) {
        double share = (double)MIN(done_bytes, bar->total_bytes) / (double)bar->total_bytes;
        APPEND(line, "%3d%% [", (int)(100 * share));
        for (int i = 0; i < BAR_COLUMNS; i++) {
            APPEND(line, "%c", i + 1 <= share * BAR_COLUMNS ? '=' : ' ');
        }
        APPEND(line, "] ");
    }
    if (bar->input_count > 0) {
        APPEND(line, "%" PRIu64 " done", bar->input_count);
    } else {
        APPEND(line, "%s", size_text(done_bytes).text);
    }
    if (done_bytes > bar->first_bytes) {
        double seconds = (double)(now_ns - bar->first_ns) / NS_PER_SECOND;
        double bytes_per_second = (double)(done_bytes - bar->first_bytes) / seconds;
        if (bar->input_count > 0) {
            APPEND(line, ", %.1f/s", (double)(bar->input_count - bar->first_input_count) / seconds);
        } else {
            APPEND(line, ", %s/s", size_text((size_t)bytes_per_second).text);
        }
        if (done_bytes <= bar->total_bytes) {
            uint64_t left = (uint64_t)((double)(bar->total_bytes - done_bytes) / bytes_per_second);
            APPEND(line, ", %" PRIu64 ":%02" PRIu64 " left", left / 60, left % 60);
        }
    }
    fprintf(stderr, ERASE_LINE "%.*s", terminal_columns() - 1, line);
}

void progress_bar_clear(struct progress_bar *bar)
{
    if (bar->drawn_ns) {
        fputs(ERASE_LINE, stderr);
    }
    bar->drawn_ns = 0;
}
