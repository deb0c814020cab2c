#include "worker/hooks/rank.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/cleanup.h"

#define MAX_ANCESTORS 64

PulsePage *rank_page;

static Nanos attached_at;
static int32_t trained_as; /* this pid, once the process has trained */
static bool was_forked;

int32_t current_tid(void) {
    return (int32_t)syscall(SYS_gettid);
}

static void note_fork(void) {
    trained_as = 0;
    was_forked = true;
}

static bool is_or_descends_from(int32_t ancestor) {
    int32_t pid = getpid();
    for (int i = 0; i < MAX_ANCESTORS && pid > 1 && pid != ancestor; i++)
        pid = evidence_glance(pid).parent;
    return pid == ancestor;
}

static bool ended_badly(int32_t pid) {
    static const FailureKind KINDS[] = {FAILURE_EXCEPTION, FAILURE_SIGNAL, FAILURE_EXIT};
    const PulseEvidence *evidence = &rank_page->evidence;
    for (size_t i = 0; i < COUNT_OF(KINDS); i++) {
        uint32_t count = evidence->failure_counts[KINDS[i]];
        const PulseFailure *ring = &evidence->failures[(size_t)KINDS[i] * EVIDENCE_RING_SLOTS];
        const PulseFailure *last = &ring[(count - 1) % EVIDENCE_RING_SLOTS];
        if (count > 0 && last->pid == pid && (KINDS[i] != FAILURE_EXIT || last->number != 0))
            return true;
    }
    return false;
}

/* A wrapper may run other Pythons before the rank and after it. An orphan of the last one is no longer the
 * wrapper's descendant, and a clean-up does not displace a crashed trainer. */
static void succeed(int32_t owner) {
    if (evidence_process_lives(owner) || !is_or_descends_from(rank_page->place.pid))
        return;
    bool failed = ended_badly(owner);
    if (failed && rank_page->evidence.trainer != 0)
        return;
    if (!atomic_compare_exchange_strong(&rank_page->owner, &owner, getpid()))
        return;
    rank_page->evidence.trainer = 0;
    if (!failed)
        rank_page->evidence.since = attached_at;
}

/* The threads that answered for this pid were lost in an exec. */
static void resign(PulseExchange *exchange) {
    int32_t self = getpid();
    atomic_compare_exchange_strong(&exchange->server, &self, 0);
}

bool rank_attach(void) {
    PulsePage *page = pulse_page_attach();
    if (!page)
        return false;
    if (!rank_page) {
        pthread_atfork(NULL, NULL, note_fork);
        resign(&page->evidence.collectives_exchange);
        resign(&page->evidence.stacks_exchange);
        resign(&page->evidence.sites_exchange);
    }
    rank_page = page;
    attached_at = clock_now();
    trained_as = 0;
    was_forked = false;
    int32_t owner = 0;
    if (!atomic_compare_exchange_strong(&page->owner, &owner, getpid()))
        succeed(owner);
    return true;
}

bool rank_is_child(void) {
    int32_t owner = rank_page->owner;
    return owner != getpid() && (was_forked || is_or_descends_from(owner));
}

bool rank_claim_training(void) {
    PulseEvidence *evidence = &rank_page->evidence;
    int32_t self = getpid();
    int32_t trainer = evidence->trainer;
    trained_as = self;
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

bool rank_speaks(void) {
    return trained_as ? rank_page->evidence.trainer == trained_as : rank_is_principal();
}

void rank_begin_wind_down(void) {
    if (!rank_page || !rank_is_principal())
        return;
    rank_page->wind_down.pid = getpid();
    rank_page->wind_down.began = clock_now();
}

void rank_count_step(void) {
    if (!trained_as)
        rank_claim_training();
    pulse_count(&rank_page->progress.steps);
}

static size_t own_ring(FailureKind kind) {
    return kind + (rank_is_principal() ? 0 : FAILURE_KINDS);
}

void rank_withdraw_failure(FailureKind kind, Nanos time) {
    size_t ring = own_ring(kind), used = rank_page->evidence.failure_counts[ring];
    for (size_t i = 0; i < used && i < EVIDENCE_RING_SLOTS; i++) {
        Nanos expected = time;
        atomic_compare_exchange_strong(&rank_page->evidence.failures[ring * EVIDENCE_RING_SLOTS + i].time,
                                       &expected, 0);
    }
}

PulseFailure *rank_begin_failure(FailureKind kind) {
    PulseEvidence *evidence = &rank_page->evidence;
    size_t ring = own_ring(kind);
    size_t place = atomic_fetch_add(&evidence->failure_counts[ring], 1) % EVIDENCE_RING_SLOTS;
    PulseFailure *failure = &evidence->failures[ring * EVIDENCE_RING_SLOTS + place];
    failure->time = 0;
    failure->details.header.length = 0;
    failure->steps = rank_page->progress.steps + rank_page->progress.beats;
    failure->pid = getpid();
    failure->tid = current_tid();
    failure->number = failure->sender = 0;
    return failure;
}
