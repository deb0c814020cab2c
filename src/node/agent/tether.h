/* Holds this node's processes still once the time has passed until which no other attempt can begin. The
 * agent keeps that time in memory that its guardian shares, so that it holds while the agent is paused or
 * stuck. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/clock.h"

/* Unlike clock_now(), it runs on while the machine sleeps. */
Nanos tether_clock(void);

/* Before the agent is forked. Without it, the agent alone holds the processes. */
void tether_share(void);

/* In the agent's parent: watches from a thread, until the agent has been reaped. */
void tether_watch(pid_t agent);

/* In the agent. NEVER sets no limit. Returns whether this has let the processes go on. */
bool tether_set(Nanos deadline);

Nanos tether_time_left(void);

/* Whether the time has passed, in which case the processes are left to tether_set() to wake. */
bool tether_holds(void);
