#include <Python.h>

#include "worker/keep/link.h"
#include "worker/keep/repeats.h"
#include "worker/keep/waiting.h"

#define SLICE (50 * MILLISECOND)
/* An agent answers at once whether there is state, unless it is stuck. */
#define ANSWER_PATIENCE (10 * MINUTE)
#define SAVE_PATIENCE (10 * MINUTE)
/* A rank that lags further may be waiting for this one. */
#define PEER_PATIENCE (30 * SECOND)

/* A rank that has shown no progress of its own must not be held to the limit for hangs because of this. */
void waiting_count_progress(void) {
    PulseProgress *progress = &link_page()->progress;
    if (pulse_strides(progress) || progress->collectives)
        pulse_count(&progress->batches);
}

int waiting_for_copy(Stage goal) {
    while (copier_stage() != STAGE_IDLE && copier_stage() < goal) {
        PyThreadState *thread = PyEval_SaveThread();
        bool is_there = copier_await(goal, clock_now() + SLICE);
        PyEval_RestoreThread(thread);
        if (is_there)
            break;
        if (copier_stage() == STAGE_AWAITING_WORD)
            waiting_count_progress();
        if (PyErr_CheckSignals() < 0) {
            copier_settle(false);
            return -1;
        }
    }
    return 0;
}

static int wait_while(bool (*holds)(Nanos waited)) {
    PulsePage *page = link_page();
    Nanos began = clock_now();
    for (;;) {
        uint32_t news = page->keep.orders.news;
        if (!holds(clock_now() - began))
            return 0;
        PyThreadState *thread = PyEval_SaveThread();
        link_await_news(news, clock_now() + SLICE);
        PyEval_RestoreThread(thread);
        waiting_count_progress();
        if (PyErr_CheckSignals() < 0)
            return -1;
    }
}

static bool restore_is_open(Nanos waited) {
    uint32_t restore = link_page()->keep.orders.restore;
    return restore == RESTORE_PENDING || (restore == RESTORE_UNASKED && waited < ANSWER_PATIENCE);
}

static bool is_parked(Nanos Py_UNUSED(waited)) {
    return copier_parks();
}

static bool is_saving(Nanos waited) {
    return waited < SAVE_PATIENCE && repeats_are_under_way(&link_page()->saves);
}

static bool peers_are_on_the_way(Nanos waited) {
    return waited < PEER_PATIENCE && !link_page()->keep.orders.have_all_resumed;
}

int waiting_for_saves(void) {
    return wait_while(is_saving);
}

int waiting_for_peers(void) {
    return wait_while(peers_are_on_the_way);
}

int waiting_for_restore(void) {
    return wait_while(restore_is_open);
}

int waiting_while_parked(void) {
    return wait_while(is_parked);
}
