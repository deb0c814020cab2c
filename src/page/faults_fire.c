#include "page/faults_fire.h"

#include <string.h>

#include "base/cleanup.h"

static FaultSlot *end_of(PulseFaults *faults) {
    uint32_t count = faults->count;
    return faults->slots + MIN(count, MAX_FAULTS);
}

/* What follows the fault's step or time. */
static FaultStage next_stage(const Injection *fault, FaultStage due) {
    return fault->section[0] ? STAGE_AT_SECTION : fault->during_save ? STAGE_AT_SAVE : due;
}

void faults_arm(PulseFaults *faults, const Injection *fault) {
    FaultSlot *slot = &faults->slots[faults->count++];
    slot->fault = *fault;
    if (fault->step.first < 0 && fault->time.first < 0)
        slot->stage = next_stage(fault, STAGE_DUE);
    faults->armed = FAULTS_ARMED;
}

static void move(FaultSlot *slot, uint32_t from, FaultStage to) {
    atomic_compare_exchange_strong(&slot->stage, &from, to);
}

static void stop_waiting(FaultSlot *slot, FaultStage due) {
    move(slot, STAGE_WAITING, next_stage(&slot->fault, due));
}

void fault_pass_time(FaultSlot *slot) {
    stop_waiting(slot, STAGE_CALLED);
}

static int64_t count_steps(const PulseProgress *progress) {
    uint64_t steps = progress->steps;
    uint64_t beats = progress->beats;
    return (int64_t)(MAX(steps, beats) & INT64_MAX);
}

/* Of the job's own numbers only those of beats count here. They may come in strides, and a script that
 * resumes beyond the fault's step has not reached it. */
static bool reaches_step(FaultSlot *slot, const PulseProgress *progress) {
    int64_t wanted = slot->fault.step.first;
    int64_t number = progress->step_number;
    if (wanted < 0)
        return false;
    if (slot->fault.step_is_relative || progress->numberer != NUMBERER_BEAT)
        return count_steps(progress) >= wanted;
    if (number < wanted)
        slot->approached = true;
    return number == wanted || (number > wanted && slot->approached);
}

void faults_advance(PulsePage *page, const char *section, FaultStage due) {
    for (FaultSlot *slot = page->faults.slots; slot < end_of(&page->faults); slot++) {
        if (!section && slot->stage == STAGE_WAITING && reaches_step(slot, &page->progress))
            stop_waiting(slot, due);
        if (section && strncmp(section, slot->fault.section, SECTION_NAME_SIZE) == 0)
            move(slot, STAGE_AT_SECTION, due);
    }
}

const Injection *fault_take(PulsePage *page, FaultSlot *slot) {
    if (slot->stage < STAGE_DUE || slot->strikes >= slot->fault.count)
        return NULL;
    int64_t earlier = atomic_fetch_add(&slot->strikes, 1);
    if (earlier == 0) {
        int64_t number = page->progress.step_number;
        slot->fired_step_is_numbered = number >= 0;
        slot->fired_step = number >= 0 ? number : count_steps(&page->progress);
        slot->fired_at = clock_now();
    }
    return earlier < slot->fault.count ? &slot->fault : NULL;
}

/* A slow fault strikes once for each step, though that may be both an optimizer's and a beat; or, if it has a
 * section, each time that one starts. */
static bool slows_here(FaultSlot *slot, const PulseProgress *progress, const char *section) {
    if (slot->fault.section[0] ? !section || strncmp(section, slot->fault.section, SECTION_NAME_SIZE) != 0
                               : section != NULL)
        return false;
    int64_t steps = count_steps(progress);
    return section || atomic_exchange(&slot->slowed_at, steps) != steps;
}

const Injection *faults_take(PulsePage *page, const char *section, uint32_t *next) {
    while (page->faults.slots + *next < end_of(&page->faults)) {
        FaultSlot *slot = &page->faults.slots[(*next)++];
        if (fault_is_for_messages(&slot->fault) ||
            (slot->fault.kind == INJECT_SLOW && !slows_here(slot, &page->progress, section)))
            continue;
        if (fault_take(page, slot))
            return &slot->fault;
    }
    return NULL;
}

FaultSlot *faults_awaiting_save(PulsePage *page) {
    for (FaultSlot *slot = page->faults.slots; slot < end_of(&page->faults); slot++)
        if (slot->stage == STAGE_AT_SAVE)
            return slot;
    return NULL;
}

const Injection *faults_take_called(PulsePage *page) {
    for (FaultSlot *slot = page->faults.slots; slot < end_of(&page->faults); slot++)
        if (slot->stage == STAGE_CALLED && slot->fault.kind < INJECT_SLOW && fault_take(page, slot))
            return &slot->fault;
    return NULL;
}
