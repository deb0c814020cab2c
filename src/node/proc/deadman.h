/* Has the kernel kill the job's process groups if guardian and agent die together.
 *
 * Each group gets a pipe, either end of which sends it SIGKILL when the other is closed. Both ends lie unread
 * in a socket that only heeler's processes hold, so they close with the last of those. */
#pragma once

#include "base/clock.h"

/* Call before the agent is forked, where it is. Otherwise the agent's death alone kills the groups. */
void deadman_open(void);

/* In the agent, at each tick. It looks for groups often after `ranks_mark` has changed, and then ever more
 * seldom. */
void deadman_check(int64_t ranks_mark);
