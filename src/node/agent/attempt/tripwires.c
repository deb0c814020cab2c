#include "node/agent/attempt/tripwires.h"

#include "node/proc/ending.h"

/* A warm rank trains before the attempt's first sample. */
#define FIRST_LOOK_AFTER (200 * MILLISECOND)
/* Either may be the thread that is left to give back the memory. */
#define THREADS_WATCHED 2

struct Tripwire {
    Tripwires *owner;
    Rank *rank;
    Watch threads[THREADS_WATCHED];
    bool is_laid;
};

static void lift(Tripwire *wire) {
    for (Watch *watch = wire->threads; watch < wire->threads + THREADS_WATCHED; watch++) {
        if (!watch->callback)
            continue;
        loop_unwatch(wire->owner->loop, watch);
        close(watch->fd);
    }
    wire->is_laid = false;
}

static void on_thread_ended(void *context, uint32_t events) {
    (void)events;
    Tripwire *wire = context;
    lift(wire);
    if (rank_is_running(wire->rank) && ending_is_by_sigkill(wire->rank->pid))
        wire->owner->killed(wire->owner->context, wire->rank);
}

static void lay(Tripwire *wire) {
    int fds[THREADS_WATCHED];
    int count = ending_open_threads(wire->rank->pid, fds, THREADS_WATCHED);
    for (int i = 0; i < count; i++)
        if (loop_watch(wire->owner->loop, &wire->threads[i], fds[i], EPOLLIN, on_thread_ended, wire) < 0)
            close(fds[i]);
    wire->is_laid = count != 0; /* a refusal is final */
}

void tripwires_lay(Tripwires *tripwires) {
    FOR_EACH (wire, tripwires->wires)
        if (!wire->is_laid && rank_is_running(wire->rank) &&
            wire->rank->page->evidence.trainer == wire->rank->pid)
            lay(wire);
}

static void on_timer(void *context) {
    tripwires_lay(context);
}

void tripwires_begin(Tripwires *tripwires) {
    FOR_EACH (rank, tripwires->ranks->list) {
        Tripwire *wire = xmalloc(sizeof *wire);
        *wire = (Tripwire){.owner = tripwires, .rank = rank};
        LIST_ADD(tripwires->wires, wire);
    }
    loop_set_timer(tripwires->loop, &tripwires->timer, clock_now() + FIRST_LOOK_AFTER, on_timer, tripwires);
}

void tripwires_release(Tripwires *tripwires) {
    loop_cancel_timer(tripwires->loop, &tripwires->timer);
    FOR_EACH (wire, tripwires->wires) {
        lift(wire);
        free(wire);
    }
    free(tripwires->wires.items);
}
