/* Puts back the earlier saves that ranks had stashed when they ended, on their way back to the kept step. */
#pragma once

#include "base/loop.h"
#include "base/string_list.h"
#include "page/page.h"
#include "page/stash.h"

typedef struct {
    Loop *loop;
    StringList open;
    int tasks;
} Stashes;

/* For a rank that has ended. */
void stashes_collect(Stashes *stashes, const PulsePage *page);

/* Works beside the loop. */
void stashes_close(Stashes *stashes, StashEnding ending);

/* For the end of the job: runs the loop until all are closed. */
void stashes_finish(const Stashes *stashes);
