#include "hooks/rank.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_ANCESTORS 64

PulsePage *rank_page;

static Nanos attached_at;
static bool has_trained;
static bool was_forked;

int32_t current_tid(void) {
    return (int32_t)syscall(SYS_gettid);
}

static void note_fork(void) {
    has_trained = false;
    was_forked = true;
}

bool rank_attach(void) {
    PulsePage *page = pulse_page_attach();
    if (!page)
        return false;
    if (!rank_page)
        pthread_atfork(NULL, NULL, note_fork);
    rank_page = page;
    attached_at = clock_now();
    has_trained = was_forked = false;

    /* A wrapper may run other Pythons before the rank and after it. One that has trained keeps its title. */
    int32_t owner = page->owner;
    if (owner == 0 || (page->evidence.trainer == 0 && !evidence_process_lives(owner)))
        atomic_compare_exchange_strong(&page->owner, &owner, getpid());
    return true;
}

bool rank_is_child(void) {
    int32_t owner = rank_page->owner;
    if (owner == getpid())
        return false;
    int32_t ancestor = getppid();
    for (int i = 0; i < MAX_ANCESTORS && ancestor > 1 && ancestor != owner; i++)
        ancestor = evidence_glance(ancestor).parent;
    return was_forked || ancestor == owner;
}

bool rank_claim_training(void) {
    PulseEvidence *evidence = &rank_page->evidence;
    int32_t self = getpid();
    int32_t trainer = evidence->trainer;
    has_trained = true;
    if (trainer == self)
        return true;
    if (rank_page->owner != self && trainer != 0 && evidence_process_lives(trainer))
        return false;
    if (!atomic_compare_exchange_strong(&evidence->trainer, &trainer, self))
        return false;
    if (!rank_is_child()) {
        rank_page->owner = self;
        evidence->since = attached_at;
    }
    return true;
}

bool rank_is_principal(void) {
    int32_t self = getpid();
    return rank_page->owner == self || rank_page->evidence.trainer == self;
}

void rank_count_step(void) {
    if (!has_trained)
        rank_claim_training();
    pulse_count(&rank_page->progress.steps);
}

PulseFailure *rank_begin_failure(FailureKind kind) {
    PulseEvidence *evidence = &rank_page->evidence;
    size_t ring = kind + (rank_is_principal() ? 0 : FAILURE_KINDS);
    size_t place = atomic_fetch_add(&evidence->failure_counts[ring], 1) % EVIDENCE_RING_SLOTS;
    PulseFailure *failure = &evidence->failures[ring * EVIDENCE_RING_SLOTS + place];
    failure->time = 0;
    failure->details.header.length = 0;
    failure->steps = rank_page->progress.steps + rank_page->progress.beats;
    failure->pid = getpid();
    failure->tid = current_tid();
    failure->signal = failure->sender = 0;
    return failure;
}
