#include "engine/core/spare.h"

#include <stddef.h>

static void unlink_spare(struct spares *spares, struct spare *spare)
{
    *(spare->older ? &spare->older->newer : &spares->oldest) = spare->newer;
    *(spare->newer ? &spare->newer->older : &spares->newest) = spare->older;
    spare->is_offered = false;
}

void spare_offer(struct spares *spares, struct spare *spare)
{
    pthread_mutex_lock(&spares->lock);
    spare->older = spares->newest;
    spare->newer = NULL;
    spare->is_offered = true;
    *(spares->newest ? &spares->newest->newer : &spares->oldest) = spare;
    spares->newest = spare;
    pthread_mutex_unlock(&spares->lock);
}

void spare_withdraw(struct spares *spares, struct spare *spare)
{
    pthread_mutex_lock(&spares->lock);
    if (spare->is_offered) {
        unlink_spare(spares, spare);
    }
    pthread_mutex_unlock(&spares->lock);
}

bool spares_give_up_oldest(struct spares *spares)
{
    pthread_mutex_lock(&spares->lock);
    struct spare *oldest = spares->oldest;
    if (oldest && !oldest->give_up(oldest)) {
        unlink_spare(spares, oldest);
    }
    pthread_mutex_unlock(&spares->lock);
    return oldest != NULL;
}
