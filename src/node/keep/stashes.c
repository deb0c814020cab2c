#include "node/keep/stashes.h"

#include <string.h>

#include "base/alloc.h"
#include "base/say.h"
#include "base/task.h"
#include "base/text.h"
#include "model/model.h"

#define PATIENCE (2 * MINUTE)

/* Its thread touches nothing else, so the agent may exit under it. */
typedef struct {
    Stashes *stashes;
    StashEnding ending;
    StringList open;
    StashTally tally;
} Closing;

void stashes_collect(Stashes *stashes, const PulsePage *page) {
    for (size_t i = 0; i < KEEP_STASHES; i++) {
        char path[KEEP_STASH_SIZE] = {0};
        memcpy(path, page->keep.answers.stashes[i], sizeof path - 1);
        bool is_listed = false;
        FOR_EACH (listed, stashes->open)
            is_listed |= text_equal(listed, path);
        if (path[0] == '/' && !is_listed)
            string_list_add(&stashes->open, path);
    }
}

static void work(void *context) {
    Closing *closing = context;
    FOR_EACH (stash, closing->open)
        stash_close(stash, closing->ending, &closing->tally);
}

static void warn(const char *line) {
    AUTO_FREE char *text = text_new(line);
    say("warning: %s", text);
}

static void finish(void *context) {
    AUTO_FREE Closing *closing = context;
    stash_tell(&closing->tally, warn);
    string_list_release(&closing->open);
    Stashes *stashes = closing->stashes;
    if (--stashes->tasks == 0)
        loop_cancel_timer(stashes->loop, &stashes->patience);
    stashes->settled(stashes->context);
}

static void give_up(void *context) {
    Stashes *stashes = context;
    say("warning: gave up waiting for earlier saves to be put back from " STASH_PREFIX "*");
    stashes->is_overdue = true;
    stashes->settled(stashes->context);
}

void stashes_close(Stashes *stashes, StashEnding ending) {
    if (stashes->open.count == 0)
        return;
    Closing *closing = xmalloc(sizeof *closing);
    *closing = (Closing){.stashes = stashes, .ending = ending, .open = stashes->open};
    stashes->open = (StringList){0};
    stashes->tasks++;
    stashes->is_overdue = false;
    loop_set_timer(stashes->loop, &stashes->patience, clock_now() + PATIENCE, give_up, stashes);
    task_start(stashes->loop, work, finish, closing);
}

bool stashes_are_pending(const Stashes *stashes) {
    return stashes->open.count > 0 || (stashes->tasks > 0 && !stashes->is_overdue);
}

void stashes_finish(const Stashes *stashes) {
    while (stashes_are_pending(stashes))
        loop_run_once(stashes->loop, NEVER);
}
