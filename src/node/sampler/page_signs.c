#include "node/sampler/page_signs.h"

#include "core/profile/time_use.h"

static bool is_saving(const PulseSaves *saves, pid_t tid) {
    uint32_t used = saves->slots_used;
    for (size_t i = 0; i < MIN(used, SAVE_SLOTS); i++)
        if (saves->slots[i].state == SAVE_OPEN && saves->slots[i].tid == tid &&
            saves->slots[i].kind != SAVE_BACKGROUND)
            return true;
    return false;
}

static bool is_in_mpi(const PulseEvidence *evidence, pid_t tid) {
    for (size_t i = 0; i < EVIDENCE_CALLS; i++)
        if (evidence->mpi_calls[i] >> 32 == (uint64_t)tid)
            return true;
    return false;
}

/* Counters that stand still say nothing: a captured or blocking collective never shows as finished. */
static bool group_moves(GroupWatch *watch, const GroupSequence *group) {
    for (size_t i = 0; i < watch->count; i++)
        if (watch->groups[i].id == group->id)
            return watch->groups[i].moves |= watch->groups[i].finished != group->finished;
    if (watch->count < WATCHED_GROUPS) {
        watch->groups[watch->count].id = group->id;
        watch->groups[watch->count++].finished = group->finished;
    }
    return false;
}

static unsigned device_signs(const PulseRecorder *recorder, GroupWatch *watch) {
    uint32_t count = recorder->ends_unknown ? 0 : recorder->count;
    unsigned signs = 0;
    for (size_t i = 0; i < MIN(count, WATCHED_GROUPS) && signs != SIGN_QUEUED; i++) {
        GroupSequence group = recorder->groups[i];
        if (group_moves(watch, &group))
            signs = group.started > group.finished ? SIGN_QUEUED : SIGN_UNQUEUED;
    }
    return signs;
}

unsigned page_signs_read(const PulsePage *page, pid_t tid, GroupWatch *watch) {
    return (is_saving(&page->saves, tid) ? SIGN_SAVING : 0) |
           (is_in_mpi(&page->evidence, tid) ? SIGN_IN_MPI : 0) |
           device_signs(&page->evidence.recorders[RECORDER_NCCL], watch);
}

/* A slot that is free again keeps the name of its last group. */
bool page_shows_transfers(const PulsePage *page) {
    for (size_t i = 0; i < EVIDENCE_TRANSFERS; i++)
        if (page->evidence.transfers[i].group[0])
            return true;
    return false;
}
