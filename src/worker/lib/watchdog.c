#include "worker/lib/watchdog.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/duration.h"
#include "base/send.h"
#include "base/signal_name.h"
#include "base/thread.h"
#include "worker/lib/own_page.h"
#include "worker/lib/ticker.h"
#include "worker/strike/strike.h"

/* The supervisor answers in about a second, unless a node does not. */
#define LOOK_PATIENCE (30 * SECOND)
#define LOOK_POLL (10 * MILLISECOND)
/* The least time that native code has to return, and let SIGINT's handler run. */
#define INTERRUPT_PATIENCE (10 * SECOND)

typedef struct {
    int number;
    const char *reason; /* why it is not the one that was asked for, or NULL */
} Signal;

struct heeler_watchdog {
    _Atomic bool beaten; /* a flag that the thread samples, so that a beat need not read the clock */
    WatchdogSettings settings;
    unsigned generation;
    int rank;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    int users; /* the owner, the watching thread and the reporting one */
    bool stopped;
    bool reporting;
    bool began_ignored; /* its signal was: a notebook ignores SIGINT too, but only between cells */
    Nanos quiet;        /* the time without a beat, at the latest report */
    Signal announced;   /* in that report */
    Nanos fired_at;     /* first since the last beat, or 0 */
    unsigned answers;   /* of the main thread, until then */
};

static _Atomic bool exiting;

static void note_exit(void) {
    exiting = true;
}

static void watch_exit(void) {
    (void)atexit(note_exit);
}

int watchdog_timeout(Nanos in_code, Nanos *timeout, Error *error) {
    const char *text = secure_getenv(WATCHDOG_VARIABLE);
    *timeout = in_code;
    int result = text && *text ? duration_parse(text, timeout) : 0;
    if (result < 0)
        return error_set(error, -EINVAL, "%s: '%.200s' %s", WATCHDOG_VARIABLE, text,
                         duration_problem(result));
    return 0;
}

void watchdog_write(int fd, const char *text) {
    for (size_t left = strlen(text); left > 0;) {
        ssize_t written = write(fd, text, left);
        if (written > 0) {
            text += written;
            left -= (size_t)written;
        } else if (written < 0 && errno == EAGAIN) {
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        } else if (written == 0 || errno != EINTR) {
            return;
        }
    }
}

static void unlock_and_leave(heeler_watchdog *dog) {
    bool last = --dog->users == 0;
    pthread_cond_broadcast(&dog->changed);
    pthread_mutex_unlock(&dog->lock);
    if (!last)
        return;
    dog->settings.release(dog->settings.context);
    pthread_cond_destroy(&dog->changed);
    pthread_mutex_destroy(&dog->lock);
    free(dog);
}

static void write_headline(const heeler_watchdog *dog, char *text, size_t size) {
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    char rank[32] = "";
    if (dog->rank >= 0)
        (void)snprintf(rank, sizeof rank, ", rank %d", dog->rank);
    char action[128] = "";
    if (dog->announced.reason)
        (void)snprintf(action, sizeof action, "; sending %s, as %s %s",
                       signal_name(dog->announced.number).text, signal_name(dog->settings.signal_number).text,
                       dog->announced.reason);
    else if (dog->announced.number)
        (void)snprintf(action, sizeof action, "; sending %s", signal_name(dog->announced.number).text);
    (void)snprintf(text, size,
                   "heeler: watchdog: no beat for %s on %s%s, pid %d%s\n"
                   "heeler: watchdog: the timeout is %s; " WATCHDOG_VARIABLE
                   " changes it, and " WATCHDOG_VARIABLE "=0 turns it off\n",
                   duration_format(dog->quiet).text, host, rank, getpid(), action,
                   duration_format(dog->settings.timeout).text);
}

static void *report(void *argument) {
    heeler_watchdog *dog = argument;
    char headline[512];
    write_headline(dog, headline, sizeof headline);
    dog->settings.report(dog->settings.context, headline);
    pthread_mutex_lock(&dog->lock);
    dog->reporting = false;
    unlock_and_leave(dog);
    return NULL;
}

static bool is_ignored(int number) {
    struct sigaction action;
    return number && sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

static Signal choose_signal(heeler_watchdog *dog) {
    int number = dog->settings.signal_number;
    int stronger = is_ignored(SIGTERM) ? SIGKILL : SIGTERM;
    if (is_ignored(number))
        return dog->began_ignored ? (Signal){stronger, "is ignored"} : (Signal){number, NULL};
    if (number != SIGINT || !dog->settings.poll_main_thread)
        return (Signal){number, NULL};
    unsigned answers = dog->settings.poll_main_thread();
    if (!dog->fired_at)
        dog->answers = answers;
    else if (answers == dog->answers && clock_now() - dog->fired_at >= INTERRUPT_PATIENCE)
        return (Signal){stronger, "cannot interrupt native code"};
    return (Signal){number, NULL};
}

static void await_look(heeler_watchdog *dog, PulseWatchdogs *shared, Nanos quiet, int signal) {
    shared->quiet = quiet;
    shared->signal = signal;
    shared->looks_asked++;
    Nanos until = clock_now() + LOOK_PATIENCE;
    while (watchdogs_await_look(shared) && !dog->stopped && clock_now() < until)
        condition_wait(&dog->changed, &dog->lock, clock_now() + LOOK_POLL);
}

static void note_acting(PulsePage *page) {
    if (!page)
        return;
    page->watchdogs.strides = pulse_strides(&page->progress);
    page->watchdogs.acted_at = clock_now();
}

/* The report has its own thread, because a full pipe or a stuck callback must not keep the signal back. */
static void trigger(heeler_watchdog *dog, Nanos quiet) {
    Signal signal = choose_signal(dog);
    bool may_end_rank = signal.number || dog->settings.has_callback;
    PulsePage *page = may_end_rank && own_page_is_supervised() ? own_page() : NULL;
    if (page && !dog->fired_at)
        await_look(dog, &page->watchdogs, quiet, signal.number);
    if (dog->stopped)
        return;
    if (!dog->fired_at)
        dog->fired_at = clock_now();
    note_acting(page);
    if (!dog->reporting) {
        dog->quiet = quiet;
        dog->announced = signal;
        dog->reporting = thread_start(NULL, report, dog) == 0;
        dog->users += dog->reporting;
    }
    Nanos until = clock_now() + WATCHDOG_REPORT_PATIENCE;
    while (dog->reporting && !dog->stopped && condition_wait(&dog->changed, &dog->lock, until))
        continue;
    if (signal.number && !dog->stopped && !exiting) {
        note_acting(page);
        signal_own_process(signal.number);
    }
}

static void *watch(void *argument) {
    heeler_watchdog *dog = argument;
    Nanos timeout = dog->settings.timeout;
    Nanos sample_gap = MAX(timeout / 10, MILLISECOND);
    pthread_mutex_lock(&dog->lock);
    Nanos now = clock_now();
    Nanos last_beat = now;
    Nanos since = now; /* the last beat, resumption or trigger */
    while (!dog->stopped && !exiting) {
        if (now - since >= timeout) {
            trigger(dog, now - last_beat);
            since = now = clock_now();
            continue;
        }
        Nanos before = now;
        Nanos until = MIN(now + sample_gap, since + timeout);
        condition_wait(&dog->changed, &dog->lock, tick_end(before, until));
        now = clock_now();
        since += tick_lost(before, until, now);
        if (atomic_exchange(&dog->beaten, false)) {
            since = last_beat = now;
            dog->fired_at = 0;
        }
        Nanos resumed_at = own_page_resumed_at();
        since = MAX(since, resumed_at);
    }
    unlock_and_leave(dog);
    return NULL;
}

int watchdog_start(const WatchdogSettings *settings, heeler_watchdog **watchdog) {
    if (settings->signal_number < 0 || settings->signal_number >= NSIG)
        return -EINVAL;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_exit);
    heeler_watchdog *dog = calloc(1, sizeof *dog);
    if (!dog)
        return -ENOMEM;
    dog->settings = *settings;
    dog->generation = own_generation();
    dog->rank = own_rank();
    dog->began_ignored = is_ignored(settings->signal_number);
    dog->users = settings->timeout ? 2 : 1;
    pthread_mutex_init(&dog->lock, NULL);
    condition_init(&dog->changed);
    int result = settings->timeout ? thread_start(NULL, watch, dog) : 0;
    if (result < 0) {
        free(dog);
        return result;
    }
    *watchdog = dog;
    return 0;
}

void watchdog_renew(heeler_watchdog *watchdog) {
    if (watchdog)
        atomic_store_explicit(&watchdog->beaten, true, memory_order_relaxed);
}

void heeler_watchdog_beat(heeler_watchdog *watchdog) {
    watchdog_renew(watchdog);
    faults_strike(own_page_beat(-1), NULL);
}

void heeler_watchdog_stop(heeler_watchdog *watchdog) {
    /* A forked child has none of the threads, and one of them may have held the lock. */
    if (!watchdog || watchdog->generation != own_generation())
        return;
    pthread_mutex_lock(&watchdog->lock);
    watchdog->stopped = true;
    unlock_and_leave(watchdog);
}
