/* Things that hold memory only to save time, such as cached plans and idle arenas. They are given
 * up, the least recently used first, before an allocation fails. Thread-safe. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* Starts zeroed but for give_up. While it is on offer, its owner leaves alone what it stands for.
 */
struct spare {
    /* Frees some of it, on any thread, and returns whether more is left. It allocates nothing. */
    bool (*give_up)(struct spare *spare);
    struct spare *older;
    struct spare *newer;
    bool is_offered;
};

/* Those of one device's memory. Starts zeroed. */
struct spares {
    pthread_mutex_t lock;
    struct spare *oldest;
    struct spare *newest;
};

/* It must not be on offer. */
void spare_offer(struct spares *spares, struct spare *spare);

/* Gives the owner back what is left of it. Accepts one that is not on offer. */
void spare_withdraw(struct spares *spares, struct spare *spare);

/* False if there is nothing to give up. */
bool spares_give_up_oldest(struct spares *spares);
