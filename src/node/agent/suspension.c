#include "node/agent/suspension.h"

#include "node/agent/tether.h"

/* Further rounds catch what was forked meanwhile. */
#define ROUNDS 8

void suspension_begin(Suspension *suspension) {
    ProcessList *stopped = &suspension->stopped;
    job_clock_now(suspension->clock);
    suspension->clock->suspended = true;
    for (size_t round = 0, before = SIZE_MAX; round < ROUNDS && stopped->count != before; round++) {
        before = stopped->count;
        AUTO(process_list_release) ProcessList all = {0};
        children_list_job(suspension->children, &all);
        for (size_t i = 0; i < all.count; i++)
            if (all.items[i].state != 'T' && !process_list_has(stopped, all.items[i].pid) &&
                process_signal(&all.items[i], SIGSTOP) == 0)
                process_list_add(stopped, &all.items[i]);
    }
}

void suspension_end(Suspension *suspension) {
    ProcessList *stopped = &suspension->stopped;
    ranks_note_resumed(suspension->ranks, suspension->clock->suspended ? clock_now() : 0);
    job_clock_now(suspension->clock);
    suspension->clock->suspended = false;
    for (size_t i = tether_holds() ? 0 : stopped->count; i-- > 0;)
        process_signal(&stopped->items[i], SIGCONT);
    process_list_release(stopped);
}
