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
    StringList open, spent, left;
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
        if (stash_close(stash, closing->ending, &closing->tally))
            string_list_add(&closing->left, stash);
    FOR_EACH (stash, closing->spent)
        stash_clear_aside(stash);
}

static void finish(void *context) {
    AUTO_FREE Closing *closing = context;
    const StashTally *tally = &closing->tally;
    AUTO_FREE char *first = text_new(tally->first);
    if (tally->put_back)
        say("saves ran again on the way back to the kept step; heeler undid that for %s%s", first,
            tally->put_back > 1 ? " and others" : "");
    FOR_EACH (stash, closing->left) {
        AUTO_FREE char *name = text_new(stash);
        if (tally->failure)
            say("warning: cannot put back all earlier saves (%s); they are in %s", strerror(-tally->failure),
                name);
        else
            string_list_add(&closing->stashes->left, stash);
    }
    closing->stashes->tasks--;
    string_list_release(&closing->open);
    string_list_release(&closing->spent);
    string_list_release(&closing->left);
}

static void start(Stashes *stashes, StashEnding ending, StringList spent) {
    if (stashes->open.count == 0 && spent.count == 0)
        return;
    Closing *closing = xmalloc(sizeof *closing);
    *closing = (Closing){.stashes = stashes, .ending = ending, .open = stashes->open, .spent = spent};
    stashes->open = (StringList){0};
    stashes->tasks++;
    task_start(stashes->loop, work, finish, closing);
}

void stashes_close(Stashes *stashes, StashEnding ending) {
    start(stashes, ending, (StringList){0});
}

static void await_tasks(const Stashes *stashes, Nanos deadline) {
    while (stashes->tasks > 0 && clock_now() < deadline)
        loop_run_once(stashes->loop, deadline);
}

void stashes_finish(Stashes *stashes, bool has_succeeded) {
    Nanos deadline = clock_now() + PATIENCE;
    await_tasks(stashes, deadline);
    if (has_succeeded) {
        start(stashes, ENDING_FINISHED, stashes->left);
        stashes->left = (StringList){0};
        await_tasks(stashes, deadline);
    }
    if (stashes->tasks > 0)
        say("warning: gave up waiting for earlier saves to be put back from " STASH_PREFIX "*");
    FOR_EACH (stash, stashes->left) {
        AUTO_FREE char *name = text_new(stash);
        say("what was saved on the way back to the kept step is in %s/" STASH_ASIDE, name);
    }
}
