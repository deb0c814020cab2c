/* Without --warm, cold ranks tell of their heavy imports, so that a fork server can make them for a restart.
 * python/heeler/_warm/telling.py is their end. */
#pragma once

#include "base/loop.h"
#include "base/string_list.h"
#include "model/model.h"

typedef struct {
    Loop *loop;
    void (*sighted)(void *context); /* once, when a server has become worth its cost */
    void *context;

    Numbers fds; /* a file that they add to, and the ends of a pipe that wakes its reader; empty if closed */
    Watch bell;
    bool is_start_over;
} Lookouts;

/* They stay closed if it fails. */
void lookouts_open(Lookouts *lookouts);
void lookouts_close(Lookouts *lookouts);

/* Has a cold rank with this environment keep a lookout, if they are open. */
void lookouts_post(const Lookouts *lookouts, StringList *environment);

/* Marks later imports as not to be preloaded: work would be lost if one of them turned out not to fit. */
void lookouts_note_stepping(Lookouts *lookouts);
