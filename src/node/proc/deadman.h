/* Has the kernel kill the job's process groups if guardian and agent die together.
 *
 * Each group gets a pipe, either end of which sends it SIGKILL when the other is closed. Both ends lie unread
 * in a socket that only heeler's processes hold, so they close with the last of those. Once the socket is
 * full the agent holds the pipes itself, and its death alone kills those groups. */
#pragma once

#include <stdint.h>

/* Call before the agent is forked, where it is. Otherwise the agent's death alone kills the groups. */
void deadman_open(void);

/* In the agent, at each tick. `ranks_mark` changes when ranks have been started. */
void deadman_check(int64_t ranks_mark);
