/* Puts back the earlier saves that ranks had stashed when they ended, on their way back to the kept step. */
#pragma once

#include "base/loop.h"
#include "base/string_list.h"
#include "page/page.h"
#include "page/stash.h"

typedef struct {
    Loop *loop;
    TimerCallback *settled; /* stashes_are_pending() may have become false */
    void *context;

    StringList open;
    int tasks;
    Timer patience;
    bool is_overdue;
} Stashes;

/* For a rank that has ended. */
void stashes_collect(Stashes *stashes, const PulsePage *page);

/* Works beside the loop. */
void stashes_close(Stashes *stashes, StashEnding ending);

/* Whether files are still to be put back. After two minutes at it, it warns and says no. */
bool stashes_are_pending(const Stashes *stashes);

/* For the end of the job: runs the loop while any are pending. */
void stashes_finish(const Stashes *stashes);
