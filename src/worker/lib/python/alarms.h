/* The thread that notices overruns. It needs no GIL: it interrupts the main thread itself, and hands all
 * other cases to the courier (delivery.c), which may have to wait for the GIL. It tries again, at growing
 * intervals, until the alarm is answered: a signal can land just before the blocking call that it was meant
 * to end. An answer only pauses it, since the program may swallow the exception and stay in the block. */
#pragma once

#include <stdbool.h>

#include "worker/lib/section.h"

/* How long an answered alarm leaves the block to clean up. It rings again before the supervisor would act. */
#define CLEAN_UP_TIME (SECTION_GRACE - 500 * MILLISECOND)

typedef struct Alarm {
    Section section;
    _Atomic bool by_signal; /* interrupt the main thread; otherwise call the courier */
    _Atomic bool expired;
    _Atomic bool answered;
    _Atomic bool signalled;
    /* The rest is private. */
    bool for_courier;
    Nanos seen_at; /* when the process was last known to run, with this alarm set */
    Nanos answered_at;
    Nanos retry_at;
    Nanos retry_gap;
    struct Alarm *previous;
    struct Alarm *next;
} Alarm;

/* Starts the thread if this process has none. Returns a negative errno. */
int alarms_start(void);

/* Both need the GIL, so an alarm that was found below stays valid until its finder lets the GIL go. After
 * alarm_cancel() no signal is on its way for that alarm. */
void alarm_set(Alarm *alarm);
void alarm_cancel(Alarm *alarm);

/* Of the expired alarms that `matches` accepts, the one whose deadline came first, or NULL. */
Alarm *alarms_find_expired(bool (*matches)(const Alarm *alarm, const void *context), const void *context);

/* Pauses it for CLEAN_UP_TIME. Meanwhile it sends no signal, but the courier gets it now and then, and may
 * end the pause with alarm_repeat_soon(). */
void alarm_answer(Alarm *alarm);

/* Has it ring again in a moment. */
void alarm_repeat_soon(Alarm *alarm);

/* Hands an alarm to the courier, now and from now on. */
void alarm_pass_to_courier(Alarm *alarm);

/* The courier waits without the GIL, and then takes alarms with it until there is none. */
void alarms_await_courier_work(void);
Alarm *alarms_take_courier_work(void);

/* Whether the supervisor is to enforce the limit. When it is to again, its grace starts anew. */
void alarm_show_limit(Alarm *alarm, bool shown);
