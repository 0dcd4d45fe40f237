#include "engine/backend/cpu/team.h"

#include "kernels/cpu/parallel.h"

#include <fcntl.h>
#include <math.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Each thread's waits are a file to read, so a large team is reviewed less often. */
static const uint64_t delay_window_ns = UINT64_C(100) * 1000 * 1000;
static const uint64_t delay_window_per_thread_ns = UINT64_C(2) * 1000 * 1000;
static const uint64_t idle_window_ns = UINT64_C(200) * 1000 * 1000; /* it counts in 10 ms ticks */

/* A shrunk team tries to grow this often even if no CPU is idle, as a busy host may have time for
 * it again. A try that fails costs a part of two windows. */
static const uint64_t retry_after_ns = UINT64_C(2000) * 1000 * 1000;

/* A CPU counts as the team's if others take less than this fraction of its time. */
static const double most_lost_fraction = 0.35;

/* Zeros where the kernel does not count them, so the team stays full. */
static struct thread_times read_thread_times(pid_t id)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/schedstat", id);
    char text[96] = ""; /* "RUNNING WAITING SLICES" */
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) {
        return (struct thread_times){0};
    }
    bool is_read = read(file, text, sizeof text - 1) > 0;
    close(file);
    char *rest;
    uint64_t running_ns = strtoull(text, &rest, 10);
    return is_read ? (struct thread_times){running_ns, strtoull(rest, NULL, 10)}
                   : (struct thread_times){0};
}

/* Returns how many CPUs the team has been waiting for since the last call. Short waits, such as
 * those for the kernel's own work or of a helper that is seldom wanted, are left out. */
static double take_lacking_cpus(struct team *team)
{
    int watched_count = team->size < TEAM_MOST_WATCHED ? team->size : TEAM_MOST_WATCHED;
    double cpu_count = 0;
    for (int thread = 0; thread < watched_count; thread++) {
        struct thread_times now = read_thread_times(thread ? parallel_helper_id(thread) : gettid());
        struct thread_times *earlier = &team->times[thread];
        double waiting_ns = (double)now.waiting_ns - (double)earlier->waiting_ns;
        double running_ns = (double)now.running_ns - (double)earlier->running_ns;
        double fraction = waiting_ns / fmax(running_ns + waiting_ns, (double)team->run_ns + 1);
        cpu_count += fraction > most_lost_fraction / 2 ? fraction : 0;
        *earlier = now;
    }
    team->run_ns = 0;
    return cpu_count * team->size / watched_count;
}

/* Returns the idle time since boot of the CPUs that this process may use. */
static uint64_t read_idle_ns(void)
{
    cpu_set_t allowed;
    FILE *table =
        sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? fopen("/proc/stat", "re") : NULL;
    if (!table) {
        return 0;
    }
    uint64_t tick_count = 0;
    char line[256]; /* "cpuN USER NICE SYSTEM IDLE IOWAIT ...", after a line of their sums */
    while (fgets(line, sizeof line, table) && strncmp(line, "cpu", strlen("cpu")) == 0) {
        char *cursor = line + strlen("cpu");
        if (*cursor == ' ') {
            continue;
        }
        uint64_t fields[6];
        for (size_t i = 0; i < sizeof fields / sizeof fields[0]; i++) {
            fields[i] = strtoull(cursor, &cursor, 10);
        }
        tick_count += CPU_ISSET(fields[0], &allowed) ? fields[4] + fields[5] : 0;
    }
    fclose(table);
    return tick_count * (1000000000 / (uint64_t)sysconf(_SC_CLK_TCK));
}

int team_size_when_lacking(const struct team *team, double cpu_count)
{
    return (int)fmax(team->least_size, team->size - ceil(cpu_count - most_lost_fraction));
}

int team_size_when_free(const struct team *team, double cpu_count)
{
    return (int)fmin(team->full_size, fmax(team->size, floor(cpu_count + most_lost_fraction)));
}

static void start_idle_window(struct team *team, uint64_t idle_ns, uint64_t now_ns)
{
    team->read_at_ns = now_ns;
    team->idle_ns = idle_ns;
    team->thread_ns = 0;
}

/* It takes two windows in a row, as the kernel soon parts two threads that share a CPU. */
static void shrink_if_delayed(struct team *team, uint64_t now_ns)
{
    double lacking_count = take_lacking_cpus(team);
    int size = team_size_when_lacking(team, fmin(lacking_count, team->lacking_count));
    team->lacking_count = lacking_count;
    if (size < team->size) {
        team->lacking_count = 0;
        team->size = size;
        team->shrunk_at_ns = now_ns;
        start_idle_window(team, read_idle_ns(), now_ns);
    }
}

static void grow_if_idle(struct team *team, uint64_t now_ns)
{
    uint64_t idle_ns = read_idle_ns();
    uint64_t free_ns = team->thread_ns + (idle_ns > team->idle_ns ? idle_ns - team->idle_ns : 0);
    double free_count = (double)free_ns / (double)(now_ns - team->read_at_ns);
    bool should_retry = now_ns >= team->shrunk_at_ns + retry_after_ns;
    int size = should_retry ? team->full_size : team_size_when_free(team, free_count);
    start_idle_window(team, idle_ns, now_ns);
    if (size > team->size) {
        team->size = size;
        take_lacking_cpus(team); /* resets the counts: earlier waits say nothing of this size */
    }
}

void team_review(struct team *team, uint64_t step_ns, uint64_t now_ns)
{
    team->run_ns += step_ns;
    team->thread_ns += step_ns * (uint64_t)team->size;
    if (team->size > team->least_size && team->run_ns >= delay_window_ns &&
        team->run_ns >= delay_window_per_thread_ns * (uint64_t)team->size) {
        shrink_if_delayed(team, now_ns);
    }
    if (team->size < team->full_size && now_ns >= team->read_at_ns + idle_window_ns) {
        grow_if_idle(team, now_ns);
    }
}
