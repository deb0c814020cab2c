#include "base/loop.h"

#include <errno.h>

#include "base/alloc.h"

#define EVENTS_PER_WAIT 128

struct Loop {
    int epoll_fd;
    struct epoll_event ready[EVENTS_PER_WAIT];
    int ready_count;
    Timer **heap; /* from index 1, earliest first */
    size_t heap_capacity;
    uint32_t timer_count;
};

int loop_new(Loop **loop) {
    int fd = epoll_create1(EPOLL_CLOEXEC);
    if (fd < 0)
        return -errno;
    *loop = xcalloc(1, sizeof **loop);
    (*loop)->epoll_fd = fd;
    return 0;
}

void loop_free(Loop *loop) {
    if (!loop)
        return;
    close(loop->epoll_fd);
    free(loop->heap);
    free(loop);
}

int loop_watch(Loop *loop, Watch *watch, int fd, uint32_t events, WatchCallback *callback, void *context) {
    struct epoll_event event = {.events = events, .data.ptr = watch};
    bool unchanged = watch->callback && watch->events == events;
    if (!unchanged &&
        epoll_ctl(loop->epoll_fd, watch->callback ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, fd, &event) < 0)
        return -errno;
    *watch = (Watch){.callback = callback, .context = context, .fd = fd, .events = events};
    return 0;
}

void loop_unwatch(Loop *loop, Watch *watch) {
    if (!watch->callback)
        return;
    epoll_ctl(loop->epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
    watch->callback = NULL;
    for (int i = 0; i < loop->ready_count; i++)
        if (loop->ready[i].data.ptr == watch)
            loop->ready[i].data.ptr = NULL;
}

static void heap_put(Loop *loop, uint32_t position, Timer *timer) {
    loop->heap[position] = timer;
    timer->position = position;
}

/* Moves the hole at `position` up or down until `timer` belongs in it. */
static void heap_settle(Loop *loop, uint32_t position, Timer *timer) {
    for (; position > 1 && loop->heap[position / 2]->due > timer->due; position /= 2)
        heap_put(loop, position, loop->heap[position / 2]);
    for (uint32_t child; (child = position * 2) <= loop->timer_count; position = child) {
        if (child < loop->timer_count && loop->heap[child + 1]->due < loop->heap[child]->due)
            child++;
        if (loop->heap[child]->due >= timer->due)
            break;
        heap_put(loop, position, loop->heap[child]);
    }
    heap_put(loop, position, timer);
}

void loop_cancel_timer(Loop *loop, Timer *timer) {
    if (!timer->position)
        return;
    Timer *last = loop->heap[loop->timer_count--];
    if (last != timer)
        heap_settle(loop, timer->position, last);
    timer->position = 0;
}

void loop_set_timer(Loop *loop, Timer *timer, Nanos due, TimerCallback *callback, void *context) {
    loop_cancel_timer(loop, timer);
    if (due == NEVER)
        return;
    *timer = (Timer){.callback = callback, .context = context, .due = due};
    loop->heap = xgrow(loop->heap, &loop->heap_capacity, loop->timer_count + 2, sizeof(Timer *));
    heap_settle(loop, ++loop->timer_count, timer);
}

static void fire_timers(Loop *loop) {
    Nanos now = clock_now();
    /* Counted, so that a timer which sets itself in the past cannot starve the descriptors. */
    for (uint32_t left = loop->timer_count; left && loop->timer_count && loop->heap[1]->due <= now; left--) {
        Timer *timer = loop->heap[1];
        loop_cancel_timer(loop, timer);
        timer->callback(timer->context);
    }
}

int loop_run_once(Loop *loop, Nanos deadline) {
    if (loop->timer_count)
        deadline = MIN(deadline, loop->heap[1]->due);
    int count = epoll_wait(loop->epoll_fd, loop->ready, EVENTS_PER_WAIT, clock_poll_timeout(deadline));
    if (count < 0)
        return errno == EINTR ? 0 : -errno;
    loop->ready_count = count;
    for (int i = 0; i < count; i++) {
        const Watch *watch = loop->ready[i].data.ptr;
        if (watch)
            watch->callback(watch->context, loop->ready[i].events);
    }
    loop->ready_count = 0;
    fire_timers(loop);
    return 0;
}
