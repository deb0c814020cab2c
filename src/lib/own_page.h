/* The page that this process writes: its rank's under `heeler run`, and otherwise one that only its forked
 * children share. */
#pragma once

#include <stdbool.h>

#include "pulse/page.h"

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

static inline void own_page_beat(void) {
    PulsePage *page = own_page();
    if (page)
        pulse_count(&page->progress.beats);
}
