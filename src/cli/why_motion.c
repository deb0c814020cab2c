#include "cli/why_motion.h"

#include "base/text.h"
#include "core/verdict/focus.h"
#include "core/verdict/rank.h"
#include "node/probe/target.h"

#include "model/define.h"

/* The first of these may catch a rank on its way into a hang. */
#define SETTLING_LOOKS 2

/* Of the thread that a rank depends on: at the last look, and then over all looks. */
#define TRACK_FIELDS(VALUE, LINK, _)       \
    VALUE(_, Int, rank, INTERNAL)          \
    VALUE(_, Int, tid, INTERNAL)           \
    VALUE(_, Integer, sleeps, INTERNAL)    \
    VALUE(_, Integer, variables, INTERNAL) \
    VALUE(_, Text, site, INTERNAL)         \
    VALUE(_, Text, function, INTERNAL)     \
    VALUE(_, Flag, waits, INTERNAL)        \
    VALUE(_, Flag, busy, INTERNAL)         \
    VALUE(_, Flag, moved, INTERNAL)        \
    VALUE(_, Flag, left_line, INTERNAL)    \
    VALUE(_, Flag, left_function, INTERNAL)
RECORD(Track, TRACK_FIELDS);

Motion motion_empty(void) {
    return (Motion){.tracks.type = &Track_type};
}

void motion_release(Motion *motion) {
    map_clear(&motion->tracks);
}

static int64_t count_sleeps(const Spot *spot) {
    AUTO_FREE char *status = proc_read_thread(spot->process->pid, spot->thread->tid, "status");
    return proc_field_integer(status, "voluntary_ctxt_switches:", 0);
}

/* A thread that is kept from the GIL wakes every few milliseconds, but then the one that keeps it is the
 * focus. */
static void follow(Track *track, const Rank *rank, bool counts) {
    const Spot *focus = &rank->focus;
    const Frame *place = focus->stack->place;
    AUTO_BUFFER Buffer site = {0};
    stack_append_site(&site, focus->stack);
    int64_t sleeps = count_sleeps(focus);
    if (counts) {
        bool comparable = place && track->site;
        track->left_function |= comparable && !text_equal(track->function, text_or(place->function, ""));
        track->left_line |= spot_is_moving(focus) || (comparable && !text_equal(track->site, site.data));
        track->moved |= track->left_line || track->tid != focus->thread->tid || track->sleeps != sleeps;
        /* A wait that spins ends with no waking. Elsewhere, new values may be another thread's doing. */
        track->moved |= track->waits && track->busy && track->variables != focus->thread->variables;
    }
    track->rank = rank->number;
    track->tid = focus->thread->tid;
    track->sleeps = sleeps;
    track->variables = focus->thread->variables;
    track->waits = rank_seems_to_wait(rank);
    track->busy = spot_is_busy(focus);
    if (place) {
        text_set(&track->site, site.data);
        text_set(&track->function, text_or(place->function, ""));
    }
}

void motion_note(Motion *motion, const Snapshot *snapshot) {
    AUTO(scene_release) Scene scene;
    scene_read(&scene, snapshot);
    focus_find_all(&scene);
    for (const Rank *rank = scene.ranks; rank < scene.ranks + scene.size; rank++)
        if (rank->answered)
            follow(map_entry(&motion->tracks, KEY_OF(rank->number)), rank, motion->looks >= SETTLING_LOOKS);
    motion->looks++;
}

static bool any(const Motion *motion, bool (*test)(const Track *)) {
    FOR_EACH (track, motion->tracks.values)
        if (test(track))
            return true;
    return false;
}

static bool is_still(const Track *track) {
    return !track->moved;
}

static bool is_idle_or_waiting(const Track *track) {
    return !track->moved && (track->waits || !track->busy);
}

static bool is_waiting(const Track *track) {
    return track->waits;
}

static bool always_waits(const Track *track) {
    return track->waits && !track->left_line;
}

static bool is_blocked_waiting(const Track *track) {
    return track->waits && !track->moved && !track->busy;
}

bool motion_is_general(const Motion *motion) {
    return !any(motion, is_still);
}

bool motion_is_running(const Motion *motion) {
    return motion_is_general(motion) || !(any(motion, is_idle_or_waiting) || any(motion, is_waiting));
}

bool motion_may_be_slow(const Motion *motion, int rank) {
    const Track *track = OR_EMPTY((const Track *)map_find(&motion->tracks, KEY_OF(rank)));
    return track->left_function || ((track->moved || track->busy) && !any(motion, is_blocked_waiting));
}

Numbers motion_laggards(const Motion *motion) {
    Numbers ranks = {0};
    bool is_awaited = any(motion, always_waits);
    FOR_EACH (entry, motion->tracks.values) {
        const Track *track = entry;
        if (is_awaited && !track->waits && !track->left_line)
            numbers_add(&ranks, track->rank);
    }
    numbers_sort(&ranks);
    return ranks;
}
