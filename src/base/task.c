#include "base/task.h"

#include <sys/eventfd.h>

#include "base/alloc.h"
#include "base/thread.h"

typedef struct {
    Loop *loop;
    TaskFunction *work;
    TaskFunction *done;
    void *context;
    pthread_t thread;
    int finished_fd;
    Watch watch;
    Timer timer;
} Task;

static void finish(void *context) {
    Task *task = context;
    loop_unwatch(task->loop, &task->watch);
    fd_close(&task->finished_fd);
    task->done(task->context);
    free(task);
}

static void on_finished(void *context, uint32_t events) {
    Task *task = context;
    (void)events;
    pthread_join(task->thread, NULL);
    finish(task);
}

static void *run(void *context) {
    Task *task = context;
    task->work(task->context);
    eventfd_write(task->finished_fd, 1);
    return NULL;
}

void task_start(Loop *loop, TaskFunction *work, TaskFunction *done, void *context) {
    Task *task = xcalloc(1, sizeof *task);
    *task = (Task){.loop = loop, .work = work, .done = done, .context = context};
    task->finished_fd = eventfd(0, EFD_CLOEXEC);
    if (task->finished_fd >= 0 &&
        loop_watch(loop, &task->watch, task->finished_fd, EPOLLIN, on_finished, task) == 0 &&
        thread_start(&task->thread, run, task) == 0)
        return;
    work(context);
    loop_set_timer(loop, &task->timer, 0, finish, task);
}
