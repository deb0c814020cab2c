/* The Python that imports the heavy modules once and forks standbys. With --warm it serves every attempt.
 * Unasked, it follows the first attempt's cold ranks in the background, and leaves in silence at any doubt.
 */
#pragma once

#include "node/agent/config.h"
#include "node/agent/helpers.h"
#include "node/agent/launcher/lookouts.h"
#include "node/agent/launcher/standbys.h"
#include "node/agent/signals.h"

typedef struct {
    Loop *loop;
    const AgentConfig *config;
    const Launch *launch;
    const Signals *signals;
    Helpers *helpers;
    Standbys *standbys;
    void (*moved)(void *context); /* it may be ready now */
    void *context;

    pid_t pid; /* 0 when there is none, and ranks start cold */
    Watch channel;
    Watch output;
    Buffer line; /* of its output */
    Timer timer;
    size_t owed; /* standbys that it has been asked for */
    bool expects_restart;
    bool owes_news; /* it has been asked whether the standbys are stale */

    /* These are for a server that nobody asked for. */
    bool is_offered;
    Lookouts lookouts;
    Nanos attempt_began;
    Nanos cold_start; /* the least that one takes, and the most that a restart waits */
    Timer waiting;
    bool is_late; /* for this attempt, which starts cold */
    Timer memory_timer;
} ForkServer;

/* Does nothing without --warm. Where there can be no server, it says why. */
void fork_server_start(ForkServer *server);

/* Call as an attempt begins. A server that serves unasked starts once the cold ranks have made a heavy
 * import. */
void fork_server_note_attempt(ForkServer *server, bool may_serve_unasked);

/* Call at each sample once the attempt has made a step. */
void fork_server_note_stepping(ForkServer *server);

/* Whether the ranks can start now, warm or cold. If not, `moved` is called when they can. */
bool fork_server_is_ready(ForkServer *server);

/* Has the next attempt's standbys forked, if there can be one, once this attempt has got going. */
void fork_server_note_launched(ForkServer *server, bool may_restart);
