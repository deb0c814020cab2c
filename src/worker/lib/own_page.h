/* The page that this process writes: its rank's under `heeler run`, and otherwise one that only its forked
 * children share. */
#pragma once

#include <stdbool.h>

#include "page/page.h"

/* NULL only if memory is short. */
PulsePage *own_page(void);
bool own_page_is_supervised(void);

/* Has the next use look for the page in the environment again, as the first use after a fork does. */
void own_page_look_again(void);

/* When the supervisor last saw the job resume from suspension, or 0. */
Nanos own_page_resumed_at(void);

/* Changes in the child of each fork, so that it can tell what it inherited from what it made. */
unsigned own_generation(void);

/* The rank that the supervisor or another launcher gave this process, or -1. */
int own_rank(void);

/* Counts a beat, with its step's number unless that is negative. Returns the page, for the caller to strike
 * any faults in the way of its language. */
static inline PulsePage *own_page_beat(int64_t step) {
    PulsePage *page = own_page();
    if (!page)
        return NULL;
    if (step >= 0)
        pulse_number_step(&page->progress, NUMBERER_BEAT, step);
    pulse_count(&page->progress.beats);
    return page;
}
