/* A loop's items are grouped into lots, and each thread's seat holds those of its lots that nobody
 * has claimed. A helper reads the loop only after it has claimed a lot from its own seat, and
 * counts its lots as done last of all. So the loop cannot end, nor another begin, in between. */
#include "kernels/cpu/parallel.h"

#include <linux/futex.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    MOST_THREADS = 1024,
    LOTS_PER_THREAD = 32,
    APART_BYTES = 128,   /* cores fetch cache lines in pairs */
    WOKEN_BY_EACH = 4,   /* sleepers are woken as a tree, as each takes a system call */
    NEIGHBOUR_COUNT = 8, /* the seats that a helper takes from; the caller takes from all */
    /* Longer than most gaps between a model's steps, and short beside a time slice or a quota. */
    SPIN_NS = 200 * 1000,
    SPINS_PER_CLOCK_READ = 32,
};

struct lots {
    uint16_t start;
    uint16_t end;
};

struct seat {
    _Alignas(APART_BYTES) _Atomic struct lots unclaimed;
    atomic_int is_asleep; /* a futex */
    _Atomic pid_t id;
};

struct loop_in_progress {
    parallel_work *work;
    void *context;
    int64_t item_count;
    int lot_count;
    int thread_count;
};

static struct {
    struct seat seats[MOST_THREADS];
    _Alignas(APART_BYTES) struct loop_in_progress loop;
    _Alignas(APART_BYTES) atomic_int unfinished_lot_count;
    _Alignas(APART_BYTES) atomic_bool is_taken;
    int helper_count; /* belongs to whoever has set is_taken */
} team;

static uint64_t monotonic_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static void wake(struct seat *seat)
{
    if (seat->is_asleep && atomic_exchange(&seat->is_asleep, false)) {
        syscall(SYS_futex, &seat->is_asleep, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
    }
}

/* Spins, and then sleeps. It may return early, so call it in a loop. */
static void wait_for(bool (*is_ready)(const struct seat *), struct seat *seat)
{
    uint64_t deadline_ns = monotonic_ns() + SPIN_NS;
    do {
        for (int i = 0; i < SPINS_PER_CLOCK_READ; i++) {
            if (is_ready(seat)) {
                return;
            }
            relax();
        }
    } while (monotonic_ns() < deadline_ns);
    seat->is_asleep = true;
    if (!is_ready(seat)) {
        syscall(SYS_futex, &seat->is_asleep, FUTEX_WAIT_PRIVATE, true, NULL, NULL, 0);
    }
    seat->is_asleep = false;
}

static bool has_lots(const struct seat *seat)
{
    struct lots lots = seat->unclaimed;
    return lots.start < lots.end;
}

static bool is_loop_done(const struct seat *seat)
{
    (void)seat;
    return team.unfinished_lot_count == 0;
}

/* Claims half of what is left: the owner from the front, and others from the back. */
static bool claim_lots(struct seat *seat, bool is_owner, struct lots *claimed)
{
    struct lots all = seat->unclaimed;
    while (all.start < all.end) {
        uint16_t middle = (uint16_t)((all.start + all.end + is_owner) / 2);
        struct lots front = {all.start, middle};
        struct lots back = {middle, all.end};
        if (atomic_compare_exchange_weak(&seat->unclaimed, &all, is_owner ? back : front)) {
            *claimed = is_owner ? front : back;
            return true;
        }
    }
    return false;
}

static void wake_followers(int thread)
{
    int first = thread * WOKEN_BY_EACH + 1;
    for (int i = first; i < MIN(first + WOKEN_BY_EACH, team.loop.thread_count); i++) {
        wake(&team.seats[i]);
    }
}

/* Does `lots`, which may be empty, and then all that it can claim. */
static void take_part(int thread, struct lots lots)
{
    const struct loop_in_progress loop = team.loop;
    int seat_count = thread ? MIN(1 + NEIGHBOUR_COUNT, loop.thread_count) : loop.thread_count;
    struct claim claim = {.thread = thread, .previous = -1};
    int done_count = 0;
    wake_followers(thread);
    for (int step = 0; step < seat_count;) {
        if (lots.start < lots.end) {
            claim.start = loop.item_count * lots.start / loop.lot_count;
            claim.end = loop.item_count * lots.end / loop.lot_count;
            loop.work(loop.context, claim);
            claim.previous = claim.end - 1;
            done_count += lots.end - lots.start;
            lots.start = lots.end;
        }
        step += !claim_lots(&team.seats[(thread + step) % loop.thread_count], step == 0, &lots);
    }
    if (atomic_fetch_sub(&team.unfinished_lot_count, done_count) == done_count) {
        wake(&team.seats[0]);
    }
}

static void *help(void *own_seat)
{
    struct seat *seat = own_seat;
    seat->id = gettid();
    pthread_setname_np(pthread_self(), "brine-helper");
    for (;;) {
        struct lots lots;
        if (claim_lots(seat, true, &lots)) {
            take_part((int)(seat - team.seats), lots);
        }
        wait_for(has_lots, seat);
    }
    return NULL;
}

/* Returns how many threads there are for the loop, with the caller. */
static int start_helpers(int thread_count)
{
    pthread_t helper;
    while (team.helper_count + 1 < thread_count &&
           pthread_create(&helper, NULL, help, &team.seats[team.helper_count + 1]) == 0) {
        pthread_detach(helper);
        team.helper_count++;
    }
    return MIN(thread_count, team.helper_count + 1);
}

void parallel_for(int64_t item_count, int thread_count, parallel_work *work, void *context)
{
    thread_count = (int)MIN(MIN(thread_count, MOST_THREADS), item_count);
    if (thread_count <= 1 || atomic_exchange(&team.is_taken, true)) {
        if (item_count > 0) {
            work(context, (struct claim){0, item_count, 0, -1});
        }
        return;
    }
    thread_count = start_helpers(thread_count);
    int lot_count = (int)MIN(item_count, (int64_t)thread_count * LOTS_PER_THREAD);
    team.loop = (struct loop_in_progress){work, context, item_count, lot_count, thread_count};
    atomic_store_explicit(&team.unfinished_lot_count, lot_count, memory_order_relaxed);
    /* From the last seat down, so that a thread's followers have their lots when it wakes them. */
    for (int thread = thread_count - 1; thread >= 0; thread--) {
        struct lots lots = {(uint16_t)(lot_count * thread / thread_count),
                            (uint16_t)(lot_count * (thread + 1) / thread_count)};
        atomic_store_explicit(&team.seats[thread].unclaimed, lots, memory_order_release);
    }
    struct lots first = {0};
    claim_lots(&team.seats[0], true, &first);
    take_part(0, first);
    while (!is_loop_done(&team.seats[0])) {
        wait_for(is_loop_done, &team.seats[0]);
    }
    atomic_store_explicit(&team.is_taken, false, memory_order_release);
}

pid_t parallel_helper_id(int thread)
{
    return thread < MOST_THREADS ? team.seats[thread].id : 0;
}
