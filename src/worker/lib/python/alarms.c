#include "worker/lib/python/interrupt.h"

#include "base/thread.h"
#include "worker/lib/python/alarms.h"
#include "worker/lib/ticker.h"

#define FIRST_RETRY (20 * MILLISECOND)
#define SLOWEST_COURIER_RETRY SECOND
/* Rare in the end, since native code that starts its own timeout again at each EINTR would never see it. */
#define SLOWEST_SIGNAL_RETRY HOUR
/* The thread ticks on for a while with nothing to watch, so that a loop of short sections need not wake it.
 */
#define LINGER (2 * SECOND)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed;
static pthread_cond_t courier_called;
static bool started;
static bool courier_has_work;
static Alarm *alarms;
static Nanos last_set_at;
static Nanos wakes_at;

static void take_lock(void) {
    pthread_mutex_lock(&lock);
}

static void drop_lock(void) {
    pthread_mutex_unlock(&lock);
}

static void reset(void) {
    started = courier_has_work = false;
    alarms = NULL;
    condition_init(&changed);
    condition_init(&courier_called);
}

static void after_fork_in_child(void) {
    reset();
    drop_lock();
}

__attribute__((constructor)) static void watch_forks(void) {
    reset();
    pthread_atfork(take_lock, drop_lock, after_fork_in_child);
}

static void call_courier(Alarm *alarm) {
    alarm->for_courier = courier_has_work = true;
    pthread_cond_signal(&courier_called);
}

static void ring(Alarm *alarm, Nanos now) {
    alarm->expired = true;
    if (alarm->answered && now - alarm->answered_at < CLEAN_UP_TIME) {
        call_courier(alarm);
        alarm->retry_at = now + TICK;
        return;
    }
    alarm->answered = false;
    bool sent = alarm->by_signal && interrupt_main_thread();
    if (sent)
        alarm->signalled = true;
    else
        call_courier(alarm);
    Nanos slowest = sent ? SLOWEST_SIGNAL_RETRY : SLOWEST_COURIER_RETRY;
    alarm->retry_gap = MIN(MAX(2 * alarm->retry_gap, FIRST_RETRY), slowest);
    alarm->retry_at = now + alarm->retry_gap;
}

static Nanos next_ring(const Alarm *alarm) {
    return alarm->expired ? alarm->retry_at : section_deadline(&alarm->section);
}

/* Each alarm has a step of its own, since the process may be suspended before this thread first sees it. */
static void excuse_suspension(Alarm *alarm, Nanos now) {
    Nanos lost = tick_lost(alarm->seen_at, next_ring(alarm), now);
    alarm->seen_at = now;
    if (!lost)
        return;
    section_excuse(&alarm->section, lost, now);
    alarm->answered_at = MIN(alarm->answered_at + lost, now);
}

/* Returns when to look again. */
static Nanos ring_all_due(Nanos now) {
    Nanos next = now + TICK;
    for (Alarm *alarm = alarms; alarm; alarm = alarm->next) {
        excuse_suspension(alarm, now);
        if (next_ring(alarm) <= now)
            ring(alarm, now);
        Nanos due = next_ring(alarm);
        next = MIN(next, due);
    }
    return next;
}

static void *watch(void *nothing) {
    take_lock();
    for (;;) {
        Nanos now = clock_now();
        wakes_at = alarms || now - last_set_at <= LINGER ? ring_all_due(now) : NEVER;
        if (wakes_at == NEVER)
            pthread_cond_wait(&changed, &lock);
        else
            condition_wait(&changed, &lock, wakes_at);
    }
    return nothing;
}

int alarms_start(void) {
    int result = started ? 0 : thread_start(NULL, watch, NULL);
    started = result == 0;
    return result;
}

void alarm_set(Alarm *alarm) {
    take_lock();
    alarm->next = alarms;
    if (alarms)
        alarms->previous = alarm;
    alarms = alarm;
    last_set_at = alarm->seen_at = alarm->section.entered;
    if (last_set_at + alarm->section.limit < wakes_at)
        pthread_cond_signal(&changed);
    drop_lock();
}

void alarm_cancel(Alarm *alarm) {
    if (section_is_inherited(&alarm->section))
        return;
    take_lock();
    *(alarm->previous ? &alarm->previous->next : &alarms) = alarm->next;
    if (alarm->next)
        alarm->next->previous = alarm->previous;
    drop_lock();
    /* A signal that is still pending is handled on the way back from any system call. Let it be this one. */
    if (alarm->signalled)
        (void)getppid();
}

static Alarm *find_expired(bool (*matches)(const Alarm *alarm, const void *context), const void *context) {
    Alarm *first = NULL;
    for (Alarm *alarm = alarms; alarm; alarm = alarm->next)
        if (alarm->expired && matches(alarm, context) &&
            (!first ||
             alarm->section.since + alarm->section.limit < first->section.since + first->section.limit))
            first = alarm;
    return first;
}

Alarm *alarms_find_expired(bool (*matches)(const Alarm *alarm, const void *context), const void *context) {
    take_lock();
    Alarm *alarm = find_expired(matches, context);
    drop_lock();
    return alarm;
}

void alarm_answer(Alarm *alarm) {
    take_lock();
    alarm->answered = true;
    alarm->for_courier = false;
    alarm->answered_at = clock_now();
    alarm->retry_gap = 0;
    alarm->retry_at = alarm->answered_at + TICK;
    drop_lock();
}

void alarm_repeat_soon(Alarm *alarm) {
    take_lock();
    alarm->answered = false;
    alarm->retry_gap = 0;
    alarm->retry_at = clock_now() + MILLISECOND;
    pthread_cond_signal(&changed);
    drop_lock();
}

void alarm_pass_to_courier(Alarm *alarm) {
    take_lock();
    alarm->by_signal = false;
    call_courier(alarm);
    drop_lock();
}

void alarms_await_courier_work(void) {
    take_lock();
    while (!courier_has_work)
        pthread_cond_wait(&courier_called, &lock);
    drop_lock();
}

static bool is_for_courier(const Alarm *alarm, const void *context UNUSED) {
    return alarm->for_courier;
}

Alarm *alarms_take_courier_work(void) {
    take_lock();
    Alarm *alarm = find_expired(is_for_courier, NULL);
    if (alarm)
        alarm->for_courier = false;
    else
        courier_has_work = false;
    drop_lock();
    return alarm;
}

void alarm_show_limit(Alarm *alarm, bool shown) {
    take_lock();
    section_show_limit(&alarm->section, shown ? clock_now() - alarm->section.since : 0);
    drop_lock();
}
