/* A single-threaded event loop over epoll. Watches and timers are embedded in their owners and start
 * zeroed; either may be removed, and its owner freed, from inside any callback. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/epoll.h>

#include "base/clock.h"

typedef struct Loop Loop;
typedef void WatchCallback(void *context, uint32_t events);
typedef void TimerCallback(void *context);

typedef struct {
    WatchCallback *callback; /* NULL while not watched */
    void *context;
    int fd;
    uint32_t events;
} Watch;

typedef struct {
    TimerCallback *callback;
    void *context;
    Nanos due;
    uint32_t position; /* in the loop's heap, from 1; 0 while not set */
} Timer;

int loop_new(Loop **loop);
void loop_free(Loop *loop);

/* Starts watching, level-triggered, or changes the events of a watch. */
int loop_watch(Loop *loop, Watch *watch, int fd, uint32_t events, WatchCallback *callback, void *context);

/* Call before closing the descriptor. Does nothing to a watch that is not in the loop. */
void loop_unwatch(Loop *loop, Watch *watch);

/* Fires once, at the moment `due`, in place of any earlier setting. NEVER cancels. */
void loop_set_timer(Loop *loop, Timer *timer, Nanos due, TimerCallback *callback, void *context);
void loop_cancel_timer(Loop *loop, Timer *timer);

/* Waits for events, a timer or `deadline`, whichever is first, and runs the callbacks. */
int loop_run_once(Loop *loop, Nanos deadline);
