#include "worker/hooks/sampler.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>

#include "base/thread.h"
#include "worker/hooks/counters.h"
#include "worker/hooks/gloo_workers.h"
#include "worker/hooks/nccl_warning.h"
#include "worker/hooks/numbering.h"
#include "worker/hooks/rank.h"
#include "worker/hooks/recorder.h"
#include "worker/hooks/sites.h"

#define SHORTEST_INTERVAL (30 * MILLISECOND)
#define SOLE_SIGN_INTERVAL (150 * MILLISECOND) /* the longest while only collectives show progress */
#define IDLE_INTERVAL (500 * MILLISECOND)
#define IDLE_AFTER (3 * SECOND)
#define COST_RATIO 2500 /* an interval is this many times a sample's CPU time, its waking included */
#define USUAL_COST (40 * MICROSECOND)
#define PARTING_PATIENCE (500 * MILLISECOND)
#define SURVIVED_AFTER (10 * SECOND)
#define READING_PATIENCE (100 * MILLISECOND)
#define STANDSTILL SECOND

static struct {
    _Atomic pid_t pid; /* where the thread runs; a forked child has none */
    _Atomic bool reports;
    _Atomic bool keeps_gil; /* the thread that is ending the process does */
    _Atomic bool stopping;
    _Atomic bool reading;
    _Atomic int waiters;
    _Atomic int32_t watched_tid;
    Counters counters[RECORDERS];
    uint64_t collectives; /* the page's count, as last seen */
    uint64_t strides;     /* the same */
    _Atomic Nanos changed_at;
    Nanos resumed_at; /* after its last standstill */
    _Atomic Nanos parted_at;
} sampler;

static void publish_entries(PulseRecorder *recorder, const char *dump) {
    /* The list of members comes after the entries, can be long, and is wrong on gloo. */
    const char *end = strstr(dump, "\"pg_config\":");
    size_t length = end ? (size_t)(end - dump) : strlen(dump);
    size_t kept = MIN(length, sizeof recorder->dump.bytes);
    evidence_text_write(TEXT_PARTS(recorder->dump), dump + length - kept, kept);
}

/* A job that is going on has nothing to explain, and is not asked for the GIL. When a watchdog aborts a
 * rank's collectives, its host moves once more before the process ends. */
static bool wants_sites(RecorderTraits traits, const char *dump) {
    Nanos now = clock_now();
    bool stands_still = now - sampler.changed_at > STANDSTILL ||
                        now - MIN(sampler.parted_at, sampler.resumed_at) < SURVIVED_AFTER;
    return !sampler.keeps_gil && stands_still && (traits.ends_unknown || strstr(dump, "\"retired\":false"));
}

static void read_recorder(Recorder which, bool with_entries) {
    RecorderTraits traits = recorder_traits(which);
    rank_page->progress.collectives += recorder_count(which, &sampler.counters[which]);
    if (sampler.collectives != rank_page->progress.collectives) {
        sampler.collectives = rank_page->progress.collectives;
        if (clock_now() - sampler.changed_at > STANDSTILL)
            sampler.resumed_at = clock_now();
        sampler.changed_at = clock_now();
    }
    if (!sampler.reports || !traits.is_connected)
        return;
    PulseRecorder *recorder = &rank_page->evidence.recorders[which];
    counters_publish(&sampler.counters[which], recorder);
    if (!with_entries)
        return;
    AUTO_FREE char *dump = recorder_list(which);
    recorder->unread = !dump;
    recorder->ends_unknown = traits.ends_unknown;
    publish_entries(recorder, dump ? dump : "");
    if (dump && backend_of_recorder(which)->recorder->has_sites && wants_sites(traits, dump))
        sites_refresh(dump);
}

/* Where the kernel does not tell, as under gVisor, any sleep counts. */
static bool waits_on_futex(int32_t tid) {
    char text[64];
    (void)snprintf(text, sizeof text, "/proc/self/task/%d/syscall", tid);
    AUTO_CLOSE int fd = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, text, sizeof text - 1);
    if (length <= 0)
        return evidence_glance(tid).state == 'S';
    text[length] = '\0';
    return strtol(text, NULL, 10) == SYS_futex;
}

/* The counters alone overstate it: collectives overlap computing, and when two finish out of order the later
 * seems unfinished until the next one. */
static bool is_waiting(void) {
    if (sampler.waiters > 0)
        return true;
    for (Recorder which = 0; which < RECORDERS; which++)
        if (!backend_of_recorder(which)->recorder->counters_lag &&
            counters_show_unfinished(&sampler.counters[which]))
            return waits_on_futex(sampler.watched_tid);
    return false;
}

static bool needs_gil(void) {
    for (Recorder which = 0; which < RECORDERS; which++)
        if (recorder_traits(which).needs_gil)
            return true;
    return false;
}

static Nanos next_interval(Nanos cost, unsigned *seed) {
    bool slow = !sampler.reports || clock_now() - sampler.changed_at > IDLE_AFTER;
    uint64_t strides = pulse_strides(&rank_page->progress);
    Nanos longest = strides == sampler.strides ? SOLE_SIGN_INTERVAL : IDLE_INTERVAL;
    sampler.strides = strides;
    Nanos mean = slow ? IDLE_INTERVAL : MIN(MAX(SHORTEST_INTERVAL, cost * COST_RATIO), longest);
    /* Uneven, or samples could fall in step with the job. */
    return mean / 2 + mean / 1000 * (rand_r(seed) % 1000);
}

static bool await_question(Nanos deadline, uint32_t *ticket) {
    PulseExchange *exchange = &rank_page->evidence.collectives_exchange;
    if (sampler.reports && exchange->server != sampler.pid)
        sampler.reports = false;
    if (sampler.reports)
        return exchange_next(exchange, deadline, ticket);
    poll(NULL, 0, clock_poll_timeout(deadline));
    return false;
}

/* Returns false once the process is exiting. */
static bool read_unless_stopping(bool asked) {
    sampler.reading = true;
    bool stopping = sampler.stopping;
    for (Recorder which = 0; which < RECORDERS && !stopping; which++)
        read_recorder(which, asked);
    if (sampler.reports && !stopping)
        nccl_warning_publish();
    if (!stopping)
        numbering_take_arrival();
    sampler.reading = false;
    return !stopping;
}

static void update_page(Nanos elapsed) {
    if (is_waiting())
        rank_page->progress.waiting += MIN(elapsed, 2 * IDLE_INTERVAL);
    if (clock_now() - sampler.parted_at > SURVIVED_AFTER)
        rank_page->evidence.parted = false;
}

static void *sample(void *unused) {
    pthread_setname_np(pthread_self(), "heeler-sampler");
    unsigned seed = (unsigned)sampler.pid;
    Nanos cost = USUAL_COST, used = clock_thread_time();
    for (;;) {
        Nanos began = clock_now();
        uint32_t ticket;
        bool asked = await_question(began + next_interval(cost, &seed), &ticket);
        if (!read_unless_stopping(asked))
            return unused;
        if (sampler.reports)
            update_page(clock_now() - began);
        if (asked)
            exchange_answer(&rank_page->evidence.collectives_exchange, ticket);
        Nanos before = used;
        used = clock_thread_time();
        if (!asked)
            cost += (used - before - cost) / 8;
    }
}

static void write_last(void) {
    PulseExchange *exchange = &rank_page->evidence.collectives_exchange;
    if (!sampler.reports)
        return;
    sampler.parted_at = clock_now();
    rank_page->evidence.parted =
        exchange_await(exchange, exchange_ask(exchange), clock_now() + PARTING_PATIENCE);
    PulseExchange *sites = &rank_page->evidence.sites_exchange;
    if (sites->server == sampler.pid && !sampler.keeps_gil)
        exchange_await(sites, sites->asked, clock_now() + EVIDENCE_SITES_PATIENCE);
}

static void await_reading(void) {
    for (Nanos deadline = clock_now() + READING_PATIENCE; sampler.reading && clock_now() < deadline;)
        poll(NULL, 0, 1);
}

static void part(void) {
    if (sampler.pid != getpid() || sampler.stopping)
        return;
    write_last();
    sampler.stopping = true;
    await_reading();
}

static void forget_in_child(void) {
    memset(&sampler, 0, sizeof sampler);
}

int sampler_start(bool reports) {
    PulseEvidence *evidence = &rank_page->evidence;
    sampler.watched_tid = current_tid();
    if (reports) {
        evidence->parted = false;
        evidence->collectives_exchange.server = getpid();
    }
    sampler.reports = reports;
    nccl_warning_connect();
    if (sampler.pid == getpid())
        return 0;

    static bool registered;
    /* Registered after PyTorch was loaded, so it runs before PyTorch's destructors. */
    if (!registered)
        registered = atexit(part) == 0 && pthread_atfork(NULL, NULL, forget_in_child) == 0;
    sampler.pid = getpid();
    sampler.changed_at = clock_now();
    int result = thread_start(NULL, sample, NULL);
    if (result < 0) {
        sampler.pid = 0;
        if (reports)
            evidence->collectives_exchange.server = 0;
    }
    return result;
}

void sampler_add_waiters(int change) {
    sampler.waiters += change;
    sampler.changed_at = clock_now();
}

void sampler_write_for_crash(void) {
    if (sampler.pid != getpid() || sampler.stopping)
        return;
    write_last();
}

void sampler_part_at_once(void) {
    /* Releasing the GIL lets the script's other threads run on, so that is done only where it must be. */
    PyThreadState *state = sampler.pid == getpid() && needs_gil() ? PyEval_SaveThread() : NULL;
    sampler.keeps_gil = !state;
    part();
    if (state)
        PyEval_RestoreThread(state);
}

void sampler_part(void) {
    if (sampler.pid != getpid())
        return;
    PyThreadState *state = PyEval_SaveThread();
    part();
    gloo_workers_await_idle(clock_now() + PARTING_PATIENCE);
    PyEval_RestoreThread(state);
}
