#include "server/hub/progress_bar.h"

#include "engine/core/allocate.h"
#include "engine/core/system/host.h"
#include "engine/core/text/text_buffer.h"
#include "server/log/log_writer.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/ioctl.h>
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
    uint64_t now_ns = host_monotonic_ns();
    if (!bar->is_shown || (bar->drawn_ns && now_ns - bar->drawn_ns < REDRAW_NS)) {
        return;
    }
    if (!bar->drawn_ns || done_bytes < bar->first_bytes) {
        log_writer_flush();
        bar->first_bytes = done_bytes;
        bar->first_ns = now_ns;
    }
    bar->drawn_ns = now_ns;
    double share = (double)done_bytes / (double)bar->total_bytes;
    char line[2 * USUAL_COLUMNS] = "";
    APPEND(line, "%3d%% [", (int)(100 * share));
    for (int i = 0; i < BAR_COLUMNS; i++) {
        APPEND(line, "%c", i + 1 <= share * BAR_COLUMNS ? '=' : ' ');
    }
    APPEND(line, "] %s", size_text(done_bytes).text);
    if (done_bytes > bar->first_bytes) {
        double bytes_per_second =
            (double)(done_bytes - bar->first_bytes) / (double)(now_ns - bar->first_ns) * 1e9;
        uint64_t seconds = (uint64_t)((double)(bar->total_bytes - done_bytes) / bytes_per_second);
        APPEND(line, ", %s/s, %" PRIu64 ":%02" PRIu64 " left",
               size_text((size_t)bytes_per_second).text, seconds / 60, seconds % 60);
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
